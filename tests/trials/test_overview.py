import json

import numpy as np
import pandas as pd
import pytest

from rtstan.trials import read_trials
from rtstan.trials.overview import by_subject, check_text, overview


@pytest.fixture
def trials(table, read):
    table["rt"] *= 1000
    table.loc[[0, 1, 5, 6, 7], "rt"] = [np.nan, 100, -1, -1, -1]
    return read(table, deadline=2000, drop_unusable=True)


def test_overview(trials):
    facts = json.loads(json.dumps(overview(trials), allow_nan=False))
    assert (facts["n_trials"], facts["n_subjects"], facts["unit"]) == (37, 2, "ms")
    assert facts["accuracy"] == pytest.approx(28 / 36)
    assert (facts["n_omissions"], facts["n_very_fast"]) == (1, 1)
    assert facts["set_aside"] == {"RT of zero or less": 3}


def test_by_subject(trials):
    first, second = by_subject(trials).to_dict("records")
    assert (first["subject"], first["n"], first["omissions"]) == ("007", 17, 1)
    assert (first["accuracy"], first["very_fast"]) == (12 / 16, 1 / 16)
    assert second["rt_90"] == pytest.approx(trials.table["rt"][17:].quantile(0.9))
    assert by_subject(trials, ["cue"])["n"].tolist() == [9, 8, 10, 10]


def test_check_text_lists_every_row_set_aside(trials):
    text = check_text(trials, by=["cue"])
    for part in ("37 trials from 2 subjects", "Unit: ms", "RT of zero or less: 5-7", "no cue"):
        assert part in text


def test_odd_subjects_stand_out_and_others_do_not():
    rng = np.random.default_rng(1)
    usual = {"accuracy": 0.9, "rt": 0.6, "omitted": 0.01, "n": 200}
    subjects = {f"p{i}": {} for i in range(8)} | {
        "at chance": {"accuracy": 0.5},
        "below chance": {"accuracy": 0.1},
        "many very fast, fast": {"rt": 0.15},
        "many omissions": {"omitted": 0.4},
        "few trials": {"n": 40},
    }
    parts = []
    for name, changes in subjects.items():
        accuracy, median, omitted, n = (usual | changes).values()
        missed = rng.random(n) < omitted
        rt = np.where(missed, np.nan, median * rng.lognormal(0, 0.25, n))
        parts.append(
            pd.DataFrame({"id": name, "rt": rt, "ok": (rng.random(n) < accuracy) & ~missed})
        )
    trials = read_trials(pd.concat(parts), subject="id", correct="ok", deadline=3)
    assert overview(trials)["flagged_subjects"] == {x: x for x in subjects if subjects[x]}
