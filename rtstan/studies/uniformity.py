"""Whether ranks are uniform: simultaneous bands for their empirical distribution function.

The test is that of Säilynoja, Bürkner and Vehtari (2022), Statistics and Computing 32, 32. Its
probabilities are computed exactly: simulation would be too coarse for the small ones that testing
many quantities needs. Ranks run from 0 to `top`.
"""

import numpy as np
from scipy import stats

from rtstan.arrays import Floats, Ints

_RESOLUTION = 1e-11  # of one minus a probability


def points(top: int) -> Floats:
    """The chance of a rank of at most 0, 1, ..., top - 1."""
    return np.arange(1, top + 1) / (top + 1)


def counts(ranks: Ints, top: int) -> Ints:
    """How many ranks are at most 0, 1, ..., top - 1."""
    return np.bincount(ranks, minlength=top + 1).cumsum()[:-1]


def band(n: int, top: int, level: float) -> tuple[Ints, Ints]:
    """The narrowest equal-tailed limits that hold all the `counts` of `n` uniform ranks at once
    with a probability of `level` or more."""
    tails = _tails(n, top)
    candidates = np.unique(tails)
    low, high = 0, len(candidates) - 1
    while low < high:
        middle = (low + high + 1) // 2
        if _chance_within(tails >= candidates[middle]) >= level:
            low = middle
        else:
            high = middle - 1
    allowed = tails >= candidates[low]
    return allowed.argmax(axis=1), n - allowed[:, ::-1].argmax(axis=1)


def p_value(ranks: Ints, top: int) -> float:
    """The chance that uniform ranks stray as far, anywhere, as these do at their worst."""
    tails = _tails(len(ranks), top)
    worst = tails[np.arange(top), counts(ranks, top)].min()
    p = 1 - _chance_within(tails > worst)
    return p if p > _RESOLUTION else min(2 * top * float(worst), _RESOLUTION)  # an upper bound


def _tails(n: int, top: int) -> Floats:
    """The smaller binomial tail of each count (columns) at each point (rows)."""
    below = stats.binom.cdf(np.arange(n + 1), n, points(top)[:, None])
    return np.minimum(below, below[::-1, ::-1])  # the upper tail, so that mirror images tie


def _chance_within(allowed: np.ndarray) -> float:
    """Uniform ranks' counts are those of a Poisson process, given its total."""
    top, n = len(allowed), allowed.shape[1] - 1
    step = np.trim_zeros(stats.poisson.pmf(np.arange(n + 1), n / (top + 1)), "b")
    chance = np.eye(1, n + 1)[0]
    for here in allowed:
        chance = np.convolve(chance, step)[: n + 1] * here
    return float(np.convolve(chance, step)[n] / stats.poisson.pmf(n, n))
