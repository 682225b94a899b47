import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rtstan import InputError
from rtstan.checks import replicates
from rtstan.checks.coverage import coverage
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Replicates
from rtstan.structure import Outcomes


def overall(own, level):
    return coverage(own, Groups.of(own.trials, ()), level).iloc[0]


@pytest.mark.parametrize("draws", [3, 20])
def test_coverage_is_unbiased_with_few_draws(known, experiment, draws):
    fit = known(n=2500, **experiment)
    row = overall(Replicates(fit.trials, fit.simulate(draws=draws)), 0.9)
    assert row["n"] == np.isfinite(fit.trials.rt).sum()
    assert row["coverage"] == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / row["n"]))
    assert row["below"] == pytest.approx(0.05, abs=4 * np.sqrt(0.0475 / row["n"]))


@given(draws=st.integers(1, 60), level=st.floats(0.01, 0.99))
def test_equally_likely_ranks_give_exactly_the_level(fit, draws, level):
    trials = fit.trials.take(np.arange(draws + 1))
    trials = trials.with_outcomes(np.arange(draws + 1) + 0.5, trials.response)
    rt = np.tile(np.arange(1.0, draws + 1)[:, None], draws + 1)
    row = overall(Replicates(trials, Outcomes(rt, np.zeros(rt.shape, int))), level)
    assert row["coverage"] == pytest.approx(level)
    assert row["below"] == pytest.approx(row["above"])


def test_intervals_that_are_too_narrow_cover_what_theory_says(fit):
    rng = np.random.default_rng(1)
    trials = fit.trials.with_outcomes(rng.lognormal(0, 0.4, len(fit.trials)), fit.trials.response)
    rt = rng.lognormal(0, 0.2, (400, len(trials)))
    row = overall(Replicates(trials, Outcomes(rt, np.zeros(rt.shape, int))), 0.9)
    assert row["coverage"] == pytest.approx(
        2 * stats.norm.cdf(stats.norm.ppf(0.95) / 2) - 1, abs=0.04
    )


def test_groups_add_up_to_the_whole(fit):
    by_subject, cells = fit.coverage(), fit.coverage(by=["subject", "emphasis"])
    assert list(by_subject["subject"]) == list(fit.trials.subjects)
    assert list(cells["n"]) == list(fit.trials.table.groupby(["subject", "emphasis"]).size())
    pooled = (cells["coverage"] * cells["n"]).groupby(cells["subject"]).sum() / 250
    np.testing.assert_allclose(pooled, by_subject["coverage"])


def test_held_out_trials_are_judged_by_their_own_rts(fit):
    some = fit.trials.take(fit.trials.subject >= 6)
    table = fit.coverage(trials=some.with_outcomes(some.rt + 1, some.response))
    assert list(table["subject"]) == ["s7", "s8"]
    assert (table["above"] > 0.95).all()


def test_a_high_level_gets_enough_draws_to_see_outliers(fit):
    some = fit.trials.take(np.arange(50))
    far = some.with_outcomes(np.full(50, 1e6), some.response)
    assert fit.coverage(level=0.999, trials=far)["coverage"].item() == pytest.approx(0, abs=1e-9)


def test_the_fitted_trials_are_simulated_once(known, monkeypatch):
    fit, calls = known(), []
    simulate = fit.structure.simulate
    monkeypatch.setattr(
        fit.structure, "simulate", lambda *a: calls.append(len(a[0]["share"])) or simulate(*a)
    )
    for method in fit.coverage, fit.quantiles, fit.accuracy, fit.predict:
        method()
    assert calls == [200]
    fit.checks()
    assert calls == [200, 50, 50, 50, 50]  # the rest are at single draws


def test_working_in_batches_changes_nothing(fit, monkeypatch):
    whole = fit.coverage(), fit.quantiles(), fit.checks()
    monkeypatch.setattr(replicates, "BATCH", 7000)
    again = dataclasses.replace(fit)
    for before, after in zip(
        whole, (again.coverage(), again.quantiles(), again.checks()), strict=True
    ):
        assert before.equals(after)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"level": 90}, "between 0 and 1"),
        ({"by": "emphasys"}, "Did you mean 'emphasis'"),
        ({"by": "response"}, "what it predicts"),
        ({"trials": "data.csv"}, "read_trials"),
    ],
)
def test_bad_arguments_are_refused(fit, arguments, message):
    with pytest.raises(InputError, match=message):
        fit.coverage(**arguments)


def test_trials_with_other_responses_are_refused(fit, known):
    with pytest.raises(InputError, match="accumulators"):
        fit.coverage(trials=known(labels=("down", "up")).trials)
