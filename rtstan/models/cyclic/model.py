"""`CyclicRace`: the model of Kunkel et al. (2019)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from rtstan.arrays import Floats
from rtstan.design import Prior
from rtstan.design.bases import waves
from rtstan.engine.options import Options
from rtstan.engine.workers import Workers
from rtstan.errors import InputError, whole_number
from rtstan.models.base import Result
from rtstan.models.cyclic import hierarchy
from rtstan.models.cyclic.design import CyclicDesign
from rtstan.models.cyclic.likelihood import CyclicLikelihood
from rtstan.models.cyclic.parameters import CyclicParameters
from rtstan.models.cyclic.posterior import estimate
from rtstan.models.cyclic.simulate import simulate
from rtstan.models.race.mixture import MIXTURES, Mixture
from rtstan.models.two_stage.stages import StagedModel, TwoStage
from rtstan.structure import Draws, Outcomes, Quantities, Structure
from rtstan.trials import Trials


@dataclass(frozen=True)
class CyclicRace(StagedModel):
    """A correct and an incorrect process race, under stimuli that repeat in a cycle.

    Rates follow a two-level factor and, for the correct process, harmonics of the trial number.
    Thresholds drift along a cubic spline. The defaults are those of Kunkel et al. (2019).

    Parameters
    ----------
    factor
        A column with two levels: the paper's colour intensity.
    periods
        The harmonics' periods, in trials.
    knots
        The number of evenly spaced interior knots of the thresholds' spline.
    position
        A column that says where in the cycle each trial is. Figures and tables align subjects on
        it; the fit does not use it. By default, the trial's place in the longest period.
    contaminants
        `TwoStage()`, or None for the cognitive process alone.
    priors
        Replacements for the mixture's priors: "shares", "log a" and "log b".
    """

    factor: str
    periods: Sequence[float] = (2, 4, 8, 16)
    knots: int = 5
    position: str | None = None
    contaminants: TwoStage | str | None = field(default_factory=TwoStage)
    priors: Mapping[str, Prior | str] = field(default_factory=dict)

    first_contaminants: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.contaminants not in (TwoStage(), None):
            raise InputError(
                f"CyclicRace's contaminants are 'two-stage' or None, not {self.contaminants!r}."
            )
        if not isinstance(self.factor, str) or not isinstance(self.position, str | None):
            raise InputError("factor and position are each the name of one column.")
        periods = tuple(self.periods) if isinstance(self.periods, Iterable) else (self.periods,)
        if not all(isinstance(period, Real) for period in periods):
            raise InputError(
                f"periods are numbers of trials, such as [4, 8], not {self.periods!r}."
            )
        waves(periods)
        object.__setattr__(self, "periods", tuple(map(float, periods)))
        object.__setattr__(self, "knots", whole_number("knots", self.knots, 0))

    def bind(self, trials: Trials, **learned: Any) -> "CyclicStructure":
        design = CyclicDesign(self.factor, tuple(self.periods), self.knots, self.position, trials)
        mixture = TwoStage().mixture(**learned) if self.contaminants else MIXTURES[None]
        return CyclicStructure(design, mixture, self.priors, trials)

    def _sample(
        self, structure: Any, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result:
        return estimate(structure.parameters, options, workers, rng)


class CyclicStructure(Structure):
    """A `CyclicRace` applied to one set of trials."""

    def __init__(
        self,
        design: CyclicDesign,
        mixture: Mixture,
        priors: Mapping[str, Prior | str],
        trials: Trials,
    ) -> None:
        self.trials, self.design = trials, design
        self.parameters = CyclicParameters(design, mixture, priors, trials)
        self.priors = self.parameters.priors
        self.conditions = (design.factor, "trial")

    @property
    def columns(self) -> tuple[str, ...]:
        position = self.design.position
        return self.conditions if position is None else (*self.conditions, position)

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
        mixture = [self.parameters.contaminants.describe(), *priors]
        return "\n\n".join(["\n  ".join(model), hierarchy.DESCRIPTION, "\n  ".join(mixture)])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        return self.parameters.prior_draws(n, rng)

    def natural(self, draws: Draws) -> Quantities:
        return self.parameters.natural(draws)

    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        return simulate(self.parameters, draws, trials, rng)

    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        return CyclicLikelihood(self.parameters, trials).pointwise(draws)
