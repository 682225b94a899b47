"""Deadlines and truncation, which the paper does not have."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rtstan
from rtstan.cli import main
from rtstan.engine.pilot import subject_likelihood
from rtstan.models.two_stage.lapses import learn_lapse_priors
from rtstan.models.two_stage.results import mixture_parameters

RULES = {
    "deadline": {"deadline": 0.55},
    "truncated": {"truncated": (0.17, 0.6)},
    "truncated below": {"truncated": (0.35, np.inf)},
    "truncated below, deadline": {"truncated": (0.35, np.inf), "deadline": 0.6},
    "truncated past the deadline": {"truncated": (0.2, 2), "deadline": 0.6},
}
each_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
each_mixture = pytest.mark.parametrize("contaminants", ["two-stage", None])
DEADLINE = 700  # ms, in the fitted data


def under(trials, deadline=None, truncated=None):
    """The same design under other rules. Outcomes that the rules would not give are replaced."""
    deadlines = None if deadline is None else np.broadcast_to(deadline, len(trials))
    ruled = dataclasses.replace(trials, deadline=deadlines, truncated=truncated)
    lower, upper = ruled.bounds
    rt = np.where((lower < ruled.rt) & (ruled.rt < upper), ruled.rt, lower + 0.05)
    late = rt >= (np.inf if deadline is None else deadline)
    return ruled.with_outcomes(np.where(late, np.nan, rt), np.where(late, -1, ruled.response))


def at_known_values(model, trials, contaminants):
    """The model on these trials, and one draw in which every subject and trial differs."""
    structure = model.replace(contaminants=contaminants).bind(trials)
    rng = np.random.default_rng(0)
    draw = structure.prior_draws(1, rng)
    for name, mean in {"baseline": np.log([12, 8]), "harmonic": 0, "phi": np.log(5500)}.items():
        draw[name] = rng.normal(mean, 0.15, draw[name].shape)
    shares = {"eta_g": 0.1, "eta_h": 0.15, "omission_share": 0.05}
    draw["share"][:] = [shares[name] for name in structure.contaminants.shares]
    draw["share"] *= rng.uniform(0.7, 1.3, draw["share"].shape)
    draw["lapse"][:] = [6.4, 0.5][: draw["lapse"].shape[2]]
    return structure, draw


def outcome_probabilities(structure, draw, one):
    """For one trial: Stan's probability of each response in each RT bin, then of none; the bins."""
    lower, upper = (bound.item() for bound in one.bounds)
    last = upper if one.deadline is None else min(upper, one.deadline.item())
    edges = np.unique(np.clip(np.geomspace(0.01, 100, 120), lower, last))
    nodes, weights = np.polynomial.legendre.leggauss(8)
    half = np.diff(edges)[:, None] / 2
    rt = (edges[:-1, None] + half * (nodes + 1)).ravel()
    response = np.r_[np.repeat([0, 1], len(rt)), [-1] * one.keeps_omissions].astype(int)
    outcomes = dataclasses.replace(
        one.take([0] * len(response)), rt=np.r_[rt, rt, np.nan][: len(response)], response=response
    )
    likelihood = np.exp(structure.log_likelihood(draw, outcomes)[0])
    bins = (likelihood[response >= 0].reshape(2, len(half), -1) * half * weights).sum(axis=2)
    return np.r_[bins.ravel(), likelihood[response < 0].sum()], edges


@each_mixture
@each_rule
def test_outcomes_sum_to_one_and_the_simulator_agrees(model, trials, rule, contaminants):
    structure, draw = at_known_values(model, under(trials, **rule), contaminants)
    some = structure.trials.take([3, 203, 206, 500])  # the simulator must tell these apart
    probability, edges = outcome_probabilities(structure, draw, some.take([2]))
    assert probability.sum() == pytest.approx(1, abs=2e-6)

    repeated = {name: values.repeat(60_000, axis=0) for name, values in draw.items()}
    simulated = structure.simulate(repeated, some, np.random.default_rng(1))
    response, rt = simulated.response[:, 2].astype(int), simulated.rt[:, 2]
    outcome = response * (len(edges) - 1) + np.searchsorted(edges[1:-1], rt)
    outcome[response < 0] = len(probability) - 1
    counts, expected = np.bincount(outcome, minlength=len(probability)), len(rt) * probability
    common = expected > 10
    assert counts[expected == 0].sum() == 0
    chi_square = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(chi_square, common.sum()) > 1e-4


@settings(max_examples=10)
@given(lower=st.floats(0.02, 1.5), width=st.floats(0.02, 2), is_deadline=st.booleans())
def test_outcomes_sum_to_one_wherever_the_bounds_are(model, trials, lower, width, is_deadline):
    rule = {"truncated": (lower, lower + width)}
    if is_deadline:
        rule = {"truncated": (lower, np.inf), "deadline": lower + width}
    structure, draw = at_known_values(model, under(trials, **rule), "two-stage")
    probability, _ = outcome_probabilities(structure, draw, structure.trials.take([300]))
    assert probability.sum() == pytest.approx(1, abs=1e-5)


@each_mixture
def test_every_trial_has_scipy_s_likelihood(model, trials, contaminants):
    """Under a lower bound, and a deadline that changes from trial to trial."""
    deadline, lower = np.resize([0.45, 0.6, 0.8], len(trials)), 0.2
    ruled = under(trials, deadline, (lower, np.inf))
    structure, draw = at_known_values(model, ruled, contaminants)
    p = {name: values[0][ruled.subject] for name, values in draw.items() if values.ndim > 2}
    t, y, gray = ruled.trial, 1000 * ruled.rt, ruled.table["intensity"].eq("gray").to_numpy()
    waves = [f(2 * np.pi * t / n) for n in (2, 4, 8) for f in (np.cos, np.sin)[: 1 + (n > 2)]]
    log_nu = p["baseline"][np.arange(len(t)), 1 * gray].T
    log_nu[0] += (p["harmonic"].T * waves).sum(axis=0)
    alpha = np.exp(np.einsum("nsk,nk->sn", p["phi"], structure.design.basis(t)))
    race = stats.invgauss(np.exp(-log_nu), scale=alpha)
    never, eta_f, others = p["share"][:, -1], 1 - p["share"].sum(axis=1), []
    if contaminants:
        a, b = p["lapse"].T
        guesses, lapses = stats.lognorm(0.25, scale=150), stats.lognorm(b, scale=np.exp(a))
        others = [(p["share"][:, 0], guesses), (p["share"][:, 1], lapses)]

    def after(ms):
        return eta_f * race.sf(ms).prod(axis=0) + never + sum(eta * x.sf(ms) for eta, x in others)

    density = eta_f * np.where(ruled.correct, *(race.pdf(y) * race.sf(y)[::-1]))
    density += sum(eta * x.pdf(y) / 2 for eta, x in others)
    outcome = np.where(ruled.omitted, after(1000 * deadline), 1000 * density)
    expected = np.log(outcome / after(1000 * lower))
    assert ruled.omitted.sum() > 50
    np.testing.assert_allclose(structure.log_likelihood(draw, ruled)[0], expected, atol=1e-5)

    likelihood = structure.likelihood(ruled)
    evaluated = likelihood.evaluate(draw)
    assert evaluated["log_likelihood"].item() == pytest.approx(expected.sum(), rel=1e-9)
    table = likelihood.contaminant_table(evaluated)
    for name, (eta, x) in zip(table, others, strict=False):
        part = eta * np.where(ruled.omitted, x.sf(1000 * deadline), 500 * x.pdf(y))
        np.testing.assert_allclose(table[name], part / outcome, atol=1e-9)
    assert table.to_numpy().any() == bool(contaminants)


@each_mixture
@pytest.mark.parametrize(
    "rule", [*RULES.values(), {"truncated": (6, 30)}], ids=[*RULES, "a range that underflows"]
)
def test_gradients_match_finite_differences(model, trials, rule, contaminants):
    structure, draw = at_known_values(model, under(trials, **rule), contaminants)
    theta = structure.to_theta(draw)
    steps = 1e-5 * np.eye(theta.shape[2])[:, None]
    with structure.likelihood(structure.trials).piloting() as program:
        value, gradient = subject_likelihood(program)(np.r_[theta, theta + steps, theta - steps])
    up, down = np.split(value[1:], 2)
    assert np.abs(gradient[0]).max(axis=1).min() > 1
    np.testing.assert_allclose(gradient[0], (up - down).T / 2e-5, rtol=1e-5, atol=1e-4)


@each_mixture
def test_the_prior_predicts_under_a_deadline(model, trials, contaminants):
    """The paper's priors give some races that are over in under a microsecond."""
    predicted = model.replace(contaminants=contaminants).prior_predictive(
        under(trials, 0.8), draws=200, seed=1
    )
    assert predicted["rt"].isna().any() and predicted["rt"].max() < 800
    assert predicted["rt"].min() == pytest.approx(0.001)


@pytest.fixture(scope="module")
def timed_out(table):
    """Every RT at or past the deadline is lost."""
    return table.assign(
        **{name: table[name].where(table["rt"] < DEADLINE) for name in ("rt", "response")}
    )


@pytest.fixture(scope="module")
def deadline_fit(model, read, timed_out):
    return model.fit(read(timed_out, deadline=DEADLINE), seed=1)


@pytest.mark.parametrize("parameter", ["nu", "alpha"])
def test_a_fit_under_a_deadline_recovers_the_truth(deadline_fit, table, log_errors, parameter):
    """A subject's errors all move together, so there are in effect four: hence the wide level."""
    assert deadline_fit.converged and deadline_fit.trials.omitted.mean() > 0.04
    error, inside = log_errors(deadline_fit, table, parameter, level=0.99)
    assert inside.mean() > 0.9
    first_error, _ = log_errors(deadline_fit.stages["first"], table, parameter)
    assert error.abs().mean() < first_error.abs().mean() / 2


def test_a_fit_under_a_deadline_predicts_its_omissions(deadline_fit):
    predicted = deadline_fit.predict(draws=400)["rt"].isna().mean()
    assert predicted == pytest.approx(deadline_fit.trials.omitted.mean(), abs=0.02)


def test_both_stages_have_a_share_of_omissions(deadline_fit):
    first = deadline_fit.stages["first"]
    assert set(first.estimates()["parameter"]) == {"nu", "alpha", "omission_share"}
    assert first.structure.priors == {"shares": rtstan.Dirichlet(450, 0.5)}
    estimates = deadline_fit.estimates().dropna(subset="subject")
    both = mixture_parameters(deadline_fit).merge(estimates, on=["subject", "parameter"])
    assert both["parameter"].tolist() == ["eta_g", "eta_h", "omission_share", "a", "b"] * 4
    np.testing.assert_allclose(both["mean_x"], both["mean_y"])


def test_command_with_omissions_and_a_lower_bound(timed_out, tmp_path):
    """Chains this short cannot converge, but every table, figure and study must be written."""
    timed_out.query("subject <= 2 and trial <= 96").to_csv(tmp_path / "trials.csv", index=False)
    out = tmp_path / "out"
    status = main(
        [
            *["cyclic", str(tmp_path / "trials.csv"), "--out", str(out), "--factor", "intensity"],
            *["--subject", "subject", "--response", "response", "--correct-response", "side"],
            *["--deadline", str(DEADLINE), "--truncated", "50", "none", "--periods", "8"],
            *["--knots", "3", "--seed", "1", "--chains", "2", "--draws", "20", "--warmup", "60"],
            *["--study", "all"],
        ]
    )
    run = json.loads((out / "run.json").read_text())
    assert status == 3 and run["not_written"] == []
    assert "omission_share" in pd.read_csv(out / "mixture.csv")
    for name in "holdout", "knot_sensitivity", "contamination_recovery", "descriptive_comparison":
        assert pd.read_csv(out / f"{name}.csv").select_dtypes("number").notna().any().all()
    report = (out / "report.html").read_text()
    assert "right-censored" in report and "no decision started" in report
    assert "the lapses had the diffuse Prior 2" in report


def test_a_subject_who_never_responds_is_kept(read, timed_out):
    trials = read(timed_out.query("subject <= 3 and trial <= 80"), deadline=DEADLINE)
    absent = trials.subject == 1
    trials = trials.with_outcomes(
        np.where(absent, np.nan, trials.rt), np.where(absent, -1, trials.response)
    )
    model = rtstan.CyclicRace("intensity", periods=[8], knots=0)
    fit = model.fit(trials, seed=1, chains=2, draws=20, warmup=60)
    assert fit.tables["elbows"]["n"][1] == 0
    assert np.isnan(fit.replicates().simulated.rt[:, absent]).mean() > 0.5

    nobody = trials.with_outcomes(np.full(len(trials), np.nan), np.full(len(trials), -1))
    with pytest.raises(rtstan.InputError, match="No trial has a response"):
        learn_lapse_priors(nobody, np.full((3, len(trials)), np.nan))
