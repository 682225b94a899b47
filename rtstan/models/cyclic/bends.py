"""Bent lines from standard normals to the skewed posteriors of the incorrect baselines.

Errors bound such a rate from above. Where contaminants can explain them, only the prior bounds it
from below: for one subject or, if everyone is accurate, for the whole population at once.
A "height" is such a baseline less its regression on the subject's other coefficients.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import nnls
from scipy.special import logsumexp, ndtr, softmax

from rtstan.arrays import Floats

SCORES = np.linspace(-3, 2.5, 23)  # the normal scores at which quantiles are matched
BENDS = np.linspace(-7, 2.5, 39)
EVERY_SCORE = np.linspace(-60, 60, 1201)
HIGH = 0.85  # a quantile of the population's shift
SHIFTS = np.r_[-np.geomspace(18, 0.02, 70), np.linspace(0, 4, 41)]  # of the population
SHIFT_SD = 6  # about what the priors on delta and gamma allow


@dataclass(frozen=True)
class Profile:
    """A subject's log likelihood at some heights, below which it is flat, and their prior mean."""

    heights: Floats
    log_likelihood: Floats
    prior_mean: float

    def posteriors(self, variance: float) -> tuple[Floats, Floats]:
        """A fine grid of heights, and the log of prior x likelihood there, for each shift."""
        lowest = self.heights[0]
        known = np.linspace(self.heights[:-1], self.heights[1:], 10, endpoint=False).T.ravel()
        grid = np.r_[np.arange(lowest + SHIFTS[0], lowest - 0.05, 0.1), known]
        relative = np.maximum(self.log_likelihood - self.log_likelihood.max(), -1000)
        likelihood = PchipInterpolator(self.heights, relative)(np.maximum(grid, lowest))
        prior = -((grid - self.prior_mean - SHIFTS[:, None]) ** 2) / (2 * variance)
        return grid, prior + likelihood + np.log(np.gradient(grid))


def bent_lines(profiles: list[Profile], variance: float) -> tuple[Floats, Floats]:
    """Each subject's line to their height, and the line to the mean of the subjects' scores.

    The first are fitted with the population high, where errors bind. Below their bends they all
    have the prior's sd for a slope, so a lower mean score takes everyone down together.
    """
    posteriors = [profile.posteriors(variance) for profile in profiles]
    evidence = sum(logsumexp(log_posterior, axis=1) for _, log_posterior in posteriors)
    weight = softmax(evidence - (SHIFTS / SHIFT_SD) ** 2 / 2 + np.log(np.gradient(SHIFTS)))
    high = np.searchsorted(weight.cumsum(), HIGH)

    lines, n = [], len(profiles)
    mean, spread = np.zeros((2, len(SHIFTS)))  # of the mean score, under each shift
    for grid, log_posterior in posteriors:
        probability = softmax(log_posterior, axis=1)
        lines.append(_match(grid, probability[high].cumsum(), np.sqrt(variance)))
        score = np.interp(grid, _along(lines[-1], EVERY_SCORE), EVERY_SCORE)
        mean += probability @ score / n
        spread += np.vecdot(probability, (score - (probability @ score)[:, None]) ** 2) / n**2
    sd = np.sqrt(spread) + 1e-4
    grid = np.sort(np.ravel(mean + np.linspace(-4, 4, 17)[:, None] * sd))
    return np.array(lines), _match(grid, ndtr((grid[:, None] - mean) / sd) @ weight)


def _along(line: Floats, score: Floats) -> Floats:
    """As `bent_jacobian` in stan/functions/cyclic.stan."""
    intercept, slope, bend, growth = line
    return intercept + slope * (score - growth * np.logaddexp(0, 2 * (bend - score)) / 2)


def _match(grid: Floats, below: Floats, steepest: float | None = None) -> Floats:
    """The line that best gives the quantiles of a distribution, whose share `below` is given."""
    quantiles = np.interp(ndtr(SCORES), below, grid)
    local = np.gradient(quantiles, SCORES).clip(1e-9)
    weight = np.exp(-(SCORES**2) / 8) / local  # so that errors are in normal scores

    def centred(values: Floats) -> Floats:
        return weight * (values - np.average(values, weights=weight**2))

    fits = []
    for bend in BENDS:
        lower = -np.logaddexp(0, 2 * (bend - SCORES)) / 2
        upper = SCORES - lower  # the parts of a score below the bend and above it
        if steepest is None:
            slope, steep = nnls(
                np.column_stack([centred(upper), centred(lower)]), centred(quantiles)
            )[0]
            steep = max(steep, slope, local.min())
        else:
            left = centred(quantiles - steepest * lower)
            slope, steep = left @ centred(upper) / np.sum(centred(upper) ** 2), steepest
        slope = min(max(slope, local.min() / 2), steep)
        missed = quantiles - slope * upper - steep * lower
        line = [np.average(missed, weights=weight**2), slope, bend, steep / slope - 1]
        fits.append((np.sum(centred(missed) ** 2), line))
    return np.array(min(fits)[1])
