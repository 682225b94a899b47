"""Bridging with quadrature over trials, and correcting the result to the exact likelihood.

Quadrature is several times cheaper, and its total log likelihood is off by nearly a constant. The
exact marginal likelihood is its own times the posterior mean of the exact likelihood over its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from rtstan.evidence.bridge import LogEstimate
from rtstan.structure import Draws

TOLERANCE = 0.05  # for the sd, over draws, of the error in the total log likelihood
NARROWING = (1, 0.6, 0.3)
CHOOSING_STEP = 5  # one draw in so many chooses the quadrature, and all of them check it


@dataclass(frozen=True)
class Corrected:
    """A `likelihood` to bridge with, and the `log` of the correction that its result needs."""

    likelihood: Any
    log: float = 0
    error: float = 0

    @classmethod
    def of(cls, structure: Any, draws: Draws, width: float) -> Self:
        """The cheapest that proves accurate at these draws. `width` is that of the fit's bins."""
        plain = structure.likelihood(structure.trials)
        exact, truth = plain.refined(draws), None
        for cheaper in _cheaper(structure, plain, draws, width):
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


def _cheaper(structure: Any, plain: Any, draws: Draws, width: float) -> Iterator[Any]:
    """With ever narrower bins and then none, and with economical integrals within rows."""
    few = {name: values[::CHOOSING_STEP] for name, values in draws.items()}
    for factor in NARROWING if width else ():
        widths = np.full(structure.trials.n_subjects, factor * width)
        yield structure.binned_likelihood(few, widths).economical(few, TOLERANCE / 2)
    yield plain.economical(few, TOLERANCE / 2)
