import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtstan.errors import InputError
from rtstan.expressions import FUNCTIONS, evaluate, quote_columns, validate

TABLE = pd.DataFrame(
    {
        "err": [0, 1, 0],
        "key.rt": [0.5, 1.0, 2.0],
        "my cue": ["a&b", "Word", "x"],
        "id": ["007", "012", "007"],
        "gap": [0.0, np.nan, 1.0],
        "class": [1, 2, 3],
    }
)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("err == 0", [True, False, True]),
        ("key.rt * 1000", [500, 1000, 2000]),
        ("0.5 < key.rt <= 2", [False, True, True]),
        ("err == 0 & key.rt > 1", [False, False, True]),
        ("(err == 1) | ~(key.rt < 2)", [False, True, True]),
        ("not err", [True, False, True]),
        ("`my cue` == 'a&b'", [True, False, False]),
        ("`my cue` in ['word', 'x']", [False, True, True]),
        ("class not in (1, 2)", [False, False, True]),
        ("id != 7", [False, True, False]),
        ("err == '1'", [False, True, False]),
        ("log2(key.rt)", [-1, 0, 1]),
        ("isna(gap)", [False, True, False]),
        ("-class % 2 + 2 ** err", [2, 2, 2]),
    ],
)
def test_values(source, expected):
    assert evaluate(source, TABLE).tolist() == expected


def test_a_comparison_with_a_blank_is_blank_unless_filtering():
    assert evaluate("gap == 0", TABLE).isna().tolist() == [False, True, False]
    assert evaluate("gap != 0", TABLE, blanks_compare=True).tolist() == [False, True, True]


def test_case_counts_where_a_column_relies_on_it():
    assert evaluate("x == 'a'", pd.DataFrame({"x": ["a", "A"]})).tolist() == [True, False]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("eror == 0", "Did you mean 'err'"),
        ("err = 0", "Compare with =="),
        ("err == 'no'", "compares a number with the label 'no'"),
        ("`my cue` * 1000000000", "not a number"),
        ("class and err", "not true or false"),
        ("err ^ 2", r"power as \*\*"),
        ("gap is None", "isna"),
        ("lg(err)", "Did you mean 'log'"),
        ("log(err, 2)", "one argument"),
    ],
)
def test_mistakes_are_named(source, message):
    with pytest.raises(InputError, match=message):
        evaluate(source, TABLE)


@pytest.mark.parametrize(
    "source",
    [
        "open('x')",
        "x.real",
        "x[0]",
        "(lambda: 1)()",
        "[x for x in y]",
        "f'{x}'",
        "(x := 1)",
        "log(*x)",
        "log(**x)",
        "log(x)(x)",
        "9 ** 9 ** 9",
        "abs(9) ** abs(9 ** 9)",
        "(9 ** 99) ** 99 / 2",
        "1 << 10 ** 10",
        "'a' * 10 ** 10",
        "[0] * 10 ** 10",
        "('a' or x) * 10 ** 10",
        "abs([0]) * 10 ** 10",
        "'%9999999999d' % 1",
        pytest.param("-" * 5000 + "x", id="deep"),
        pytest.param("x+" * 6000 + "x", id="long"),
    ],
)
def test_anything_that_could_run_code_or_hang_is_refused(source):
    with pytest.raises(InputError):
        validate(source, FUNCTIONS)


def test_validate_returns_variables_but_not_functions():
    assert validate("bs(log(`a b`) + c, knots=[1, 2])", {"bs", "log"}) == {"a b", "c"}


def test_only_whole_bare_names_are_quoted():
    source = "a.b + a.b.c + xa.b + `a.b` + 1.5 + (c == 'a.b')"
    quoted = "`a.b` + `a.b.c` + xa.b + `a.b` + 1.5 + (c == 'a.b')"
    assert quote_columns(source, ["a.b", "a.b.c", "c", "1.5"]) == quoted


PIECES = "err gap id `my cue` 'x' 2 0.5 ( ) [ ] , + * ** == < in not and & ~ log None ."


@given(st.lists(st.sampled_from(PIECES.split()), min_size=1, max_size=6).map(" ".join))
def test_any_text_gives_a_column_or_an_input_error(source):
    try:
        outcome = len(evaluate(source, TABLE))
    except InputError as error:
        outcome = repr(source) in str(error)
    assert outcome in (len(TABLE), True)
