"""Figures 3 to 6 and Table 2 of Meibodi et al. (2022), for either method's fit."""

import numpy as np
import pandas as pd
import plotnine as p9
from scipy import stats

from rtstan.arrays import Floats
from rtstan.checks.differences import VERDICTS
from rtstan.errors import InputError
from rtstan.fit import Fit
from rtstan.models.decomposition.fits import DecompositionFit, ExactFit
from rtstan.models.decomposition.per_trial import OUTLIER_ABOVE
from rtstan.plots.figure import (
    BLUE,
    GREY,
    MOST_NAMED,
    ORANGE,
    Figure,
    Table,
    only_subjects,
    panels,
    pick_subjects,
    styled,
    which_subjects,
)
from rtstan.plots.panels import Subjects, coloured
from rtstan.plots.subject_panels import of_subjects

SHOWN = 4  # subjects
BINS = 60
SCORES = {"free_energy": "Free energy", "elpd": "LOO elpd"}


def families(fit: Fit) -> p9.ggplot:
    """Figure 3: each subject's score and percentage of outliers, under each family.

    With several families, a score is shown less that of the best family overall.
    """
    table, names = _checked(fit).tables["family_subjects"], list(fit.tables["families"]["family"])
    subjects = fit.trials.subjects
    table = table.assign(place=pd.Index(subjects).get_indexer(pd.Index(table["subject"])) + 1)
    parts = []
    for column in table.columns.intersection(list(SCORES)):
        value, title = table[column], SCORES[column]
        if len(names) > 1:
            best = table[table["family"] == names[0]].set_index("subject")[column]
            value, title = value - table["subject"].map(best), f"{title}, less that of {names[0]}"
        parts.append(table.assign(value=value, panel=title))
    data = pd.concat([*parts, table.assign(value=100 * table["outliers"], panel="Outliers (%)")])
    data["family"] = pd.Categorical(data["family"], names)
    data["place"] += 0.13 * (data["family"].cat.codes - (len(names) - 1) / 2)
    named = len(subjects) <= MOST_NAMED
    plot = (
        p9.ggplot(data, p9.aes("place", "value", color="family"))
        + p9.geom_point(size=2.2 if named else 1.8, stroke=0)
        + p9.facet_wrap("panel", ncol=1, scales="free_y")
        + coloured(names)
        + p9.labs(x="Subject" if named else "Subject, in the order of the data", y="")
    )
    if named:
        places = range(1, len(subjects) + 1)
        plot += p9.scale_x_continuous(breaks=places, labels=list(subjects), expand=(0, 0.5))
    crowded = named and len(subjects) * max(map(len, subjects)) > 70
    look = p9.theme(axis_text_x=p9.element_text(angle=90 if crowded else 0))
    return styled(fit, plot, height=1 + 1.9 * (len(parts) + 1)) + look


def outliers(fit: Fit, subjects: Subjects = None) -> p9.ggplot:
    """Figure 4: histograms of RTs, with the trials labelled as outliers marked.

    Counts are on a square-root scale, so that single trials show.
    """
    rows, picked = _trials(fit, subjects)
    edges = np.linspace(0, rows["rt"].max(), 2 * BINS + 1)
    bars = []
    for subject, subject_rows in rows.groupby("subject", observed=True):
        rts = subject_rows["rt"]
        # The outliers' bars lie over those of all the trials.
        for kind, rt in {"other trials": rts, "outliers": rts[subject_rows["outlier"]]}.items():
            bars.append(_bars(rt, edges).assign(subject=subject, kind=kind))
    facets, height = _panels(picked, "fixed")
    plot = (
        p9.ggplot(only_subjects(pd.concat(bars), picked), p9.aes(fill="kind"))
        + p9.geom_rect(p9.aes(xmin="left", xmax="right", ymin=0, ymax="count"))
        + facets
        + p9.scale_fill_manual(values={"other trials": GREY, "outliers": ORANGE}, name=" ")
        + p9.scale_y_sqrt(breaks=[1, 10, 30, 100, 300, 1000, 3000, 10_000])
        + p9.labs(x=f"RT ({fit.trials.unit})", y="Trials")
    )
    return of_subjects(fit, styled(fit, plot, height), picked)


def sensorimotor_times(fit: Fit, subjects: Subjects = None) -> p9.ggplot:
    """Figure 5: the density of sensorimotor time under each family, at its estimated mean and sd.

    Each is scaled to a peak of 1, and a constant is a vertical line. With a formula, the mean and
    the sd are averaged over its conditions.
    """
    picked = _picked(fit, subjects)
    names = list(fit.tables["families"]["family"])
    table = only_subjects(fit.tables["family_subjects"], picked)
    columns = ["subject", "family", "sensorimotor_mean", "sensorimotor_sd"]
    data = pd.concat(
        _sensorimotor_curve(family, mean, sd).assign(subject=subject, family=family)
        for subject, family, mean, sd in table[columns].itertuples(index=False)
    )
    data["family"] = pd.Categorical(data["family"], names)
    facets, height = _panels(picked, "fixed")
    plot = (
        p9.ggplot(only_subjects(data, picked), p9.aes("time", "density", color="family"))
        + p9.geom_path(size=0.7)
        + facets
        + coloured(names)
        + p9.labs(x=f"Sensorimotor time ({fit.trials.unit})", y="Density, over its peak")
    )
    return of_subjects(fit, styled(fit, plot, height), picked)


def decision_times(fit: Fit, subjects: Subjects = None) -> p9.ggplot:
    """Figure 6: inverse Gaussians over the expected decision times, and over the whole RTs.

    The first is the model's, averaged over the subject's trials where it has a formula, and its
    histogram leaves out the trials labelled as outliers. The second is fitted to all the RTs by
    maximum likelihood.
    """
    rows, picked = _trials(fit, subjects)
    parameters = _checked(fit).trial_parameters()[["decision_mean", "decision_shape"]]
    bars, curves = [], []
    for subject, subject_rows in rows.groupby("subject", observed=True):
        rt, kept = subject_rows["rt"], subject_rows[~subject_rows["outlier"]]
        edges = np.linspace(0, 1.1 * rt.quantile(0.97), BINS + 1)
        time = np.linspace(0, edges[-1], 300)[1:]
        rt_shape = 1 / np.maximum((1 / rt).mean() - 1 / rt.mean(), 1e-12)
        model = parameters.loc[rt.index].to_numpy().T
        for kind, (times, mean, shape) in {
            "decision time": (kept["decision_time"].dropna(), *model),
            "whole RT": (rt, np.array([rt.mean()]), np.array([rt_shape])),
        }.items():
            histogram = _bars(times, edges).assign(subject=subject, kind=kind)
            bars.append(histogram.assign(density=histogram["count"] / (len(times) * edges[1])))
            density = stats.invgauss.pdf(time[:, None], mean / shape, scale=shape).mean(axis=1)
            curves.append(
                pd.DataFrame({"time": time, "density": density, "subject": subject, "kind": kind})
            )
    facets, height = _panels(picked, "free")
    colours = {"decision time": BLUE, "whole RT": ORANGE}
    plot = (
        p9.ggplot(only_subjects(pd.concat(bars), picked))
        + p9.geom_rect(
            p9.aes(xmin="left", xmax="right", ymin=0, ymax="density", fill="kind"), alpha=0.35
        )
        + p9.geom_line(
            p9.aes("time", "density", color="kind"), only_subjects(pd.concat(curves), picked)
        )
        + facets
        + p9.scale_fill_manual(values=colours, name=" ")
        + p9.scale_color_manual(values=colours, name=" ")
        + p9.labs(x=f"Time ({fit.trials.unit})", y=f"Density (per {fit.trials.unit})")
    )
    return of_subjects(fit, styled(fit, plot, height), picked)


def figures(fit: Fit) -> list[Figure]:
    n = fit.trials.n_subjects
    shown = which_subjects(min(SHOWN, n), n, "from the fewest outliers to the most")
    spread = (
        "The curves are at the posterior means: estimates.csv has the intervals, which may be wide."
        if fit.sampled
        else "Their place reflects the starting value, and their width the number of iterations."
    )
    pooled = " Conditions are averaged." * bool(fit.structure.conditions)
    return [
        Figure(
            "families",
            "Subjects under each sensorimotor family",
            "A subject's outliers are the mean probability over their RTs (the paper's Figure 3).",
            families(fit),
        ),
        Figure(
            "outliers",
            "Outliers",
            f"A trial is labelled when its probability is above {OUTLIER_ABOVE} (Figure 4). Counts "
            f"are on a square-root scale.{shown}",
            outliers(fit),
        ),
        Figure(
            "sensorimotor_times",
            "Sensorimotor time",
            f"Each family's estimated distribution (Figure 5). {spread}{pooled}{shown}",
            sensorimotor_times(fit),
        ),
        Figure(
            "decision_times",
            "Decision time",
            "Expected decision times, without the outliers, under the model's inverse Gaussian; "
            "and all RTs, under the inverse Gaussian that fits them best (Figure 6). Expected "
            f"times vary less than real ones where the sensorimotor time is wide.{pooled}{shown}",
            decision_times(fit),
        ),
    ]


def tables(fit: Fit) -> list[Table]:
    ranking = _checked(fit).families()
    if not fit.sampled:
        score = (
            "A lower free energy is better. It falls with each iteration, at a rate that depends "
            "on the family, so the ranking holds only for this schedule."
        )
    elif "verdict" in ranking:
        score = f"A higher LOO elpd is better. {VERDICTS}"
    elif len(ranking) > 1:  # saved before there were standard errors over subjects
        score = (
            "A higher LOO elpd is better. se_diff treats trials as independent, so see in Figure 3 "
            "whether the subjects agree."
        )
    else:
        score = ""
    more = " To score other families beside it, use compare= (--compare)." * (len(ranking) == 1)
    found = [
        Table(
            "families",
            "Sensorimotor families",
            f"The paper's Table 2: means over subjects. {score}{more}",
            ranking,
        ),
        Table(
            "reconstruction",
            "Outliers and reconstruction by subject",
            "The mean absolute difference between an RT and its expected decision plus "
            "sensorimotor time, without the outliers. It reflects the noise sd, and tests nothing.",
            _checked(fit).reconstruction(),
        ),
    ]
    if isinstance(fit, ExactFit):
        caption = (
            "The prior's interval beside the posterior's. Where sd_over_prior_sd is near 1, the "
            "estimate is the prior's, and no finding."
            + " That column is of each parameter's intercept."
            * bool(fit.structure.conditions)
        )
        title = "How far the data moved each prior"
        found.insert(0, Table("prior_influence", title, caption, fit.prior_influence()))
    return found


def _checked(fit: Fit) -> DecompositionFit:
    if not isinstance(fit, DecompositionFit):
        raise InputError(f"This is for a Decomposition's fit, not a {type(fit.model).__name__}'s.")
    return fit


def _picked(fit: Fit, subjects: Subjects) -> list[str]:
    share = _checked(fit).tables["per_trial"]["p_outlier"].groupby(fit.trials.subject).mean()
    return pick_subjects(fit.trials.subjects, subjects, share, SHOWN)


def _trials(fit: Fit, subjects: Subjects) -> tuple[pd.DataFrame, list[str]]:
    """The shown subjects' trials that have an RT, and those subjects."""
    trials, picked = fit.trials, _picked(fit, subjects)
    rows = fit.tables["per_trial"].assign(
        subject=np.array(trials.subjects)[trials.subject], rt=trials.rt * trials.per_second
    )
    return only_subjects(rows.dropna(subset="rt"), picked), picked


def _panels(picked: list[str], scales: str) -> tuple[p9.facet_wrap, float]:
    """A panel for each subject, and a height that leaves room for the legend."""
    facets, height = panels("subject", len(picked), scales, most_columns=2 + (len(picked) > 6))
    return facets, height + 0.4


def _bars(times: pd.Series, edges: Floats) -> pd.DataFrame:
    counts = np.histogram(times, edges)[0]
    return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "count": counts})[counts > 0]


def _sensorimotor_curve(family: str, mean: float, sd: float) -> pd.DataFrame:
    if family == "constant":
        return pd.DataFrame({"time": mean, "density": [0.0, 1.0]})
    time = mean + sd * np.linspace(-4, 4, 401)
    if family in ("gamma", "exponential"):
        time = time[time > 0]
        density = stats.gamma.pdf(time, (mean / sd) ** 2, scale=sd**2 / mean)
    elif family == "laplace":
        density = stats.laplace.pdf(time, mean, sd / np.sqrt(2))
    else:
        density = stats.norm.pdf(time, mean, sd)
    return pd.DataFrame({"time": time, "density": density / density.max()})
