"""Trials as the rows and windows of the likelihood in stan/functions/rows.stan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.design.distinct import distinct
from rtstan.engine.quadrature import compress
from rtstan.models.race.cells import CellTable
from rtstan.trials import Trials

NOGO_NODES = 40


@dataclass(frozen=True)
class Layout:
    """Stan data for the rows, and each trial's row (where no quadrature is used) and window."""

    data: dict[str, Any]
    row: Ints
    window: Ints


def lay_out(
    trials: Trials, table: CellTable, learns_accuracy: bool, onset: Floats, width: float
) -> Layout:
    """Responses come first, then omissions, then the edges of the windows.

    `onset` and `width` are those of `compress`.
    """
    answered = np.flatnonzero(trials.response >= 0)
    unanswered = np.flatnonzero(trials.response < 0)
    deadline = np.full(len(trials), np.inf) if trials.deadline is None else trials.deadline

    cell = _cells(trials, table, answered, trials.response[answered])
    node, time, weight = compress(trials.rt[answered], cell, onset[answered], width)
    row = np.empty(len(trials), dtype=np.int64)
    row[answered] = distinct([cell, trials.rt[answered]], len(cell))[1]

    unseen = trials.nogo or 0
    example, code = _distinct_silences(trials, table, unanswered, deadline)
    row[unanswered] = len(node) + code
    omitted = unanswered[example]

    if trials.truncated:
        opened, window = _distinct_silences(trials, table, np.arange(len(trials)), deadline)
    else:  # the mass of all that can happen depends on the subject alone
        opened, window = distinct([table.subject], len(trials))
    edges = _edges(trials.truncated, deadline[opened])

    source = np.r_[answered[node], omitted, np.tile(opened, len(edges))]
    first = np.r_[trials.response[answered[node]], np.full(len(source) - len(node), unseen)]
    threshold, rate = _accumulators(table, source, first)
    seen = np.arange(len(source)) < len(node)
    nodes, weights = np.polynomial.legendre.leggauss(NOGO_NODES)
    rule = np.column_stack([nodes + 1, weights])[: 0 if trials.nogo is None else None] / 2
    data = {
        "accumulators": len(trials.accumulators),
        "M": len(source),
        "N": len(node),
        "time": np.r_[time, deadline[omitted], edges.ravel()],
        "weight": np.r_[weight, np.bincount(code), np.zeros(edges.size)],
        "subject": table.subject[source] + 1,
        "rate": rate.T + 1,
        "threshold": threshold.T + 1,
        "nondecision": table.nondecision[source] + 1,
        "choice": _choices(trials, source, first, learns_accuracy)
        * (seen | (trials.nogo is not None))[:, None],
        "nodes": len(rule),
        "rule": rule,
        "W": len(opened),
        "edges": len(edges),
        "window": len(source) - edges.size + 1 + np.arange(edges.size).reshape(edges.shape),
        "window_weight": np.bincount(window).astype(float),
    }
    return Layout(data, row, window)


def _accumulators(table: CellTable, trial: Ints, first: Ints) -> tuple[Ints, Ints]:
    """The thresholds and rates of these trials: those of `first`, then the others in any order."""
    size = table.matrix.shape[0]
    pairs = table.threshold[trial] * size + table.rate[trial]
    is_first = np.arange(pairs.shape[1]) == first[:, None]
    order = np.argsort(np.where(is_first, -1, pairs), axis=1)
    return np.divmod(np.take_along_axis(pairs, order, axis=1), size)


def _cells(trials: Trials, table: CellTable, trial: Ints, first: Ints) -> Ints:
    """A code that trials share when their likelihood is the same function of time."""
    threshold, rate = _accumulators(table, trial, first)
    columns = [table.nondecision[trial], *threshold.T, *rate.T]
    if trials.correct_response is not None:
        columns.append(trials.correct_response[trial] == first)
    return distinct(columns, len(trial))[1]


def _distinct_silences(
    trials: Trials, table: CellTable, trial: Ints, deadline: Floats
) -> tuple[Ints, Ints]:
    cell = _cells(trials, table, trial, np.full(len(trial), trials.nogo or 0))
    return distinct([cell, deadline[trial]], len(trial))


def _edges(truncated: tuple[float, float] | None, deadline: Floats) -> Floats:
    """The times of each window's start and, if an upper bound trimmed the omissions, its end."""
    lower, upper = truncated or (0.0, np.inf)
    edges = [np.full(len(deadline), lower)]
    if upper < np.inf:
        edges.append(np.minimum(upper, deadline))
    return np.array(edges)


def _choices(trials: Trials, trial: Ints, first: Ints, learns_accuracy: bool) -> Floats:
    """The probability that a fast guess, a right lapse and a wrong lapse choose `first`."""
    n = len(trials.accumulators)
    random = np.full(len(trial), 1 / n)
    if not learns_accuracy or trials.correct_response is None:
        return np.column_stack([random, random, 0 * random])
    right = trials.correct_response[trial] == first
    return np.column_stack([random, right, ~right / (n - 1)])
