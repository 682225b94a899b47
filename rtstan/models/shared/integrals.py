"""Numerical integrals within a row, with as few points as each row proves to need.

See stan/functions/averaging.stan. A row's integrals are Gauss-Legendre rules, whose orders rise
together with the row's level.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rtstan.arrays import Bools, Floats, Ints
from rtstan.engine.program import Data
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
NO_POINTS: Data = {"ranged": 0, "positioned": 0, "points": [0, 0], "point_nodes": 0}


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
        super().__init__(plain.program, rows, plain.data | {**self._points()}, plain.draw_data)

    def __len__(self) -> int:
        return sum(self.data["points"]) or len(self._plain)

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

    def _points(self) -> Data:
        rows, data = self._plain.rows, {}
        of_rt, of_interval = np.split(self.levels, [len(rows.rt)])
        if rows.trials.nogo is not None:
            nodes, weights = _unit_rule(NOGO_NODES_PER_ORDER * ORDERS[of_interval.max()][0])
            data = {"nodes": len(nodes), "rule": np.column_stack([nodes, weights])}
        if not (self._ranges.nondecision or self._ranges.own):
            return data

        used = np.unique(self.levels)
        rules = [_rule(level, self._ranges) for level in used]
        lag, position, weight = np.hstack(rules)
        size = np.array([rule.shape[1] for rule in rules])
        of_edge = np.r_[of_interval, of_interval[rows.end < np.inf]]
        points = []
        for name, levels in {"rt": of_rt, "edge": of_edge}.items():
            rule = np.searchsorted(used, levels)
            first = np.r_[0, size[rule].cumsum()]
            row = np.repeat(np.arange(len(rule)), size[rule])
            node = (size.cumsum() - size)[rule][row] + np.arange(len(row)) - first[row]
            data |= {f"{name}_row": row + 1, f"{name}_node": node + 1}
            data[f"{name}_first"] = first[: None if len(row) else 0] + 1
            points.append(len(row))
        if self._ranges.own:  # the positions join the table of values, as fixed ones
            table = self._plain.data
            data |= {
                "V": table["V"] + len(position),
                "n_fixed": table["n_fixed"] + len(position),
                "fixed_value": np.r_[table["fixed_value"], position],
                "node_position": table["V"] + np.arange(len(position)) + 1,
            }
        return data | {
            "ranged": self._ranges.nondecision,
            "positioned": self._ranges.own,
            "points": points,
            "point_nodes": len(lag),
            "node_lag": lag,
            "node_weight": weight,
        }


def _agree(one: Floats, other: Floats, allowed: Floats) -> Bools:
    """By row, at every draw at which the finer rule finds the row possible."""
    with np.errstate(invalid="ignore"):
        rounding = 2e-7 * np.abs(other)  # rows have seven significant figures
        return ((np.abs(one - other) <= allowed + rounding) | (other == -np.inf)).all(axis=0)


@cache
def _unit_rule(order: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def _rule(level: int, ranges: Ranges) -> Floats:
    """The lag, position and weight of each node."""
    first, second = ORDERS[level]
    lag, lag_weight = _unit_rule(first if ranges.nondecision else 1)
    place, place_weight = _unit_rule((second if ranges.nondecision else first) if ranges.own else 1)
    return np.array(
        [
            np.repeat(lag, len(place)),
            np.tile(place - 0.5, len(lag)),
            np.outer(lag_weight, place_weight).ravel(),
        ]
    )
