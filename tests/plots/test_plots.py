"""Every plot draws, for every kind of data, and shows the numbers that the tables hold."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

import rtstan
from rtstan import plots
from rtstan.models.two_stage.results import subject_quantiles
from rtstan.plots.axes import log_breaks
from rtstan.plots.figure import WARNING, colours, grid_shape, pick_subjects, warned

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.fit.NotConvergedWarning")

FOR_ANY_MODEL = [
    *("qq", "defective_cdf", "quantile_probability", "delta", "accuracy", "conditional_accuracy"),
    *("omissions", "rt_series", "autocorrelation", "estimates", "prior_posterior"),
    *("subject_qq", "observed_series"),
]
LEVELS = ["$5 or $\\frac", "<b> größer"]
CHOICE = {"response": "response", "correct_response": "stimulus"}
# How to read the data, the model, and the plots that make no sense for them.
KINDS = {
    "three choices with omissions": (CHOICE | {"deadline": 0.8}, {"threshold": "reward"}, []),
    "response only": ({"response": "response"}, {"threshold": "x"}, ["conditional_accuracy"]),
    "one subject's accuracy": (
        {"correct": "right", "keep": "subject == 's1'"},
        {"rate": "match * reward"},
        [],
    ),
    "simple": ({}, {}, ["accuracy", "conditional_accuracy", "quantile_probability", "delta"]),
}


def awkward_table(omissions):
    """An RT of 1,175 s, a subject with no errors, an empty cell and labels that look like code."""
    rng = np.random.default_rng(4)
    subject = np.repeat(["s1", "$a$", "é"], 90)
    stimulus = rng.integers(3, size=270)
    right = (rng.random(270) < 0.85) | (subject == "é")
    rt = 0.25 + rng.wald(0.3, 1.2, 270)
    rt[5] = 1175
    return pd.DataFrame(
        {
            "subject": subject,
            "reward": np.where(subject == "$a$", LEVELS[0], rng.choice(LEVELS, 270)),
            "x": rng.normal(size=270),
            "stimulus": np.array(["$", "<", "ü"])[stimulus],
            "response": np.array(["$", "<", "ü"])[(stimulus + ~right) % 3],
            "right": right,
            "rt": np.where(omissions & (rt > 0.8), np.nan, rt),
        }
    )


def texts(plot):
    figure = plot.draw()
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_plot_draws_or_says_why_not(kind):
    reading, formulas, senseless = KINDS[kind]
    trials = rtstan.read_trials(awkward_table("deadline" in reading), subject="subject", **reading)
    fit = rtstan.Race(**formulas).fit(trials, seed=1, chains=2, draws=20, warmup=60)
    fit = dataclasses.replace(fit, run=fit.run | {"converged": False, "problems": ["too few"]})
    for name in FOR_ANY_MODEL:
        if name in senseless or (name == "omissions" and trials.deadline is None):
            with pytest.raises(rtstan.InputError):
                getattr(plots, name)(fit)
            continue
        plot = getattr(plots, name)(fit)
        shown = texts(plot)
        assert WARNING in shown, name
        if name == "qq":
            assert plot.coordinates.limits.x[1] < 10
            assert all(level in " ".join(shown) for level in LEVELS) == ("reward" in str(formulas))
    assert "RT (s)" in texts(plots.prior_predictive(fit.model, trials, draws=5))


def test_plots_show_the_tables_numbers(small_fit):
    accuracy = small_fit.accuracy()
    columns = ["observed", "lower", "upper"]
    np.testing.assert_array_equal(plots.accuracy(small_fit).data[columns], accuracy[columns])
    own = small_fit.estimates().query("parameter == 'threshold' and subject == 's2'")
    drawn = plots.estimates(small_fit, "threshold").data.query("subject == 's2'")
    assert list(drawn["mean"]) == list(own["mean"])
    assert list(drawn["panel"]) == [f"threshold (evidence)\n{name}" for name in own["emphasis"]]


def test_a_fixed_parameter_has_no_panel(small_fixed_fit):
    drawn = plots.estimates(small_fixed_fit).data
    assert set(drawn["parameter"]) == {"meanlog", "sdlog", "fast_share", "slow_share"}
    assert drawn["mean"].min() < 0
    with pytest.raises(rtstan.InputError, match="was fixed at"):
        plots.estimates(small_fixed_fit, "nondecision")


@pytest.mark.parametrize("nondecision", ["1", 0.2])
def test_a_predictor_may_be_named_fixed(small_trials, nondecision):
    table = small_trials.table.head(160).assign(fixed=lambda rows: rows["emphasis"] == "speed")
    trials = rtstan.read_trials(table, subject="subject", **CHOICE)
    model = rtstan.Race(threshold="fixed", nondecision=nondecision)
    fit = model.fit(trials, seed=1, chains=2, draws=20, warmup=60)
    listed, _, note = fit.headline().partition("Fixed, not estimated: ")
    assert listed.count(" evidence\n") == 2
    assert note.startswith("nondecision = 0.2 s.") == (nondecision == 0.2)
    assert plots.estimates(fit, "threshold").data["panel"].nunique() == 2
    assert not any("fixed" in title for title in plots.estimates(fit, "rate").data["panel"])


def test_only_an_unconverged_fit_is_headed_by_a_warning_and_only_once(small_fit):
    plot = plots.qq(dataclasses.replace(small_fit, run=small_fit.run | {"converged": True}))
    assert not plot.labels.get("title", "")
    bad = dataclasses.replace(small_fit, run=small_fit.run | {"converged": False})
    assert warned(bad, warned(bad, plot)).labels.title == WARNING


def test_subjects_can_be_named(small_fit):
    plot = plots.qq(small_fit, subjects=["s5", "s2"])
    assert list(plot.data["group"].cat.categories) == ["s2", "s5"]
    with pytest.raises(rtstan.InputError, match="no subject 's9'"):
        plots.rt_series(small_fit, subjects="s9")


@given(st.lists(st.integers(), min_size=1, max_size=220, unique=True))
def test_picked_subjects_are_few_and_include_both_extremes(score):
    subjects = [f"s{k}" for k in range(len(score))]
    picked = pick_subjects(subjects, score=score)
    assert len(set(picked)) == min(12, len(subjects))
    assert {subjects[score.index(min(score))], subjects[score.index(max(score))]} <= set(picked)


@given(st.integers(1, 250))
def test_a_grid_has_room_and_no_empty_row(n):
    rows, columns = grid_shape(n)
    assert (rows - 1) * columns < n <= rows * columns


@given(st.floats(1e-3, 1e3), st.floats(1.6, 1e6))
def test_a_log_axis_has_breaks_inside_it(low, ratio):
    breaks = log_breaks((low, low * ratio))
    assert breaks
    assert all(low <= value <= low * ratio for value in breaks)


def test_the_papers_figures_show_each_subjects_rts(small_fit):
    rt = small_fit.trials.table.query("subject == 's2'")["rt"]
    quantiles = plots.subject_qq(small_fit, "s2").data
    np.testing.assert_allclose(quantiles["observed"], rt.quantile(quantiles["probability"]))
    np.testing.assert_allclose(plots.observed_series(small_fit, "s2").data["rt"], rt)
    in_ms = subject_quantiles(small_fit, [0.5]).set_index("subject").loc["s2"]
    simulated = small_fit.predict().query("subject == 's2'").groupby("draw")["rt"].median()
    assert in_ms["observed_ms"] == pytest.approx(1000 * rt.median())
    assert in_ms["predicted_ms"] == pytest.approx(1000 * simulated.mean())


def caption(plot):
    return plot.labels.get("caption", "").replace("\n", " ")


def test_a_figure_says_what_it_leaves_out(small_fit, monkeypatch):
    assert "Shown: 4 of 6 subjects" in " ".join(texts(plots.rt_series(small_fit)))
    assert "Shown: 1 of 6 subjects" in caption(plots.subject_qq(small_fit, "s2"))
    assert "Shown: 2 of 6 subjects" in caption(plots.qq(small_fit, subjects=["s5", "s2"]))
    assert "Left out: 10 correlations" in caption(plots.prior_posterior(small_fit))
    assert caption(plots.estimates(small_fit)) == caption(plots.qq(small_fit)) == ""
    monkeypatch.setattr("rtstan.plots.parameters.MOST_PANELS", 6)
    assert "Shown: 6 of 7 panels" in caption(plots.estimates(small_fit))


def test_quantile_probability_has_a_panel_for_each_subject(small_fit):
    plot = plots.quantile_probability(small_fit, ["subject", "emphasis"])
    assert set(small_fit.trials.subjects) <= set(texts(plot))
    assert list(plot.data["condition"].cat.categories) == ["accuracy", "speed"]


@given(st.integers(1, 48))
def test_no_two_groups_share_a_colour(n):
    assert len(set(colours(n))) == n


def test_a_trace_has_each_chain_s_draws(small_fit):
    data = plots.trace(small_fit, "rate: match").data
    expected = small_fit.posterior["beta"].sel(coefficient="rate: match", chain=2)
    np.testing.assert_array_equal(data.query("chain == 'chain 3'")["value"], expected)
    assert "quantities with the largest R-hat" in " ".join(texts(plots.trace(small_fit)))
    with pytest.raises(rtstan.InputError, match="Did you mean 'rate: match'"):
        plots.trace(small_fit, "rate match")
