"""The estimator, on densities whose integrals are known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from rtstan import InputError
from rtstan.evidence.bridge import bridge, log_normaliser
from rtstan.evidence.marginal import BayesFactor, MarginalLikelihood
from rtstan.evidence.proposal import Proposal

LOG_INTEGRAL = 123.4


def funnel(x):
    """The first coordinate is standard normal. It bends the others' means and sets their sd."""
    scale = np.exp(0.4 * x[0])
    z = (x[1:] - 0.3 * x[0] ** 2) / scale
    log = stats.norm.logpdf(x[0]) + (stats.norm.logpdf(z) - np.log(scale)).sum(axis=0)
    first = -x[0] + (0.6 * x[0] * z / scale + 0.4 * (z**2 - 1)).sum(axis=0)
    return log + LOG_INTEGRAL, np.vstack([first, -z / scale])


def funnel_draws(size, n, rng, correlation=0.0):
    """From a chain whose successive draws have this correlation."""
    noise = rng.normal(0, math.sqrt(1 - correlation**2), (size, n + 100))
    z = signal.lfilter([1], [1, -correlation], noise)[:, 100:]
    return np.vstack([z[0], 0.3 * z[0] ** 2 + np.exp(0.4 * z[0]) * z[1:]])


def test_a_proposal_integrates_to_one_and_its_draws_follow_its_density():
    rng = np.random.default_rng(0)
    draws = funnel_draws(2, 500, rng)
    proposal = Proposal(draws, funnel(draws)[1])
    axes = np.linspace(-7, 7, 281), np.linspace(-25, 35, 1201)
    grid = np.array(np.meshgrid(*axes)).reshape(2, -1)
    mass = np.exp(proposal.log_density(grid)) * 0.05**2
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    new = proposal.draw(200_000, rng)
    for f in (np.tanh, np.cos, lambda x: np.tanh(x[:1] * x[1:])):
        assert f(new).mean(axis=1) == pytest.approx(f(grid) @ mass, abs=0.006)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_the_stated_error_is_the_spread_around_the_truth(correlation):
    scores = []
    for rng in np.random.default_rng(1).spawn(60):
        draws = funnel_draws(5, 1000, rng, correlation)
        found = log_normaliser(funnel, draws, funnel(draws)[0].reshape(2, -1), rng)
        scores.append((found.log - LOG_INTEGRAL) / found.error)
    assert abs(np.mean(scores)) < 0.5
    assert 0.75 < np.std(scores) < 1.3


def test_draws_from_a_slightly_different_density_are_weighted_to_the_exact_one():
    """The proposal is far enough off for the shifted draws, unweighted, to miss by many errors."""
    rng = np.random.default_rng(2)
    x, proposed = rng.normal(0.2, 1, (2, 20_000)), rng.normal(2, 1, 40_000)

    def log_ratio(at):
        return stats.norm.logpdf(at) - stats.norm.logpdf(at, 2)

    weight = stats.norm.pdf(x) / stats.norm.pdf(x, 0.2)
    weighted = bridge(log_ratio(proposed), log_ratio(x), weight / weight.mean())
    plain = bridge(log_ratio(proposed), log_ratio(x), np.ones(x.shape))
    assert abs(weighted.log) < 3 * weighted.error < abs(plain.log) / 3


def test_draws_from_another_density_are_refused():
    rng = np.random.default_rng(3)
    draws = funnel_draws(3, 400, rng)
    with pytest.raises(InputError, match="not from the exact posterior"):
        log_normaliser(funnel, draws, (funnel(draws)[0] + draws[0]).reshape(2, -1), rng)


@given(apart=st.floats(0.1, 40), seed=st.integers(0, 10**6), log=st.floats(-1e6, 1e6))
def test_a_number_is_near_the_truth_and_a_bound_holds_it(apart, seed, log):
    """Two unit normals, some sds apart."""
    z = np.random.default_rng(seed).normal(size=(2, 1000))
    proposed, drawn = log + apart * z + np.array([[-1], [1]]) * apart**2 / 2
    found = bridge(proposed, drawn.reshape(2, -1), np.ones((2, 500)))
    if found.is_bound:
        assert apart > 4
        assert found.lower < log < found.upper
        assert math.isnan(found.error)
    else:
        assert apart < 7
        assert abs(found.log - log) < 4 * found.error


def test_results_are_put_in_words():
    assert "2.72 times as likely under the second" in str(BayesFactor.within(-1, 0.1))
    assert "either model" in str(BayesFactor.within(0.1, 0.1))
    huge = BayesFactor.within(2000 * math.log(10), 0.1)
    assert "1.0e+2000 times" in str(huge)
    assert huge.value == math.inf
    bound = str(BayesFactor(math.nan, math.nan, math.log(50), 30.2))
    assert "between 3 and 31" in bound
    assert "at least 50 times as likely under the first" in bound
    assert "cannot support a number" in str(MarginalLikelihood(math.nan, math.nan, -3, 9))
