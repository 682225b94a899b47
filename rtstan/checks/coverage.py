"""How often observed RTs fall inside their predictive intervals."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.groups import Groups
from rtstan.checks.posterior import check_level
from rtstan.checks.replicates import Replicates, row_quantiles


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
        overlap = (np.clip(end, low, high) - np.clip(start, low, high)) / (end - start)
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
