"""The exact density and the program's target, through stan/decomposition.stan itself."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rtstan.models.decomposition.rows import Bins
from scipy import integrate, stats

import rtstan
from rtstan.engine.compiler import memory_patterns
from rtstan.engine.pilot import subject_likelihood
from rtstan.engine.program import open_program
from rtstan.models.decomposition.coordinates import FAMILIES, n_free, to_coordinates, to_values

VALUES = ["decision_mean", "decision_shape", "sensorimotor_mean", "sensorimotor_sd"]
TYPICAL = np.array([300.0, 700, 240, 45])


def bound(family, rt, **arguments):
    """The model on one subject's RTs in ms, padded to the least number of trials."""
    frame = pd.DataFrame({"rt": np.r_[rt, np.linspace(450, 600, 10)]})
    trials = rtstan.read_trials(frame, unit="ms", **arguments)
    return rtstan.Decomposition(family).bind(trials)


def as_draws(family, values, share=(0.0,)):
    """One subject's draws, from rows of values in ms."""
    value = np.atleast_2d(values)[:, None, : n_free(family)] / 1000
    return {"value": value, "share": np.tile(share, (len(value), 1, 1))}


def anywhere(family, rt):
    """The likelihood of any real times in ms, which the reader would not all accept."""
    structure = bound(family, np.linspace(300, 900, len(rt)))
    trials = dataclasses.replace(structure.trials.take(range(len(rt))), rt=np.divide(rt, 1000))
    return structure.likelihood(trials)


def density(family, rt, values):
    """Per ms, with no outliers: rows of values by times."""
    return np.exp(anywhere(family, rt).pointwise(as_draws(family, values))) / 1000


@pytest.mark.parametrize("family", FAMILIES)
def test_density_meets_the_reference(reference, family):
    table = pd.read_csv(reference / "convolution.csv").query("family == @family")
    assert set(table["noise_sd"]) == {2}
    found = np.diag(density(family, table["rt_ms"].to_numpy(), table[VALUES].to_numpy()))
    expected = table["log_density"].to_numpy()
    large = expected > -15
    assert np.abs(np.log(found[large]) - expected[large]).max() < 1e-3
    assert np.abs(found - np.exp(expected))[~large].max(initial=0) < 1e-10


@pytest.mark.parametrize("family", FAMILIES)
def test_density_integrates_to_one_over_the_real_line(family):
    u = np.arange(-7, 9, 0.01)
    values = [
        (*decision, *sensorimotor)
        for decision in [(300, 100), (800, 300), (300, 700), (500, 1e4)]
        for sensorimotor in [(200, 0.5), (200, 15), (200, 60), (100, 200)]
    ]
    total = density(family, 200 + 20 * np.sinh(u), values) @ (20 * np.cosh(u) * 0.01)
    assert np.abs(total - 1).max() < 1e-3


@settings(max_examples=15)
@given(
    family=st.sampled_from(FAMILIES),
    mean=st.floats(150, 700),
    cv=st.floats(0.15, 0.7),
    delay=st.floats(100, 400),
    sd=st.floats(1, 90),
    z=st.floats(-1, 3),
)
def test_density_matches_adaptive_quadrature(exact_density, family, mean, cv, delay, sd, z):
    values, rt = (mean, mean / cv**2, delay, sd), delay + mean * np.exp(z * cv)
    expected = exact_density(rt, family, *values, 2)
    assert density(family, [rt], values).item() == pytest.approx(expected, rel=1e-3, abs=1e-10)


@pytest.mark.parametrize(
    ("family", "error"), [("gaussian", 0.01), ("laplace", 0.01), ("gamma", 0.15)]
)
def test_density_has_the_stated_error_at_very_small_shapes(exact_density, family, error):
    for values in [(80, 25, 400, 120), (100, 10, 450, 50)]:
        rt = values[2] + values[3] * np.array([-3, -1, 0.5, 3.5, 10])
        expected = [exact_density(x, family, *values, 2) for x in rt]
        assert density(family, rt, values)[0] == pytest.approx(expected, rel=error)


@pytest.mark.parametrize("family", FAMILIES)
def test_expected_decision_time_matches_adaptive_quadrature(exact_density, family):
    rt = [340.0, 500, 1200]
    found = anywhere(family, rt).expected_times(as_draws(family, TYPICAL)) * 1000
    moments = [[exact_density(x, family, *TYPICAL, 2, power=k) for x in rt] for k in (0, 1)]
    decision = np.divide(moments[1], moments[0])
    assert found[:, 0] == pytest.approx(decision, abs=0.1)
    if family == "gaussian":  # the rest of the RT divides in the ratio of the variances
        assert found[:, 1] == pytest.approx(
            240 + (rt - decision - 240) * 45**2 / (45**2 + 2**2), abs=0.1
        )


WINDOWS = {
    "an omission": {"deadline": 800},
    "an upper bound past the deadline": {"deadline": 800, "truncated": (None, 1000)},
    "trimming": {"deadline": 2000, "truncated": (350, 900)},
    "a lower bound and an omission": {"deadline": 800, "truncated": (350, None)},
    "no deadline": {},
}


@pytest.mark.parametrize("family", ["gaussian", "exponential"])
@pytest.mark.parametrize("case", WINDOWS)
def test_likelihood_allows_for_the_trials_that_could_be_missing(exact_density, family, case):
    def f(rt):
        return exact_density(rt, family, *TYPICAL, 2)

    def between(lower, upper):
        nodes, weights = np.polynomial.legendre.leggauss(60)
        half = (upper - lower) / 2
        return half * weights @ [f(lower + half * (x + 1)) for x in nodes]

    extra = [np.nan] if "omission" in case else []
    structure = bound(family, [400, 700, *extra], **WINDOWS[case])
    outlier, never = 0.1, 0.05 * ("omission" in case)
    rest, limit = 1 - outlier - never, WINDOWS[case].get("deadline", 700)
    window = {
        "an upper bound past the deadline": lambda: rest * between(-100, 800) + outlier,
        "trimming": lambda: rest * between(350, 900) + outlier * 550 / 2000,
        "a lower bound and an omission": lambda: (
            1 - rest * between(-100, 350) - outlier * 350 / 800
        ),
    }.get(case, lambda: 1)()
    expected = [1000 * (rest * f(rt) + outlier / limit) for rt in (400, 700)]
    if never:
        expected.append(rest * (1 - between(-100, 800)) + never)
    draws = as_draws(family, TYPICAL, [outlier, never][: 1 + bool(never)])
    found = structure.log_likelihood(draws, structure.trials)[0]
    assert np.exp(found[: len(expected)]) == pytest.approx(np.divide(expected, window), rel=1e-3)
    total = structure.likelihood(structure.trials).evaluate(draws)["log_likelihood"]
    assert total == pytest.approx(found.sum(), abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("case", ["a late RT", "a lower bound and an omission"])
def test_simulator_follows_the_likelihood(family, case):
    structure = bound(family, [1500 if "late" in case else np.nan] * 2, **WINDOWS[case])
    share = [0.1, 0.05][: len(structure.parameters.shares)]
    draws = structure.prior_draws(4000, np.random.default_rng(0))
    draws |= as_draws(family, np.tile(TYPICAL, (4000, 1)), share)
    rt = structure.simulate(draws, structure.trials, np.random.default_rng(1)).rt.ravel()

    grid = np.linspace(structure.windows.lower, 0.8, 801)
    points = dataclasses.replace(structure.trials.take([0] * len(grid)), rt=grid)
    log_density = structure.log_likelihood(as_draws(family, TYPICAL, share), points)[0]
    finished = integrate.cumulative_trapezoid(np.exp(log_density), grid, initial=0)
    assert np.isfinite(rt).mean() == pytest.approx(finished[-1], abs=0.007)
    test = stats.kstest(rt[np.isfinite(rt)], lambda x: np.interp(x, grid, finished / finished[-1]))
    assert test.pvalue > 1e-4


def test_quadrature_over_trials_matches_the_trials(trials):
    structure = rtstan.Decomposition().bind(trials)
    value = np.tile(TYPICAL / 1000, (5, 3, 1)) * np.random.default_rng(0).normal(1, 0.05, (5, 3, 4))
    draws = {"value": value, "share": np.full((5, 3, 1), 0.03)}
    each = np.ones(len(trials))
    nodes = structure.likelihood(trials, Bins(0.42 * each, 0.25 * each, 0.5))
    assert len(nodes) < len(trials) / 5
    exact = structure.log_likelihood(draws, trials).sum(axis=1)
    assert nodes.evaluate(draws)["log_likelihood"] == pytest.approx(exact, abs=0.01)


@given(
    family=st.sampled_from(FAMILIES),
    values=st.tuples(st.floats(0.01, 5), st.floats(0.01, 50), *[st.floats(1e-4, 1)] * 2),
)
def test_coordinates_can_be_undone(family, values):
    free = np.array(values)[: n_free(family)]
    assert to_values(to_coordinates(free, family), family) == pytest.approx(free, rel=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_stan_and_numpy_agree_on_the_coordinates(trials, family):
    structure = rtstan.Decomposition(family).bind(trials)
    rows = structure.likelihood(trials)
    free = to_coordinates(TYPICAL[: n_free(family)] / 1000, family)
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 3, len(free)))
    theta = np.dstack([free + noise, np.full((2, 3), 3.0)])
    with open_program("decomposition", rows.data | {"piloting": 1}) as program:
        own = subject_likelihood(program)(theta)[0].sum(axis=1)
    total = rows.evaluate(structure.parameters.from_theta(theta))["log_likelihood"]
    assert np.diff(own) == pytest.approx(np.diff(total), abs=1e-5)


def sampling_data(structure):
    """With a whitening that is arbitrary, as it may be."""
    rng, data = np.random.default_rng(0), structure.likelihood(structure.trials).data
    J, K, P = data["J"], data["K"], data["G"] + data["shares"]
    return data | {
        "sampling": 1,
        "beta_centre": to_coordinates(TYPICAL[:K] / 1000, structure.family),
        "beta_scale": 0.1 * np.eye(K),
        "curvature": np.tile(30 * np.eye(P)[np.triu_indices(P)], (J, 1)),
        "shift": rng.normal(size=J * P),
        "coupling": rng.normal(size=(J * P, K)) * (J > 1),
    }


@pytest.mark.parametrize("family", ["gaussian", "exponential", "constant"])
def test_the_prior_is_the_one_that_is_printed(family):
    structure = bound(family, [])
    data, K = sampling_data(structure), n_free(family)
    raw = np.random.default_rng(0).normal(0, 6, (6, K))
    with open_program("decomposition", data | {"weight": 0 * data["weight"]}) as program:
        found = program.gradients({"beta_raw": raw, "z": np.zeros((6, 1, 1))})[0]

    def on_prior_scale(beta):
        values = to_values(beta, family)
        return np.r_[np.log(values[:3]), values[3:]]

    expected = []
    for beta in data["beta_centre"] + 0.1 * raw:
        slopes = [on_prior_scale(beta + h) - on_prior_scale(beta - h) for h in 1e-6 * np.eye(K)]
        priors = zip(on_prior_scale(beta), structure.priors.values(), strict=False)
        log_prior = sum(stats.norm.logpdf(x, *(0, *prior.arguments)[-2:]) for x, prior in priors)
        expected.append(log_prior + np.linalg.slogdet(slopes)[1])
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_sampling_gradient_matches_differences(simulated, family):
    frame = simulated.iloc[::30].assign(rt=lambda table: table["rt"].where(table["rt"] < 800))
    trials = rtstan.read_trials(frame, subject="subject", deadline=800)
    data = sampling_data(rtstan.Decomposition(family).bind(trials))
    K, rng = n_free(family), np.random.default_rng(0)
    shapes = {"beta_raw": K, "sd_raw": K, "correlation_raw": K * (K - 1) // 2, "z": (3, K + 2)}
    point = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    with open_program("decomposition", data) as program:
        for moved in point:
            way = rng.normal(size=shapes[moved])
            points = {name: np.stack([x] * 3) for name, x in point.items()}
            points[moved] += np.multiply.outer([0, 1e-6, -1e-6], way)
            value, gradient = program.gradients(points)
            slope = (value[1] - value[2]) / 2e-6
            assert (gradient[moved][0] * way).sum() == pytest.approx(slope, rel=1e-4, abs=1e-4)


def test_every_vector_over_rows_is_struct_of_arrays():
    lines = memory_patterns("decomposition").splitlines()
    assert {"vector[M] density: SoA", "vector[R] log_mass: SoA"} <= set(lines)
    small = (
        "beta",
        "sd_raw",
        "] sd:",
        "correlation",
        "precision",
        "pull",
        "centr",
        "natural_scale",
    )
    others = [line for line in lines if line.endswith(": AoS")]
    assert [line for line in others if not any(word in line for word in small)] == []
