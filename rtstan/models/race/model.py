"""`Race`: the hierarchical race of Wald accumulators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rtstan.arrays import Floats
from rtstan.design import Prior
from rtstan.design.patterns import columns_behind
from rtstan.engine.options import Options
from rtstan.engine.workers import Workers
from rtstan.errors import InputError
from rtstan.models.base import Result
from rtstan.models.race.cells import CellTable, cell_table
from rtstan.models.race.likelihood import RaceLikelihood
from rtstan.models.race.mixture import MIXTURES, Mixture
from rtstan.models.race.parameters import RaceParameters
from rtstan.models.race.posterior import estimate
from rtstan.models.race.simulate import Simulator
from rtstan.models.two_stage.stages import FAST_ONLY, NAME, StagedModel, TwoStage
from rtstan.structure import Draws, Outcomes, Quantities, Structure
from rtstan.trials import Trials
from rtstan.trials.wording import count

ONE_STAGE = MIXTURES | {"fast": FAST_ONLY}


@dataclass(frozen=True)
class Race(StagedModel):
    """One accumulator for each response races to its threshold; the first there gives the response.

    Parameters
    ----------
    rate, threshold, nondecision
        Formulas for the log of each. The rate's default is `match`, or `accumulator` where no
        response is right, or `1` for simple RT.
    contaminants
        "default" (fast guesses and slow lapses), "uniform", None, or `TwoStage()`, also written
        "two-stage". "fast" is its first stage: Kunkel et al.'s fast guesses alone.
    priors
        Priors that replace the defaults, by the names that `describe` shows.
    """

    rate: str | None = None
    threshold: str = "1"
    nondecision: str = "1"
    contaminants: TwoStage | str | None = "default"
    priors: Mapping[str, Prior | str] = field(default_factory=dict)

    # With no fast guesses, one anticipation would pin the nondecision time below it.
    first_contaminants: ClassVar[str | None] = "fast"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.contaminants not in [*ONE_STAGE, TwoStage()]:
            kinds = ", ".join(map(repr, [NAME, *ONE_STAGE]))
            raise InputError(f"contaminants is one of {kinds}, not {self.contaminants!r}.")

    def bind(self, trials: Trials, **learned: Any) -> "RaceStructure":
        if isinstance(self.contaminants, TwoStage):
            return RaceStructure(self, self.contaminants.mixture(**learned), trials)
        return RaceStructure(self, ONE_STAGE[self.contaminants], trials)

    def _sample(
        self, structure: Any, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result:
        return estimate(structure.parameters, structure.table, options, workers, rng)


class RaceStructure(Structure):
    """A `Race` applied to one set of trials."""

    def __init__(self, model: Race, mixture: Mixture, trials: Trials) -> None:
        usual = {"simple": "1", "response": "accumulator"}.get(trials.kind, "match")
        formulas = {
            "rate": usual if model.rate is None else model.rate,
            "threshold": model.threshold,
            "nondecision": model.nondecision,
        }
        self.trials = trials
        self.parameters = RaceParameters(formulas, mixture, model.priors, trials)
        self.priors = self.parameters.priors
        used = (name for names in self.parameters.design.predictors.values() for name in names)
        self.conditions = tuple(columns_behind(used))
        self.models_response = trials.kind != "simple"

    @cached_property
    def table(self) -> CellTable:
        return self._table_of(self.trials)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.conditions, *self.parameters.design.grouping_columns)

    def labels(self) -> Mapping[str, Sequence[Any]]:
        return self.parameters.labels()

    def describe(self) -> str:
        accumulators = self.trials.accumulators
        size = count(len(accumulators), "Wald accumulator")
        priors = [f"  {name} ~ {prior}" for name, prior in self.priors.items()]
        return "\n\n".join(
            [
                f"A race of {size}: {', '.join(accumulators)}",
                self.parameters.design.describe(),
                self.parameters.contaminants.describe(),
                "\n".join(["Priors (log scale, with time in seconds)", *priors]),
            ]
        )

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        return self.parameters.prior_draws(n, rng)

    def natural(self, draws: Draws) -> Quantities:
        return self.parameters.natural(draws)

    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        table = self.table if trials is self.trials else self._table_of(trials)
        return Simulator(self.parameters, trials, table).run(draws, rng)

    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        return RaceLikelihood(self.parameters, trials, self._table_of(trials)).pointwise(draws)

    def _table_of(self, trials: Trials) -> CellTable:
        n_columns = len(self.parameters.hierarchy.from_population)
        return cell_table(self.parameters.design, trials, n_columns)
