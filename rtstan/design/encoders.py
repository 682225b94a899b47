"""How each atom becomes columns. Levels, centres and knots are learned once, from the trials."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from rtstan.arrays import Bools, Floats
from rtstan.design import bases, limits
from rtstan.design.atoms import Atom
from rtstan.design.levels import level_codes, levels_of
from rtstan.design.patterns import Patterns
from rtstan.errors import InputError, suggest
from rtstan.trials.labels import label


class Encoder(ABC):
    """Turns an atom's values into columns. `full` asks a factor for one column for each level."""

    kind: ClassVar[Literal["factor", "number", "basis"]]
    learned: ClassVar[tuple[str, ...]] = ()  # the attributes that settle its columns
    atom: Atom
    level_correlation = 0.0  # the prior's, of two of its coefficients: see exchangeable.py

    @abstractmethod
    def suffixes(self, full: bool) -> list[str]:
        """What follows the atom's name in the name of each column."""

    @abstractmethod
    def encode(self, values: pd.Series, full: bool) -> Floats:
        """The columns. Every value must be covered."""

    @abstractmethod
    def describe(self) -> str:
        """How the atom was taken, in words."""

    def coding(self) -> dict[str, Any]:
        """What it learned, as JSON, for a saved fit."""
        return {name: np.asarray(getattr(self, name)).tolist() for name in self.learned}

    def restore(self, coding: Mapping[str, Any]) -> None:
        """Code as a saved fit did."""
        for name in self.learned:
            setattr(self, name, coding[name])

    def covers(self, values: pd.Series) -> Bools:
        """Which values have columns."""
        return np.isfinite(_numbers(values))

    def refusal(self, value: object) -> str:
        """Why a value is not covered."""
        return f"{self.atom.name} needs a finite number, not {label(value)!r}."

    def matrix(self, frame: pd.DataFrame, full: bool) -> Floats:
        """The columns, on each row of a table of predictors."""
        values = self.atom.values(frame)
        covered = self.covers(values)
        if not covered.all():
            raise InputError(self.refusal(values[~covered].iloc[0]))
        return self.encode(values, full)


class Factor(Encoder):
    """Sum coding: each level but the first has a column, in which the first level is -1."""

    kind = "factor"
    learned = ("levels", "contrasts", "level_correlation")

    def __init__(self, atom: Atom, values: pd.Series) -> None:
        if (count := values.nunique()) > limits.MAX_COEFFICIENTS:
            advice = f"For an effect of each level, write (1 | {atom.variables[0]})."
            numeric = np.isfinite(_numbers(values))
            if numeric.all() and atom.function == "C":
                advice += " For a slope, leave out C()."
            elif 0.5 < numeric.mean() < 1:
                advice += (
                    f" If it is a number, correct values such as {values[~numeric].iloc[0]!r}."
                )
            raise InputError(
                f"The factor {atom.name} has {count:,} levels, and a model may have "
                f"{limits.MAX_COEFFICIENTS} coefficients. {advice}"
            )
        self.atom = atom
        self.levels = levels_of(values)
        self.contrasts = np.vstack([-np.ones(len(self.levels) - 1), np.eye(len(self.levels) - 1)])
        if len(self.levels) == 1:
            raise InputError(
                f"The factor {atom.name} has only one level, {self.levels[0]!r}, so it has no "
                "effect to estimate. Leave it out."
            )
        if len(self.levels) > 2:
            self.level_correlation = -1 / (len(self.levels) - 1)

    def suffixes(self, full: bool) -> list[str]:
        return [f"[{level}]" for level in (self.levels if full else self.levels[1:])]

    def encode(self, values: pd.Series, full: bool) -> Floats:
        coding = np.eye(len(self.levels)) if full else np.asarray(self.contrasts)
        return coding[level_codes(values, self.levels)]

    def describe(self) -> str:
        shown = ", ".join(self.levels[:12]) + (", ..." if len(self.levels) > 12 else "")
        return f"factor with {len(self.levels)} levels ({shown})"

    def covers(self, values: pd.Series) -> Bools:
        return level_codes(values, self.levels) >= 0

    def refusal(self, value: object) -> str:
        return (
            f"{self.atom.name} has no level {label(value)!r} in the trials that the model was "
            f"built on. {suggest(label(value), self.levels)}"
        )


class Indicator(Factor):
    """`match` or `matches(column)`: one column, +1/2 where it holds and -1/2 where it does not."""

    def __init__(self, atom: Atom, values: pd.Series) -> None:
        if not values.any():
            raise InputError(
                f"{atom.name} is never true: no value of that column is a response's label."
            )
        super().__init__(atom, values)
        self.contrasts /= 2

    def suffixes(self, full: bool) -> list[str]:
        return super().suffixes(full) if full else [""]

    def describe(self) -> str:
        return "+1/2 for the accumulator that matches and -1/2 for any other"


class Covariate(Encoder):
    """A number less its mean over the trials; with `scale()`, also divided by its sd."""

    kind = "number"
    learned = ("centre", "unit")

    def __init__(self, atom: Atom, x: Floats, patterns: Patterns) -> None:
        self.atom = atom
        self.centre = float(np.average(x, weights=patterns.counts))
        spread = np.sqrt(np.average((x - self.centre) ** 2, weights=patterns.counts))
        self.n_values = len(pd.unique(x))
        self.unit = float(spread) if atom.function == "scale" else 1.0

    def suffixes(self, full: bool) -> list[str]:
        return [""]

    def encode(self, values: pd.Series, full: bool) -> Floats:
        return (_numbers(values)[:, None] - self.centre) / self.unit

    def describe(self) -> str:
        scaled = f" and divided by {self.unit:.6g}" if self.atom.function == "scale" else ""
        few = f" with {self.n_values} values (C() makes a factor)" if self.n_values <= 12 else ""
        return f"number{few}, centred at {self.centre:.6g}{scaled}"


class Spline(Encoder):
    """Cubic B-splines, each less its mean over the trials."""

    kind = "basis"
    learned = ("bounds", "knots", "centres", "level_correlation")
    level_correlation = 0.5

    def __init__(self, atom: Atom, x: Floats, patterns: Patterns) -> None:
        self.atom = atom
        df, knots = atom.options.get("df"), atom.options.get("knots")
        self.bounds = atom.options.get("bounds", [x.min(), x.max()])
        if np.shape(self.bounds) != (2,):
            raise InputError(f"In {atom.name}, bounds must be [lowest, highest].")
        if (df is None) == (knots is None) or isinstance(df, list):
            raise InputError(f"{atom.name} needs either df or knots, as in bs(trial, df=5).")
        width = df if df is not None else np.size(knots or []) + bases.DEGREE
        if width > limits.MAX_COEFFICIENTS:
            raise InputError(
                f"{atom.name} has more columns than the limit of {limits.MAX_COEFFICIENTS}."
            )
        limits.check_entries(len(x), width)
        if not (inside := self.covers(pd.Series(x))).all():
            raise InputError(self.refusal(x[~inside][0]))
        if knots is None:
            # Quantiles are those of the trials, not of their accumulators, where the two differ.
            on_trials = x[patterns.index]
            shared = (on_trials == on_trials[:, :1]).all()
            knots = bases.spline_knots(on_trials[:, 0] if shared else on_trials, df)
        self.knots = np.sort(np.ravel(knots))
        self._x, self._counts = x, patterns.counts

    @cached_property
    def centres(self) -> Floats:
        """Each function's mean over the trials, left until the design's size has been checked."""
        return np.average(self._basis(self._x), axis=0, weights=self._counts)

    def suffixes(self, full: bool) -> list[str]:
        return [f"[{k + 1}]" for k in range(len(self.knots) + bases.DEGREE)]

    def encode(self, values: pd.Series, full: bool) -> Floats:
        return self._basis(_numbers(values)) - self.centres

    def describe(self) -> str:
        knots = ", ".join(f"{knot:.6g}" for knot in self.knots)
        return (
            f"centred cubic spline from {self.bounds[0]:g} to {self.bounds[1]:g}, "
            f"{f'knots at {knots}' if knots else 'no inner knots'}"
        )

    def covers(self, values: pd.Series) -> Bools:
        x = _numbers(values)
        return (self.bounds[0] <= x) & (x <= self.bounds[1])

    def refusal(self, value: object) -> str:
        return (
            f"{self.atom.name} runs from {self.bounds[0]:g} to {self.bounds[1]:g}, and says "
            f"nothing about {label(value)}. To cover more, fit it with bounds=[lowest, highest]."
        )

    def _basis(self, x: Floats) -> Floats:
        return bases.bspline(x, None, bounds=self.bounds, knots=self.knots)


class Harmonic(Encoder):
    """A cosine and a sine for each period."""

    kind = "basis"

    def __init__(self, atom: Atom) -> None:
        if "periods" not in atom.options:
            raise InputError(f"{atom.name} needs periods, as in harmonic(trial, periods=[4, 8]).")
        self.atom = atom
        self.periods: list[float] = np.ravel(atom.options["periods"]).astype(float).tolist()
        self.waves = bases.waves(self.periods)

    def suffixes(self, full: bool) -> list[str]:
        return [f"[{wave} {label(period)}]" for wave, period in self.waves]

    def encode(self, values: pd.Series, full: bool) -> Floats:
        return bases.harmonics(_numbers(values), self.periods)

    def describe(self) -> str:
        return f"cycles of length {', '.join(map(label, self.periods))}"


def learn_encoder(atom: Atom, patterns: Patterns) -> Encoder:
    """The encoder that suits an atom's function and the type of its values."""
    values = atom.values(patterns.frame)
    is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    undefined = ~np.isfinite(_numbers(values)) if is_number else values.isna().to_numpy()
    if undefined.any():
        example = patterns.frame.loc[undefined, list(atom.variables)].iloc[0]
        raise InputError(
            f"{atom.name} is undefined or infinite on {patterns.count_trials(undefined):,} of the "
            f"{len(patterns.index):,} trials, such as where "
            f"{' and '.join(f'{name} is {label(value)}' for name, value in example.items())}."
        )
    if atom.is_indicator:
        return Indicator(atom, values)
    if atom.function == "C" or (not is_number and atom.function in (None, "I")):
        return Factor(atom, values)

    x = _numbers(values)
    if not np.isfinite(x).all():
        text = values[~np.isfinite(x)].iloc[0]
        raise InputError(f"{atom.name} needs numbers, but is given {label(text)!r}.")
    if np.ptp(x) <= 1e-13 * np.abs(x).max():  # no more than rounding error
        raise InputError(
            f"{atom.name} is {x[0]:g} on every trial, so it has no effect to estimate. "
            "Leave it out."
        )
    if not 1e-18 < np.ptp(x) < 1e18:
        raise InputError(f"{atom.name} spans {np.ptp(x):g}, which is too extreme. Rescale it.")
    if atom.function == "harmonic":
        return Harmonic(atom)
    return (Spline if atom.function == "bs" else Covariate)(atom, x, patterns)


def _numbers(values: pd.Series) -> Floats:
    """Floats, with NaN for whatever is not a number."""
    return pd.to_numeric(values, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
