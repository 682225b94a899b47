"""A parameter against its predictors: the population, and the subjects behind it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.checks.derived import Derived
from rtstan.checks.estimates import evaluate, predictors_of
from rtstan.checks.groups import MOST_GROUPS, By, as_names
from rtstan.checks.posterior import percent
from rtstan.checks.selection import At, as_values, check_predictor, is_held, select, where
from rtstan.design import Covariate
from rtstan.design.grid import MAX_CYCLE
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.plots.figure import noted, panels, styled, which_subjects
from rtstan.plots.panels import coloured, predictor_value
from rtstan.structure import Draws
from rtstan.trials.labels import natural_order

CURVE_POINTS = 33
SUBJECT_DRAWS = 200  # a subject's line needs only their means
DODGE = 0.5  # the share of a level's room that its colours spread over


@dataclass(frozen=True)
class _Layout:
    """What a figure does with each of a parameter's predictors."""

    parameter: str
    x: str
    by: list[str]
    at: dict[str, Any]
    others: list[str]
    curve: list[float] | None  # the values of x, if it is continuous


def effect(
    fit: Fit,
    parameter: str,
    x: str | None = None,
    by: By = None,
    at: At = None,
    subjects: bool = True,
    level: float = LEVEL,
) -> p9.ggplot:
    """A parameter against the predictor `x`: the population's mean and interval, and behind them
    each subject's mean.

    The first of `by` has a colour for each level, and the rest have panels. By default they are
    any groups of subjects, and `match`. Other factors are averaged over and other covariates held
    at their means, unless `at` gives their values.
    """
    layout = _lay_out(fit, parameter, x, by, as_values(at))
    population, held = _table(fit, layout, fit.draws(), level, subjects=False)
    own = population[:0]
    if subjects and fit.trials.n_subjects > 1:
        own, _ = _table(fit, layout, fit.draws(SUBJECT_DRAWS), level, subjects=True)
    data, ticks = _placed(pd.concat([population, own], ignore_index=True), layout)
    population, own = data[data["subject"].isna()], data[data["subject"].notna()]

    plot = p9.ggplot(population, p9.aes("place", "mean", color="colour"))
    for layer in [*_subject_layers(own), *_population_layers(population, layout)]:
        plot += layer
    plot += coloured(data["colour"].cat.categories, layout.by[0] if layout.by else " ")
    plot += p9.labs(x=layout.x, y=f"{parameter} ({data['unit'].iloc[0]})")
    if ticks:
        places = list(range(len(ticks)))
        plot += p9.scale_x_continuous(breaks=places, labels=ticks, limits=(-0.5, len(ticks) - 0.5))
    facets, height = panels("panel", n_panels := data["panel"].nunique(), "free_y")
    plot = plot + facets if len(layout.by) > 1 else plot
    plot = styled(fit, plot, height + 0.4, width=8 if n_panels > 1 else 5.5)
    return noted(plot, *_notes(fit, layout, own, held, level))


def shown_in_report(fit: Fit) -> list[tuple[str, str, list[str]]]:
    """The `parameter`, `x` and `by` of a figure for each term that no other figure shows."""
    wanted: dict[tuple[str, frozenset[str]], tuple[str, str, list[str]]] = {}
    for term in (each.term for each in fit.term_effects):
        predictors = fit.structure.predictors(term.parameter)
        names = sorted(term.variables, key=lambda name: _place_on_x(fit, term.parameter, name))
        if names and names != ["match"]:
            usual = _usual_by(fit, term.parameter, list(predictors.names))
            by = [name for name in dict.fromkeys([*names[1:], *usual]) if name != names[0]]
            by.sort(key=lambda name: name == "match")
            wanted.setdefault(
                (term.parameter, frozenset([names[0], *by])), (term.parameter, names[0], by)
            )
    return [
        figure
        for (parameter, names), figure in wanted.items()
        if not any(parameter == other and names < more for other, more in wanted)
    ]


def _place_on_x(fit: Fit, parameter: str, name: str) -> tuple[bool, ...]:
    """Covariates suit the x axis best, then conditions, then groups, and `match` least."""
    predictors = fit.structure.predictors(parameter)
    return name == "match", name not in predictors.covariates, name in predictors.between


def _usual_by(fit: Fit, parameter: str, names: list[str]) -> list[str]:
    predictors = fit.structure.predictors(parameter)
    groups = [name for name in predictors.between if name not in predictors.covariates]
    return groups[:1] + [name for name in ("match", "accumulator") if name in names]


def _lay_out(fit: Fit, parameter: str, x: str | None, by: By, at: dict[str, Any]) -> _Layout:
    names = predictors_of(fit.structure, fit.draws(1), parameter)
    if not names:
        raise InputError(f"In this model {parameter} has no predictors. See plots.estimates.")
    x = x or min(names, key=lambda name: _place_on_x(fit, parameter, name))
    usual = [name for name in _usual_by(fit, parameter, names) if name not in {x, *at}]
    by = usual if by is None else as_names(by)
    for name in [x, *by, *at]:
        check_predictor(names, parameter, name)
    if x in by:
        raise InputError(f"{x!r} is on the x axis, so it cannot be in by as well.")
    covariates = fit.structure.predictors(parameter).covariates
    continuous = {name: each for name, each in covariates.items() if is_held(each)}
    for name in (name for name in by if name in continuous and name not in at):
        values = np.quantile(continuous[name].values, [0.1, 0.5, 0.9], method="nearest")
        at = at | {name: list(values)}
    curve = _curve(continuous[x]) if x in continuous and x not in at else None
    return _Layout(parameter, x, by, at, [n for n in names if n not in {x, *by}], curve)


def _curve(covariate: Covariate) -> list[float]:
    if covariate.has_cycles:  # which evenly spaced points would alias
        return list(covariate.values[:MAX_CYCLE])
    return list(np.linspace(covariate.low, covariate.high, CURVE_POINTS))


def _table(
    fit: Fit, layout: _Layout, draws: Draws, level: float, subjects: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The population's rows or the subjects', and the covariates that were held at their means."""
    structure, parameter = fit.structure, layout.parameter
    named = layout.at | {layout.x: layout.at.get(layout.x, layout.curve)}
    grid = where(structure, parameter, named, at_means=True, free=layout.by, subjects=subjects)
    found = evaluate(structure, draws, parameter, grid)
    chosen = select(found.rows, parameter, None, layout.at, layout.others, subjects)
    roles = {name: f"by {k}" for k, name in enumerate(layout.by)} | {layout.x: "x"}
    keys = chosen.keys.rename(columns=roles)
    labels = pd.DataFrame({"unit": chosen.unit}, keys.index)
    values = chosen.corners(found.values)[..., 0] if len(keys) else np.zeros((1, 0))
    table = Derived(keys, labels, values).table(level).dropna(subset="x")
    held = [name for name in layout.others if len(grid.at.get(name, ())) == 1 and name not in named]
    return table[table["subject"].notna() == subjects], held


def _placed(data: pd.DataFrame, layout: _Layout) -> tuple[pd.DataFrame, list[str]]:
    """The rows with their `colour`, `panel` and `place`, and the labels of a factor's places."""

    def ordered(words: list[str]) -> pd.Categorical:
        return pd.Categorical(words, natural_order(words))

    by = [data[f"by {k}"] for k in range(len(layout.by))]
    colour = ordered([predictor_value(None, x) for x in by[0]] if by else [""] * len(data))
    named = [
        [predictor_value(name, x) for x in own] for name, own in zip(layout.by, by, strict=True)
    ]
    panel = ordered(
        [", ".join(parts) for parts in zip(*named[1:], strict=True)] or [""] * len(data)
    )
    if (n := max(len(colour.categories), len(panel.categories))) > MOST_GROUPS:
        raise InputError(
            f"by gives {n:,} colours or panels, and a figure can show {MOST_GROUPS}. Choose some "
            "levels with at=."
        )
    data = data.assign(colour=colour, panel=panel)
    if layout.curve:
        return data.assign(place=data["x"].astype(float)), []
    levels, n_colours = (
        ordered([predictor_value(None, x) for x in data["x"]]),
        len(colour.categories),
    )
    place = levels.codes + DODGE * ((colour.codes + 0.5) / n_colours - 0.5)
    is_alone = (
        data.groupby(["subject", "colour", "panel"], observed=True)["x"].transform("size") == 1
    )
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(data)) * DODGE / n_colours
    return data.assign(place=place + jitter * is_alone), list(levels.categories)


def _subject_layers(own: pd.DataFrame) -> Iterator[Any]:
    """A line for a subject who has several values of x, and a point for one who has one."""
    if own.empty:
        return
    own = own.assign(line=own.groupby(["subject", "colour", "panel"], observed=True).ngroup())
    alpha = float(np.clip(1.5 / np.sqrt(own["subject"].nunique()), 0.08, 0.45))
    in_line = own.duplicated("line", keep=False)
    if in_line.any():
        yield p9.geom_line(p9.aes(group="line"), own[in_line], size=0.3, alpha=alpha)
    if not in_line.all():
        yield p9.geom_point(data=own[~in_line], size=1.8, stroke=0, alpha=alpha + 0.3)


def _population_layers(population: pd.DataFrame, layout: _Layout) -> Iterator[Any]:
    if population.empty:
        return
    bounds = {"ymin": "lower", "ymax": "upper"}
    if layout.curve:
        yield p9.geom_ribbon(p9.aes(**bounds, fill="colour"), color="none", alpha=0.22)
        yield p9.geom_line(size=1.2)
    else:
        yield p9.geom_pointrange(p9.aes(**bounds), size=1.1, fatten=2.5)


def _notes(
    fit: Fit, layout: _Layout, own: pd.DataFrame, held: list[str], level: float
) -> Iterator[str]:
    yield f"Bold: the population, with its {percent(level)} interval."
    if n_shown := own["subject"].nunique():
        yield "Faint: each subject."
        yield which_subjects(n_shown, fit.trials.n_subjects, "who have these values")
    for name in layout.others:
        if name in layout.at:
            yield f"At {name} = {layout.at[name]}."
        else:
            yield f"At the mean of {name}." if name in held else f"Averaged over {name}."
    covariate = fit.structure.predictors(layout.parameter).covariates.get(layout.x)
    if layout.curve and covariate and layout.curve[-1] < covariate.high:
        yield f"Shown: the first {len(layout.curve)} values of {layout.x}."
