"""The reader's time scale, and reading tasks from saccades to 20 s decisions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtstan import InputError
from rtstan.cli import main
from rtstan.trials import Trials, read_trials
from rtstan.trials.overview import by_subject, check_text, overview
from rtstan.trials.time_scale import find_time_scale


def task(median, n=200, seed=0):
    """Four subjects' log-normal RTs, whose upper quartile is about 1.22 times their median."""
    rt = median * np.random.default_rng(seed).lognormal(0, 0.3, 4 * n)
    return pd.DataFrame({"id": np.repeat(list("abcd"), n), "rt": rt})


def read(table, **arguments):
    return read_trials(table, subject="id", **arguments)


@pytest.mark.parametrize(
    ("quartile", "expected"),
    [
        (0.15, 0.25),
        (0.39, 0.5),
        (0.41, 1),
        (1.59, 1),
        (1.61, 2),
        (4.4, 4),
        (4.6, 8),
        (9, 8),
        (19, 32),
        (np.nan, 1),
    ],
)
def test_the_rule_is_the_documented_one(quartile, expected):
    rt = quartile * np.array([0.5, 0.6, 0.7, 1, 9])
    assert find_time_scale(rt, np.zeros(5, dtype=int)) == expected


@settings(max_examples=12)
@given(median=st.floats(0.12, 25), seed=st.integers(0, 99))
def test_any_task_is_read_alike_in_either_unit_and_order(median, seed):
    table = task(median, 50, seed)
    seconds = read(table, unit="s")
    shuffled = table.sample(frac=1, random_state=seed)
    ms = read(shuffled.assign(rt=1000 * shuffled["rt"]), unit="ms")
    assert seconds.time_scale == ms.time_scale
    assert np.log2(ms.time_scale) % 1 == 0
    assert 0.4 <= table.groupby("id")["rt"].quantile(0.75).median() / ms.time_scale <= 1.6


def test_guesses_lapses_and_one_slow_subject_leave_it_alone():
    table = task(6)
    rng = np.random.default_rng(1)
    chance = rng.random(len(table))
    rt = table["rt"].mask(chance < 0.5, rng.uniform(0.1, 0.4, len(table)))
    rt = rt.mask(chance > 0.97, 6 * rt).mask(table["id"] == "a", 4 * rt)
    assert read(table.assign(rt=rt), unit="s").time_scale == read(table).time_scale == 8


def test_subsets_other_outcomes_and_saving_keep_it():
    trials = read(task(6))
    fast = trials.with_outcomes(trials.rt / 16, trials.response)
    copies = [
        fast,
        fast.take(range(20)),
        fast.with_columns(()),
        Trials.from_tables(*fast.to_tables()),
    ]
    assert [each.time_scale for each in copies] == [8] * 4


@pytest.mark.parametrize("given", [1, 0.5, 3, 128])
def test_it_can_be_given(given):
    assert read(task(6), time_scale=given).time_scale == given


@pytest.mark.parametrize("given", [0, -8, 8000, 0.25, np.nan, np.inf, "8", True])
def test_an_implausible_one_is_refused(given):
    with pytest.raises(InputError, match="These suggest 8, not"):
        read(task(6), time_scale=given)


def test_the_command_line_shows_and_takes_it(tmp_path, capsys):
    task(6).to_csv(tmp_path / "slow.csv", index=False)
    for more, expected in ([], "Time scale: 8"), (["--time-scale", "4"], "Time scale: 4"):
        assert main(["check", str(tmp_path / "slow.csv"), "--subject", "id", *more]) == 0
        assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("median", "guess", "limit"), [(0.15, 0.04, 75), (0.5, 0.1, 150), (6, 0.7, 1200)]
)
def test_very_fast_marks_the_guesser_alone(median, guess, limit):
    table = task(median)
    table.loc[:39, "rt"] = guess * np.linspace(0.7, 1.3, 40)
    trials = read(table)
    assert overview(trials)["flagged_subjects"] == {"a": "many very fast"}
    assert by_subject(trials)["very_fast"].tolist() == pytest.approx([0.2, 0, 0, 0], abs=0.02)
    assert f"very fast is under {limit} ms" in check_text(trials)


@pytest.mark.parametrize("median", [0.13, 0.5, 5, 22])
def test_the_unit_is_inferred(median):
    table = task(median)
    assert read(table).unit == "s"
    assert read(table.assign(rt=(1000 * table["rt"]).round())).unit == "ms"


def test_a_count_of_frames_is_not_taken_for_seconds():
    with pytest.raises(InputError, match="Cannot tell the unit"):
        read(task(25).round())


@pytest.mark.parametrize("median", [0.09, 0.5, 22])
@pytest.mark.parametrize("rows", [slice(0, 200), slice(0, None, 3)], ids=["subject", "scattered"])
def test_mixed_units_are_refused(median, rows):
    table = task(median)
    table.iloc[rows, 1] *= 1000
    with pytest.raises(InputError, match=r"seconds.*milliseconds"):
        read(table, unit="s")


def test_a_slow_task_may_be_trimmed_at_100_ms_but_not_in_the_wrong_unit():
    table = task(22)
    assert read(table, truncated=(0.1, 200)).truncated == (0.1, 200)
    with pytest.raises(InputError, match="Give it in the data's unit"):
        read(table.assign(rt=1000 * table["rt"]), truncated=(2, None))


@pytest.mark.parametrize(("median", "step"), [(5, 0.25), (20, 0.5), (20, 1)])
def test_a_slow_task_s_coarse_clock_is_no_pile_but_its_timeouts_are(median, step):
    table = task(median, 1000)
    table["rt"] = (table["rt"] / step).round() * step
    assert len(read(table, unit="s")) == len(table)
    with pytest.raises(InputError, match="piled up"):
        read(table.assign(rt=table["rt"].clip(upper=1.6 * median)), unit="s")
