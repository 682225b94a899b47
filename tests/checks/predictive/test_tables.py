"""Each table against a naive recomputation with pandas."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal, stats

from rtstan import InputError
from rtstan.checks import choices, distributions, sequence
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Replicates, row_quantiles
from rtstan.structure import Outcomes


def observed(fit):
    return fit.trials.table.assign(correct=fit.trials.correct)


def assert_band(table, per_draw, keys):
    band = per_draw.groupby(keys, observed=True).quantile([0.5, 0.05, 0.95]).unstack()
    np.testing.assert_allclose(
        table[["predicted", "lower", "upper"]], band[[0.5, 0.05, 0.95]], 1e-6
    )


@given(arrays(float, (3, 7), elements=st.floats(0, 10) | st.just(np.nan)), st.floats(0, 1))
def test_row_quantiles_are_numpys(values, probability):
    expected = pd.DataFrame(values).quantile(probability, axis=1)
    np.testing.assert_allclose(row_quantiles(values, [probability])[:, 0], expected, atol=1e-12)


def test_quantiles(known):
    fit = known(scale=1000, deadline=700)
    table = fit.quantiles(probabilities=[0.3]).query("outcome == 'error'")
    errors = observed(fit).query("~correct").groupby("emphasis")["rt"]
    np.testing.assert_allclose(table["observed"], errors.quantile(0.3))
    assert list(table["n"]) == list(errors.count())
    assert set(table["unit"]) == {"ms"}
    draws = fit.predict().query("~correct").groupby(["emphasis", "draw"], observed=True)["rt"]
    assert_band(table, draws.quantile(0.3), "emphasis")


def test_accuracy(known, experiment):
    fit = known(**experiment)
    seen, predicted = observed(fit), fit.predict()
    if "nogo" not in experiment:
        seen, predicted = seen.dropna(subset="rt"), predicted.dropna(subset="rt")
    table = fit.accuracy()
    np.testing.assert_allclose(table["observed"], seen.groupby("emphasis")["correct"].mean())
    draws = predicted.groupby(["emphasis", "draw"], observed=True)["correct"]
    assert_band(table, draws.mean(), "emphasis")


def test_omissions(known, experiment):
    fit = known(**experiment)
    table, predicted = fit.omissions(), fit.predict()
    assert list(table["observed"]) == list(np.bincount(fit.trials.subject, fit.trials.omitted))
    omitted = predicted["rt"].isna() & ~predicted["correct"]
    keys = [predicted["subject"], predicted["draw"]]
    assert_band(table, omitted.groupby(keys, observed=True).sum(), "subject")


def test_defective_cdfs_rise_to_each_outcomes_share(known):
    fit = known(deadline=0.6)
    seen, whole = observed(fit), Groups.of(fit.trials, ())
    table = distributions.defective_cdf(fit.replicates(), whole, 0.9, np.array([0.45, 1]))
    expected = [
        ((seen["rt"] <= time) & (seen["correct"] == right)).mean()
        for right in (True, False)
        for time in (0.45, 1)
    ]
    np.testing.assert_allclose(table["observed"], expected)
    np.testing.assert_allclose(table["predicted"], expected, atol=0.04)


def test_conditional_accuracy_takes_fifths_within_subject(fit):
    seen = observed(fit)
    fifth = (seen.groupby("subject")["rt"].rank(method="first") - 1) // 50
    table = choices.conditional_accuracy(fit.replicates(), Groups.of(fit.trials, ()), 0.9)
    np.testing.assert_allclose(
        table[["observed", "rt"]], seen.groupby(fifth)[["correct", "rt"]].mean()
    )


def test_delta_averages_each_subjects_difference(fit):
    own = observed(fit).query("correct").groupby(["emphasis", "subject"])["rt"].quantile(0.7)
    table = distributions.delta(fit.replicates(), Groups.of(fit.trials, "emphasis"), 0.9, [0.7])
    assert table["observed"].item() == pytest.approx((own["speed"] - own["accuracy"]).mean())
    assert table["rt"].item() == pytest.approx(own.mean())
    assert table["upper"].item() < 0  # the true threshold is lower under speed


@pytest.mark.parametrize("rho", [0, 0.5])
def test_autocorrelation_finds_a_known_one_across_gaps(fit, rho):
    rng = np.random.default_rng(2)
    noise = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=len(fit.trials)))
    trials = fit.trials.with_outcomes(np.exp(noise), fit.trials.response)
    trials = trials.take(trials.trial % 3 > 0)  # so neighbouring rows are 1 or 2 trials apart
    rt = stats.lognorm.rvs(1, size=(200, len(trials)), random_state=rng)
    table = sequence.autocorrelation(Replicates(trials, Outcomes(rt, rt.astype(int))), 2, 0.9)
    assert list(table["n"]) == [8 * 83, 8 * 83]
    np.testing.assert_allclose(table["observed"], [rho, rho**2], atol=4 / np.sqrt(8 * 83))


def test_positions_run_on_across_sessions(fit):
    some = fit.trials.take([0, 1, 2, 3, 250, 251])
    sessions = np.array(list("bbaaaa"), dtype=object)
    trials = dataclasses.replace(some, trial=np.array([1, 3, 1, 2, 0, 1]), session=sessions)
    assert list(sequence.position(trials)) == [1, 3, 4, 5, 1, 2]


@given(st.lists(st.sampled_from(["p10", "p2", "007", None]), min_size=1, max_size=30))
def test_groups_are_a_partition_in_natural_order(fit, values):
    trials = fit.trials.take(np.arange(len(values)))
    groups = Groups.of(dataclasses.replace(trials, table=pd.DataFrame({"x": values})), "x")
    keys = list(groups.keys["x"].fillna(""))
    assert keys == [k or "" for k in ["007", "p2", "p10", None] if k in values]
    assert [keys[code] for code in groups.codes] == [value or "" for value in values]
    assert sorted(np.concatenate(groups.members())) == list(range(len(values)))


def test_a_continuous_predictor_is_cut_into_thirds(fit):
    groups = Groups.of(fit.trials, "trial", binned=True)
    assert groups.labels() == ["trial 1 to 84", "trial 85 to 167", "trial 168 to 250"]


def test_a_model_of_rts_alone_has_no_accuracy(known):
    fit = known()
    fit.structure.models_response = False
    expected = ["RT quantiles", "coverage", "far tail", "independence of trials"]
    assert list(fit.checks()["check"]) == expected
    assert set(fit.quantiles()["outcome"]) == {"all"}
    assert "response" not in fit.predict(draws=1)
    with pytest.raises(InputError, match="RTs alone"):
        fit.accuracy()
