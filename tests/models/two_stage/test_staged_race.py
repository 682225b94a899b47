import numpy as np
import pytest

import rtstan
from rtstan import Dirichlet, Normal, Race, TwoStage


def test_an_anticipation_does_not_pin_the_nondecision_time(small_trials, tmp_path):
    """The true nondecision times are near 250 ms."""
    trials = small_trials.take(small_trials.subject < 3)
    rt = trials.rt.copy()
    rt[5::160], rt[9::20] = 0.09, np.random.default_rng(1).lognormal(0.4, 0.4, 24)
    fit = Race(threshold="emphasis", contaminants=TwoStage()).fit(
        trials.with_outcomes(rt, trials.response), seed=1
    )
    assert fit.converged
    for stage in fit.stages["first"], fit:
        assert stage.estimates().query("parameter == 'nondecision'")["lower"].min() > 0.09
    assert fit.contaminants()["p_fast"][5::160].min() > 0.99
    assert fit.contaminants()["p_slow"][rt > 1.8].min() > 0.5

    fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model and loaded.stages["first"].model.contaminants == "fast"
    learned = fit.tables["lapse_priors"].iloc[0]
    assert loaded.structure.priors["log a"] == Normal(learned["mean_of_log"], learned["sd_of_log"])


def test_the_first_stage_keeps_the_priors_that_apply(small_trials):
    priors = {"rate*": Normal(1, 0.3), "shares": Dirichlet(90, 3, 7), "log a": Normal(2, 0.1)}
    model = Race(contaminants="two-stage", priors=priors)
    assert model.with_fewer_contaminants("fast", small_trials).priors == {
        "rate: Intercept": Normal(1, 0.3),
        "rate: match": Normal(1, 0.3),
        "shares": Dirichlet(90, 3),
    }
    assert model.learns_priors
    assert not model.replace(priors=priors | {"log b": Normal(0, 1)}).learns_priors


def test_unknown_contaminants_are_refused():
    with pytest.raises(rtstan.InputError, match="'two-stage', 'default'"):
        Race(contaminants="two stage")
