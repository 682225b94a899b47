"""Observed trials beside simulated ones, and any statistic computed alike on both."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rtstan.arrays import Floats, Ints
from rtstan.checks.posterior import check_level
from rtstan.structure import Outcomes
from rtstan.trials import Trials

USUAL_DRAWS = 200
FEWEST_DRAWS = 20
SETS_AT_A_DRAW = 50  # for the checks that hold the parameters at one posterior draw
MOST_VALUES = 60_000_000  # draws x trials that are kept, at 5 bytes each
BATCH = 2_000_000  # and that are worked on at a time

Array = NDArray[Any]


def affordable_draws(n_trials: int, wanted: int = USUAL_DRAWS, most: int = MOST_VALUES) -> int:
    """As many of the draws wanted as fit in memory."""
    return min(wanted, max(FEWEST_DRAWS, most // max(n_trials, 1)))


@dataclass(frozen=True)
class Batch:
    """Some data sets (rows) of one group's trials (columns).

    `rt` is in seconds, or NaN. `response` is an accumulator, or -1. `outcome` indexes
    `Replicates.outcomes`, and is -1 on a trial that is not scored.
    """

    rt: Array
    response: Array
    outcome: Array
    members: Ints

    def rts_by_outcome(self, n_outcomes: int) -> list[Array]:
        """For each outcome, `rt` with NaN on the trials that had another."""
        return [np.where(self.outcome == k, self.rt, np.nan) for k in range(n_outcomes)]


@dataclass(frozen=True)
class Compared:
    """A statistic's observed value (groups by values) and its replicates (draws first)."""

    observed: Floats
    replicated: Floats

    def __getitem__(self, values: Any) -> "Compared":
        return Compared(self.observed[:, values], self.replicated[:, :, values])

    def apply(self, function: Callable[[Floats], Floats]) -> "Compared":
        """Transform both alike. The function's last two axes are groups and values."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty cells
            return Compared(function(self.observed), function(self.replicated))

    def centre(self) -> Floats:
        """The median over the replicates in which the statistic exists."""
        flat = self.replicated.reshape(len(self.replicated), -1).T
        return row_quantiles(flat, [0.5]).reshape(self.observed.shape)

    def table(self, level: float, **values: Sequence[Any] | Array) -> pd.DataFrame:
        """A row for each group and value; `values` are columns that say what each value is."""
        check_level(level)
        n_groups, n_values = self.observed.shape
        flat = self.replicated.reshape(len(self.replicated), -1).T
        lower, upper = row_quantiles(flat, [(1 - level) / 2, (1 + level) / 2]).T
        return pd.DataFrame(
            {
                "group": np.repeat(np.arange(n_groups), n_values),
                **{name: np.tile(np.asarray(column), n_groups) for name, column in values.items()},
                "observed": self.observed.ravel(),
                "predicted": self.centre().ravel(),
                "lower": lower,
                "upper": upper,
                "level": level,
            }
        )


@dataclass(frozen=True)
class Replicates:
    """Trials, and simulated data sets with the same design."""

    trials: Trials
    simulated: Outcomes
    models_response: bool = True

    def __len__(self) -> int:
        return len(self.simulated.rt)

    @property
    def has_accuracy(self) -> bool:
        return self.models_response and self.trials.correct_response is not None

    @property
    def outcomes(self) -> tuple[str, ...]:
        """What RTs are split by: correctness, else the response, else nothing."""
        if self.has_accuracy:
            return ("correct", "error")
        return self.trials.accumulators if self.models_response else ("all",)

    def compare(self, groups: Sequence[Ints], statistic: Callable[[Batch], Array]) -> Compared:
        """The statistic, which gives a row of values for each data set, in each group of trials."""
        seen = Outcomes(self.trials.rt[None], self.trials.response[None])
        observed, replicated = [], []
        with np.errstate(invalid="ignore", divide="ignore"):  # an empty cell's statistic is NaN
            for members in groups:
                observed.append(statistic(self._batch(seen, slice(None), members))[0])
                batches = (self._batch(self.simulated, r, members) for r in self._rows(members))
                replicated.append(np.concatenate([statistic(batch) for batch in batches]))
        return Compared(np.array(observed, dtype=float), np.stack(replicated, axis=1, dtype=float))

    @cached_property
    def ranks(self) -> tuple[Floats, Floats]:
        """The span of predictive probability in which each observed RT lies; NaN if there is none.

        An RT above r of the m simulated ones spans r / (m + 1) to (r + 1) / (m + 1). If the model
        is right, a point drawn evenly from that span is exactly uniform, however small m is.
        """
        observed = self.trials.rt.astype(self.simulated.rt.dtype)
        below, above, answered = np.zeros((3, len(observed)))
        for rows in self._rows(observed):
            rt = self.simulated.rt[rows]
            below += (rt < observed).sum(axis=0)
            above += (rt > observed).sum(axis=0)
            answered += (~np.isnan(rt)).sum(axis=0)
        places = np.where(np.isnan(observed), np.nan, answered + 1)
        return below / places, 1 - above / places

    def _rows(self, columns: Array) -> list[slice]:
        step = max(1, BATCH // max(len(columns), 1))
        return [slice(first, first + step) for first in range(0, len(self), step)]

    def _batch(self, source: Outcomes, rows: slice, members: Ints) -> Batch:
        trials = self.trials
        rt, response = (x[rows].take(members, axis=1) for x in (source.rt, source.response))
        if not self.models_response:
            return Batch(rt, response, -np.isnan(rt).astype(np.int8), members)
        outcome = response if trials.nogo is None else np.where(response < 0, trials.nogo, response)
        if trials.correct_response is not None:
            wrong = outcome != trials.correct_response[members].astype(outcome.dtype)
            outcome = np.where(outcome < 0, np.int8(-1), wrong)
        return Batch(rt, response, outcome, members)


def row_quantiles(values: Array, probabilities: Sequence[float] | Array) -> Floats:
    """`np.nanquantile` of each row, many times faster. A row of NaN gives NaN."""
    ordered = np.sort(values, axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
    place = last * np.asarray(probabilities)
    first = place.astype(np.int64)
    low = np.take_along_axis(ordered, first, axis=1).astype(float)
    high = np.take_along_axis(ordered, np.minimum(first + 1, last), axis=1)
    return low + (place - first) * (high - low)
