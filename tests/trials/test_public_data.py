"""Real files, as their authors published them, against counts made with plain pandas."""

import numpy as np
import pandas as pd
import pytest

from rtstan.errors import InputError
from rtstan.trials import read_trials
from rtstan.trials.overview import overview


def choice(subject, response, correct_response, **more):
    return {"subject": subject, "response": response, "correct_response": correct_response, **more}


DROP = {"drop_unusable": True}
SIMULATED = choice("subject", "response", "stimulus")
CASES = {
    "forstmann2008.csv": (choice("subject", "resp", "stim"), 19, 15818, "s"),
    "schumacher2024_color.csv": (
        choice("id", "resp", "correct_response", correct="correct"),
        14,
        10752,
        "s",
    ),
    "rouder2005_digits.csv": ({"subject": "sub", "correct": "err == 0", **DROP}, 54, 19357, "ms"),
    "wagenmakers2008_lexical.csv": (choice("id", "response", "stim_cat", **DROP), 17, 31516, "s"),
    "pratte2010_stroop.csv": (
        choice("sub", "resp", "color", correct="acc", **DROP),
        38,
        19124,
        "s",
    ),
    "raw/opensesame": (
        {
            "subject": "file_name",
            "rt": "response_time",
            "response": "response",
            "correct": "correct",
        },
        3,
        1152,
        "ms",
    ),
    "raw/psychopy": (
        choice("participant", "keyResp_test_run.keys", "corrAns", rt="keyResp_test_run.rt"),
        2,
        240,
        "s",
    ),
    "simulated/race_clean.csv": (SIMULATED, 40, 16000, "s"),
    "simulated/race_dirty.csv": (SIMULATED, 40, 16000, "s"),
    "simulated/race_guessers.csv": (SIMULATED, 40, 16000, "s"),
    "simulated/race_three_choice_deadline.csv": (SIMULATED | {"deadline": 0.7}, 40, 16000, "s"),
    "simulated/cyclic.csv": (choice("subject", "response", "side", trial="trial"), 21, 10752, "ms"),
    "simulated/decomposition_narrow.csv": ({"subject": "subject"}, 6, 6144, "ms"),
    "simulated/decomposition_wide.csv": ({"subject": "subject"}, 6, 6144, "ms"),
}


@pytest.mark.parametrize("name", CASES)
def test_each_data_set_is_read_by_one_call(name, public_data):
    arguments, *expected = CASES[name]
    path = public_data(name)
    trials = read_trials(path, **arguments)
    assert [trials.n_subjects, len(trials), trials.unit] == expected
    plain = pd.concat(map(pd.read_csv, path.glob("*.csv") if path.is_dir() else [path]))
    assert len(trials) + len(trials.set_aside) == len(plain)
    if not path.is_dir():
        plain = plain.drop(index=trials.set_aside["row"] - 2)
    rt = np.sort(plain[arguments.get("rt", "rt")].dropna()) / trials.per_second
    rt = rt[rt < arguments.get("deadline", np.inf)]
    np.testing.assert_allclose(np.sort(trials.rt[trials.response >= 0]), rt, rtol=0, atol=6e-7)


def test_go_trials_of_a_stop_signal_task(public_data):
    trials = read_trials(
        public_data("snoek2021_stop_signal.csv"),
        subject="participant_id",
        rt="response_time",
        response="response_hand",
        correct="response_accuracy",
        keep="trial_type == 'go'",
        deadline=4,
    )
    facts = overview(trials)
    assert (facts["n_subjects"], facts["n_trials"], facts["n_omissions"]) == (226, 15119, 246)
    assert (trials.correct_response == (trials.table["sex"] == "female")).all()
    for subject in ("sub-0073", "sub-0091"):
        assert "many omissions" in facts["flagged_subjects"][subject]


def test_a_stimulus_is_not_taken_for_the_right_response(public_data):
    with pytest.raises(InputError, match="Nobody chose"):
        read_trials(public_data("rouder2005_digits.csv"), **choice("sub", "resp", "stim", **DROP))
