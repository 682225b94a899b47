import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rtstan.design import grid
from rtstan.errors import InputError


def population(design):
    return design.grid("rate")[0].query("subject == -1")


def test_factors_and_their_rows(build):
    design, _ = build("match + group + (1 | subject:day)")
    frame, matrix = design.grid("rate")
    assert design.predictors == {"rate": ("match", "group"), "threshold": (), "nondecision": ()}
    assert list(frame.itertuples(index=False, name=None))[:8] == [
        (-1, False, "old"),
        (-1, False, "young"),
        (-1, True, "old"),
        (-1, True, "young"),
        (0, False, "young"),
        (0, True, "young"),
        (1, False, "old"),
        (1, True, "old"),
    ]
    assert frame["match"].dtype == bool
    assert_array_equal(matrix[:3], [[1, -0.5, -1, 0, 0], [1, -0.5, 1, 0, 0], [1, 0.5, -1, 0, 0]])


def test_no_predictors(build):
    frame, matrix = build()[0].grid("threshold")
    assert frame.to_dict("list") == {"subject": [-1, 0, 1, 2, 3]}
    assert_array_equal(matrix, np.ones((5, 1)))


def test_combinations_are_those_that_anyone_met(build, table, monkeypatch):
    absent = (table["cond"] == "speed") & (table["hard"] | (table["id"] == "s1"))
    design, _ = build("cond + hard", table=table[~absent])
    assert list(design.grid("rate")[0].groupby("subject").size()) == [5] * 5
    monkeypatch.setattr(grid, "MAX_COMBINATIONS", 10)
    assert list(design.grid("rate")[0].groupby("subject").size()) == [5, 4, 5, 5, 5]


@pytest.mark.parametrize(
    ("source", "trials"),
    [
        ("bs(trial, df=4)", [1, 10, 19, 28, 37, 45, 54, 63, 72]),
        ("trial + harmonic(trial, periods=[4])", [1, 10, 19, 28, 37, 45, 54, 63, 72]),
        ("harmonic(trial, periods=[4, 6])", range(1, 13)),
        ("harmonic(trial, periods=[9, 10])", range(1, 11)),
        ("C(trial) + (1 | subject)", range(1, 73)),
        ("I(trial == 2)", [1, 2, 10, 19, 28, 37, 45, 54, 63, 72]),
    ],
)
def test_values_of_a_number(build, source, trials):
    assert list(population(build(source)[0])["trial"]) == list(trials)


def test_each_subject_has_its_own_covariate(build, make_table):
    table = make_table(n_subjects=20, n_trials=12)
    design, trials = build("age + level", table=table)
    frame, matrix = design.grid("rate")
    ages = table.groupby("id")["age"].first()[list(trials.subjects)]
    own = frame.query("subject >= 0")
    assert_array_equal(own["age"], np.repeat(ages, 3))
    assert_array_equal(own["level"], [1, 2, 10] * 20)
    assert len(population(design)) == 9 * 3
    assert_allclose(matrix[:, 1], frame["age"] - table["age"].mean())


def test_several_numbers_stay_few(build, table):
    table["y"] = np.sqrt(np.arange(len(table)))
    assert len(population(build("x * y", table=table)[0])) == 25
    assert len(population(build("x + y + trial", table=table)[0])) == 13


def test_undefined_combinations_are_left_out(build, table):
    table["y"] = table["x"] + np.linspace(0.1, 1, len(table))
    frame, matrix = build("log(y - x)", table=table)[0].grid("rate")
    assert len(frame) and (frame["y"] > frame["x"]).all() and np.isfinite(matrix).all()


def test_rows(build, table):
    design, _ = build("matches(word) + C(level) + x")
    frame = pd.DataFrame({"matches(word)": [True, False], "level": ["10", 1.0], "x": 0}, [5, 5])
    centre = table["x"].mean()
    assert_allclose(
        design.rows("rate", frame), [[1, 0.5, 0, 1, -centre], [1, -0.5, -1, -1, -centre]]
    )
    with pytest.raises(InputError, match="depends on x"):
        design.rows("rate", frame.drop(columns="x"))
    with pytest.raises(InputError, match="finite number"):
        design.rows("rate", frame.assign(x=np.nan))
    with pytest.raises(InputError, match="Did you mean 'rate'"):
        design.rows("rates", frame)
