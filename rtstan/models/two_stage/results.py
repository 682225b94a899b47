"""The numbers behind Figures 5 and 10, and Table 2, of Kunkel et al. (2019), for any model."""

import numpy as np
import pandas as pd
from scipy import stats

from rtstan.checks.distributions import compare_quantiles
from rtstan.checks.groups import Groups
from rtstan.checks.posterior import interval
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.models.shared.mixture import LAPSE, OMISSION_SHARE, SHARES_PRIOR
from rtstan.models.two_stage.stages import FIRST

SHARES = ("eta_g", "eta_h", OMISSION_SHARE)  # the last only where the data keep omissions
CURVE_POINTS = 200


def has_lapses(fit: Fit) -> bool:
    """Whether the fit has Kunkel et al.'s mixture."""
    return LAPSE[0] in fit.structure.priors


def check_lapses(fit: Fit) -> None:
    if not has_lapses(fit):
        raise InputError("This needs a fit with contaminants=rtstan.TwoStage().")


def first_stage(fit: Fit) -> Fit:
    check_lapses(fit)
    if FIRST not in fit.stages:
        raise InputError("This fit had no first stage: its priors of log a and log b were given.")
    return fit.stages[FIRST]


def learned_from_subjects(fit: Fit) -> bool:
    """Whether any subject's estimates of a and b went into their priors."""
    return bool(fit.stages) and bool(fit.tables["elbows"]["used"].any())


def mixture_parameters(fit: Fit, level: float = LEVEL) -> pd.DataFrame:
    """Each subject's shares of each kind of contaminant, and the lapses' a and b (log ms)."""
    check_lapses(fit)
    draws, subjects = fit.draws(), fit.trials.subjects
    names = [*SHARES[: draws["share"].shape[2]], "a", "b"]
    values = np.dstack([draws["share"], draws["lapse"]]).reshape(-1, len(names) * len(subjects))
    lower, upper = interval(values, level)
    return pd.DataFrame(
        {
            "subject": np.repeat(subjects, len(names)),
            "parameter": names * len(subjects),
            "mean": values.mean(axis=0),
            "sd": values.std(axis=0, ddof=1),
            "lower": lower,
            "upper": upper,
            "level": level,
        }
    )


def prior_densities(fit: Fit) -> pd.DataFrame:
    """The `density` at each `value` of the fit's priors for a, b and the paper's three shares."""
    check_lapses(fit)
    priors = fit.structure.priors
    lapse = (priors[name].arguments for name in LAPSE)
    shapes = priors[SHARES_PRIOR].arguments
    curves = [stats.lognorm(sd, scale=np.exp(mean)) for mean, sd in lapse]
    curves += [stats.beta(shape, sum(shapes) - shape) for shape in shapes[:3]]
    parts = []
    for name, curve in zip(["a", "b", "eta_f", *SHARES[:2]], curves, strict=True):
        value = np.linspace(curve.ppf(0.001), curve.ppf(0.999), CURVE_POINTS)
        parts.append(pd.DataFrame({"parameter": name, "value": value, "density": curve.pdf(value)}))
    return pd.concat(parts, ignore_index=True)


def subject_quantiles(fit: Fit, probabilities: list[float], level: float = LEVEL) -> pd.DataFrame:
    """Each subject's observed RT quantiles, and their predictive mean and interval, in ms."""
    trials = fit.trials
    groups = Groups.of(trials, "subject")
    compared, _ = compare_quantiles(fit.replicates(), groups, probabilities, split=False)
    in_ms = compared.apply(lambda times: times * 1000 / trials.per_second)
    table = in_ms.table(level, probability=probabilities)
    table["predicted"] = np.ma.masked_invalid(in_ms.replicated).mean(axis=0).filled(np.nan).ravel()
    names = {name: f"{name}_ms" for name in ("observed", "predicted", "lower", "upper")}
    return groups.beside(table.dropna(subset="predicted")).rename(columns=names)
