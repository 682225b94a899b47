"""Figures 4, 5, 10 and 11 and Table 2 of Kunkel et al. (2019), for any fit with `TwoStage()`.

`subjects` picks the subjects to show, or is "all"; by default up to 24 are.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.models.two_stage import results
from rtstan.plots.axes import at_most_two, few_breaks, log_axis
from rtstan.plots.distributions import subject_qq
from rtstan.plots.figure import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Figure,
    Table,
    only_subjects,
    styled,
)
from rtstan.plots.panels import Subjects, coloured
from rtstan.plots.subject_panels import (
    by_subject,
    down_subjects,
    of_subjects,
    shown_subjects,
    subjects_note,
)

if TYPE_CHECKING:
    from rtstan.studies.study import Validation

SENSITIVITY = "prior_sensitivity"  # where in `Fit.tables` a report looks for that study's table
SYMBOLS = {
    "a": "a (log ms)",
    "b": "b (sd of log RT)",
    "eta_f": "η F (cognitive)",
    "eta_g": "η G (fast)",
    "eta_h": "η H (slow)",
    "omission_share": "Never started",
}


def elbows(fit: Fit, subjects: Subjects = None) -> p9.ggplot:
    """Figure 4: the first stage's predicted quantiles against the observed ones, with the three
    fitted segments. Stars are the knots of the subjects that the priors are learned from."""
    first, picked = results.first_stage(fit), shown_subjects(fit, subjects)
    data = only_subjects(fit.tables["quantiles"], picked)
    ranks = fit.tables["elbows"].query("used").melt("subject", ["q1", "q2"], value_name="rank")
    knots = only_subjects(fit.tables["quantiles"].merge(ranks, on=["subject", "rank"]), picked)
    plot = (
        p9.ggplot(data, p9.aes("observed_ms", "predicted_ms"))
        + p9.geom_abline(color=GREY, linetype="dashed")
        + p9.geom_point(color=BLUE, size=0.9, stroke=0, alpha=0.7)
        + p9.geom_line(p9.aes(y="fitted_ms"), color=INK, size=0.4, na_rm=True)
        + p9.geom_point(data=knots, color=ORANGE, shape="*", size=3.5, stroke=0)
        + p9.scale_x_continuous(breaks=lambda limits: at_most_two(few_breaks(limits)))
        + p9.scale_y_continuous(breaks=few_breaks)
        + p9.labs(x="Observed quantile (ms)", y="Quantile predicted by the first stage (ms)")
    )
    return by_subject(first, plot, picked, "free")


def lapse_weights(fit: Fit, subjects: Subjects = None) -> p9.ggplot:
    """The weight of each RT in its subject's estimates of a and b (Eq. 3.9)."""
    first, picked = results.first_stage(fit), shown_subjects(fit, subjects)
    weights = fit.tables["weights"].dropna().merge(fit.tables["elbows"][["subject", "used"]])
    weights["line"] = np.where(weights["used"], "solid", "dotted")
    plot = (
        p9.ggplot(only_subjects(weights, picked), p9.aes("rt_ms", "weight"))
        + p9.geom_line(p9.aes(group="subject", linetype="line"), color=BLUE, alpha=0.6, size=0.5)
        + p9.scale_linetype_identity()
        + p9.scale_x_log10(**log_axis())
        + p9.labs(x="RT (ms)", y="Weight")
    )
    return of_subjects(first, styled(first, plot, width=6.5), picked)


def mixture_priors(fit: Fit) -> p9.ggplot:
    """Figure 5: the priors of a, b and the three shares. Diamonds are the subjects' estimates."""
    plot = (
        p9.ggplot(_with_symbols(results.prior_densities(fit)), p9.aes("value", "density"))
        + p9.geom_line(color=BLUE)
        + p9.facet_wrap("parameter", nrow=1, scales="free")
        + p9.scale_x_continuous(breaks=few_breaks)
        + p9.scale_y_continuous(breaks=[])
        + p9.labs(x="", y="Prior density")
    )
    if results.learned_from_subjects(fit):
        hats = fit.tables["elbows"].query("used")[["a_hat", "b_hat"]].set_axis(["a", "b"], axis=1)
        points = _with_symbols(hats.melt(var_name="parameter").assign(density=0.0))
        plot += p9.geom_point(data=points, shape="D", color=ORANGE, alpha=0.6, size=1.8, stroke=0)
    return styled(fit, plot, height=2.2)


def prior_sensitivity(study: "Validation", subjects: Subjects = None) -> p9.ggplot:
    """Figure 11: each subject's mixture parameters in a `rtstan.prior_sensitivity` study."""
    if "Prior 1" not in getattr(study, "fits", ()):
        raise InputError("This plots the result of rtstan.prior_sensitivity(fit).")
    return _sensitivity(study.fits["Prior 1"], study.table, subjects)


def figures(fit: Fit) -> list[Figure]:
    if not results.has_lapses(fit):
        return []
    note = subjects_note(fit)
    made = []
    if fit.stages:
        made += [
            Figure(
                "elbows",
                "Where the first stage misses the slow tail",
                "Figure 4 of Kunkel et al. (2019). The dashed line is equality, the solid one the "
                f"three-segment regression, and stars are the knots used for the weights. A "
                "subject with no stars was left out of the priors: they have no elbow, or the "
                f"deadline or truncation cuts off the lapses.{note}",
                elbows(fit),
            ),
            Figure(
                "lapse_weights",
                "Weights of the RTs",
                "A line for each subject, at 0.05 at their first knot and 0.5 at their second. The "
                f"weighted RTs give the estimates of a and b; dotted ones were not used.{note}",
                lapse_weights(fit),
            ),
        ]
    made += [
        Figure(
            "mixture_priors",
            "Priors of the mixture",
            "Figure 5. Slow lapses are log-normal(a, b) in ms, and each η is a share of trials."
            + " Diamonds are the subjects' weighted estimates."
            * results.learned_from_subjects(fit),
            mixture_priors(fit),
        ),
        Figure(
            "subject_qq",
            "Each subject's quantiles under the mixture",
            "Figure 10, on log scales, from the fastest RT to the slowest. Where the model fits, "
            f"the 95% predictive band holds the dashed line.{note}",
            subject_qq(fit),
        ),
    ]
    if SENSITIVITY in fit.tables:
        caption = (
            "Figure 11: posterior means and intervals under the fit's own priors (1), wide priors "
            f"on a and b (2), and a wide prior on the shares (3).{note}"
        )
        plot = _sensitivity(fit, fit.tables[SENSITIVITY], None)
        made.append(Figure(SENSITIVITY, "Sensitivity to the mixture's priors", caption, plot))
    return made


def tables(fit: Fit) -> list[Table]:
    if not results.has_lapses(fit):
        return []
    long = results.mixture_parameters(fit, LEVEL)
    wide = pd.DataFrame({"subject": fit.trials.subjects})
    for name, rows in long.groupby("parameter", sort=False):
        wide[[name, f"{name}_sd"]] = rows[["mean", "sd"]].to_numpy()
    caption = (
        "Table 2 of Kunkel et al. (2019): posterior means and sds. The shares owe much to their "
        "narrow prior; rtstan.prior_sensitivity (rtstan cyclic --study priors) shows how much."
    )
    made = [Table("mixture", "The mixture's parameters", caption, wide)]
    if fit.stages:
        steps = (
            "Each subject's knots, as ranks and in ms; the three slopes; the sum of the weights; "
            "the weighted estimates of a and b; and whether those were used for the priors."
        )
        learned = "Each is log-normal, with this mean_of_log and sd_of_log."
        made += [
            Table("elbows", "From the first stage to the priors", steps, fit.tables["elbows"]),
            Table("lapse_priors", "The learned priors", learned, fit.tables["lapse_priors"]),
        ]
    return made


def _sensitivity(fit: Fit, table: pd.DataFrame, subjects: Subjects) -> p9.ggplot:
    picked = shown_subjects(fit, subjects)
    data = _with_symbols(only_subjects(table, picked))
    data["prior"] = data["prior"].where(data["converged"], data["prior"] + " (NOT CONVERGED)")
    bars = p9.aes("subject", "mean", ymin="lower", ymax="upper", color="prior")
    plot = (
        p9.ggplot(data, bars)
        + p9.geom_pointrange(position=p9.position_dodge(0.7), size=0.5, fatten=1.2)
        + coloured(data["prior"].unique())
        + p9.facet_wrap("parameter", nrow=1, scales="free_x")
        + p9.scale_y_continuous(breaks=few_breaks)
        + p9.labs(x="Subject", y="")
    )
    return down_subjects(fit, plot, picked, row=0.25)


def _with_symbols(table: pd.DataFrame) -> pd.DataFrame:
    symbols = pd.Categorical(table["parameter"].map(SYMBOLS), list(SYMBOLS.values()))
    return table.assign(parameter=symbols.remove_unused_categories())
