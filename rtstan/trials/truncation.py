"""The bounds of earlier trimming: those that were declared, or else those that the RTs show."""

import dataclasses

import numpy as np

from rtstan.trials import extremes
from rtstan.trials.request import OBSERVED, SIDES
from rtstan.trials.rows import Rows
from rtstan.trials.tail_gaps import fast_end_is_cut, slow_end_is_cut
from rtstan.trials.trials import Trials
from rtstan.trials.units import declared_bounds, to_seconds
from rtstan.trials.wording import option

_FURTHER = (
    "The slowest RTs end abruptly, short of any declared bound, as if they were trimmed further.\n"
    f"If they were, estimates are biased unless the upper side of {option('truncated')} is "
    f"{OBSERVED!r}."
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
        elif truncated:
            notes.append(_FURTHER)
        else:  # trimming by mean and sd cuts the fast end too, where it is hard to see
            truncated = OBSERVED, OBSERVED
            notes.append(extremes.BOTH_TAKEN)
    if is_undeclared and not truncated and fast_end_is_cut(trials.rt[trials.response >= 0]):
        truncated = OBSERVED, np.inf
        notes.append(extremes.FASTEST_TAKEN)
    trials = dataclasses.replace(trials, truncated=truncated).conditioned_on_extremes()
    if (trials.omitted & ~trials.is_modelled).any():
        notes.append(extremes.OMISSIONS_GIVEN)
    return dataclasses.replace(trials, notes=(*trials.notes, *notes))


def _slow_end_is_cut(trials: Trials) -> bool:
    """A deadline explains an abrupt end only if trials that missed it are in the data."""
    answered, limit = trials.response >= 0, trials.bounds[1]
    if trials.deadline is not None and not answered.all():
        limit = np.minimum(limit, trials.deadline)
    return slow_end_is_cut(trials.rt[answered], trials.subject[answered], limit[answered])
