"""The report as HTML. Everything that comes from the data is escaped, and nothing is fetched."""

import base64
import warnings
from importlib import resources
from os import PathLike

import jinja2
import pandas as pd

from rtstan.checks import effects
from rtstan.checks.groups import By, Groups
from rtstan.checks.headline import population_table
from rtstan.checks.posterior import check_level, percent
from rtstan.fit import LEVEL, Fit, NotConvergedWarning
from rtstan.report.cells import cells
from rtstan.report.contents import Contents, gather
from rtstan.report.methods import methods
from rtstan.storage import write_whole
from rtstan.trials import overview


def write_report(fit: Fit, path: str | PathLike[str], level: float = LEVEL, by: By = None) -> None:
    """Write the report to one HTML file. `by` groups the checks, in place of the conditions."""
    check_level(level)
    Groups.of(fit.trials, by)  # which refuses a bad column
    fit = fit.with_columns(by=by)
    with warnings.catch_warnings(action="ignore", category=NotConvergedWarning):
        page = render(fit, gather(fit, level, by), level)
    write_whole(page.encode(), path)


def render(fit: Fit, contents: Contents, level: float) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cells": cells, "base64": lambda b: base64.b64encode(b).decode()}
    template = resources.files("rtstan.report").joinpath("template.html").read_text("utf-8")
    trials, checks = fit.trials, contents.checks
    estimates, summary = fit.estimates(level), fit.summary(level)
    subjects = overview.by_subject(trials)
    is_correlation = summary["name"].str.startswith("cor(")
    marked = summary.assign(
        note=summary["prior_dominated"].map({True: "barely moved from its prior", False: ""})
    ).drop(columns=["prior_dominated", "sd_over_prior_sd"])
    grid = estimates[estimates["subject"].isna()]
    population, held = (
        population_table(fit.structure, fit.draws(), level) if fit.sampled else (grid, "")
    )
    ordered = effects.in_reading_order(contents.effects)
    return environment.from_string(template).render(
        fit=fit,
        contents=contents,
        model=type(fit.model).__name__,
        level=percent(level),
        failed=[] if checks is None else list(checks[~checks["passed"]].itertuples()),
        account=overview.account(trials),
        subjects=subjects.drop(columns=["omissions"] * (trials.deadline is None)),
        very_fast=overview.very_fast(trials),
        flagged=list(subjects[subjects["flag"] != ""].itertuples()),
        description=fit.structure.describe(),
        sentences=[effect.sentence(level) for effect in ordered],
        effects=effects.for_reading(ordered, level),
        effect_notes=effects.notes(ordered),
        population=population,
        held=held,
        grid=grid if held else grid[:0],
        legend=fit.structure.legend(),
        coefficients=marked[~is_correlation],
        correlations=marked[is_correlation],
        attempts=pd.DataFrame(fit.run.get("attempts") or []),
        methods=methods(fit, level, checks),
    )
