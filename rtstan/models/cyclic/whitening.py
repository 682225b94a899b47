"""From the pilot to the change of variables in stan/functions/cyclic.stan.

It is exact whatever these numbers are: poor ones cost speed only.
"""

from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import nnls
from scipy.special import ndtr

from rtstan.arrays import Floats
from rtstan.engine.pilot import Likelihood, Pilot
from rtstan.models.cyclic.design import CyclicDesign
from rtstan.models.cyclic.hierarchy import threshold_gaps

INCORRECT = [1, 3]  # the columns of the incorrect process's baselines
DEEPEST = 3.5  # how far below the pilot's estimate those are explored
LONGEST_STEP = 3  # in posterior sds
SCORES = np.linspace(-3, 2.5, 23)  # the normal scores at which their quantiles are matched
MOST_STRETCH = 40
BEND_WIDTH = 0.5  # in normal scores


def whitening(design: CyclicDesign, pilot: Pilot, likelihood: Likelihood) -> dict[str, Any]:
    """The data of `coefficients_jacobian` and `lowering_jacobian`."""
    data = _gaussian(design, pilot)
    precision = pilot.own.curvature + pilot.precision
    variance = np.linalg.inv(precision[:, INCORRECT][:, :, INCORRECT])
    heights = variance @ precision[:, INCORRECT]  # each baseline, less its regression on the rest
    bends = []
    for c, column in enumerate(INCORRECT):
        height, sd = heights[:, c], np.sqrt(variance[:, c, c])
        profiles = zip(*_profiles(pilot, likelihood, column, sd), strict=True)
        shift, slope, bend, stretch = np.array([_match(*own) for own in profiles]).T
        # The straight part of the match goes into the Gaussian.
        mode, gain = np.vecdot(height, pilot.theta), slope / sd - 1
        data["centre"][:, column] += shift + gain * (np.vecdot(height, data["centre"]) - mode)
        data["axes"][:, :, column] += gain[:, None] * np.matvec(data["axes"], height)
        bends.append([height, mode + shift + slope * bend, slope * BEND_WIDTH, stretch])
    names = ["height", "bend", "width", "stretch"]
    return data | dict(zip(names, zip(*bends, strict=True), strict=True))


def _gaussian(design: CyclicDesign, pilot: Pilot) -> dict[str, Any]:
    """Axes along which each subject's approximate posterior is independent, at any rho_phi.

    As rho_phi nears 1 the prior pinches the gap between the two thresholds, and the whitening must
    follow it. The axes diagonalise both the posterior precision and that part of it, so no matrix
    has to be factored while sampling.
    """
    gaps = np.zeros((design.n_splines, pilot.u.shape[1]))
    gaps[:, design.spline] = threshold_gaps(design)
    gap_precision = gaps[0] @ pilot.precision @ gaps[0]
    white = np.linalg.inv(np.linalg.cholesky(pilot.own.curvature + pilot.precision))
    share, turn = np.linalg.eigh(gap_precision * white @ gaps.T @ gaps @ white.mT)
    axes = turn.mT @ white
    return {
        "centre": np.tile(pilot.hierarchy.from_population @ pilot.beta, (len(axes), 1)),
        "axes": axes,
        "pull": np.matvec(axes, pilot.own.shift - pilot.coupling @ pilot.beta),
        "gap_share": np.clip(share, 0, 1),
        "gap_variance": [1 / gap_precision],
    }


def _profiles(
    pilot: Pilot, likelihood: Likelihood, column: int, sd: Floats
) -> tuple[Floats, Floats]:
    """Steps in one column from the pilot's estimate, and each subject's log posterior there."""

    def log_posterior(move: Floats) -> tuple[Floats, Floats]:
        value, gradient = likelihood(pilot.theta + move)
        prior_pull = (pilot.u + move) @ pilot.precision
        value = value - np.vecdot(pilot.u + move, prior_pull) / 2
        return np.fmax(value, -1e300), np.nan_to_num(gradient, posinf=0, neginf=0) - prior_pull

    lower = -np.geomspace(DEEPEST, sd / 3, 14)
    steps = np.vstack([lower, np.outer(np.arange(16) / 3, sd)])
    move = steps[..., None] * np.eye(pilot.u.shape[1])[column]
    value, gradient = log_posterior(move)

    # A lower rate leaves errors to be explained, so the other coefficients take a step to do so.
    below, others = slice(len(lower)), np.flatnonzero(np.arange(pilot.u.shape[1]) != column)
    covariance = np.linalg.inv((pilot.own.curvature + pilot.precision)[:, others][:, :, others])
    pull = gradient[below][..., others]
    step = np.matvec(covariance, pull)
    length = np.sqrt(np.abs(np.vecdot(pull, step)))[..., None]
    move[below, :, others] += step / np.maximum(1, length / LONGEST_STEP)
    value[below] = np.maximum(value[below], log_posterior(move[below])[0])
    return steps.T, value.T


def _match(steps: Floats, log_density: Floats) -> tuple[float, float, float, float]:
    """The bent line from a standard normal x that best gives this density's quantiles.

    It is `shift + slope * (x - stretch * softplus(bend - x))`, with a softplus of `BEND_WIDTH`.
    """
    fine = np.linspace(steps[:-1], steps[1:], 20, endpoint=False).T.ravel()
    relative = np.maximum(log_density - log_density.max(), -40)
    mass = np.cumsum(np.exp(PchipInterpolator(steps, relative)(fine)) * np.gradient(fine))
    quantiles = np.interp(ndtr(SCORES), mass / mass[-1], fine)
    local = np.gradient(quantiles, SCORES).clip(1e-9)
    weight = np.exp(-(SCORES**2) / 8) / local  # so that errors are in normal scores
    least = max(local.min() / 2, local.max() / MOST_STRETCH)

    def centred(values: Floats) -> Floats:
        return weight * (values - np.average(values, weights=weight**2))

    fits = []
    for bend in SCORES:
        lowering = BEND_WIDTH * np.logaddexp(0, (bend - SCORES) / BEND_WIDTH)
        terms = np.column_stack([centred(SCORES), -centred(lowering)])
        (more, extra), error = nnls(terms, centred(quantiles - least * SCORES))
        slope = least + more
        shift = np.average(quantiles - slope * SCORES + extra * lowering, weights=weight**2)
        fits.append((error, (float(shift), slope, bend, extra / slope)))
    return min(fits)[1]
