"""What every study shares: making its fits, and saying how they went."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rtstan.engine.options import Options
from rtstan.engine.workers import Workers, open_workers
from rtstan.errors import InputError
from rtstan.families import MODEL_NAMES
from rtstan.fit import Fit
from rtstan.models.base import Model, check_trials
from rtstan.models.two_stage.stages import StagedModel
from rtstan.structure import Outcomes
from rtstan.trials import Trials

CONVERGED, UNCONVERGED, FAILED = "converged", "not converged", "failed"
UNSAMPLED = "point estimates"  # from a method that has no rule of convergence


@dataclass(frozen=True)
class Job:
    """One fit to make. Simulated `outcomes`, if there are any, replace those of the trials."""

    model: Model
    trials: Trials
    outcomes: Outcomes | None = None

    def data(self) -> Trials:
        if self.outcomes is None:
            return self.trials
        return self.trials.with_outcomes(self.outcomes.rt, self.outcomes.response)

    def fit(self, options: Options, workers: Workers) -> Fit:
        """The same fit that `model.fit(data)` gives with these options."""
        rng = np.random.default_rng(options.seed)
        return self.model.fit_with(self.data(), options, workers, rng)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study:
    """The result of a study.

    Attributes
    ----------
    description
        What was done, in words.
    runs
        A row for every fit: its `seed`, its `status` ("converged", "not converged", "failed" or
        "point estimates"), diagnostics, use of `quadrature`, and any `problems`.
    """

    description: str
    runs: pd.DataFrame

    @property
    def converged(self) -> bool:
        return bool((self.runs["status"] == CONVERGED).all())

    @property
    def n_unconverged(self) -> int:
        return int((self.runs["status"] == UNCONVERGED).sum())

    @property
    def n_failed(self) -> int:
        return int((self.runs["status"] == FAILED).sum())

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(Study):
    """A study of a few `fits`, which it keeps by name, with a `summary` and a fuller `table`."""

    summary: pd.DataFrame
    table: pd.DataFrame
    fits: dict[str, Fit]
    runs: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        runs = [{"fit": name, **run_row(fit)} for name, fit in self.fits.items()]
        object.__setattr__(self, "runs", pd.DataFrame(runs))

    def caption(self) -> str:
        """The description, after a warning if any fit has not converged."""
        if self.converged:
            return self.description
        names = "; ".join(self.runs.loc[self.runs["status"] != CONVERGED, "fit"])
        return f"NOT CONVERGED ({names}): do not report these numbers. {self.description}"

    def added_to(self, fit: Fit, name: str) -> Fit:
        """The fit with this study's tables, which are then saved with it and in its report."""
        tables = fit.tables | {name: self.table, f"{name}_summary": self.summary}
        studies = fit.run.get("studies", {}) | {name: self.caption()}
        unconverged = fit.run.get("unconverged_studies", []) + [name] * (not self.converged)
        run = fit.run | {"studies": studies, "unconverged_studies": unconverged}
        return dataclasses.replace(fit, tables=tables, run=run)

    def __str__(self) -> str:
        numbers = self.summary.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return f"{self.caption()}\n\n{numbers}"


def fit_all(jobs: Mapping[str, Job], options: Options) -> dict[str, Fit]:
    """Make the fits in turn, each with its chains side by side."""
    for job in jobs.values():
        job.model.bind(job.data())  # which refuses bad input before any sampling
    fits = {}
    with open_workers(options.executor) as workers:
        for name, job in jobs.items():
            options.tell(f"fitting: {name}")
            fits[name] = job.fit(options, workers)
    return fits


def run_row(fit: Fit) -> dict[str, Any]:
    """The fit's row in `Study.runs`."""
    quadrature = fit.run.get("quadrature") or [{"width": 0}]
    return {
        "seed": fit.run["seed"],
        "status": {True: CONVERGED, False: UNCONVERGED, None: UNSAMPLED}[fit.converged],
        **{name: fit.run.get(name) for name in ("divergences", "max_r_hat", "min_ess_bulk")},
        "quadrature": bool(quadrature[-1]["width"]),
        "problems": "; ".join(fit.run.get("problems", [])),
    }


def stacked(tables: Mapping[Any, pd.DataFrame], name: str) -> pd.DataFrame:
    """One table, whose first column says which of these each row is from."""
    keys = np.repeat(list(tables), [len(table) for table in tables.values()])
    table = pd.concat(tables.values(), ignore_index=True).rename(columns={name: f"{name}_data"})
    return pd.DataFrame({name: keys}).join(table)


def check_model(model: object, trials: object) -> None:
    check_is_model(model)
    check_trials(trials)


def check_is_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(
            f"This study takes a model, such as rtstan.Race(), not a {type(model).__name__}. "
            "A fit has its model as fit.model; recover takes the fit itself as truth=."
        )


def staged_model(fit: Fit) -> StagedModel:
    """The fit's model, if it is a family's, such as `Race`, or a `CyclicRace`."""
    if not isinstance(fit, Fit) or not isinstance(fit.model, StagedModel):
        given = f"one of {type(fit.model).__name__}" if isinstance(fit, Fit) else repr(fit)[:60]
        families = ", ".join(MODEL_NAMES.values())
        raise InputError(f"This study takes a fit of {families} or CyclicRace, not {given}.")
    return fit.model


def refit_options(fit: Fit, given: Mapping[str, Any]) -> Options:
    """The options given, with the fit's seed unless they have another."""
    seed = fit.run["seed"] if given.get("seed") is None else given["seed"]
    return Options.of(**{**given, "seed": seed})
