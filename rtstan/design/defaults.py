"""The default priors of a design, from the table of its parameters."""

from collections.abc import Mapping

import pandas as pd

from rtstan.design.priors import LKJ, HalfNormal, Normal, Prior
from rtstan.families.base import Parameter

CORRELATION = LKJ(2)


def default_priors(
    parameters: Mapping[str, Parameter],
    coefficients: pd.DataFrame,
    sds: pd.DataFrame,
    correlated_groups: list[str],
) -> dict[str, Prior]:
    priors: dict[str, Prior] = {}
    for row in coefficients.itertuples():
        parameter = parameters[row.parameter]
        if row.intercept:
            priors[row.name] = Normal(*parameter.intercept)
        elif row.match_effect and parameter.match:
            priors[row.name] = Normal(*parameter.match)
        else:
            priors[row.name] = Normal(0, _readable(parameter.effect_sd * row.scale))
    for row in sds.itertuples():
        of_intercept, of_effect = parameters[row.parameter].subject_sds
        scale = of_intercept if row.intercept else _readable(of_effect * row.scale)
        priors[row.name] = HalfNormal(scale)
    return priors | {f"cor({group})": CORRELATION for group in correlated_groups}


def _readable(sd: float) -> float:
    """Four significant figures, so that the prior that is printed is the one that is used."""
    return float(f"{sd:.4g}")
