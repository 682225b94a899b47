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
    line = x - w @ x
    line /= np.sqrt(w @ line**2)
    terms = np.array([x**0, line, y - w @ y - (w * y) @ line * line])
    # Beside a line, (x - knot)+ and (knot - x)+ are the same term. The smaller loses fewer digits.
    rising = _hinge_products(x, terms * w)
    falling = _hinge_products(-x[::-1], (terms * w)[:, ::-1])[:, ::-1]
    rises = rising[-1] < falling[-1]
    mean, slope, residual, square = np.where(rises, rising, falling)
    unexplained = square - mean**2 - slope**2  # each hinge's square, once the line is taken out
    usable = np.flatnonzero(unexplained[1:-1] > COLLINEAR * square[1:-1]) + 1

    best, pair = -np.inf, None
    step = max(1, PAIRS_AT_ONCE // len(x))
    for start in range(0, len(usable) - 1, step):
        i, j = usable[start : start + step, None], usable[start + 1 :]
        inner = np.where(rises[i], j, i)  # of two that face the same way, the one inside the other
        overlap = (rises[i] == rises[j]) * (square[inner] + (x[j] - x[i]) * mean[inner])
        shared = overlap - mean[i] * mean[j] - slope[i] * slope[j]
        left = unexplained[j] - shared**2 / unexplained[i]
        allowed = (i < j) & (left > COLLINEAR * square[j])
        second = (residual[j] - shared / unexplained[i] * residual[i]) ** 2 / np.where(
            allowed, left, 1
        )
        explained = np.where(allowed, residual[i] ** 2 / unexplained[i] + second, -np.inf)
        row, column = np.unravel_index(explained.argmax(), explained.shape)
        if explained[row, column] > best:
            best, pair = explained[row, column], (int(i[row, 0]), int(j[column]))
    return pair


def _hinge_products(x: Floats, weighted: Floats) -> Floats:
    """The inner products of (x - knot)+, for a knot at each x, with each row and with itself.

    The first row holds the weights alone.
    """

    def from_here(values: Floats) -> Floats:
        return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]

    gaps = np.diff(x)
    products = np.pad(from_here(gaps * from_here(weighted)[:, 1:]), [(0, 0), (0, 1)])
    square = from_here(gaps * (products[0, :-1] + products[0, 1:]))
    return np.vstack([products, np.append(square, 0)])
