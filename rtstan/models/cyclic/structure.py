"""The cyclic race applied to one set of trials."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from rtstan.arrays import Floats
from rtstan.design import Prior
from rtstan.engine.program import Data, Variables
from rtstan.errors import InputError
from rtstan.models.cyclic import hierarchy
from rtstan.models.cyclic.cells import Cells
from rtstan.models.cyclic.design import PROCESSES, CyclicDesign
from rtstan.models.cyclic.parameters import ALPHA, NU, reported
from rtstan.models.cyclic.whitening import constant_log_jacobian
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.likelihood import Likelihood
from rtstan.models.shared.mixture import Mixture
from rtstan.models.shared.rows import lay_out
from rtstan.models.shared.simulator import simulate, with_new_subjects
from rtstan.structure import Draws, Outcomes, Quantities, Settings, Structure, Term, chosen_priors
from rtstan.trials import Trials
from rtstan.trials.truncation_text import truncation_lines

PROGRAM = "cyclic_race"
DIMENSIONS = {
    **dict.fromkeys(["mu", "delta", "gamma", "gamma_correct", "gamma_incorrect"], ()),
    "beta": ("wave",),
    **dict.fromkeys(["mu_phi", *hierarchy.SCALES, "rho_phi"], ()),
    "baseline": ("subject", "factor_level", "process"),
    "harmonic": ("subject", "wave"),
    "phi": ("subject", "process", "spline"),
    "mu_js": ("subject", "process"),
    "tau_mu_js": ("subject", "process"),
    **dict.fromkeys(["mu_j", "tau_mu_j", "mu_phi_j"], ("subject",)),
    "share": ("subject", "component"),
    "lapse": ("subject", "lapse_parameter"),
}

SYMBOLS = {
    NU.name: "a process's rate; its mean finishing time is alpha / nu",
    ALPHA.name: "a process's threshold",
    "match": "True for the process that gives the correct response, False for the incorrect one",
    "eta_g": "the share of trials that are fast guesses",
    "eta_h": "the share of trials that are slow lapses",
    "a": "the mean of the lapses' log RT",
    "b": "the sd of the lapses' log RT",
}
VAGUE = (
    "CyclicRace has no Bayes factors: the paper's priors are vague on purpose, and would favour "
    "the null by their width alone. Race has priors for testing."
)


class CyclicStructure(Structure):
    """The posterior's variables are those of `DIMENSIONS`, named as in the paper.

    `baseline` is its mu_juc^s and `harmonic` its beta_ju^s. `share` holds each subject's eta_G and
    eta_H and, where the data keep omissions, their share of trials that never start. `lapse` holds
    their a and b. A variable that a model lacks is empty.
    """

    def __init__(
        self,
        design: CyclicDesign,
        mixture: Mixture,
        priors: Mapping[str, Prior | str],
        trials: Trials,
        settings: Settings | None = None,
    ) -> None:
        self.trials, self.design = trials, design
        self.parameters = {parameter.name: parameter for parameter in (NU, ALPHA)}
        self.conditions = (design.factor, "trial")
        mixture = dataclasses.replace(
            mixture.restored(settings), fast_name="eta_g", slow_name="eta_h"
        )
        defaults = mixture.default_priors(trials)
        if priors and not defaults:
            raise InputError(
                "Without the mixture CyclicRace has no priors to replace: its hierarchy is the "
                "paper's. Race has a prior for every coefficient."
            )
        self.priors = chosen_priors(defaults, mixture.given_priors(priors, trials), settings)
        self.contaminants = Contaminants(mixture, trials, self.priors)

    @property
    def columns(self) -> tuple[str, ...]:
        position = self.design.position
        return self.conditions if position is None else (*self.conditions, position)

    def settings(self) -> Settings:
        return super().settings() | {"mixture": self.contaminants.mixture.settings()}

    def labels(self) -> dict[str, Sequence[Any]]:
        design = self.design
        return self.contaminants.labels() | {
            "subject": design.subjects,
            "factor_level": design.levels,
            "process": PROCESSES,
            "wave": [f"beta[{wave}, period {period:g}]" for wave, period in design.waves],
            "spline": [str(k + 1) for k in range(design.n_splines)],
        }

    def describe(self) -> str:
        design = self.design
        periods = ", ".join(f"{period:g}" for period in design.periods)
        knots = ", ".join(f"{knot:.1f}" for knot in design.knots) or "none"
        model = [
            "A race of a correct and an incorrect process, each inverse Gaussian with mean "
            "alpha / nu and shape alpha, in ms",
            f"log nu: a baseline for each level of {design.factor} ({', '.join(design.levels)})",
            f"  and, for the correct process, harmonics of the trial with periods {periods}",
            f"log alpha: {design.n_splines} cubic B-splines of the trial; interior knots: {knots}",
        ]
        priors = [f"{name} ~ {prior}" for name, prior in self.priors.items()]
        mixture = [self.contaminants.describe(), *priors]
        parts = ["\n  ".join(model), hierarchy.DESCRIPTION, *truncation_lines(self.trials)]
        return "\n\n".join([*parts, "\n  ".join(mixture)])

    def log_constant(self, whitening: Data) -> float:
        """What the program's target leaves out: of the priors, and of the whitening's Jacobian."""
        of_hierarchy = hierarchy.log_constant(self.design, self.trials.n_subjects)
        return of_hierarchy + self.contaminants.log_constant() + constant_log_jacobian(whitening)

    def name_draws(self, variables: Variables) -> xr.Dataset:
        """The posterior, from the variables of the Stan program."""
        design, theta = self.design, variables["theta"]
        size = theta.shape[:3]
        values = variables | {
            "gamma_correct": variables["gamma_s"][..., 0],
            "gamma_incorrect": variables["gamma_s"][..., 1],
            "baseline": theta[..., :4].reshape(*size, 2, 2),
            "harmonic": theta[..., design.harmonic],
            "phi": theta[..., design.spline].reshape(*size, 2, -1),
            **self.contaminants.from_theta(theta),
        }
        return xr.Dataset(
            {name: (("chain", "draw", *dims), values[name]) for name, dims in DIMENSIONS.items()},
            {name: np.array(labels, dtype=str) for name, labels in self.labels().items()},
        )

    def to_theta(self, draws: Draws) -> Floats:
        """The Stan program's theta: draws by subjects by columns."""
        return np.dstack([self.subject_coefficients(draws), self.contaminants.to_theta(draws)])

    def subject_coefficients(self, draws: Draws) -> Floats:
        size = draws["phi"].shape[:2]
        return np.dstack([draws[n].reshape(*size, -1) for n in ("baseline", "harmonic", "phi")])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        draws = hierarchy.draw_population(self.design, n, rng)
        draws |= hierarchy.draw_subjects(self.design, draws, self.trials.n_subjects, rng)
        draws |= self.contaminants.prior_draws(n, rng)
        return {name: draws[name] for name in DIMENSIONS}

    def natural(self, draws: Draws) -> Quantities:
        race = reported(self.design, self.trials, draws)
        return Quantities.join(race + self.contaminants.natural(draws))

    def terms(self, draws: Draws) -> list[Term]:
        """The factor's effect on each process's baseline rate, and the processes' difference."""
        factor, (first, second) = self.design.factor, self.design.levels
        levels = f"{factor}: {first} vs {second}"
        sizes = {
            (f"{factor} for match = {process == 'correct'}", levels): 2 * draws[f"gamma_{process}"]
            for process in PROCESSES
        }
        sizes["match", "match: True vs False"] = 2 * draws["delta"]
        return [Term(NU.name, name, (), words, x, VAGUE) for (name, words), x in sizes.items()]

    def legend(self) -> str:
        present = {NU.name, ALPHA.name, "match", *self.contaminants.shares}
        present |= set(self.contaminants.labels()["lapse_parameter"])
        return "\n".join(f"{name}: {text}" for name, text in SYMBOLS.items() if name in present)

    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        """Subjects that the fit has not seen are drawn from the population."""
        cells = Cells(self.design, trials)

        def draw_subjects(n: int) -> Draws:
            return hierarchy.draw_subjects(self.design, draws, n, rng)

        everyone = with_new_subjects(draws, self.trials, cells.n_new, draw_subjects, rng)
        return simulate(cells.race, self.contaminants, everyone, trials, cells.subject, rng)

    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        return self.likelihood(trials).pointwise(draws)

    def likelihood(self, trials: Trials) -> Likelihood:
        """Always exact: no two trials share a cell, so quadrature would save nothing."""
        cells = Cells(self.design, trials)
        if cells.n_new:
            raise InputError("These trials have a subject that the fit has not seen.")
        rows = lay_out(trials, cells.subject, cells.cell_of, self.contaminants)
        return Likelihood(PROGRAM, rows, cells.stan_data(rows), self._draw_data)

    def _draw_data(self, draws: Draws) -> Data:
        return {"theta_draws": self.to_theta(draws)}
