"""How well a fit predicts trials."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.coverage import coverage
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Replicates, row_quantiles
from rtstan.studies.study import stacked


def expected_log_rt(replicates: Replicates) -> Floats:
    """NaN for a trial that has no response in any replicate."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(np.log(replicates.simulated.rt), axis=0, dtype=float)


def prediction_scores(
    predictions: Mapping[Any, Replicates], level: float, name: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `scores` of each set of predictions, with its key in column `name`: over all the trials,
    and by subject."""
    overall, by_subject = (
        stacked({key: scores(each, level, by) for key, each in predictions.items()}, name)
        for by in (None, "subject")
    )
    return overall, by_subject


def scores(replicates: Replicates, level: float, by: str | None) -> pd.DataFrame:
    """How well the replicates predict the trials that have an RT, in each group.

    `coverage` is that of the central predictive intervals. Their mean `width`, their mean
    `interval_score` (the width plus a penalty for each miss; lower is better) and the `rmse` of the
    predictive mean are of log RT.
    """
    groups, observed = Groups.of(replicates.trials, by), np.log(replicates.trials.rt)
    tail = (1 - level) / 2
    lower, upper = np.log(row_quantiles(replicates.simulated.rt.T, [tail, 1 - tail])).T
    miss = np.abs(observed - np.clip(observed, lower, upper))
    by_trial = pd.DataFrame(
        {
            "width": upper - lower,
            "interval_score": upper - lower + miss / tail,
            "rmse": (observed - expected_log_rt(replicates)) ** 2,
        }
    )
    is_scored = ~np.isnan(observed) & replicates.trials.is_modelled
    means = by_trial.where(pd.Series(is_scored), axis=0).groupby(groups.codes).mean()
    table = coverage(replicates, groups, level).drop(columns=["below", "above", "level"])
    return groups.beside(table.join(means.assign(rmse=np.sqrt(means["rmse"]), level=level)))
