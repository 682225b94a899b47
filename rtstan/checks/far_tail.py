"""Whether the slowest RTs are as many as the model predicts. Trimmed data have too few."""

import numpy as np
from scipy.special import betainc, ndtri

from rtstan.arrays import Floats
from rtstan.checks.coverage import coverage
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Replicates

FAR_TAIL = 0.005  # of each trial's predictive distribution; 200 replicates resolve no less


def far_tail(replicates: Replicates, groups: Groups) -> tuple[Floats, Floats]:
    """Each group's share of RTs in their far tails, and its distance from `FAR_TAIL` as a z-score.

    The counts are small, so the score is that of their exact binomial probability.
    """
    table = coverage(replicates, groups, 1 - 2 * FAR_TAIL)
    share, n = table["above"].to_numpy(), table["n"].to_numpy()
    k = share * n
    as_few, as_many = betainc(n - k, k + 1, 1 - FAR_TAIL), betainc(k, n - k + 1, FAR_TAIL)
    chance = np.fmin(as_few, as_many)
    return share, -ndtri(np.clip(chance, np.finfo(float).tiny, 0.5))
