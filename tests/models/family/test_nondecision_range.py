"""A range of nondecision times, which every family can have, and the proof of its integral."""

import numpy as np
import pytest
from scipy import stats

from rtstan import LogNormalRace, Race
from rtstan.models.shared import driver, integrals

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")

TINY = {"seed": 1, "chains": 2, "draws": 40, "warmup": 60}
# With one response the mean density is a difference of SciPy's distribution functions.
DECISIONS = [
    (Race, np.log([3, 0.9]), stats.invgauss(1 / (3 * 0.9), scale=0.9**2)),
    (LogNormalRace, [-1.2, np.log(0.5)], stats.lognorm(0.5, scale=np.exp(-1.2))),
    (LogNormalRace, [-3, np.log(0.1)], stats.lognorm(0.1, scale=np.exp(-3))),  # a narrow peak
]


@pytest.mark.parametrize(("model", "theta", "decision"), DECISIONS)
def test_the_density_is_averaged_over_the_range(model, theta, decision, bare_trials):
    elapsed = np.array([0.02, 0.05, 0.14, 0.15, 0.16, 0.2, 0.4, 1.5])
    trials = bare_trials(0.2 + elapsed, [0] * len(elapsed), n=1)
    structure = model(nondecision_range="1", contaminants=None).bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    draws["theta"][:] = [*theta, np.log(0.2), np.log(0.15)]
    is_early = elapsed - 0.15 < decision.median()
    ends = np.array([elapsed, elapsed - 0.15])
    larger, smaller = np.where(is_early, decision.logcdf(ends), decision.logsf(ends[::-1]))
    expected = larger + np.log(-np.expm1(smaller - larger) / 0.15)
    # The relative tolerance only matters below integrals.REMOTE, where less is promised.
    found = structure.log_likelihood(draws, trials)[0]
    assert found == pytest.approx(expected, abs=1e-4, rel=1e-4 / -integrals.REMOTE)


def test_a_race_without_a_range_has_no_trace_of_one(small_trials):
    structure = Race("match", "1", "1", "uniform").bind(small_trials)
    assert structure.contaminants.mixture.slow == "uniform"
    assert not structure.fixed
    assert "nondecision_range" not in structure.describe()
    assert not isinstance(structure.likelihood(small_trials), integrals.IntegratedLikelihood)


def test_an_integral_that_is_too_coarse_is_found_and_refined(small_trials, monkeypatch):
    monkeypatch.setattr(driver, "AIMS", (1e9, 0.008))
    fit = Race(nondecision_range=0.15).fit(small_trials.take(small_trials.subject < 2), **TINY)
    coarse, fine = fit.run["quadrature"]
    assert coarse["error_sd"] > driver.TOLERANCE > fine["error_sd"]
    assert coarse["rows"] < fine["rows"]


def test_a_fit_whose_integrals_cannot_be_proved_has_not_converged(small_trials, monkeypatch):
    monkeypatch.setattr(driver, "TOLERANCE", 0)
    trials = small_trials.take(np.arange(80))
    fit = Race(nondecision_range=0.1).fit(trials, quadrature=False, **TINY)
    assert not fit.converged
    assert "numerical error" in fit.run["problems"][-1]
