"""Every model, given trials that are conditional on each subject's extreme RTs."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtstan
from rtstan.report.methods import methods

COLUMNS = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
MODELS = {
    "race": rtstan.Race(threshold="emphasis"),
    "race, no contaminants": rtstan.Race(contaminants=None),
    "log-normal": rtstan.LogNormalRace(contaminants="uniform"),
    "cyclic": rtstan.CyclicRace("emphasis", contaminants=None),
    "decomposition": rtstan.Decomposition(),
}


@pytest.fixture(scope="module")
def trimmed(small_trials):
    table = small_trials.table
    rt = table.groupby("subject")["rt"]
    kept = (table["rt"] - rt.transform("mean")).abs() < 2 * rt.transform("std")
    trials = rtstan.read_trials(table[kept & (table["rt"] > 0.38)], **COLUMNS)
    assert trials.trimming_was_detected and trials.truncated == ("observed", "observed")
    return trials


@pytest.fixture(scope="module")
def fit(trimmed):
    return rtstan.Race(threshold="emphasis", contaminants=None).fit(trimmed, seed=1)


def test_the_race_has_the_truncated_density_of_all_but_the_extremes(trimmed):
    structure = rtstan.Race(rate="1", contaminants=None).bind(trimmed)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    rate, threshold, nondecision = 2.0, 1.1, 0.2
    draws["theta"][:] = np.log([rate, threshold, nondecision])
    wald = stats.invgauss(1 / (rate * threshold), loc=nondecision, scale=threshold**2)
    rt = pd.Series(trimmed.rt).groupby(trimmed.subject)
    inside = wald.sf(rt.transform("min")) ** 2 - wald.sf(rt.transform("max")) ** 2
    expected = wald.logpdf(trimmed.rt) + wald.logsf(trimmed.rt) - np.log(inside)
    expected[[*rt.idxmin(), *rt.idxmax()]] = 0
    assert structure.log_likelihood(draws, trimmed)[0] == pytest.approx(expected, abs=1e-5)
    total = structure.likelihood(trimmed).evaluate(draws)["log_likelihood"]
    assert total == pytest.approx(expected.sum(), abs=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_takes_them_as_fixed_bounds_on_the_other_trials(trimmed, name):
    one = trimmed.take(trimmed.subject == 0)
    fixed = dataclasses.replace(
        one.without_varying_bounds(), truncated=(one.rt.min(), one.rt.max())
    )
    structure = MODELS[name].bind(trimmed)
    draws = structure.prior_draws(3, np.random.default_rng(0))
    expected = np.where(one.conditioned, 0, structure.log_likelihood(draws, fixed))
    assert structure.log_likelihood(draws, one) == pytest.approx(expected, rel=1e-5, abs=1e-5)
    total = structure.likelihood(one).evaluate(draws)["log_likelihood"]
    assert total == pytest.approx(expected.sum(axis=1), rel=1e-5)
    assert "Truncated (detected)" in MODELS[name].describe(trimmed)


def test_an_extreme_keeps_its_chance_of_being_a_contaminant(small_trials):
    table = small_trials.table.copy()
    table.loc[0, "rt"], table.loc[1, "rt"] = 0.05, np.nan
    trials = rtstan.read_trials(table, **COLUMNS, truncated="observed", deadline=9)
    structure = rtstan.Race(rate="1").bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    draws["theta"][:] = np.log([2.0, 1.1, 0.2])
    likelihood = structure.likelihood(trials)
    chances = likelihood.contaminant_table(likelihood.evaluate(draws))
    assert len(chances) == len(table) and chances.iloc[0].sum() == pytest.approx(1)
    assert (structure.log_likelihood(draws, trials)[0, :2] == 0).all()


def test_replicates_repeat_the_extremes_and_stay_between_them(fit):
    trials, simulated = fit.trials, fit.simulate(draws=20)
    lower, upper = np.array(trials.bounds, dtype=np.float32)
    assert ((lower <= simulated.rt) & (simulated.rt <= upper)).all()
    repeated = (simulated.rt == trials.rt.astype(np.float32)).all(axis=0)
    np.testing.assert_array_equal(repeated, trials.conditioned)
    assert fit.checks()["passed"].all()


def test_new_rows_and_the_prior_are_predicted_untrimmed(fit):
    rows = pd.DataFrame({"subject": ["s1", "new"] * 50, "emphasis": "accuracy"})
    assert (fit.predict(rows).groupby("subject")["rt"].max() > fit.trials.rt.max()).all()
    assert fit.model.prior_predictive(fit.trials, 50, seed=1)["rt"].max() > 2 * fit.trials.rt.max()


def test_a_saved_fit_keeps_its_bounds_and_says_what_it_did(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.trials.bounds, fit.trials.bounds)
    pd.testing.assert_frame_equal(loaded.loo().pointwise, fit.loo().pointwise)
    given = loaded.loo().pointwise[fit.trials.conditioned]
    assert given["reliable"].all() and given["elpd"].to_numpy() == pytest.approx(0, abs=1e-9)
    assert "end abruptly" in str(loaded)
    paragraph = methods(loaded).paragraph
    assert "end abruptly" in paragraph and "conditional on the 12 trials" in paragraph


def test_fits_with_and_without_the_bounds_are_not_compared(fit):
    ignoring = dataclasses.replace(fit, trials=fit.trials.without_varying_bounds())
    with pytest.raises(rtstan.InputError, match="truncation differs"):
        rtstan.compare(fit, ignoring)


@pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")
def test_recovery_keeps_the_bounds_only_for_the_fit_that_they_suit(fit):
    quick = {"replications": 1, "seed": 1, "chains": 2, "draws": 20, "warmup": 60}
    own = rtstan.recover(fit.model, truth=fit, **quick).data(0)
    np.testing.assert_allclose(own.bounds, fit.trials.bounds, atol=1e-6)
    part = fit.trials.take(fit.trials.trial < 40)
    assert rtstan.recover(fit.model, part, truth=fit, **quick).data(0).truncated is None


def test_the_variational_decomposition_still_runs_and_says_what_it_ignores(trimmed):
    model = rtstan.Decomposition(method="variational", iterations=5)
    fit = model.fit(trimmed)
    assert "NO ALLOWANCE" in str(fit) and "NO ALLOWANCE" in methods(fit).paragraph
    with pytest.raises(rtstan.InputError, match="no account of trimmed RTs"):
        model.fit(rtstan.read_trials(trimmed.table, **COLUMNS, truncated="observed"))
