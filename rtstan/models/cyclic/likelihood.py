"""The cyclic race's likelihood for some trials, as data for stan/cyclic_race.stan."""

import math
from typing import Any

import numpy as np

from rtstan.arrays import Floats
from rtstan.design.distinct import distinct
from rtstan.design.grouping import running_codes
from rtstan.engine.program import Variables, open_program
from rtstan.errors import InputError
from rtstan.models.cyclic.design import check_experiment
from rtstan.models.cyclic.parameters import CyclicParameters
from rtstan.structure import Draws
from rtstan.trials import Trials

PROGRAM = "cyclic_race"


class CyclicLikelihood:
    """The program works in ms, whatever the unit of the data."""

    def __init__(self, parameters: CyclicParameters, trials: Trials) -> None:
        check_experiment(trials)
        self._parameters = parameters
        design, n_subjects = parameters.design, len(parameters.design.subjects)
        subject = running_codes(trials.subjects, design.subjects)[trials.subject]
        if subject.max() >= n_subjects:
            raise InputError("These trials have a subject that the fit has not seen.")

        rows = np.vstack(list(design.rate_rows(trials.trial, design.level(trials))))
        examples, rate = distinct(rows.T, len(rows))
        numbers, number = np.unique(trials.trial, return_inverse=True)
        winner = (trials.response != trials.correct_response).astype(np.int64)
        process = np.array([winner, 1 - winner])
        # Stan's tables have subjects varying fastest, and are read a tenth faster in that order.
        order = np.lexsort([subject, number])
        self._place = np.argsort(order)
        rate = np.take_along_axis(rate.reshape(2, -1), process, 0)
        nu_at, alpha_at = np.array([rate, process * len(numbers) + number]) * n_subjects + subject
        location, scale = parameters.contaminants.mixture.fast or (0, 1)
        self.data: dict[str, Any] = {
            **dict.fromkeys(["sampling", "piloting", "draws", "pointwise"], 0),
            "mixture": parameters.mixed,
            "J": n_subjects,
            "H": len(design.waves),
            "K": design.n_splines,
            "C": design.n_columns + parameters.contaminants.n_free,
            "D": design.wave_scale,
            "R": len(examples),
            "rate_design": rows[examples].T,
            "T": len(numbers),
            "basis": design.basis(numbers).T,
            "N": len(trials),
            "rt": 1000 * trials.rt[order],
            "subject": subject[order] + 1,
            "nu_at": nu_at[:, order].ravel() + 1,
            "alpha_at": alpha_at[:, order].ravel() + 1,
            "fast_lognormal": [location + math.log(1000), scale],
            "lapse_prior_mean": parameters.lapse_prior[:, 0],
            "lapse_prior_sd": parameters.lapse_prior[:, 1],
            "concentration": parameters.concentration,
            "share_trials": parameters.share_trials,
        }

    def contaminant_probability(self, draws: Draws) -> Floats:
        """Each trial's probability of being from G and from H."""
        return self._generate(draws, pointwise=False)[0]["contaminant_probability"][self._place]

    def pointwise(self, draws: Draws) -> Floats:
        """The log likelihood per second of RT, draws by trials, to seven significant figures."""
        return self._generate(draws, pointwise=True)[1][:, self._place] + math.log(1000)

    def _generate(self, draws: Draws, pointwise: bool) -> tuple[Variables, Floats]:
        theta = self._parameters.theta(draws)
        given = {"draws": len(theta), "theta_draws": theta, "pointwise": pointwise}
        with open_program(PROGRAM, self.data | given) as program:
            return program.generate()
