"""Simulated experiments of any size, and how each is read and fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from datasets import SIMULATED

import rtstan


def race_table(n_subjects: int, n_trials: int) -> pd.DataFrame:
    """Two choices under two emphases, with a drifting threshold and 2% contaminants."""
    rng = np.random.default_rng([n_subjects, n_trials])
    subject, trial = np.divmod(np.arange(n_subjects * n_trials), n_trials)
    speed, stimulus = rng.integers(2, size=(2, len(trial)))
    own = rng.lognormal(0, [0.2, 0.3, 0.15, 0.06, 0.15], (n_subjects, 5))[subject].T
    threshold = 1.2 * own[2] * np.where(speed, 0.75 * own[3], 1) * (1 - 0.05 * trial / n_trials)
    right, wrong = (rng.wald(threshold / v, threshold**2) for v in (3.2 * own[0], 1.1 * own[1]))
    odd = rng.random(len(trial)) < 0.02
    rt = np.where(odd, rng.uniform(0.02, 3, len(trial)), np.minimum(right, wrong) + 0.25 * own[4])
    response = np.where(odd, rng.integers(2, size=len(trial)), stimulus ^ (wrong < right))
    return pd.DataFrame(
        {
            "subject": subject + 1,
            "emphasis": np.array(["accuracy", "speed"])[speed],
            "stimulus": np.array(["left", "right"])[stimulus],
            "response": np.array(["left", "right"])[response],
            "rt": rt.round(4),
        }
    )


def decomposition_table(size: float) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    medians = {"decision_mean": 350, "decision_shape": 1500, "sensorimotor_mean": 230}
    values = {name: median * rng.lognormal(0, 0.1, 28) for name, median in medians.items()}
    values |= {"sensorimotor_sd": 25, "outlier_share": 0.015}
    table = rtstan.Decomposition().simulate(round(1024 * size), window=3000, seed=1, **values)
    return table.dropna(subset="rt")


@dataclass(frozen=True)
class Workload:
    """`table` makes the trials, with a given multiple of the usual number for each subject."""

    model: str
    command: str
    arguments: dict[str, Any]
    columns: dict[str, Any]
    table: Callable[[float], pd.DataFrame]


def _race(threshold: str) -> Workload:
    def table(size: float) -> pd.DataFrame:
        return race_table(20, round(600 * size))

    return Workload("Race", "fit", {"threshold": threshold}, SIMULATED, table)


WORKLOADS = {
    "race": _race("emphasis"),
    "spline": _race("emphasis + bs(trial, df=5)"),
    "cyclic": Workload(
        "CyclicRace",
        "cyclic",
        {"factor": "intensity"},
        SIMULATED | {"correct_response": "side"},
        lambda size: rtstan.simulate_cyclic(trials=round(512 * size), seed=2),
    ),
    "decomposition": Workload(
        "Decomposition", "decompose", {}, {"subject": "subject"}, decomposition_table
    ),
}
