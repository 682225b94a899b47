"""Trials as the rows of a likelihood: responses, omissions and truncation ranges.

See stan/functions/likelihood.stan and intervals.stan. Times are in seconds.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.design.distinct import Values, distinct
from rtstan.engine.quadrature import compress
from rtstan.models.shared.contaminants import Contaminants, lognormal_between
from rtstan.models.shared.mixture import OMISSION_SHARE
from rtstan.trials import Trials
from rtstan.trials.request import OPEN

# From some trials and a response for each, to columns that are equal where the modelled process
# gives that response the same density at every time.
CellOf = Callable[[Ints, Ints], Iterable[Values]]


@dataclass(frozen=True)
class Bins:
    """For quadrature over trials: the arguments of `compress`, in each trial's `unit` of time."""

    onset: Floats
    width: Floats | float
    unit: Floats | float = 1.0
    spread: Floats | None = None


@dataclass(frozen=True)
class Rows:
    """Responses, and then intervals: the omissions, and the ranges that trials could have been in.

    Attributes
    ----------
    subject
        Each trial's row of theta.
    kept
        The result of `Contaminants.kept` for the trials.
    rt, rt_trial, rt_response
        Each response row's time, one of the trials that it stands for, and its response.
    start, end, interval_trial
        The same for each interval. The open ones, whose end is infinite, come first.
    weight
        How many trials each row stands for; negative for a range, which divides their likelihood.
    row, range_row
        Each trial's own row (where no quadrature is used), and that of its range. They are the
        same for a trial that is conditioned on, whose likelihood is 1.
    """

    trials: Trials
    contaminants: Contaminants
    subject: Ints
    kept: Floats
    rt: Floats
    rt_trial: Ints
    rt_response: Ints
    start: Floats
    end: Floats
    interval_trial: Ints
    weight: Floats
    row: Ints
    range_row: Ints

    @property
    def edge_time(self) -> Floats:
        """The start of every interval, then the end of each closed one."""
        return np.r_[self.start, self.end[self.end < np.inf]]

    @property
    def edge_trial(self) -> Ints:
        return np.r_[self.interval_trial, self.interval_trial[self.end < np.inf]]

    @property
    def trial(self) -> Ints:
        """For every row, one of the trials that it stands for."""
        return np.r_[self.rt_trial, self.interval_trial]

    @property
    def response(self) -> Ints:
        """An interval has the unseen response of go/no-go, or else the first, which will do."""
        return np.r_[self.rt_response, np.full(len(self.start), self.trials.nogo or 0)]

    def stan_data(self) -> dict[str, Any]:
        """The rows, and the contaminants with their densities and probabilities there."""
        contaminants = self.contaminants.stan_data()
        return contaminants | {
            "J": len(contaminants["share_trials"]),
            "responses": len(self.trials.accumulators),
            "N": len(self.rt),
            "L": len(self.start),
            "E": len(self.edge_time),
            "weight": self.weight,
            "row_time": np.r_[self.rt, self.start],
            "end_time": self.end[self.end < np.inf],
            "row_subject": self.subject[self.trial] + 1,
            "g": self._under_contaminants(),
        }

    def _under_contaminants(self) -> Floats:
        """Each row's likelihood under a fast guess, a right lapse, a wrong lapse and not starting.

        Last is the chance of the row's choice by a "learned" lapse, whose time Stan has to add.
        """
        mixture, n = self.contaminants.mixture, len(self.rt)
        timing = np.zeros((len(self.weight), 3))
        if mixture.fast:
            timing[:, 0] = self._lognormal(*mixture.fast)
        if mixture.slow == "lognormal":
            timing[:, 1:] = self._lognormal(*mixture.slow_lognormal)[:, None]
        if mixture.slow == "uniform":
            timing[:, 1:] = self._uniform()[:, None]

        is_open = np.r_[np.zeros(n), self.end == np.inf][:, None]
        unseen = np.zeros((len(self.start), 3))
        if self.trials.nogo is not None:
            unseen = self._choices(self.interval_trial, np.full(len(unseen), self.trials.nogo))
        choices = np.vstack([self._choices(self.rt_trial, self.rt_response), 1 - unseen])
        g = timing * choices
        g[n:] += is_open[n:] * unseen
        g[:, 2] *= self.contaminants.learns_accuracy
        if mixture.fast and mixture.slow:
            g /= self.kept[self.trial][:, [0, 1, 1]]
        never_starts = is_open * (OMISSION_SHARE in self.contaminants.shares)
        return np.hstack([g, never_starts, choices[:, :1]])

    def _lognormal(self, location: float, scale: float) -> Floats:
        with np.errstate(divide="ignore"):
            z = (np.log(self.rt) - location) / scale
        density = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * scale * self.rt)
        return np.r_[density, lognormal_between(self.start, self.end, location, scale)]

    def _uniform(self) -> Floats:
        limits = self.contaminants.uniform_limit(self.trials, self.subject)
        at_rt, limit = limits[self.rt_trial], limits[self.interval_trial]
        length = np.minimum(self.end, limit) - np.minimum(self.start, limit)
        return np.r_[(self.rt <= at_rt) / at_rt, length / limit]

    def _choices(self, trial: Ints, response: Ints) -> Floats:
        """The probability that a fast guess, a right lapse and a wrong lapse give each response."""
        n, correct = len(self.trials.accumulators), self.trials.correct_response
        choices = np.full((len(trial), 3), 1 / n)
        if self.contaminants.learns_accuracy and correct is not None:
            choices[:, 1] = correct[trial] == response
            choices[:, 2] = (1 - choices[:, 1]) / (n - 1)
        return choices


def lay_out(
    trials: Trials,
    subject: Ints,
    cell_of: CellOf,
    contaminants: Contaminants,
    bins: Bins | None = None,
) -> Rows:
    """The distinct rows of these trials. With no `bins` only ties are merged, which is exact."""
    all_kept = contaminants.kept(trials)
    kept = [column for column in all_kept.T if np.ptp(column) > 0]

    def cells(trial: Ints, response: Ints) -> Ints:
        """A code that trials share when the whole mixture is the same function of time."""
        columns = [*cell_of(trial, response), subject[trial], *(each[trial] for each in kept)]
        if contaminants.learns_accuracy and trials.correct_response is not None:
            columns.append(trials.correct_response[trial] == response)
        if contaminants.mixture.slow == "uniform":
            columns.append(contaminants.uniform_limit(trials, subject)[trial])
        return distinct(columns, len(trial))[1]

    def unanswered_cells(trial: Ints) -> Ints:
        return cells(trial, np.full(len(trial), trials.nogo or 0))

    modelled, has_rt = trials.is_modelled, trials.response >= 0
    answered, omitted = np.flatnonzero(has_rt & modelled), np.flatnonzero(~has_rt)
    row = np.full(len(trials), -1)
    cell = cells(answered, trials.response[answered])
    node, rt, weight = _compressed(trials.rt[answered], cell, answered, bins)
    row[answered] = distinct([cell, trials.rt[answered]], len(cell))[1]

    # A given RT has a row of no weight, for its chance of being a contaminant. With none in the
    # model it has no row, since its density may then be zero.
    mixture = contaminants.mixture
    given = np.flatnonzero(has_rt & ~modelled & bool(mixture.fast or mixture.slow))
    row[given] = len(rt) + np.arange(len(given))
    rt_trial = np.r_[answered[node], given]
    rt, weight = np.r_[rt, trials.rt[given]], np.r_[weight, np.zeros(len(given))]

    deadline = np.full(len(trials), np.inf) if trials.deadline is None else trials.deadline
    example, omission = distinct([unanswered_cells(omitted), deadline[omitted]], len(omitted))
    row[omitted] = len(rt) + omission
    omissions = omitted[example]

    # With no truncation, the range holds all that can happen: that depends on the subject alone.
    lower, upper = np.where(modelled, trials.bounds, np.array(OPEN)[:, None])
    truncated = np.flatnonzero((lower > 0) | (upper < np.inf))
    cell = np.full(len(trials), -1)
    cell[truncated] = unanswered_cells(truncated)
    ranges, of_range = distinct([upper < np.inf, subject, cell, lower, upper, *kept], len(trials))
    range_row = len(rt) + len(omissions) + of_range
    row = np.where(row < 0, range_row, row)

    return Rows(
        trials,
        contaminants,
        subject,
        all_kept,
        rt=rt,
        rt_trial=rt_trial,
        rt_response=trials.response[rt_trial],
        start=np.r_[deadline[omissions], lower[ranges]],
        end=np.r_[np.full(len(omissions), np.inf), upper[ranges]],
        interval_trial=np.r_[omissions, ranges],
        weight=np.r_[
            weight, np.bincount(omission, modelled[omitted]), -np.bincount(of_range, modelled)
        ],
        row=row,
        range_row=np.where(modelled, range_row, row),
    )


def _compressed(
    rt: Floats, cell: Ints, trial: Ints, bins: Bins | None
) -> tuple[Ints, Floats, Floats]:
    if bins is None:
        return compress(rt, cell, rt, 0)
    unit = np.broadcast_to(bins.unit, bins.onset.shape)[trial]
    spread = None if bins.spread is None else bins.spread[trial] / unit
    onset = bins.onset[trial] / unit
    width = np.broadcast_to(bins.width, bins.onset.shape)[trial]
    node, time, weight = compress(rt / unit, cell, onset, width, spread)
    # Rounding must not take a subject's slowest RT past the end of their uniform lapses.
    slowest = np.zeros(cell.max(initial=0) + 1)
    np.maximum.at(slowest, cell, rt)
    return node, np.minimum(time * unit[node], slowest[cell[node]]), weight
