"""What every model shares: its arguments, and the way from trials to a `Fit`."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd

from rtstan.checks.predictions import prior_predictive
from rtstan.engine.cache import announce
from rtstan.engine.options import Options
from rtstan.engine.sampling import Sample
from rtstan.engine.workers import Workers, open_workers
from rtstan.errors import InputError, whole_number
from rtstan.fit import Fit
from rtstan.models.chosen.population import SPREAD, Population, Spread, Values
from rtstan.structure import Settings, Structure
from rtstan.trials import Trials
from rtstan.trials.overview import inferences
from rtstan.trials.plan import Plan


@dataclass(frozen=True)
class Result:
    """What fitting found. The attributes after `sample` go into the `Fit`'s of the same names."""

    sample: Sample
    tables: dict[str, pd.DataFrame]
    run: dict[str, Any] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, Fit] = field(default_factory=dict)


class Model(ABC):
    """A model that has not yet met any trials. Subclasses are frozen dataclasses."""

    @property
    def fit_type(self) -> type[Fit]:
        """The class of this model's fits."""
        return Fit

    def fit(self, trials: Trials, **options: Any) -> Fit:
        """Sample the posterior until it has converged, or the caps on trying are reached.

        The options are those of `rtstan.engine.options.Options`: `seed`, `chains`, `draws`,
        `warmup`, `quadrature`, `executor` and `progress`.
        """
        check_trials(trials)
        settings = Options.of(**options)
        if options.get("progress") is not False and (inferred := inferences(trials)):
            announce(f"in reading these trials:\n{inferred}")  # while there is still time to stop
        with open_workers(settings.executor) as workers:
            return self.fit_with(trials, settings, workers, np.random.default_rng(settings.seed))

    def fit_with(
        self, trials: Trials, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Fit:
        """`fit`, as one part of a larger job."""
        started = cpu_seconds()
        result = self._estimate(trials, options, workers, rng)
        verdict = result.sample.verdict
        run = {
            "seed": options.seed,
            "versions": versions(),
            "cpu_seconds": {"fit": cpu_seconds() - started},
            "n_trials": len(trials),
            "n_subjects": trials.n_subjects,
            "converged": verdict.converged,
            "problems": verdict.problems(),
            **vars(verdict),
            "chains": options.chains,
            "warmup": options.warmup,
            "attempts": result.sample.attempts,
            **result.run,
        }
        return self.fit_type(
            model=self,
            trials=trials,
            posterior=result.sample.posterior,
            sample_stats=result.sample.statistics,
            unconstrained=result.sample.unconstrained,
            whitening=result.sample.whitening,
            settings=self.bind(trials, **result.learned).settings(),
            run=run,
            tables={"diagnostics": result.sample.diagnostics, **result.tables},
            learned=result.learned,
            stages=result.stages,
        )

    def describe(self, trials: Trials) -> str:
        """The model as it applies to these trials, with every prior by name."""
        check_trials(trials)
        return self.bind(trials).describe()

    def prior_predictive(
        self, trials: Trials, draws: int | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Replicates of these trials from the priors alone, laid out as by `Fit.predict`."""
        check_trials(trials)
        return prior_predictive(self.bind(trials.without_varying_bounds()), draws, seed)

    def simulate(
        self,
        plan: Plan | Trials,
        values: Values,
        *,
        spread: Spread = SPREAD,
        seed: int | None = None,
    ) -> Trials:
        """One simulated experiment, from chosen values, as trials that are ready to be fitted.

        Parameters
        ----------
        plan
            A design from `rtstan.plan`, or real trials, whose outcomes are replaced.
        values
            For each estimated parameter, the median subject's value on its natural scale: a number,
            or one for each level of a predictor, as in `{"emphasis": {"speed": 0.9, "accuracy":
            1.3}}`. Times are in the design's unit. Contaminants' shares are zero unless given.
        spread
            The sd between subjects, on the link scale, of each parameter. Their effects vary too,
            with half of it. A dict sets it by parameter, or sets an sd by its name in `describe`.
        """
        rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
        return Population.of(self, plan, values, spread).simulate(rng)

    @abstractmethod
    def bind(self, trials: Trials, settings: Settings | None = None, **learned: Any) -> Structure:
        """The model applied to these trials, given what an earlier stage has `learned`.

        A fit's `settings` take the place of today's defaults.
        """

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """JSON-able arguments from which the class makes this model again."""

    @abstractmethod
    def _estimate(
        self, trials: Trials, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result: ...


def check_trials(trials: object) -> None:
    if isinstance(trials, Plan):
        raise InputError(
            "A plan has no outcomes. Make trials from it first, with model.simulate(plan, values)."
        )
    if not isinstance(trials, Trials):
        raise InputError(
            f"A model takes trials, not a {type(trials).__name__}. Pass the data through "
            "rtstan.read_trials first, naming its columns."
        )


def cpu_seconds() -> float:
    """The CPU time of this process and of its finished children."""
    return sum(os.times()[:4])


def versions() -> dict[str, str]:
    packages = ["rtstan", "cmdstanpy", "numpy", "pandas", "arviz-stats"]
    return {"python": python_version(), **{name: version(name) for name in packages}}
