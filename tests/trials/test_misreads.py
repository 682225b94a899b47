"""Each kind of misreading, in other shapes than the cases'; and honest data, which must read."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtstan.errors import InputError
from rtstan.trials import read_trials
from rtstan.trials.wording import option

SCORED = {"subject": "who", "correct": "ok"}


def simulated(subjects=4, trials=80, seed=0, step=1.0):
    """Shifted Wald RTs in ms, on a clock that ticks every `step` ms."""
    rng = np.random.default_rng(seed)
    n = subjects * trials
    rt = rng.wald(300, 1200, n) + rng.normal(250, 30, subjects).repeat(trials)
    return pd.DataFrame(
        {
            "who": np.repeat([f"s{j}" for j in range(subjects)], trials),
            "load": rng.choice(["low", "high"], n),
            "ok": (rng.random(n) < 0.85).astype(int),
            "rt": (np.round(rt / step) * step).round(3),
        }
    )


def read(table, **changes):
    return read_trials(table, **SCORED | changes)


def read_text(text, tmp_path, encoding="utf-8", **changes):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return read(tmp_path / "a.csv", **changes)


@given(
    subjects=st.integers(1, 12),
    trials=st.integers(10, 400),
    seed=st.integers(0, 10**6),
    step=st.sampled_from([0.001, 1, 8, 1000 / 60, 50]),
    cut=st.sampled_from([np.inf, 900, 600]),
    order=st.sampled_from([[], ["who", "rt"], ["load"]]),
)
def test_honest_data_read_whole(subjects, trials, seed, step, cut, order):
    table = simulated(subjects, trials, seed, step).query("rt < @cut").sort_values(order)
    assert len(read(table.assign(log_rt=np.log(table["rt"])))) == len(table)


# Who is a subject

COPIES = {
    "a subject under a new id": lambda t: pd.concat([t, t[:80].assign(who="new")]),
    "the same, shuffled": lambda t: pd.concat([t, t[:80].assign(who="new")]).sample(
        frac=1, random_state=1
    ),
    "one block again": lambda t: pd.concat([t, t[100:115]]),
    "every row doubled": lambda t: t.loc[t.index.repeat(2)],
    "a join that doubled a third": lambda t: t.loc[t.index.repeat(1 + (t.index % 3 == 0))].assign(
        row=lambda x: range(len(x))
    ),
    "merged in another order": lambda t: pd.concat([t, t.sort_values("rt")]).sample(
        frac=1, random_state=1
    ),
    "one row with a time stamp": lambda t: t.assign(onset=t.index * 2.5).iloc[[*t.index, 17]],
}


@pytest.mark.parametrize("copy", COPIES)
def test_trials_that_are_there_twice_stop(copy):
    with pytest.raises(InputError, match="in the data twice"):
        read(COPIES[copy](simulated()), drop_unusable=True)


@pytest.mark.parametrize("who", ["Total", "s3"])
def test_a_row_of_totals_is_no_trial(who):
    table = simulated()
    table.loc[320] = [who, np.nan, 1, table["rt"].sum()]
    with pytest.raises(InputError, match="a total or mean"):
        read(table, deadline=5000)
    assert len(read(table, deadline=5000, drop_unusable=True)) == 320


def test_two_people_who_typed_one_id_stop(tmp_path):
    for name, part in simulated().groupby("who"):
        part = part.assign(who=name.replace("s1", "s0"), thisN=range(80))
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(
        InputError, match=r"'s0' has thisN 0 again.*--subject who --subject file_name"
    ):
        read(tmp_path)
    assert read(tmp_path, subject=["who", "file_name"]).n_subjects == 4
    assert read(tmp_path, session="file_name").n_subjects == 3


def test_ids_that_restart_in_each_group_stop():
    table = simulated().assign(Trial=[*range(80)] * 4, group=np.repeat(["old", "young"], 160))
    table["who"] = np.repeat([1, 2, 1, 2], 80)
    with pytest.raises(InputError, match="'1' has Trial 0 again"):
        read(table)
    assert read(table, subject=["group", "who"]).n_subjects == 4


def test_ids_that_lost_their_zeros_stop():
    table = simulated().assign(who=np.repeat(["007", "012", "7", "12"], 80))
    with pytest.raises(InputError, match="leading zeros"):
        read(table)
    assert read(table, subject="who + 0").subjects == ("7", "12")


def test_a_file_at_the_top_does_not_hide_the_folders(tmp_path):
    for name, part in simulated().groupby("who"):
        folder = tmp_path / ("" if name == "s0" else name)
        folder.mkdir(exist_ok=True)
        part.to_csv(folder / f"{name}.csv", index=False)
    with pytest.raises(InputError, match="more in the folders beneath"):
        read(tmp_path)


def test_numbers_may_restart_in_named_blocks():
    table = simulated().assign(trial=[*range(20)] * 16)
    with pytest.raises(InputError, match="--trial trial_position"):
        read(table)
    assert read(table, trial="trial_position").trial[:80].tolist() == [*range(1, 81)]
    assert "restarts" in str(read(table.assign(block=table.index // 20 % 4)))


def test_paths_give_columns_unless_the_file_has_them(tmp_path):
    for (who, load), part in simulated().groupby(["who", "load"]):
        folder = tmp_path / f"site-x_id-0{who[1]}" / "day1"
        folder.mkdir(parents=True, exist_ok=True)
        part[["ok", "rt"]].assign(site="own").to_csv(folder / f"{load}.csv", index=False)
    trials = read(tmp_path, subject="id", keep="file_name == 'low'")
    assert trials.subjects == ("00", "01", "02", "03")
    assert len(trials) == (simulated()["load"] == "low").sum()
    assert set(trials.table["site"]) == {"own"}


def test_a_bids_tree_is_read_for_one_task_and_without_its_derivatives(tmp_path):
    def write(table, name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        table.drop(columns="who").to_csv(tmp_path / name, sep="\t", index=False)

    for who, part in simulated().groupby("who"):
        write(part, f"sub-{who}/ses-1/beh/sub-{who}_ses-1_task-dots_beh.tsv")
        write(part, f"derivatives/sub-{who}/sub-{who}_task-dots_events.tsv")
    assert len(read(tmp_path, subject="sub")) == 320
    write(simulated(1, seed=1), "sub-s0/ses-1/beh/sub-s0_ses-1_task-words_beh.tsv")
    with pytest.raises(InputError, match="several tasks") as error:
        read(tmp_path, subject="sub")
    assert len(read(str(error.value).split("'")[-2], subject="sub")) == 320


# No response in time


def with_timeouts(limit=800, **logged):
    """Trials slower than `limit` get these cells, or the results of these functions."""
    table, rng = simulated().astype(object), np.random.default_rng(1)
    table["key"] = rng.choice(["f", "j"], len(table))
    table["side"] = table["key"].where(table["ok"] == 1, table["key"].map({"f": "j", "j": "f"}))
    slow = table["rt"] >= limit
    for name, value in logged.items():
        table.loc[slow, name] = value(rng, slow.sum()) if callable(value) else value
    return table, slow.to_numpy(dtype=bool)


def jitter(rng, n):
    return 800 + rng.integers(0, 6, n)


KEYS = {"correct": None, "response": "key", "correct_response": "side"}
TIMEOUTS = {
    "blanks": ({"rt": np.nan, "ok": np.nan}, {}, {}),
    "blanks, scored wrong": ({"rt": np.nan, "ok": 0, "key": np.nan}, {}, {}),
    "blanks beside an undeclared key": (
        {"rt": np.nan, "ok": np.nan, "key": np.nan},
        {},
        {"no_response": "blank"},
    ),
    "a blank right response too": (
        {"rt": np.nan, "key": np.nan, "side": np.nan},
        KEYS,
        {"no_response": "blank"},
    ),
    "a timer's jitter": ({"rt": jitter, "ok": 0}, {}, {}),
    "jitter in simple RT": ({"rt": jitter}, {"correct": None}, {}),
    "jitter and no key": ({"rt": jitter, "key": np.nan}, KEYS, {}),
    "jitter and a stray code": ({"rt": jitter, "key": "x"}, KEYS, {}),
    "a word inside an expression": ({"rt": 799, "ok": "TIMED_OUT"}, {"correct": "ok == 1"}, {}),
    "a word for the RT": ({"rt": "too slow", "ok": 0}, {"rt": "rt * 1"}, {}),
    "an unknown word": ({"rt": "zu langsam", "ok": 0}, {}, {"no_response": "zu langsam"}),
    "zeros": ({"rt": 0, "ok": 0}, {}, {"no_response": 0}),
    "a status code": ({"rt": 799, "ok": 3}, {"correct": "ok == 1"}, {"no_response": 3}),
    "feedback at an early timer": ({"rt": 799, "ok": 0, "feedback": "Too slow"}, {}, {}),
    "a flag at an early timer": ({"rt": 799, "ok": 0, "Timed Out": 1}, {}, {}),
    "PsychoPy's stopped column": ({"rt": np.nan, "key": np.nan, "key.stopped": 9.5}, KEYS, {}),
    "a key code beside a stale RT": (
        {"rt": lambda r, n: r.uniform(400, 700, n), "key": "0"},
        KEYS,
        {"no_response": 0},
    ),
    "a word in another column": ({"rt": np.nan, "ok": np.nan, "feedback": "timeout"}, {}, {}),
}


@pytest.mark.parametrize("form", TIMEOUTS)
def test_timeouts_stop_without_a_deadline_and_are_omissions_with_one(form):
    logged, columns, more = TIMEOUTS[form]
    table, slow = with_timeouts(**logged)
    with pytest.raises(InputError, match="--deadline"):
        read(table, drop_unusable=True, **columns)
    trials = read(table, deadline=800, drop_unusable=True, **columns, **more)
    assert trials.omitted.tolist() == slow.tolist()
    if more:
        with pytest.raises(InputError, match=r"--no-response|piled up"):
            read(table, deadline=800, drop_unusable=True, **columns)


def test_a_code_for_the_rt_does_not_claim_errors_that_share_it():
    table, slow = with_timeouts(rt=-1, ok=0)
    table["ok"] = table["ok"].map({1: 1, 0: -1})
    trials = read(table, correct="ok == 1", deadline=800, no_response=-1)
    assert trials.omitted.tolist() == slow.tolist()


def test_a_code_inside_a_difference_of_times_is_named():
    table, slow = with_timeouts(ok=0)
    table["onset"] = table.index * 3000
    table["press"] = (table["onset"] + table.pop("rt")).mask(slow, 0)
    arguments = {"rt": "press - onset", "deadline": 800, "drop_unusable": True}
    with pytest.raises(InputError, match="--no-response 0"):
        read(table, **arguments)
    assert read(table, no_response=0, **arguments).omitted.tolist() == slow.tolist()


def test_timeouts_with_no_label_to_go_by_are_not_set_aside():
    table, slow = with_timeouts(rt=np.nan, ok=np.nan, key=np.nan)
    table = table[["rt", "ok", "key"]].assign(contrast=np.sqrt(table.index))
    with pytest.raises(InputError, match="may or may not be a trial"):
        read(table, subject=None, deadline=800)
    assert read(table, subject=None, deadline=800, no_response="blank").omitted.sum() == slow.sum()


def test_fixations_that_carry_the_right_response_are_not_omissions():
    table = with_timeouts()[0].assign(task="response")
    logged = pd.concat([table.assign(task="fixation", rt=np.nan, key=np.nan), table])
    with pytest.raises(InputError, match="task == 'response'"):
        read(logged.sort_index(kind="stable"), deadline=5000, **KEYS)


def test_the_go_trials_of_a_stop_signal_task_may_be_kept():
    table = with_timeouts()[0].assign(signal=np.random.default_rng(2).random(320) < 0.25)
    table.loc[table["signal"] & (table["rt"] > 420), ["rt", "key"]] = np.nan
    assert len(read(table, keep="not signal", **KEYS)) == (~table["signal"]).sum()


@pytest.mark.parametrize("by", ["who", "load"])
def test_piles_at_deadlines_that_vary_stop(by):
    table = simulated(trials=150)
    table["limit"] = 650 + 70 * pd.factorize(table[by])[0] + 2000 * (table[by] == "high")
    slow = table["rt"] >= table["limit"]
    table = table.assign(rt=table[["rt", "limit"]].min(axis=1), ok=table["ok"].mask(slow, 0))
    with pytest.raises(InputError, match="--deadline"):
        read(table)
    assert read(table, deadline="limit").omitted.tolist() == slow.tolist()


def test_a_miss_is_an_error_unless_errors_have_another_word():
    table, slow = with_timeouts(rt=790)
    detection = simulated().assign(ok=lambda t: t["ok"].map({1: "hit", 0: "miss"}))
    assert not read(detection, deadline=5000).omitted.any()
    table["ok"] = table["ok"].map({1: "hit", 0: "incorrect"}).mask(slow, "miss")
    assert read(table, deadline=800).omitted.tolist() == slow.tolist()


def z_scores(table, by):
    rt = table.groupby(by)["rt"]
    return (table["rt"] - rt.transform("mean")) / rt.transform("std")


@pytest.mark.parametrize(
    "flag",
    [
        lambda t: z_scores(t, "who").abs() > 2.5,
        lambda t: z_scores(t, ["who", "load"]).abs() > 2,
        lambda t: t.groupby("who")["rt"].rank(ascending=False) <= 4,
        lambda t: (t["rt"] > 900) | (t["ok"] == 0),
        lambda t: (t["rt"] > 900) | (t.index % 80 < 10),
        lambda t: t["rt"] > t["rt"].median(),
    ],
)
def test_a_flag_that_stands_for_trimming_stops(flag):
    table = simulated()
    with pytest.raises(InputError, match="That is trimming"):
        read(table.assign(use=np.where(flag(table), "no", "yes")), keep="use == 'yes'")


def test_a_flag_may_repeat_the_declared_truncation():
    table = simulated().assign(slow=lambda t: t["rt"] > 900)
    assert len(read(table, keep="not slow", truncated=(None, 900))) == (~table["slow"]).sum()


@pytest.mark.parametrize("deadline", [None, 800])
@pytest.mark.parametrize("keep", ["lapse == 0", "notna(key)"])
def test_keep_may_not_leave_out_timeouts(keep, deadline):
    table, slow = with_timeouts(rt=np.nan, key=np.nan)
    with pytest.raises(InputError, match="trimming"):
        read(table.assign(lapse=slow.astype(int)), keep=keep, deadline=deadline, **KEYS)


def test_keep_may_not_leave_out_the_rows_that_a_timer_wrote():
    table, slow = with_timeouts(rt=jitter, ok=0, zone="timer")
    table["zone"] = table["zone"].fillna("keyboard")
    logged = pd.concat([table.assign(zone="fixation", rt=500, ok=0), table]).sort_index(
        kind="stable"
    )
    with pytest.raises(InputError, match="leaves out timeouts"):
        read(logged, keep="zone == 'keyboard'")
    trials = read(logged, keep="zone != 'fixation'", deadline=800)
    assert trials.omitted.tolist() == slow.tolist()


def test_slow_practice_and_catch_trials_may_be_left_out():
    table = simulated()
    position = table.index % 80
    table["kind"] = np.select([position < 5, table.index % 17 == 9], ["practice", "catch"], "test")
    table.loc[position < 5, "rt"] += 2000
    table.loc[table["kind"] == "catch", "rt"] = np.nan
    assert len(read(table, keep="kind == 'test'")) == (table["kind"] == "test").sum()


# Text and numbers


@pytest.mark.parametrize(
    ("separator", "rt", "cells", "expected"),
    [
        (";", "534", ["16.667", "100", "200", "300"], [16.667, 100, 200, 300]),
        ("\t", "0.534", ["8.333", "125", "250", "500"], [8.333, 125, 250, 500]),
        (";", "0,534", ["16,667", "100", "200", "300"], [16.667, 100, 200, 300]),
        (";", "534", ["16,667", "100", "200", "300"], [16.667, 100, 200, 300]),
        (";", "0,534", ["1.500", "750", "1.234,5", "2"], [1500, 750, 1234.5, 2]),
        ("\t", "0.534", ["1,500", "750", "1,234.5", "2"], [1500, 750, 1234.5, 2]),
        ("\t", "0.534", ["1,2", "1,3", "2,3", "1,234"], ["1,2", "1,3", "2,3", "1,234"]),
        ("\t", "534", ["16,667", "100", "200", "300"], ["16,667", "100", "200", "300"]),
        (";", "0,534", ["2,1", "2,10", "2,2", "3"], ["2.1", "2.10", "2.2", "3"]),
    ],
)
def test_a_file_has_one_decimal_mark(separator, rt, cells, expected, tmp_path):
    lines = [["who", "ok", "rt", "x"], *(["a", "1", rt, cell] for cell in cells)]
    trials = read_text("\n".join(map(separator.join, lines)), tmp_path)
    assert trials.table["x"].tolist() == expected
    assert trials.rt.tolist() == [0.534] * 4


def test_each_file_has_its_own_mark_and_digits(tmp_path):
    table = simulated(2).assign(rt=lambda t: t["rt"] / 1000, soa=[16.667, 0.5] * 80)
    table[:80].to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    table[80:].to_csv(tmp_path / "b.csv", index=False, float_format="%.3f")
    trials = read(tmp_path)
    assert trials.table["soa"].tolist() == table["soa"].tolist()
    assert trials.rt.tolist() == table["rt"].tolist()


def test_the_decimal_mark_can_be_declared(tmp_path):
    text = "who;ok;rt\na;1;534\na;1;987\na;0;1.234\n"
    with pytest.raises(InputError, match=r"If it means 1234, give decimal=','"):
        read_text(text, tmp_path)
    assert read_text(text, tmp_path, decimal=",").rt.tolist() == [0.534, 0.987, 1.234]


def test_a_list_in_another_column_multiplies_nothing(tmp_path):
    text = simulated().assign(rt=lambda t: t["rt"].astype(int), soa=16.667, pair="1,2").to_csv()
    with pytest.raises(InputError, match=r"'16\.667' .* is ambiguous"):
        read_text(text, tmp_path)
    assert set(read_text(text, tmp_path, decimal=".").table["soa"]) == {16.667}


def test_a_spreadsheets_own_numbers_are_not_respelled(tmp_path):
    table = pd.DataFrame({"who": "a", "ok": 1, "rt": ["0,5", "0,6"], "soa": [16.667, 33.333]})
    table.to_excel(tmp_path / "a.xlsx", index=False)
    assert read(tmp_path / "a.xlsx").table["soa"].tolist() == [16.667, 33.333]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("shift_jis", ["ア", "ヂ"]), ("cp1251", ["Ѓ", "Ќ"]), ("utf-16-le", ["a", "b"])],
)
def test_other_encodings_stop_until_they_are_named(encoding, words, tmp_path):
    text = simulated().assign(load=words * 160).to_csv(index=False)
    with pytest.raises(InputError, match="--encoding"):
        read_text(text, tmp_path, encoding)
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a.csv", encoding=encoding).table["load"].tolist() == words * 160


def test_a_number_does_not_select_two_labels():
    table = simulated().assign(item=["1.1", "1.10"] * 160)
    with pytest.raises(InputError, match="same number"):
        read(table, keep="item == 1.1")
    assert len(read(table, keep="item == '1.1'")) == 160


@given(st.text("a $`\"'!\\=(&-é", min_size=1, max_size=8))
def test_advice_reaches_a_command_unchanged(value):
    typed = option("keep", value).partition(" (--keep")[2][1:-1]
    assert subprocess.check_output(["sh", "-c", f"printf %s {typed}"]).decode() == value
