"""The exact density and the program's target, through stan/decomposition.stan itself."""

import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import rtstan
from rtstan.engine.compiler import memory_patterns
from rtstan.engine.pilot import subject_likelihood
from rtstan.engine.program import open_program
from rtstan.models.decomposition.coordinates import to_coordinates, to_logs
from rtstan.models.decomposition.parameters import COORDINATES, FAMILIES

VALUES = ["decision_mean", "decision_shape", "sensorimotor_mean", "sensorimotor_sd"]
TYPICAL = np.array([300.0, 700, 240, 45])


def bound(family, rt, **arguments):
    """The model on one subject's RTs in ms, padded to the least number of trials."""
    frame = pd.DataFrame({"rt": np.r_[rt, np.linspace(450, 600, 10)]})
    trials = rtstan.read_trials(frame, subject=None, unit="ms", **{"truncated": False} | arguments)
    return rtstan.Decomposition(family).bind(trials)


def as_draws(family, values, share=(0.0,)):
    """One subject's draws, from rows of values in ms."""
    columns = [0, 2, 1] if family in ("exponential", "constant") else [0, 2, 1, 3]
    theta = np.log(np.atleast_2d(values)[:, None, columns] / 1000)
    n = len(theta)
    unused = {"beta": np.zeros((n, 2)), "w": np.zeros((n, 0, 0))}  # by the likelihood
    return {"theta": theta, "share": np.tile(share, (n, 1, 1)), **unused}


def anywhere(family, rt):
    """The model, and trials at any real times in ms, which the reader would not all accept."""
    structure = bound(family, np.linspace(300, 900, len(rt)))
    trials = dataclasses.replace(structure.trials.take(range(len(rt))), rt=np.divide(rt, 1000))
    return structure, trials


def density(family, rt, values):
    """Per ms, with no outliers: rows of values by times."""
    structure, trials = anywhere(family, rt)
    return np.exp(structure.log_likelihood(as_draws(family, values), trials)) / 1000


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
    structure, trials = anywhere(family, rt)
    found = structure.expected_times(as_draws(family, TYPICAL), trials) * 1000
    moments = [[exact_density(x, family, *TYPICAL, 2, power=k) for x in rt] for k in (0, 1)]
    decision = np.divide(moments[1], moments[0])
    assert found[:, 0] == pytest.approx(decision, abs=0.1)
    if family == "gaussian":  # the rest of the RT divides in the ratio of the variances
        assert found[:, 1] == pytest.approx(
            240 + (rt - decision - 240) * 45**2 / (45**2 + 2**2), abs=0.1
        )


MISSING = {
    "an omission": {"deadline": 800},
    "an upper bound past the deadline": {"deadline": 800, "truncated": (None, 1000)},
    "trimming": {"deadline": 2000, "truncated": (350, 900)},
    "a lower bound and an omission": {"deadline": 800, "truncated": (350, None)},
    "no deadline": {},
    "a deadline that no trial reached": {"deadline": 800},
}


@pytest.mark.parametrize("family", ["gaussian", "exponential"])
@pytest.mark.parametrize("case", MISSING)
def test_likelihood_allows_for_the_trials_that_could_be_missing(exact_density, family, case):
    def f(rt):
        return exact_density(rt, family, *TYPICAL, 2)

    def between(lower, upper):
        nodes, weights = np.polynomial.legendre.leggauss(60)
        half = (upper - lower) / 2
        return half * weights @ [f(lower + half * (x + 1)) for x in nodes]

    extra = [np.nan] if "omission" in case else []
    structure = bound(family, [400, 700, *extra], **MISSING[case])
    outlier, never = 0.1, 0.05 * structure.trials.keeps_omissions
    rest, limit = 1 - outlier - never, MISSING[case].get("deadline", 700)
    in_range = {
        "an upper bound past the deadline": lambda: rest * between(-100, 800) + outlier,
        "trimming": lambda: rest * between(350, 900) + outlier * 550 / 2000,
        "a lower bound and an omission": lambda: (
            1 - rest * between(-100, 350) - outlier * 350 / 800
        ),
    }.get(case, lambda: 1)()
    expected = [1000 * (rest * f(rt) + outlier / limit) for rt in (400, 700)]
    if extra:
        expected.append(rest * (1 - between(-100, 800)) + never)
    draws = as_draws(family, TYPICAL, [outlier, never][: 1 + bool(never)])
    found = structure.log_likelihood(draws, structure.trials)[0]
    assert np.exp(found[: len(expected)]) == pytest.approx(np.divide(expected, in_range), rel=1e-3)
    total = structure.likelihood(structure.trials).evaluate(draws)["log_likelihood"]
    assert total == pytest.approx(found.sum(), abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "case", ["an upper bound past the deadline", "a lower bound and an omission"]
)
def test_simulator_follows_the_likelihood(family, case):
    structure = bound(family, [np.nan if "omission" in case else 500] * 2, **MISSING[case])
    share = [0.1, 0.05][: len(structure.contaminants.shares)]
    draws = structure.prior_draws(4000, np.random.default_rng(0))
    draws |= as_draws(family, np.tile(TYPICAL, (4000, 1)), share)
    rt = structure.simulate(draws, structure.trials, np.random.default_rng(1)).rt.ravel()

    grid = np.linspace(structure.trials.bounds[0][0], 0.8, 801)
    points = dataclasses.replace(structure.trials.take([-1] * len(grid)), rt=grid)
    log_density = structure.log_likelihood(as_draws(family, TYPICAL, share), points)[0]
    finished = integrate.cumulative_trapezoid(np.exp(log_density), grid, initial=0)
    assert np.isfinite(rt).mean() == pytest.approx(finished[-1], abs=0.007)
    test = stats.kstest(rt[np.isfinite(rt)], lambda x: np.interp(x, grid, finished / finished[-1]))
    assert test.pvalue > 1e-4


@pytest.mark.parametrize("width", [0, 1.1])
def test_a_lower_bound_past_nearly_all_the_density_makes_no_false_peak(width):
    structure = bound("constant", [], truncated=(450, None))
    values = np.array([(mean, shape, 100, 0) for mean in (60, 100) for shape in (100, 300)])
    draws = as_draws("constant", values)
    bins = (
        structure.bins(structure.cell_values(structure.table, draws)[0], width) if width else None
    )
    likelihood = structure.likelihood(structure.trials, bins)
    found = likelihood.by_row(draws)[:, likelihood.rows.range_row[0]]
    mean, shape = values.T[:2]
    expected = stats.invgauss.logsf(350, mean / shape, scale=shape)
    assert found == pytest.approx(expected, abs=2.5 if width else 0.1)


@pytest.mark.parametrize("width", [0, 1.1])
def test_a_narrow_peak_below_a_lower_bound_never_shrinks_the_denominator(width):
    structure = bound("constant", [], truncated=(450, None))
    delay = np.arange(100, 400.0)
    draws = as_draws("constant", [(100, 2, x, 0) for x in delay])
    bins = structure.bins(structure.cell_values(structure.table, draws)[0], width)
    likelihood = structure.likelihood(structure.trials, bins if width else None)
    found = likelihood.by_row(draws)[:, likelihood.rows.range_row[0]]
    assert (found - stats.invgauss.logsf(450 - delay, 50, scale=2)).min() > -0.25


def test_quadrature_over_trials_matches_the_trials(trials):
    structure = rtstan.Decomposition().bind(trials)
    typical = structure.cell_values(structure.table, near_typical(structure, 1, spread=0))[0]
    draws = near_typical(structure, 5, spread=0.05)
    nodes = structure.likelihood(trials, structure.bins(typical, 0.5))
    assert len(nodes) < len(trials) / 5
    exact = structure.log_likelihood(draws, trials).sum(axis=1)
    assert nodes.evaluate(draws)["log_likelihood"] == pytest.approx(exact, abs=0.01)


@given(
    family=st.sampled_from(FAMILIES),
    estimated=st.sets(st.sampled_from(VALUES)),
    values=st.tuples(*(st.floats(*x) for x in [(0.01, 5), (1e-4, 1), (0.01, 50), (1e-4, 1)])),
)
def test_coordinates_can_be_undone(family, estimated, values):
    coordinates = to_coordinates(np.log(values), estimated, family)
    assert np.exp(to_logs(coordinates, estimated, family)) == pytest.approx(values, rel=1e-8)


def test_coordinates_are_the_documented_ones():
    decision, sensorimotor, shape, sd = 0.3, 0.24, 0.7, 0.045
    logs = np.log([decision, sensorimotor, shape, sd])
    mean_rt, ratio, spread, x = np.exp(to_coordinates(logs, COORDINATES, "gaussian"))
    assert (mean_rt, ratio, 0.01 * np.log1p(x)) == pytest.approx((0.54, 0.8, sd))
    assert spread**4 / (spread**2 + sd**2) == pytest.approx(decision**3 / shape)


def in_conditions(simulated, **arguments):
    """60 trials of three subjects in two conditions, with responses that the model ignores."""
    frame = simulated.iloc[::30].assign(condition=list("ab") * 30, key=list("xxy") * 20)
    frame = frame.assign(rt=frame["rt"].where(frame["rt"].between(300, 800)))
    frame = frame.assign(key=frame["key"].where(frame["rt"].notna()))
    return rtstan.read_trials(frame, subject="subject", response="key", deadline=800, **arguments)


MODELS = [
    *({"sensorimotor": family} for family in FAMILIES),
    dict.fromkeys(VALUES, "condition"),
    *({"decision_mean": "condition", name: x} for name, x in zip(VALUES, TYPICAL, strict=True)),
    {"sensorimotor": "exponential", "sensorimotor_mean": 100},
    dict(zip(VALUES, ["condition", *TYPICAL[1:]], strict=True)),
]
each_model = pytest.mark.parametrize("arguments", MODELS, ids=str)


def near_typical(structure, n, spread=0.1):
    """Draws whose intercepts are near TYPICAL, and whose effects are near zero."""
    rng = np.random.default_rng(0)
    typical = {
        f"{name}: Intercept": np.log(x / 1000) for name, x in zip(VALUES, TYPICAL, strict=True)
    }
    centre = [typical.get(column, 0) for column in structure.design.column_names]
    draws = structure.prior_draws(n, rng)
    draws["share"][:], draws["beta"][:] = 0.02, draws["beta"][0]  # so the shares' prior is constant
    return draws | {"theta": rng.normal(centre, spread, draws["theta"].shape)}


@each_model
def test_each_trial_has_the_density_of_its_reported_parameters(simulated, exact_density, arguments):
    trials = in_conditions(simulated)
    structure = rtstan.Decomposition(**arguments).bind(trials)
    draws = near_typical(structure, 1)
    natural = structure.natural(draws)
    rows = natural.rows.assign(value=natural.values[0])
    found = np.exp(structure.log_likelihood(draws, trials)[0]) / 1000
    for trial in trials.table.assign(found=found).dropna().iloc[::13].itertuples():
        applies = rows["subject"] == trial.subject
        if "condition" in rows:
            applies &= rows["condition"].isna() | (rows["condition"] == trial.condition)
        values = {"sensorimotor_sd": 0, **structure.fixed}
        values |= rows[applies].set_index("parameter")["value"].to_dict()
        f = exact_density(trial.rt, structure.family, *(values[name] for name in VALUES), 2)
        assert trial.found == pytest.approx(0.96 * f + 0.02 / 800, rel=1e-3)


def test_simulated_trials_follow_their_condition(simulated):
    trials = dataclasses.replace(in_conditions(simulated), deadline=None)
    structure = rtstan.Decomposition(decision_mean="condition").bind(trials)
    draws = near_typical(structure, 2000, spread=0)
    draws["theta"][..., 1], draws["share"][:] = 0.2, 0
    outcomes = structure.simulate(draws, trials, np.random.default_rng(0))
    means = 1000 * outcomes.rt.reshape(-1, 2).mean(axis=0)
    assert means == pytest.approx(240 + 300 * np.exp([-0.2, 0.2]), abs=4)


def sampling_data(structure):
    """With a whitening that is arbitrary, as it may be."""
    rng, data = np.random.default_rng(0), structure.likelihood(structure.trials).data
    J, K, P = data["J"], data["K"], data["P"]
    theta = structure.to_theta(near_typical(structure, 1, spread=0))[0, 0]
    return data | {
        "sampling": 1,
        "beta_centre": theta @ data["from_population"],
        "beta_scale": 0.1 * np.eye(K),
        "curvature": np.tile(30 * np.eye(P)[np.triu_indices(P)], (J, 1)),
        "shift": rng.normal(size=J * P),
        "coupling": rng.normal(size=(J * P, K)) * (J > 1),
    }


@each_model
def test_the_prior_is_the_one_that_is_printed(simulated, arguments):
    trials = in_conditions(simulated, keep="subject == 'b'")
    structure = rtstan.Decomposition(**arguments).bind(trials)
    data, on_prior_scale = sampling_data(structure), structure.hierarchy.reported_beta
    data["shift"] = np.zeros(2)
    raw = np.random.default_rng(0).normal(0, 6, (6, data["K"]))
    with open_program("decomposition", data | {"weight": 0 * data["weight"]}) as program:
        found = program.gradients({"beta_raw": raw, "z": np.zeros((6, 1, 2))})[0]

    priors = [structure.priors[name] for name in structure.design.coefficients["name"]]
    marginals = [
        stats.t(*prior.arguments)
        if prior.family == "student_t"
        else stats.norm(getattr(prior, "mean", 0), prior.sd)
        for prior in priors
    ] + [stats.norm(np.log(0.003), 1.5)] * len(structure.contaminants.shares)
    steps, expected = 1e-6 * np.eye(data["K"]), []
    for beta in data["beta_centre"] + 0.1 * raw:
        slopes = on_prior_scale(beta + steps) - on_prior_scale(beta - steps)
        log_prior = sum(m.logpdf(x) for m, x in zip(marginals, on_prior_scale(beta), strict=True))
        # The subject's shares are held at x = 0, and their prior depends on the medians.
        medians = np.exp(beta[len(priors) :])
        odds = np.log(2) ** 2 / data["share_trials"]
        log_prior += stats.betaprime.logpdf(odds, 0.5, 1, scale=3 * medians).sum()
        expected.append(log_prior + np.linalg.slogdet(slopes)[1])
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=1e-6)


@each_model
def test_sampling_gradient_matches_differences(simulated, arguments):
    trials = in_conditions(simulated, truncated=(300, None))
    data = sampling_data(rtstan.Decomposition(**arguments).bind(trials))
    rng = np.random.default_rng(0)
    shapes = {
        "beta_raw": data["K"],
        "sd_raw": data["sds"],
        "subject_correlation_raw": math.comb(data["correlated"][0], 2),
        "z": (3, data["P"]),
    }
    point = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items() if shape}
    with open_program("decomposition", data) as program:
        for moved in point:
            way = rng.normal(size=shapes[moved])
            points = {name: np.stack([x] * 3) for name, x in point.items()}
            points[moved] += np.multiply.outer([0, 1e-6, -1e-6], way)
            value, gradient = program.gradients(points)
            slope = (value[1] - value[2]) / 2e-6
            assert (gradient[moved][0] * way).sum() == pytest.approx(slope, rel=1e-4, abs=1e-4)


def test_the_pilot_sees_each_subject_s_likelihood(simulated):
    structure = rtstan.Decomposition(decision_mean="condition").bind(in_conditions(simulated))
    draws, trials = near_typical(structure, 2), structure.trials
    with structure.likelihood(trials).piloting() as program:
        found = subject_likelihood(program)(structure.to_theta(draws))[0]
    expected = structure.log_likelihood(draws, trials) @ np.eye(3)[trials.subject]
    assert np.diff(found, axis=0) == pytest.approx(np.diff(expected, axis=0), abs=1e-4)


def test_every_vector_over_rows_is_struct_of_arrays():
    lines = memory_patterns("decomposition").splitlines()
    assert {"vector[M] density: SoA", "vector[(N + L)] log_row: SoA"} <= set(lines)
    small = ("beta", "sd_raw", "] sd:", "correlation", "precision", "centre", "log_intercepts_ret")
    small += ("subject_factor", "effect_factor", "coefficients_log_prior")
    others = [line for line in lines if line.endswith(": AoS")]
    assert [line for line in others if not any(word in line for word in small)] == []
