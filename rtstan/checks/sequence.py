"""Checks over the course of the experiment: trends, and dependence between trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rtstan.arrays import Floats, Ints
from rtstan.checks.posterior import check_level
from rtstan.checks.replicates import Replicates, row_quantiles
from rtstan.errors import InputError
from rtstan.trials import Trials

MOST_BLOCKS = 16
FEWEST_IN_BLOCK = 12


def position(trials: Trials) -> Floats:
    """Each trial's number, running on from one of a subject's sessions to the next."""
    if trials.session is None:
        return trials.trial.astype(float)
    runs = _runs(trials)
    number = pd.Series(trials.trial, dtype=float).groupby(runs)
    first, span = number.min(), number.max() - number.min() + 1
    owner = pd.Series(trials.subject).groupby(runs).first()
    before = span.groupby(owner).cumsum() - span
    return trials.trial + (before - first + 1).to_numpy()[runs]


def trend(replicates: Replicates, subjects: Sequence[str], level: float) -> pd.DataFrame:
    """The median RT in each of these subjects' blocks of consecutive trials."""
    trials = replicates.trials
    place = position(trials)
    owners, blocks = [], []
    for subject in subjects:
        rows = np.flatnonzero(trials.subject == trials.subjects.index(subject))
        n_blocks = int(np.clip(len(rows) // FEWEST_IN_BLOCK, 1, MOST_BLOCKS))
        blocks += np.array_split(rows[np.argsort(place[rows])], n_blocks)
        owners += [subject] * n_blocks
    medians = replicates.compare(blocks, lambda b: row_quantiles(b.rt, [0.5]) * trials.per_second)
    keys = pd.DataFrame({"subject": owners, "trial": [place[block].mean() for block in blocks]})
    return keys.join(medians.table(level).drop(columns="group"))


def autocorrelation(replicates: Replicates, lags: int, level: float) -> pd.DataFrame:
    """The correlation of residuals `lag` trials apart in one session, pooled over subjects.

    A residual is the normal score of an RT's predictive rank, standardised within the session.
    `predicted`, `lower` and `upper` are what independent residuals would give.
    """
    check_level(level)
    if lags < 1:
        raise InputError(f"lags must be 1 or more, not {lags}.")
    start, end = replicates.ranks
    runs = _runs(replicates.trials)
    scores = pd.Series(ndtri((start + end) / 2))
    by_run = scores.groupby(runs)
    residual = ((scores - by_run.transform("mean")) / by_run.transform("std", ddof=0)).to_numpy()
    usable = np.isfinite(residual)
    # Centring n values gives each pair of them an expected correlation of -1 / (n - 1).
    expected = -1 / (by_run.transform("count").to_numpy()[usable] - 1)

    number = replicates.trials.trial
    if (number % 1 != 0).any():
        number = pd.Series(number).groupby(runs).rank().to_numpy()
    number = (number - number.min()).astype(np.int64)
    key = pd.Index((runs * (number.max() + lags + 1) + number)[usable])
    residual, single = residual[usable], ~key.duplicated()
    rows = []
    for lag in range(1, lags + 1):
        later = key[single].get_indexer(key + lag)
        paired = later >= 0
        if paired.any():
            products = residual[paired] * residual[single][later[paired]]
            rows.append((lag, paired.sum(), products.mean(), expected[paired].mean()))
    table = pd.DataFrame(rows, columns=["lag", "n", "observed", "predicted"])
    margin = ndtri((1 + level) / 2) / table["n"] ** 0.5
    return table.assign(
        lower=table["predicted"] - margin, upper=table["predicted"] + margin, level=level
    )


def _runs(trials: Trials) -> Ints:
    """A code for each subject's session, in the order that they appear."""
    if trials.session is None:
        return trials.subject
    sessions, distinct = pd.factorize(trials.session)
    return pd.factorize(trials.subject * len(distinct) + sessions)[0]
