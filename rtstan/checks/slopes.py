"""How fast a parameter changes with a covariate, in each condition."""

from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.derived import Derived
from rtstan.checks.estimates import evaluate, on_link_scale, predictors_of
from rtstan.checks.groups import By, as_names
from rtstan.checks.selection import (
    At,
    Selection,
    as_list,
    as_values,
    check_predictor,
    in_range,
    rows_of,
    select,
    where,
)
from rtstan.design import Covariate, Where
from rtstan.errors import InputError
from rtstan.structure import Draws, Structure

STEP = 1e-6  # of the covariate's range, on each side
SCALES = ("natural", "link")


def slopes(
    structure: Structure,
    draws: Draws,
    parameter: str,
    name: str,
    at: At,
    average: By | bool,
    subjects: bool,
    scale: str,
) -> Derived:
    """Those of `Fit.slope`, as central differences."""
    covariate = _covariate(structure, draws, parameter, name, subjects)
    if scale not in SCALES:
        raise InputError(f"scale is 'natural' or 'link', not {scale!r}.")
    others = as_values(at)
    points = [in_range(name, x, covariate) for x in as_list(others.pop(name, covariate.mean))]
    if not points:
        raise InputError(f"Give at least one value of {name}.")
    predictors = structure.predictors(parameter).names
    averaged = list(predictors) if average is True else as_names(average or None)
    rest = [each for each in averaged if each != name]
    if name in averaged and name not in as_values(at):
        usual = evaluate(structure, draws, parameter, Where(subjects=False))
        points = list(rows_of(usual.rows, parameter)[name].unique())

    def at_point(x: float, step: float) -> tuple[Selection, Floats]:
        centre = np.clip(x, covariate.low, covariate.high)
        reach = step * (covariate.high - covariate.low) * np.array([1, -1])
        ends: dict[str, Any] = {name: np.clip(centre + reach, covariate.low, covariate.high)}
        grid = where(
            structure, parameter, others | ends, at_means=True, free=rest, subjects=subjects
        )
        found = evaluate(structure, draws, parameter, grid)
        found = on_link_scale(structure, parameter, found) if scale == "link" else found
        chosen = select(found.rows, parameter, ends, others, rest, subjects)
        return chosen, chosen.corners(found.values) @ [1, -1] / (ends[name] @ [1, -1])

    keys, values = [], []
    for x in points:
        (chosen, slope), (_, wider) = at_point(x, STEP), at_point(x, 2 * STEP)
        size = np.abs(slope).max()  # at a jump it is huge, and halves when the step is doubled
        if size * np.ptp(covariate.values) > 1 and np.abs(slope - wider).max() > 0.1 * size:
            raise InputError(f"{parameter} jumps at {name} = {x:g}. Choose another value with at=.")
        keys.append(chosen.keys.assign(**{name: x}))
        values.append(slope)
    if name in averaged:
        keys, values = [chosen.keys], [np.mean(values, axis=0)]
    link = structure.parameters[parameter].link.name
    unit = chosen.unit if scale == "natural" or link == "identity" else f"{link} {parameter}"
    rows = pd.concat(keys, ignore_index=True)
    labels = pd.DataFrame({"unit": f"{unit} per unit of {name}"}, rows.index)
    return Derived(rows, labels, np.hstack(values), 0.0)


def _covariate(
    structure: Structure, draws: Draws, parameter: str, name: str, subjects: bool
) -> Covariate:
    check_predictor(predictors_of(structure, draws, parameter), parameter, name)
    covariate = structure.predictors(parameter).covariates.get(name)
    if covariate is None or not covariate.has_slope:
        raise InputError(
            f"In this model {parameter} has levels of {name}, and no slope in it. Compare them "
            f"with fit.contrast({parameter!r}, {name!r})."
        )
    if subjects and covariate.is_between:
        raise InputError(
            f"Each subject has one value of {name}, so only the population has a slope in it. "
            "Leave out subjects=True."
        )
    return covariate
