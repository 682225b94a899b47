import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtstan.trials import read_trials
from rtstan.trials.cells import clean
from rtstan.trials.labels import natural_order
from rtstan.trials.units import to_seconds

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.0", " 2"], [1, 2]),
        (["007", "12"], ["007", "12"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["1.1", "1.10", "2.1"], ["1.1", "1.10", "2.1"]),
        (["１２", "0．5"], [12, 0.5]),
        (["1e2", "100"], ["1e2", "100"]),
        (["1", "1.0", "+1", "0.5"], [1, 1, 1, 0.5]),
        (["a\u00a0b", "a  b\u3000", "\u200ba\u202fb"], ["a b"] * 3),
        (["1,234", "2,345"], ["1,234", "2,345"]),
        (["1.234", "2.345", "999"], [1.234, 2.345, 999]),
        (["−1", "1e-2"], [-1, 0.01]),
        (["[0.53]", "[]", "None", "-"], [0.53, NAN, NAN, NAN]),
        (["['f']", '["j"]', "['f', 'j']"], ["f", "j", "['f', 'j']"]),
        (["None", "double", "NA"], ["None", "double", NAN]),
        (["+", "-"], ["+", "-"]),
        (["TRUE", "false"], [True, False]),
        (["cafe\u0301", "café"], ["café", "café"]),
        ([[0.5], None, 2], [0.5, NAN, 2]),
    ],
)
def test_columns(cells, expected):
    pd.testing.assert_series_equal(clean(pd.Series(cells)), pd.Series(expected))


def test_subject_ids_that_look_like_decimals_stay_apart():
    assert clean(pd.Series(["1.1", "1.10"]), identifies=True).tolist() == ["1.1", "1.10"]


def test_natural_order():
    assert natural_order(["p10", "P3", "p2"]) == ("p2", "P3", "p10")
    assert natural_order(["10", "-1", "0.5", "-2"]) == ("-2", "-1", "0.5", "10")


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=8))
def test_written_floats_come_back_exactly(numbers):
    written = pd.Series([repr(x) for x in numbers])
    assert clean(written).tolist() == numbers
    frame = pd.DataFrame({"x": written.str.replace(".", ","), "rt": "0,5"})
    assert read_trials(frame, subject=None).table["x"].tolist() == numbers


@given(st.integers(1, 10**8))
def test_either_unit_gives_the_same_seconds(tenths_of_microseconds):
    in_s, in_ms = tenths_of_microseconds / 1e7, tenths_of_microseconds / 1e4
    assert to_seconds(in_s, "s") == to_seconds(in_ms, "ms") == pytest.approx(in_s, abs=5.01e-7)


@given(st.text('aéüßøłжλ中😀,;"', min_size=1, max_size=6), st.sampled_from(["utf-8", "utf-16"]))
def test_labels_survive_a_file(tmp_path_factory, word, encoding):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    pd.DataFrame({"word": word, "rt": [0.4, 0.5]}).to_csv(path, index=False, encoding=encoding)
    assert read_trials(path, subject=None).table["word"].tolist() == [word, word]
