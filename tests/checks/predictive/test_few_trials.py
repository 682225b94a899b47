"""The verdict where few trials lie behind each parameter, on exact posteriors."""

import conjugate
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from validate_checks import drifting, failures, stretched

from rtstan.checks import verdict
from rtstan.checks.coverage import compare_coverage, coverage
from rtstan.checks.groups import Groups
from rtstan.checks.new_rows import mostly_among
from rtstan.checks.replicates import Replicates
from rtstan.structure import Outcomes


def fitted(*size, seed=0):
    """A fit to data from the true model, and more data from the same subjects."""
    rng = np.random.default_rng(seed)
    data, later = conjugate.data_sets(conjugate.design(*size), rng)
    return conjugate.fit(data, rng), later


@pytest.mark.parametrize("size", [(100, 1, 2), (100, 1, 5), (60, 4, 2)])
def test_the_true_model_passes_though_its_intervals_hold_too_many(size):
    fits = [fitted(*size, seed=seed) for seed in range(5)]
    assert np.mean([fit.coverage(by=[])["coverage"] for fit, _ in fits]) > 0.95
    assert sum(bool(failures(fit) + failures(fit, later)) for fit, later in fits) <= 1


def test_residuals_that_share_a_parameter_are_not_taken_for_dependence():
    fit, _ = fitted(150, 8, 2)
    row = fit.autocorrelation(lags=1).iloc[0]
    assert row["observed"] - row["predicted"] < -verdict.TOLERANCES["independence of trials"]
    assert failures(fit) == []


@pytest.mark.parametrize("factor", [1 / 3, 3])
def test_the_wrong_spread_fails_with_five_trials_a_subject(factor):
    fit, _ = fitted(100, 1, 5)
    refit = conjugate.fit(stretched(fit.trials, factor), np.random.default_rng(1))
    assert "coverage" in failures(refit)


def test_the_wrong_spread_fails_on_held_out_trials():
    fit, later = fitted(100, 1, 5)
    assert "coverage" in failures(fit, stretched(later, 1.5))


def test_the_far_tail_is_judged_at_single_draws_where_cells_have_few_trials():
    fit, _ = fitted(60, 12, 5)
    assert fit.coverage(by=[], level=0.99)["above"].item() < 0.001
    assert failures(fit) == []
    short = conjugate.fit(stretched(fit.trials, 1 / 3), np.random.default_rng(1))
    assert "far tail" in failures(short)


def test_drift_fails():
    fit, rng = fitted(20, 2, 20)[0], np.random.default_rng(1)
    assert failures(conjugate.fit(drifting(fit.trials, rng), rng)) == ["independence of trials"]


def test_some_of_the_fitted_trials_are_judged_as_fitted():
    fit, later = fitted(400, 1, 3)
    some = fit.trials.take(fit.trials.subject % 2 == 1)
    assert mostly_among(some, fit.trials) and not mostly_among(later, fit.trials)
    assert failures(fit, some) == []


def test_each_replicates_coverage_is_by_the_other_replicates():
    fit, _ = fitted(6, 1, 5)
    simulated, groups = fit.simulate(draws=12), Groups.of(fit.trials, "subject")
    compared = compare_coverage(Replicates(fit.trials, simulated), groups, 0.8)
    for k in range(12):
        one = fit.trials.with_outcomes(simulated.rt[k].astype(float), simulated.response[k])
        rest = Outcomes(np.delete(simulated.rt, k, 0), np.delete(simulated.response, k, 0))
        direct = coverage(Replicates(one, rest), groups, 0.8)["coverage"]
        np.testing.assert_allclose(compared.replicated[k, :, 0], direct)


@given(st.integers(1, 200), st.floats(0, 1), st.floats(0.05, 0.95))
def test_a_shares_deviate_is_that_of_the_binomial_tail(n, share, expected):
    hits = round(share * n)
    tail = min(stats.binom.cdf(hits, n, expected), stats.binom.sf(hits - 1, n, expected), 0.5)
    z = verdict._binomial_z(np.array(hits / n), np.array(n), expected)
    assert z == pytest.approx(stats.norm.isf(tail), abs=1e-6)
