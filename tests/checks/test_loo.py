import dataclasses
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rtstan
from rtstan.checks import loo
from rtstan.checks.comparison import ComparisonWarning, obstacle

COLUMNS = {"subject": "subject", "rt": "rt", "response": "response", "correct_response": "stimulus"}


class KnownSd:
    """The exact posterior of a normal mean of log RT under a flat prior, as a fit."""

    converged = sampled = models_response = True

    def __init__(self, trials, sd=0.3, n_draws=2000):
        self.trials, self.sd, self.structure = trials, sd, self
        self.learned, self.stages, self.model = {}, {}, self
        error = np.random.default_rng(0).normal(0, sd / np.sqrt(len(trials)), (4, n_draws // 4))
        self.posterior = xr.Dataset({"mu": (("chain", "draw"), np.log(trials.rt).mean() + error)})

    def with_columns(self):
        return self

    def checks(self):
        return pd.DataFrame({"failed": []})

    def draws(self):
        return {"mu": self.posterior["mu"].to_numpy().ravel()}

    def log_likelihood(self, draws, trials):
        return stats.norm.logpdf(np.log(trials.rt), draws["mu"][:, None], self.sd)

    def exact_loo(self):
        y, n = np.log(self.trials.rt), len(self.trials)
        return stats.norm.logpdf(y, (y.sum() - y) / (n - 1), self.sd * np.sqrt(n / (n - 1)))


@pytest.fixture(scope="module")
def few(small_trials):
    return small_trials.take(np.arange(0, 960, 16))


def test_chunks_match_arviz_on_the_whole_matrix(small_fit, monkeypatch):
    trials = small_fit.trials
    whole = small_fit.structure.log_likelihood(small_fit.draws(), trials)
    tree = small_fit.to_arviz()
    tree["log_likelihood"] = xr.Dataset(
        {"y": (("chain", "draw", "row"), whole.reshape(4, -1, len(trials)))}
    )
    expected = arviz_stats.loo(tree, pointwise=True)

    monkeypatch.setattr(loo, "CHUNK", whole.size // 5 + 1)  # which splits subjects
    with ThreadPoolExecutor(2) as executor:
        found = dataclasses.replace(small_fit).loo(executor)
    np.testing.assert_allclose(found.pointwise["elpd"], expected.elpd_i, rtol=0, atol=1e-9)
    np.testing.assert_allclose(found.pointwise["pareto_k"], expected.pareto_k, rtol=0, atol=1e-7)
    assert (found.elpd, found.se, found.p_loo, found.good_k) == pytest.approx(
        (expected.elpd, expected.se, expected.p, expected.good_k), abs=1e-7
    )


def test_elpd_is_per_second_whatever_the_unit(small_fit):
    table = small_fit.trials.table
    ms = rtstan.read_trials(table.assign(rt=table["rt"] * 1000), **COLUMNS)
    fits = {"s": small_fit, "ms": dataclasses.replace(small_fit, trials=ms)}
    assert ms.unit == "ms"
    assert rtstan.compare(fits)[["elpd_diff", "se_diff"]].abs().max(axis=None) == 0


def test_comparison_matches_exact_leave_one_out(few):
    fits = {"wide": KnownSd(few, 0.6), "narrow": KnownSd(few, 0.3)}
    exact = {name: fit.exact_loo() for name, fit in fits.items()}
    difference = exact["wide"] - exact["narrow"]
    table = rtstan.compare(**fits)
    assert list(table["model"]) == ["narrow", "wide"]
    assert list(table["elpd"]) == pytest.approx([exact[n].sum() for n in table["model"]], abs=0.1)
    assert list(table["elpd_diff"]) == pytest.approx([0, difference.sum()], abs=0.1)
    assert list(table["se_diff"]) == pytest.approx([0, difference.std() * 60**0.5], rel=0.02)
    for column, values in ("se_subjects", exact["wide"]), ("se_diff_subjects", difference):
        expected = 6 * stats.sem(np.bincount(few.subject, values))
        assert table[column][1] == pytest.approx(expected, rel=0.03)
    assert f"{table['se_subjects'][1]:.1f} over subjects" in str(loo.leave_one_out(fits["wide"]))


def test_memory_does_not_grow_with_trials_times_draws(small_trials, monkeypatch):
    monkeypatch.setattr(loo, "CHUNK", 20_000)
    fit = KnownSd(small_trials, n_draws=4000)
    with ThreadPoolExecutor(1) as executor:
        tracemalloc.start()
        loo.leave_one_out(fit, executor)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 * 4000 * len(small_trials) / 3


def test_an_influential_trial_is_flagged(few):
    rt = few.rt.copy()
    rt[7] = 1e5
    fit = KnownSd(few.with_outcomes(rt, few.response))
    found = loo.leave_one_out(fit)
    assert list(np.flatnonzero(~found.pointwise["reliable"])) == [7]
    assert "1 of 60 trials have a Pareto k above 0.70" in str(found)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"learned": {"log_a": [0, 1]}}, "prior of this two-stage fit"),
        ({"converged": False}, "NOT CONVERGED"),
        ({"sampled": False}, "approximation"),
    ],
)
def test_caveats_reach_the_table_and_warn(few, change, words):
    odd = KnownSd(few)
    vars(odd).update(change)
    with pytest.warns(ComparisonWarning, match=f"odd: .*{words}"):
        table = rtstan.compare(plain=KnownSd(few), odd=odd).set_index("model")
    assert words in table.loc["odd", "caveats"]
    assert table.loc["plain", "caveats"] == ""


def test_an_impossible_trial_is_refused(few):
    fit = KnownSd(few)
    fit.log_likelihood = lambda draws, trials: np.full((2000, len(trials)), -np.inf)
    with pytest.raises(rtstan.InputError, match="subject 's1' is impossible"):
        loo.leave_one_out(fit)


@given(st.integers(0, 99), st.integers(0, 6), st.floats(-30, 30))
def test_rounded_and_constant_likelihoods_are_scored(seed, digits, shift):
    values = (np.random.default_rng(seed).normal(size=(400, 3)) * [0, 0.001, 0.3]).round(digits)
    found = loo.psis(values + shift, 1.0)
    harmonic_mean = shift - np.log(np.exp(-values).mean(axis=0))
    np.testing.assert_allclose(found["elpd"], harmonic_mean, atol=0.1)
    assert list(found["flat"]) == [True, True, False]


def reread(trials, **changes):
    return rtstan.read_trials(trials.table, **COLUMNS | changes)


def likelihood_of(trials, models_response=True):
    return SimpleNamespace(trials=trials, models_response=models_response)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda t: t.take(np.arange(900)), "different trials, 960 and 900"),
        (lambda t: t.with_outcomes(t.rt + 0.001 * (t.trial == 3), t.response), "6 differ"),
        (lambda t: reread(t, deadline=9), "deadlines differ"),
        (lambda t: reread(t, truncated=(0.1, None)), "truncation differs"),
        (lambda t: t.with_outcomes(t.rt, t.response ^ (t.trial == 3)), "responses differ"),
    ],
)
def test_fits_to_other_observations_are_refused(small_trials, other, words):
    with pytest.raises(rtstan.InputError, match=words):
        rtstan.compare(KnownSd(small_trials), KnownSd(other(small_trials)))


def test_the_response_is_modelled_by_both_or_by_neither(small_trials):
    simple = likelihood_of(reread(small_trials, response=None, correct_response=None), False)
    assert "only one models the response" in obstacle(likelihood_of(small_trials), simple)
    assert not obstacle(likelihood_of(small_trials, False), simple)


def test_accuracy_is_the_response_only_where_there_are_two(small_trials):
    coding = {"response": None, "correct_response": None, "correct": "response == stimulus"}
    accuracy = likelihood_of(reread(small_trials, **coding))
    assert not obstacle(likelihood_of(small_trials), accuracy)
    three = dataclasses.replace(small_trials, accumulators=("left", "right", "up"))
    assert "different alternatives" in obstacle(likelihood_of(three), accuracy)


def test_compare_needs_two_fits(few):
    with pytest.raises(rtstan.InputError, match="two fits or more"):
        rtstan.compare(KnownSd(few))
    with pytest.raises(rtstan.InputError, match="not a Race"):
        rtstan.compare(KnownSd(few), rtstan.Race())
    with pytest.raises(rtstan.InputError, match="named 'a'"):
        rtstan.compare({"a": KnownSd(few)}, a=KnownSd(few))
