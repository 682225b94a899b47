"""The design of a decomposition's formulas, with its own names for the intercepts."""

from collections.abc import Mapping, Sequence
from typing import Any

from rtstan.design import Design
from rtstan.errors import InputError
from rtstan.families.base import Parameter
from rtstan.models.decomposition.parameters import COORDINATES, MEANS
from rtstan.trials import Trials

SD_PRIOR_SCALE = 0.05  # seconds, at a time scale of 1: of the sensorimotor sd's half-normal prior


def intercept_name(parameter: str) -> str:
    """What the intercept and its prior are called, which says the scale that they are on."""
    return parameter if parameter == "sensorimotor_sd" else f"log {parameter}"


def build_design(
    table: Sequence[Parameter],
    formulas: Mapping[str, str],
    trials: Trials,
    coding: Mapping[str, Any] | None,
) -> Design:
    """The design, with each intercept named by its scale and its subject effect by coordinate."""
    ordered = {name: formulas[name] for name in COORDINATES if name in formulas}
    design = Design.build(table, ordered, trials, coding)
    _check(design)
    coordinates = dict(COORDINATES)
    if not formulas.keys() >= set(MEANS):
        coordinates |= {name: name for name in MEANS}
    for name in formulas:
        intercept, coordinate = f"{name}: Intercept", coordinates[name]
        for rows, old, new in (
            (design.coefficients, intercept, intercept_name(name)),
            (design.effects, intercept, coordinate),
            (design.sds, f"sd(subject) {intercept}", f"sd(subject) {coordinate}"),
        ):
            rows["name"] = rows["name"].replace(old, new)
    return design


def _check(design: Design) -> None:
    """Each coordinate involves several parameters, so no intercept can be treated apart."""
    if design.second:
        raise InputError(
            f"A decomposition's parameters vary by subject only, not by {design.second.name}. "
            "Leave out that group term. A factor with few levels can be an ordinary predictor."
        )
    correlated = set(design.effects["name"][: design.n_correlated])
    for name, formula in design.formulas.items():
        where = f"In the {name} formula {formula!r}: a decomposition"
        if f"{name}: Intercept" not in set(design.coefficients["name"]):
            raise InputError(
                f"{where} needs an intercept. Leave out the 0 or the - 1: fit.estimates() still "
                "gives each condition's value."
            )
        if len(design.subjects) > 1 and f"{name}: Intercept" not in correlated:
            raise InputError(
                f"{where}'s intercepts all vary by subject, and are correlated. Write "
                "(1 | subject), and any independent effects beside it, as (condition || subject)."
            )
