"""Plots over the course of the experiment."""

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.arrays import Bools
from rtstan.checks import sequence
from rtstan.fit import LEVEL, Fit
from rtstan.plots.axes import few_breaks, log_axis
from rtstan.plots.figure import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    noted,
    only_subjects,
    panels,
    pick_subjects,
    styled,
)
from rtstan.plots.panels import Subjects
from rtstan.plots.subject_panels import by_subject, of_subjects, shown_subjects

SERIES_SUBJECTS = 4
MOST_POINTS = 3000  # in a panel, besides the contaminants
CONTAMINANTS = ("p_fast", "p_slow", "p_outlier")


def contaminant_probability(fit: Fit) -> pd.Series:
    """Each trial's probability of being a contaminant of any kind."""
    table = fit.tables["per_trial"]
    return table[[name for name in CONTAMINANTS if name in table]].sum(axis=1)


def rt_series(fit: Fit, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """RTs in the order of the trials, on a log scale, with likely contaminants as crosses.

    The line is the median of each block of trials, and the band its prediction. By default four
    subjects are shown, from the one with the fewest contaminants to the one with the most.
    """
    trials, probability = fit.trials, contaminant_probability(fit).to_numpy()
    share = pd.Series(probability).groupby(trials.subject).mean()
    picked = pick_subjects(trials.subjects, subjects, share, SERIES_SUBJECTS)
    plot, points = _series_plot(fit, picked, flagged=probability > 0.5)
    rts = points.groupby("subject", observed=True)["rt"]
    thinned = rts.cumcount() % np.ceil(rts.transform("size") / MOST_POINTS) == 0
    blocks = only_subjects(sequence.trend(fit.replicates(), picked, level).dropna(), picked)
    facets, height = panels("subject", len(picked), "free", most_columns=2 + (len(picked) > 6))
    ordinary = points[thinned & ~points["flagged"]]
    plot += p9.geom_point(p9.aes(y="rt"), ordinary, color=GREY, size=1, stroke=0)
    plot += p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), blocks, fill=BLUE, alpha=0.4)
    lines = blocks[blocks.duplicated("subject", keep=False)]
    if len(lines):
        plot += p9.geom_line(p9.aes(y="observed"), lines, color=INK, size=0.5)
    if points["flagged"].any():
        plot += p9.geom_point(p9.aes(y="rt"), points[points["flagged"]], color=ORANGE, shape="x")
    plot = of_subjects(fit, styled(fit, plot + facets, height), picked)
    return noted(plot, "Grey points are thinned." * (not thinned.all()))


def observed_series(fit: Fit, subjects: Subjects = None) -> p9.ggplot:
    """`rt_series` with the RTs alone, joined by a line, for up to 24 subjects unless they are
    named: Figure 2 of Kunkel et al. (2019)."""
    picked = shown_subjects(fit, subjects)
    plot, _ = _series_plot(fit, picked)
    plot += p9.geom_line(p9.aes(y="rt"), color=INK, size=0.15)
    return by_subject(fit, plot + p9.scale_x_continuous(breaks=few_breaks), picked)


def autocorrelation(fit: Fit, lags: int = 20, level: float = LEVEL) -> p9.ggplot:
    """The correlation of RT residuals some trials apart. The band is what independence gives."""
    plot = (
        p9.ggplot(fit.autocorrelation(lags, level), p9.aes("lag", "observed"))
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), fill=BLUE, alpha=0.3)
        + p9.geom_point(color=INK, size=1.8)
        + p9.labs(x="Lag (trials)", y="Correlation of residuals")
    )
    return styled(fit, plot, height=2.6, width=6.5)


def _series_plot(fit: Fit, picked: list[str], **columns: Bools) -> tuple[p9.ggplot, pd.DataFrame]:
    """Empty axes of log RT against trial, and their data: these subjects' trials with an RT."""
    trials = fit.trials
    rows = trials.predictors("subject").assign(
        trial=sequence.position(trials), rt=trials.rt * trials.per_second, **columns
    )
    points = only_subjects(rows.dropna(), picked)
    plot = p9.ggplot(points, p9.aes("trial")) + p9.scale_y_log10(**log_axis())
    return plot + p9.labs(x="Trial", y=f"RT ({trials.unit})"), points
