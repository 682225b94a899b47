"""The exact decomposition, applied to one set of trials."""

from collections.abc import Mapping

import numpy as np

from rtstan.arrays import Floats
from rtstan.design import Prior
from rtstan.models.decomposition.likelihood import Likelihood
from rtstan.models.decomposition.parameters import Parameters
from rtstan.models.decomposition.rows import Bins
from rtstan.models.decomposition.simulate import Simulator
from rtstan.models.decomposition.windows import Windows
from rtstan.structure import Draws, Outcomes, Quantities, Structure
from rtstan.trials import Trials


class ExactStructure(Structure):
    """`noise_sd` is in seconds."""

    models_response = False

    def __init__(
        self, family: str, noise_sd: float, priors: Mapping[str, Prior | str], trials: Trials
    ) -> None:
        self.trials, self.family, self.noise_sd = trials, family, noise_sd
        self.windows = Windows(trials)
        self.parameters = Parameters(family, priors, trials)
        self.priors = self.parameters.priors

    def notes(self) -> list[str]:
        """How the data's window and missing trials are treated, in sentences."""
        notes = [self.windows.describe()]
        if "omission_share" in self.parameters.shares:
            slow = "" if self.windows.closed else " too slow for the deadline, or"
            notes.append(f"An omission is a trial that was{slow} never started (omission_share).")
        return notes

    def describe(self) -> str:
        shares = ", ".join(["the rest", *self.parameters.shares])
        model = [
            f"RT = inverse Gaussian decision time + {self.family} sensorimotor time + Gaussian "
            f"noise with an sd of {1000 * self.noise_sd:g} ms, integrated exactly.",
            *self.notes(),
        ]
        priors = [
            f"Priors (time in seconds; each subject's shares are {shares})",
            *(f"  {name} ~ {prior}" for name, prior in self.priors.items()),
        ]
        return "\n".join([*model, "", *priors])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        return self.parameters.prior_draws(n, rng)

    def natural(self, draws: Draws) -> Quantities:
        return self.parameters.natural(draws)

    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        simulator = Simulator(self.family, self.noise_sd, self.windows, trials)
        n_new = max(0, simulator.subject.max() + 1 - self.trials.n_subjects)
        return simulator.run(self.parameters.with_newcomers(draws, n_new, rng), rng)

    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        return self.likelihood(trials).pointwise(draws)

    def likelihood(self, trials: Trials, bins: Bins | None = None) -> Likelihood:
        return Likelihood(self.parameters, self.windows, self.noise_sd, trials, bins)
