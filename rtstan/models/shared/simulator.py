"""Simulating trials from a process and its contaminants, under the rules of the data."""

from collections.abc import Callable

import numpy as np

from rtstan.arrays import Bools, Floats, Ints
from rtstan.errors import InputError
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.mixture import OMISSION_SHARE
from rtstan.structure import Draws, Outcomes
from rtstan.trials import Trials

BATCH = 200_000  # trials x draws at a time
MOST_REDRAWS = 10_000
SHORTEST_RT = 1e-6  # seconds, to which RTs are rounded

# From pairs of a draw and a trial to the RT and response of each; an infinite RT for none.
Sampler = Callable[[Ints, Ints, np.random.Generator], tuple[Floats, Ints]]
# From a batch of draws to the sampler of the modelled process at those draws.
Process = Callable[[Draws], Sampler]


class Rules:
    """What happens to the process's trials on their way into the data."""

    def __init__(self, contaminants: Contaminants, trials: Trials, subject: Ints) -> None:
        self._contaminants, self._trials, self._subject = contaminants, trials, subject
        self._uniform_limit = contaminants.uniform_limit(trials, subject)
        self._kept = contaminants.kept(trials)
        self._deadline = trials.deadline
        lower, upper = trials.bounds
        self._given = ~trials.is_modelled
        self._lower = np.where(self._given, 0, np.maximum(lower, SHORTEST_RT))
        self._upper = np.where(self._given, np.inf, upper)

    def within_bounds(
        self, sampler: Sampler, draws: Draws, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Draw each trial again until it is one that the trimming would have kept."""
        shape = len(draws["share"]), len(self._trials)
        draw, trial = np.indices(shape).reshape(2, -1)
        rt, response = self._once(sampler, draws, draw, trial, rng)
        left = np.flatnonzero(self._is_trimmed(rt.reshape(shape), slice(None)))
        for _ in range(MOST_REDRAWS):
            if not len(left):
                return rt.reshape(shape), response.reshape(shape)
            rt[left], response[left] = self._once(sampler, draws, draw[left], trial[left], rng)
            left = left[self._is_trimmed(rt[left], trial[left])]
        raise InputError(
            "Some of these parameter values almost never give an RT inside the truncation bounds, "
            "so trials cannot be simulated from them. If they come from the prior, narrow it."
        )

    def _is_trimmed(self, rt: Floats, trial: Ints | slice) -> Bools:
        """An omission is slower than any bound."""
        return (rt < self._lower[trial]) | (np.where(np.isnan(rt), np.inf, rt) > self._upper[trial])

    def _once(
        self, sampler: Sampler, draws: Draws, draw: Ints, trial: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        trials, subject = self._trials, self._subject[trial]
        rt, response = sampler(draw, trial, rng)

        share = draws["share"][draw, subject]
        weight = share / self._kept[trial]
        chance = rng.random(len(rt)) * (1 + (weight - share).sum(axis=1))
        replaced = np.flatnonzero(chance < weight.sum(axis=1))
        kind = (chance[replaced, None] >= weight[replaced].cumsum(axis=1)[:, :-1]).sum(axis=1)
        for k, name in enumerate(self._contaminants.shares):
            at = replaced[kind == k]
            rt[at], response[at] = self._contaminant(name, draws, draw[at], trial[at], rng)

        unanswered: Bools = np.isinf(rt)  # never started, even if these trials have no deadline
        if trials.nogo is not None:
            unanswered |= response == trials.nogo
        if self._deadline is not None:
            unanswered |= rt >= self._deadline[trial]
        rt[unanswered], response[unanswered] = np.nan, -1
        given = self._given[trial]
        rt[given], response[given] = trials.rt[trial[given]], trials.response[trial[given]]
        return rt, response

    def _contaminant(
        self, name: str, draws: Draws, draw: Ints, trial: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        mixture, n = self._contaminants.mixture, len(self._trials.accumulators)
        response = rng.integers(n, size=len(trial))
        if name == OMISSION_SHARE:
            return np.full(len(trial), np.inf), response
        if name == mixture.fast_name and mixture.fast:
            return rng.lognormal(*mixture.fast, len(trial)), response
        if mixture.slow == "uniform":
            return rng.uniform(0, self._uniform_limit[trial]), response
        if mixture.slow == "learned":
            a, b = draws["lapse"][draw, self._subject[trial]].T
            return rng.lognormal(a, b, len(trial)) / 1000, response
        if self._contaminants.learns_accuracy and self._trials.correct_response is not None:
            wrong = rng.logistic(size=len(trial)) > draws["beta"][draw, -1]
            offset = wrong * rng.integers(1, n, size=len(trial))
            response = (self._trials.correct_response[trial] + offset) % n
        return rng.lognormal(*mixture.slow_lognormal, len(trial)), response


def simulate(
    process: Process,
    contaminants: Contaminants,
    draws: Draws,
    trials: Trials,
    subject: Ints,
    rng: np.random.Generator,
    rules_type: type[Rules] = Rules,
) -> Outcomes:
    """A replicate of `trials` for each draw, under their deadline, go/no-go rule and truncation.

    Trials that are conditioned on are repeated. `subject` is each trial's place among the subjects
    of the draws.
    """
    n_draws, n_trials = len(draws["share"]), len(trials)
    rt = np.empty((n_draws, n_trials), dtype=np.float32)
    response = np.empty((n_draws, n_trials), dtype=np.int8)
    rules = rules_type(contaminants, trials, subject)
    step = max(1, BATCH // n_trials)
    for first in range(0, n_draws, step):
        batch = slice(first, first + step)
        some_draws = {name: values[batch] for name, values in draws.items()}
        time, response[batch] = rules.within_bounds(process(some_draws), some_draws, rng)
        rt[batch] = np.minimum(time, np.finfo(rt.dtype).max)
    return Outcomes(rt, response)


def with_new_subjects(
    draws: Draws,
    fitted: Trials,
    n_new: int,
    draw_subjects: Callable[[int], Draws],
    rng: np.random.Generator,
) -> Draws:
    """The draws with `n_new` more subjects, whose variables `draw_subjects(n_new)` gives.

    A new subject takes the contaminants of a fitted one at random, whether or not they are pooled.
    """
    if n_new <= 0:
        return draws
    if fitted.n_subjects == 1:
        raise InputError(
            "A fit to one subject knows nothing of how subjects differ, so it cannot predict "
            f"another. Label the rows {fitted.subjects[0]!r}."
        )
    n_draws = len(draws["share"])
    like = np.arange(n_draws)[:, None], rng.integers(fitted.n_subjects, size=(n_draws, n_new))
    new = draw_subjects(n_new) | {n: draws[n][like] for n in ("share", "lapse") if n in draws}
    return draws | {name: np.concatenate([draws[name], x], axis=1) for name, x in new.items()}
