"""The population's columns, against matrices built by hand on every trial."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import matrix_rank
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

from rtstan.design.levels import levels_of


def by_trial(design, trials, parameter="rate"):
    """Each coefficient's column, as trials by accumulators."""
    cells = design.cells(trials)[parameter]
    values = (cells.matrix @ design.population[design.columns[parameter]])[cells.index]
    own = design.coefficients.query("parameter == @parameter")
    return {name.partition(": ")[2]: values[..., k] for k, name in own["name"].items()}


def column(values):
    return np.asarray(values, dtype=float)[:, None]


@given(st.integers(0, 999))
def test_columns_equal_a_naive_construction(build, make_table, seed):
    table = make_table(seed=seed)
    design, trials = build(
        "match * cond + C(level) + matches(word) + accumulator + log(x) * group"
        " + harmonic(trial, periods=[8]) + bs(trial, df=4)",
        table=table,
    )
    labels = np.array(["blue", "green", "red"])
    match = (table["ink"].to_numpy(str)[:, None] == labels) - 0.5
    neutral = column(table["cond"] == "neutral") - column(table["cond"] == "accuracy")
    speed = column(table["cond"] == "speed") - column(table["cond"] == "accuracy")
    log_x = column(np.log(table["x"]) - np.log(table["x"]).mean())
    young = 2 * column(table["group"] == "young") - 1
    t = table["position"].to_numpy()
    spline = BSpline([1] * 4 + [36.5] + [72] * 4, np.eye(5), 3)(t)
    spline -= spline.mean(axis=0)
    expected = {
        "Intercept": 1,
        "match": match,
        "cond[neutral]": neutral,
        "cond[speed]": speed,
        "C(level)[2]": column(table["level"] == 2) - column(table["level"] == 1),
        "C(level)[10]": column(table["level"] == 10) - column(table["level"] == 1),
        "matches(word)": (table["word"].to_numpy(str)[:, None] == labels) - 0.5,
        "accumulator[green]": [-1, 1, 0],
        "accumulator[red]": [-1, 0, 1],
        "log(x)": log_x,
        "group[young]": young,
        "harmonic(trial, periods=[8])[cos 8]": column(np.cos(2 * np.pi * t / 8)),
        "harmonic(trial, periods=[8])[sin 8]": column(np.sin(2 * np.pi * t / 8)),
        **{f"bs(trial, df=4)[{k}]": column(spline[:, k]) for k in range(1, 5)},
        "match:cond[neutral]": match * neutral,
        "match:cond[speed]": match * speed,
        "log(x):group[young]": log_x * young,
    }
    found = by_trial(design, trials)
    assert list(found) == list(expected)
    for name, values in expected.items():
        assert_allclose(found[name], np.broadcast_to(values, match.shape), atol=1e-12, err_msg=name)


terms = st.lists(st.sampled_from(["cond", "hard", "group", "x"]), min_size=1, unique=True)


@given(st.lists(terms.map(":".join), min_size=1, max_size=4), st.sampled_from(["1", "0 + cond"]))
def test_any_terms_span_what_indicators_for_every_level_span(build, make_table, terms, start):
    table, source = make_table(), " + ".join([start, *terms])
    found = np.column_stack([x[:, 0] for x in by_trial(*build(source)).values()])
    plain = table.assign(x=table["x"] - table["x"].mean(), hard=table["hard"].astype(str))
    full = np.asarray(formulaic.model_matrix(source, plain, ensure_full_rank=False))
    assert found.shape[1] == matrix_rank(found) == matrix_rank(full)
    assert matrix_rank(np.hstack([found, full])) == found.shape[1]


def test_cell_means(build, table):
    found = by_trial(*build("0 + cond:hard"))
    assert len(found) == 6
    expected = (table["cond"] == "speed") & ~table["hard"]
    assert_array_equal(found["cond[speed]:hard[False]"][:, 0], expected)


def test_accuracy_data_match_the_first_accumulator(build):
    assert (by_trial(*build("match", kind="accuracy"))["match"] == [0.5, -0.5]).all()


def test_expressions(build, table):
    table = table.rename(columns={"x": "key.x", "level": "set size"})
    found = by_trial(*build("I(key.x > 5) + scale(key.x) + I(`set size`**2)", table=table))
    x, square = table["key.x"].to_numpy(), table["set size"].to_numpy() ** 2
    assert_array_equal(found["I(key.x > 5)[True]"][:, 0], np.where(x > 5, 1, -1))
    assert_allclose(found["scale(key.x)"][:, 0], (x - x.mean()) / x.std())
    assert_allclose(found["I(set size ** 2)"][:, 0], square - square.mean())


def test_matches_compares_numbers_with_labels(build, table):
    codes = {"blue": 1, "green": 2, "red": 3, "XXX": 9}
    coded = table.assign(ink=table["ink"].map(codes), word=table["word"].map(codes).astype(float))
    expected = by_trial(*build("matches(word)"))["matches(word)"]
    for variant in coded, table.assign(word=table["word"].str.upper()):
        found = by_trial(*build("matches(word)", table=variant))
        assert_array_equal(found["matches(word)"], expected)


def test_levels_are_in_natural_order():
    assert levels_of(pd.Series(["s10", "B", "s2", "a", "007"])) == ("007", "a", "B", "s2", "s10")
    assert levels_of(pd.Series([10.0, -1, 0.5, -3, 2.0])) == ("-3", "-1", "0.5", "2", "10")


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_a_factors_storage_does_not_matter(build, table, dtype):
    found = by_trial(*build("cond", table=table.astype({"cond": dtype})))
    assert_array_equal(found["cond[speed]"], by_trial(*build("cond"))["cond[speed]"])


@given(st.integers(0, 999))
def test_row_order_does_not_matter(build, make_table, seed):
    formulas = "match * cond + x + (1 | item)", "bs(trial, df=4) + age"
    table = make_table()
    order = np.random.default_rng(seed).permutation(len(table))
    (a, trials), (b, shuffled) = build(*formulas), build(*formulas, table=table.iloc[order])
    pd.testing.assert_frame_equal(a.coefficients, b.coefficients, check_exact=True)
    for one, other in zip(a.cells(trials).values(), b.cells(shuffled).values(), strict=True):
        assert_array_equal(one.matrix, other.matrix)
        assert_array_equal(one.item, other.item)
        assert_array_equal(one.index[order], other.index)


@given(st.floats(1e-6, 1e6), st.floats(-1e4, 1e4))
def test_priors_ignore_a_covariates_scale_and_origin(build, make_table, unit, origin):
    def prior_columns(table):
        design, trials = build("match * x * hard + bs(age, df=3)", table=table)
        columns = np.stack(list(by_trial(design, trials).values()), axis=-1)
        return columns * design.coefficients["scale"].to_numpy()[: columns.shape[-1]]

    table = make_table()
    moved = table.assign(x=unit * (table["x"] + origin), age=unit * (table["age"] + origin))
    assert_allclose(prior_columns(moved), prior_columns(table), atol=1e-8)


def test_coefficient_table(build, table):
    design, _ = build("group * x", "bs(trial, df=3)")
    rows = design.coefficients.set_index("name")
    described = rows[["parameter", "term", "between", "basis"]].apply(tuple, axis=1)
    assert described["rate: x"] == ("rate", "x", False, False)
    assert described["rate: group[young]:x"] == ("rate", "group:x", True, False)
    assert described["threshold: bs(trial, df=3)[2]"] == ("threshold", "bs(trial, df=3)", 0, 1)
    assert rows["scale"]["rate: x"] == pytest.approx(1 / table["x"].std(ddof=0))
    assert rows["scale"]["rate: group[young]"] == 1
