"""Correlations over subjects, against known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtstan
from rtstan.checks import correlations


@pytest.mark.parametrize(("n", "true"), [(5, 0.8), (30, -0.3)])
def test_the_population_s_correlation_is_calibrated(n, true):
    rng = np.random.default_rng(0)
    samples = rng.multivariate_normal([0, 0], [[1, true], [true, 1]], (500, n))
    r = correlations.in_sample(samples[..., 0], samples[..., 1])
    assert r[0] == pytest.approx(stats.pearsonr(*samples[0].T).statistic)
    drawn = correlations.in_population(r.repeat(400), n, rng).reshape(500, 400)
    assert stats.kstest((drawn < true).mean(axis=1), "uniform").pvalue > 0.01


@pytest.mark.parametrize(("follows", "true"), [(0, 0.5), (1, 0)])
def test_scores_that_the_fit_did_not_see_are_neither_attenuated_nor_confused(follows, true):
    """Two independent values are measured with errors that correlate 0.8."""
    rng, n, noise = np.random.default_rng(1), 1500, np.array([[1, 0.8], [0.8, 1]])
    values = rng.standard_normal((n, 2))
    measured = values + rng.multivariate_normal([0, 0], noise, n)
    kept = np.linalg.inv(np.eye(2) + noise)
    draws = measured @ kept + rng.multivariate_normal([0, 0], np.eye(2) - kept, (300, n))
    scores = 0.5 * values[:, follows] + np.sqrt(0.75) * rng.standard_normal(n)
    assert abs(correlations.in_sample(draws[..., 0], scores).mean() - true) > 0.08
    r = correlations.with_unmodelled(draws[..., 0], draws, scores, rng)
    assert abs(r.mean() - true) < 3 * r.std() < 0.1


@pytest.fixture(scope="module")
def fit(prior_fit):
    formulas = {"threshold": "C(session) * cue", "nondecision": "group * C(session) + age"}
    return prior_fit(rtstan.Race(**formulas), 100)


def logs(fit, parameter, **at):
    """Draws by subjects."""
    drawn = fit.estimates(at=at, draws=True).query("parameter == @parameter and subject.notna()")
    return np.log(drawn.pivot(index="draw", columns="subject", values="value"))


def test_the_reliability_of_a_contrast_is_its_correlation_in_each_draw(fit):
    first, second = (
        logs(fit, "threshold", session=k, cue="valid")
        - logs(fit, "threshold", session=k, cue="invalid")
        for k in (1, 2)
    )
    drawn = fit.reliability("threshold", "session", contrast="cue", sample=True, draws=True)
    np.testing.assert_allclose(drawn["value"], first.corrwith(second, axis=1))
    assert list(fit.reliability("threshold", "session")["cue"]) == ["invalid", "valid"]


def test_the_sessions_of_a_group_term_have_a_reliability(prior_fit):
    fit = prior_fit(rtstan.Race(threshold="1 + (1 | subject:session)"), 100)
    theta = dict(zip(fit.structure.design.column_names, fit.draws()["theta"].T, strict=True))
    first, second = (
        theta["threshold: Intercept"] + theta[f"threshold: Intercept (slot {k})"] for k in (1, 2)
    )
    drawn = fit.reliability("threshold", "session", sample=True, draws=True)
    np.testing.assert_allclose(drawn["value"], stats.pearsonr(first, second).statistic)


def test_correlations_with_a_parameter_and_with_a_modelled_column(fit):
    own = logs(fit, "nondecision", session=1)
    at, exactly = {"session": 1, "match": True}, {"sample": True, "draws": True}
    drawn = fit.correlation("rate", "nondecision", at=at, **exactly)
    np.testing.assert_allclose(drawn["value"], own.corrwith(logs(fit, "rate", match=True), axis=1))
    other = {"parameter": "nondecision", "at": {"session": 1}}
    assert fit.correlation("rate", other, at={"match": True}, **exactly).equals(drawn)

    age = fit.trials.table.groupby("subject")["age"].first()
    drawn = fit.correlation("nondecision", "age", at={"session": 1}, **exactly)
    np.testing.assert_allclose(drawn["value"], own.corrwith(age, axis=1))
    young = fit.correlation("nondecision", "age", at={"session": 1, "group": "young"})
    assert young["n_subjects"].item() == 6


def test_scores_may_be_a_series_in_any_order_and_may_be_missing(fit):
    scores, at = fit.trials.table.groupby("subject")["anxiety"].first(), {"match": True}
    by_name = fit.correlation("rate", "anxiety", at=at)
    assert fit.correlation("rate", scores[::-1], at=at).equals(by_name)
    assert by_name["lower"].item() < -0.5 < 0.5 < by_name["upper"].item()  # the prior knows nothing
    assert fit.correlation("rate", scores[2:], at=at)["n_subjects"].item() == 10


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.correlation("rate", "theta"), "'theta' varies within subjects"),
        (lambda fit: fit.correlation("rate", "group"), "holds labels"),
        (lambda fit: fit.correlation("rate", "anxeity"), "Did you mean 'anxiety'"),
        (lambda fit: fit.correlation("rate", [1, 2]), "not with a list"),
        (lambda fit: fit.correlation("rate", pd.Series([1.0, 2.0])), "subjects' labels"),
        (lambda fit: fit.correlation("rate", {"s1": 1}), "Give scores as a Series"),
        (lambda fit: fit.correlation("rate", "rate", at={"match": True}), "two different"),
        (lambda fit: fit.correlation("rate", "threshold", at={"cu": 1}), "does not depend on 'cu'"),
        (lambda fit: fit.reliability("rate", "session"), "rate does not depend on 'session'"),
        (lambda fit: fit.reliability("nondecision", "group"), "No subject has every"),
        (lambda fit: fit.reliability("threshold", ["cue", "session"]), "one predictor"),
        (lambda fit: fit.reliability("fast_share"), "Choose from 'rate'"),
    ],
)
def test_mistakes_get_one_clear_message(fit, call, words):
    with pytest.raises(rtstan.InputError, match=words):
        call(fit)


def test_what_the_model_assumes_is_not_reported_as_found(prior_fit):
    model = rtstan.Race(
        rate="match + (match || subject)",
        threshold="group * C(session) + (1 | subject)",
        nondecision="group + (0 | subject)",
    )
    fit = prior_fit(model, 100)
    with pytest.raises(rtstan.InputError, match="assumes a reliability of 1"):
        fit.reliability("threshold", "session")
    with pytest.raises(rtstan.InputError, match="no values of their own"):
        fit.correlation("nondecision", "anxiety")
    with pytest.raises(rtstan.InputError, match="rate to be uncorrelated"):
        fit.correlation("threshold", "rate")
    fit = prior_fit(rtstan.Race(threshold="bs(theta, df=3)"), 100)
    with pytest.raises(rtstan.InputError, match="curves of threshold over theta"):
        fit.correlation("threshold", "rate", contrast={"theta": (1, 0)})


def test_without_occasions_it_is_what_the_estimates_capture(fit, small_fit):
    assert fit.reliability("rate")["mean"].max() < 0.25
    assert small_fit.reliability("rate", at={"match": True})["mean"].item() > 0.5
