"""Where predicted quantiles bend away from observed ones (Eq. 3.8), and weights from it (3.9)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from rtstan.arrays import Floats

PAIRS_AT_ONCE = 500_000
COLLINEAR = 1e-10  # the least share of a hinge that the other terms must leave unexplained


@dataclass(frozen=True)
class Segments:
    """Three joined lines: their two knots, their slopes, and their value at each observation."""

    knots: tuple[float, float]
    slopes: Floats
    fitted: Floats


def best_segments(x: Floats, y: Floats, weight: Floats) -> Segments | None:
    """The weighted least-squares fit of `y` on sorted `x`, over every pair of knots among the `x`.

    The knots are different values, and neither is the least or the greatest, so there is no fit
    with fewer than four distinct values.
    """
    values, group = np.unique(x, return_inverse=True)
    if len(values) < 4:
        return None
    total = np.bincount(group, weight)
    pair = _best_pair(values, np.bincount(group, weight * y) / total, total / total.sum())
    if pair is None:
        return None
    low, high = values[list(pair)]
    terms = np.column_stack([x**0, x, np.maximum(x - low, 0), np.maximum(x - high, 0)])
    root = np.sqrt(weight)
    coefficients = np.linalg.lstsq(terms * root[:, None], y * root)[0]
    return Segments((float(low), float(high)), coefficients[1:].cumsum(), terms @ coefficients)


def slow_weights(rt: Floats, low: float, high: float) -> Floats:
    """Eq. 3.9: a logistic in RT that is 0.05 at `low` and 0.5 at `high`; a step if they tie."""
    if low == high:
        return np.heaviside(rt - high, 0.5)
    return expit(np.log(19) * (rt - high) / (high - low))


def _best_pair(x: Floats, y: Floats, w: Floats) -> tuple[int, int] | None:
    """The knots whose hinges explain most of what a line leaves. `w` sums to one."""

    def above(values: Floats) -> Floats:
        return np.cumsum(values[::-1])[::-1]

    gaps = np.append(np.diff(x), 0)

    def with_hinges(values: Floats) -> Floats:
        """The weighted inner product of `values` with the hinge at each x."""
        return above(gaps * np.append(above(w * values)[1:], 0))

    line = x - w @ x
    line /= np.sqrt(w @ line**2)
    mean, slope = with_hinges(x**0), with_hinges(line)
    residual = with_hinges(y - w @ y - (w * y) @ line * line)
    square = above(gaps * (mean + np.append(mean[1:], 0)))
    own = square - mean**2 - slope**2  # each hinge's square, once the line is taken out
    usable = np.flatnonzero(own[1:-1] > COLLINEAR * square[1:-1]) + 1

    best, pair = -np.inf, None
    step = max(1, PAIRS_AT_ONCE // len(x))
    for start in range(0, len(usable) - 1, step):
        i, j = usable[start : start + step, None], usable[start + 1 :]
        shared = square[j] + (x[j] - x[i] - mean[i]) * mean[j] - slope[i] * slope[j]
        left = own[j] - shared**2 / own[i]
        allowed = (i < j) & (left > COLLINEAR * square[j])
        second = (residual[j] - shared / own[i] * residual[i]) ** 2 / np.where(allowed, left, 1)
        explained = np.where(allowed, residual[i] ** 2 / own[i] + second, -np.inf)
        row, column = np.unravel_index(explained.argmax(), explained.shape)
        if explained[row, column] > best:
            best, pair = explained[row, column], (int(i[row, 0]), int(j[column]))
    return pair
