"""The race's likelihood for some trials, as data for stan/race.stan."""

from typing import Any

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.program import Variables, open_program
from rtstan.models.race.cells import CellTable
from rtstan.models.race.mixture import LAPSE, SHARES, SHARES_PRIOR, SLOW_LOGNORMAL
from rtstan.models.race.parameters import RaceParameters
from rtstan.models.race.rows import lay_out
from rtstan.structure import Draws
from rtstan.trials import Trials

PROGRAM = "race"


class RaceLikelihood:
    """Exact by default; given each subject's `onset` and a `width`, by quadrature over trials."""

    def __init__(
        self,
        parameters: RaceParameters,
        trials: Trials,
        table: CellTable,
        onset: Floats | None = None,
        width: float = 0,
    ) -> None:
        self._parameters = parameters
        onset = np.zeros(len(trials)) if onset is None else onset
        self.layout = lay_out(trials, table, parameters.contaminants.learns_accuracy, onset, width)
        self.data: dict[str, Any] = {
            **dict.fromkeys(["sampling", "piloting", "traded", "D", "pointwise"], 0),
            "J": parameters.trials.n_subjects,
            "V": table.matrix.shape[0],
            "nonzero": table.matrix.nnz,
            "design": table.matrix.data,
            "design_column": table.matrix.indices + 1,
            "design_start": table.matrix.indptr + 1,
            **self.layout.data,
            **_contaminant_data(parameters),
            **parameters.hierarchy.stan_data(),
        }

    def __len__(self) -> int:
        return self.data["M"]

    def evaluate(self, draws: Draws) -> Variables:
        """Each draw's `log_likelihood`, and each row's mean `contaminant_probability`."""
        return self._generate(draws, pointwise=False)[0]

    def pointwise(self, draws: Draws) -> Floats:
        """The log likelihood, draws by trials, to seven significant figures."""
        log_mass = self._generate(draws, pointwise=True)[1]
        return log_mass[:, self.layout.row] - log_mass[:, len(self) + self.layout.window]

    def _generate(self, draws: Draws, pointwise: bool) -> tuple[Variables, Floats]:
        theta = self._parameters.full_theta(draws)
        given = {
            "D": len(theta),
            "theta_draws": theta,
            "w_draws": draws["w"],
            "pointwise": pointwise,
        }
        with open_program(PROGRAM, self.data | given) as program:
            return program.generate()


def _contaminant_data(parameters: RaceParameters) -> dict[str, Any]:
    contaminants, priors = parameters.contaminants, parameters.priors
    mixture = contaminants.mixture
    kinds = dict(zip(SHARES, np.eye(4)[[0, 1, 3]], strict=True))
    lapse = [priors[name].arguments if name in priors else (0, 1) for name in LAPSE]
    return {
        "learn_accuracy": contaminants.learns_accuracy,
        "shares": len(contaminants.shares),
        "learn_lapses": contaminants.learns_lapses,
        "share_kind": [kinds[name] for name in contaminants.shares],
        "fast_lognormal": mixture.fast or (0, 1),
        "slow_lognormal": SLOW_LOGNORMAL,
        "uniform_lapses": mixture.slow == "uniform",
        "uniform_limit": contaminants.uniform_limit if mixture.slow == "uniform" else [],
        "share_trials": parameters.share_trials,
        "concentration": priors[SHARES_PRIOR].arguments if contaminants.shares else [1],
        "lapse_prior_mean": [mean for mean, _ in lapse],
        "lapse_prior_sd": [sd for _, sd in lapse],
    }
