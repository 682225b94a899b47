"""Simulating RTs as decision time plus sensorimotor time plus noise, or as outliers. In seconds."""

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.errors import InputError
from rtstan.families.race import finishing_times
from rtstan.models.decomposition.coordinates import completed
from rtstan.models.decomposition.windows import Windows
from rtstan.structure import Draws, Outcomes
from rtstan.trials import Trials

BATCH = 200_000  # trials x draws at a time
MOST_REDRAWS = 10_000


def components(
    values: Floats, family: str, noise_sd: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A decision time, a sensorimotor time and a noise for each row of free values."""
    decision_mean, shape, mean, sd = completed(values, family).T
    if family in ("gamma", "exponential"):
        sensorimotor = rng.gamma((mean / sd) ** 2, sd**2 / mean)
    elif family == "laplace":
        sensorimotor = rng.laplace(mean, sd / np.sqrt(2))
    else:
        sensorimotor = rng.normal(mean, sd)
    decision = finishing_times(np.sqrt(shape), np.sqrt(shape) / decision_mean, rng)
    return decision, sensorimotor, rng.normal(0, noise_sd, len(values))


class Simulator:
    """Replicates of `trials`, under their deadline and truncation. No RT is zero or less."""

    def __init__(self, family: str, noise_sd: float, windows: Windows, trials: Trials) -> None:
        self._family, self._noise_sd = family, noise_sd
        self._lower, self._upper = windows.lower, windows.upper(trials)
        self._limit = windows.outlier_limit(trials)
        self._deadline = np.inf if trials.deadline is None else trials.deadline
        self.subject = windows.subject(trials)

    def run(self, draws: Draws, rng: np.random.Generator) -> Outcomes:
        """The response is 0 wherever there is an RT: which one was given is not modelled."""
        n_draws, n_trials = len(draws["value"]), len(self.subject)
        rt = np.empty((n_draws, n_trials), dtype=np.float32)
        step = max(1, BATCH // n_trials)
        for first in range(0, n_draws, step):
            draw, trial = np.indices((min(step, n_draws - first), n_trials)).reshape(2, -1)
            own = self._within_window(draws, first + draw, trial, rng).reshape(-1, n_trials)
            rt[first : first + step] = np.where(own > self._deadline, np.nan, own)
        return Outcomes(rt, -np.isnan(rt).astype(np.int8))

    def _within_window(
        self, draws: Draws, draw: Ints, trial: Ints, rng: np.random.Generator
    ) -> Floats:
        """Draw each trial again until it is one that would have been in the data."""
        rt, left = np.empty(len(draw)), np.arange(len(draw))
        for _ in range(MOST_REDRAWS):
            rt[left] = self._once(draws, draw[left], trial[left], rng)
            left = left[(rt[left] < max(self._lower, 1e-6)) | (rt[left] > self._upper[trial[left]])]
            if not len(left):
                return rt
        raise InputError(
            "Some of these parameter values almost never give an RT inside the bounds of the data, "
            "so trials cannot be simulated from them. If they come from the prior, narrow it."
        )

    def _once(self, draws: Draws, draw: Ints, trial: Ints, rng: np.random.Generator) -> Floats:
        own = draw, self.subject[trial]
        rt = np.sum(components(draws["value"][own], self._family, self._noise_sd, rng), axis=0)
        share, chance = draws["share"][own], rng.random(len(rt))
        rt[chance < share.sum(axis=1)] = np.nan
        outlier = chance < share[:, 0]
        rt[outlier] = rng.uniform(0, self._limit[trial[outlier]])
        return rt
