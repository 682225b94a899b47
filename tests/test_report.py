import dataclasses
import json
import sys
import types

import numpy as np
import pandas as pd
import plotnine as p9
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

import rtstan
from rtstan.fit import NotConvergedWarning
from rtstan.output.files import write_fit
from rtstan.plots.figure import Figure, Table
from rtstan.report import contents, methods, write_report
from rtstan.report.cells import cells


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(contents, "_estimate_plots", lambda *_: [])
    monkeypatch.setattr(contents, "_check_plots", lambda *_: [])


def page(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_wrong_accuracy_is_at_the_top(small_fit, tmp_path, no_figures):
    trials = small_fit.trials
    flipped = np.where(np.arange(len(trials)) % 5 == 0, 1 - trials.response, trials.response)
    fit = dataclasses.replace(small_fit, trials=trials.with_outcomes(trials.rt, flipped))
    written = write_fit(fit, tmp_path)
    assert written.checks.startswith("PREDICTIVE CHECKS FAILED")
    top = page(tmp_path / "report.html").body.get_text().partition("What was read")[0]
    assert "Predictive checks failed" in top
    assert "accuracy by condition" in top
    assert json.loads((tmp_path / "run.json").read_text())["checks_passed"] is False
    assert "misfit in accuracy by condition" in methods(fit, checks=fit.checks()).paragraph


def test_an_unconverged_fit_says_so_first_everywhere(small_fit, tmp_path, no_figures):
    run = small_fit.run | {"converged": False, "problems": ["3 divergent transitions"]}
    fit = dataclasses.replace(small_fit, run=run)
    write_fit(fit, tmp_path)
    assert page(tmp_path / "report.html").body.get_text().strip().startswith("NOT CONVERGED: 3 div")
    assert next(iter(json.loads((tmp_path / "run.json").read_text()).items())) == (
        "converged",
        False,
    )
    tables = list(tmp_path.glob("*.csv"))
    assert {pd.read_csv(path).iloc[0, 0] for path in tables} == {"NOT CONVERGED"}
    assert str(fit).startswith("NOT CONVERGED")
    assert methods(fit).paragraph.startswith("[THIS FIT DID NOT CONVERGE")
    with pytest.warns(NotConvergedWarning):
        fit.estimates()


def test_a_models_own_parts_are_included_and_a_broken_one_costs_only_itself(
    small_fit, tmp_path, no_figures, monkeypatch
):
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    good, bad = (p9.ggplot(frame, p9.aes("x", y)) + p9.geom_point() for y in ("x", "absent"))
    module = types.SimpleNamespace(
        figures=lambda fit: [Figure("bad", "Bad", "", bad), Figure("good", "Good", "", good)],
        tables=lambda fit: [Table("own", "Own table", "", frame)],
    )
    monkeypatch.setitem(sys.modules, "rtstan.plots.own", module)
    monkeypatch.setitem(contents.MODEL_PLOTS, "Race", ["own"])
    [failure] = write_fit(small_fit, tmp_path).failures
    assert failure.startswith("the figure bad")
    assert [path.name for path in (tmp_path / "figures").glob("[gb]*")] == ["good.png"]
    assert pd.read_csv(tmp_path / "own.csv").equals(frame)
    text = page(tmp_path / "report.html").get_text()
    assert "Own table" in text
    assert "Missing from this report: the figure bad" in text


def test_a_broken_report_does_not_lose_the_fit(small_fit, tmp_path, no_figures, monkeypatch):
    monkeypatch.setattr("rtstan.output.files.render", lambda *_: 1 / 0)
    [failure] = write_fit(small_fit, tmp_path).failures
    assert failure.startswith("report.html")
    assert rtstan.load(tmp_path / "fit.nc").estimates().equals(small_fit.estimates())


def test_a_fit_that_cannot_predict_still_has_a_report(small_fit, tmp_path, no_figures, monkeypatch):
    def refuse(*_):
        raise rtstan.InputError("It has no predictive distribution.")

    fit = dataclasses.replace(small_fit)
    monkeypatch.setattr(type(fit.structure), "simulate", refuse)
    write_report(fit, tmp_path / "r.html")
    assert "No predictive checks were made. It has no" in page(tmp_path / "r.html").get_text()


def test_the_methods_claim_no_lapses_where_there_are_only_guesses(small_fit):
    fit = dataclasses.replace(small_fit, model=small_fit.model.replace(contaminants="fast"))
    assert "Fast guesses were" in methods(fit).paragraph
    assert "lapses" not in methods(fit).paragraph


def test_the_methods_say_what_this_fit_did(small_fit):
    model = rtstan.Race(threshold="emphasis", priors={"rate: match": "normal(1, 0.5)"})
    trials = dataclasses.replace(small_fit.trials, truncated=(0.2, np.inf))
    usual = methods(small_fit, level=0.95)
    other = methods(dataclasses.replace(small_fit, model=model, trials=trials)).paragraph
    draws = small_fit.posterior.sizes["draw"]
    for fact in "960 trials from 6 participants", f"4 chains of {draws:,} draws", "central 95%":
        assert fact in usual.paragraph
    assert "threshold ~ 1 + emphasis + (1 + emphasis | subject)" in usual.paragraph
    assert "did not trim" in usual.paragraph
    assert "did not trim" not in other
    assert "below 0.2 s had been removed" in other
    assert "except rate: match ~ normal(1, 0.5)" in other
    assert [text.split(",")[0] for text in usual.references] == [
        "Carpenter",
        "Hoffman",
        "Tillman",
        "Vehtari",
    ]


@given(st.floats(-1e4, 1e4), st.floats(1e-6, 1e3), st.floats(0, 1))
def test_rounding_is_small_beside_the_interval(lower, width, place):
    values = [lower + place * width, lower, lower + width]
    [row] = cells(pd.DataFrame([values], columns=["mean", "lower", "upper"])).rows
    np.testing.assert_allclose([float(text) for text in row], values, atol=width / 19, rtol=0)


def test_what_the_reader_inferred_is_shown_before_and_after(small_fit, capsys, monkeypatch):
    table = small_fit.trials.table.assign(mood=["Sad", "sad"] * 480)
    table.loc[0, "emphasis"] = "ACCURACY"
    trials = rtstan.read_trials(table, **small_fit.trials.arguments | {"deadline": 1.0})
    notes = {"notes": trials.notes, "column_notes": trials.column_notes}
    fit = dataclasses.replace(small_fit, trials=dataclasses.replace(small_fit.trials, **notes))
    late = f"at or past the deadline (n = {(table['rt'] >= 1).sum()})"
    for text in str(fit), methods(fit).paragraph:
        assert late in text and "'ACCURACY' differed" in text
        assert "mood" not in text  # which the model does not use
    assert "--case-sensitive" not in methods(fit).paragraph

    monkeypatch.setattr(rtstan.Race, "fit_with", lambda *_: capsys.readouterr().err)
    assert late in small_fit.model.fit(trials)
    assert small_fit.model.fit(trials, progress=False) == ""


def test_the_methods_claim_no_whole_data_where_rows_were_set_aside(small_fit):
    table = small_fit.trials.table.copy()
    table.loc[0, "rt"] = -0.25
    trials = rtstan.read_trials(table, **small_fit.trials.arguments | {"drop_unusable": True})
    paragraph = methods(dataclasses.replace(small_fit, trials=trials)).paragraph
    assert "RT of zero or less: 1" in paragraph and "did not trim" not in paragraph


def test_the_report_leads_with_the_effects(small_fit, tmp_path, no_figures):
    assert write_fit(small_fit, tmp_path).failures == []
    report = page(tmp_path / "report.html")
    sections = [heading["id"] for heading in report.find_all("h2")]
    assert sections[:3] == ["effects", "estimates", "checks"] and sections[-1] == "model"
    table = pd.read_csv(tmp_path / "effects.csv").set_index("term")
    assert report.select_one(".answers li").get_text() == table.loc["emphasis", "sentence"]
    assert report.img["alt"] == "threshold by emphasis"
    assert "<td>True</td>" in str(report)  # match, as tables spell it
