"""The numeric predictors of a parameter, which can be given any value in their range."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design.distinct import is_constant_within
from rtstan.design.encoders import Harmonic
from rtstan.design.predictor import LinearPredictor


@dataclass(frozen=True)
class Covariate:
    """Its distinct `values` in order, and its mean over the trials.

    It `has_slope` unless the formula only makes factors of it, as `I(trial > 20)` does. It
    `has_basis` if the formula has a spline or harmonics of it, and `has_cycles` for the latter.
    """

    values: Floats
    mean: float
    is_between: bool
    has_slope: bool
    has_basis: bool
    has_cycles: bool

    @property
    def low(self) -> float:
        return float(self.values[0])

    @property
    def high(self) -> float:
        return float(self.values[-1])

    def holds(self, value: float) -> bool:
        """Whether a value is in the range, or is one of its ends rounded."""
        slack = (self.high - self.low) / 1000
        rounded = [float(f"{end:.4g}") for end in (self.low, self.high)]
        return self.low - slack <= value <= self.high + slack or value in rounded


def find_covariates(parameter: LinearPredictor, subject: Ints) -> dict[str, Covariate]:
    """`subject` is each trial's code."""
    patterns, between = parameter.patterns, between_subjects(parameter, subject)
    found = {}
    for name in (name for name in parameter.variables if is_number(parameter, name)):
        users = [each for atom, each in parameter.encoders.items() if name in atom.variables]
        found[name] = Covariate(
            values=np.unique(patterns.frame[name].to_numpy(dtype=float)),
            mean=float(np.average(patterns.frame[name], weights=patterns.counts)),
            is_between=name in between,
            has_slope=any(encoder.kind != "factor" for encoder in users),
            has_basis=any(encoder.kind == "basis" for encoder in users),
            has_cycles=any(isinstance(encoder, Harmonic) for encoder in users),
        )
    return found


def between_subjects(parameter: LinearPredictor, subject: Ints) -> list[str]:
    """The variables that never change within a subject, if there are several subjects."""
    frame, index = parameter.patterns.frame, parameter.patterns.index
    return [
        name
        for name in parameter.variables
        if subject.max() > 0 and is_constant_within(pd.factorize(frame[name])[0][index], subject)
    ]


def is_number(parameter: LinearPredictor, name: str) -> bool:
    """Whether a variable holds numbers that the formula does not take as a factor's levels."""
    is_factor = any(
        encoder.kind == "factor" and atom.expression is None and atom.variables == (name,)
        for atom, encoder in parameter.encoders.items()
    )
    return parameter.patterns.frame[name].dtype.kind in "iuf" and not is_factor
