"""Where outliers fall, which RTs could have entered the data, and data that cannot be used."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.errors import InputError
from rtstan.models.decomposition.variational import LEAST_TRIALS
from rtstan.trials import Trials
from rtstan.trials.wording import count, option, some


class Windows:
    """The rules of the fitted trials, for them or for any others. Times are in seconds.

    Attributes
    ----------
    lower
        No RT below it is in the data.
    closed
        Whether slow trials were removed from the data, where otherwise they would be omissions.
    """

    def __init__(self, trials: Trials) -> None:
        _check(trials)
        self._trials = trials
        self._slowest = pd.Series(trials.rt).groupby(trials.subject).max().to_numpy()
        self.lower, self._upper = trials.truncated or (0.0, np.inf)
        self.closed = self._upper < np.inf

    def subject(self, trials: Trials) -> Ints:
        """Each trial's place among the fitted subjects; new ones are numbered after those."""
        place = pd.Index(self._trials.subjects).get_indexer(pd.Index(trials.subjects))
        place[place < 0] = self._trials.n_subjects + np.arange((place < 0).sum())
        return place[trials.subject]

    def outlier_limit(self, trials: Trials) -> Floats:
        """Each trial's t_max. With no deadline, a new subject takes the fitted ones' median."""
        if trials.deadline is not None:
            return trials.deadline
        newcomers = np.full(trials.n_subjects, np.median(self._slowest))
        return np.r_[self._slowest, newcomers][self.subject(trials)]

    def upper(self, trials: Trials) -> Floats:
        """For each trial, the RT above which it would be missing from the data altogether."""
        if self.closed and trials.deadline is not None:
            return np.minimum(self._upper, trials.deadline)
        return np.full(len(trials), self._upper)

    def describe(self) -> str:
        """One sentence on the outliers' window."""
        trials = self._trials
        limit = self.outlier_limit(trials) * trials.per_second
        span = " to ".join(dict.fromkeys(f"{x:g}" for x in (limit.min(), limit.max())))
        if trials.deadline is not None:
            return f"Outliers are uniform from 0 to the deadline ({span} {trials.unit})."
        return (
            "No deadline was given, so outliers are uniform from 0 to each subject's slowest RT "
            f"({span} {trials.unit})."
        )


def _check(trials: Trials) -> None:
    if trials.nogo is not None:
        raise InputError(
            "A decomposition has no account of withheld responses. Select the go trials with "
            f"{option('keep')}, and leave out {option('nogo')}."
        )
    answered = np.bincount(trials.subject, np.isfinite(trials.rt)).astype(int)
    if len(few := np.flatnonzero(answered < LEAST_TRIALS)):
        raise InputError(
            f"A decomposition needs at least {LEAST_TRIALS} trials with an RT from each subject. "
            f"{count(len(few), 'subject')} had fewer: {some(trials.subjects[j] for j in few)} (as "
            f"few as {answered.min()}). Leave them out with {option('keep')}."
        )
