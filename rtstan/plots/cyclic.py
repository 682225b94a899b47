"""Figures 2, 3 and 6 to 9 and Table 3 of Kunkel et al. (2019), for a fit of `CyclicRace`.

`subjects` picks the subjects to show, or is "all"; by default up to 24 are.
"""

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.fit import LEVEL, Fit
from rtstan.models.cyclic import results
from rtstan.models.cyclic.design import PROCESSES
from rtstan.plots.axes import few_breaks
from rtstan.plots.figure import BLUE, GREY, ORANGE, Figure, Table, only_subjects, styled
from rtstan.plots.panels import Subjects, coloured
from rtstan.plots.sequence import observed_series
from rtstan.plots.subject_panels import (
    by_subject,
    down_subjects,
    shown_subjects,
    subjects_note,
)

BARS = p9.aes(y="mean", ymin="lower", ymax="upper")
MOST_TICKS = 8


def spline_basis(fit: Fit) -> p9.ggplot:
    """Figure 3: the B-splines that make up each log threshold. Dotted lines are the knots."""
    plot = p9.ggplot(results.basis(fit), p9.aes("trial", "value", group="spline"))
    if len(knots := results.structure_of(fit).design.knots):
        plot += p9.geom_vline(xintercept=list(knots), color=GREY, linetype="dotted")
    plot = plot + p9.geom_line(color=BLUE) + p9.labs(x="Trial", y="Value")
    return styled(fit, plot, height=2.4, width=6.5)


def cycle_rates(fit: Fit, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """Figure 6, left: the correct process's log rate at each position in the cycle."""
    design, picked = results.structure_of(fit).design, shown_subjects(fit, subjects)
    table = results.cycle_rates(fit, level).query("process == 'correct'")
    names = list(table["position"].cat.categories)
    step = -(-len(names) // (MOST_TICKS if len(names) <= MOST_TICKS else 4))
    data = only_subjects(table, picked).assign(place=lambda rows: rows["position"].cat.codes)
    shared = data.duplicated(["subject", "place"]).any()  # both levels at one position
    line = p9.aes(y="mean", group="factor_level" if shared else "subject")
    plot = (
        p9.ggplot(data, p9.aes("place"))
        + p9.geom_line(line, color=GREY, size=0.3)
        + p9.geom_pointrange(p9.aes(**BARS, color="factor_level"), size=0.45, fatten=1.5)
        + p9.scale_color_manual(values=[BLUE, ORANGE], name=design.factor)
        + p9.scale_x_continuous(breaks=list(range(0, len(names), step)), labels=names[::step])
        + p9.scale_y_continuous(breaks=few_breaks)
        + p9.labs(x=design.position or "Position in the cycle", y="Log rate of the correct process")
    )
    return by_subject(fit, plot, picked, "free_y")


def baseline_rates(fit: Fit, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """Figure 6, right: the incorrect process's log rate, which depends on the factor alone."""
    design, picked = results.structure_of(fit).design, shown_subjects(fit, subjects)
    table = results.cycle_rates(fit, level).query("process == 'incorrect'")
    data = only_subjects(table.drop_duplicates(["subject", "factor_level"]), picked)
    plot = (
        p9.ggplot(data, p9.aes("subject", **BARS, color="factor_level"))
        + p9.geom_pointrange(position=p9.position_dodge(0.6), size=0.5, fatten=1.8)
        + p9.scale_color_manual(values=[BLUE, ORANGE], name=design.factor)
        + p9.labs(x="Subject", y="Log rate of the incorrect process")
    )
    return down_subjects(fit, plot, picked, width=5.5)


def amplitudes(fit: Fit, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """Figure 7: the amplitude of each harmonic in the correct process's log rate."""
    data, picked = _harmonics(fit, "amplitude", subjects, level)
    plot = (
        p9.ggplot(data, p9.aes("subject", **BARS))
        + p9.geom_pointrange(color=BLUE, size=0.5, fatten=1.8)
        + p9.facet_wrap("period", nrow=1)
        + p9.scale_y_continuous(limits=(0, data["upper"].max()), breaks=few_breaks)
        + p9.labs(x="Subject", y="Amplitude (log rate)")
    )
    return down_subjects(fit, plot, picked)


def phases(fit: Fit, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """The phase of each harmonic with a period above 2, in each subject's own trial numbers."""
    data, picked = _harmonics(fit, "phase", subjects, level)
    turn = 2 * np.pi
    ends = ["mean", "lower", "upper"]
    wrapped = pd.concat([data.assign(**(data[ends] + k * turn)) for k in (-1, 0, 1)])
    wrapped[ends[1:]] = wrapped[ends[1:]].clip(0, turn)
    plot = (
        p9.ggplot(data, p9.aes("subject", **BARS))
        + p9.geom_linerange(p9.aes(y="lower"), wrapped.query("lower < upper"), color=BLUE, size=0.5)
        + p9.geom_point(p9.aes("subject", "mean"), inherit_aes=False, color=BLUE, size=1.3)
        + p9.facet_wrap("period", nrow=1)
        + p9.scale_y_continuous(limits=(0, turn), breaks=[0, np.pi, turn], labels=["0", "π", "2π"])
        + p9.labs(x="Subject", y="Phase")
    )
    return down_subjects(fit, plot, picked)


def factor_effects(fit: Fit, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """Figure 8: each subject's effect of the factor on the log rate of each process."""
    design, picked = results.structure_of(fit).design, shown_subjects(fit, subjects)
    data = only_subjects(results.factor_effects(fit, level), picked)
    data["process"] += " process"
    plot = (
        p9.ggplot(data, p9.aes("subject", **BARS))
        + p9.geom_hline(yintercept=0, color=GREY, linetype="dashed")
        + p9.geom_pointrange(color=BLUE, size=0.5, fatten=1.8)
        + p9.facet_wrap("process", scales="free_x")
        + p9.labs(
            x="Subject", y=f"Log rate at {design.factor} {', less that at '.join(design.levels)}"
        )
    )
    return down_subjects(fit, plot, picked)


def threshold_trends(fit: Fit, subjects: Subjects = None, level: float = LEVEL) -> p9.ggplot:
    """Figure 9: each process's log threshold over the trials, with its pointwise interval."""
    picked = shown_subjects(fit, subjects)
    plot = (
        p9.ggplot(
            only_subjects(results.threshold_trends(fit, level), picked), p9.aes("trial", "mean")
        )
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill="process"), alpha=0.22)
        + p9.geom_line(p9.aes(color="process"), size=0.5)
        + coloured(PROCESSES)
        + p9.scale_x_continuous(breaks=few_breaks)
        + p9.scale_y_continuous(breaks=few_breaks)
        + p9.labs(x="Trial", y="Log threshold (α in ms)")
    )
    return by_subject(fit, plot, picked, "free_y")


def figures(fit: Fit) -> list[Figure]:
    bars = f"Posterior means and {LEVEL:.0%} intervals."
    wanted = [
        (observed_series, "The observed RTs", "Figure 2 of Kunkel et al. (2019)."),
        (spline_basis, "The thresholds' basis", "Figure 3. Dotted lines are the knots."),
        (
            cycle_rates,
            "The correct process's rate over the cycle",
            f"Figure 6, left. {bars} Most of an interval is doubt about the subject's overall "
            "level, which the positions share.",
        ),
        (baseline_rates, "The incorrect process's rate", f"Figure 6, right. {bars}"),
        (
            amplitudes,
            "Amplitudes of the harmonics",
            f"Figure 7. {bars} An amplitude cannot be negative, so noise alone keeps its interval "
            "above zero, most of all at the period with which the factor changes.",
        ),
        (phases, "Phases of the harmonics", f"{bars} They refer to each subject's trial numbers."),
        (factor_effects, "Effects of the factor", f"Figure 8. {bars} The two scales differ."),
        (threshold_trends, "Thresholds over the experiment", f"Figure 9. {bars}"),
    ]
    has_phase = max(results.structure_of(fit).design.periods) > 2
    return [
        Figure(
            plot.__name__,
            title,
            caption + subjects_note(fit) * (plot is not spline_basis),
            plot(fit),
        )
        for plot, title, caption in wanted
        if has_phase or plot is not phases
    ]


def tables(fit: Fit) -> list[Table]:
    bars = f"Posterior means and {LEVEL:.0%} intervals."
    return [
        Table(
            "cycle_coverage",
            "Coverage over the cycle",
            f"Table 3 of Kunkel et al. (2019): the share of a subject's RTs inside their "
            f"{LEVEL:.0%} predictive interval for each position and level of the factor.",
            results.cycle_coverage(fit),
        ),
        Table("factor_effects", "Effects of the factor", bars, results.factor_effects(fit)),
        Table("amplitudes", "Amplitudes and phases", bars, results.amplitudes(fit)),
        Table("cycle_rates", "Log rates over the cycle", bars, results.cycle_rates(fit)),
        Table("threshold_trends", "Log thresholds", bars, results.threshold_trends(fit)),
    ]


def _harmonics(
    fit: Fit, quantity: str, subjects: Subjects, level: float
) -> tuple[pd.DataFrame, list[str]]:
    picked, table = shown_subjects(fit, subjects), results.amplitudes(fit, level)
    table = table[table["quantity"] == quantity]
    if quantity == "phase" and (table["period"] > 2).any():
        table = table[table["period"] > 2]
    names = table["period"].map("period {:g}".format)
    return only_subjects(table.assign(period=pd.Categorical(names, names.unique())), picked), picked
