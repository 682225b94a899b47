import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtstan.output.spreadsheet import as_text, write_csv


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1", "\t1", "\r=1"])
def test_formulas_become_text(text):
    assert as_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["007", "-1", "+0.5", "-1e-3", "-", "++", "a=b", "<script>", "é"])
def test_ordinary_labels_are_unchanged(text):
    assert as_text(text) == text


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_never_changed(number):
    assert as_text(repr(number)) == repr(number)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_cells_and_headers_of_any_text_type_are_protected(tmp_path, dtype):
    frame = pd.DataFrame({"=x": pd.Series(["=1+1", None, "a\r=2"], dtype=dtype), "y": [-1.5, 2, 3]})
    write_csv(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=x", "y"], ["'=1+1", "-1.5"], ["", "2.0"], ["a\r=2", "3.0"]]
    assert frame.iloc[0, 0] == "=1+1"
