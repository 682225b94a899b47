"""The default priors of a design: weakly informative on the log scale, with time in seconds."""

import pandas as pd

from rtstan.design.priors import LKJ, HalfNormal, Normal, Prior

INTERCEPTS = {"rate": Normal(0.7, 1), "threshold": Normal(0, 1), "nondecision": Normal(-1.5, 0.7)}
RATE_MATCH = Normal(1, 1)
EFFECT_SDS = {"rate": 0.5, "threshold": 0.5, "nondecision": 0.25}
INTERCEPT_SPREAD = HalfNormal(0.5)
EFFECT_SPREAD = 0.3
CORRELATION = LKJ(2)


def default_priors(
    coefficients: pd.DataFrame, sds: pd.DataFrame, correlated_groups: list[str]
) -> dict[str, Prior]:
    priors: dict[str, Prior] = {}
    for row in coefficients.itertuples():
        if row.intercept:
            priors[row.name] = INTERCEPTS[row.parameter]
        elif row.match_effect and row.parameter == "rate":
            priors[row.name] = RATE_MATCH
        else:
            priors[row.name] = Normal(0, _readable(EFFECT_SDS[row.parameter] * row.scale))
    for row in sds.itertuples():
        spread = HalfNormal(_readable(EFFECT_SPREAD * row.scale))
        priors[row.name] = INTERCEPT_SPREAD if row.intercept else spread
    return priors | {f"cor({group})": CORRELATION for group in correlated_groups}


def _readable(sd: float) -> float:
    """Four significant figures, so that the prior that is printed is the one that is used."""
    return float(f"{sd:.4g}")
