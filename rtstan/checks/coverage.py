"""How often observed RTs fall inside their predictive intervals."""

import math

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.groups import Groups
from rtstan.checks.posterior import check_level
from rtstan.checks.replicates import BATCH, Compared, Replicates, row_quantiles


def coverage(replicates: Replicates, groups: Groups, level: float) -> pd.DataFrame:
    """Of each group's `n` trials with an RT, the shares inside, `below` and `above` the interval.

    Each trial has its own central interval, given that there was a response. A trial whose rank
    straddles an end of it counts in part, which leaves no bias from the finite number of draws.
    """
    check_level(level)
    start, end = replicates.ranks
    answered = ~np.isnan(start)
    n = np.bincount(groups.codes, answered, len(groups))

    def share(low: float, high: float) -> Floats:
        overlap = _overlap(start, end, low, high)
        total = np.bincount(groups.codes[answered], overlap[answered], len(groups))
        return total / np.where(n > 0, n, np.nan)

    tail = (1 - level) / 2
    table = {
        "group": np.arange(len(groups)),
        "n": n.astype(np.int64),
        "coverage": share(tail, 1 - tail),
        "below": share(0, tail),
        "above": share(1 - tail, 1),
        "level": level,
    }
    return pd.DataFrame(table)


def pooled_coverage(replicates: Replicates, groups: Groups, level: float) -> Floats:
    """The share of each group's RTs inside one central interval of all its simulated RTs."""
    check_level(level)
    shares = np.full(len(groups), np.nan)
    for group, members in enumerate(groups.members()):
        observed = replicates.trials.rt[members]
        observed = observed[~np.isnan(observed)]
        if len(observed):
            pooled = replicates.simulated.rt[:, members].reshape(1, -1)
            lower, upper = row_quantiles(pooled, [(1 - level) / 2, (1 + level) / 2])[0]
            shares[group] = np.mean((lower <= observed) & (observed <= upper))
    return shares


def compare_coverage(replicates: Replicates, groups: Groups, level: float) -> Compared:
    """Each group's `coverage`, beside that of each simulated data set by all the other sets.

    Trials that the fit has not seen are exchangeable with its replicates of them. Those of one
    subject share the error in that subject's parameters, so coverage varies more than binomially.
    """
    rt, tail = replicates.simulated.rt, (1 - level) / 2
    inside, n = np.zeros((2, len(rt), len(groups), 1))
    with np.errstate(invalid="ignore", divide="ignore"):  # where a trial or a group has no RT
        for group, members in enumerate(groups.members()):
            for some in np.array_split(members, math.ceil(len(members) * len(rt) / BATCH)):
                answered = ~np.isnan(rt[:, some])
                rank, places = rt[:, some].argsort(axis=0).argsort(axis=0), answered.sum(axis=0)
                overlap = _overlap(rank / places, (rank + 1) / places, tail, 1 - tail)
                inside[:, group, 0] += overlap.sum(axis=1, where=answered)
                n[:, group, 0] += answered.sum(axis=1)
        return Compared(coverage(replicates, groups, level)[["coverage"]].to_numpy(), inside / n)


def _overlap(start: Floats, end: Floats, low: float, high: float) -> Floats:
    """The share of each span of predictive probability that lies from `low` to `high`."""
    return (np.clip(end, low, high) - np.clip(start, low, high)) / (end - start)
