"""Simulating trials from the race and its contaminants."""

import numpy as np

from rtstan.arrays import Bools, Floats, Ints
from rtstan.errors import InputError
from rtstan.models.race.cells import CellTable
from rtstan.models.race.mixture import SLOW_LOGNORMAL
from rtstan.models.race.parameters import RaceParameters
from rtstan.models.wald import finishing_times
from rtstan.structure import Draws, Outcomes
from rtstan.trials import Trials

BATCH = 200_000  # trials x draws at a time
MOST_REDRAWS = 10_000


class Simulator:
    """Replicates of `trials`, under their deadline, go/no-go rule and truncation."""

    def __init__(self, parameters: RaceParameters, trials: Trials, table: CellTable) -> None:
        self._parameters = parameters
        self._trials = trials
        self._table = table

    def run(self, draws: Draws, rng: np.random.Generator) -> Outcomes:
        draws = self._with_newcomers(draws, rng)
        theta = self._parameters.full_theta(draws)
        n_draws, n_trials = len(theta), len(self._trials)
        rt = np.empty((n_draws, n_trials), dtype=np.float32)
        response = np.empty((n_draws, n_trials), dtype=np.int8)
        step = max(1, BATCH // n_trials)
        for first in range(0, n_draws, step):
            batch = slice(first, first + step)
            own = {name: values[batch] for name, values in draws.items()}
            flat = [x.mT.reshape(len(x), x[0].size) for x in (theta[batch], own["w"])]
            values = np.exp(self._table.matrix @ np.hstack(flat).T).T.copy()
            rt[batch], response[batch] = self._within_window(values, own, rng)
        return Outcomes(rt, response)

    def _with_newcomers(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Draw unseen subjects and items from the population.

        Contaminants have no population, so a new subject takes those of a fitted one at random.
        """
        n_draws, n_subjects, n_columns = draws["theta"].shape
        subjects = self._table.n_subjects - n_subjects
        items = self._table.n_items - draws["w"].shape[1]
        if subjects and n_subjects == 1:
            raise InputError(
                "A fit to one subject knows nothing of how subjects differ, so it cannot predict "
                f"another. Label the rows {self._parameters.trials.subjects[0]!r}."
            )
        if not subjects and not items:
            return draws
        theta, w = self._parameters.hierarchy.draw_members(draws, subjects, items, rng)
        like = np.arange(n_draws)[:, None], rng.integers(n_subjects, size=(n_draws, subjects))
        new = {"theta": theta[..., :n_columns], "w": w}
        new |= {name: draws[name][like] for name in ("share", "lapse")}
        return draws | {name: np.concatenate([draws[name], x], axis=1) for name, x in new.items()}

    def _within_window(
        self, values: Floats, draws: Draws, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Draw each trial again until it is one that the trimming would have kept."""
        shape = len(values), len(self._trials)
        draw, trial = np.indices(shape).reshape(2, -1)
        rt, response = self._once(values, draws, draw, trial, rng)
        left = np.flatnonzero(self._is_trimmed(rt))
        for _ in range(MOST_REDRAWS):
            if not len(left):
                return rt.reshape(shape), response.reshape(shape)
            rt[left], response[left] = self._once(values, draws, draw[left], trial[left], rng)
            left = left[self._is_trimmed(rt[left])]
        raise InputError(
            "Some of these parameter values almost never give an RT inside the truncation bounds, "
            "so trials cannot be simulated from them. If they come from the prior, narrow it."
        )

    def _is_trimmed(self, rt: Floats) -> Bools:
        """An omission is slower than any bound."""
        lower, upper = self._trials.truncated or (0, np.inf)
        return (rt < lower) | (np.where(np.isnan(rt), np.inf, rt) > upper)

    def _once(
        self, values: Floats, draws: Draws, draw: Ints, trial: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        table, trials = self._table, self._trials
        start = draw * values.shape[1]
        rt, response = np.full(len(draw), np.inf), np.zeros(len(draw), dtype=np.int64)
        for k, (threshold, rate) in enumerate(zip(table.threshold.T, table.rate.T, strict=True)):
            time = finishing_times(
                values.take(start + threshold[trial]), values.take(start + rate[trial]), rng
            )
            response = np.where(time < rt, k, response)
            rt = np.minimum(time, rt)
        rt += values.take(start + table.nondecision[trial])

        subject = table.subject[trial]
        bounds = draws["share"].cumsum(axis=2)
        chance = rng.random(len(rt))
        odd = np.flatnonzero(chance < draws["share"].sum(axis=2)[draw, subject])
        kind = (chance[odd, None] >= bounds[draw[odd], subject[odd], :-1]).sum(axis=1)
        for k, name in enumerate(self._parameters.contaminants.shares):
            own = odd[kind == k]
            rt[own], response[own] = self._contaminant(name, draws, draw[own], trial[own], rng)

        silent: Bools = np.isinf(rt)  # never started, even if these trials have no deadline
        if trials.nogo is not None:
            silent |= response == trials.nogo
        if trials.deadline is not None:
            silent |= rt > trials.deadline[trial]
        rt[silent], response[silent] = np.nan, -1
        return rt, response

    def _contaminant(
        self, name: str, draws: Draws, draw: Ints, trial: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        contaminants, n = self._parameters.contaminants, len(self._trials.accumulators)
        mixture, subject = contaminants.mixture, self._table.subject[trial]
        response = rng.integers(n, size=len(trial))
        if name == "omission_share":
            return np.full(len(trial), np.inf), response
        if name == "fast_share" and mixture.fast:
            return rng.lognormal(*mixture.fast, len(trial)), response
        if mixture.slow == "uniform":
            limit = np.full(self._table.n_subjects, np.median(contaminants.uniform_limit))
            limit[: len(contaminants.uniform_limit)] = contaminants.uniform_limit
            return rng.uniform(0, limit[subject]), response
        if mixture.slow == "learned":
            a, b = draws["lapse"][draw, subject].T
            return rng.lognormal(a, b, len(trial)) / 1000, response
        if contaminants.learns_accuracy and self._trials.correct_response is not None:
            wrong = rng.logistic(size=len(trial)) > draws["beta"][draw, -1]
            offset = wrong * rng.integers(1, n, size=len(trial))
            response = (self._trials.correct_response[trial] + offset) % n
        return rng.lognormal(*SLOW_LOGNORMAL, len(trial)), response
