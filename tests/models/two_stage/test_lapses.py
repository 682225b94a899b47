import dataclasses
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import rtstan
from rtstan.models.two_stage import elbow
from rtstan.models.two_stage.elbow import best_segments, slow_weights
from rtstan.models.two_stage.lapses import (
    DIFFUSE,
    learn_lapse_priors,
    lognormal_estimates,
    prior_from,
)


def squares(x, y, weight, low, high):
    """Eq. 3.8 for these knots, with a row of `y` for each replicate."""
    terms = np.column_stack([x**0, x, (x - low).clip(0), (x - high).clip(0)])
    terms, y = np.tile(terms * weight[:, None] ** 0.5, (len(y), 1)), (y * weight**0.5).ravel()
    return ((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2).sum()


@given(st.integers(0, 10_000), st.integers(8, 30), st.sampled_from([1, 25]), st.booleans())
def test_search_finds_the_best_of_all_pairs(seed, n, grain, outlier):
    rng = np.random.default_rng(seed)
    x = np.sort(grain * (rng.lognormal(6, 0.5, n) // grain))
    x[-1] += 100_000 * outlier
    y, weight = np.sort(rng.lognormal(6, 0.3, (5, n))), rng.lognormal(0, 2, n)
    found = best_segments(x, y.mean(axis=0), weight)
    best = min(squares(x, y, weight, *pair) for pair in combinations(np.unique(x)[1:-1], 2))
    assert squares(x, y, weight, *found.knots) == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize("pairs", [elbow.PAIRS_AT_ONCE, 1000])
def test_exact_segments_are_recovered(monkeypatch, pairs):
    monkeypatch.setattr(elbow, "PAIRS_AT_ONCE", pairs)
    x = np.linspace(200, 1400, 601)
    y = np.interp(x, [200, 500, 900, 1400], [200, 500, 700, 750])
    found = best_segments(x, y, 1 / x)
    assert found.knots == (500, 900)
    np.testing.assert_allclose(found.slopes, [1, 0.5, 0.1])
    np.testing.assert_allclose(found.fitted, y)


@given(st.floats(100, 900), st.floats(50, 1000))
def test_weights_solve_the_papers_two_equations(low, gap):
    rt = np.linspace(50, 2000, 40)
    d, d1, d2 = rt / rt.max(), low / rt.max(), (low + gap) / rt.max()
    c1, log_c2 = np.linalg.solve([[d1, -1], [d2, -1]], np.log([0.05 / 0.95, 1]))
    expected = np.exp(c1 * d) / (np.exp(log_c2) + np.exp(c1 * d))
    np.testing.assert_allclose(slow_weights(rt, low, low + gap), expected, rtol=1e-8)


def test_weighted_estimates_maximise_the_likelihood():
    rng = np.random.default_rng(1)
    rt, weight = rng.lognormal(6.5, 0.5, 200), rng.random(200)
    best = optimize.minimize(
        lambda p: -weight @ stats.lognorm.logpdf(rt, p[1], scale=np.exp(p[0])),
        [6, 1],
        bounds=[(1, 10), (0.1, 2)],
    )
    assert lognormal_estimates(rt, weight) == pytest.approx(best.x, abs=1e-4)


def learned(*subjects, missing=0.0, **rules):
    """The priors for these subjects' RTs, where the first stage predicts log-normal(6, 0.25) ms."""
    rng = np.random.default_rng(2)
    rows = pd.DataFrame(
        [(j, rt) for j, own in enumerate(subjects) for rt in own], columns=["subject", "rt"]
    )
    trials = rtstan.read_trials(
        rows.assign(rt=rng.uniform(300, 900, len(rows))), subject="subject", truncated=False
    )
    trials = trials.with_outcomes(rows["rt"] / 1000, np.where(rows["rt"].isna(), -1, 0))
    trials = dataclasses.replace(trials, **rules)
    predicted = rng.lognormal(6, 0.25, (300, len(rows))) / 1000
    return learn_lapse_priors(
        trials, np.where(rng.random(predicted.shape) < missing, np.nan, predicted)
    )


def with_tail(stretch, n=400):
    """RTs as predicted up to 550 ms, and `stretch` times as spread out beyond."""
    rt = stats.lognorm.ppf((np.arange(n) + 0.5) / n, 0.25, scale=np.exp(6))
    return np.where(rt < 550, rt, 550 + stretch * (rt - 550))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_elbow_is_where_the_tail_starts(missing):
    elbows = learned(with_tail(4), with_tail(8), missing=missing).tables["elbows"]
    assert elbows["used"].all()
    assert ((elbows[["knot_1_ms", "knot_2_ms"]] - 550).abs().min(axis=1) < 15).all()
    np.testing.assert_allclose(elbows["slope_3"], [1 / 4, 1 / 8], rtol=0.25)


def test_a_subject_with_no_elbow_is_left_out():
    three = learned(with_tail(4), with_tail(8), with_tail(0.3))
    assert three.tables["elbows"]["used"].tolist() == [True, True, False]
    assert three.log_a.mean == pytest.approx(np.log(three.tables["elbows"]["a_hat"][:2]).mean())


def test_where_nobody_has_an_elbow_the_slowest_rts_are_used():
    subjects = with_tail(0.3), with_tail(0.5)
    result = learned(*subjects)
    elbows = result.tables["elbows"]
    assert (result.log_a.sd, result.log_b.sd) == (0.15, 0.6)
    assert result.log_a.mean == pytest.approx(np.log(elbows["a_hat"]).mean())
    assert elbows["used"].all() and not elbows["elbow"].any()
    assert elbows[["q1", "q2"]].to_numpy().tolist() == [[320, 380]] * 2


def test_tied_knots_give_a_step():
    result = learned([300] * 50 + [500] * 48 + [900] * 2)
    weights = result.tables["weights"].groupby("rt_ms")["weight"].mean()
    assert weights.tolist() == [0, 0.5, 1]
    expected = np.average(np.log([500, 900]), weights=[24, 2])
    assert np.exp(result.log_a.mean) == pytest.approx(expected)


@pytest.mark.parametrize("copies", [1, 2])
def test_one_estimate_takes_the_spreads_of_prior_2(copies):
    result = learned(*[[300] * 50 + [500] * 48 + [900] * 2] * copies)
    assert (result.log_a.sd, result.log_b.sd) == (0.15, 0.6)
    assert np.exp(result.log_b.mean) == pytest.approx(result.tables["elbows"]["b_hat"].iloc[0])


@pytest.mark.parametrize("copies", [1, 2, 30])
def test_equal_estimates_take_the_spread_of_prior_2(copies):
    assert prior_from(np.full(copies, 6.5), DIFFUSE[0], True)["sd_of_log"] == 0.15


def test_two_close_estimates_do_not_pin_everyone():
    prior = prior_from(np.array([6.5, 6.6]), DIFFUSE[0], True)
    assert prior["sd_of_log_estimates"] == pytest.approx(0.0076, abs=5e-5)
    assert prior["sd_of_log"] == pytest.approx(0.1065, abs=5e-5)


@pytest.mark.parametrize("n", [0, 1, 2, 3])
def test_a_few_like_elbows_among_many_subjects_leave_the_prior_wide(n):
    result = learned(*[with_tail(4 + j / 10) for j in range(n)], *[with_tail(0.3)] * 6)
    assert result.tables["elbows"]["elbow"].sum() == n
    assert result.tables["lapse_priors"]["n_subjects"].tolist() == [n or 6] * 2
    for prior, diffuse_sd in (result.log_a, 0.15), (result.log_b, 0.6):
        assert diffuse_sd / max(n, 1) ** 0.5 <= prior.sd <= diffuse_sd


@given(st.integers(0, 10_000), st.integers(2, 500), st.floats(0.01, 1), st.sampled_from(DIFFUSE))
def test_the_prior_is_wider_than_the_papers_and_tends_to_it(seed, n, spread, diffuse):
    estimates = np.random.default_rng(seed).lognormal(diffuse.mean, spread, n)
    papers_sd, _, papers_median = stats.lognorm.fit(estimates, floc=0)
    prior = prior_from(estimates, diffuse, True)
    assert prior["median"] == pytest.approx(papers_median)
    assert prior["sd_of_log"] > max(papers_sd, diffuse.sd / n**0.5)
    many = prior_from(np.tile(estimates, 1_000_000 // n), diffuse, True)
    assert many["sd_of_log"] == pytest.approx(papers_sd, abs=diffuse.sd / 900)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 21])
@pytest.mark.parametrize(("diffuse", "spread"), [(DIFFUSE[0], 0.05), (DIFFUSE[1], 0.3)])
def test_the_priors_interval_holds_another_subject(n, diffuse, spread):
    """The paper's rule holds about half of them at n = 2, and two thirds at n = 3."""
    rng = np.random.default_rng(n)
    samples = rng.lognormal(diffuse.mean, spread, (1000, n))
    priors = pd.DataFrame(prior_from(sample, diffuse, True) for sample in samples)
    ends = stats.norm.interval(0.9, priors["mean_of_log"], priors["sd_of_log"])
    lower, upper = stats.norm.cdf(ends, diffuse.mean, spread)
    assert (upper - lower).mean() > 0.89


def test_with_no_estimates_prior_2_stands_in():
    result = learned([400] * 20, [np.nan] * 20)
    assert (result.log_a, result.log_b) == DIFFUSE
    assert not result.tables["elbows"]["used"].any()


@pytest.mark.parametrize("rule", ["deadline", "truncated"])
def test_lapses_that_are_cut_off_give_no_prior(rule):
    subjects = with_tail(4), with_tail(8)

    def under(limit):
        seen = [rt[rt < 1000 * limit] for rt in subjects]
        value = np.full(sum(map(len, seen)), limit) if rule == "deadline" else (0, limit)
        return learned(*seen, **{rule: value})

    near, far, whole = under(0.9), under(10.0), learned(*subjects)
    assert (near.tables["elbows"]["b_hat"] < whole.tables["elbows"]["b_hat"]).all()
    assert (near.log_a, near.log_b) == DIFFUSE and not near.tables["elbows"]["used"].any()
    assert near.tables["lapse_priors"]["source"].str.contains("cuts off").all()
    assert (far.log_a, far.log_b) == (whole.log_a, whole.log_b) != DIFFUSE
