"""The parameters' values at chosen values of their predictors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rtstan.checks.derived import Derived
from rtstan.checks.groups import By, as_names
from rtstan.checks.posterior import check_estimated
from rtstan.checks.selection import (
    At,
    as_values,
    check_parameter,
    rows_of,
    select,
    where,
)
from rtstan.design import USUAL, Where
from rtstan.errors import InputError, suggest
from rtstan.structure import Draws, Quantities, Structure


def evaluate(structure: Structure, draws: Draws, parameter: str, grid: Where) -> Quantities:
    """One parameter on a grid. For a name that has no formula, every parameter."""
    check_estimated(structure, [parameter])
    if isinstance(parameter, str) and parameter in structure.parameters:
        return structure.natural_at(draws, {parameter: grid})
    return structure.natural(draws)


def predictors_of(structure: Structure, draws: Draws, parameter: str) -> list[str]:
    """The predictors among a parameter's estimates. A wrong name is refused."""
    first = {name: values[:1] for name, values in draws.items()}
    rows = evaluate(structure, first, parameter, USUAL).rows
    return list(rows_of(rows, parameter).columns.drop("subject"))


def on_link_scale(structure: Structure, parameter: str, quantities: Quantities) -> Quantities:
    """One parameter's rows, on the scale of its formula."""
    check_parameter(structure.parameters, parameter)
    own = (quantities.rows["parameter"] == parameter).to_numpy()
    values = structure.parameters[parameter].link.forward(quantities.values[:, own])
    return Quantities(quantities.rows[own].reset_index(drop=True), values)


def estimates(
    structure: Structure, draws: Draws, at: At, average: By | bool, subjects: bool
) -> Derived:
    """Those of `Fit.estimates`. `at` and `average` apply to whichever parameters they can."""
    named = as_values(at)
    if named or average:
        grids = {n: where(structure, n, named, subjects=subjects) for n in structure.parameters}
        found = _chosen(structure.natural_at(draws, grids), named, average)
    else:
        found = structure.natural(draws)
    kept = (found.rows["subject"].isna() | bool(subjects)).to_numpy()
    rows = found.rows[kept]
    values = found.values if subjects else found.values[:, kept]
    return Derived(rows.drop(columns="unit"), rows[["unit"]], values)


def _chosen(found: Quantities, at: Mapping[str, object], average: By | bool) -> Quantities:
    predictors = found.rows.columns.drop(["subject", "parameter", "unit"])
    averaged = list(predictors) if average is True else as_names(average or None)
    for name in (name for name in [*at, *averaged] if name not in predictors):
        offer = suggest(str(name), predictors) if len(predictors) else "It has no predictors."
        raise InputError(f"No parameter of this model depends on {name!r}. {offer}")
    parts = []
    for parameter in found.rows["parameter"].unique():
        own = rows_of(found.rows, parameter).columns
        own_at = {name: values for name, values in at.items() if name in own}
        own_average = [name for name in averaged if name in own]
        chosen = select(found.rows, parameter, None, own_at, own_average, subjects=True)
        values = chosen.corners(found.values)[..., 0] if chosen.cells else np.empty((0, 0))
        if values.size:
            parts.append(Quantities(chosen.keys.assign(unit=chosen.unit), values))
    return Quantities.join(parts)


def at_means(structure: Structure, draws: Draws) -> tuple[Quantities, dict[str, float]]:
    """The population's values with covariates held at their means, and those means."""
    grids = {
        name: where(structure, name, {}, at_means=True, subjects=False)
        for name in structure.parameters
    }
    means = {n: x[0] for grid in grids.values() for n, x in grid.at.items() if len(x) == 1}
    found = structure.natural_at(draws, grids)
    kept = pd.isna(found.rows["subject"]).to_numpy()
    rows = found.rows[kept].drop(columns=list(means)).reset_index(drop=True)
    return Quantities(rows, found.values[:, kept]), means
