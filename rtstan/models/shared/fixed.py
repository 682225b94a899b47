"""Checking what a parameter is given: a formula, or a number that fixes it."""

import dataclasses
import math
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

from rtstan.errors import InputError, suggest
from rtstan.families import MODEL_NAMES, get_family
from rtstan.families.base import TIME, Parameter
from rtstan.trials import Trials

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
SHORTEST_TIME = 0.001  # seconds: a shorter one was meant in another unit
FAR_BELOW_PRIOR = 50  # and so was one this many times below its default prior's median


def check_names(model: Any, arguments: Iterable[str], parameters: list[str]) -> None:
    """Refuse an argument that a model's class lacks, offering the families that have it."""
    known = [field.name for field in dataclasses.fields(model)]
    for name in sorted(set(arguments) - set(known)):
        having = [
            f"{other} (--model {family})"
            for family, other in MODEL_NAMES.items()
            if name in (parameter.name for parameter in get_family(family).parameters)
            or (name == "upper" and get_family(family).has_boundaries)
        ]
        way_on = f"It has {', '.join(parameters)}. For {name}, use {' or '.join(having)}."
        way_on = way_on if having else suggest(name, known)
        raise InputError(f"{model.__name__} has no parameter {name!r}. {way_on}")


def check_any_estimated(given: Iterable[str | float | None]) -> None:
    if all(isinstance(each, float) for each in given):
        raise InputError("Every parameter is fixed. Give one a formula, such as '1'.")


def formula_or_number(parameter: Parameter, given: object) -> str | float | None:
    """The formula, or the number as a float. None gives the parameter's default."""
    name = parameter.name
    given = parameter.default if given is None else given
    if isinstance(given, str) and _NUMBER.fullmatch(text := given.strip()) and text != "1":
        formula_or_number(parameter, float(text))  # which refuses one that could not be fixed
        raise InputError(
            f"{given!r} is not a formula. To fix {name} there, give a number: {name}={text} "
            f"(--fix {name}={text})."
        )
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, bool) or not isinstance(given, Real):
        raise InputError(
            f"{name} takes a formula as text, such as 'condition' or '1', or one number that "
            f"fixes it, not {given!r}."
        )
    value, (lower, upper) = float(given), parameter.link.limits
    if not (lower < value < upper or (value == 0 and parameter.may_be_zero)):
        least = f"of {lower:g} or more" if parameter.may_be_zero else f"above {lower:g}"
        limits = [least] * math.isfinite(lower) + [f"below {upper:g}"] * math.isfinite(upper)
        wanted = " ".join(["a finite number", " and ".join(limits)]).strip()
        raise InputError(
            f"{name} cannot be fixed at {value:g}. Give {wanted}, or a formula to estimate it."
        )
    return value


def in_seconds(parameter: Parameter, value: float, trials: Trials) -> float:
    """A fixed value as the model uses it. A time is given in the unit of the data."""
    if parameter.unit != TIME:
        return value
    shortest = SHORTEST_TIME
    if trials.unit == "ms" and trials.time_scale > 1:  # in a slow task, 2 may mean 2 s
        shortest = max(shortest, round(math.exp(parameter.intercept[0]) / FAR_BELOW_PRIOR, 3))
    if 0 < value / trials.per_second < shortest:
        raise InputError(
            f"{parameter.name} is fixed at {value:g} {trials.unit}, which is under "
            f"{1000 * shortest:g} ms. Give it in the unit of the RTs, which is {trials.unit}."
        )
    return value / trials.per_second
