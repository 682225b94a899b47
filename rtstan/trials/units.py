"""Seconds or milliseconds: inferring the unit, checking a declared one, and converting."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rtstan.arrays import Floats
from rtstan.errors import InputError
from rtstan.trials.omissions import is_late
from rtstan.trials.request import SIDES, times_of
from rtstan.trials.rows import Rows
from rtstan.trials.trials import PER_SECOND, Unit
from rtstan.trials.wording import option, some

_USUAL = {"s": (0.05, 30), "ms": (100, 30_000)}  # medians that have only one plausible reading
_LEAST_FRAMES = 20  # whole numbers with a larger median may count a screen's frames, not seconds
_POSSIBLE = (0.03, 100)  # medians, in seconds, that a declared unit may imply
_BETWEEN_UNITS = 60  # above a slow decision in seconds, and below a saccade in ms
_USUAL_LOWER_BOUND = 0.02  # seconds: one from here up may be meant, however slow the task
_OTHER_UNIT = 200  # how many times longer a time must be than another to suggest another unit


def to_seconds(times: ArrayLike, unit: Unit) -> Floats:
    """Seconds rounded to 1 µs, with the same result whichever unit the times came in."""
    microseconds = np.asarray(times, dtype=float) * (1e6 / PER_SECOND[unit])
    return np.round(np.round(microseconds, 3)) / 1e6  # the first rounding removes binary noise


def declared_bounds(rows: Rows) -> tuple[pd.Series, pd.Series]:
    """Each row's truncation bounds, in the data's unit. An "observed" one excludes no RT."""
    lower, upper = (
        pd.Series(rows.numbers(role) if rows.has(role) else x, rows.table.index, float)
        for role, x in zip(SIDES, times_of(rows.request.truncated), strict=True)
    )
    return lower, upper


def find_unit(rows: Rows) -> Unit:
    """The unit of the RTs, and so of the deadline and the truncation bounds."""
    rt = rows.found["rt"]
    rt = rt[(rt > 0) & np.isfinite(rt) & ~(is_late(rows) & rt.duplicated())]  # a code counts once
    name = rows.specs["rt"][0]
    if rt.empty:
        raise InputError(f"{option('rt', name)} has no time above zero: is it the right column?")
    if name == "RT" and "RT Uncertainty" in rows.table and not rows.request.unit:
        raise InputError(
            f"Presentation's logs give times in tenths of a ms: give {option('rt', 'RT / 10')}."
        )
    _refuse_mixed_units(rows, rt)
    median = rt.median()
    units: tuple[Unit, ...] = ("s", "ms")
    possible = [u for u in units if _POSSIBLE[0] <= median / PER_SECOND[u] < _POSSIBLE[1]]
    usual = [u for u in units if _USUAL[u][0] <= median <= _USUAL[u][1]]
    if usual == ["s"] and median > _LEAST_FRAMES and (rt % 1 == 0).all():
        usual = []
    declared = rows.request.unit
    if not possible:
        raise InputError(
            f"The median of {name!r} is {median:g}, which is no RT in seconds or milliseconds. "
            f"Is it the right column? Convert another unit with an expression, as in "
            f"{option('rt', rows.operand('rt') + ' / 1000')}."
        )
    if declared and declared not in possible:
        raise InputError(
            f"The data contradict unit={declared!r}: the median RT would be {median:g} {declared}. "
            f"Give {option('unit', possible[0])}, or check that {name!r} is the right column."
        )
    if not declared and not usual:
        raise InputError(
            f"Cannot tell the unit of {name!r} from its median, {median:g}. If it is the right "
            f"column, give {' or '.join(option('unit', unit) for unit in possible)}."
        )
    unit = next(unit for unit in units if unit == declared) if declared else usual[0]
    if not declared:
        rows.note(f"RTs were taken to be in {unit}, from their median of {median:.4g}.")
    _check_limits(rows, rt, unit)
    return unit


def _refuse_mixed_units(rows: Rows, rt: pd.Series) -> None:
    files = np.array(rows.raw.names, dtype=object)[rows.raw.file[rt.index]]
    for what, groups in ("file", files), ("subject", rows.found["subject"][rt.index]):
        medians = rt.groupby(groups).median()
        small, large = medians[medians < _BETWEEN_UNITS], medians[medians > _BETWEEN_UNITS]
        if len(small) and len(large) and large.median() > _OTHER_UNIT * small.median():
            raise InputError(
                f"RTs seem to be in seconds for {what} {some(small.index, 3)} (median "
                f"{small.median():.4g}) and in milliseconds for {some(large.index, 3)} (median "
                f"{large.median():.4g}). Convert them to one unit, or leave out the odd {what}s."
            )
    small, large = rt[rt < _BETWEEN_UNITS], rt[rt > _BETWEEN_UNITS]
    if (
        min(len(small), len(large)) > 0.02 * len(rt)
        and large.nunique() >= 5
        and (small % 1 > 0).mean() > 0.9
        and 0.3 < large.median() / (1000 * small.median()) < 3
        and rt.between(large.median() / 25, large.median() / 5).sum()
        < 0.2 * min(len(small), len(large))
    ):
        odd = min(small, large, key=len)
        raise InputError(
            f"RTs seem to mix seconds (such as {small.median():.4g}) and milliseconds (such as "
            f"{large.median():.4g}): see {rows.where(rows.table.index.isin(odd.index))}. "
            "Convert them to one unit."
        )


def _check_limits(rows: Rows, rt: pd.Series, unit: Unit) -> None:
    """Refuse a deadline or truncation bound that is plainly in another unit than the RTs."""
    median = rt.median()
    lower, upper = (bound.median() for bound in declared_bounds(rows))
    wrong = []
    if (
        0 < lower < min(median / _OTHER_UNIT, _USUAL_LOWER_BOUND * PER_SECOND[unit])
        or lower > median
    ):
        wrong.append(("truncated", lower))
    if np.inf > upper > median * _OTHER_UNIT or upper < median:
        wrong.append(("truncated", upper))
    deadline = rows.found["deadline"][rt.index]  # blank, if there is none
    if (rt > 1.05 * deadline).mean() > 0.5 or (deadline > median * _OTHER_UNIT).mean() > 0.5:
        wrong.append(("deadline", deadline.median()))
    for name, value in wrong:
        raise InputError(
            f"{option(name)} has the value {value:g}, which does not fit RTs whose median is "
            f"{median:g} {unit}. Give it in the data's unit ({unit})."
        )
