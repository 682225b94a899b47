"""The rates nu and the thresholds alpha at given draws (Eq. 3.4 to 3.6), and which are reported."""

import math

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.families.base import LOG, Parameter
from rtstan.models.cyclic.design import CyclicDesign
from rtstan.models.cyclic.hierarchy import BASELINES, MEAN_VARIANCE
from rtstan.structure import Draws, Quantities
from rtstan.trials import Trials

_SD = math.sqrt(MEAN_VARIANCE)  # of the population's means, at the top of the hierarchy
NU = Parameter("nu", LOG, "no unit", "a process's rate", (0, _SD), _SD, per_accumulator=True)
ALPHA = Parameter("alpha", LOG, "ms", "a process's threshold", (0, _SD), _SD, per_accumulator=True)
REPORTED_TRIALS = 17  # at which the thresholds are reported


def rate_coefficients(draws: Draws, subject: int | None) -> Floats:
    """The baselines and harmonics of a subject, or the population's means of them."""
    if subject is None:
        names = ["mu", "delta", "gamma_correct", "gamma_incorrect"]
        baseline = np.column_stack([draws[name] for name in names]) @ BASELINES.T
        harmonic = draws["beta"]
    else:
        baseline = draws["baseline"][:, subject].reshape(-1, 4)
        harmonic = draws["harmonic"][:, subject]
    return np.hstack([baseline, harmonic])


def log_rates(
    design: CyclicDesign, draws: Draws, subject: int | None, trial: Floats, level: Ints
) -> Floats:
    """log nu of a subject, or of the population's median: processes x draws x trials."""
    return rate_coefficients(draws, subject) @ design.rate_rows(trial, level).mT


def log_thresholds(design: CyclicDesign, draws: Draws, subject: int, trial: Floats) -> Floats:
    """log alpha of a subject: processes x draws x trials."""
    return draws["phi"][:, subject].swapaxes(0, 1) @ design.basis(trial).T


def reported(design: CyclicDesign, trials: Trials, draws: Draws) -> list[Quantities]:
    """The population's and each subject's rates, and then their thresholds."""
    subjects = range(trials.n_subjects)
    median = pd.DataFrame({"subject": [None], "parameter": ALPHA.name, "unit": ALPHA.unit})
    return [
        *(_rates(design, trials, draws, subject) for subject in [None, *subjects]),
        Quantities(median, np.exp(draws["mu_phi"])[:, None]),
        *(_thresholds(design, trials, draws, subject) for subject in subjects),
    ]


def _rates(design: CyclicDesign, trials: Trials, draws: Draws, subject: int | None) -> Quantities:
    """The correct process's at the first trial with each place in the cycle and level, and the
    incorrect process's at each level."""
    at = np.arange(len(trials)) if subject is None else np.flatnonzero(trials.subject == subject)
    at = at[np.argsort(trials.trial[at], kind="stable")]
    trial, level = trials.trial[at], design.level(trials)[at]
    first = np.sort(np.unique(2 * (trial % design.cycle) + level, return_index=True)[1])
    picked = np.r_[first, np.unique(level, return_index=True)[1]]
    match = np.arange(len(picked)) < len(first)
    rows = _rows(trials, subject, NU, match, np.where(match, trial[picked], np.array(None)))
    factor = trials.predictors(design.factor)[design.factor].to_numpy(dtype=object)
    name = design.factor + "_data" * (design.factor in rows)
    correct, incorrect = log_rates(design, draws, subject, trial[picked], level[picked])
    values = np.exp(np.where(match, correct, incorrect))
    return Quantities(rows.assign(**{name: factor[at[picked]]}), values)


def _thresholds(design: CyclicDesign, trials: Trials, draws: Draws, subject: int) -> Quantities:
    """At evenly spread trial numbers, as far as the subject got."""
    numbers, reached = np.unique(trials.trial), trials.trial[trials.subject == subject]
    spread = numbers[np.linspace(0, len(numbers) - 1, REPORTED_TRIALS).round().astype(int)]
    trial = np.unique(np.clip(spread, reached.min(), reached.max()))
    match = np.repeat([True, False], len(trial))
    values = np.exp(np.hstack(list(log_thresholds(design, draws, subject, trial))))
    return Quantities(_rows(trials, subject, ALPHA, match, np.tile(trial, 2)), values)


def _rows(
    trials: Trials, subject: int | None, parameter: Parameter, match: np.ndarray, trial: np.ndarray
) -> pd.DataFrame:
    label = None if subject is None else trials.subjects[subject]
    predictors = pd.DataFrame({"match": match, "trial": trial}, dtype=object)
    return predictors.assign(subject=label, parameter=parameter.name, unit=parameter.unit)
