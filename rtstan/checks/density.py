"""A posterior's density at one point, from draws of its conditional distribution.

Each draw s gives a normal N(m_s, V_s), and the posterior is their average (Rao-Blackwellisation).
V_s is zero where no conditional distribution is known, and so the average is smoothed: with a
kernel K = N(x, H), a locally normal density f has

    f(x) = (f * K)(x) N(x; m, C) / K(x),

where m and C are the mean and covariance of f K. That is the local likelihood estimate of degree
two. It is exact for a normal posterior at any H, and is the plain average as H goes to zero.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rtstan.arrays import Floats

BANDWIDTHS = (0.2, 0.3, 0.4, 0.55, 0.7, 1.0, 1.4, 2.0, 2.8)  # in posterior sds
FEWEST_DRAWS = 60  # the effective number that an estimate must rest on
LARGEST_ERROR = 0.35  # of a log density
FARTHEST = 4  # the largest squared distance of x from m, in C's metric, beyond one a dimension
BLOCKS = 20  # of consecutive draws, for the jackknife, which so allows for autocorrelation
RADII = np.arange(1, 12, 0.5)  # in posterior sds: where a tail is measured


@dataclass(frozen=True)
class LogDensity:
    """An estimate, and its Monte Carlo standard error."""

    value: float
    error: float


class Density:
    """From conditional `means` (draws by dimensions) and `covariances`, which may be singular."""

    def __init__(self, means: Floats, covariances: Floats) -> None:
        self._centre = means.mean(axis=0)
        spread = np.atleast_2d(np.cov(means.T)) + covariances.mean(axis=0)
        self._whiten = np.linalg.inv(np.linalg.cholesky(spread))
        self._means = (means - self._centre) @ self._whiten.T
        variances, self._axes = np.linalg.eigh(self._whiten @ covariances @ self._whiten.T)
        self._variances = variances.clip(0)
        self._log_jacobian = float(np.log(np.diag(self._whiten)).sum())

    def at(self, point: Floats) -> LogDensity | None:
        """The log density, or None if too few draws bear on it."""
        return self._estimate(self._whiten @ (point - self._centre))

    def at_most(self, point: Floats) -> float:
        """An upper bound on the log density at a point in the tail; NaN if there is none.

        The tail is measured on the way to the point, as far as the draws reach. From there it is
        taken to fall only as the power of the distance that it has reached, as a Student's t
        would at worst. A normal tail falls much faster.
        """
        end = self._whiten @ (point - self._centre)
        distance = float(np.linalg.norm(end))
        measured: list[tuple[float, LogDensity]] = []
        for radius in RADII[distance > RADII]:
            if (found := self._estimate(end * radius / distance)) is None:
                break
            measured.append((radius, found))
        if len(measured) < 3:
            return math.nan
        (near, higher), (far, lower) = measured[-3], measured[-1]
        last = lower.value + 2 * lower.error
        power = min((last - higher.value) / math.log(far / near), 0)
        return last + power * math.log(distance / far)

    def _estimate(self, point: Floats) -> LogDensity | None:
        """With the kernel whose error is least, counting what the smoothing may have changed.

        That is taken to be the change from the narrowest usable kernel, or to the next wider one.
        """
        offsets, found = np.vecmat(self._means - point, self._axes), []
        widest = 0.72 * math.sqrt(len(point))  # more dimensions need wider kernels
        for bandwidth in BANDWIDTHS:
            total = self._variances + bandwidth**2
            log_weight = -(offsets**2 / total + np.log(2 * np.pi * total)).sum(axis=1) / 2
            weight = np.exp(log_weight - log_weight.max())
            if (effective := weight.sum() ** 2 / (weight**2).sum()) >= FEWEST_DRAWS:
                values, squares = self._jackknife(offsets, bandwidth, weight)
                value = float(values[0] + log_weight.max()) + self._log_jacobian
                is_usable = bandwidth <= widest and squares[0] <= FARTHEST + len(point)
                found.append((value, (BLOCKS - 1) * values[1:].var(), is_usable))
                if len(found) > 1 and effective > len(weight) / 4:
                    break
        estimates = [
            LogDensity(
                value, math.sqrt(variance + max((value - x) ** 2 for x in (found[0][0], wider)))
            )
            for (value, variance, is_usable), (wider, *_) in pairwise(found)
            if is_usable
        ]
        best = min(estimates, key=lambda each: each.error, default=None)
        return best if best and best.error <= LARGEST_ERROR else None

    def _jackknife(
        self, offsets: Floats, bandwidth: float, weight: Floats
    ) -> tuple[Floats, Floats]:
        """The log density and the squared distance of x from m: from all the draws, and then
        without each block of them."""
        shrinkage = bandwidth**2 / (self._variances + bandwidth**2)
        first = np.matvec(self._axes, offsets * shrinkage)
        second = self._axes * (self._variances * shrinkage)[:, None] @ self._axes.mT
        second += first[:, :, None] * first[:, None]

        block = np.arange(len(weight)) * BLOCKS // len(weight)
        is_kept = block != np.arange(-1, BLOCKS)[:, None]
        total = is_kept @ weight
        shares = is_kept * weight / total[:, None]
        mean = shares @ first
        covariance = np.tensordot(shares, second, 1) - mean[:, :, None] * mean[:, None]
        squares = np.vecdot(mean, np.matvec(np.linalg.pinv(covariance, hermitian=True), mean))
        log_volume = np.linalg.slogdet(covariance / bandwidth**2)[1]
        return np.log(total / is_kept.sum(axis=1)) - (log_volume + squares) / 2, squares
