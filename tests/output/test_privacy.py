"""Columns that were not declared, modelled or asked for reach no file and no worker."""

import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rtstan
from rtstan import InputError, storage
from rtstan.cli import main
from rtstan.migration import columns as format_1
from rtstan.models.base import Model
from rtstan.report import contents, write_report

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")

SAVED = Path(__file__).parents[1] / "saved"
READING = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
COLUMNS = ["--subject", "subject", "--response", "response", "--correct-response", "stimulus"]
SHORT = {"seed": 1, "chains": 2, "draws": 20, "warmup": 60}
USED = ["subject", "emphasis", "stimulus", "response", "rt"]
PRIVATE = ["example.org", "192.0.2.", "email", "Jane Doe"]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(contents, "_add", lambda *_: None)


@pytest.fixture
def table(small_trials):
    table = small_trials.table.copy()
    table["email"] = table["subject"] + "@example.org"
    table["ip"] = "192.0.2." + table["subject"].str[1:]
    table["block"] = np.arange(len(table)) // 40 % 4
    table["room"] = np.where(table["block"] < 2, "north", "south")
    return table


@pytest.fixture
def data(table, tmp_path):
    """A file in a personal folder, with a row that is set aside."""
    path = tmp_path / "Jane Doe" / "Jane Doe.csv"
    path.parent.mkdir()
    rows = pd.concat([table, table.tail(1).assign(rt=-1)])
    rows.to_csv(path, index=False)
    return str(path)


@pytest.fixture
def fit(small_fit, data):
    trials = rtstan.read_trials(data, drop_unusable=True, **READING)
    trials.table.attrs["author"] = "Jane Doe"
    trials = dataclasses.replace(trials, column_notes={"email": "It holds s1@example.org."})
    fit = dataclasses.replace(small_fit, trials=trials)
    # Every fit in stages has these.
    elbows = {"elbows": pd.DataFrame({"used": [True]}), "lapse_priors": pd.DataFrame({"n": [1]})}
    return dataclasses.replace(fit, stages={"first": fit}, tables=fit.tables | elbows)


def decoded(saved):
    """All the text in a saved fit, whose tables are compressed."""
    tables = [table for group in saved.tables.values() for table in group.values()]
    parts = [json.dumps(saved.attributes), *(f"{table.attrs}{table.to_csv()}" for table in tables)]
    return "".join([*parts, *map(decoded, saved.stages.values())])


def leaks(path):
    text = path.read_bytes().decode("latin-1")
    text += decoded(storage.read(path)) if path.suffix == ".nc" else ""
    return [word for word in PRIVATE if word in text]


def test_a_command_writes_only_what_was_declared_modelled_or_asked_for(data, tmp_path):
    out = tmp_path / "out"
    options = [f"--{name}={value}" for name, value in SHORT.items()]
    options += ["--threshold", "emphasis", "--by", "room", "--save-column", "block"]
    assert main(["fit", data, *COLUMNS, "--drop-unusable", *options, "--out", str(out)]) in (0, 3)
    assert {path.name: leaks(path) for path in out.rglob("*.*") if leaks(path)} == {}
    expected = [*USED, "block", "room"]
    assert list(rtstan.load(out / "fit.nc").trials.table) == expected
    written = pd.read_csv(out / "trials.csv").drop(columns="warning", errors="ignore")
    assert list(written)[: len(expected)] == expected
    assert "Rows set aside" in (out / "report.html").read_text(encoding="utf-8")


def test_a_misspelt_column_is_refused_before_sampling(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Model, "fit_with", lambda *_: pytest.fail("sampled"))
    options = ["--drop-unusable", "--save-column", "blok", "--out", str(tmp_path / "out")]
    assert main(["fit", data, *COLUMNS, *options]) == 2
    assert "Did you mean 'block'" in capsys.readouterr().err


def test_saving_and_reporting_leave_the_fit_in_memory_whole(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    write_report(fit, tmp_path / "report.html", by="room")
    assert leaks(tmp_path / "fit.nc") == leaks(tmp_path / "report.html") == []
    assert "north" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(fit.coverage(by="email")) == 6
    assert fit.trials.table.attrs == {"author": "Jane Doe"}


def test_a_column_that_is_asked_for_is_saved_with_its_note(fit, tmp_path):
    fit.save(tmp_path / "fit.nc", columns="email")
    loaded = rtstan.load(tmp_path / "fit.nc")
    for each in (loaded, loaded.stages["first"]):
        assert list(each.trials.table) == [*USED, "email"]
        assert each.trials.column_notes == fit.trials.column_notes


def test_a_column_that_was_not_saved_names_ways_on_that_work(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    for ask in (
        lambda: loaded.accuracy(by="room"),
        lambda: loaded.save(tmp_path / "again.nc", columns=["room"]),
        lambda: rtstan.Race(threshold="room").describe(loaded.trials),
    ):
        with pytest.raises(InputError, match=r"no column 'room'.*--save-column.*trials="):
            ask()
    assert loaded.accuracy(by="room", trials=fit.trials).equals(fit.accuracy(by="room"))


def test_every_argument_of_the_reader_declares_its_columns(table):
    table = table.rename(columns={"subject": "id", "rt": "end"})
    table = table.assign(site="a", onset=0.0, limit=60, count=np.arange(len(table)))
    table["subject"] = "Jane Doe"  # which the predictor `subject` does not read
    trials = rtstan.read_trials(
        table,
        subject=["site", "id"],
        session="room",
        trial="count",
        rt="end - onset",
        response="response",
        correct="response == stimulus",
        deadline="limit",
        keep="block >= 0",
    )
    expected = [name for name in table if name not in {"email", "ip", "emphasis", "subject"}]
    assert list(trials.with_columns(["subject"]).table) == expected
    assert format_1._declared(trials.arguments, trials.table) == expected


@pytest.mark.parametrize(
    ("model", "needed"),
    [
        (rtstan.Race(rate="matches(room) + (1 | block)"), {"room", "block"}),
        (rtstan.Race(threshold="emphasis + (1 | subject:block)"), {"emphasis", "block"}),
        (rtstan.CyclicRace(factor="emphasis", position="block"), {"emphasis", "block"}),
    ],
    ids=["items", "sessions", "cyclic"],
)
def test_a_model_names_every_column_that_it_needs(table, model, needed):
    table["room"] = table["room"].map({"north": "left", "south": "right"})
    trials = rtstan.read_trials(table, **READING)
    fewer = trials.with_columns(model.bind(trials).columns)
    assert set(fewer.table) - set(trials.declared_columns) == needed
    assert model.describe(fewer) == model.describe(trials)


def test_a_files_name_is_written_only_with_its_column_and_never_its_folders(small_trials):
    files = ["/home/jane/a.csv", r"C:\Users\jane\b.csv", "/home/jane/a.csv"]
    trials = dataclasses.replace(
        small_trials,
        table=small_trials.table.assign(file_name="a"),
        set_aside=pd.DataFrame({"file": files, "row": 2, "reason": "no RT"}),
    )
    assert list(trials.with_columns([]).set_aside["file"]) == ["file 1", "file 2", "file 1"]
    assert list(trials.with_columns(["file_name"]).set_aside["file"]) == ["a.csv", "b.csv", "a.csv"]


class Recording(ThreadPoolExecutor):
    """Keeps the bytes that a cluster would be sent."""

    sent = b""

    def submit(self, *call):
        self.sent += pickle.dumps(call)
        return super().submit(*call)


def rooms(fit):
    return fit.accuracy(by="room")


def test_workers_are_sent_no_other_columns(fit):
    with Recording(1) as executor:
        fit.loo(executor)
        options = SHORT | {"replications": 1, "executor": executor}
        study = rtstan.recover(fit.model, truth=fit, measure=rooms, columns="room", **options)
    assert list(study.measured["room"]) == ["north", "south"]
    assert b"north" in executor.sent
    assert [word for word in PRIVATE if word.encode() in executor.sent] == []


def test_a_format_1_fit_opens_with_all_its_columns_and_is_saved_with_fewer(tmp_path):
    old = rtstan.load(SAVED / "cyclic-format1.nc")
    assert {"distance", "true_nu_correct"} < set(old.trials.table)
    old.save(tmp_path / "fit.nc")
    new = rtstan.load(tmp_path / "fit.nc")
    assert list(new.trials.table) == ["subject", "trial", "intensity", "side", "response", "rt"]
    assert new.estimates().equals(old.estimates())


def test_a_format_1_fits_notes_leave_with_their_columns():
    saved = storage.read(SAVED / "race-format1.nc")
    kept = ["In 'response', 'Left' differed from other labels only in case."]
    saved.attributes["trials"]["notes"] = [
        *kept,
        "In 'emphasis', 'Jane Doe' differed from other labels only in case.",
        "'difficulty' was read as labels, not numbers: it holds 'Jane Doe'.",
        "No trial was kept from '/home/Jane Doe/a.csv'.",
    ]
    attributes = format_1.with_declared_columns(saved).attributes["trials"]
    trials = rtstan.Trials.from_tables(saved.tables["trials"], attributes)
    assert list(trials.notes) == kept
    assert set(trials.column_notes) == {"emphasis", "difficulty", "file_name"}
