import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from rtstan.design.distinct import distinct
from rtstan.errors import InputError


@given(st.lists(st.tuples(*[st.sampled_from([-7, 0, 1, 2, 10**12])] * 3), min_size=1))
def test_distinct_equals_numpy(rows):
    table = np.array(rows)
    examples, codes = distinct([table[:, 0], table[:, 1] / 2, table[:, 2]], len(table))
    expected, inverse = np.unique(table, axis=0, return_inverse=True)
    assert_array_equal(table[examples], expected)
    assert_array_equal(codes, inverse.ravel())


@pytest.mark.parametrize(
    ("source", "per_subject"),
    [
        ("1", 1),
        ("match", 2),
        ("match * cond + age", 6),
        ("matches(word)", 2),
        ("I(x > 5)", 2),
        ("harmonic(trial, periods=[2, 8])", 8),
        ("1 + (1 | subject:day)", 2),
    ],
)
def test_equal_rows_share_a_cell(build, source, per_subject):
    design, trials = build(source)
    cells = design.cells(trials)["rate"]
    assert_array_equal(cells.subject, np.repeat(np.arange(4), per_subject))
    assert_array_equal(cells.subject[cells.index], np.tile(trials.subject[:, None], 3))


@pytest.mark.parametrize("group", ["item", "subject:day"])
def test_a_subset_keeps_the_designs_centres_knots_and_codes(build, table, group):
    design, trials = build(f"match * cond + x + bs(trial, df=5) + (1 | {group})")
    rows = ((table["id"] > "s2") & (table["cond"] == "speed") & (table["day"] == 2)).to_numpy()
    whole, part = design.cells(trials)["rate"], design.cells(trials.take(rows))["rate"]
    assert_allclose(part.matrix[part.index], whole.matrix[whole.index][rows], atol=1e-15)
    assert_array_equal(part.subject[part.index], whole.subject[whole.index][rows])
    if group == "item":
        assert_array_equal(part.item[part.index], whole.item[whole.index][rows])
    assert design.cells(trials.take([]))["rate"].index.shape == (0, 3)


def test_unseen_subjects_and_items(build, table, make_trials):
    design, _ = build("match + (1 | item)")
    new = table.replace({"id": {"s3": "s9"}, "item": {"w2": "novel"}})
    cells = design.cells(make_trials(new))["rate"]
    subject = new["id"].map({"s1": 0, "s2": 1, "s9": 4, "s4": 3})
    assert_array_equal(cells.subject[cells.index[:, 0]], subject)
    is_new = cells.item[cells.index[:, 0]] == len(design.second.levels)
    assert_array_equal(is_new, new["item"] == "novel")
    assert (np.diff(cells.subject) >= 0).all()


def test_an_unseen_session_has_no_slot(build, table, make_trials):
    design, _ = build("1 + (1 | subject:day)")
    new = table.replace({"day": {1: 3}})
    cells = design.cells(make_trials(new))["rate"]
    expected = np.where(new[["day"]] == 3, [1, 0, 0], [1, 0, 1])
    assert_array_equal(cells.matrix[cells.index[:, 0]], expected)


def test_new_values_are_refused(build, table, make_trials):
    design, _ = build("cond", "bs(trial, df=4)")
    with pytest.raises(InputError, match=r"no level 'sped'.*'speed'"):
        design.cells(make_trials(table.replace({"cond": {"speed": "sped"}})))
    with pytest.raises(InputError, match=r"from 1 to 72.*about 73"):
        design.cells(make_trials(table.assign(position=table["position"] + 1)))
    wide, _ = build("bs(trial, df=4, bounds=[0, 100])")
    assert wide.rows("rate", pd.DataFrame({"trial": [100]})).shape == (1, 5)
