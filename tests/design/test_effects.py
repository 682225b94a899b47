"""What varies by subject, session and item."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rtstan.design import Design
from rtstan.errors import InputError
from rtstan.families import get_family
from rtstan.trials import read_trials


def predictor(design, trials, parameter, u, w=None):
    """The linear predictor's group-level part, as trials by accumulators."""
    cells = design.cells(trials)[parameter]
    theta = (u @ design.subject.T)[:, design.columns[parameter]]
    values = (cells.matrix * theta[cells.subject]).sum(axis=1)
    if cells.item is not None:
        values += (cells.item_matrix * w[cells.item]).sum(axis=1)
    return values[cells.index]


def draw_effects(design, trials):
    """Random subject effects, and each by name on every trial."""
    u = np.random.default_rng(1).normal(size=(len(trials.subjects), len(design.effects)))
    return u, {name: u[trials.subject, k] for k, name in enumerate(design.effects["name"])}


@pytest.mark.parametrize(
    ("source", "varying"),
    [
        ("hard + x", ["Intercept", "hard[True]", "x"]),
        ("hard * group + age", ["Intercept", "hard[True]"]),
        ("group / hard", ["Intercept", "hard[True]"]),
        ("0 + group", ["Intercept"]),
        ("0 + hard + group", ["hard[False]", "hard[True]"]),
        ("0 + group:hard", ["hard[False]", "hard[True]"]),
        ("bs(age, df=3)", ["Intercept"]),
        ("hard + x + (1 | subject)", ["Intercept"]),
        ("hard + x + (0 + x | id)", ["x"]),
        ("1 + (hard | subject)", ["Intercept", "hard[True]"]),
        ("x + (x || subject) + (1 | subject)", ["Intercept", "x"]),
        ("hard + (0 | subject)", []),
        ("hard + (1 | item)", ["Intercept", "hard[True]"]),
        ("match + (match || subject)", ["Intercept", "match"]),
        ("C(day) + hard + (1 | subject:day)", ["Intercept", "hard[True]"]),
        ("C(day) * hard + (1 | subject:day)", ["Intercept", "hard[True]", "C(day)[2]:hard[True]"]),
        ("day * hard + (hard | subject:day)", ["Intercept", "hard[True]"]),
    ],
)
def test_what_varies_by_subject(build, source, varying):
    effects = build(source)[0].effects.query("parameter == 'rate' and group == 'subject'")
    assert list(effects["name"]) == [f"rate: {name}" for name in varying]


def test_order_and_shared_sds(build):
    design, _ = build("bs(trial, df=3) + hard", "x + (x || subject)", "1 + (1 | subject:day)")
    sd_of = dict(zip(design.effects["name"], design.sds["name"][design.effects["sd"]], strict=True))
    assert design.n_correlated == 3
    assert list(sd_of.items()) == [
        ("rate: Intercept", "sd(subject) rate: Intercept"),
        ("rate: hard[True]", "sd(subject) rate: hard[True]"),
        ("nondecision: Intercept", "sd(subject) nondecision: Intercept"),
        *((f"rate: bs(trial, df=3)[{k}]", "sd(subject) rate: bs(trial, df=3)") for k in (1, 2, 3)),
        ("threshold: Intercept", "sd(subject) threshold: Intercept"),
        ("threshold: x", "sd(subject) threshold: x"),
        ("nondecision: Intercept (subject:day 1)", "sd(subject:day) nondecision: Intercept"),
        ("nondecision: Intercept (subject:day 2)", "sd(subject:day) nondecision: Intercept"),
    ]


def test_each_side_of_match_has_its_own_effects(build, table):
    design, trials = build("match * hard + x")
    u, effect = draw_effects(design, trials)
    hard, x = np.where(table["hard"], 1, -1), (table["x"] - table["x"].mean()).to_numpy()
    match, mismatch = (
        effect[f"rate[{side}]: Intercept"]
        + effect[f"rate[{side}]: hard[True]"] * hard
        + effect["rate: x"] * x
        for side in ("match", "mismatch")
    )
    is_right = trials.correct_response[:, None] == np.arange(3)
    expected = np.where(is_right, match[:, None], mismatch[:, None])
    assert_allclose(predictor(design, trials, "rate", u), expected)


def test_a_column_that_only_subjects_have(build, table):
    design, trials = build("match", "0 + group + (hard | subject)")
    u, effect = draw_effects(design, trials)
    hard = np.where(table["hard"], 1, -1)
    expected = effect["threshold: Intercept"] + effect["threshold: hard[True]"] * hard
    assert design.columns == {
        "rate": slice(0, 2),
        "threshold": slice(2, 6),
        "nondecision": slice(6, 7),
    }
    assert_array_equal(design.population.sum(axis=1), [1, 1, 1, 1, 0, 0, 1])
    assert_allclose(predictor(design, trials, "threshold", u)[:, 0], expected)


def test_nested_effects(build, table):
    table.loc[table["id"] == "s2", "day"] = 7
    table.loc[(table["id"] == "s3") & (table["position"] > 60), "day"] = 10
    design, trials = build("1 + (hard || id:day)", "1 + (1 | day:subject)", table=table)
    second = design.second
    assert (second.nested, second.n_slots, second.n_correlated) == (True, 3, 1)
    assert second.levels[2:6] == (("s2", "7", 0), ("s3", "1", 0), ("s3", "2", 1), ("s3", "10", 2))
    assert list(second.effects["name"]) == [
        "threshold: Intercept",
        "rate: Intercept",
        "rate: hard[True]",
    ]
    u, _ = draw_effects(design, trials)
    slot = table["day"].map({1: 0, 2: 1, 7: 0, 10: 2}).to_numpy()
    own, nested = u[trials.subject, :3], u[:, 3:].reshape(4, 3, 3)[trials.subject, slot]
    rate = own[:, 0] + nested[:, 1] + nested[:, 2] * np.where(table["hard"], 1, -1)
    assert_allclose(predictor(design, trials, "rate", u)[:, 0], rate)
    assert_allclose(predictor(design, trials, "threshold", u)[:, 0], own[:, 1] + nested[:, 0])
    assert design.cells(trials)["rate"].item is None


def test_crossed_effects(build, table):
    design, trials = build("match + (match | item)", "1", "1 + (1 | item)")
    second = design.second
    assert (second.nested, second.n_slots, second.n_correlated) == (False, 0, 3)
    assert second.levels == tuple(f"w{k}" for k in range(1, 16))
    assert "cor(item)" in design.default_priors()
    u, w = np.zeros((4, len(design.effects))), np.random.default_rng(2).normal(size=(15, 3))
    own = w[table["item"].str[1:].astype(int) - 1]
    match = (trials.correct_response[:, None] == np.arange(3)) - 0.5
    assert_allclose(predictor(design, trials, "rate", u, w), own[:, :1] + own[:, 1:2] * match)
    assert_allclose(predictor(design, trials, "nondecision", u, w)[:, 0], own[:, 2])
    assert design.cells(trials)["threshold"].item is None


def test_nesting_is_found_in_the_data(build, table):
    table["visit"] = table["id"] + "-" + table["day"].astype(str)
    second = build("1 + (1 | visit)", table=table)[0].second
    assert second.levels[:2] == (("s1", "s1-1", 0), ("s1", "s1-2", 1))


def test_many_nested_levels_are_held_as_items(build):
    design, trials = build("1 + (1 | subject:item)")
    assert not design.second.nested
    assert len(design.effects) == 3
    cells = design.cells(trials)["rate"]
    found = np.array(design.second.levels)[cells.item[cells.index[:, 0]]]
    assert_array_equal(found, trials.table["id"] + ":" + trials.table["item"])


def test_one_subject(build, make_table):
    table = make_table(n_subjects=1)
    design, _ = build("match + (match | subject)", "bs(trial, df=4)", table=table)
    assert design.subject.shape == (8, 0)
    assert design.effects.empty and design.sds.empty
    assert not design.coefficients["between"].any()
    assert list(design.default_priors()) == list(design.coefficients["name"])
    nested, _ = build("match + (1 | subject:day)", table=table)
    assert (len(nested.effects), nested.n_correlated) == (2, 0)


def test_describe(build, table):
    table["match"] = table["hard"]
    text = build("match * group + (1 | item)", "level + (0 | subject)", table=table)[0].describe()
    for line in (
        "rate ~ 1 + match + group + match:group + (1 + match | subject) + (1 | item)",
        "threshold ~ 1 + level + (0 | subject)",
        "group: factor with 2 levels (old, young); between subjects",
        f"3 values (C() makes a factor), centred at {table['level'].mean():.6g}; within subjects",
        "subject (4 levels): 3 effects each, all correlated",
        "not your column 'match'",
    ):
        assert line in text


def test_with_the_readers_trials(table):
    table["resp"] = np.where(table["hard"], np.roll(table["ink"], 1), table["ink"])
    trials = read_trials(
        table, subject=["group", "id"], rt="rt", response="resp", correct_response="ink"
    )
    formulas = {"rate": "match * ink + (1 | id:group)", "threshold": "group", "nondecision": "1"}
    design = Design.build(get_family("race").parameters, formulas, trials)
    assert design.second is None
    assert list(design.effects["name"]) == [f"{name}: Intercept" for name in formulas]
    with pytest.raises(InputError, match="outcome"):
        Design.build(get_family("race").parameters, formulas | {"threshold": "resp"}, trials)
