"""Bridging with quadrature over trials, and correcting the result to the exact likelihood.

Quadrature is several times cheaper, and its total log likelihood is off by nearly a constant. The
exact marginal likelihood is its own times the posterior mean of the exact likelihood over its own.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from rtstan.engine.quadrature import TOLERANCE
from rtstan.evidence.bridge import LogEstimate
from rtstan.structure import Draws


@dataclass(frozen=True)
class Corrected:
    """A `likelihood` to bridge with, and the `log` of the correction that its result needs."""

    likelihood: Any
    log: float = 0
    error: float = 0

    @classmethod
    def of(cls, structure: Any, draws: Draws) -> Self:
        """The cheapest that proves accurate at these draws. Some of them choose it."""
        exact, truth = structure.likelihood(structure.trials).refined(draws), None
        for cheaper in structure.quadratures(draws):
            if len(cheaper) < len(exact):
                truth = exact.evaluate(draws)["log_likelihood"] if truth is None else truth
                rough = cheaper.evaluate(draws)["log_likelihood"]
                if np.isfinite([truth, rough]).all() and (sd := np.std(truth - rough)) <= TOLERANCE:
                    log = logsumexp(truth - rough, b=1 / len(truth))
                    return cls(cheaper, float(log), float(sd) / math.sqrt(len(truth)))
        return cls(exact)

    def applied_to(self, found: LogEstimate) -> LogEstimate:
        if found.is_bound:
            return LogEstimate(math.nan, math.nan, found.lower + self.log, found.upper + self.log)
        return LogEstimate.within(found.log + self.log, math.hypot(found.error, self.error))
