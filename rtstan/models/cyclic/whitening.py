"""From the pilot to the change of variables in stan/functions/cyclic.stan.

It is exact whatever these numbers are: poor ones cost speed only.
"""

from typing import Any

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.pilot import Likelihood, Pilot
from rtstan.engine.program import Data
from rtstan.models.cyclic.bends import Profile, bent_lines
from rtstan.models.cyclic.design import CyclicDesign
from rtstan.models.cyclic.hierarchy import threshold_gaps
from rtstan.models.shared.constants import log_determinant

INCORRECT = [1, 3]  # the columns of the incorrect process's baselines
DEEPEST = 3.5  # how far below the pilot's estimate those are explored
LONGEST_STEP = 3  # in posterior sds


def whitening(design: CyclicDesign, pilot: Pilot, likelihood: Likelihood) -> dict[str, Any]:
    """The data of `coefficients_jacobian` and `bent_jacobian`.

    The second acts on "heights": each incorrect baseline less its regression on the subject's other
    coefficients, so that bending it leaves those as they were whitened.
    """
    precision = pilot.of_u.curvature + pilot.precision
    variance = np.linalg.inv(precision[:, INCORRECT][:, :, INCORRECT])
    weights = (variance @ precision[:, INCORRECT]).swapaxes(0, 1)
    lines = []
    for c, column in enumerate(INCORRECT):
        mode, sd = np.vecdot(weights[c], pilot.theta), np.sqrt(variance[:, c, c])
        steps, values = _profiles(pilot, likelihood, column, sd)
        prior_variance = 1 / pilot.precision[column, column]
        prior_mean = mode - prior_variance * pilot.u @ pilot.precision[column]
        grids = mode[:, None] + steps
        values += (grids - prior_mean[:, None]) ** 2 / (2 * prior_variance)
        profiles = [Profile(*subject) for subject in zip(grids, values, prior_mean, strict=True)]
        subject_lines, population_line = bent_lines(profiles, prior_variance)
        lines.append((weights[c], mode, sd, subject_lines, population_line[None]))
    names = ["height_weights", "height_mean", "height_sd", "subject_line", "population_line"]
    by_name = map(np.array, zip(*lines, strict=True))
    return _gaussian(design, pilot) | dict(zip(names, by_name, strict=True))


def constant_log_jacobian(data: Data) -> float:
    """The part of that change's log Jacobian which the program leaves out.

    It is of the axes and of each line's slope. The population's score is the subjects' mean score
    times the square root of their number.
    """
    of_subjects = data["subject_line"][..., 1] / data["height_sd"]
    of_population = data["population_line"][..., 1] * np.sqrt(len(data["axes"]))
    return log_determinant(data["axes"]) + np.log(of_subjects).sum() + np.log(of_population).sum()


def _gaussian(design: CyclicDesign, pilot: Pilot) -> dict[str, Any]:
    """Axes along which each subject's approximate posterior is independent, at any rho_phi.

    As rho_phi nears 1 the prior narrows the gap between the two thresholds, and the whitening must
    follow it. The axes diagonalise both the posterior precision and that part of it, so no matrix
    has to be factored while sampling.
    """
    gaps = np.zeros((design.n_splines, pilot.u.shape[1]))
    gaps[:, design.spline] = threshold_gaps(design)
    gap_precision = gaps[0] @ pilot.precision @ gaps[0]
    white = np.linalg.inv(np.linalg.cholesky(pilot.of_u.curvature + pilot.precision))
    share, turn = np.linalg.eigh(gap_precision * white @ gaps.T @ gaps @ white.mT)
    axes = turn.mT @ white
    return {
        "centre": np.tile(pilot.hierarchy.from_population @ pilot.beta, (len(axes), 1)),
        "axes": axes,
        "shift": np.matvec(axes, pilot.of_u.shift - pilot.coupling @ pilot.beta),
        "gap_share": np.clip(share, 0, 1),
        "gap_variance": [1 / gap_precision],
    }


def _profiles(
    pilot: Pilot, likelihood: Likelihood, column: int, sd: Floats
) -> tuple[Floats, Floats]:
    """Steps in one column from the pilot's estimate, and each subject's log posterior there."""

    def log_posterior(move: Floats) -> tuple[Floats, Floats]:
        value, gradient = likelihood(pilot.theta + move)
        prior_slope = (pilot.u + move) @ pilot.precision
        value = value - np.vecdot(pilot.u + move, prior_slope) / 2
        return np.fmax(value, -1e300), np.nan_to_num(gradient, posinf=0, neginf=0) - prior_slope

    lower = -np.geomspace(DEEPEST, sd / 3, 14)
    steps = np.vstack([lower, np.outer(np.arange(16) / 3, sd)])
    move = steps[..., None] * np.eye(pilot.u.shape[1])[column]
    value, gradient = log_posterior(move)

    # A lower rate leaves errors to be explained, so the other coefficients take a step to do so.
    below, others = slice(len(lower)), np.flatnonzero(np.arange(pilot.u.shape[1]) != column)
    covariance = np.linalg.inv((pilot.of_u.curvature + pilot.precision)[:, others][:, :, others])
    slope = gradient[below][..., others]
    step = np.matvec(covariance, slope)
    length = np.sqrt(np.abs(np.vecdot(slope, step)))[..., None]
    move[below, :, others] += step / np.maximum(1, length / LONGEST_STEP)
    value[below] = np.maximum(value[below], log_posterior(move[below])[0])
    return steps.T, value.T
