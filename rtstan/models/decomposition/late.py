"""The exact decomposition of format 1 fits whose late RTs were set aside beside omissions.

The reader no longer drops such trials. In those fits, a trial could be in the data only if it had
an RT by its deadline or was never started, so that no omission was a slow trial.
"""

import dataclasses

import numpy as np

from rtstan.arrays import Bools, Floats, Ints
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.outliers import outliers_in_words
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.mixture import OMISSION_SHARE
from rtstan.models.shared.simulator import Rules
from rtstan.structure import Draws, Settings
from rtstan.trials import Trials
from rtstan.trials.request import times_of

LATE_RTS_REMOVED = "late_rts_removed"


class _LateRemovedRules(Rules):
    """A late RT is drawn again, and a trial that never started is kept."""

    def __init__(self, contaminants: Contaminants, trials: Trials, subject: Ints) -> None:
        super().__init__(contaminants, trials, subject)
        self._deadline = None

    def _is_trimmed(self, rt: Floats, trial: Ints | slice) -> Bools:
        return (rt < self._lower[trial]) | (rt > self._upper[trial])


class LateRemovedStructure(ExactStructure):
    rules = _LateRemovedRules

    def as_modelled(self, trials: Trials) -> Trials:
        """As truncated at each trial's deadline."""
        lower, upper = times_of(trials.truncated)
        if trials.deadline is not None:
            upper = min(upper, trials.deadline.max())
        return dataclasses.replace(super().as_modelled(trials), truncated=(lower, upper))

    def settings(self) -> Settings:
        return super().settings() | {LATE_RTS_REMOVED: True}

    def notes(self) -> list[str]:
        return [
            outliers_in_words(self.trials),
            "The likelihood is conditional on an RT by the deadline, because those past it had "
            f"been set aside. An omission is a trial that was never started ({OMISSION_SHARE}).",
        ]

    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        """The odds of never starting are an omission's numerator, and add to every denominator."""
        likelihood = self.likelihood(trials)
        rows, by_row, share = likelihood.rows, likelihood.by_row(draws), draws["share"]
        log_odds = np.log(share[..., -1] / (1 - share.sum(axis=2)))[:, rows.subject]
        numerator = np.where(np.isnan(trials.rt), log_odds, by_row[:, rows.row])
        return numerator - np.logaddexp(by_row[:, rows.range_row], log_odds)
