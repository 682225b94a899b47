"""Plans, and simulating from chosen values."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rtstan
from rtstan import LBA, CyclicRace, Decomposition, Diffusion, InputError, Race, plan
from rtstan.models.family.model import FAMILY_MODELS

EMPHASIS = {"emphasis": ["speed", "accuracy"]}
RATE = {"match": {True: 3, False: 1}}
VALUES = {
    "rate": RATE,
    "threshold": {"emphasis": {"speed": 0.9, "accuracy": 1.3}},
    "nondecision": 0.25,
}
MODEL = Race(threshold="emphasis")
SMALL = plan(4, 24, within=EMPHASIS | {"load": [1, 2, 3]})

pytestmark = pytest.mark.filterwarnings("error")


@given(st.integers(3, 12), st.integers(12, 50), st.integers(1, 3))
def test_a_plan_is_balanced_for_each_subject_and_each_group(subjects, trials, responses):
    within = EMPHASIS | {"load": [1, 2]}
    table = plan(
        subjects, trials, within=within, between={"age": [20, 40, 60]}, responses=responses
    )
    table = table.table
    assert len(table) == subjects * trials
    assert not {"rt", "response"} & set(table)
    assert (table.groupby("subject")["age"].nunique() == 1).all()
    assert np.ptp(table.groupby("age")["subject"].nunique()) <= 1
    cells = [table[name] for name in table.columns.drop(["subject", "trial", "age"])]
    for unit in ("subject", "age"):
        counts = pd.crosstab(table[unit], cells).to_numpy()
        assert counts.shape[1] == 4 * responses
        assert np.ptp(counts, axis=1).max() <= 1


def test_simulated_trials_follow_scipys_race():
    trials = MODEL.simulate(plan(1, 40_000, within=EMPHASIS), VALUES, seed=1)
    rng = np.random.default_rng(1)
    for emphasis, b in VALUES["threshold"]["emphasis"].items():
        right, wrong = (stats.invgauss(1 / (b * v), 0, b**2).rvs(20_000, rng) for v in (3, 1))
        expected = np.where(right < wrong, 0.25 + right, -0.25 - wrong)
        signed = np.where(trials.correct, trials.rt, -trials.rt)
        assert stats.ks_2samp(signed[trials.table["emphasis"] == emphasis], expected).pvalue > 0.001


def test_a_diffusions_choices_and_mean_time_are_the_textbook_ones():
    model = Diffusion(drift_sd=0, nondecision_range=0, upper="right")
    design = plan(1, 40_000, responses=["left", "right"], correct=False, unit="ms")
    values = {"drift": 0.8, "boundary": 1.5, "bias": 0.3, "nondecision": 300}
    table = model.simulate(design, values, seed=1).table
    upper = np.expm1(-2 * 0.8 * 0.3 * 1.5) / np.expm1(-2 * 0.8 * 1.5)
    assert (table["response"] == "right").mean() == pytest.approx(upper, abs=0.01)
    assert table["rt"].mean() == pytest.approx(300 + 1000 * 1.5 * (upper - 0.3) / 0.8, abs=8)


@pytest.mark.parametrize("name", FAMILY_MODELS)
def test_every_family_is_simulated_and_a_seed_repeats_it(name, small_trials):
    model = FAMILY_MODELS[name]()
    rough = model.bind(small_trials)
    values = {name: float(np.median(rough.start()[name])) for name in rough.parameters}
    first, again, other = (model.simulate(SMALL, values, seed=seed) for seed in (1, 1, 2))
    assert np.median(first.rt) == pytest.approx(np.median(small_trials.rt), rel=0.4)
    assert (first.rt == again.rt).all()
    assert (first.rt != other.rt).all()
    assert "simulated" in str(first)


@given(st.lists(st.floats(0.5, 5), min_size=4, max_size=4))
def test_with_no_spread_every_trial_has_the_values_given(x):
    rate = {"match": {True: {"load": {1: x[0], 2: x[1], 3: x[2]}}, False: x[3]}}
    model = Race(rate="match * C(load)", threshold="emphasis")
    table = model.simulate(SMALL, VALUES | {"rate": rate}, spread=0, seed=1).table
    expected = np.where(table["correct_response"] == "1", np.take(x, table["load"] - 1), x[3])
    assert table["true_rate_1"].to_numpy() == pytest.approx(expected)
    assert table["true_threshold"].to_numpy() == pytest.approx(
        np.where(table["emphasis"] == "speed", 0.9, 1.3)
    )


def test_a_covariate_takes_two_values_and_an_additive_formula_fills_in_the_rest():
    design = plan(3, 4, within=EMPHASIS, between={"age": [20, 45, 70]})
    threshold = {"emphasis": {"speed": {"age": {20: 1, 120: 4}}, "accuracy": {"age": {20: 1.5}}}}
    model = Race(threshold="emphasis + age")
    table = model.simulate(design, VALUES | {"threshold": threshold}, spread=0).table
    expected = 2 ** ((table["age"] - 20) / 50) * np.where(table["emphasis"] == "speed", 1, 1.5)
    assert table["true_threshold"].to_numpy() == pytest.approx(expected.to_numpy())


def test_the_spread_is_that_of_subjects_levels_and_of_their_differences():
    spread = {"threshold": 0.3, "sd(subject) nondecision: Intercept": 0.05}
    table = MODEL.simulate(plan(4000, 4, within=EMPHASIS), VALUES, spread=spread, seed=1).table
    logs = np.log(table.filter(like="true_")).groupby([table["emphasis"], table["subject"]]).first()
    speed, accuracy = logs.loc["speed"], logs.loc["accuracy"]
    level, difference = (accuracy + speed) / 2, accuracy - speed
    assert level.std().to_numpy() == pytest.approx([0.15, 0.15, 0.3, 0.05], rel=0.04)
    assert difference["true_threshold"].std() == pytest.approx(0.3, rel=0.04)
    medians = np.exp(accuracy.median()).to_numpy()
    assert medians == pytest.approx([3, 1, 1.3, 0.25], rel=0.025)


def test_three_levels_vary_alike_and_items_are_shared_by_subjects():
    values = VALUES | {"threshold": 1}
    design = plan(4000, 6, within={"level": list("abc")})
    table = Race(threshold="level").simulate(design, values, seed=1).table
    logs = np.log(table.pivot_table("true_threshold", "subject", "level"))
    assert logs.sub(logs.mean(axis=1), axis=0).std().to_numpy() == pytest.approx(0.075, rel=0.04)

    design, spread = plan(2, 4000, within={"item": range(2000)}), {"threshold": 0}
    spread["sd(item) threshold: Intercept"] = 0.2
    model = Race(threshold="1 + (1 | item)")
    table = model.simulate(design, values, spread=spread, seed=1).table
    logs = np.log(table.pivot_table("true_threshold", "item", "subject"))
    assert logs[1].to_numpy() == pytest.approx(logs[2].to_numpy())
    assert logs[1].std() == pytest.approx(0.2, rel=0.06)


def test_contaminants_are_absent_unless_given():
    design = plan(1, 20_000, within=EMPHASIS, deadline=30)
    assert MODEL.simulate(design, VALUES, seed=1).rt.min() > 0.25
    shares = {"fast_share": 0.1, "omission_share": 0.05, "slow_share": 0.2, "slow_accuracy": 1}
    trials = MODEL.simulate(design, VALUES | shares, seed=1)
    lapse, guess = stats.lognorm(1.5), stats.lognorm(0.8, scale=0.1)
    early = 0.1 * guess.cdf(0.25) + 0.2 * lapse.cdf(0.25)
    assert (trials.rt < 0.25).mean() == pytest.approx(early, abs=0.008)
    assert trials.omitted.mean() == pytest.approx(0.05 + 0.2 * lapse.sf(30), abs=0.005)
    assert trials.correct[trials.rt > 5].all()


@pytest.mark.parametrize(
    "arguments",
    [
        {"unit": "ms", "deadline": 700},
        {"responses": ["up", "down", "left"]},
        {"responses": ["go", "nogo"], "nogo": "nogo", "deadline": 1},
        {"correct": False},
        {"responses": 1},
    ],
)
def test_simulated_trials_are_as_the_reader_gives_them(arguments):
    design = plan(3, 60, within=EMPHASIS, **arguments)
    values = VALUES | {"nondecision": 250 if design.unit == "ms" else 0.25}
    trials = MODEL.simulate(design, values | {"rate": RATE if design.correct else 2}, seed=1)
    read = rtstan.read_trials(trials.table, **trials.arguments)
    for name in (field.name for field in dataclasses.fields(read)):
        if name not in ("table", "set_aside", "notes", "column_notes", "declared_columns"):
            np.testing.assert_equal(getattr(trials, name), getattr(read, name), name)
    assert set(trials.declared_columns) == set(read.declared_columns)


def test_the_time_scale_follows_the_values():
    slow = {"rate": {"match": {True: 1, False: 0.3}}, "nondecision": 1}
    trials = Race(threshold=6).simulate(plan(5, 100), slow, seed=1)
    assert trials.time_scale == rtstan.read_trials(trials.table, subject="subject").time_scale == 8


def test_real_trials_lend_their_design_and_nothing_of_their_rts(small_trials):
    table, columns = small_trials.table, {"response": "response", "correct_response": "stimulus"}
    simulated = [
        MODEL.simulate(
            rtstan.read_trials(each, subject="subject", truncated="observed", unit="s", **columns),
            VALUES,
            seed=1,
        )
        for each in (table, table.assign(rt=10 * table["rt"]))
    ]
    assert (simulated[0].rt == simulated[1].rt).all()
    assert [(each.time_scale, each.truncated) for each in simulated] == [(1, None)] * 2
    assert simulated[0].table[["subject", "emphasis"]].equals(table[["subject", "emphasis"]])
    declared = rtstan.read_trials(table, subject="subject", truncated=(0.22, 5), **columns)
    assert MODEL.simulate(declared, VALUES | {"nondecision": 0.1}, seed=1).rt.min() >= 0.22


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subjects": 0}, "subjects must be a whole number"),
        ({"trials": 3, "within": EMPHASIS}, "too few to fill the 4 combinations"),
        ({"subjects": 1, "between": EMPHASIS}, "too few to fill the 2 combinations"),
        ({"within": ["speed"]}, "as a dict of levels"),
        ({"within": {"a": "xy"}}, "needs a list of 2 or more"),
        ({"within": {"a": [1, 1.0]}}, "different labels"),
        ({"within": {"a": [1, None, 2]}}, "different labels"),
        ({"within": {"rt": [1, 2]}}, "has its own 'rt'"),
        ({"within": EMPHASIS, "between": EMPHASIS}, "both within and between"),
        ({"responses": 0}, "responses must be a whole number"),
        ({"responses": 10**9}, "at most 100 responses"),
        ({"deadline": "observed"}, "deadline is a time"),
        ({"deadline": 1, "nogo": "stop"}, "one of two or more responses"),
        ({"nogo": "1"}, "deadline="),
        ({"unit": "min"}, "'s' or 'ms'"),
    ],
)
def test_a_bad_plan_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        plan(**{"subjects": 4, "trials": 20} | arguments)


CROSSED = {"speed": {"load": {1: 1, 3: 2}}, "accuracy": {"load": {1: 1, 3: 3}}}


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (MODEL, {"treshold": 1}, "Did you mean 'threshold'"),
        (Race(threshold="emphasis", nondecision_range="1"), {}, "value for nondecision_range"),
        (Race(threshold=1), {}, "fixes threshold at 1"),
        (Race(), {}, "threshold does not depend on 'emphasis'"),
        (MODEL, {"threshold": {"emphasis": {"speed": 1}}}, "settle it at emphasis = accuracy"),
        (MODEL, {"threshold": {"emphasis": {"sped": 1}}}, "Did you mean 'speed'"),
        (MODEL, {"threshold": {"speed": 1, "accuracy": 2}}, "levels of one predictor"),
        (Race(threshold="load"), {"threshold": {"load": {2: 1}}}, "two values of a covariate"),
        (Race(threshold="emphasis + load"), {"threshold": {"emphasis": CROSSED}}, "interaction"),
        (MODEL, {"threshold": -1}, "must be above 0"),
        (MODEL, {"threshold": "1"}, "takes a number"),
        (MODEL, {"threshold": np.nan}, "takes a number"),
        (MODEL, {"nondecision": 250}, "unit of the RTs, which is s"),
        (MODEL, {"nondecision": 0}, "fix it in the model: nondecision=0"),
        (MODEL, {"fast_share": 5}, "proportion"),
        (MODEL, {"fast_share": 0.5, "slow_share": 0.5}, "less than 1"),
        (MODEL.replace(contaminants=None), {"fast_share": 0.1}, "has no 'fast_share'"),
        (MODEL.replace(contaminants="uniform"), {"slow_share": 0.1}, "end at the deadline"),
        (MODEL.replace(contaminants="two-stage"), {"slow_share": 0.1}, "values of a and b"),
        (CyclicRace("emphasis"), {}, "simulate_cyclic"),
        (Decomposition(), {}, "with no plan"),
    ],
)
def test_bad_values_are_refused(model, changes, message):
    with pytest.raises(InputError, match=message):
        model.simulate(SMALL, VALUES | changes)


def test_an_lbas_values_must_keep_its_scale():
    values = {"rate": RATE, "threshold": 0.6, "start_range": 0.4, "nondecision": 0.2}
    sds = {"match": {True: 0.7, False: 1}}
    table = LBA().simulate(SMALL, values | {"rate_sd": sds}, spread=0).table
    expected = np.where(table["correct_response"] == "1", 0.7, 1)
    assert table["true_rate_sd_1"].to_numpy() == pytest.approx(expected)
    with pytest.raises(InputError, match="is 1 for a mismatching accumulator"):
        LBA().simulate(SMALL, values | {"rate_sd": 0.7})
    unidentified = LBA("match * emphasis", "emphasis", "emphasis", "match * emphasis")
    with pytest.raises(InputError, match="not identified"):
        unidentified.simulate(SMALL, values | {"rate_sd": 1})


def test_other_bad_arguments_are_refused():
    in_ms, early = (dataclasses.replace(SMALL, **x) for x in ({"unit": "ms"}, {"deadline": 0.2}))
    wide = {"drift": 1, "boundary": 1, "bias": 0.2, "start_range": 0.5, "nondecision": 0.2}
    diffusion = Diffusion(drift_sd=0, start_range="1", nondecision_range=0)
    calls = {
        "which is ms": lambda: MODEL.simulate(in_ms, VALUES),
        "no response before the deadline": lambda: MODEL.simulate(early, VALUES),
        "not a DataFrame": lambda: MODEL.simulate(SMALL.table, VALUES),
        "as a dict by parameter": lambda: MODEL.simulate(SMALL, [1, 2]),
        "cannot be -1": lambda: MODEL.simulate(SMALL, VALUES, spread=-1),
        "Did you mean 'rate'": lambda: MODEL.simulate(SMALL, VALUES, spread={"rat": 1}),
        "at most 0.4, not 0.5": lambda: diffusion.simulate(SMALL, wide),
        "has no outcomes.*model.simulate": lambda: MODEL.fit(SMALL),
    }
    for message, call in calls.items():
        with pytest.raises(InputError, match=message):
            call()
