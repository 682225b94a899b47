"""The diffusion against independent values, through the program that fits use."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from rtstan import Diffusion
from rtstan.engine.pilot import subject_likelihood

VARIABILITIES = ["drift_sd", "start_range", "nondecision_range"]
NONDECISION = 0.25


def bound(table, trials, **arguments):
    """A subject for each row of values. A variability that is zero throughout is fixed there."""
    table = table.rename(columns={"start": "bias"}).assign(nondecision=NONDECISION)
    formulas = {name: "1" if table[name].any() else 0 for name in VARIABILITIES}
    structure = Diffusion(**formulas, contaminants=None, **arguments).bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    linear = [p.link.forward(table[name].to_numpy()) for name, p in structure.parameters.items()]
    draws["theta"][0] = np.column_stack(linear)
    draws["share"][:] = 1e-200
    return structure, draws


def log_likelihood(table, bare_trials, response, **design):
    """Of a response at each row's `time`, or with -1 of none by then."""
    rt, n = table["time"].to_numpy() + NONDECISION, len(table)
    if response < 0:
        design["deadline"], rt = rt, np.full(n, np.nan)
    trials = bare_trials(rt, np.full(n, response), subject=np.arange(n), **{"right": None} | design)
    structure, draws = bound(table, trials)
    return structure.log_likelihood(draws, trials)[0]


@pytest.fixture(scope="module")
def kinds(reference):
    """The reference rows, for each set of variabilities that they have."""
    table = pd.read_csv(reference / "diffusion.csv")
    return [rows for _, rows in table.groupby([table[name] > 0 for name in VARIABILITIES])]


@pytest.mark.parametrize(
    ("column", "response"), [("log_pdf_upper", 1), ("log_pdf_lower", 0), ("log_no_response", -1)]
)
def test_reference_values(column, response, kinds, bare_trials):
    assert len(kinds) == 5
    for table in (rows for rows in kinds if rows[column].notna().all()):
        is_closed = not table[["start_range", "nondecision_range"]].any(axis=None)
        tolerance = np.where(is_closed & (table[column] > -15), 1e-6, 1e-4)
        error = np.abs(log_likelihood(table, bare_trials, response) - table[column])
        assert (error < tolerance).all(), table[error >= tolerance]


def test_drift_points_to_the_right_response_and_bias_to_upper(kinds, bare_trials):
    table = kinds[-1]
    opposite = table.assign(drift=-table["drift"])
    assert log_likelihood(opposite, bare_trials, 1, right=0) == pytest.approx(
        table["log_pdf_upper"], abs=1e-4
    )
    assert log_likelihood(table, bare_trials, 0, right=1) == pytest.approx(
        table["log_pdf_lower"], abs=1e-4
    )
    n = len(table)
    trials = bare_trials(table["time"] + NONDECISION, [0] * n, subject=np.arange(n), right=None)
    structure, draws = bound(table, trials, upper="a")
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(
        table["log_pdf_upper"], abs=1e-4
    )


def test_fixed_values_point_the_same_way(kinds, bare_trials):
    row = kinds[-1].query("time == 0.35 and start == 0.35").iloc[0]
    fixed = row[["drift", "boundary", *VARIABILITIES]].to_dict() | {"bias": row["start"]}
    trials = bare_trials([row["time"] + NONDECISION] * 2, [1, 0], right=1)
    structure = Diffusion(**fixed, contaminants=None).bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    draws["theta"][:] = np.log(NONDECISION)
    expected = row[["log_pdf_upper", "log_pdf_lower"]].to_list()
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, abs=1e-4)


def test_accuracy_alone_has_the_density_of_an_unbiased_choice(kinds, bare_trials):
    row = kinds[2].query("time == 0.35 and boundary == 0.8").iloc[0]
    trials = bare_trials([row["time"] + NONDECISION] * 2, [0, 1])
    trials = dataclasses.replace(trials, kind="accuracy", accumulators=("correct", "error"))
    structure, draws = bound(row.to_frame().T, trials)
    expected = row[["log_pdf_upper", "log_pdf_lower"]].to_list()
    assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, abs=1e-6)


def lower_log_density(time, boundary, drift, start):
    """By the series of eigenfunctions, which the program does not use."""
    k = np.arange(1, 400)
    decay = np.pi**2 * time / (2 * boundary**2)
    series = (k * np.sin(k * np.pi * start) * np.exp(-(k**2 - 1) * decay)).sum()
    tilt = -drift * boundary * start - drift**2 * time / 2
    return np.log(np.pi * series / boundary**2) - decay + tilt


def row_of(**values):
    return pd.DataFrame([dict.fromkeys(VARIABILITIES, 0.0) | values])


@settings(max_examples=25)
@given(
    scaled_time=st.floats(0.05, 3) | st.floats(3, 3000),
    boundary=st.floats(0.3, 5),
    drift=st.floats(-12, 12),
    start=st.floats(0.02, 0.98),
)
def test_any_density_matches_the_other_series(bare_trials, scaled_time, boundary, drift, start):
    values = {"time": scaled_time * boundary**2, "boundary": boundary, "drift": drift}
    expected = lower_log_density(**values, start=start)
    found = log_likelihood(row_of(**values, start=start), bare_trials, 0)
    assert found == pytest.approx([expected], abs=2e-6, rel=2e-7)


@pytest.mark.parametrize(
    ("time", "boundary", "drift", "drift_sd"),
    [(0.4, 1.2, 1, 0.8), (9, 1, 3, 0), (40, 1.5, -2, 1), (2, 4, 14, 0), (0.5, 5, 2, 4)],
)
def test_no_response_is_what_comes_later(time, boundary, drift, drift_sd, bare_trials):
    """The far tails take the log form, and so does the last case, whose images would overflow."""

    def log_survival(v):
        k = np.arange(1, 200)
        rate = (v**2 + (k * np.pi / boundary) ** 2) / 2
        ends = np.exp(-v * boundary * 0.4) - (-1.0) ** k * np.exp(v * boundary * 0.6)
        terms = k * np.sin(k * np.pi * 0.4) * ends / rate * np.exp(-(rate - rate[0]) * time)
        return np.log(np.pi / boundary**2 * terms.sum()) - rate[0] * time

    expected = log_survival(drift)
    if drift_sd:
        v = np.linspace(-18, 18, 1201)
        log_weight = stats.norm.logpdf(v, drift, drift_sd) + np.log(v[1] - v[0])
        expected = special.logsumexp(log_weight + [log_survival(each) for each in v])
    table = row_of(time=time, boundary=boundary, drift=drift, start=0.4, drift_sd=drift_sd)
    assert log_likelihood(table, bare_trials, -1) == pytest.approx([expected], abs=2e-5)


def test_no_response_is_averaged_over_the_nondecision_range(bare_trials):
    values = {"boundary": 1.1, "drift": 1.5, "start": 0.4, "drift_sd": 0.7}
    nodes, weights = np.polynomial.legendre.leggauss(40)
    for time in (0.08, 0.5, 6):
        span = min(time, 0.15)
        plain = pd.concat(row_of(time=time - span * (x + 1) / 2, **values) for x in nodes)
        mean = np.exp(log_likelihood(plain, bare_trials, -1)) @ weights / 2
        expected = np.log(mean * span / 0.15 + (1 - span / 0.15))
        ranged = row_of(time=time, nondecision_range=0.15, **values)
        assert log_likelihood(ranged, bare_trials, -1) == pytest.approx([expected], abs=5e-5)


@pytest.mark.parametrize("start", [0.03, 0.5, 0.9])
def test_withholding_includes_reaching_the_unseen_boundary(start, bare_trials):
    values = {"boundary": 0.9, "drift": -1.0, "start": start}

    def seen(time):  # the upper boundary's density
        return np.exp(lower_log_density(time, values["boundary"], 1.0, 1 - start))

    early = 0.02 * (0.9 * (1 - start)) ** 2  # before which there is no density to speak of
    expected = np.log1p(-integrate.quad(seen, early, 2, points=[10 * early])[0])
    found = log_likelihood(row_of(time=2, **values), bare_trials, -1, nogo=0)
    assert found == pytest.approx([expected], abs=5e-5)


def test_a_start_range_is_narrowed_to_fit_and_reported_so(bare_trials):
    values = {"time": 0.3, "boundary": 1.2, "drift": 1.0, "start": 0.8}
    wide, fitting = (row_of(**values, start_range=width) for width in (0.7, 0.4))
    for response in (0, 1, -1):
        assert log_likelihood(wide, bare_trials, response) == pytest.approx(
            log_likelihood(fitting, bare_trials, response), abs=1e-5
        )
    both = pd.concat([wide, wide.assign(start=0.5)])
    structure, draws = bound(both, bare_trials([0.5, 0.6], [0, 1], subject=np.arange(2)))
    natural = structure.natural(draws)
    own = natural.rows.eval("parameter == 'start_range' and subject.notna()")
    assert natural.values[0, own] == pytest.approx([0.4, 0.7])


def test_gradients_hold_in_the_log_forms(bare_trials):
    values = {"boundary": 1.5, "drift": 2.0, "start": 0.4, "drift_sd": 0.3, "start_range": 0.2}
    table = pd.concat([row_of(**values, nondecision_range=0.1)] * 3)
    rt = [NONDECISION + 4e-4, 400, np.nan]
    trials = bare_trials(rt, [1, 0, -1], subject=np.arange(3), deadline=[500, 500, 12])
    structure, draws = bound(table, trials)
    assert (structure.log_likelihood(draws, trials) < [-340, -340, -18]).all()
    theta = structure.to_theta(draws)
    steps = 1e-7 * np.eye(theta.shape[2])[:-1, None]
    with structure.likelihood(trials).piloting() as program:
        value, gradient = subject_likelihood(program)(
            np.vstack([theta, theta + steps, theta - steps])
        )
    up, down = np.split(value[1:], 2)
    assert gradient[0, :, :-1] == pytest.approx(((up - down) / 2e-7).T, rel=1e-4, abs=1e-4)
