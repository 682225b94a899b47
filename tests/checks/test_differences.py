import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rtstan.checks.differences import ENOUGH_SUBJECTS, from_best


def loser(gain, subject):
    """The row of the worse of two models whose trials' elpds differ by `gain`."""
    tables = [pd.DataFrame({"subject": subject, "elpd": elpd}) for elpd in (0 * gain, gain)]
    return from_best(tables).query("verdict != 'best'").iloc[0]


@given(st.integers(0, 10_000), st.integers(5, 40), st.floats(-1, 1))
def test_the_verdict_is_a_t_test_of_subjects_sums(seed, n_subjects, mean):
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.repeat(np.arange(n_subjects), rng.integers(1, 60, n_subjects)))
    gain = rng.normal(rng.normal(mean, 1, n_subjects)[subject])
    sums = np.bincount(subject, gain)
    test, row = stats.ttest_1samp(sums, 0), loser(gain, subject.astype(str))
    assert -row["elpd_diff"] / row["se_diff_subjects"] == pytest.approx(abs(test.statistic))
    assert 2 * row["margin"] == pytest.approx(n_subjects * np.ptp(test.confidence_interval()))
    assert (row["verdict"] == "worse") == (test.pvalue < 0.05 and abs(sums.sum()) > 4)


def test_two_subjects_cannot_supply_the_gain_of_twenty():
    subject = np.repeat(np.arange(20), 300)
    row = loser(np.random.default_rng(0).normal(0.4 * (subject < 2), 0.3), subject)
    assert row["elpd_diff"] < -5 * row["se_diff"]
    assert row["verdict"] == "unclear"


@pytest.mark.parametrize("n_subjects", [5, 20])
def test_the_level_holds_when_subjects_differ(n_subjects):
    rng, subject = np.random.default_rng(1), np.repeat(np.arange(n_subjects), 200)
    gains = (rng.normal(rng.normal(0, 0.1, n_subjects)[subject], 0.3) for _ in range(300))
    rows = pd.DataFrame(loser(gain, subject) for gain in gains)
    assert (rows["verdict"] == "worse").sum() <= stats.binom.ppf(0.999, 300, 0.05)
    assert (rows["elpd_diff"] < -2 * rows["se_diff"]).mean() > 0.5


def test_enough_subjects_is_the_fewest_with_80_percent_power():
    n = np.array([ENOUGH_SUBJECTS - 1, ENOUGH_SUBJECTS])
    fewer, enough = stats.nct.sf(stats.t.ppf(0.975, n - 1), n - 1, 2 * np.sqrt(n))
    assert fewer < 0.8 < enough


@pytest.mark.parametrize("n_subjects", [1, 4])
def test_with_few_subjects_the_verdict_is_about_them_alone(n_subjects):
    subject = np.repeat(np.arange(n_subjects), 500)
    row = loser(np.random.default_rng(2).normal(0.3 * (subject == 0), 0.3), subject)
    assert row["verdict"] == "worse in these subjects"
    assert row["margin"] == pytest.approx(1.96 * row["se_diff"], rel=0.01)
    assert np.isnan(row["se_diff_subjects"]) == (n_subjects == 1)


@pytest.mark.parametrize("gain", [0, 0.001])
def test_models_that_predict_alike_are_not_told_apart(gain):
    assert loser(np.full(1000, gain), np.arange(1000) % 10)["verdict"] == "unclear"
