"""Each family's mixture against SciPy's distributions."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from rtstan import LogNormalRace, Race
from rtstan.engine.pilot import subject_likelihood

NONDECISION = 0.2
RATES, THRESHOLDS = np.array([[3.0, 1.4, 0.6], [1.1, 0.8, 0.9]])
MEANLOGS, SDLOGS = np.array([[-1.1, -0.4, 0.3], [0.4, 0.9, 0.6]])
# Each family's accumulators, as coefficients and as SciPy's distributions of their RTs.
ACCUMULATORS = {
    Race: (
        {"rate": np.log(RATES), "threshold": np.log(THRESHOLDS)},
        [
            stats.invgauss(1 / (rate * threshold), NONDECISION, threshold**2)
            for rate, threshold in zip(RATES, THRESHOLDS, strict=True)
        ],
    ),
    LogNormalRace: (
        {"meanlog": MEANLOGS, "sdlog": np.log(SDLOGS)},
        [
            stats.lognorm(sdlog, NONDECISION, np.exp(meanlog))
            for meanlog, sdlog in zip(MEANLOGS, SDLOGS, strict=True)
        ],
    ),
}
each_family = pytest.mark.parametrize("model", ACCUMULATORS)


def bound(model, trials, contaminants="default"):
    """The model on these trials, and one draw with plenty of every contaminant."""
    n, coefficients = len(trials.accumulators), ACCUMULATORS[model][0]
    formulas = dict.fromkeys(coefficients, "0 + accumulator")
    structure = model(**formulas, contaminants=contaminants).bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    draws["theta"][:] = np.r_[*(x[:n] for x in coefficients.values()), np.log(NONDECISION)]
    draws["share"][:] = [0.1, 0.15, 0.05][: draws["share"].shape[2]]
    draws["beta"][:, -1] = 0.8
    return structure, draws


def race_density(model, rt, response):
    times = ACCUMULATORS[model][1]
    return times[response].pdf(rt) * np.prod([times[k].sf(rt) for k in {0, 1, 2} - {response}])


def scipy_parts(model, rt, response):
    """The default mixture's race, fast and slow densities, with three choices and `a` right."""
    accuracy = special.expit(0.8)
    choice = accuracy if response == 0 else (1 - accuracy) / 2
    fast = stats.lognorm.pdf(rt, 0.8, scale=0.1) / 3
    return np.array([race_density(model, rt, response), fast, stats.lognorm.pdf(rt, 1.5) * choice])


def probability_between(model, lower, upper, shares):
    def density(t):
        return sum(scipy_parts(model, t, k) @ shares for k in range(3))

    return integrate.quad(density, lower, upper, points=[np.clip(0.2, lower, upper)])[0]


@each_family
def test_density_and_contaminant_probabilities_match_scipy(model, bare_trials):
    rt, response = np.tile([0.02, 0.19, 0.23, 0.5, 2.0, 1175.0], 3), np.repeat([0, 1, 2], 6)
    trials = bare_trials(rt, response, n=3)
    structure, draws = bound(model, trials)
    parts = np.array([scipy_parts(model, *row) for row in zip(rt, response, strict=True)])
    parts *= [0.75, 0.1, 0.15]
    expected = np.log(parts.sum(axis=1))
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, abs=1e-4)

    likelihood = structure.likelihood(trials)
    values = likelihood.evaluate(draws)
    assert values["log_likelihood"] == pytest.approx([expected.sum()], abs=1e-8)
    probability = likelihood.contaminant_table(values).to_numpy()
    assert probability == pytest.approx(parts[:, 1:] / parts.sum(axis=1, keepdims=True), abs=1e-9)


@each_family
def test_learned_lapses_have_their_density_and_their_probability(model, bare_trials):
    trials = bare_trials([0.5, 1.4, np.nan], [0, 1, -1], n=3, deadline=1.5)
    structure, draws = bound(model, trials, "two-stage")
    draws["lapse"][:] = [7.0, 0.5]
    fast, slow = stats.lognorm(0.25, scale=0.15), stats.lognorm(0.5, scale=np.exp(7) / 1000)
    undecided = np.prod([time.sf(1.5) for time in ACCUMULATORS[model][1]])
    parts = [
        [race_density(model, 0.5, 0), fast.pdf(0.5) / 3, slow.pdf(0.5) / 3, 0],
        [race_density(model, 1.4, 1), fast.pdf(1.4) / 3, slow.pdf(1.4) / 3, 0],
        [undecided, fast.sf(1.5), slow.sf(1.5), 1],
    ] * np.array([0.7, 0.1, 0.15, 0.05])
    total = parts.sum(axis=1, keepdims=True)
    assert pytest.approx(np.log(total), abs=1e-6) == structure.log_likelihood(draws, trials).T
    likelihood = structure.likelihood(trials)
    probability = likelihood.contaminant_table(likelihood.evaluate(draws)).to_numpy()
    assert probability == pytest.approx(parts[:, 1:3] / total, abs=1e-9)


@each_family
def test_an_omission_is_what_the_responses_before_the_deadline_leave(model, bare_trials):
    trials = bare_trials([0.4, np.nan], [0, -1], n=3, deadline=0.6)
    structure, draws = bound(model, trials)
    found = np.exp(structure.log_likelihood(draws, trials)[0, 1])
    assert found == pytest.approx(1 - probability_between(model, 0, 0.6, [0.7, 0.1, 0.15]), 1e-4)


@each_family
def test_each_trial_is_divided_by_the_probability_of_its_own_bounds(
    model, bare_trials, monkeypatch
):
    lower, upper = np.array([[0, 0.3, 0.3, 0, 0.25], [np.inf, 0.6, np.inf, 0.9, 0.6]])
    trials = bare_trials([0.5] * 5, [0] * 5, n=3)
    monkeypatch.setattr(type(trials), "bounds", (lower, upper))
    structure, draws = bound(model, trials)
    shares = [0.75, 0.1, 0.15]
    below = [
        probability_between(model, 0, t, shares) if t < np.inf else 1 for t in [*lower, *upper]
    ]
    expected = scipy_parts(model, 0.5, 0) @ shares / np.subtract(below[5:], below[:5])
    assert np.exp(structure.log_likelihood(draws, trials)[0]) == pytest.approx(expected, rel=1e-5)

    repeated = {name: values.repeat(2000, axis=0) for name, values in draws.items()}
    rt = structure.simulate(repeated, trials, np.random.default_rng(0)).rt
    assert rt.min(axis=0) == pytest.approx(lower, abs=0.03)
    assert np.minimum(rt.max(axis=0), 2) == pytest.approx(np.minimum(upper, 2), abs=0.02)


@pytest.mark.parametrize(
    ("model", "rt"), [(Race, [0.2004, 300.0]), (LogNormalRace, [0.2 + 2e-9, 1e8])]
)
def test_without_contaminants_a_wild_rt_keeps_its_exact_density(model, rt, bare_trials):
    trials = bare_trials(rt, [0, 0])
    structure, draws = bound(model, trials, None)
    first, second, _ = ACCUMULATORS[model][1]
    expected = first.logpdf(trials.rt) + second.logsf(trials.rt)
    assert expected.max() < -1000
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, rel=1e-5)


def test_a_high_rate_under_a_distant_upper_bound_has_the_untruncated_density(bare_trials):
    trials = bare_trials([0.3, 0.4], [0, 0], truncated=(0.2, 30))
    structure, draws = bound(Race, trials, None)
    draws["theta"][:] = np.log([9, 4, 1, 1, NONDECISION])
    first, second = (stats.invgauss(1 / rate, NONDECISION) for rate in (9, 4))
    expected = first.logpdf(trials.rt) + second.logsf(trials.rt)
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, abs=1e-6)
    total = structure.likelihood(trials).evaluate(draws)["log_likelihood"]
    assert total == pytest.approx([expected.sum()])


def test_gradients_are_finite_where_a_learned_lapse_is_surely_over(bare_trials):
    trials = bare_trials([0.4, np.nan], [0, -1], deadline=4.0)
    structure, draws = bound(Race, trials, "two-stage")
    draws["lapse"][:] = [6.0, 0.05]
    with structure.likelihood(trials).piloting() as program:
        value, gradient = subject_likelihood(program)(structure.to_theta(draws))
    assert np.isfinite(value).all()
    assert np.isfinite(gradient).all()
