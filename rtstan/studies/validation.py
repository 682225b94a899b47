"""What the validation studies share: their result, their fits and their predictive scores."""

import dataclasses
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.coverage import coverage
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Replicates, row_quantiles
from rtstan.engine.options import Options
from rtstan.engine.workers import open_workers
from rtstan.errors import InputError
from rtstan.fit import Fit
from rtstan.models.base import Model
from rtstan.models.shared.mixture import LAPSE
from rtstan.models.two_stage.stages import StagedModel
from rtstan.trials import Trials


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation:
    """One study: what it did in words, its `summary`, its full `table`, and its `fits` by name."""

    description: str
    summary: pd.DataFrame
    table: pd.DataFrame
    fits: dict[str, Fit]

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits.values())

    def caption(self) -> str:
        """The description, after a warning if any fit has not converged."""
        failed = "; ".join(name for name, fit in self.fits.items() if not fit.converged)
        warning = f"NOT CONVERGED ({failed}): do not report these numbers. "
        return warning * bool(failed) + self.description

    def added_to(self, fit: Fit, name: str) -> Fit:
        """The fit with this study's tables, which are then saved with it and in its report."""
        tables = fit.tables | {name: self.table, f"{name}_summary": self.summary}
        studies = fit.run.get("studies", {}) | {name: self.caption()}
        unconverged = fit.run.get("unconverged_studies", []) + [name] * (not self.converged)
        run = fit.run | {"studies": studies, "unconverged_studies": unconverged}
        return dataclasses.replace(fit, tables=tables, run=run)

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        numbers = self.summary.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return f"{self.caption()}\n\n{numbers}"


def race_model(fit: Fit) -> StagedModel:
    """The fit's model, if it is a `Race` or a `CyclicRace`."""
    if not isinstance(fit, Fit) or not isinstance(fit.model, StagedModel):
        given = f"one of {type(fit.model).__name__}" if isinstance(fit, Fit) else repr(fit)[:60]
        raise InputError(f"This study takes a fit of Race or CyclicRace, not {given}.")
    return fit.model


def options_for(fit: Fit, given: Mapping[str, Any]) -> Options:
    """The options given, with the fit's own seed unless they have another."""
    return Options.of(
        **{"seed": fit.run["seed"]} | {k: v for k, v in given.items() if v is not None}
    )


def with_learned_priors(fit: Fit) -> StagedModel:
    """The fit's model, with what its first stage learned as given priors: it fits in one stage."""
    model, used = race_model(fit), fit.structure.priors
    return model.replace(priors={**model.priors, **{n: used[n] for n in LAPSE if n in used}})


def fit_all(jobs: Mapping[str, tuple[Model, Trials]], options: Options) -> dict[str, Fit]:
    """Each fit is the one that `model.fit(trials)` gives with these options."""
    for model, trials in jobs.values():
        model.bind(trials)  # which refuses bad input before any sampling
    fits = {}
    with open_workers(options.executor) as workers:
        for name, (model, trials) in jobs.items():
            options.tell(f"fitting: {name}")
            fits[name] = model.fit_with(
                trials, options, workers, np.random.default_rng(options.seed)
            )
    return fits


def expected_log_rt(replicates: Replicates) -> Floats:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # never a response
        return np.nanmean(np.log(replicates.simulated.rt), axis=0, dtype=float)


def scores(replicates: Replicates, level: float, by: str | None = "subject") -> pd.DataFrame:
    """How well the replicates predict the trials that have an RT, in each group.

    `coverage` is that of the central predictive intervals. Their mean `width`, their mean
    `interval_score` (the width plus a penalty for each miss; lower is better) and the `rmse` of the
    predictive mean are of log RT.
    """
    groups, seen = Groups.of(replicates.trials, by), np.log(replicates.trials.rt)
    tail = (1 - level) / 2
    lower, upper = np.log(row_quantiles(replicates.simulated.rt.T, [tail, 1 - tail])).T
    each = pd.DataFrame(
        {
            "width": upper - lower,
            "interval_score": upper - lower + np.abs(seen - np.clip(seen, lower, upper)) / tail,
            "rmse": (seen - expected_log_rt(replicates)) ** 2,
        }
    )
    means = each.where(pd.Series(~np.isnan(seen)), axis=0).groupby(groups.codes).mean()
    table = coverage(replicates, groups, level).drop(columns=["below", "above", "level"])
    return groups.beside(table.join(means.assign(rmse=np.sqrt(means["rmse"]), level=level)))


def stacked(tables: Mapping[Any, pd.DataFrame], name: str) -> pd.DataFrame:
    """One table, whose first column says which of these each row is from."""
    return pd.concat(tables, names=[name]).reset_index(name).reset_index(drop=True)
