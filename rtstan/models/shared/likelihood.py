"""A model's likelihood for some trials, computed by its Stan program."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.engine.pilot import subject_likelihood
from rtstan.engine.program import Data, Program, Variables, open_program
from rtstan.models.shared.rows import Rows
from rtstan.structure import Draws

# At how many draws integrals are made exact: for a total, and for each trial's own likelihood,
# where LOO leans on the draws that are furthest out.
REFINING_DRAWS, POINTWISE_REFINING_DRAWS = 8, 32


class Likelihood:
    """`data` is what the program needs beside the rows, and `draw_data` lays out draws for it."""

    def __init__(
        self, program: str, rows: Rows, data: Data, draw_data: Callable[[Draws], Data]
    ) -> None:
        self.program, self.rows, self.draw_data = program, rows, draw_data
        modes = dict.fromkeys(["sampling", "piloting", "D", "pointwise"], 0)
        self.data: dict[str, Any] = {**modes, **rows.stan_data(), **data}

    def __len__(self) -> int:
        """The number of points at which the process is evaluated."""
        return self.data["N"] + self.data["E"]

    def rough(self) -> "Likelihood":
        """The same, with any integrals within its rows good enough for a pilot."""
        return self

    def refined(self, draws: Draws, n: int = REFINING_DRAWS) -> "Likelihood":
        """The same, with any integrals within its rows exact at `n` of these draws."""
        return self

    def economical(self, draws: Draws, tolerance: float) -> "Likelihood":
        """The same, with as few points as keep the sd of the total's error within a tolerance."""
        return self

    def finer(self) -> "Likelihood":
        """The same, with any integrals within its rows taken at many more points."""
        return self

    def by_subject(self, draws: Draws) -> Floats:
        """Each subject's log likelihood, with their contaminants' priors: draws by subjects."""
        given = self.draw_data(draws)
        held = {"pilot_w": given["w_draws"]} if np.size(given.get("w_draws", [])) else {}
        with self.piloting() as program:
            return subject_likelihood(program, held)(given["theta_draws"])[0]

    def piloting(self) -> AbstractContextManager[Program]:
        """The program, ready to give each subject's log likelihood and its gradient."""
        return open_program(self.program, self.data | {"piloting": 1})

    def evaluate(self, draws: Draws, **data: Any) -> Variables:
        """The generated quantities: among them, each draw's total `log_likelihood`."""
        return self._generate(draws, data)[0]

    def pointwise(self, draws: Draws) -> Floats:
        """The log likelihood per second of RT, draws by trials, to seven significant figures."""
        by_row = self.by_row(draws)
        return by_row[:, self.rows.row] - by_row[:, self.rows.range_row]

    def by_row(self, draws: Draws) -> Floats:
        """The log of each numerator and denominator: draws by rows."""
        return self._generate(draws, {"pointwise": 1})[1]

    def contaminant_table(self, evaluated: Variables) -> pd.DataFrame:
        """Each trial's probabilities of being a fast guess and a slow lapse, from `evaluate`."""
        probability = evaluated["contaminant_probability"][self.rows.row]
        trials = self.rows.trials
        probability[~trials.is_modelled & (trials.response < 0)] = np.nan  # the model has none
        return pd.DataFrame(np.clip(probability, 0, 1), columns=["p_fast", "p_slow"])

    def _generate(self, draws: Draws, data: Data) -> tuple[Variables, Floats]:
        given = {**self.data, **self.draw_data(draws), **data}
        with open_program(self.program, given | {"D": len(given["theta_draws"])}) as program:
            return program.generate({"probe": np.zeros(self.data["J"])})


def error_sd(found: Floats, truth: Floats) -> Floats:
    """The sd over draws, the first axis, of a log likelihood's error; infinite if one is."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.where(found == truth, 0, found - truth).std(axis=0), nan=np.inf)
