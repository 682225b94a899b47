"""Plots of the estimates."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.checks import posterior
from rtstan.checks.groups import as_names, is_continuous
from rtstan.errors import InputError, suggest
from rtstan.fit import LEVEL, Fit
from rtstan.plots.axes import few_breaks
from rtstan.plots.figure import GREY, INK, MOST_NAMED, grid_shape, noted, styled
from rtstan.plots.panels import coloured, predictor_value, unique_labels
from rtstan.trials import Trials
from rtstan.trials.labels import label, natural_order
from rtstan.trials.wording import count

MOST_PANELS = 12
MOST_QUANTITIES = 40
WHOLE = "population"
_NOT_PREDICTORS = ["subject", "parameter", "mean", "lower", "upper", "level", "unit"]


def estimates(
    fit: Fit, parameters: str | Iterable[str] | None = None, level: float = LEVEL
) -> p9.ggplot:
    """Each subject's estimates with their intervals; the line and band are the population's.

    Groups of subjects have their own colours.
    There is a panel for each parameter and condition, with a continuous predictor at a middle
    value. Past 12 panels, conditions are thinned unless `parameters` are named. Past 30 subjects,
    each panel ranks them and does not name them.
    """
    posterior.check_estimated(fit.structure, as_names(parameters))
    table = posterior.without_fixed(fit.estimates(level), fit.structure)
    table = table.fillna({"lower": table["mean"], "upper": table["mean"]})  # of point estimates
    known = list(table.loc[table["subject"].notna(), "parameter"].unique())
    for name in set(as_names(parameters)) - set(known):
        raise InputError(f"There is no parameter {name!r}. {suggest(name, known)}")
    parts = [
        _cells(table[table["parameter"] == name], fit.trials)
        for name in as_names(parameters) or known
    ]
    data = pd.concat(parts if parameters else _thinned(parts))
    data["panel"] = pd.Categorical(data["panel"], data["panel"].unique())
    grouping, data["colour"] = _groups(fit, data)
    by_subject, population = data[data["subject"].notna()].copy(), data[data["subject"].isna()]
    n_lines = population.groupby(["panel", "colour"], observed=True)["mean"].transform("size")
    population = population[n_lines <= 4]

    subjects = fit.trials.subjects
    if named := len(subjects) <= MOST_NAMED:
        by_subject["place"] = -pd.Index(subjects).get_indexer(pd.Index(by_subject["subject"]))
        axis = p9.scale_y_continuous(
            breaks=range(0, -len(subjects), -1), labels=list(subjects), minor_breaks=[]
        )
    else:
        by_subject["place"] = by_subject.groupby("panel", observed=True)["mean"].rank(
            method="first"
        )
        axis = p9.scale_y_continuous(breaks=[], minor_breaks=[])
    ends = data.groupby("parameter").agg({"lower": "min", "upper": "max"}).stack().rename("mean")
    ends = data[["panel", "parameter"]].drop_duplicates().merge(ends.reset_index(level=0))
    plot = p9.ggplot(by_subject, p9.aes("mean", "place"))
    plot += p9.geom_blank(p9.aes("mean"), ends, inherit_aes=False)  # one axis for each parameter
    if len(population):
        band = p9.aes(xmin="lower", xmax="upper", ymin=-np.inf, ymax=np.inf, fill="colour")
        plot += p9.geom_rect(band, population, inherit_aes=False, alpha=0.15)
        plot += p9.geom_vline(
            p9.aes(xintercept="mean", color="colour"), population, show_legend=False
        )
    rows, columns = grid_shape(n_panels := len(data["panel"].cat.categories))
    bars = p9.aes("lower", xend="upper", yend="place", color="colour")
    plot = (
        plot
        + p9.geom_segment(bars, size=0.6 if named else 0.25)
        + coloured(data["colour"].cat.categories, grouping or " ")
        + p9.geom_point(color=INK, size=1.4 if named else 0.6, stroke=0)
        + p9.facet_wrap("panel", ncol=columns, scales="free_x")
        + axis
        + p9.scale_x_continuous(
            breaks=partial(few_breaks, most_steps=4), minor_breaks=[], expand=(0.08, 0)
        )
        + p9.labs(x="", y="Subject" if named else "Subjects, ranked in each panel")
    )
    row_height = 0.8 + 0.125 * max(len(subjects), 4) if named else 2.4
    look = p9.theme(panel_grid_major_y=p9.element_blank(), axis_text=p9.element_text(size=7.5))
    n_all = sum(part["panel"].nunique() for part in parts)
    notes = [
        f"Shown: {n_panels} of {n_all} panels. Name parameters to see all of theirs."
        * (n_panels < n_all),
        "A panel has no population line where that depends on a covariate between subjects."
        * bool((n_lines > 4).any()),
    ]
    return noted(styled(fit, plot, height=0.8 + rows * row_height) + look, *notes)


def prior_posterior(fit: Fit, level: float = LEVEL) -> p9.ggplot:
    """Each population-level quantity's posterior interval over its prior's, in prior sds.

    Correlations are left out, and past 40 quantities only those least narrowed by the data shown.
    """
    summary = fit.summary(level)
    names = posterior.population_names(fit.posterior, fit.tables["diagnostics"])
    prior = posterior.population_values(fit.prior_draws(), names)
    centre, spread = prior.mean(axis=0), prior.std(axis=0)
    lower, upper = posterior.interval((prior - centre) / spread, level)
    data = summary[["name", "sd_over_prior_sd"]].assign(
        prior_lower=lower,
        prior_upper=upper,
        status=np.where(summary["prior_dominated"], "barely moved", "moved by the data"),
        **{name: (summary[name] - centre) / spread for name in ("mean", "lower", "upper")},
    )
    data = data[~data["name"].str.startswith("cor(")]
    n_all = len(data)
    data = data.nlargest(MOST_QUANTITIES, "sd_over_prior_sd").sort_index()
    data["place"] = -np.arange(len(data))
    before = p9.aes("prior_lower", xend="prior_upper", yend="place")
    plot = (
        p9.ggplot(data, p9.aes("mean", "place"))
        + p9.geom_segment(before, color=GREY, alpha=0.35, size=4)
        + p9.geom_segment(p9.aes("lower", xend="upper", yend="place", color="status"), size=1)
        + p9.geom_point(p9.aes(color="status"), size=1.3)
        + coloured(["moved by the data", "barely moved"])
        + p9.scale_y_continuous(
            breaks=list(data["place"]), labels=[_short(n) for n in data["name"]], minor_breaks=[]
        )
        + p9.labs(x="Distance from the prior's mean, in prior sds", y="")
    )
    notes = [
        f"Left out: {count(len(summary) - n_all, 'correlation')}." * (n_all < len(summary)),
        f"Shown: the {len(data)} of {n_all} quantities least narrowed by the data."
        * (len(data) < n_all),
    ]
    return noted(styled(fit, plot, height=1.5 + 0.19 * len(data)), *notes)


def _groups(fit: Fit, data: pd.DataFrame) -> tuple[str, pd.Categorical]:
    """The factors that divide the subjects, and each row's group. The population's rows have one
    only where their parameter depends on those factors."""
    structure = fit.structure
    names = list(
        dict.fromkeys(
            name
            for predictors in map(structure.predictors, structure.parameters)
            for name in predictors.between
            if name not in predictors.covariates and name in fit.trials.names and name in data
        )
    )
    if not names:
        return "", pd.Categorical(
            np.where(data["subject"].isna(), WHOLE, "subjects"), ["subjects", WHOLE]
        )
    of_subjects = fit.trials.predictors(["subject", *names]).drop_duplicates().set_index("subject")
    values = data[names].astype(object).reset_index(drop=True)
    is_subject = data["subject"].notna().to_numpy()
    values[is_subject] = of_subjects.loc[data["subject"].dropna()].to_numpy(dtype=object)
    words = [
        WHOLE if pd.isna(row).any() else ", ".join(map(label, row)) for row in values.to_numpy()
    ]
    order = [*natural_order(set(words) - {WHOLE}), *[WHOLE] * (WHOLE in words)]
    return ", ".join(names), pd.Categorical(words, order)


def _cells(rows: pd.DataFrame, trials: Trials) -> pd.DataFrame:
    """One parameter's rows, with a `panel` for each combination of within-subject predictors."""
    names = [
        n for n in rows.columns.difference(_NOT_PREDICTORS, sort=False) if rows[n].notna().any()
    ]
    if trials.n_subjects > 1:
        names = [name for name in names if rows.groupby("subject")[name].nunique().max() > 1]
    for name in names:
        if name in trials.names and is_continuous(trials.predictors(name)[name]):
            values = np.sort(rows[name].dropna().unique())
            rows = rows[rows[name].isna() | (rows[name] == values[len(values) // 2])]
    codes = rows.groupby(names, sort=False, dropna=False).ngroup() if names else 0 * rows["mean"]
    cells = rows[names][~codes.duplicated()]
    words = [
        ", ".join(predictor_value(*pair) for pair in cell.dropna().items())
        for _, cell in cells.iterrows()
    ]
    head = f"{rows['parameter'].iloc[0]} ({rows['unit'].iloc[0]})"
    titles = np.array([f"{head}\n{text}".strip() for text in unique_labels(words, words)])
    rows = rows.assign(panel=titles[codes.to_numpy(dtype=int)])
    return rows[rows["panel"].isin(rows.loc[rows["subject"].notna(), "panel"])]


def _thinned(parts: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Take panels from whichever parameter has most, keeping its first and last."""
    titles = [part["panel"].unique() for part in parts]
    counts = np.array([len(each) for each in titles])
    while counts.sum() > MOST_PANELS and counts.max() > 1:
        counts[counts.argmax()] -= 1
    return [
        part[part["panel"].isin(each[np.linspace(0, len(each) - 1, n).round().astype(int)])]
        for part, each, n in zip(parts, titles, counts, strict=True)
    ]


def _short(name: str, most: int = 55) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 :]}"
