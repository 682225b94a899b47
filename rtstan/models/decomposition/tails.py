"""The probability of an RT past an interval's edge, as an integral over a tail of the density."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rtstan.arrays import Bools, Floats, Ints
from rtstan.models.shared.rows import Rows

EXACT_STEP = 0.1  # of `tail_rule`, where no wider one is asked for
# Seconds from an edge, at a time scale of 1, beyond which the density counts as zero.
FAST_TAIL, SLOW_TAIL = 2, 60
NO_DENSITY = 1e-100  # keeps the ratio defined where the density underflows at every node


@dataclass(frozen=True)
class Tails:
    """`constant + weight @ density(time)` has each edge's slow tail, and then each one's fast tail.

    `edge` is the one that each time belongs to. Only a lower bound has its fast tail integrated.
    """

    is_lower_bound: Bools
    constant: Floats
    weight: sparse.csr_array
    time: Floats
    edge: Ints


def tails_of(rows: Rows, step: float, time_scale: float) -> Tails:
    """A deadline or an upper bound takes the integral over the slow tail, divided by 1.

    A lower bound takes that integral over the sum of both tails. One less the fast tail would be
    simpler, but where that tail holds nearly all the density its error could leave zero, which is
    a false peak in the likelihood. With no lower bound the probability is 1: a range then holds
    every fast RT, even those below zero, as in the paper.
    """
    edge_time, n = rows.edge_time, len(rows.edge_time)
    is_start = np.zeros(n, dtype=bool)
    is_start[: len(rows.start)] = rows.weight[len(rows.rt) :] < 0
    is_lower_bound, is_zero = is_start & (edge_time > 0), edge_time == 0

    def nodes(is_used: Bools, direction: int, length: float) -> tuple[Ints, Floats, Floats]:
        distance, weight = (time_scale * x for x in tail_rule(step, length))
        times = edge_time[is_used, None] + direction * distance
        return (
            np.flatnonzero(is_used).repeat(len(distance)),
            times.ravel(),
            np.tile(weight, len(times)),
        )

    slow, fast = nodes(~is_zero, 1, SLOW_TAIL), nodes(is_lower_bound, -1, FAST_TAIL)
    edge, time, weight = (np.concatenate(pair) for pair in zip(slow, fast, strict=True))
    row = np.r_[slow[0], n + fast[0]]
    matrix = sparse.csr_array((weight, (row, np.arange(len(row)))), (2 * n, len(row)))
    constant = np.r_[is_zero + is_lower_bound * NO_DENSITY, ~is_lower_bound]
    return Tails(is_lower_bound, constant, matrix, time, edge)


def tail_rule(step: float, length: float) -> tuple[Floats, Floats]:
    """Nodes and weights for a decaying function over 0 to `length` seconds.

    It is the trapezoid rule in u, where the node is exp(u - exp(-u)) times 50 ms.
    """
    u = np.arange(-2.4, np.log(length / 0.05) + step, step)
    nodes = 0.05 * np.exp(u - np.exp(-u))
    return nodes, step * nodes * (1 + np.exp(-u))
