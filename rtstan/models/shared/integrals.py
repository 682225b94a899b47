"""Numerical integrals within a row, with as few points as each row proves to need.

See stan/functions/racing.stan and nondecision.stan. A row's integrals are Gauss-Legendre rules,
whose orders rise together with the row's level.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import roots_legendre

from rtstan.arrays import Bools, Floats, Ints
from rtstan.models.shared.likelihood import Likelihood
from rtstan.structure import Draws

# At each level, the order of a row's first integral, and of its second if it has two.
ORDERS = (
    *((1, 1), (2, 2), (3, 2), (4, 3), (5, 3), (6, 4), (8, 5), (10, 6), (13, 8), (17, 11)),
    *((24, 15), (34, 20), (48, 28), (68, 40), (96, 56), (136, 80)),
)
UNCHECKED_LEVEL = 6  # for the pilot, which has no draws to check with
NOGO_NODES_PER_ORDER = 12
EXACT = 2e-5  # the error in a row's log likelihood that counts as none
# Just past the onset, the log density plunges faster than any rule can follow. So from this level
# on, an RT whose log likelihood is below this need only be right to a hundredth of that.
REMOTE_LEVEL, REMOTE = 7, -200
CHECKED_DRAWS = 8


@dataclass(frozen=True)
class Ranges:
    """Whether the nondecision time has a range, and whether a quantity of the family's own has."""

    nondecision: bool
    own: bool


class IntegratedLikelihood(Likelihood):
    """The `plain` likelihood averaged over the `ranges`, with a level for each row."""

    def __init__(self, plain: Likelihood, ranges: Ranges, levels: Ints | None = None) -> None:
        rows = plain.rows
        self._plain, self._ranges = plain, ranges
        if levels is None:
            levels = np.full(len(rows.weight), UNCHECKED_LEVEL)
        is_certain = np.r_[np.zeros(len(rows.rt), bool), (rows.start == 0) & (rows.end == np.inf)]
        self.levels = np.where(is_certain, 0, levels)
        self._orders = self._orders_at(self.levels)
        super().__init__(plain.program, rows, plain.data | rule_data(self._orders), plain.draw_data)

    def __len__(self) -> int:
        points = self._orders[:2].prod(axis=0) * (1 + self._orders[2])
        return int(points.sum() + points[len(self.rows.rt) :][self.rows.end < np.inf].sum())

    def refined(self, draws: Draws, tolerance: float = 0) -> Likelihood:
        """Each row at the first level that agrees with the next two, at some of these draws.

        A row's error counts once for each trial that it stands for, unless it is to be exact. The
        lowest orders get less of the `tolerance`, since their errors have one sign and add up.
        """
        n = len(draws["theta"])
        picked = np.unique(np.linspace(0, n - 1, CHECKED_DRAWS).astype(int))
        some = {name: values[picked] for name, values in draws.items()}
        per_trial = tolerance / np.abs(self.rows.weight).clip(1)
        first = 0 if tolerance else 2  # lower orders are seldom exact
        # A row that never agrees is finer where it is to be exact, so that a fit's check sees it.
        levels = np.full(len(per_trial), len(ORDERS) - (3 if tolerance else 1))
        is_open, found = np.ones(len(levels), dtype=bool), []
        for level in range(first, len(ORDERS)):
            found.append(self._at(level * is_open).by_row(some))
            if len(found) >= 3:
                allowed = np.maximum(per_trial * min(ORDERS[level - 2][0] / 6, 1), EXACT)
                if level - 2 >= REMOTE_LEVEL:
                    allowed = np.maximum(allowed, self._remote_allowance(found[-1], found[0]))
                agrees = is_open & _agree(found[-3], found[-2], allowed)
                agrees &= _agree(found[-3], found[-1], allowed)
                levels[agrees], is_open = level - 2, is_open & ~agrees
            if not is_open.any():
                break
        return self._at(levels)

    def finer(self) -> Likelihood:
        return self._at(np.minimum(self.levels + 2, len(ORDERS) - 1))

    def _remote_allowance(self, by_row: Floats, rough: Floats) -> Floats:
        """Draws by rows. An RT's log likelihood is its row's, less that of its range in `rough`."""
        rows, allowance = self.rows, np.zeros(by_row.shape)
        own = by_row[:, : len(rows.rt)] - rough[:, rows.range_row[rows.rt_trial]]
        allowance[:, : len(rows.rt)] = np.where(own < REMOTE, -own / 100, 0)
        return allowance

    def _at(self, levels: Ints) -> "IntegratedLikelihood":
        return IntegratedLikelihood(self._plain, self._ranges, levels)

    def _orders_at(self, levels: Ints) -> Ints:
        """By row, the orders for the nondecision range, the family's own and an unseen response."""
        first, second = np.array(ORDERS)[levels].T
        rows, ranges, one = self._plain.rows, self._ranges, np.ones_like(first)
        has_unseen = (np.arange(len(levels)) >= len(rows.rt)) & (rows.trials.nogo is not None)
        own = (second if ranges.nondecision else first) if ranges.own else one
        lags = first if ranges.nondecision else one
        return np.array([lags, own, has_unseen * NOGO_NODES_PER_ORDER * first])


def no_integrals(n_rows: int) -> dict[str, Any]:
    """The Stan data for rows that each are a single point."""
    return rule_data(np.tile([[1], [1], [0]], n_rows))


def rule_data(orders: Ints) -> dict[str, Any]:
    """The Gauss-Legendre rules of these orders as Stan data. An order of zero has no rule."""
    used = np.flatnonzero(np.bincount(np.r_[0, 1, orders.ravel()]))
    return {
        "rules": len(used) - 1,
        "rule": np.searchsorted(used, orders),
        "rule_start": used.cumsum() + 1,
        "rule_nodes": np.vstack([_unit_rule(order) for order in used[1:]]),
    }


def _agree(one: Floats, other: Floats, allowed: Floats) -> Bools:
    """By row, at every draw at which the finer rule finds the row possible."""
    with np.errstate(invalid="ignore"):
        rounding = 2e-7 * np.abs(other)  # rows have seven significant figures
        return ((np.abs(one - other) <= allowed + rounding) | (other == -np.inf)).all(axis=0)


@cache
def _unit_rule(order: int) -> Floats:
    """Nodes on (0, 1) and their weights, as columns."""
    nodes, weights = roots_legendre(order)
    return np.column_stack([nodes + 1, weights]) / 2
