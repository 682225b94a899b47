"""Bridging with quadrature over trials, and correcting the result to the exact likelihood.

Quadrature is several times cheaper, and its total log likelihood is off by nearly a constant. The
exact marginal likelihood is its own times the posterior mean of the exact likelihood over its own.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from rtstan.evidence.bridge import LogEstimate
from rtstan.structure import Draws

TOLERANCE = 0.05  # for the sd, over draws, of the error in the total log likelihood


@dataclass(frozen=True)
class Corrected:
    """A `likelihood` to bridge with, and the `log` of the correction that its result needs."""

    likelihood: Any
    log: float = 0
    error: float = 0

    @classmethod
    def of(cls, structure: Any, draws: Draws, width: float) -> Self:
        """With bins of this width, if it is not zero and they prove accurate at these draws."""
        exact = structure.likelihood(structure.trials).refined(draws)
        if width:
            binned = structure.binned_likelihood(draws, width)
            truth, rough = (each.evaluate(draws)["log_likelihood"] for each in (exact, binned))
            if np.isfinite([truth, rough]).all() and (sd := np.std(truth - rough)) <= TOLERANCE:
                log = logsumexp(truth - rough, b=1 / len(truth))
                return cls(binned, float(log), float(sd) / math.sqrt(len(truth)))
        return cls(exact)

    def applied_to(self, found: LogEstimate) -> LogEstimate:
        if found.is_bound:
            return LogEstimate(math.nan, math.nan, found.lower + self.log, found.upper + self.log)
        return LogEstimate.within(found.log + self.log, math.hypot(found.error, self.error))
