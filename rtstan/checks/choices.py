"""Observed against predicted responses: accuracy, the share of each response, and omissions."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Array, Batch, Compared, Replicates
from rtstan.errors import InputError

RT_BINS = 5


def compare_shares(replicates: Replicates, groups: Groups) -> tuple[Compared, Floats]:
    """Each outcome's share of the scored trials, and how many of those were observed.

    A trial is scored if it has a response. In go/no-go all are, since withholding is a response.
    """
    _require_response(replicates)

    def counts(batch: Batch) -> Array:
        outcomes = range(len(replicates.outcomes))
        return np.column_stack([np.count_nonzero(batch.outcome == k, axis=1) for k in outcomes])

    counted = replicates.compare(groups.members(), counts)
    return counted.apply(lambda x: x / x.sum(-1, keepdims=True)), counted.observed.sum(axis=1)


def shares(replicates: Replicates, groups: Groups, level: float) -> pd.DataFrame:
    """How often each outcome occurred: correct and error, or each response if none is right."""
    compared, n = compare_shares(replicates, groups)
    table = compared.table(level, outcome=replicates.outcomes)
    table.insert(2, "n", n[table["group"]].astype(np.int64))
    return table


def accuracy(replicates: Replicates, groups: Groups, level: float) -> pd.DataFrame:
    _require_accuracy(replicates)
    table = shares(replicates, groups, level)
    return table[table["outcome"] == "correct"].drop(columns="outcome")


def compare_omissions(replicates: Replicates, groups: Groups) -> Compared:
    """Counts of trials with no response, leaving out those rightly withheld."""

    def count(batch: Batch) -> Array:
        no_response = np.isnan(batch.rt)
        omitted = no_response & (batch.outcome != 0) if replicates.has_accuracy else no_response
        return omitted.sum(axis=1, keepdims=True)

    return replicates.compare(groups.members(), count)


def omissions(replicates: Replicates, groups: Groups, level: float) -> pd.DataFrame:
    table = compare_omissions(replicates, groups).table(level)
    table.insert(1, "n", np.bincount(groups.codes))
    return table


def compare_conditional_accuracy(
    replicates: Replicates, groups: Groups
) -> tuple[Compared, Floats, Floats]:
    """Accuracy in each fifth of RTs, with the observed counts and mean RTs (in seconds) there.

    The fifths are each subject's own within each group, and each data set's own, so that they are
    not a contrast of fast and slow people. Their trials are then pooled over subjects.
    """
    _require_accuracy(replicates)
    cells, members = groups.within_subjects(replicates.trials)

    def sums(batch: Batch) -> Array:
        order = np.argsort(batch.rt, axis=1, kind="stable" if len(batch.rt) == 1 else None)
        answered = np.isfinite(batch.rt).sum(axis=1, keepdims=True)
        edges = np.round(answered * np.linspace(0, 1, RT_BINS + 1)).astype(np.int64)
        totals = [np.diff(edges)]
        for values in batch.outcome == 0, batch.rt:
            running = np.zeros((len(order), order.shape[1] + 1))
            running[:, 1:] = np.take_along_axis(values, order, axis=1).cumsum(axis=1)
            totals.append(np.diff(np.take_along_axis(running, edges, axis=1)))
        return np.hstack(totals)

    starts = np.searchsorted(cells[:, 0], np.arange(len(groups)))
    pooled = replicates.compare(members, sums).apply(lambda x: np.add.reduceat(x, starts, -2))
    means = pooled.apply(lambda x: x[..., RT_BINS:] / np.tile(x[..., :RT_BINS], 2))
    return means[:RT_BINS], pooled.observed[:, :RT_BINS], means.observed[:, RT_BINS:]


def conditional_accuracy(replicates: Replicates, groups: Groups, level: float) -> pd.DataFrame:
    compared, n, seconds = compare_conditional_accuracy(replicates, groups)
    table = compared.table(level, fifth=np.arange(1, RT_BINS + 1))
    table.insert(2, "n", n.ravel().astype(np.int64))
    table.insert(3, "rt", seconds.ravel() * replicates.trials.per_second)
    return table


def _require_response(replicates: Replicates) -> None:
    if not replicates.models_response:
        raise InputError("This fit is of RTs alone, so it predicts neither response nor accuracy.")


def _require_accuracy(replicates: Replicates) -> None:
    _require_response(replicates)
    if not replicates.has_accuracy:
        raise InputError(
            "No response is right in these trials, so there is no accuracy. "
            "`shares` compares how often each response was given."
        )
