"""Seeing that RTs were trimmed, and declaring bounds that are columns or observed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rtstan import InputError
from rtstan.trials import Trials, read_trials, tail_gaps
from rtstan.trials.overview import inferences, overview

BOTH, SLOWEST = ("observed", "observed"), (0, "observed")


def simulated(seed=0, n_subjects=16, n=250):
    """Whole RTs: shifted inverse Gaussians, a third slower in the condition 'hard'."""
    rng = np.random.default_rng(seed)
    subject, hard = np.repeat(np.arange(n_subjects), n), np.arange(n_subjects * n) % 2
    mean = 0.35 * rng.lognormal(0, 0.15, n_subjects)[subject] * (1 + hard / 3)
    rt = 0.25 + rng.wald(mean, 1.4)
    return pd.DataFrame({"id": subject, "level": np.where(hard, "hard", "easy"), "rt": rt.round(6)})


def is_within(table, sds, by="id"):
    rt = table.groupby(by)["rt"]
    return (table["rt"] - rt.transform("mean")).abs() < sds * rt.transform("std")


def trimmed(seed=0):
    table = simulated(seed)
    return table[is_within(table, 2.5)].reset_index(drop=True)


def read(table, **arguments):
    return read_trials(table, subject="id", **arguments)


def on_clock(table, step):
    return table.assign(rt=(table["rt"] / step).round() * step)


@pytest.mark.parametrize("step", [1e-6, 1 / 60, 0.04])
def test_whole_rts_are_seldom_taken_for_trimmed(step):
    found = [read(on_clock(simulated(seed, 8, 150), step)).truncated for seed in range(20)]
    assert sum(bounds is not None for bounds in found) <= 3


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (lambda t: is_within(t, 2), SLOWEST),
        (lambda t: is_within(t, 3), SLOWEST),
        (lambda t: is_within(t, 2.5, ["id", "level"]), SLOWEST),
        (lambda t: t["rt"] < 1.4, SLOWEST),
        (lambda t: t["rt"].between(0.4, 1.4), BOTH),
        (lambda t: t["rt"] > 0.4, ("observed", np.inf)),
    ],
    ids=["2 sd", "3 sd", "by cell", "upper cut-off", "two cut-offs", "lower cut-off"],
)
@pytest.mark.parametrize("step", [1e-6, 1 / 60])
def test_trimming_is_seen(kept, expected, step):
    table = on_clock(simulated(), step)
    assert read(table[kept(table)]).truncated == expected


def test_trimming_by_sd_cuts_both_ends_of_rts_that_are_hardly_skewed():
    table = simulated()
    table["rt"] = 0.25 + np.random.default_rng(0).wald(0.3 + table["id"] / 40, 40)
    assert read(table[is_within(table, 2)]).truncated == BOTH


@given(odds=st.floats(1e-4, 50), n_first=st.integers(3, 40), n_rest=st.integers(5, 2000))
def test_the_probabilities_are_scipys(odds, n_first, n_rest):
    chance = tail_gaps._Gaps(odds, n_first, n_rest).chance()
    assert chance == pytest.approx(stats.betaprime.cdf(odds, n_first, n_rest), 1e-8, 1e-300)
    survival = tail_gaps._gamma_survival(odds * n_rest, n_rest)
    assert survival == pytest.approx(stats.gamma.sf(odds * n_rest, n_rest), 1e-8, 1e-300)


def test_each_subjects_extremes_are_the_bounds_and_no_trial_is_lost():
    table = trimmed().query("rt > 0.4").reset_index(drop=True)
    trials, rt = read(table), table.groupby("id")["rt"]
    assert len(trials) == len(table) and not len(trials.set_aside)
    np.testing.assert_array_equal(trials.bounds, [rt.transform("min"), rt.transform("max")])
    assert set(np.flatnonzero(trials.conditioned)) == {*rt.idxmin(), *rt.idxmax()}
    assert "Truncated (detected)" in str(trials) and "conditional on 32 trials" in str(trials)
    assert "end abruptly" in inferences(trials) and "truncated=False" in inferences(trials)
    assert (overview(trials)["truncated"], overview(trials)["n_conditioned"]) == (list(BOTH), 32)


def test_the_order_of_rows_and_the_unit_change_no_bound():
    table = on_clock(trimmed(), 0.02)
    shuffled = table.sample(frac=1, random_state=1)
    one, other = read(table), read(shuffled.assign(rt=shuffled["rt"] * 1000))
    np.testing.assert_array_equal(one.bounds, other.bounds)


def test_tied_extremes_put_the_bound_inside_their_step_of_the_clock():
    rt = [0.3, 0.32, 0.32, 0.34, 0.36, 0.38, 0.4, 0.4, 0.4]
    trials = read(pd.DataFrame({"id": 1, "rt": rt}), truncated="observed")
    assert (trials.bounds[0][0], trials.bounds[1][0]) == (0.3, 0.405)
    assert trials.rt[trials.conditioned].tolist() == [0.3, 0.4]


def test_declared_bounds_stand_unless_the_rts_end_well_short_of_them():
    table = trimmed()
    assert read(table, truncated=False).truncated is None
    assert not inferences(read(table, truncated=False)).count("abruptly")
    further = read(table, truncated=(0.2, 3))
    assert further.truncated == (0.2, "observed") and "trimmed further" in inferences(further)
    assert further.without_varying_bounds().truncated == (0.2, 3)
    whole = simulated()
    assert "abruptly" not in inferences(read(whole, keep="rt < 1", truncated=(None, 1)))
    mixed = read(whole, truncated=(0.2, "observed"))
    assert (mixed.bounds[0] == 0.2).all() and mixed.conditioned.sum() == 16


def test_timeouts_that_were_dropped_under_the_shorter_of_two_deadlines_are_seen():
    table = simulated()
    table["limit"] = np.where(table["level"] == "easy", 0.7, 5)
    in_time = table["rt"] < table["limit"]
    dropped = read(table[in_time], deadline="limit")
    slowest = dropped.table.groupby("id")["rt"].transform("max")
    np.testing.assert_array_equal(dropped.bounds[1], np.minimum(dropped.deadline, slowest))
    assert read(table, deadline="limit").truncated is None
    assert read(table.assign(limit=table["limit"] + 3), deadline="limit").truncated is None
    assert read(table[is_within(table, 2.5) | ~in_time], deadline="limit").truncated == SLOWEST


def test_uniform_lapses_are_seldom_taken_for_trimming():
    def with_lapses(seed):
        table, rng = simulated(seed), np.random.default_rng(seed)
        is_lapse = rng.random(len(table)) < 0.05
        return table.assign(rt=table["rt"].mask(is_lapse, rng.uniform(0.1, 3, len(table))))

    assert sum(read(with_lapses(seed)).truncated is not None for seed in range(10)) <= 1


def test_a_deadline_explains_an_abrupt_end_only_beside_its_omissions():
    table = simulated()
    assert read(table, deadline=0.9).truncated is None
    for deadline in (0.9, None):
        assert read(table[table["rt"] < 0.9], deadline=deadline).truncated[1] == "observed"
    timed_out = table.assign(rt=table["rt"].where(table["rt"] < 0.9))
    assert read(timed_out, deadline="observed").truncated is None


def test_omissions_beside_trimmed_rts_are_kept_and_given():
    table = trimmed()
    table.loc[::100, "rt"] = np.nan
    trials = read(table, deadline=4)
    assert trials.truncated == SLOWEST and not trials.keeps_omissions
    assert trials.conditioned[trials.omitted].all() and len(trials) == len(table)
    assert "did not inform the fit" in inferences(trials)


def test_go_no_go_says_that_it_cannot_allow_for_trimming():
    table = trimmed().assign(side="go", key="go")
    table.loc[::4, ["side", "key", "rt"]] = "stop", np.nan, np.nan
    task = {"response": "key", "correct_response": "side", "nogo": "stop", "deadline": 4}
    trials = read(table, **task)
    assert trials.truncated is None and "NO ALLOWANCE" in inferences(trials)
    with pytest.raises(InputError, match="upper truncation bound"):
        read(table, **task, truncated="observed")


def test_columns_give_each_cell_its_bounds():
    table = simulated()
    table = table[is_within(table, 2, ["id", "level"])].reset_index(drop=True)
    table["rt"] = (1000 * table["rt"]).round(3)
    cells = table.groupby(["id", "level"])["rt"]
    table = table.assign(least=cells.transform("min"), most=cells.transform("max"))
    trials = read(table.iloc[::-1], truncated=("least", "most")).with_columns([])
    np.testing.assert_allclose(trials.bounds, trials.table[["least", "most"]].T / 1000)
    assert trials.conditioned.sum() == 2 * 16 * 2 and not trials.trimming_was_detected
    assert not read(table, truncated=(None, "most + 1")).conditioned.any()


def test_keep_may_trim_where_the_bounds_allow_for_it():
    table = simulated().assign(least=0.35)
    table["most"] = np.where(table["level"] == "hard", 1.2, 1.0)
    table["inside"] = is_within(table, 2.5)
    trials = read(table, keep="least < rt <= most", truncated=("least", "most"))
    assert len(trials) == len(table.query("least < rt <= most"))
    assert len(read(table, keep="inside", truncated="observed")) == table["inside"].sum()
    assert read(table, keep="rt < 1", truncated="observed").rt.max() < 1
    for keep, truncated in [("inside", None), ("rt < most", "observed"), ("rt < 1", (0, "most"))]:
        with pytest.raises(InputError, match="That is trimming"):
            read(table, keep=keep, truncated=truncated)


@pytest.mark.parametrize(
    ("truncated", "message"),
    [
        (True, "'observed', False, or"),
        ("most", "'observed', False, or"),
        ((0.1, 2, 3), "'observed', False, or"),
        (("most", "most"), "lower < upper"),
        ((None, "mots"), r"no column 'mots' .* truncated=.*'most'"),
        ((None, "most - 9"), "outside the truncation bounds"),
        ((None, "most * 1000"), "data's unit"),
        ((None, "gaps"), "no upper bound"),
    ],
)
def test_bad_bounds_are_refused(truncated, message):
    table = simulated(n_subjects=2).assign(most=10.0, gaps=[np.nan] + [10.0] * 499)
    with pytest.raises(InputError, match=message):
        read(table, truncated=truncated)


def test_subsets_and_saved_trials_keep_their_bounds_and_new_rts_set_new_ones():
    trials = read(trimmed())
    rows = np.arange(0, len(trials), 7)
    part = Trials.from_tables(*trials.take(rows).to_tables())
    np.testing.assert_array_equal(part.bounds, np.array(trials.bounds)[:, rows])
    np.testing.assert_array_equal(part.conditioned, trials.conditioned[rows])
    assert part.truncated == SLOWEST and part.trimming_was_detected
    slower = trials.with_outcomes(2 * trials.rt, trials.response)
    np.testing.assert_allclose(slower.bounds, 2 * np.array(trials.bounds))
    whole = trials.without_varying_bounds()
    assert whole.truncated is None and "abruptly" not in inferences(whole)
