"""The Bayes factor for one term: its prior density at zero, over its posterior density there.

That compares the fitted model with the same one in which the term's population coefficients are
zero. Every other term stays, and so do the subjects' own effects of this one.

Under another prior q for the term, the posterior is this one reweighted by q / p, so that the Bayes
factor is this one times the posterior mean of q / p.
"""

import math
from dataclasses import dataclass

import numpy as np

from rtstan.checks.density import FEWEST_DRAWS, Density
from rtstan.structure import Coefficients

WIDTHS = (0.5, 2)  # of the prior, for the sensitivity
BOUNDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
TOO_FEW = "There are too few draws for a Bayes factor. Fit with more draws."
BOUNDED = "Where the null is beyond the reach of the draws, BF10 is a lower bound."


@dataclass(frozen=True)
class TermEvidence:
    """`bf10` with its Monte Carlo standard `error` as a share of it, and at each of `WIDTHS`.

    If it `is_bound`, all three are lower bounds. NaN is what cannot be given; `note` says why.
    """

    bf10: float = math.nan
    error: float = math.nan
    narrower: float = math.nan
    wider: float = math.nan
    is_bound: bool = False
    note: str = ""


def savage_dickey(term: Coefficients) -> TermEvidence:
    zero = np.zeros(term.values.shape[1])
    if len(np.unique(term.values[:, 0])) < 2 * FEWEST_DRAWS:  # as when the chains are stuck
        return TermEvidence(note=TOO_FEW)
    density, log_prior = Density(term.means, term.covariances), term.log_prior(zero[None], 1)[0]
    factors = np.array([1, *(_mean_prior_ratio(term, width) for width in WIDTHS)])
    if found := density.at(zero):
        bf10, narrower, wider = np.exp(log_prior - found.value) * factors
        return TermEvidence(bf10, found.error, narrower, wider)
    log_bounds = log_prior - density.at_most(zero) + np.log(factors)
    bf10, narrower, wider = map(_rounded_down, log_bounds)
    if math.isnan(bf10):
        return TermEvidence(note=TOO_FEW)
    return TermEvidence(bf10, math.nan, narrower, wider, is_bound=True, note=BOUNDED)


def _mean_prior_ratio(term: Coefficients, width: float) -> float:
    """NaN if a few draws carry it, as where the other prior would move the posterior far."""
    log_ratio = term.log_prior(term.values, width) - term.log_prior(term.values, 1)
    weight = np.exp(log_ratio - log_ratio.max())
    if weight.sum() ** 2 < max(FEWEST_DRAWS, len(weight) / 10) * (weight**2).sum():
        return math.nan
    return float(weight.mean() * np.exp(log_ratio.max()))


def _rounded_down(log_bound: float) -> float:
    return max((float(x) for x in BOUNDS if math.log(x) <= log_bound), default=math.nan)
