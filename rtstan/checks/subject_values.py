"""Draws of every subject's value of a parameter or a contrast, on the link scale."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.checks.estimates import evaluate, on_link_scale
from rtstan.checks.groups import By, as_names
from rtstan.checks.selection import (
    At,
    Between,
    Pair,
    Selection,
    as_pairs,
    as_values,
    in_words,
    select,
    signs,
    where,
)
from rtstan.errors import InputError
from rtstan.structure import Draws, Structure
from rtstan.trials.labels import rounded_label

FEWEST_SUBJECTS = 4


@dataclass(frozen=True)
class Measure:
    """A parameter or a contrast of it, with the arguments of `Fit.contrast`."""

    parameter: str
    contrast: Between | None = None
    at: At = None
    average: By | bool = None


@dataclass(frozen=True)
class SubjectValues:
    """One measure in one condition.

    Attributes
    ----------
    keys
        The parameter, and the values of the predictors that are left.
    contrast, occasions
        The levels that the measure itself compares; and any two at which it was taken.
    subjects, values
        The subjects' codes, and their values: occasions by draws by subjects.
    """

    keys: dict[str, Any]
    contrast: dict[str, Pair]
    occasions: dict[str, Pair]
    subjects: Ints
    values: Floats

    def in_words(self) -> str:
        conditions = [
            f"{name} {rounded_label(x)}" for name, x in self.keys.items() if name != "parameter"
        ]
        return ", ".join(
            filter(None, [self.keys["parameter"], in_words(self.contrast), *conditions])
        )


def subject_values(
    structure: Structure, draws: Draws, measure: Measure, occasions: Between | None = None
) -> list[SubjectValues]:
    """For each condition. Groups are pooled, and covariates held at their means, unless named."""
    parameter, at, repeated = measure.parameter, as_values(measure.at), as_pairs(occasions)
    compared = repeated | as_pairs(measure.contrast)
    if len(repeated) > 1 or len(compared) < len(repeated) + len(as_pairs(measure.contrast)):
        raise InputError(
            "between names one predictor, such as the session, that contrast does not."
        )
    predictors = structure.predictors(str(parameter))
    free = predictors.names if measure.average is True else as_names(measure.average or None)
    grid = where(structure, str(parameter), at | compared, at_means=True, free=free)
    found = evaluate(structure, draws, parameter, replace(grid, nested=tuple(repeated)))
    found = on_link_scale(structure, parameter, found)
    pooled = [name for name in predictors.between if name not in {*at, *compared}]
    average = measure.average is True or [*free, *pooled]
    chosen = select(found.rows, parameter, compared, at, average, subjects=True)

    groups = _by_condition(chosen, parameter)
    keys = chosen.keys.drop(columns="subject")
    codes = pd.Index(structure.trials.subjects).get_indexer(pd.Index(chosen.keys["subject"]))
    corners = chosen.corners(found.values)
    by_occasion = np.stack(np.split(corners, 1 + len(repeated), axis=2))
    values = by_occasion @ signs(by_occasion.shape[3])
    results = [
        SubjectValues(
            keys.iloc[rows[0]].dropna().to_dict(),
            {name: pair for name, pair in chosen.compared[rows[0]].items() if name not in repeated},
            {name: chosen.compared[rows[0]][name] for name in repeated},
            codes[rows],
            values[:, :, rows],
        )
        for rows in groups
    ]
    for each in results:
        if not varies(each.values[0], np.abs(corners).max()):
            raise InputError(
                f"In this model subjects have no values of their own for {each.in_words()}. Give "
                f"{parameter} a formula that lets it vary, as (1 + condition | subject) does."
            )
    return results


def _by_condition(chosen: Selection, parameter: str) -> list[list[int]]:
    """The subjects' rows in each condition that has enough of them."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row, (subject, *condition) in enumerate(chosen.keys.to_numpy(dtype=object, na_value=None)):
        if subject is not None:
            groups.setdefault((*condition, *chosen.compared[row].values()), []).append(row)
    if (most := max(map(len, groups.values()), default=0)) < FEWEST_SUBJECTS:
        raise InputError(
            f"This needs at least {FEWEST_SUBJECTS} subjects with a value of {parameter}, and "
            f"there are {most}."
        )
    return [rows for rows in groups.values() if len(rows) >= FEWEST_SUBJECTS]


def varies(values: Floats, size: float) -> bool:
    """Whether subjects have values of their own, beyond those that their predictors give them.

    If not, a few coefficients give all the draws by subjects, so that the matrix has a low rank.
    """
    return bool(np.linalg.svdvals(values).min() > 1e-9 * size)
