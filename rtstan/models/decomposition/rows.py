"""Trials as the times and rows of stan/decomposition.stan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rtstan.arrays import Floats, Ints
from rtstan.design.distinct import distinct
from rtstan.engine.quadrature import NEAR, compress
from rtstan.models.decomposition.windows import Windows
from rtstan.trials import Trials

EXACT_STEP = 0.1  # of the rule for a tail's probability, where no wider one is asked for


@dataclass(frozen=True)
class Layout:
    """Stan data for the rows, and each trial's row (where no quadrature is used) and window."""

    data: dict[str, Any]
    row: Ints
    window: Ints


@dataclass(frozen=True)
class Bins:
    """For quadrature over trials: the `width` of `compress`, which is also the step of `tail_rule`.

    Bins are even in RT within `reach` of each trial's `peak`, and widen beyond.
    """

    peak: Floats
    reach: Floats
    width: float


@dataclass(frozen=True)
class _Tails:
    """For some rows: `sign` times the probability of an RT past their `edge`, in a `direction`."""

    row: Ints
    edge: Floats
    direction: int
    sign: int


def lay_out(trials: Trials, windows: Windows, n_shares: int, bins: Bins | None) -> Layout:
    """Responses come first, then omissions, then windows. With no bins, only ties are merged."""
    subject, limit = windows.subject(trials), windows.outlier_limit(trials)
    opened, cell = distinct([subject, limit], len(trials))
    answered, silent = np.flatnonzero(np.isfinite(trials.rt)), np.flatnonzero(np.isnan(trials.rt))
    node, time, weight = _compressed(trials.rt, cell, answered, bins)
    example, code = distinct([cell[silent]], len(silent))
    responses, omitted = answered[node], silent[example]
    row = np.empty(len(trials), dtype=np.int64)
    row[answered] = distinct([cell[answered], trials.rt[answered]], len(answered))[1]
    row[silent] = len(responses) + code

    others = np.r_[omitted, opened]
    is_window = np.arange(len(others)) >= len(omitted)
    lower, upper = np.full(len(others), windows.lower), windows.upper(trials)[others]
    tails = [
        _Tails(np.flatnonzero(~is_window & (not windows.closed)), limit[others], 1, 1),
        _Tails(np.flatnonzero(is_window & (lower > 0)), lower, -1, -1),
        _Tails(np.flatnonzero(is_window & (upper < np.inf)), upper, 1, -1),
    ]
    node_row, node_time, node_weight = _nodes(tails, bins.width if bins else EXACT_STEP)
    integral = sparse.csr_array(
        (node_weight, (node_row, np.arange(len(node_row)))), shape=(len(others), len(node_row))
    )

    kept = np.maximum(np.minimum(upper, limit[others]) - lower, 0) / limit[others]
    outlier = np.r_[(trials.rt[responses] <= limit[responses]) / limit[responses], is_window * kept]
    omission = np.arange(len(outlier)) >= len(responses)
    data = {
        "M": len(time) + len(node_time),
        "N": len(time),
        "time": np.r_[time, node_time],
        "time_subject": subject[np.r_[responses, others[node_row]]] + 1,
        "R": len(outlier),
        "weight": np.r_[weight, np.bincount(code), -np.bincount(cell)].astype(float),
        "subject": subject[np.r_[responses, others]] + 1,
        "whole": is_window.astype(float),
        "nonzero": integral.nnz,
        "integral": integral.data,
        "integral_column": len(time) + integral.indices + 1,
        "integral_start": integral.indptr + 1,
        "share_mass": np.column_stack([outlier, omission])[:, :n_shares],
    }
    return Layout(data, row, len(responses) + len(omitted) + cell)


def tail_rule(step: float, reach: float) -> tuple[Floats, Floats]:
    """Nodes and weights for a decaying function over 0 to `reach` seconds.

    It is the trapezoid rule in u, where the node is exp(u - exp(-u)) times 50 ms.
    """
    u = np.arange(-2.4, np.log(reach / 0.05) + step, step)
    nodes = 0.05 * np.exp(u - np.exp(-u))
    return nodes, step * nodes * (1 + np.exp(-u))


def _compressed(
    rt: Floats, cell: Ints, answered: Ints, bins: Bins | None
) -> tuple[Ints, Floats, Floats]:
    """`compress`, in a unit of time that makes the reach its `NEAR`."""
    if bins is None:
        return compress(rt[answered], cell[answered], rt[answered], 0)
    unit = bins.reach[answered] / NEAR
    peak = bins.peak[answered] / unit
    node, time, weight = compress(rt[answered] / unit, cell[answered], peak, bins.width)
    return node, time * unit[node], weight


def _nodes(tails: list[_Tails], step: float) -> tuple[Ints, Floats, Floats]:
    """Each node's row, time and weight."""
    rows, times, weights = [], [], []
    for own in tails:
        distance, weight = tail_rule(step, reach=60 if own.direction > 0 else 2)
        rows.append(own.row.repeat(len(distance)))
        times.append((own.edge[own.row, None] + own.direction * distance).ravel())
        weights.append(np.tile(own.sign * weight, len(own.row)))
    return np.concatenate(rows), np.concatenate(times), np.concatenate(weights)
