"""Simulated data with an exact posterior, so that the checks can be tried on thousands of fits.

In each cell, a subject has log-normal RTs, an accuracy and a share of omissions, all under
conjugate priors. A cell is a block of consecutive trials.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

import rtstan
from rtstan.structure import Draws, Outcomes
from rtstan.trials import Trials

N_DRAWS = 200
MEAN, MEAN_WEIGHT = np.log(0.5), 0.5  # of log RT; the weight is in trials
SD, SD_WEIGHT = 0.25, 10.0
ACCURACY, OMISSIONS = (27, 3), (1, 30)  # the shapes of beta distributions


@dataclass(frozen=True)
class Conjugate:
    """As much of a model and its structure as `Fit.checks` uses."""

    trials: Trials
    conditions = ("condition",)
    models_response = True

    def bind(self, *_: Any) -> Self:
        return self

    def remedy(self, misfit: str) -> str:
        return ""

    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        cell = cells(trials)
        mean, sd, accuracy, omissions = (values[:, cell] for values in draws.values())
        response = trials.correct_response ^ (rng.random(mean.shape) > accuracy)
        omitted = rng.random(mean.shape) < omissions
        rt = np.where(omitted, np.nan, rng.lognormal(mean, sd))
        return Outcomes(rt.astype(np.float32), np.where(omitted, -1, response).astype(np.int8))


def cells(trials: Trials) -> np.ndarray:
    return trials.table["cell"].to_numpy()


def design(n_subjects: int, n_conditions: int, n_in_cell: int) -> Trials:
    """The outcomes are placeholders, which `data_sets` replaces."""
    row = np.arange(n_subjects * n_conditions * n_in_cell)
    cell, side = row // n_in_cell, np.array(["left", "right"])[row % 2]
    table = pd.DataFrame({"subject": cell // n_conditions, "condition": cell % n_conditions})
    rt = np.random.default_rng(0).lognormal(MEAN, SD, len(row))
    columns = {"subject": "subject", "response": "key", "correct_response": "side"}
    table = table.assign(cell=cell, side=side, key=side, rt=rt)
    return rtstan.read_trials(table, **columns, deadline=60, truncated=False)


def posterior(trials: Trials, rng: np.random.Generator, seen: bool = True) -> Draws:
    """Draws by cells. If the trials are not `seen`, they are from the prior."""

    def total(values: np.ndarray) -> np.ndarray:
        return seen * np.bincount(cells(trials), np.nan_to_num(values))

    n, right, omitted = total(~trials.omitted), total(trials.correct), total(trials.omitted)
    y, size, weight = np.log(trials.rt) - MEAN, (N_DRAWS, len(n)), MEAN_WEIGHT + n
    squares = SD_WEIGHT * SD**2 + total(y**2) - total(y) ** 2 / weight
    sd = np.sqrt(squares / rng.chisquare(SD_WEIGHT + n, size))
    return {
        "mean": rng.normal(MEAN + total(y) / weight, sd / np.sqrt(weight)),
        "sd": sd,
        "accuracy": rng.beta(ACCURACY[0] + right, ACCURACY[1] + n - right, size),
        "omissions": rng.beta(OMISSIONS[0] + omitted, OMISSIONS[1] + n, size),
    }


def data_sets(trials: Trials, rng: np.random.Generator) -> list[Trials]:
    """Two data sets from the same subjects, who are drawn from the prior."""
    truth = {name: x[[0, 0]] for name, x in posterior(trials, rng, seen=False).items()}
    data = Conjugate(trials).simulate(truth, trials, rng)
    outcomes = zip(data.rt.astype(float), data.response, strict=True)
    return [trials.with_outcomes(rt, response) for rt, response in outcomes]


def fit(trials: Trials, rng: np.random.Generator) -> rtstan.Fit:
    draws = posterior(trials, rng)
    return rtstan.Fit(
        model=Conjugate(trials),
        trials=trials,
        posterior=xr.Dataset({k: (["chain", "draw", "cell"], x[None]) for k, x in draws.items()}),
        sample_stats=xr.Dataset(),
        run={"seed": int(rng.integers(2**31)), "converged": True},
        tables={},
    )
