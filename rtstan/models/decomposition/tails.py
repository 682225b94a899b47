"""The probability of an RT past an interval's edge, as an integral over a tail of the density."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rtstan.arrays import Floats, Ints
from rtstan.models.shared.rows import Rows

EXACT_STEP = 0.1  # of `tail_rule`, where no wider one is asked for
FAST_TAIL, SLOW_TAIL = 2, 60  # seconds from an edge, beyond which the density counts as zero


@dataclass(frozen=True)
class Tails:
    """Each edge's probability is `constant + weight @ density(time)`. `edge` is each node's."""

    constant: Floats
    weight: sparse.csr_array
    time: Floats
    edge: Ints


def tails_of(rows: Rows, step: float) -> Tails:
    """A deadline or an upper bound takes the slow tail, and a lower bound 1 less the fast tail.

    A range with no lower bound holds every fast RT, even those below zero, as in the paper. A
    fast tail never takes a wider `step`: where it holds most of the density, a small error in it
    could take a denominator to zero, and so make a false peak in the likelihood.
    """
    edge_time = rows.edge_time
    is_lower_bound = np.zeros(len(edge_time), dtype=bool)
    is_lower_bound[: len(rows.start)] = rows.weight[len(rows.rt) :] < 0
    edges, times, weights = [], [], []
    for is_used, sign, (distance, weight) in (
        (~is_lower_bound, 1, tail_rule(step, SLOW_TAIL)),
        (is_lower_bound & (edge_time > 0), -1, tail_rule(EXACT_STEP, FAST_TAIL)),
    ):
        edges.append(np.flatnonzero(is_used).repeat(len(distance)))
        times.append((edge_time[is_used, None] + sign * distance).ravel())
        weights.append(np.tile(sign * weight, is_used.sum()))
    edge, time, weight = np.concatenate(edges), np.concatenate(times), np.concatenate(weights)
    matrix = sparse.csr_array((weight, (edge, np.arange(len(edge)))), (len(edge_time), len(edge)))
    return Tails(is_lower_bound.astype(float), matrix, time, edge)


def tail_rule(step: float, length: float) -> tuple[Floats, Floats]:
    """Nodes and weights for a decaying function over 0 to `length` seconds.

    It is the trapezoid rule in u, where the node is exp(u - exp(-u)) times 50 ms.
    """
    u = np.arange(-2.4, np.log(length / 0.05) + step, step)
    nodes = 0.05 * np.exp(u - np.exp(-u))
    return nodes, step * nodes * (1 + np.exp(-u))
