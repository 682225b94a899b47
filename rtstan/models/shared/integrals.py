"""Numerical integrals within a row, with as few points as each row proves to need.

See stan/functions/racing.stan and nondecision.stan. A row's integrals are Gauss-Legendre rules,
whose orders rise together until the row is exact. For sampling, they are then lowered one by one.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import roots_legendre

from rtstan.arrays import Bools, Floats, Ints
from rtstan.models.shared.likelihood import REFINING_DRAWS, Likelihood, error_sd
from rtstan.structure import Draws

# At each level, the order of a row's first integral, and of its second if it has two.
ORDERS = (
    *((1, 1), (2, 2), (3, 2), (4, 3), (5, 3), (6, 4), (8, 5), (10, 6), (13, 8), (17, 11)),
    *((24, 15), (34, 20), (48, 28), (68, 40), (96, 56), (136, 80)),
)
# Where there are no draws to check with: the orders for a pilot, and for comparing bins.
ROUGH_ORDERS, USUAL_ORDERS = (6, 2), (17, 3)
MOST_OWN_ORDER = 8  # of those, where the family's own range is the only one
NOGO_NODES_PER_ORDER = 12
# The error in a row's log likelihood that counts as none: with a nondecision range, and without.
EXACT_WITH_RANGE, EXACT = 2e-5, 5e-7
# Just past the onset, the log density plunges faster than any rule can follow. So from this level
# on, an RT whose log likelihood is below this need only be right to a hundredth of that.
REMOTE_LEVEL, REMOTE = 7, -200


@dataclass(frozen=True)
class Ranges:
    """Whether the nondecision time has a range, and whether a quantity of the family's own has."""

    nondecision: bool
    own: bool


class IntegratedLikelihood(Likelihood):
    """The `plain` likelihood averaged over the `ranges`.

    `orders` has, by row, the order for the nondecision range, for the family's own range, and for
    an unseen response's time, which is zero where there is none.
    """

    def __init__(self, plain: Likelihood, ranges: Ranges, orders: Ints | None = None) -> None:
        self._plain, self._ranges = plain, ranges
        self.orders = self._unchecked(USUAL_ORDERS) if orders is None else orders
        data = plain.data | rule_data(self.orders)
        super().__init__(plain.program, plain.rows, data, plain.draw_data)

    def __len__(self) -> int:
        points = _points(self.orders)
        return int(points.sum() + points[len(self.rows.rt) :][self.rows.end < np.inf].sum())

    def rough(self) -> Likelihood:
        return self._with(self._unchecked(ROUGH_ORDERS))

    def refined(self, draws: Draws, n: int = REFINING_DRAWS) -> "IntegratedLikelihood":
        """Each row at the first level that agrees with the next two, at `n` of these draws."""
        some = _some(draws, n)
        exact = EXACT_WITH_RANGE if self._ranges.nondecision else EXACT
        levels = np.full(len(self.rows.weight), len(ORDERS) - 1)
        is_open, found = np.ones(len(levels), dtype=bool), []
        for level in range(2, len(ORDERS)):  # lower orders are seldom exact
            found.append(self._at(level * is_open).by_row(some))
            if len(found) >= 3:
                allowed = np.full(found[0].shape, exact)
                if level - 2 >= REMOTE_LEVEL:
                    allowed = np.maximum(allowed, self._remote_allowance(found[-1], found[0]))
                agrees = is_open & _agree(found[-3], found[-2], allowed)
                agrees &= _agree(found[-3], found[-1], allowed)
                levels[agrees], is_open = level - 2, is_open & ~agrees
            if not is_open.any():
                break
        return self._at(levels)

    def economical(self, draws: Draws, tolerance: float) -> Likelihood:
        """Each integral at the order that best trades its points against its error, at a price.

        An error that is the same at every draw leaves the posterior as it is, so its sd counts.
        """
        exact = self.refined(draws)
        truth, by_row = exact.evaluate(draws)["log_likelihood"], exact.by_row(draws)
        options = {
            k: exact._lowered(k, draws, by_row) for k in range(3) if exact.orders[k].max() > 1
        }
        for price in np.geomspace(32, 8192, 9) / tolerance:  # of error, in points
            orders = exact.orders.copy()
            for k, (lower, points, error) in options.items():
                best = np.argmin(points + price * error, axis=0)
                orders[k] = lower[best, np.arange(len(best))]
            likelihood = self._with(orders)
            if error_sd(likelihood.evaluate(draws)["log_likelihood"], truth) <= tolerance:
                return likelihood
        return exact

    def finer(self) -> Likelihood:
        return self._with(np.where(self.orders > 1, 2 * self.orders, self.orders))

    def _lowered(self, k: int, draws: Draws, by_row: Floats) -> tuple[Ints, Floats, Floats]:
        """Lower orders for integral k, with their points and errors: each is levels by rows."""
        unit = NOGO_NODES_PER_ORDER if k == 2 else 1
        below = [unit * first for first, _ in ORDERS if unit * first < self.orders[k].max()]
        lower, points, errors = [], [], []
        for order in below:
            is_lower = order < self.orders[k]
            orders = self.orders.copy()
            orders[k] = np.minimum(order, orders[k])
            found = self._with(np.where(is_lower, orders, orders.clip(max=1))).by_row(draws)
            lower.append(orders[k])
            points.append(_points(orders))
            errors.append(np.where(is_lower & (self.rows.weight != 0), error_sd(found, by_row), 0))
        # An order that happens to do better than a higher one is not trusted.
        error = np.maximum.accumulate([np.zeros(len(by_row.T)), *errors[::-1]])[::-1]
        # The other integrals will be lowered too, so their points count for less than they are.
        others = _points(self.orders) / self.orders[k].clip(1)
        cost = np.array([*points, _points(self.orders)]) / np.sqrt(others)
        return np.array([*lower, self.orders[k]]), cost, error * np.abs(self.rows.weight)

    def _remote_allowance(self, by_row: Floats, rough: Floats) -> Floats:
        """Draws by rows. An RT's log likelihood is its row's, less that of its range in `rough`."""
        rows, allowance = self.rows, np.zeros(by_row.shape)
        own = by_row[:, : len(rows.rt)] - rough[:, rows.range_row[rows.rt_trial]]
        allowance[:, : len(rows.rt)] = np.where(own < REMOTE, -own / 100, 0)
        return allowance

    def _with(self, orders: Ints) -> "IntegratedLikelihood":
        return IntegratedLikelihood(self._plain, self._ranges, orders)

    def _at(self, levels: Ints) -> "IntegratedLikelihood":
        first, second = np.array(ORDERS)[levels].T
        return self._with(self._orders(first, second if self._ranges.nondecision else first))

    def _unchecked(self, orders: tuple[int, int]) -> Ints:
        first, second = orders
        return self._orders(
            first, second if self._ranges.nondecision else min(first, MOST_OWN_ORDER)
        )

    def _orders(self, first: Ints | int, own: Ints | int) -> Ints:
        """Those orders, for the integrals that each row has."""
        rows, ranges = self._plain.rows, self._ranges
        is_interval = np.arange(len(rows.weight)) >= len(rows.rt)
        varies = np.r_[np.ones(len(rows.rt), bool), (rows.start > 0) | (rows.end < np.inf)]
        has_unseen = is_interval & (rows.trials.nogo is not None)
        return np.array(
            [
                np.where(varies & ranges.nondecision, first, 1),
                np.where(varies & ranges.own, own, 1),
                has_unseen * np.where(varies, NOGO_NODES_PER_ORDER * first, 1),
            ]
        )


def no_integrals(n_rows: int) -> dict[str, Any]:
    """The Stan data for rows that each are a single point."""
    return rule_data(np.tile([[1], [1], [0]], n_rows))


def rule_data(orders: Ints) -> dict[str, Any]:
    """The rules of these orders as Stan data. The first is the midpoint, and zero has none."""
    rules, index = [_unit_rule(1)], np.minimum(orders, 1)
    for k, of_row in enumerate(orders):
        for order in np.flatnonzero(np.bincount(of_row)[2:]) + 2:
            rules.append(_lag_rule(order) if k == 0 else _unit_rule(order))
            index[k, of_row == order] = len(rules)
    return {
        "rules": len(rules),
        "rule": index,
        "rule_start": np.cumsum([1, *map(len, rules)]),
        "rule_nodes": np.vstack(rules),
    }


def _points(orders: Ints) -> Ints:
    return orders[0] * orders[1] * (1 + orders[2])


def _some(draws: Draws, n: int) -> Draws:
    picked = np.unique(np.linspace(0, len(draws["theta"]) - 1, n).astype(int))
    return {name: values[picked] for name, values in draws.items()}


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


@cache
def _lag_rule(order: int) -> Floats:
    """A rule whose nodes crowd toward the longest nondecision time, as its order rises.

    The decision time is shortest there, and a quick decision's density is a narrow peak.
    """
    nodes, weights = _unit_rule(order).T
    if order < 3:
        return _unit_rule(order)
    crowding = min((order - 1) / 2, 3)
    weights = weights * np.exp(crowding * nodes)
    return np.column_stack(
        [1 - np.expm1(crowding * nodes) / np.expm1(crowding), weights / weights.sum()]
    )
