"""New rows whose labels have been turned into numbers, as pandas and Excel turn `007` into 7."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtstan
from rtstan.checks.new_rows import comparable
from rtstan.checks.predictions import predict
from rtstan.design.levels import spelled_as_fitted

LEVELS = {
    "id": ["007", "010", "100"],
    "day": ["01", "02"],
    "word": ["001", "002", "003", "004", "005"],
    "load": ["02", "04"],
    "side": ["01", "02"],
}
TEXT = pd.MultiIndex.from_product(LEVELS.values(), names=LEVELS).to_frame(index=False)


def read(table, **changes):
    rng = np.random.default_rng(1)
    key = table["side"].where(rng.random(len(table)) < 0.9, table["side"].iloc[0])
    outcomes = table.assign(key=key, rt=rng.uniform(0.3, 1, len(table)), site="a")
    reading = {"subject": "id", "session": "day", "response": "key", "correct_response": "side"}
    return rtstan.read_trials(outcomes, **reading | changes)


def predictions(trials, rows, group="word"):
    structure = rtstan.Race(threshold=f"load + (1 | {group})").bind(trials)
    rng = np.random.default_rng(2)
    return predict(structure, structure.prior_draws(3, rng), rows, rng)


@pytest.mark.parametrize("kind", [int, float, "Int64", np.float32])
@pytest.mark.parametrize("group", ["word", "subject:session"])
@pytest.mark.parametrize("subject", ["id", ["site", "id"]], ids=str)
def test_numbers_stand_for_the_fitted_labels(kind, group, subject):
    trials, numbers = read(TEXT, subject=subject), TEXT.astype(int).astype(kind)
    expected = predictions(trials, TEXT.assign(site="a"), group)
    assert "new_subject" not in expected
    assert predictions(trials, numbers.assign(site="a"), group).equals(expected)


def test_so_do_those_in_columns_named_after_their_roles():
    rows = TEXT.astype(int).rename(
        columns={"id": "subject", "day": "session", "side": "correct_response"}
    )
    found, expected = (predictions(read(TEXT), each, "subject:session") for each in (rows, TEXT))
    assert found.equals(expected)


def test_another_number_is_a_new_subject():
    table = predictions(read(TEXT), TEXT.head(2).assign(id=[7, 8])).query("draw == 0")
    assert table[["subject", "new_subject"]].to_numpy().tolist() == [["007", False], ["8", True]]


@pytest.mark.parametrize("column", ["id", "word"])
def test_text_that_respells_a_fitted_label_is_refused(column):
    rows = TEXT.assign(**{column: TEXT[column].str.lstrip("0")})
    with pytest.raises(rtstan.InputError, match=r"has no \w+ '\d+', but it has '0\d+'"):
        predictions(read(TEXT), rows)


def test_so_are_trials_that_were_read_without_their_zeros():
    with pytest.raises(rtstan.InputError, match="has no subject '10', but it has '010'"):
        comparable(read(TEXT), read(TEXT.assign(id=TEXT["id"].astype(int))))


def test_a_number_is_refused_only_where_two_labels_have_its_value():
    assert list(spelled_as_fitted(pd.Series([1.1, 1.2]), ["1.10", "1.9"], "id")) == ["1.10", "1.2"]
    assert list(spelled_as_fitted(pd.Series(["1.1"]), ["1.1", "1.10"], "id")) == ["1.1"]
    with pytest.raises(rtstan.InputError, match=r"'1\.1'.*'1\.10'.*as text"):
        spelled_as_fitted(pd.Series([1.1]), ["1.1", "1.10"], "id")


@given(st.lists(st.integers(0, 2**62), min_size=1, unique=True), st.integers(1, 22))
def test_padded_whole_numbers_of_any_size_are_found(numbers, width):
    labels = [str(number).zfill(width) for number in numbers]
    assert list(spelled_as_fitted(pd.Series(numbers), labels, "id")) == labels


def test_columns_with_one_name_are_refused():
    with pytest.raises(rtstan.InputError, match="several columns named 'load'"):
        predictions(read(TEXT), pd.concat([TEXT, TEXT[["load"]]], axis=1))
