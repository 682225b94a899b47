"""Observed against predicted RT distributions. Times are in the data's unit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Array, Batch, Compared, Replicates, row_quantiles
from rtstan.errors import InputError

PROBABILITIES = (0.1, 0.3, 0.5, 0.7, 0.9)


def compare_quantiles(
    replicates: Replicates, groups: Groups, probabilities: Sequence[float], split: bool
) -> tuple[Compared, Floats]:
    """Quantiles of each outcome's RTs, or of all; and how many observed RTs are behind each."""
    if not len(probabilities) or not all(0 <= p <= 1 for p in probabilities):
        raise InputError(f"probabilities lie between 0 and 1, unlike {list(probabilities)}.")

    def quantiles_and_counts(batch: Batch) -> Array:
        rts = batch.rts_by_outcome(len(replicates.outcomes)) if split else [batch.rt]
        values = np.hstack([row_quantiles(rt, probabilities) for rt in rts])
        counts = np.column_stack([np.isfinite(rt).sum(axis=1) for rt in rts])
        return np.hstack(
            [values * replicates.trials.per_second, counts.repeat(len(probabilities), axis=1)]
        )

    both = replicates.compare(groups.members(), quantiles_and_counts)
    half = both.observed.shape[1] // 2
    return both[:half], both.observed[:, half:]


def quantiles(
    replicates: Replicates,
    groups: Groups,
    level: float,
    probabilities: Sequence[float] = PROBABILITIES,
    split: bool = True,
) -> pd.DataFrame:
    """RT quantiles of each group's pooled trials; with `split`, for each outcome apart."""
    compared, n = compare_quantiles(replicates, groups, probabilities, split)
    outcomes = replicates.outcomes if split else ("all",)
    table = compared.table(
        level,
        outcome=np.repeat(outcomes, len(probabilities)),
        probability=np.tile(probabilities, len(outcomes)),
    )
    table.insert(3, "n", n.ravel().astype(np.int64))
    exists = (table["n"] > 0) | table["predicted"].notna()
    return table[exists].assign(unit=replicates.trials.unit)


def defective_cdf(
    replicates: Replicates, groups: Groups, level: float, seconds: Floats
) -> pd.DataFrame:
    """The share of all a group's trials that had ended in each outcome by each time."""
    outcomes = replicates.outcomes

    def shares(batch: Batch) -> Array:
        times = seconds.astype(batch.rt.dtype)
        rts = batch.rts_by_outcome(len(outcomes))
        counts = [[row.searchsorted(times, "right") for row in np.sort(rt)] for rt in rts]
        return np.hstack(counts) / len(batch.members)

    return replicates.compare(groups.members(), shares).table(
        level,
        outcome=np.repeat(outcomes, len(seconds)),
        rt=np.tile(seconds * replicates.trials.per_second, len(outcomes)),
    )


def delta(
    replicates: Replicates,
    groups: Groups,
    level: float,
    probabilities: Sequence[float] = PROBABILITIES,
) -> pd.DataFrame:
    """Each later group's RT quantiles minus the first's, against the observed mean of the two.

    Quantiles are of correct responses where some are, and are taken within subject, then averaged
    over the subjects who met both groups. If nobody did, each group's own subjects are averaged.
    """
    trials = replicates.trials
    if len(groups) < 2:
        raise InputError("A delta plot compares conditions: give `by` a column with two or more.")
    cells, members = groups.within_subjects(trials)

    def cell_quantiles(batch: Batch) -> Array:
        rt = np.where(batch.outcome == 0, batch.rt, np.nan) if replicates.has_accuracy else batch.rt
        return row_quantiles(rt, probabilities) * trials.per_second

    def against_first(values: Floats, sign: int) -> Floats:
        full = np.full(
            (*values.shape[:-2], len(groups), trials.n_subjects, values.shape[-1]), np.nan
        )
        full[..., cells[:, 0], cells[:, 1], :] = values
        first, later = full[..., :1, :, :], full[..., 1:, :, :]
        paired = np.nanmean(later + sign * first, axis=-2)
        apart = np.nanmean(later, axis=-2) + sign * np.nanmean(first, axis=-2)
        return np.where(np.isnan(paired), apart, paired)

    each = replicates.compare(members, cell_quantiles)
    table = each.apply(lambda x: against_first(x, -1)).table(level, probability=probabilities)
    table.insert(2, "rt", each.apply(lambda x: against_first(x, 1) / 2).observed.ravel())
    return table.assign(group=table["group"] + 1)
