"""The data's own columns, as they reach estimates and predictions."""

import numpy as np
import pandas as pd
import pytest

import rtstan
from rtstan.checks.posterior import estimate
from rtstan.checks.predictions import predict

COLOURS = np.array(["blue", "green", "red"])


@pytest.fixture
def stroop():
    rng = np.random.default_rng(1)
    colour, shift = rng.integers(3, size=(2, 240))
    return pd.DataFrame(
        {
            "subject": np.repeat(["a", "b"], 120),
            "colour": COLOURS[colour],
            "word": COLOURS[(colour + shift) % 3],
            "kind": np.where(shift, "incongruent", "congruent"),
            "response": COLOURS[(colour + (rng.random(240) < 0.1)) % 3],
            "rt": rng.uniform(0.3, 0.9, 240),
        }
    )


def read(table, **more):
    return rtstan.read_trials(
        table, subject="subject", response="response", correct_response="colour", **more
    )


def predicted(structure, rows):
    rng = np.random.default_rng(2)
    return predict(structure, structure.prior_draws(50, rng), rows, rng)


@pytest.mark.parametrize("name", ["parameter", "unit", "mean", "level"])
def test_a_predictor_with_one_of_our_names_still_labels_its_estimates(stroop, name):
    structure = rtstan.Race(threshold=name).bind(read(stroop.rename(columns={"kind": name})))
    table = estimate(structure.natural(structure.prior_draws(5, np.random.default_rng(0))), 0.9)
    own = table[table["subject"].isna() & (table["parameter"] == "threshold")]
    assert list(own[f"{name}_data"]) == ["congruent", "incongruent"]
    assert set(own["unit"]) == {"evidence"}


def test_a_column_named_match_is_not_taken_for_a_condition(stroop):
    trials = read(stroop.assign(match=stroop["response"] == stroop["colour"]))
    assert rtstan.Race(threshold="kind").bind(trials).conditions == ("kind",)


def test_the_right_response_of_a_new_row_agrees_with_its_matched_column(stroop):
    structure = rtstan.Race(rate="match + matches(word)", threshold="kind").bind(read(stroop))
    row = pd.DataFrame({"subject": ["a"], "word": "red", "kind": "congruent"})
    assert set(predicted(structure, row)["correct_response"]) == {"red"}


def test_a_trial_that_never_starts_has_no_response_even_without_a_deadline(stroop):
    table = predicted(rtstan.Race().bind(read(stroop, deadline=1)), read(stroop))
    assert not np.isinf(table["rt"]).any()
    assert table["rt"].isna().any()
    assert table["rt"].isna().equals(table["response"].isna())
