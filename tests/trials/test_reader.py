import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rtstan.errors import InputError
from rtstan.trials import read_trials

ACCURACY_ONLY = {"response": None, "correct_response": None, "correct": "ok"}


def test_a_plain_table(table, read):
    before = table.copy()
    trials = read(table)
    assert (trials.kind, trials.unit, trials.subjects) == ("choice", "s", ("007", "012"))
    assert trials.accumulators == ("left", "right")
    assert trials.rt.tolist() == table["rt"].tolist()
    assert trials.response.tolist() == (table["key"] == "right").tolist()
    assert trials.correct_response.tolist() == [0, 1] * 20
    assert trials.correct.tolist() == table["ok"].tolist()
    assert trials.trial.tolist() == [*range(1, 21)] * 2
    pd.testing.assert_frame_equal(trials.table, before)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("without", ["response", "correct_response"])
def test_any_two_outcome_columns_give_the_third(without, table, read, assert_same):
    assert_same(read(table, correct="ok", **{without: None}), read(table))


def test_the_other_kinds(table, read):
    accuracy = read(table, **ACCURACY_ONLY)
    assert (accuracy.kind, accuracy.accumulators) == ("accuracy", ("correct", "error"))
    assert accuracy.response.tolist() == (1 - table["ok"]).tolist()
    assert not accuracy.correct_response.any()
    free = read(table, correct_response=None)
    assert (free.kind, free.accumulators, free.correct) == ("response", ("left", "right"), None)
    simple = read_trials(table, subject="id")
    assert (simple.kind, len(simple.accumulators), simple.response.any()) == ("simple", 1, False)


@pytest.mark.parametrize(
    "words", [(1.0, 0.0), (True, False), ("TRUE", "FALSE"), ("Correct", "error"), ("yes", "no")]
)
def test_spellings_of_correctness(words, table, read):
    trials = read(table.assign(ok=np.where(table["ok"], *words)), **ACCURACY_ONLY)
    assert trials.correct.tolist() == table["ok"].tolist()


def test_expressions_and_awkward_names(table, read, assert_same):
    odd = table.rename(columns={"key": "resp.keys", "rt": "RT (ms)"}).assign(start=10)
    odd["RT (ms)"] = odd["RT (ms)"] * 1000 + 10
    trials = read(
        odd,
        rt="`RT (ms)` - start",
        response="resp.keys",
        correct="resp.keys == side",
        correct_response=None,
    )
    assert_same(trials, read(table))
    assert "side" not in trials.outcome_columns


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(order=st.permutations([0] * 20 + [1] * 20), scale=st.sampled_from([1, 1000]))
def test_interleaving_and_unit_change_nothing(order, scale, table, read, assert_same):
    mixed = table.set_axis(np.argsort(order, kind="stable")).sort_index()
    assert_same(read(mixed.assign(rt=mixed["rt"] * scale)), read(table))


def test_ids_that_repeat_across_groups(table, read):
    table = table.assign(group=np.repeat(["old", "young"], 20), id=1.0)
    assert read(table, subject=["group", "id"]).subjects == ("old_1", "young_1")
    assert read(table, subject="group,id").subjects == ("old_1", "young_1")


def test_the_subjects_must_be_declared(table, read):
    with pytest.raises(InputError, match=r"--subject.*'id', 'cue'.*--one-subject"):
        read_trials(table)
    assert read(table, subject=None).n_subjects == 1


def test_categorical_columns_stay_factors(table, read):
    trials = read(table.assign(level=pd.Categorical([1, 2] * 20)))
    assert trials.table["level"].tolist() == ["1", "2"] * 20


def test_case_is_merged_with_a_note_unless_it_matters(table, read):
    table["letter"] = ["a", "a", "a", "A"] * 10
    assert set(read(table).table["letter"]) == {"a"}
    assert "only in case" in str(read(table))
    assert set(read(table, case_sensitive=True).table["letter"]) == {"a", "A"}


@pytest.mark.parametrize(("key", "label"), [(".", "."), (" ", "space")])
def test_keys_that_look_missing(key, label, table, read):
    trials = read(table.replace("left", key))
    assert set(trials.accumulators) == {label, "right"}
    assert trials.correct.tolist() == table["ok"].tolist()


def test_nothing_renumbers_trials(table, read):
    table.loc[1, ["rt", "key", "side", "cue"]] = [np.nan, np.nan, np.nan, "break"]
    table.loc[2, "rt"] = 0
    trials = read(table, keep="contrast != 2", drop_unusable=True)
    assert trials.trial[:4].tolist() == [1, 4, 5, 6]
    assert trials.set_aside["row"].tolist()[:3] == [1, 2, 3]
    assert len(trials) + len(trials.set_aside) == 40


def test_declared_trials_are_unique_within_session(table, read):
    table = table.assign(trial=[*range(10)] * 4, day=np.tile(np.repeat([1, 2], 10), 2))
    with pytest.raises(InputError, match=r"'007' has trial 0 again.*--session"):
        read(table, trial="trial")
    assert read(table, trial="trial", session="day").trial.tolist() == table["trial"].tolist()
    assert read(table, session="day").trial.tolist() == (table["trial"] + 1).tolist()


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("rt", 0, "RT of zero or less"),
        ("rt", "0.5.1", "RT is not a number"),
        ("rt", "[0.4, 0.6]", "several RTs in one cell"),
        ("key", "up", "a response that is no accumulator's"),
        ("key", "None", "an RT but no response"),
        ("side", np.nan, "no right response"),
        ("id", np.nan, "no subject"),
    ],
)
def test_unusable_trials_stop_the_read_or_are_set_aside(column, value, reason, table, read):
    table = table.astype(object)
    table.loc[3, column] = value
    with pytest.raises(InputError, match=rf"(?s)1 of 40 .*{reason}.*row 3 .*--drop-unusable"):
        read(table)
    trials = read(table, drop_unusable=True)
    assert trials.set_aside[["row", "reason"]].to_numpy().tolist() == [[3, reason]]
    assert trials.table["rt"].tolist() == table["rt"].drop(3).tolist()


def test_no_trial_is_dropped_for_being_fast_or_slow(table, read):
    table.loc[[0, 1], "rt"] = [0.001, 1200]
    assert read(table).rt[:2].tolist() == [0.001, 1200]


def test_timed_instruction_rows_get_a_keep_that_works(table, read):
    welcome = pd.DataFrame({"id": ["007"], "rt": [9.0], "key": [" "], "task": ["welcome"]})
    logged = pd.concat([welcome, table.assign(task="test")])
    with pytest.raises(InputError, match="keep=\"task == 'test'\""):
        read(logged)
    assert len(read(logged, keep="task == 'test'")) == 40


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({}, {"rt": "rts"}, "no column 'rts'.*Did you mean 'rt'"),
        ({}, {"keep": "side == left"}, "quote it: 'left'"),
        ({}, {"keep": "side == 'up'"}, "keeps no trial"),
        ({}, {"keep": "contrast"}, "true or false"),
        ({}, {"response": "side"}, "its own column"),
        ({}, {"response": None}, "needs response="),
        ({}, {"rt": "cue"}, "must hold numbers"),
        ({}, {"unit": "ms"}, "contradict unit='ms'"),
        ({}, {"unit": "min"}, "'s' or 'ms'"),
        ({}, {"rt": "rt * 50"}, "Cannot tell the unit"),
        ({}, {"rt": "rt * 1e6"}, "no RT in seconds or milliseconds"),
        ({"rt": lambda t: t["rt"] * np.tile([1, 1000], 20)}, {}, "mix seconds"),
        ({"rt": lambda t: 0.5 + t["rt"] / 1000}, {}, "nearly constant"),
        ({"rt": lambda t: t["rt"].cumsum() * 10}, {}, "looks like a clock"),
        ({"ok": lambda t: 1 - t["ok"]}, ACCURACY_ONLY, "far below chance.*ok == 0"),
        ({"ok": lambda t: t["ok"] + 1}, ACCURACY_ONLY | {"drop_unusable": True}, "must be 0/1"),
        ({"side": lambda t: t["side"].to_numpy()[::-1]}, {}, "far below chance"),
        ({"side": lambda t: t["side"].mask(t.index < 3, "up")}, {}, "Nobody chose 'up'"),
        ({"side": "left"}, {}, "1 label"),
        ({"key": lambda t: t["key"].str[0]}, {"drop_unusable": True}, "too many to be stray"),
        ({"ok": 1}, {"correct": "ok"}, "at odds .* 8 of 40"),
        (
            {"key": lambda t: t["key"].mask(t.index < 9, "up")},
            {"correct": "ok", "correct_response": None},
            "does not say which was right",
        ),
        ({"key": range(40)}, {"correct_response": None}, "limit of 32 accumulators"),
    ],
)
def test_wrong_columns_are_refused_with_the_cause(columns, arguments, message, table, read):
    with pytest.raises(InputError, match=message):
        read(table.assign(**columns), **arguments)


@pytest.mark.parametrize(
    "keep",
    ["rt > 0.4", "contrast > 0 and rt < 1", "log(rt) < 0", "key == side", "key == 'left'", "ok"],
)
def test_keep_may_not_select_on_outcomes(keep, table, read):
    with pytest.raises(InputError, match="trimming"):
        read(table, keep=keep)


def test_keep_may_remove_a_stray_key(table, read):
    table.loc[0, "key"] = "escape"
    assert read(table, correct_response=None, keep="key != 'escape'").accumulators == (
        "left",
        "right",
    )


CELLS = st.sampled_from(
    [None, "", "None", "x", "left", 0, 1, -1, 0.5, 700, True, "[1, 2]", "1,234"]
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "response": st.none(),
        "correct_response": st.none(),
        "correct": st.just("ok"),
        "deadline": st.sampled_from([2, "contrast + 2"]),
        "no_response": st.sampled_from([0, "x", "blank"]),
        "truncated": st.just((0.2, None)),
        "keep": st.just("cue != 'x'"),
    },
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 6), CELLS), max_size=6), OPTIONS)
def test_every_row_is_usable_or_accounted_for(table, read, damage, options):
    table = table.astype(object)
    for row, column, value in damage:
        table.iat[row, column] = value
    try:
        trials = read(table, drop_unusable=True, **options)
    except InputError:
        return
    assert len(trials) + len(trials.set_aside) == 40
    assert ((trials.rt > 0) == (trials.response >= 0)).all()
    assert trials.response.max() < len(trials.accumulators)
    assert trials.deadline is not None or trials.response.min() >= 0
    assert trials.correct_response is None or trials.correct_response.min() >= 0
