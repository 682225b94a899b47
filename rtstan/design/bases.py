"""Smooth and periodic functions of one variable, as columns of a design matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline

from rtstan.arrays import Floats
from rtstan.errors import InputError

DEGREE = 3


def bspline(
    x: ArrayLike,
    df: int | None,
    intercept: bool = False,
    bounds: Sequence[float] | None = None,
    knots: ArrayLike | None = None,
) -> Floats:
    """The cubic B-spline basis of R's `bs`: a row for each `x`, and `df` columns.

    `bounds` default to the range of `x`, and the interior `knots` to its quantiles; given knots
    settle the number of columns, so `df` may then be None. Without `intercept` the first function
    is left out. Beyond the bounds the outer cubics carry on.
    """
    x = _finite(x)
    low, high = (x.min(), x.max()) if bounds is None else bounds
    if not low < high:
        raise InputError(f"A spline needs a range of values, not {low:g} to {high:g}.")
    if knots is None:
        knots = spline_knots(x[(low <= x) & (x <= high)], df, intercept)
    inner = np.sort(_finite(knots))
    if not ((low < inner) & (inner < high)).all():
        raise InputError(
            f"A spline's knots must lie between its bounds, {low:g} and {high:g}, but are at "
            f"{', '.join(f'{knot:g}' for knot in inner)}. Lower df, or give knots=[...]."
        )
    if df is not None and df != len(inner) + DEGREE + intercept:
        raise InputError(f"A spline with {len(inner)} knots does not have df={df}; give only one.")

    all_knots = np.concatenate([[low] * (DEGREE + 1), inner, [high] * (DEGREE + 1)])
    n_functions = len(inner) + DEGREE + 1
    basis = BSpline(all_knots, np.eye(n_functions), DEGREE, extrapolate=True)(x)
    return basis if intercept else basis[:, 1:]


def spline_knots(x: ArrayLike, df: int | None, intercept: bool = False) -> Floats:
    """The interior knots that give `df` columns: evenly spaced quantiles of `x`."""
    least = DEGREE + intercept
    if not isinstance(df, int | np.integer) or df < least:
        raise InputError(f"A cubic spline needs df, a whole number of {least} or more, not {df}.")
    x = _finite(x)
    if not len(x):
        raise InputError("A spline has no values between its bounds.")
    return np.quantile(x, np.linspace(0, 1, df - least + 2)[1:-1])


def harmonics(x: ArrayLike, periods: Sequence[float]) -> Floats:
    """The cosine and then the sine of 2πx / period, for each period in turn.

    The sine of period 2 is zero at every whole `x`, and is left out.
    """
    x = _finite(x)
    columns = []
    for wave, period in waves(periods):
        # Reducing x first makes the values repeat exactly from cycle to cycle.
        angle = 2 * np.pi * np.mod(x, period) / period
        values = np.cos(angle) if wave == "cos" else np.sin(angle)
        columns.append(np.where(np.abs(values) < 1e-15, 0.0, values))
    return np.column_stack(columns)


def waves(periods: Sequence[float]) -> list[tuple[str, float]]:
    """What each column of `harmonics` is: "cos" or "sin", and its period."""
    if not len(periods) or len(set(periods)) < len(periods):
        raise InputError(f"Harmonics need one or more different periods, not {list(periods)}.")
    for period in periods:
        if not 2 <= period < np.inf:
            raise InputError(
                f"A period must be 2 or more, not {period:g}. It is the length of a cycle, not a "
                "frequency: a pattern that repeats every 8 trials has period 8."
            )
    return [(w, float(p)) for p in periods for w in ("cos", "sin") if (w, p) != ("sin", 2)]


def _finite(x: ArrayLike) -> Floats:
    values = np.asarray(x, dtype=np.float64).ravel()
    if not np.isfinite(values).all():
        raise InputError("A basis needs finite numbers, with none missing.")
    return values
