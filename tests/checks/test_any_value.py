"""Estimates, contrasts and slopes at any value, against the coefficients worked out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtstan
from rtstan import plots


@pytest.fixture(scope="module")
def fit(prior_fit):
    model = rtstan.Race(
        rate="match + bs(theta, df=4)", threshold="theta * cue", nondecision="group + age"
    )
    return prior_fit(model, 50)


def beta(fit, name):
    return fit.draws()["beta"][:, fit.structure.hierarchy.coefficients.index(name)]


def log_threshold(fit, theta, valid):
    x, sign = theta - fit.trials.table["theta"].mean(), 1 if valid else -1
    weights = {"Intercept": 1, "theta": x, "cue[valid]": sign, "theta:cue[valid]": x * sign}
    return sum(weight * beta(fit, f"threshold: {name}") for name, weight in weights.items())


@settings(max_examples=8)
@given(st.floats(-2, 2), st.floats(0.01, 0.5))
def test_estimates_contrasts_and_slopes_at_any_value(fit, theta, gap):
    here, there = (np.exp(log_threshold(fit, x, valid=True)) for x in (theta, theta + gap))
    at = {"theta": theta, "cue": "valid"}
    drawn = fit.estimates(at=at, subjects=False, draws=True).query("parameter == 'threshold'")
    np.testing.assert_allclose(drawn["value"], here)
    assert list(drawn["draw"]) == list(range(50))

    between = {"theta": (theta + gap, theta)}
    drawn = fit.contrast("threshold", between, at={"cue": "valid"}, draws=True)
    np.testing.assert_allclose(drawn["value"], np.r_[there - here, there / here])

    on_link = beta(fit, "threshold: theta") + beta(fit, "threshold: theta:cue[valid]")
    for scale, slope in ("link", on_link), ("natural", on_link * here):
        drawn = fit.slope("threshold", "theta", at=at, scale=scale, draws=True)
        np.testing.assert_allclose(drawn["value"], slope, rtol=1e-5, atol=1e-8)


def test_a_slope_is_in_each_condition_at_the_mean(fit):
    table = fit.slope("threshold", "theta", scale="link")
    assert list(table["cue"]) == ["invalid", "valid"]
    assert table["theta"][0] == pytest.approx(fit.trials.table["theta"].mean())
    overall = fit.slope("threshold", "theta", scale="link", average=True)
    assert overall["mean"].item() == pytest.approx(beta(fit, "threshold: theta").mean())
    assert len(fit.slope("threshold", "theta", subjects=True)) == 2 * 13


def test_groups_that_share_no_age_are_compared_at_the_same_ages(fit):
    table = fit.contrast("nondecision", {"group": ("young", "old")}, average="age")
    ratio = table.set_index("measure").loc["ratio"]
    assert ratio["mean"] == pytest.approx(np.exp(2 * beta(fit, "nondecision: group[young]")).mean())
    assert ratio["n_averaged"] == 12


def test_estimates_average_on_the_natural_scale(fit):
    table = fit.estimates(at={"theta": 0.5}, average="cue", subjects=False)
    both = [np.exp(log_threshold(fit, 0.5, valid)) for valid in (True, False)]
    assert table.query("parameter == 'threshold'")["mean"].item() == pytest.approx(np.mean(both))


def test_the_rounded_ends_of_a_spline_s_range_are_accepted(fit):
    ends = fit.trials.table["theta"].agg(["max", "min"])
    rounded, exact = (
        fit.contrast("rate", {"theta": tuple(values)})["mean"]
        for values in (ends + np.array([4e-4, -4e-4]), ends)
    )
    np.testing.assert_allclose(rounded, exact)


def test_a_jump_has_no_slope(prior_fit):
    fit = prior_fit(rtstan.Race(threshold="theta + I(theta > 0)"), 20)
    assert len(fit.slope("threshold", "theta", at={"theta": 1})) == 1
    with pytest.raises(rtstan.InputError, match="jumps at theta = 0"):
        fit.slope("threshold", "theta", at={"theta": 0})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.estimates(at={"age": 90}), "outside the data's range.* from 20 to 69.5"),
        (lambda fit: fit.contrast("threshold", {"theta": (0, 9)}), "outside the data's range"),
        (lambda fit: fit.estimates(at={"age": float("nan")}), "outside the data's range"),
        (lambda fit: fit.estimates(at={"age": "old"}), "age takes numbers"),
        (lambda fit: fit.estimates(at={"age": []}), "at least one value"),
        (lambda fit: fit.estimates(at={"thetta": 0}), "Did you mean 'theta'"),
        (lambda fit: fit.estimates(at="age"), "predictors and their values"),
        (lambda fit: fit.estimates(draws=100), "True, for every draw"),
        (lambda fit: fit.slope("threshold", "cue"), "fit.contrast"),
        (lambda fit: fit.slope("threshold", "age"), "does not depend on 'age'"),
        (lambda fit: fit.slope("nondecision", "age", subjects=True), "only the population"),
        (lambda fit: plots.effect(fit, "threshold", "theta", by="theta"), "on the x axis"),
        (lambda fit: plots.effect(fit, "fast_share"), "no predictors"),
    ],
)
def test_mistakes_get_one_clear_message(fit, call, words):
    with pytest.raises(rtstan.InputError, match=words):
        call(fit)


def test_the_plot_has_the_population_s_band_and_every_subject(fit):
    plot = plots.effect(fit, "threshold", x="theta", by="cue")
    row = plot.data.query("colour == 'valid'").iloc[5]
    values = np.exp(log_threshold(fit, row["place"], valid=True))
    expected = [values.mean(), *np.quantile(values, [0.05, 0.95])]
    assert list(row[["mean", "lower", "upper"]]) == pytest.approx(expected)
    assert plot.layers[0].geom.data["line"].nunique() == 2 * 12

    plot = plots.effect(fit, "nondecision", x="group", by=[])
    assert "At the mean of age" in plot.labels.caption.replace("\n", " ")
    points = plots.effect(fit, "nondecision", x="age").layers[0].geom.data
    assert sorted(points["place"]) == sorted(fit.trials.table["age"].unique())
    assert set(points["colour"]) == {"old", "young"}
    plot.draw()
