"""The exact decomposition's likelihood for some trials, as data for stan/decomposition.stan."""

from typing import Any

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.program import Variables, open_program
from rtstan.models.decomposition.coordinates import FAMILIES, completed
from rtstan.models.decomposition.parameters import Parameters
from rtstan.models.decomposition.rows import Bins, lay_out
from rtstan.models.decomposition.windows import Windows
from rtstan.structure import Draws
from rtstan.trials import Trials

PROGRAM = "decomposition"


class Likelihood:
    """Exact by default; given `bins`, by quadrature over trials."""

    def __init__(
        self,
        parameters: Parameters,
        windows: Windows,
        noise_sd: float,
        trials: Trials,
        bins: Bins | None = None,
    ) -> None:
        self._family = parameters.family
        self.layout = lay_out(trials, windows, len(parameters.shares), bins)
        self.data: dict[str, Any] = {
            **dict.fromkeys(["sampling", "piloting", "D", "pointwise", "expecting"], 0),
            "family": FAMILIES.index(parameters.family) + 1,
            "noise_sd": noise_sd,
            **self.layout.data,
            **parameters.stan_data(),
        }

    def __len__(self) -> int:
        return self.data["M"]

    def evaluate(self, draws: Draws) -> Variables:
        """Each draw's `log_likelihood`, and each response row's mean `outlier_probability`."""
        return self._generate(draws)[0]

    def pointwise(self, draws: Draws) -> Floats:
        """The log likelihood, draws by trials, to seven significant figures."""
        log_mass = self._generate(draws, pointwise=1)[1]
        return log_mass[:, self.layout.row] - log_mass[:, self.layout.window]

    def expected_times(self, draws: Draws) -> Floats:
        """Each response row's expected decision and sensorimotor times, if it is no outlier.

        They are NaN where no draw's density is above 1e-200.
        """
        weight, *times = self._generate(draws, expecting=1)[0]["expected"].T
        return np.column_stack(times) / np.where(weight > 0, weight, np.nan)[:, None]

    def _generate(self, draws: Draws, **mode: int) -> tuple[Variables, Floats]:
        share = draws["share"]
        given = {
            "D": len(share),
            "value_draws": completed(draws["value"], self._family),
            "odds_draws": share / (1 - share.sum(axis=2, keepdims=True)),
        }
        with open_program(PROGRAM, self.data | given | mode) as program:
            return program.generate()
