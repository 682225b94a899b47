"""Where each trial finds its rates and thresholds: for stan/cyclic_race.stan, and to simulate."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design.distinct import distinct
from rtstan.design.grouping import running_codes
from rtstan.engine.program import Data
from rtstan.families.race import FAMILY as RACE
from rtstan.models.cyclic.design import CyclicDesign, check_experiment
from rtstan.models.cyclic.parameters import rate_coefficients
from rtstan.models.shared.rows import Rows
from rtstan.models.shared.simulator import SHORTEST_RT, Sampler
from rtstan.structure import Draws
from rtstan.trials import Trials


class Cells:
    """Some trials in the fitted design. Process 0 is the correct one, and 1 the incorrect.

    `subject` is each trial's place among the fitted subjects; new ones are numbered after them.
    """

    def __init__(self, design: CyclicDesign, trials: Trials) -> None:
        check_experiment(trials)
        self.subject = running_codes(trials.subjects, design.subjects)[trials.subject]
        self.n_new = max(int(self.subject.max()) + 1 - len(design.subjects), 0)
        self._design, self._right = design, np.asarray(trials.correct_response)
        self._level = design.level(trials)
        self._rate_rows = design.rate_rows(trials.trial, self._level)
        numbers, self._number = np.unique(trials.trial, return_inverse=True)
        self._basis = design.basis(numbers)
        self._by_subject = pd.Series(self.subject).groupby(self.subject).indices

    def cell_of(self, trial: Ints, response: Ints) -> list[Ints]:
        """What tells the trials' likelihoods apart, and the order of their rows.

        Stan's tables have subjects varying fastest, and are read a tenth faster in that order.
        """
        by_trial = self._number, self.subject, self._level
        return [*(column[trial] for column in by_trial), self._winner(trial, response)]

    def stan_data(self, rows: Rows) -> Data:
        """The design, and each row's places in the table that `cyclic_values` makes."""
        design, n_subjects = self._design, len(self._design.subjects)
        rate_rows = np.vstack(list(self._rate_rows))
        examples, rate_row = distinct(rate_rows.T, len(rate_rows))
        # These two, and `rate_at`, are processes by trials.
        nu_at = rate_row.reshape(2, -1) * n_subjects + self.subject
        alpha_at = (np.c_[[0, len(self._basis)]] + self._number) * n_subjects + self.subject
        pairs, pair = distinct([alpha_at.ravel(), nu_at.ravel()], nu_at.size)
        rate_at = 2 * len(self._basis) * n_subjects + pair.reshape(2, -1)

        winner = self._winner(rows.trial, rows.response)
        places = [at[k, rows.trial] for k in (winner, 1 - winner) for at in (rate_at, alpha_at)]
        return {
            "H": len(design.waves),
            "K": design.n_splines,
            "C": design.n_columns + rows.contaminants.n_columns,
            "wave_scale": design.wave_scale,
            "R": len(examples),
            "rate_design": rate_rows[examples].T,
            "T": len(self._basis),
            "basis": self._basis.T,
            "V": len(pairs),
            "nu_at": nu_at.ravel()[pairs] + 1,
            "alpha_at": alpha_at.ravel()[pairs] + 1,
            "race_cell": np.array(places) + 1,
        }

    def race(self, draws: Draws) -> Sampler:
        """The simulator of Eq. 3.2 at these draws, in the terms of `cyclic_values`."""
        log_nu, log_alpha = np.empty((2, 2, len(draws["phi"]), len(self.subject)))
        for subject, at in self._by_subject.items():
            log_nu[..., at] = rate_coefficients(draws, subject) @ self._rate_rows[:, at].mT
            phi = draws["phi"][:, subject].swapaxes(0, 1)
            log_alpha[..., at] = phi @ self._basis[self._number[at]].T
        threshold = np.exp(log_alpha / 2) / np.sqrt(1000)
        values = {"rate": np.exp(log_nu) / threshold, "threshold": threshold}

        def sampler(draw: Ints, trial: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
            at = draw * len(self.subject) + trial
            used = {name: x.reshape(2, -1).take(at, axis=1) for name, x in values.items()}
            time, winner = RACE.simulate(used, rng)
            # With no nondecision time, the paper's wide priors give times that would round to zero.
            return np.maximum(time, SHORTEST_RT), self._right[trial] ^ winner

        return sampler

    def _winner(self, trial: Ints, response: Ints) -> Ints:
        return (response != self._right[trial]).astype(np.int64)
