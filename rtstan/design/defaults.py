"""The default priors of a design, from the table of its parameters."""

from collections.abc import Mapping

import pandas as pd

from rtstan.design.priors import LKJ, FisherNormal, HalfNormal, Normal, Prior, StudentT
from rtstan.families.base import Parameter

CORRELATION = FisherNormal(0.6)
EFFECT_DF = 4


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
            # A spline's coefficient is a whole difference, where a factor's is half of one.
            scale = parameter.effect_sd * row.scale * (2 if row.spline else 1)
            priors[row.name] = StudentT(EFFECT_DF, 0, _readable(scale))
    for row in sds.itertuples():
        of_intercept, of_effect = parameters[row.parameter].subject_sds
        scale = of_intercept if row.intercept else _readable(of_effect * row.scale)
        priors[row.name] = HalfNormal(scale)
    return priors | {f"cor({group})": CORRELATION for group in correlated_groups}


def alternative_priors(defaults: Mapping[str, Prior]) -> dict[str, Prior]:
    """An example of the other family that each of these defaults may be replaced with."""
    alternatives: dict[str, Prior] = {}
    for name, prior in defaults.items():
        if isinstance(prior, Normal):
            alternatives[name] = StudentT(EFFECT_DF, prior.mean, prior.sd)
        elif isinstance(prior, StudentT):
            alternatives[name] = Normal(prior.mean, prior.scale)
        elif isinstance(prior, FisherNormal):
            alternatives[name] = LKJ(2)
    return alternatives


def _readable(sd: float) -> float:
    """Four significant figures, so that the prior that is printed is the one that is used."""
    return float(f"{sd:.4g}")
