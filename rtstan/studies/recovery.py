"""Parameter recovery: how well a design and a model give back known values."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rtstan.checks.groups import By
from rtstan.checks.posterior import percent
from rtstan.engine.options import Options
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit, NotConvergedWarning
from rtstan.models.base import Model
from rtstan.studies import pairing
from rtstan.studies.simulation import Scorer, Simulation
from rtstan.studies.study import UNCONVERGED
from rtstan.studies.truth import Alteration, Truth
from rtstan.trials import Trials

REPLICATIONS = 50
Measure = Callable[[Fit], pd.DataFrame]


class Recovery(Simulation):
    """The result of `recover`."""

    @property
    def estimates(self) -> pd.DataFrame:
        """Each replication's `fit.estimates()`, with each `quantity`'s name and its `truth`.

        Where the simulating model has the same variables, those of `fit.summary()` follow.
        """
        return self.tables["estimates"]

    @property
    def measured(self) -> pd.DataFrame:
        """What `measure` returned for each replication."""
        if "measured" not in self.tables:
            raise InputError("Nothing was measured: pass measure= to recover.")
        return self.tables["measured"]

    def summary(self, converged_only: bool = False) -> pd.DataFrame:
        """How well each quantity was recovered, `of` the population and of the subjects together.

        Standard errors are over replications. The population's `correlation` of truth and estimate
        is across replications; the subjects' is within one, and is the median over them.
        """
        table = self.estimates[self.estimates["truth"].notna()]
        unconverged = self.runs.loc[self.runs["status"] == UNCONVERGED, "replication"]
        table = table.assign(
            of=np.where(table["subject"].isna(), "population", "subjects"),
            converged=~table["replication"].isin(unconverged),
        )
        table = table[table["converged"]] if converged_only else table
        rows = [
            {"of": of, "quantity": quantity, "unit": unit, **_scores(part), "level": self.level}
            for (of, quantity, unit), part in table.groupby(["of", "quantity", "unit"], sort=False)
        ]
        if not rows:
            return pd.DataFrame(columns=["of", "quantity", "unit"])
        return pd.DataFrame(rows).sort_values("of", kind="stable", ignore_index=True)

    def __str__(self) -> str:
        summary = self.summary()
        summary = summary[summary["unit"] != pairing.LINK]
        if summary.empty:
            return f"{self.account()}\n\nThe two models have no parameter in common."
        shown = summary[["of", "quantity", "unit", "bias", "rmse", "correlation", "coverage"]]
        table = shown.to_string(index=False, float_format="{:.3g}".format, max_rows=60)
        return f"{self.account()}\n\nCoverage is of {percent(self.level)} intervals.\n{table}"


def recover(
    model: Model,
    trials: Trials | None = None,
    *,
    truth: Model | Fit | None = None,
    replications: int = REPLICATIONS,
    level: float = LEVEL,
    alter: Alteration | None = None,
    measure: Measure | None = None,
    columns: By = None,
    **options: Any,
) -> Recovery:
    """Simulate data sets with the design of `trials`, fit `model` to each, and compare.

    Parameters
    ----------
    trials
        The design; their own outcomes are replaced. By default those of the fit given as `truth`.
    truth
        Each replication's parameters are a draw from this model's prior, or from this fit's
        posterior. By default, from the prior of `model`.
    alter
        `alter(trials, rng)` changes each simulated data set's outcomes before it is fitted.
    measure
        `measure(fit)` makes a table from each fit, such as a contrast. They are in `measured`.
    columns
        Those that `measure` needs besides the declared and modelled ones, which alone are sent to
        the workers.
    options
        Those of `Model.fit`, such as `seed`. The `executor` runs whole replications.
    """
    if trials is None:
        if not isinstance(truth, Fit):
            raise InputError("Give the trials whose design is to be simulated.")
        trials = truth.trials
    scorers: dict[str, Scorer] = {"estimates": partial(pairing.estimates_beside_truth, level=level)}
    if measure is not None:
        scorers["measured"] = partial(_measured, measure)
    settings = Options.of(**options)
    return Recovery.run(
        model, trials, scorers, replications, level, settings, truth, alter, columns
    )


def _measured(measure: Measure, fit: Fit, _: Truth) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=NotConvergedWarning):
        table = measure(fit)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"measure must return a DataFrame, not a {type(table).__name__}.")
    return table


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    replication, error = rows["replication"], rows["mean"] - rows["truth"]
    covered = rows["truth"].between(rows["lower"], rows["upper"]).astype(float)
    covered = covered.where(rows["lower"].notna())
    if rows["subject"].isna().all():
        correlation = _correlation(rows)
    else:
        within = [_correlation(part) for _, part in rows.groupby("replication")]
        correlation = pd.Series(within).dropna().median()
    return {
        "replications": replication.nunique(),
        "unconverged": replication[~rows["converged"]].nunique(),
        "bias": error.mean(),
        "bias_se": error.groupby(replication).mean().sem(),
        "rmse": np.sqrt((error**2).mean()),
        "correlation": correlation,
        "width": (rows["upper"] - rows["lower"]).mean(),
        "coverage": covered.mean(),
        "coverage_se": covered.groupby(replication).mean().sem(),
    }


def _correlation(rows: pd.DataFrame) -> float:
    if len(rows) < 3 or min(rows["truth"].nunique(), rows["mean"].nunique()) < 2:
        return np.nan
    return rows["truth"].corr(rows["mean"])
