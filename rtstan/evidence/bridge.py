"""The normalising constant of a density, from draws of it, by bridge sampling.

The estimator is the optimal one of Meng and Wong (1996), Statistica Sinica 6, 831-860. Its error
is that of Frühwirth-Schnatter (2004), Econometrics Journal 7, 143-167.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, ndtri

from rtstan.arrays import Floats
from rtstan.errors import InputError
from rtstan.evidence.proposal import Proposal

FOLDS = 4
TAIL = 0.025  # the chance that a bound is wrong
# With fewer draws where the two distributions meet, the error is itself too uncertain to state.
LEAST_OVERLAP = 10
MOST_ERROR = 0.5
LEAST_EFFECTIVE_SHARE = 0.9  # of the draws, once they are weighted to the density

# From points (coordinates by draws) to the log density at each, and its gradients.
Density = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class LogEstimate:
    """A natural logarithm, estimated by Monte Carlo.

    Attributes
    ----------
    log, error
        The estimate and its standard error. Both are NaN if the draws cannot support a number.
    lower, upper
        Bounds on the log, which are always there: its 95% interval, or else wider ones.
    """

    log: float
    error: float
    lower: float
    upper: float

    @classmethod
    def within(cls, log: float, error: float) -> Self:
        margin = -float(ndtri(TAIL)) * error
        return cls(log, error, log - margin, log + margin)

    @property
    def is_bound(self) -> bool:
        """Whether there are only `lower` and `upper`."""
        return math.isnan(self.log)

    def log_in_words(self) -> str:
        if self.is_bound:
            return f"between {math.floor(self.lower):,} and {math.ceil(self.upper):,}"
        digits = 2 + (self.error < 0.02)
        return f"{self.log:,.{digits}f} (Monte Carlo error {self.error:.{digits}f})"


def log_normaliser(
    density: Density, draws: Floats, sampled: Floats, rng: np.random.Generator
) -> LogEstimate:
    """The log of the density's integral. It is evaluated at the draws, and at as many points more.

    `sampled` is the log density that the draws came from, chains by draws, up to a constant. It may
    differ a little from `density`, to which they are then weighted. `draws` is coordinates by
    draws, chain after chain.

    A proposal flatters the draws that it was fitted to, so each part of the draws meets one that
    was fitted to the other parts.
    """
    at_draws, gradients = density(draws)
    weight = _weights(at_draws - sampled.ravel())
    is_usable = np.isfinite(at_draws) & np.isfinite(gradients).all(axis=0)
    fold = np.arange(len(weight)) * FOLDS // len(weight)
    points, of_draws, of_points = np.empty(draws.shape), *np.empty((2, len(weight)))
    for k in range(FOLDS):
        own, others = fold == k, is_usable & (fold != k)
        proposal = Proposal(*(np.compress(others, x, axis=1) for x in (draws, gradients)))
        points[:, own] = new = proposal.draw(own.sum(), rng)
        of_draws[own] = proposal.log_density(np.compress(own, draws, axis=1))
        of_points[own] = proposal.log_density(new)
    at_points, _ = density(points)
    by_chain = (x.reshape(sampled.shape) for x in (at_draws - of_draws, weight))
    return bridge(at_points - of_points, *by_chain)


def bridge(proposed: Floats, drawn: Floats, weight: Floats) -> LogEstimate:
    """From the log of the density over the proposal's, at equally many draws of each.

    Those of the density, and their `weight`s with a mean of one, are chains by draws.
    """

    def terms(log: float) -> tuple[Floats, Floats]:
        """Their means are equal at the estimate, and are the share of draws that overlap."""
        return expit(proposed - log), weight * expit(log - drawn)

    def imbalance(log: float) -> float:
        of_proposal, of_density = terms(log)
        return of_proposal.mean() - of_density.mean()

    # Importance sampling estimates the integral without bias, and its reciprocal form one over the
    # integral. By Markov's inequality, neither is 1 / TAIL times too large more often than TAIL.
    margin, has_weight = math.log(len(proposed) / TAIL), weight > 0
    lower = float(logsumexp(proposed)) - margin
    upper = margin - float(logsumexp(-drawn[has_weight], b=weight[has_weight]))
    if lower < upper and imbalance(lower) > 0 > imbalance(upper):
        log = brentq(imbalance, lower, upper)
        of_proposal, of_density = terms(log)
        if of_proposal.sum() >= LEAST_OVERLAP:
            ess = array_stats.ess(of_density, chain_axis=0, draw_axis=1, method="mean")
            variance = of_proposal.var() / len(proposed) + of_density.var() / ess
            if (error := math.sqrt(variance) / of_proposal.mean()) <= MOST_ERROR:
                return LogEstimate.within(log, float(error))
    return LogEstimate(math.nan, math.nan, lower, upper)


def _weights(log_ratio: Floats) -> Floats:
    """Importance weights with a mean of one, which must be nearly equal."""
    with np.errstate(invalid="ignore"):
        weight = np.exp(log_ratio - log_ratio.max())
    weight /= weight.mean()
    if not 1 / np.mean(weight**2) >= LEAST_EFFECTIVE_SHARE:
        raise InputError(
            "This fit's draws are not from the exact posterior as this version of rtstan computes "
            "it, so they cannot give its marginal likelihood. Fit the model again."
        )
    return weight
