"""The bounds of earlier trimming: those that were declared, or else those that the RTs show."""

import dataclasses

import numpy as np
import pandas as pd

from rtstan.trials import extremes
from rtstan.trials.request import OBSERVED, SIDES
from rtstan.trials.rows import Rows
from rtstan.trials.tail_gaps import ends_at_deadline, fast_end_is_cut, slow_end_is_cut
from rtstan.trials.trials import Trials
from rtstan.trials.units import declared_bounds, to_seconds
from rtstan.trials.wording import option

EVEN_REACH = 0.75  # from here on, trimming by sd removes more than about 1 in 200 fast RTs
_FURTHER = (
    "The slowest RTs end abruptly, short of their column of bounds, as if they were trimmed "
    "further.\nIf they were, estimates are biased unless that column has each cell's slowest RT."
)
_IN_GO_NO_GO = (
    "The slowest RTs end abruptly, short of the deadline, as trimmed ones do, and a go/no-go model "
    "makes NO ALLOWANCE for that.\nEstimates may be badly biased. Use the untrimmed data or, if "
    f"responses were cut off sooner, give that time as {option('deadline')}."
)


def with_declared_bounds(trials: Trials, rows: Rows) -> Trials:
    """The trials, still in the order of the rows, with the truncation that was declared."""
    if not (declared := rows.request.truncated):
        return trials
    lower, upper = (
        side if isinstance(side, str) else float(to_seconds(side, trials.unit)) for side in declared
    )
    columns = {
        name: to_seconds(bound, trials.unit)
        for name, bound in zip(SIDES, declared_bounds(rows), strict=True)
        if rows.has(name)
    }
    return dataclasses.replace(trials, truncated=(lower, upper), **columns)  # type: ignore[arg-type]


def with_observed_bounds(trials: Trials) -> Trials:
    """The trials, conditional on their extremes if that was asked for or if they look trimmed."""
    is_undeclared, truncated, notes = trials.arguments["truncated"] is None, trials.truncated, []
    if (is_undeclared or (truncated and truncated[1] != OBSERVED)) and _slow_end_is_cut(trials):
        if trials.nogo is not None:
            notes.append(_IN_GO_NO_GO)
        elif truncated and isinstance(truncated[1], str):
            notes.append(_FURTHER)
        elif truncated:
            truncated = truncated[0], OBSERVED
            notes.append(extremes.FURTHER_TAKEN)
        elif _fast_end_is_cut(trials) or _is_cut_evenly(trials):
            truncated = OBSERVED, OBSERVED
            notes.append(extremes.BOTH_TAKEN)
        else:  # the fastest RTs say much about the nondecision time, so they are not given up
            truncated = 0.0, OBSERVED
            notes.append(extremes.SLOWEST_TAKEN)
    if is_undeclared and not truncated and _fast_end_is_cut(trials):
        truncated = OBSERVED, np.inf
        notes.append(extremes.FASTEST_TAKEN)
    trials = dataclasses.replace(trials, truncated=truncated).conditioned_on_extremes()
    if (trials.omitted & ~trials.is_modelled).any():
        notes.append(extremes.OMISSIONS_GIVEN)
    return dataclasses.replace(trials, notes=(*trials.notes, *notes))


def _fast_end_is_cut(trials: Trials) -> bool:
    return fast_end_is_cut(trials.rt[trials.response >= 0])


def _is_cut_evenly(trials: Trials) -> bool:
    """Whether RTs reach about as far below their subject's mean as above.

    Trimming by mean and sd has then cut the fast end too, at another time for each subject.
    """
    rt = pd.Series(trials.rt).groupby(trials.subject)
    return bool(((rt.mean() - rt.min()) / (rt.max() - rt.mean())).median() > EVEN_REACH)


def _slow_end_is_cut(trials: Trials) -> bool:
    """A deadline explains an abrupt end only if trials that missed it are in the data."""
    answered, limit = trials.response >= 0, trials.bounds[1]
    if trials.deadline is not None:
        if not answered.all():
            limit = np.minimum(limit, trials.deadline)
        elif trials.keeps_omissions and ends_at_deadline(trials.rt, trials.deadline):
            return True
    # Under their shorter limits, a subject's slow tail cannot be seen.
    longest = pd.Series(limit).groupby(trials.subject).transform("max").to_numpy()
    used = answered & (limit == longest)
    return slow_end_is_cut(trials.rt[used], trials.subject[used], limit[used])
