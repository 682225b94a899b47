"""Deadlines, go/no-go and truncation."""

import numpy as np
import pytest

from rtstan.errors import InputError
from rtstan.trials import read_trials

MISSED = [3, 26]


@pytest.mark.parametrize(
    ("rt", "key", "code"),
    [
        (np.nan, np.nan, None),
        (np.nan, "right", None),
        (0, np.nan, 0),
        (-1, "left", "-1"),
        ("timeout", np.nan, "timeout"),
        (2.0, "timeout", "timeout"),
        (2.0, -1, -1),
        (2.003, "None", None),
        (1.7, "None", "None"),
        (np.inf, "left", None),
        (0, np.nan, None),
        (1.99, "Too slow!", None),
        ("no response", "left", None),
        (1.997, 9, 9),
    ],
)
def test_ways_of_logging_an_omission(rt, key, code, table, read):
    table = table.astype(object)
    table.loc[MISSED, ["rt", "key"]] = [rt, key]
    trials = read(table, deadline=2, no_response=code)
    assert np.flatnonzero(trials.response < 0).tolist() == MISSED
    assert np.flatnonzero(np.isnan(trials.rt)).tolist() == MISSED
    assert trials.table["rt"].isna().sum() == 2
    assert trials.deadline.tolist() == [2] * 40
    assert not trials.correct[MISSED].any()


def test_a_code_of_zero_does_not_swallow_a_response_of_zero(table, read):
    table["key"] = (table["key"] == "right").astype(int)
    table.loc[MISSED, "rt"] = 0
    trials = read(table, correct_response=None, deadline=2, no_response=0)
    assert np.flatnonzero(trials.omitted).tolist() == MISSED


def test_a_deadline_column_in_ms(table, read):
    table = table.assign(rt=table["rt"] * 1000, limit=[1500, 2500] * 20)
    assert read(table, deadline="limit").deadline.tolist() == [1.5, 2.5] * 20
    assert read(table, deadline="1500").deadline[0] == 1.5


def test_blank_rows_are_omissions_only_if_they_look_like_trials(table):
    table = table[["id", "cue", "rt"]].copy()
    table.loc[[0, 1, *MISSED], "rt"] = np.nan
    table.loc[[0, 1], "cue"] = [np.nan, "welcome"]
    trials = read_trials(table, subject="id", deadline=2)
    assert (trials.omitted.sum(), trials.set_aside["row"].tolist()) == (2, [0, 1])
    assert read_trials(table, subject="id", deadline=2, no_response="blank").omitted.sum() == 4
    with pytest.raises(InputError, match=r"2 of 38 .*\n.*rows 3, 26 .*--deadline observed"):
        read_trials(table, subject="id", drop_unusable=True)


def test_an_omissions_right_response_comes_from_a_column_that_fixes_it(table, read):
    table.loc[[2, 3], ["rt", "ok"]] = [np.nan, 0]
    table.loc[[2, 3], "key"] = "left"
    arguments = {"correct_response": None, "correct": "ok", "deadline": 2}
    trials = read(table.rename(columns={"side": "arrow"}), **arguments)
    assert trials.correct_response.tolist() == [0, 1] * 20
    assert "'arrow'" in str(trials)
    assert "2 omissions is unknown" in str(read(table.drop(columns="side"), **arguments))


@pytest.fixture
def go_nogo(table):
    table = table.replace({"left": "go", "right": "stop"})
    table.loc[table["key"] == "stop", ["rt", "key"]] = np.nan
    return table


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"response": None},
        {"correct_response": None, "correct": "ok"},
        {"response": None, "correct_response": None, "correct": "ok"},
    ],
)
def test_go_nogo(arguments, go_nogo, read):
    trials = read(go_nogo, nogo="stop", deadline=2, **arguments)
    assert (trials.kind, trials.accumulators, trials.nogo) == ("choice", ("go", "stop"), 1)
    assert trials.response.tolist() == np.where(go_nogo["rt"].isna(), -1, 0).tolist()
    assert trials.correct_response.tolist() == [0, 1] * 20
    assert trials.correct.tolist() == go_nogo["ok"].tolist()
    assert trials.omitted.sum() == 4


@pytest.mark.parametrize("correct", [None, "ok"])
def test_nogo_trials_with_no_right_key(correct, go_nogo, read, assert_same):
    trials = read(go_nogo.replace("stop", "None"), correct=correct, nogo="stop", deadline=2)
    assert_same(trials, read(go_nogo, nogo="stop", deadline=2))


@pytest.mark.parametrize(
    "arguments",
    [
        {"deadline": 2},
        {"deadline": 2, "correct": "ok", "drop_unusable": True},
        {"response": None, "correct_response": None, "correct": "ok", "drop_unusable": True},
    ],
)
def test_go_nogo_must_be_declared(arguments, go_nogo, read):
    with pytest.raises(InputError, match="--nogo"):
        read(go_nogo, **arguments)


@pytest.mark.parametrize("drop_unusable", [False, True])
def test_late_rts_are_omissions(drop_unusable, table, read):
    table.loc[[*MISSED, 7], "rt"] = [2.5, np.nan, 2]
    trials = read(table, deadline=2, drop_unusable=drop_unusable)
    assert np.flatnonzero(trials.omitted).tolist() == [3, 7, 26]
    assert trials.truncated is None and not len(trials.set_aside)
    assert "at or past the deadline (n = 2)" in str(trials)


def test_an_observed_deadline_is_each_subjects_slowest_response(table, read):
    table.loc[MISSED, "rt"] = np.nan
    trials = read(table, deadline="observed")
    assert trials.deadline.tolist() == table.groupby("id")["rt"].transform("max").tolist()
    assert np.flatnonzero(trials.omitted).tolist() == MISSED


def test_keep_may_trim_where_truncated_says_the_same(table, read):
    trials = read(table, keep="0.5 < rt and 1.2 >= rt", truncated=(0.5, 1.2))
    assert trials.rt.tolist() == table.query("0.5 < rt <= 1.2")["rt"].tolist()
    assert trials.truncated == (0.5, 1.2)


def test_a_lower_bound_keeps_omissions(table, read):
    table.loc[MISSED, "rt"] = np.nan
    table["rt"] *= 1000
    trials = read(table, keep="rt >= 500", truncated=(500, None), deadline=2000)
    assert (trials.omitted.sum(), trials.truncated) == (2, (0.5, np.inf))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"deadline": 2, "no_response": -1}, "marks no trial"),
        ({"deadline": 2000}, "data's unit"),
        ({"deadline": 0.002, "drop_unusable": True}, "data's unit"),
        ({"deadline": -1}, "positive time"),
        ({"nogo": "left"}, "--deadline"),
        ({"nogo": "lft", "deadline": 2}, "Did you mean 'left'"),
        ({"nogo": "left", "deadline": 2}, "an RT for a no-go response"),
        ({"truncated": (0.5, 3)}, "outside the truncation bounds"),
        ({"truncated": (0.1, 3000)}, "data's unit"),
        ({"truncated": (3, 1)}, "lower < upper"),
        ({"truncated": (0.2, 3), "keep": "rt > 0.4"}, r"truncated=\(0.4, None\)"),
    ],
)
def test_declarations_that_the_data_contradict(arguments, message, table, read):
    with pytest.raises(InputError, match=message):
        read(table, **arguments)
