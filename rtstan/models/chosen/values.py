"""From a parameter's values on its natural scale to the population's coefficients."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.design import Design
from rtstan.design.levels import level_codes, levels_of
from rtstan.design.patterns import find_patterns
from rtstan.errors import InputError, suggest
from rtstan.families.base import TIME, Parameter
from rtstan.models.shared.fixed import SHORTEST_TIME
from rtstan.trials import Trials
from rtstan.trials.labels import label

ROUNDING = 1e-8  # on the link scale
LONGEST_TIME = 50  # given in seconds: a longer one was meant in ms
EXAMPLE = "{'emphasis': {'speed': 0.9, 'accuracy': 1.3}}"

Conditions = dict[str, Any]  # some predictors' levels or values


def coefficients(design: Design, trials: Trials, name: str, given: Any) -> Floats:
    """Those that give a parameter exactly these values, which must leave no others open.

    `given` is a number, or `{predictor: {level: ...}}` with the same again at each level. A value
    holds at every level of the predictors that it does not name.
    """
    parameter = design.parameters[name]
    cells = find_patterns(design.predictors[name], trials).frame
    parts = [
        (_where(cells, name, conditions), _on_link_scale(parameter, value, trials))
        for conditions, value in _leaves(name, given, {})
    ]
    named = pd.concat([rows for rows, _ in parts], ignore_index=True)
    wanted = np.concatenate([np.full(len(rows), value) for rows, value in parts])
    columns = design.population[design.columns[name]][:, design.coefficients["parameter"] == name]
    matrix = design.rows(name, named) @ columns
    size = np.linalg.norm(matrix, axis=0).clip(ROUNDING)  # so that a covariate's unit is no matter
    inverse = np.linalg.pinv(matrix / size, ROUNDING) / size[:, None]
    beta = inverse @ wanted

    formula = f"The {name} formula {design.formulas[name]!r}"
    if (off := np.abs(matrix @ beta - wanted)).max() > ROUNDING:
        scale = f" {name} is {parameter.meaning}." * parameter.sets_scale
        raise InputError(
            f"{formula} cannot give all these values, such as that{_at(named, off.argmax())}. Its "
            f"terms add up on the {parameter.link.name} scale. Leave out the values that follow "
            f"from the others, or add an interaction or a curve to the formula.{scale}"
        )
    everywhere = design.rows(name, cells) @ columns
    if (left := np.abs(everywhere - everywhere @ inverse @ matrix).max(axis=1)).max() > 1e-6:
        raise InputError(
            f"{formula} needs more values: these do not settle it{_at(cells, left.argmax())}. "
            "Give one for each level of a factor, and at two values of a covariate."
        )
    return np.where(np.abs(beta * size) < ROUNDING, 0, beta)


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} takes a number, not {str(value)[:60]!r}.")
    return float(value)


def _leaves(name: str, given: Any, conditions: Conditions) -> Iterator[tuple[Conditions, float]]:
    if not isinstance(given, Mapping):
        yield conditions, number(name, given)
        return
    predictor, levels = next(iter(given.items()), (None, None))
    if len(given) != 1 or not isinstance(levels, Mapping) or not levels or predictor in conditions:
        raise InputError(
            f"Give {name} as a number, or by the levels of one predictor, as in {EXAMPLE}. For a "
            "second predictor, put the same form in place of each number."
        )
    for level, inner in levels.items():
        yield from _leaves(name, inner, conditions | {str(predictor): level})


def _where(cells: pd.DataFrame, name: str, conditions: Conditions) -> pd.DataFrame:
    """The cells in these conditions. A number may be at a value that no trial has."""
    rows = cells
    for predictor, level in conditions.items():
        if predictor not in cells:
            offer = suggest(predictor, cells) if len(cells.columns) else "Add it to the formula."
            raise InputError(f"In this model {name} does not depend on {predictor!r}. {offer}")
        if cells[predictor].dtype.kind in "iuf":
            rows = rows.assign(**{predictor: number(predictor, level)}).drop_duplicates()
            continue
        found = rows[level_codes(rows[predictor], [label(level)]) == 0]
        if not len(found):
            offer = suggest(label(level), levels_of(rows[predictor]))
            raise InputError(f"For {name}, {predictor} has no level {label(level)!r}. {offer}")
        rows = found
    return rows


def _on_link_scale(parameter: Parameter, value: float, trials: Trials) -> float:
    name, (lower, upper) = parameter.name, parameter.link.limits
    if not lower < value < upper:
        to_fix = f" To have none, fix it in the model: {name}=0." * parameter.may_be_zero
        limits = f"above {lower:g}" + f" and below {upper:g}" * math.isfinite(upper)
        raise InputError(f"{name} must be {limits}, not {value:g}.{to_fix}")
    if parameter.unit == TIME:
        is_too_long = trials.unit == "s" and value >= LONGEST_TIME
        if is_too_long or value / trials.per_second < SHORTEST_TIME:
            raise InputError(
                f"{name} is given as {value:g} {trials.unit}. Give it in the unit of the RTs, "
                f"which is {trials.unit}."
            )
        value /= trials.per_second
    return float(parameter.link.forward(np.array(value)))


def _at(cells: pd.DataFrame, row: Any) -> str:
    named = ", ".join(f"{name} = {label(values.iloc[row])}" for name, values in cells.items())
    return f" at {named}" if named else ""
