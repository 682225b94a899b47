"""`TwoStage`, and the part of fitting that it gives any model."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from rtstan.design import Dirichlet, Normal, Prior
from rtstan.engine.options import Options
from rtstan.engine.progress import heartbeat
from rtstan.engine.workers import Workers
from rtstan.models.base import Model, Result
from rtstan.models.shared.mixture import LAPSE, SHARES_PRIOR, Mixture
from rtstan.models.two_stage.lapses import diffuse_priors, learn_lapse_priors
from rtstan.text import Text
from rtstan.trials import Trials

NAME = "two-stage"
FIRST = "first"  # the first stage's key in `Fit.stages`
QUANTILE_SETS = 300
CONCENTRATION = (450, 22.5, 30)
FAST = (math.log(0.15), 0.25)
FAST_ONLY = Mixture(CONCENTRATION[:2], fast=FAST)
NOT_YET_LEARNED = (
    "The priors of log a and log b are learned from a first fit without the slow component, unless "
    "they are given. Until then, the paper's Prior 2 stands in for them."
)


@dataclass(frozen=True)
class TwoStage:
    """The contaminants of Kunkel et al. (2019), whose prior is learned from a first fit.

    Fast guesses are log-normal(log 150 ms, 0.25), and each subject's slow lapses log-normal(a, b)
    in ms; both choose at random. The model is first fitted without the lapses, and the RTs past the
    elbow of each subject's Q-Q plot give the priors of a and b. The first fit is kept as
    `fit.stages["first"]`, and the steps between in `fit.tables`. Except in `CyclicRace`, the
    guesses and the paper's Prior 2 move with the trials' time scale.
    """

    def mixture(
        self,
        log_a: Sequence[float] | None = None,
        log_b: Sequence[float] | None = None,
        time_scale: float = 1,
    ) -> Mixture:
        """The mixture, given the learned mean and sd of log a and of log b."""
        priors = (Normal(*log_a), Normal(*log_b)) if log_a and log_b else diffuse_priors(time_scale)
        return Mixture(CONCENTRATION, fast=FAST, slow="learned", lapse_priors=priors)


def share_names(structure: Any) -> list[str]:
    """The kinds of contaminant that a bound `StagedModel` has, in the order of their shares."""
    return structure.contaminants.shares


class StagedModel(Model):
    """A model that takes `contaminants=TwoStage()`, and `first_contaminants` in its first stage."""

    first_contaminants: ClassVar[str | None]
    follows_time_scale: ClassVar[bool] = False
    contaminants: TwoStage | str | None
    priors: Mapping[str, Prior | str]

    def __post_init__(self) -> None:
        if self.contaminants == NAME:
            object.__setattr__(self, "contaminants", TwoStage())

    @property
    def learns_priors(self) -> bool:
        """Whether there is a first stage. It is not needed where both its results are given."""
        return isinstance(self.contaminants, TwoStage) and not set(LAPSE) <= set(self.priors)

    def describe(self, trials: Trials) -> str:
        return Text(super().describe(trials) + f"\n\n{NOT_YET_LEARNED}" * self.learns_priors)

    def arguments(self) -> dict[str, Any]:
        return vars(self) | {
            "contaminants": NAME if isinstance(self.contaminants, TwoStage) else self.contaminants,
            "priors": {name: str(prior) for name, prior in self.priors.items()},
        }

    def replace(self, **changes: Any) -> Self:
        """This model with other values of some arguments."""
        return type(self)(**vars(self) | changes)

    def with_fewer_contaminants(self, kind: str | None, trials: Trials) -> Self:
        """This model with only some of its contaminants, and every prior that still applies."""
        simpler = self.replace(contaminants=kind, priors={})
        old, new = self.bind(trials), simpler.bind(trials)
        priors = {name: old.priors[name] for name in new.priors}
        if isinstance(priors.get(SHARES_PRIOR), Dirichlet):
            race, *others = priors[SHARES_PRIOR].arguments
            by_name = dict(zip(share_names(old), others, strict=True))
            priors[SHARES_PRIOR] = Dirichlet(race, *(by_name[name] for name in share_names(new)))
        return simpler.replace(priors={n: p for n, p in priors.items() if p != new.priors[n]})

    @abstractmethod
    def _sample(
        self, structure: Any, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result:
        """Fit one stage, given what `bind` made."""

    def _estimate(
        self, trials: Trials, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result:
        structure = self.bind(trials)  # which refuses bad input before any sampling
        if not self.learns_priors:
            with heartbeat(options):
                return self._sample(structure, options, workers, rng)

        options.tell("first stage: fitting without the slow component")
        simpler = self.with_fewer_contaminants(self.first_contaminants, trials)
        first = simpler.fit_with(trials, options, workers, rng)
        predicted = first.structure.simulate(first.draws(QUANTILE_SETS), trials, rng)
        time_scale = trials.time_scale if self.follows_time_scale else 1
        lapses = learn_lapse_priors(trials, predicted.rt, time_scale)
        learned = {"log_a": list(lapses.log_a.arguments), "log_b": list(lapses.log_b.arguments)}

        options.tell("second stage: fitting the mixture")
        with heartbeat(options):
            result = self._sample(self.bind(trials, None, **learned), options, workers, rng)
        problems = list(result.run.get("problems") or result.sample.verdict.problems())
        problems += [f"in the first stage, {problem}" for problem in first.run["problems"]]
        return dataclasses.replace(
            result,
            tables=result.tables | lapses.tables,
            run=result.run | {"converged": not problems, "problems": problems},
            learned=learned,
            stages={FIRST: first},
        )
