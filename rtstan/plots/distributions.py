"""Plots of RT distributions, observed against predicted.

In each, `by` names the columns to group by (by default the model's conditions), `subjects` picks
subjects to show apart, and `level` is the probability of the predictive bands.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotnine as p9
from scipy.special import expit

from rtstan.checks import choices, distributions
from rtstan.checks.groups import MOST_GROUPS, By, Groups, as_names, default_conditions
from rtstan.fit import LEVEL, Fit
from rtstan.plots.axes import at_most_two, log_axis, log_breaks, percent
from rtstan.plots.figure import GREY, only_subjects, panels
from rtstan.plots.panels import Shown, Subjects, coloured, time_span
from rtstan.plots.subject_panels import by_subject, shown_subjects

QQ_PROBABILITIES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
SUBJECT_QQ_PROBABILITIES = (0.0, *expit(np.linspace(-5, 5, 41)), 1.0)  # dense in both tails
CDF_POINTS = 60


def qq(fit: Fit, by: By = None, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """Predicted against observed RT quantiles. If the model fits, the band holds the diagonal."""
    shown = Shown.of(fit, by, subjects)
    table = distributions.quantiles(shown.replicates, shown.groups, level, QQ_PROBABILITIES)
    data = shown.ready(_supported(table).dropna())
    span = time_span(fit.trials, data["observed"], data["predicted"])
    plot = _quantile_plot(data, shown.replicates.outcomes, fit.trials.unit, point_size=1.3)
    return shown.in_panels(plot + p9.coord_cartesian(xlim=span, ylim=span))


def subject_qq(fit: Fit, subjects: Subjects = None, level: float = 0.95) -> p9.ggplot:
    """`qq` of all of each subject's RTs, from the fastest to the slowest, on log scales: Figure 10
    of Kunkel et al. (2019), whose `level` is the default. Up to 24 subjects are shown unasked."""
    picked = shown_subjects(fit, subjects)
    table = fit.quantiles("subject", SUBJECT_QQ_PROBABILITIES, level, split=False).dropna()
    plot = (
        _quantile_plot(only_subjects(table, picked), ["all"], fit.trials.unit, point_size=0.2)
        + p9.scale_x_log10(**log_axis(lambda limits: at_most_two(log_breaks(limits))))
        + p9.scale_y_log10(**log_axis())
    )
    return by_subject(fit, plot, picked, "free")


def defective_cdf(
    fit: Fit, by: By = None, subjects: Subjects = None, level: float = LEVEL
) -> p9.ggplot:
    """The share of trials that had ended in each outcome by each time: lines observed, bands
    predicted. A curve levels off at its outcome's share, so this shows choice and RT together."""
    shown, trials = Shown.of(fit, by, subjects), fit.trials
    first, last = np.nanquantile(trials.rt, [0.002, 0.99], method="lower")
    last = min(last, 3 * np.nanquantile(trials.rt, 0.95, method="lower"))
    seconds = np.linspace(0.9 * first, last, CDF_POINTS)
    data = shown.ready(distributions.defective_cdf(shown.replicates, shown.groups, level, seconds))
    return shown.in_panels(
        p9.ggplot(data, p9.aes("rt", "observed"))
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill="outcome"), alpha=0.35)
        + p9.geom_line(p9.aes(color="outcome"), size=0.5)
        + shown.by_outcome()
        + p9.scale_y_continuous(limits=(0, 1), labels=percent)
        + p9.labs(x=f"RT ({trials.unit})", y="Share of trials")
    )


def quantile_probability(fit: Fit, by: By = None, level: float = LEVEL) -> p9.ggplot:
    """Five RT quantiles of each group's outcomes, against the outcome's share: points observed,
    crosses predicted, with the intervals of both the share and the quantile.
    With "subject" in `by`, each subject has a panel."""
    is_by_subject = "subject" in as_names(by)
    shown = Shown.of(fit, by, most=MOST_GROUPS if is_by_subject else 12)
    times = _supported(distributions.quantiles(shown.replicates, shown.groups, level))
    shares = choices.shares(shown.replicates, shown.groups, level)
    both = times.merge(shares, on=["group", "outcome"], suffixes=("", "_share"))
    data = shown.ready(both.dropna())
    span = time_span(fit.trials, data["observed"], data["lower"], data["upper"])
    upright = p9.aes("predicted_share", "lower", xend="predicted_share", yend="upper")
    flat = p9.aes("lower_share", "predicted", xend="upper_share", yend="predicted")
    shapes = {"shape": "outcome"} if len(shown.replicates.outcomes) <= 6 else {}
    keys = shown.groups.keys
    others = Groups(keys.drop(columns=["subject"] * is_by_subject), shown.groups.codes).labels()
    others = others * len(keys) if len(others) == 1 else others
    condition = {name: others[k] for k, name in shown.names.items()}
    names = list(dict.fromkeys(condition.values()))
    data["condition"] = pd.Categorical(data["group"].astype(str).map(condition), names)
    if is_by_subject:
        subject = {name: keys["subject"].iloc[k] for k, name in shown.names.items()}
        data["subject"] = data["group"].astype(str).map(subject)
        data = only_subjects(data, list(dict.fromkeys(subject.values())))
    plot = (
        p9.ggplot(data, p9.aes(color="condition"))
        + p9.geom_segment(upright, alpha=0.6, size=0.7)
        + p9.geom_segment(flat, alpha=0.6, size=0.7)
        + p9.geom_point(p9.aes("observed_share", "observed", **shapes), size=1.8)
        + coloured(names)
        + p9.scale_x_continuous(labels=percent)
        + p9.coord_cartesian(xlim=(0, 1), ylim=span)
        + p9.labs(x="Share of responses", y=f"RT quantile ({fit.trials.unit})", shape=" ")
    )
    if not is_by_subject:
        return shown.styled(plot, height=4.2)
    facets, height = panels("subject", data["subject"].nunique())
    return shown.styled(plot + facets, height + 0.6)


def delta(fit: Fit, by: By = None, level: float = LEVEL) -> p9.ggplot:
    """How much slower each level of `by` is than the first, at each RT quantile: points observed,
    bands predicted. By default `by` is the model's first condition."""
    by = default_conditions(fit.structure)[:1] if by is None else by
    shown, unit = Shown.of(fit, by, most=12), fit.trials.unit
    table = distributions.delta(shown.replicates, shown.groups, level)
    return shown.styled(
        p9.ggplot(shown.ready(table.dropna()), p9.aes("rt", "observed"))
        + p9.geom_hline(yintercept=0, color=GREY, linetype="dashed")
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill="group"), alpha=0.25)
        + p9.geom_point(p9.aes(color="group"), size=1.8)
        + shown.by_group()
        + p9.labs(x=f"Mean of the two quantiles ({unit})", y=_minus(shown.groups, unit)),
        height=3.6,
        width=6.5,
        n_implied=1,
    )


def _quantile_plot(
    data: pd.DataFrame, outcomes: Sequence[str], unit: str, point_size: float
) -> p9.ggplot:
    return (
        p9.ggplot(data, p9.aes("observed", "predicted"))
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill="outcome"), alpha=0.25)
        + p9.geom_abline(color=GREY, linetype="dashed")
        + p9.geom_point(p9.aes(color="outcome"), size=point_size)
        + coloured(outcomes)
        + p9.labs(x=f"Observed quantile ({unit})", y=f"Predicted quantile ({unit})")
    )


def _minus(groups: Groups, unit: str) -> str:
    return f"Quantile minus that of\n{groups.labels()[0]} ({unit})"


def _supported(table: pd.DataFrame) -> pd.DataFrame:
    """The medians, and the quantiles that have two observed RTs beyond them."""
    beyond = table["n"] * np.minimum(table["probability"], 1 - table["probability"])
    return table[(beyond >= 2) | (table["probability"] == 0.5)]
