"""The data that benchmarks and validations use, and the model that each is fitted with."""

import os
import sys
from pathlib import Path
from typing import Any

import rtstan
from rtstan import Trials

SIMULATED = {"subject": "subject", "response": "response", "correct_response": "stimulus"}

# Each file's arguments for `read_trials`, then for `Race`.
RACES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "forstmann2008.csv": (
        {"subject": "subject", "response": "resp", "correct_response": "stim"},
        {"threshold": "condition"},
    ),
    "schumacher2024_color.csv": (
        {"subject": "id", "response": "resp", "correct_response": "correct_response"},
        {"rate": "match * C(difficulty)", "threshold": "C(speed_condition) + bs(trial, df=5)"},
    ),
    "rouder2005_digits.csv": (
        {"subject": "sub", "correct": "err == 0", "drop_unusable": True},
        {"rate": "match * C(stim)"},
    ),
    "wagenmakers2008_lexical.csv": (
        {"subject": "id", "response": "response", "correct_response": "stim_cat"}
        | {"drop_unusable": True},
        {"rate": "match * stim_cat", "threshold": "condition"},
    ),
    "pratte2010_stroop.csv": (
        {"subject": "sub", "response": "resp", "correct_response": "color", "drop_unusable": True},
        {"rate": "match * C(cond)"},
    ),
    "snoek2021_stop_signal.csv": (
        {"subject": "participant_id", "rt": "response_time", "response": "response_hand"}
        | {"correct": "response_accuracy", "keep": "trial_type == 'go'", "deadline": 4},
        {},
    ),
    "raw/opensesame": (
        {"subject": "file_name", "rt": "response_time", "response": "response"}
        | {"correct": "correct"},
        {"rate": "match * congruity"},
    ),
    "raw/psychopy": (
        {"subject": "participant", "rt": "keyResp_test_run.rt"}
        | {"response": "keyResp_test_run.keys", "correct_response": "corrAns"},
        {"rate": "match * C(congruent)"},
    ),
    "simulated/race_clean.csv": (SIMULATED, {"threshold": "emphasis"}),
    "simulated/race_dirty.csv": (SIMULATED, {"threshold": "emphasis"}),
    "simulated/race_guessers.csv": (SIMULATED, {"threshold": "emphasis"}),
    "simulated/race_three_choice_deadline.csv": (
        SIMULATED | {"deadline": 0.7},
        {"threshold": "emphasis"},
    ),
}
# Those of `Diffusion`, with the same predictors, and a `Race` that has them.
DIFFUSIONS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "forstmann2008.csv": ({"boundary": "condition"}, {}),
    "schumacher2024_color.csv": (
        {"drift": "C(difficulty)", "boundary": "C(speed_condition)"},
        {"threshold": "C(speed_condition)"},
    ),
    "rouder2005_digits.csv": ({"drift": "C(stim)"}, {}),
    "wagenmakers2008_lexical.csv": ({"drift": "stim_cat", "boundary": "condition"}, {}),
}


def public(name: str) -> Path:
    """Where a public data set is."""
    if not os.environ.get("RTSTAN_DATA"):
        sys.exit("Set RTSTAN_DATA to the folder of public data: see docs/contributing.md.")
    return Path(os.environ["RTSTAN_DATA"]) / name


def read(name: str, **changes: Any) -> Trials:
    return rtstan.read_trials(public(name), **RACES[name][0] | changes)


def race(name: str, **changes: Any) -> "rtstan.Race":
    return rtstan.Race(**RACES[name][1] | changes)


def command_line(arguments: dict[str, Any]) -> list[str]:
    """Arguments of `read_trials` or of a model, as options."""
    options = []
    for name, value in arguments.items():
        options += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return options
