"""Trials as they are seen by a model whose decision may never come."""

import dataclasses
from typing import Self

import numpy as np

from rtstan.arrays import Floats
from rtstan.trials import Trials

FOREVER = 1e9  # seconds


class EndedTrials(Trials):
    """With no deadline, a trial is in the data only because it ended: it is truncated there."""

    @classmethod
    def of(cls, trials: Trials) -> Self:
        return cls(**{each.name: getattr(trials, each.name) for each in dataclasses.fields(trials)})

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        lower, upper = super().bounds
        waits = True if self.deadline is None else np.isinf(self.deadline)
        return lower, np.where(waits, np.minimum(upper, FOREVER), upper)
