"""Plots over the course of the experiment."""

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.checks import sequence
from rtstan.fit import LEVEL, Fit
from rtstan.plots.figure import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    only_subjects,
    panels,
    pick_subjects,
    styled,
)
from rtstan.plots.panels import Subjects, log_breaks, plain_numbers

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
    trials, odd = fit.trials, contaminant_probability(fit).to_numpy()
    share = pd.Series(odd).groupby(trials.subject).mean()
    picked = pick_subjects(trials.subjects, subjects, share, SERIES_SUBJECTS)
    every = trials.predictors("subject").assign(
        trial=sequence.position(trials), rt=trials.rt * trials.per_second, flagged=odd > 0.5
    )
    points = only_subjects(every.dropna(), picked)
    own = points.groupby("subject", observed=True)["rt"]
    thinned = own.cumcount() % np.ceil(own.transform("size") / MOST_POINTS) == 0
    blocks = only_subjects(sequence.trend(fit.replicates(), picked, level).dropna(), picked)
    facets, height = panels("subject", len(picked), "free", most_columns=2 + (len(picked) > 6))
    plot = (
        p9.ggplot(points[thinned & ~points["flagged"]], p9.aes("trial"))
        + p9.geom_point(p9.aes(y="rt"), color=GREY, size=1, stroke=0)
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), blocks, fill=BLUE, alpha=0.4)
        + facets
        + p9.scale_y_log10(breaks=log_breaks, minor_breaks=[], labels=plain_numbers)
        + p9.labs(x="Trial", y=f"RT ({trials.unit})")
    )
    lines = blocks[blocks.duplicated("subject", keep=False)]
    if len(lines):
        plot += p9.geom_line(p9.aes(y="observed"), lines, color=INK, size=0.5)
    if points["flagged"].any():
        plot += p9.geom_point(p9.aes(y="rt"), points[points["flagged"]], color=ORANGE, shape="x")
    return styled(fit, plot, height)


def autocorrelation(fit: Fit, lags: int = 20, level: float = LEVEL) -> p9.ggplot:
    """The correlation of RT residuals some trials apart. The band is what independence gives."""
    plot = (
        p9.ggplot(fit.autocorrelation(lags, level), p9.aes("lag", "observed"))
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), fill=BLUE, alpha=0.3)
        + p9.geom_point(color=INK, size=1.8)
        + p9.labs(x="Lag (trials)", y="Correlation of residuals")
    )
    return styled(fit, plot, height=2.6, width=6.5)
