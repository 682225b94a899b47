"""Plots of what was chosen, observed against predicted."""

import pandas as pd
import plotnine as p9

from rtstan.checks import choices
from rtstan.checks.groups import By
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.plots.axes import percent
from rtstan.plots.figure import BLUE, GREY, INK, MOST_NAMED, panels
from rtstan.plots.panels import Shown, Subjects


def accuracy(fit: Fit, by: By = None, level: float = LEVEL) -> p9.ggplot:
    """Accuracy in each group, or each response's share where none is right: points observed, bars
    predicted. With `by="subject"`, every subject is shown."""
    shown = _every(fit, by)
    data = shown.ready(choices.shares(shown.replicates, shown.groups, level)).dropna()
    scale = {"labels": percent}
    if shown.replicates.has_accuracy:
        return _intervals(shown, data[data["outcome"] == "correct"], "Accuracy", scale)
    outcomes = shown.replicates.outcomes
    plot = _intervals(shown, data, "Share of responses", scale)
    return plot + panels("outcome", len(outcomes))[0]


def omissions(fit: Fit, by: By = "subject", level: float = LEVEL) -> p9.ggplot:
    """The number of omissions in each group: points observed, bars predicted."""
    if fit.trials.deadline is None:
        raise InputError("These trials have no deadline, so none of them is an omission.")
    shown = _every(fit, by)
    data = shown.ready(choices.omissions(shown.replicates, shown.groups, level))
    return _intervals(shown, data, "Omissions", {})


def conditional_accuracy(
    fit: Fit, by: By = None, subjects: Subjects = None, level: float = LEVEL
) -> p9.ggplot:
    """Accuracy in each fifth of a subject's RTs, from fast to slow: points observed, bands
    predicted. It shows whether errors are fast or slow."""
    shown = Shown.of(fit, by, subjects)
    table = choices.conditional_accuracy(shown.replicates, shown.groups, level)
    data = shown.ready(table.dropna())
    return shown.in_panels(
        p9.ggplot(data, p9.aes("fifth", "observed"))
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), fill=BLUE, alpha=0.3)
        + p9.geom_point(color=INK, size=1.8)
        + p9.scale_x_continuous(breaks=range(1, choices.RT_BINS + 1))
        + p9.scale_y_continuous(labels=percent)
        + p9.labs(x="Fifth of RTs, from fastest to slowest", y="Accuracy")
    )


def _every(fit: Fit, by: By) -> Shown:
    return Shown.of(fit, by, most=2 * len(fit.trials))


def _intervals(shown: Shown, data: pd.DataFrame, what: str, scale: dict) -> p9.ggplot:
    """A named row for each group; or, for many groups, predicted against observed."""
    names = data["group"].cat.categories
    if len(names) > MOST_NAMED:
        plot = (
            p9.ggplot(data, p9.aes("observed", "predicted", ymin="lower", ymax="upper"))
            + p9.geom_abline(color=GREY, linetype="dashed")
            + p9.geom_linerange(color=BLUE, alpha=0.35, size=0.8)
            + p9.geom_point(color=BLUE, size=0.8)
            + p9.scale_x_continuous(**scale)
            + p9.scale_y_continuous(**scale)
            + p9.labs(x=f"{what}, observed", y=f"{what}, predicted")
        )
        return shown.styled(plot, height=4, width=6.5)
    flat = [name.replace("\n", " ") for name in names]
    plot = (
        p9.ggplot(data, p9.aes("observed", "group"))
        + p9.geom_segment(
            p9.aes("lower", xend="upper", yend="group"), color=BLUE, alpha=0.4, size=4
        )
        + p9.geom_point(color=INK, size=1.8)
        + p9.scale_x_continuous(**scale)
        + p9.scale_y_discrete(limits=list(names[::-1]), labels=flat[::-1])
        + p9.labs(x=what, y="")
    )
    return shown.styled(plot, height=1.3 + 0.2 * len(names), width=6.5)
