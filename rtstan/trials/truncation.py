"""The bounds of earlier trimming: those that were declared, or else those that the RTs show."""

import dataclasses

import numpy as np

from rtstan.trials.request import OBSERVED, OPEN, SIDES
from rtstan.trials.rows import Rows
from rtstan.trials.tail_gaps import fast_end_is_cut, slow_end_is_cut
from rtstan.trials.trials import Trials
from rtstan.trials.units import declared_bounds, to_seconds
from rtstan.trials.wording import count, option

_IF_BY_CELL = "If conditions were trimmed separately, give their bounds as columns."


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
    """The trials with any trimming that their RTs show, and notes on what is conditioned on."""
    notes = []
    if trials.arguments["truncated"] is None:
        trials, notes = _detected(trials)
    elif trials.truncated and trials.truncated[1] != OBSERVED and _slow_end_is_cut(trials):
        notes.append(
            "The slowest RTs end abruptly, short of any declared bound, as if trimmed further.\n"
            f"If so, estimates will be biased unless the upper bound is {OBSERVED!r}."
        )
    trials = trials.conditioned_on_extremes()
    if n_omitted := 0 if trials.keeps_omissions else int((trials.response < 0).sum()):
        notes.append(
            "Beside trimmed RTs, trials with no response do not show how slow the rest were, so "
            f"the {count(n_omitted, 'omission')} did not inform the fit."
        )
    return dataclasses.replace(trials, notes=(*trials.notes, *notes))


def _detected(trials: Trials) -> tuple[Trials, list[str]]:
    """Trimming by mean and sd cuts the fast end too, where it is hard to see: so both are taken."""
    is_slow_cut = _slow_end_is_cut(trials)
    if is_slow_cut and trials.nogo is not None:
        return trials, [
            "The slowest RTs end abruptly, short of the deadline, as if trimmed; go/no-go models "
            "make no allowance for that.\nEstimates may be badly biased: use the untrimmed data "
            f"or, if responses were cut off sooner, give that time as {option('deadline')}."
        ]
    advice = f"If nothing was removed, give {option('truncated', False)}."
    if is_slow_cut:
        return dataclasses.replace(trials, truncated=(OBSERVED, OBSERVED)), [
            "The slowest RTs end abruptly, as trimmed ones do, so each subject's fastest and "
            f"slowest RT were taken as their truncation bounds.\n{advice} {_IF_BY_CELL}"
        ]
    if fast_end_is_cut(trials.rt[trials.response >= 0]):
        return dataclasses.replace(trials, truncated=(OBSERVED, OPEN[1])), [
            "The fastest RTs start abruptly, as trimmed ones do, so each subject's fastest RT was "
            f"taken as their lower truncation bound.\n{advice}"
        ]
    return trials, []


def _slow_end_is_cut(trials: Trials) -> bool:
    """A deadline explains an abrupt end only if trials that missed it are in the data."""
    answered, limit = trials.response >= 0, trials.bounds[1]
    if trials.deadline is not None and not answered.all():
        limit = np.minimum(limit, trials.deadline)
    return slow_end_is_cut(trials.rt[answered], trials.subject[answered], limit[answered])
