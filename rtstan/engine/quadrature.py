"""Quadrature over trials: a few weighted RTs that stand for all those in a cell.

Within a cell the log likelihood is a smooth function of RT, so its sum over the trials in a narrow
bin is matched by the Gaussian rule for those trials' own distribution.
"""

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.design.distinct import distinct

TOLERANCE = 0.05  # for the sd, over draws, of the error in the total log likelihood
POINTS = 4
NEAR = 0.06  # seconds on either side of the onset, where bins are even in RT and not in its log


def warp(rt: Floats, onset: Floats, spread: Floats | None = None) -> Floats:
    """A scale on which the log likelihood varies evenly: much like log(RT - onset) far past it.

    Where onsets have a `spread`, the density bends again just past the last of them.
    """
    past = rt - onset
    start = np.maximum(onset - NEAR, onset / 2) + 1e-4
    below = np.log(np.minimum(rt, start) / start)
    near = 3 * (np.clip(rt, start, onset + NEAR) - start) / NEAR
    if spread is not None:
        near = near + 3 * np.clip((past - spread + NEAR / 3) / (NEAR * 4 / 3), 0, 1)
    return below + near + np.log(np.maximum(past, NEAR) / NEAR)


def compress(
    rt: Floats, cell: Ints, onset: Floats, width: Floats | float, spread: Floats | None = None
) -> tuple[Ints, Floats, Floats]:
    """Nodes for the trials: for each, a trial from its cell, its RT and its weight.

    `onset` is each trial's rough nondecision time, `spread` its range if it has one, and `width`
    that of its bin on `warp`'s scale. A bin with few distinct RTs keeps them, so `width=0` only
    merges ties, and is exact.
    """
    trial, tie = distinct([cell, rt], len(rt))
    rt, weight = rt[trial], np.bincount(tie).astype(float)
    if not np.any(width) or not len(rt):
        return trial, rt, weight
    warped = warp(rt, onset[trial], None if spread is None else spread[trial])
    step = np.floor(warped / np.broadcast_to(width, onset.shape)[trial])
    # With no contaminants a cell's fastest RT bounds the nondecision time, so it stays as it is.
    step[np.r_[True, np.diff(cell[trial]) != 0]] = np.finfo(float).min
    first = np.flatnonzero(np.r_[True, (np.diff(cell[trial]) != 0) | (np.diff(step) != 0)])
    size = np.diff(np.r_[first, len(rt)])
    crowded = size > POINTS
    inside = np.repeat(crowded, size)
    nodes, weights = _gaussian_rules(np.log(rt[inside]), weight[inside], size[crowded])
    return (
        np.r_[trial[~inside], np.repeat(trial[first[crowded]], POINTS)],
        np.r_[rt[~inside], np.exp(nodes.ravel())],
        np.r_[weight[~inside], weights.ravel()],
    )


def _gaussian_rules(x: Floats, weight: Floats, size: Ints) -> tuple[Floats, Floats]:
    """The Gaussian rule of each run of `size` weighted points, by Stieltjes and Golub-Welsch."""
    run = np.repeat(np.arange(len(size)), size)

    def total(values: Floats) -> Floats:
        return np.bincount(run, weight * values, len(size)).astype(float)

    mass = total(np.ones_like(x))
    centre = total(x) / mass
    x = x - centre[run]
    jacobi = np.zeros((len(size), POINTS, POINTS))
    previous, current = np.zeros_like(x), 1 / np.sqrt(mass)[run]
    for k in range(POINTS):
        jacobi[:, k, k] = total(x * current**2)
        if k + 1 < POINTS:
            following = (x - jacobi[run, k, k]) * current - jacobi[run, k, k - 1] * previous
            jacobi[:, k + 1, k] = np.sqrt(total(following**2))
            previous, current = current, following / jacobi[run, k + 1, k]
    nodes, vectors = np.linalg.eigh(jacobi)
    return centre[:, None] + nodes, mass[:, None] * vectors[:, 0] ** 2
