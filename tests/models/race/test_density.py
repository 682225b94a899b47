"""The whole mixture: it is a distribution, SciPy gives the same one, and so does the simulator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rtstan.models.race.likelihood import RaceLikelihood
from rtstan.models.race.model import RaceStructure
from scipy import integrate, special, stats

from rtstan import Normal, Race
from rtstan.engine.pilot import subject_likelihood
from rtstan.engine.program import open_program
from rtstan.models.shared.mixture import MIXTURES, Mixture

RATES = np.array([3.0, 1.4, 0.6])
THRESHOLDS = np.array([1.1, 0.8, 0.9])
NONDECISION = 0.2
LEARNED = Mixture(
    (10, 1, 1), fast=(np.log(0.15), 0.25), slow="learned", lapse_priors=(Normal(0, 1),) * 2
)
CASES = {
    "default": {},
    "none": {"mixture": MIXTURES[None]},
    "uniform": {"mixture": MIXTURES["uniform"], "deadline": 1.5},
    "learned lapses": {"mixture": LEARNED},
    "learned lapses, go/no-go": {"mixture": LEARNED, "deadline": 0.9, "nogo": 1},
    "simple": {"n": 1},
    "three choices": {"n": 3, "right": 1},
    "no right response": {"n": 3, "right": None},
    "deadline": {"n": 3, "deadline": 0.6},
    "deadline, no contaminants": {"mixture": MIXTURES[None], "deadline": 0.6},
    "truncated": {"truncated": (0.3, 0.8)},
    "truncated below": {"truncated": (0.35, np.inf)},
    "truncated, deadline": {"truncated": (0.3, 0.6), "deadline": 0.75},
    "truncated past the deadline": {"truncated": (0.3, 2), "deadline": 0.6},
    "truncated below, deadline": {"truncated": (0.35, np.inf), "deadline": 0.6},
    "go trial": {"deadline": 0.7, "nogo": 1},
    "no-go trial": {"deadline": 3.0, "nogo": 0},
    "no-go, three, truncated": {"n": 3, "deadline": 0.7, "nogo": 0, "truncated": (0.3, np.inf)},
}


def bound(trials, mixture, rates=RATES, thresholds=THRESHOLDS):
    """The model on these trials, and one draw with plenty of every contaminant."""
    n = len(trials.accumulators)
    formula = "0 + accumulator" if n > 1 else "1"
    structure = RaceStructure(Race(rate=formula, threshold=formula), mixture, trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    draws["theta"][:] = np.log([*rates[:n], *thresholds[:n], NONDECISION])
    draws["share"][:] = [0.1, 0.15, 0.05][: draws["share"].shape[2]]
    draws["lapse"][:] = [6.6, 0.5][: draws["lapse"].shape[2]]
    draws["beta"][:, -1] = 0.8
    return structure, draws


def outcome_probabilities(bare_trials, mixture=MIXTURES["default"], values=(), **design):
    """Stan's probability of each response in each RT bin, and of none; the bins; the model."""
    lower, upper = design.get("truncated") or (0, np.inf)
    edges = np.r_[np.geomspace(1e-4, NONDECISION, 12), NONDECISION + np.geomspace(2e-3, 1e4, 70)]
    edges = np.unique(np.clip(edges, lower, min(upper, design.get("deadline", np.inf))))
    nodes, weights = np.polynomial.legendre.leggauss(10)
    half = np.diff(edges)[:, None] / 2
    rt = (edges[:-1, None] + half * (nodes + 1)).ravel()
    n = design.get("n", 2)
    silent = "deadline" in design and upper == np.inf  # as in the reader, which refuses the others
    seen = [k for k in range(n) if k != design.get("nogo")]
    response = np.r_[np.repeat(seen, len(rt)), [-1] * silent].astype(int)
    trials = bare_trials(np.r_[np.tile(rt, len(seen)), [np.nan] * silent], response, **design)
    structure, draws = bound(trials, mixture, *values)
    likelihood = np.exp(structure.log_likelihood(draws, trials)[0])
    bins = np.zeros((n, len(half)))
    bins[seen] = (likelihood[response >= 0].reshape(len(seen), -1, 10) * half * weights).sum(axis=2)
    return np.r_[bins.ravel(), likelihood[response < 0].sum()], edges, structure, draws


@pytest.mark.parametrize("case", CASES)
def test_outcomes_sum_to_one_and_the_simulator_agrees(case, bare_trials):
    probability, edges, structure, draws = outcome_probabilities(bare_trials, **CASES[case])
    assert probability.sum() == pytest.approx(1, abs=2e-5)

    copies = 300_000 // len(structure.trials)
    repeated = {name: values.repeat(copies, axis=0) for name, values in draws.items()}
    simulated = structure.simulate(repeated, structure.trials, np.random.default_rng(1))
    response, n_bins = simulated.response.ravel().astype(int), len(edges) - 1
    place = np.searchsorted(edges[1:-1], simulated.rt.ravel())
    outcome = np.where(response < 0, len(probability) - 1, response * n_bins + place)
    counts = np.bincount(outcome, minlength=len(probability))
    expected = probability * counts.sum()
    common = expected > 10
    assert counts[expected == 0].sum() == 0
    chi_square = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(chi_square, common.sum()) > 1e-4


@settings(max_examples=15)
@given(
    st.lists(st.floats(0.05, 15), min_size=2, max_size=2),
    st.lists(st.floats(0.4, 3), min_size=2, max_size=2),
    st.floats(0.4, 4),
)
def test_go_no_go_sums_to_one_for_any_race(bare_trials, rates, thresholds, deadline):
    probability, *_ = outcome_probabilities(
        bare_trials, values=(rates, thresholds), deadline=deadline, nogo=1
    )
    assert probability.sum() == pytest.approx(1, abs=1e-4)


def wald(k):
    mean, shape = THRESHOLDS[k] / RATES[k], THRESHOLDS[k] ** 2
    return stats.invgauss(mean / shape, loc=NONDECISION, scale=shape)


def scipy_parts(rt, response):
    """The default mixture's race, fast and slow densities, with three choices and `a` right."""
    race = wald(response).pdf(rt) * np.prod([wald(k).sf(rt) for k in {0, 1, 2} - {response}])
    accuracy = special.expit(0.8)
    choice = accuracy if response == 0 else (1 - accuracy) / 2
    fast = stats.lognorm.pdf(rt, 0.8, scale=0.1) / 3
    return np.array([race, fast, stats.lognorm.pdf(rt, 1.5) * choice])


def test_density_and_contaminant_probabilities_match_scipy(bare_trials):
    rt, response = np.tile([0.02, 0.19, 0.23, 0.5, 2.0, 1175.0], 3), np.repeat([0, 1, 2], 6)
    trials = bare_trials(rt, response, n=3)
    structure, draws = bound(trials, MIXTURES["default"])
    parts = np.array([scipy_parts(*row) for row in zip(rt, response, strict=True)])
    parts *= [0.75, 0.1, 0.15]
    expected = np.log(parts.sum(axis=1))
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, abs=1e-4)

    likelihood = RaceLikelihood(structure.parameters, trials, structure.table)
    values = likelihood.evaluate(draws)
    assert values["log_likelihood"] == pytest.approx([expected.sum()], abs=1e-8)
    probability = values["contaminant_probability"][likelihood.layout.row]
    assert probability == pytest.approx(parts[:, 1:] / parts.sum(axis=1, keepdims=True), abs=1e-9)


def test_an_omission_is_what_the_responses_before_the_deadline_leave(bare_trials):
    trials = bare_trials([0.4, np.nan], [0, -1], n=3, deadline=0.6)
    structure, draws = bound(trials, MIXTURES["default"])
    responded = sum(
        integrate.quad(lambda t, k=k: scipy_parts(t, k) @ [0.7, 0.1, 0.15], 0, 0.6, points=[0.2])[0]
        for k in range(3)
    )
    found = np.exp(structure.log_likelihood(draws, trials)[0, 1])
    assert found == pytest.approx(1 - responded, rel=1e-4)


def test_without_contaminants_a_wild_rt_keeps_its_exact_density(bare_trials):
    trials = bare_trials([0.2004, 300.0], [0, 0])
    structure, draws = bound(trials, MIXTURES[None])
    expected = wald(0).logpdf(trials.rt) + wald(1).logsf(trials.rt)
    assert expected.max() < -1000
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, rel=1e-5)


def test_gradients_are_finite_where_a_learned_lapse_is_surely_over(bare_trials):
    trials = bare_trials([0.4, np.nan], [0, -1], deadline=4.0)
    structure, draws = bound(trials, LEARNED)
    draws["lapse"][:] = [6.0, 0.05]
    data = RaceLikelihood(structure.parameters, trials, structure.table).data
    with open_program("race", data | {"piloting": 1}) as program:
        value, gradient = subject_likelihood(program)(structure.parameters.full_theta(draws))
    assert np.isfinite(value).all()
    assert np.isfinite(gradient).all()
