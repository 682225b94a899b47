"""Wald and LBA accumulators with variability, through the programs that fits use."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import rtstan
from rtstan import LBA, InputError, Race

NONDECISION = 0.25
NAMES = ["rate", "threshold", "start_range", "rate_sd"]


def log_likelihood(model, table, bare_trials, answered, **design):
    """One accumulator for each row: its density at `time`, or its chance of lasting past it."""
    rt, n = table["time"].to_numpy() + NONDECISION, len(table)
    formulas = {name: "1" if table[name].any() else 0 for name in NAMES}
    if model is LBA:  # whose sd cannot be estimated freely, so it is divided out
        table = table.assign(**{name: table[name] / table["rate_sd"] for name in NAMES})
        formulas["rate_sd"] = 1
    design = {"deadline": rt + answered} | design
    outcomes = (rt, [0] * n) if answered else ([np.nan] * n, [-1] * n)
    trials = bare_trials(*outcomes, n=1, subject=np.arange(n), **design)
    structure = model(**formulas, contaminants=None).bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    table = table.assign(nondecision=NONDECISION)
    linear = [p.link.forward(table[name].to_numpy()) for name, p in structure.parameters.items()]
    draws["theta"][0], draws["share"][:] = np.column_stack(linear), 1e-200
    return structure.log_likelihood(draws, trials)[0]


@pytest.mark.parametrize(("column", "answered"), [("log_pdf", True), ("log_survival", False)])
def test_reference_values(column, answered, reference, bare_trials):
    table = pd.read_csv(reference / "accumulators.csv")
    kinds = table.groupby(["family", table["start_range"] > 0, table["rate_sd"] > 0])
    assert len(kinds) == 5
    for (family, _, _), rows in kinds:
        found = log_likelihood(LBA if family == "lba" else Race, rows, bare_trials, answered)
        error = np.abs(found - rows[column])
        assert (error < np.where(rows[column] > -15, 1e-6, 1e-5)).all(), rows.assign(error=error)


def row_of(**values):
    return pd.DataFrame([{"start_range": 0.0, "rate_sd": 0.0} | values])


@settings(max_examples=25)
@given(
    time=st.floats(0.03, 30),
    rate=st.floats(-8, 8),
    threshold=st.floats(0.05, 2),
    log_range=st.floats(-30, 1),
)
def test_the_lba_holds_at_any_range_and_rate(bare_trials, time, rate, threshold, log_range):
    """Against the definition: a mean over the start of SciPy's truncated normal."""
    nodes, weights = special.roots_legendre(400)
    distance = threshold + np.exp(log_range) * (nodes + 1) / 2
    speed = stats.truncnorm(-rate, np.inf, rate)
    at_start = {
        True: speed.logpdf(distance / time) + np.log(distance / time**2),
        False: speed.logcdf(distance / time),
    }
    row = row_of(
        time=time, rate=rate, threshold=threshold, start_range=np.exp(log_range), rate_sd=1
    )
    for answered, values in at_start.items():
        expected = special.logsumexp(values, b=weights / 2)
        found = log_likelihood(LBA, row, bare_trials, answered)
        assert found == pytest.approx([expected], abs=1e-6, rel=2e-7)


@pytest.mark.parametrize("rate", [1e-9, 2])
@pytest.mark.parametrize("small", ["start_range", "rate_sd"])
def test_a_vanishing_variability_leaves_the_plain_wald(small, rate, bare_trials):
    table = pd.concat(row_of(time=time, rate=rate, threshold=0.9) for time in (0.04, 0.5, 9))
    for answered in (True, False):
        plain = log_likelihood(Race, table, bare_trials, answered)
        nearly = log_likelihood(Race, table.assign(**{small: 1e-10}), bare_trials, answered)
        assert nearly == pytest.approx(plain, abs=1e-6, rel=2e-7)


def test_a_race_that_never_ends_is_an_omission_or_else_is_conditioned_away(bare_trials):
    rate, sd, threshold = 0.4, 1.5, 0.8
    never = integrate.quad(
        lambda v: stats.norm.pdf(v, rate, sd) * -np.expm1(2 * v * threshold), -np.inf, 0
    )[0]
    assert never > 0.2
    row = row_of(time=0.5, rate=rate, threshold=threshold, rate_sd=sd)
    omitted = log_likelihood(Race, row.assign(time=1e7), bare_trials, False)
    assert np.exp(omitted) == pytest.approx([never], abs=1e-6)
    whole = log_likelihood(Race, row, bare_trials, True)
    given_an_end = log_likelihood(Race, row, bare_trials, True, deadline=None)
    assert given_an_end == pytest.approx(whole - np.log1p(-never), abs=1e-6)


def test_the_plain_race_has_no_trace_of_its_variabilities(small_trials):
    structure = Race().bind(small_trials)
    assert list(structure.units) == ["rate", "threshold", "nondecision"]
    assert len(structure.likelihood(small_trials).data["cell"]) == 2 + 2 * 2


@pytest.mark.parametrize(
    "formula", ["match", "0 + match", "match * emphasis", "match + (match | subject)"]
)
def test_the_mismatching_sd_is_one_on_average_for_everyone(formula, small_trials):
    structure = LBA(rate_sd=formula).bind(small_trials)
    natural = structure.natural(structure.prior_draws(3, np.random.default_rng(0)))
    rows = natural.rows.assign(log=np.log(np.abs(natural.values[0]))).query(
        "parameter == 'rate_sd'"
    )
    means = rows.groupby(["match", "subject"], dropna=False)["log"].mean()
    assert means[False].to_numpy() == pytest.approx(np.zeros(7), abs=1e-12)
    assert means[True].nunique() == 7


def test_with_no_right_response_the_sd_is_fixed_at_one(small_trials):
    trials = rtstan.read_trials(small_trials.table, subject="subject", response="response")
    assert LBA().bind(trials).fixed == {"rate_sd": 1}


EVERYWHERE = {"threshold": "emphasis", "start_range": "emphasis", "rate_sd": "match + emphasis"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (EVERYWHERE | {"rate": "match * emphasis"}, "all depend on emphasis.*not identified"),
        (EVERYWHERE | {"rate": "match * emphasis", "start_range": 0}, "all depend on emphasis"),
        ({"threshold": "match", "start_range": "match"}, "all depend on match"),
        ({"rate_sd": "match + (1 | subject)"}, r"an intercept cannot vary.*\(match \| subject\)"),
    ],
)
def test_a_design_that_leaves_the_scale_free_is_refused(arguments, message, small_trials):
    with pytest.raises(InputError, match=message):
        LBA(**arguments).bind(small_trials)


@pytest.mark.parametrize(
    "change", [{"rate": "match + emphasis"}, {"start_range": "1"}, {"start_range": 0.4}]
)
def test_one_parameter_that_cannot_follow_fixes_the_scale(change, small_trials):
    structure = LBA(**EVERYWHERE | {"rate": "match * emphasis"} | change).bind(small_trials)
    assert "rate_sd: Intercept" not in structure.priors
