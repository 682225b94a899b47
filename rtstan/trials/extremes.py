"""Conditioning on a subject's fastest or slowest RT, where the bounds of trimming are unknown.

Given which trial was the slowest, and its RT, the others are independent and truncated there,
whether or not anything slower was removed. That trial itself is then no observation: it is given.
"""

import numpy as np
import pandas as pd

from rtstan.arrays import Bools, Floats, Ints
from rtstan.trials.tail_gaps import clock_step
from rtstan.trials.wording import option

# The reader's notes, which hold for as long as the trials have these bounds.
_ADVICE = f"If nothing was removed, give {option('truncated', False)}."
_BY_CONDITION = "If conditions were trimmed separately, give their bounds as columns."
BOTH_TAKEN = (
    "The slowest RTs end abruptly, as trimmed ones do, so each subject's fastest and slowest RT "
    f"were taken as their truncation bounds.\n{_ADVICE} {_BY_CONDITION}"
)
SLOWEST_TAKEN = (
    "The slowest RTs end abruptly, as trimmed ones do, so each subject's slowest RT was taken as "
    f"their upper truncation bound.\n{_ADVICE} {_BY_CONDITION}"
)
FURTHER_TAKEN = (
    "The slowest RTs end abruptly, short of any declared bound, as if they were trimmed further, "
    "so each subject's slowest RT was taken as their upper truncation bound."
)
FASTEST_TAKEN = (
    "The fastest RTs start abruptly, as trimmed ones do, so each subject's fastest RT was taken as "
    f"their lower truncation bound.\n{_ADVICE}"
)
OMISSIONS_GIVEN = (
    "Where slow RTs were removed, omissions do not show how many trials were slow, so they did "
    "not inform the fit."
)
NOTES = (BOTH_TAKEN, SLOWEST_TAKEN, FURTHER_TAKEN, FASTEST_TAKEN, OMISSIONS_GIVEN)


def observed_bound(rt: Floats, subject: Ints, is_upper: bool) -> tuple[Floats, Bools]:
    """Each trial's bound, in seconds, and whether it is the one trial of its subject that set it.

    On a coarse clock, k trials may share the extreme RT. The most extreme of k times that are
    spread evenly over one step is expected (k - 1) / (k + 1) half steps beyond its middle.
    """
    sign = 1 if is_upper else -1
    extreme = pd.Series(sign * rt).groupby(subject).transform("max").to_numpy()
    extreme = np.nan_to_num(extreme, nan=np.inf if is_upper else 0)  # for one who never responded
    is_tied = sign * rt == extreme
    n_tied = np.maximum(np.bincount(subject, is_tied)[subject], 1)
    beyond = clock_step(rt[~np.isnan(rt)]) / 2 * (n_tied - 1) / (n_tied + 1)
    bound = np.maximum(sign * (extreme + beyond), 0).round(6)
    return bound, sets_bound(rt, subject, sign * extreme)


def sets_bound(rt: Floats, subject: Ints, bound: Floats) -> Bools:
    """For each subject and value of the bound, the first trial whose RT is exactly that."""
    at_bound = np.flatnonzero(rt == bound)
    repeats = pd.DataFrame({"subject": subject[at_bound], "rt": rt[at_bound]}).duplicated()
    return np.isin(np.arange(len(rt)), at_bound[~repeats.to_numpy()])
