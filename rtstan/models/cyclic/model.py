"""`CyclicRace`: the model of Kunkel et al. (2019)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from rtstan.design import Prior
from rtstan.design.bases import waves
from rtstan.engine.options import Options
from rtstan.engine.workers import Workers
from rtstan.errors import InputError, whole_number
from rtstan.models.base import Result
from rtstan.models.cyclic.design import CyclicDesign
from rtstan.models.cyclic.posterior import estimate
from rtstan.models.cyclic.structure import CyclicStructure
from rtstan.models.shared.mixture import MIXTURES
from rtstan.models.two_stage.stages import StagedModel, TwoStage
from rtstan.structure import Settings
from rtstan.trials import Trials


@dataclass(frozen=True)
class CyclicRace(StagedModel):
    """A correct and an incorrect process race, under stimuli that repeat in a cycle.

    Rates follow a two-level factor and, for the correct process, harmonics of the trial number.
    Thresholds drift along a cubic spline. The defaults are those of Kunkel et al. (2019).
    The likelihood also allows for the trials' deadline and truncation.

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

    def bind(
        self, trials: Trials, settings: Settings | None = None, **learned: Any
    ) -> CyclicStructure:
        design = CyclicDesign(self.factor, tuple(self.periods), self.knots, self.position, trials)
        plain = replace(MIXTURES[None], pooled=False)
        mixture = TwoStage().mixture(**learned) if self.contaminants else plain
        return CyclicStructure(design, mixture, self.priors, trials, settings)

    def _sample(
        self, structure: Any, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result:
        return estimate(structure, options, workers, rng)
