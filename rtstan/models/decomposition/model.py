"""`Decomposition`: RT as decision time plus sensorimotor time (Meibodi et al., 2022)."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from rtstan.design import Prior
from rtstan.engine.options import Options
from rtstan.engine.workers import Workers
from rtstan.errors import InputError, suggest, whole_number
from rtstan.fit import Fit
from rtstan.models.base import Model, Result, cpu_seconds, versions
from rtstan.models.decomposition.coordinates import FAMILIES
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.families import family_tables
from rtstan.models.decomposition.fits import ExactFit, PointFit
from rtstan.models.decomposition.known import simulate_known
from rtstan.models.decomposition.posterior import estimate
from rtstan.models.decomposition.published import VariationalStructure
from rtstan.models.decomposition.updates import SENSORIMOTOR
from rtstan.models.decomposition.variational import ITERATIONS, Start
from rtstan.trials import Trials

METHODS = {"exact": FAMILIES, "variational": tuple(SENSORIMOTOR)}  # and the families of each
NOISE_MS = 2.0
LEAST_NOISE_MS = 0.1
MOST_NOISE_MS = dict.fromkeys(FAMILIES, 10.0) | {"gamma": 3.0, "exponential": 3.0}


@dataclass(frozen=True)
class Decomposition(Model):
    """Inverse Gaussian decision time + sensorimotor time + noise, mixed with uniform outliers.

    Parameters
    ----------
    sensorimotor
        "gaussian", "laplace" or "gamma"; for the exact method also "exponential" or "constant".
    method
        "exact" integrates the components out and pools subjects. "variational" is the paper's EM,
        whose sensorimotor mean and sd reflect `start` and `iterations`.
    compare
        Other families to fit as well, or "all", for `fit.families()` and the report.
    priors
        Exact only: priors that replace the defaults, by the names that `describe` shows.
    noise_ms
        Exact only: the known sd of the noise, 2 ms by default.
    start
        Starting values in ms, by name. The exact method takes only `sensorimotor_mean`.
    iterations
        Variational only: 1,000 by default.
    """

    sensorimotor: str = "gaussian"
    method: str = "exact"
    compare: Sequence[str] | str = ()
    priors: Mapping[str, Prior | str] = field(default_factory=dict)
    noise_ms: float | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    iterations: int | None = None

    def __post_init__(self) -> None:
        if self.method not in tuple(METHODS):
            raise InputError(
                f"There is no method {self.method!r}. {suggest(str(self.method), METHODS)}"
            )
        known = METHODS[self.method]
        others = [self.compare] if isinstance(self.compare, str) else list(self.compare)
        families = [self.sensorimotor, *(known if others == ["all"] else others)]
        for family in families:
            if family not in known:
                raise InputError(
                    f"The {self.method} method has no sensorimotor family {family!r}. "
                    f"{suggest(str(family), known)}"
                )
        object.__setattr__(self, "compare", tuple(dict.fromkeys(families))[1:])
        self._check_settings()
        if self.noise_ms is not None:
            most = min(MOST_NOISE_MS[family] for family in families)
            if not _is_number(self.noise_ms) or not LEAST_NOISE_MS <= self.noise_ms <= most:
                raise InputError(
                    f"noise_ms is from {LEAST_NOISE_MS} to 10, not {self.noise_ms!r}. For the "
                    "gamma and exponential families it is at most 3: their density fails beyond."
                )

    @property
    def fit_type(self) -> type[Fit]:
        return ExactFit if self.method == "exact" else PointFit

    def bind(
        self, trials: Trials, settings: Any = None, **learned: Any
    ) -> ExactStructure | VariationalStructure:
        return self._exact(trials) if self.method == "exact" else self._variational(trials)

    def arguments(self) -> dict[str, Any]:
        return vars(self) | {
            "compare": list(self.compare),
            "priors": {name: str(prior) for name, prior in self.priors.items()},
            "noise_ms": None if self.noise_ms is None else float(self.noise_ms),
            "start": {name: float(value) for name, value in self.start.items()},
            "iterations": None if self.iterations is None else int(self.iterations),
        }

    def describe(self, trials: Trials) -> str:
        text = super().describe(trials)
        for other in self._alternatives():
            other.bind(trials)  # which refuses a prior that this family lacks
        return f"{text}\n\nCompared with: {', '.join(self.compare)}" if self.compare else text

    def simulate(
        self,
        n_trials: int,
        window: float,
        seed: int | None = None,
        **values: ArrayLike,
    ) -> pd.DataFrame:
        """Simulated trials from known parameters, all in ms: `n_trials` for each subject.

        Give `decision_mean`, `decision_shape`, `sensorimotor_mean`, `outlier_share` and, if the
        family has one, `sensorimotor_sd`: each a number, or one for each subject. An RT past
        `window` is missing. The `true_` columns hold what each RT was made of.
        """
        noise_ms = self.noise_ms or NOISE_MS
        return simulate_known(self.sensorimotor, noise_ms, n_trials, window, seed, values)

    def fit_with(
        self, trials: Trials, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Fit:
        started = cpu_seconds()
        self.describe(trials)  # so that all is refused before anything is fitted
        fits = {}
        for model in [self, *self._alternatives()]:
            if self.compare:
                options.tell(f"fitting the {model.sensorimotor} family")
            if self.method == "exact":
                fits[model.sensorimotor] = Model.fit_with(model, trials, options, workers, rng)
            else:
                fits[model.sensorimotor] = model._fit_variational(trials, options)
        fit = fits[self.sensorimotor]
        tables = fit.tables | family_tables(fits, options.executor)
        run = fit.run | {"cpu_seconds": {"fit": cpu_seconds() - started}}
        return dataclasses.replace(fit, tables=tables, run=run)

    def _estimate(
        self, trials: Trials, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result:
        start = self.start["sensorimotor_mean"] / 1000 if self.start else None
        return estimate(self._exact(trials), start, options, workers, rng)

    def _fit_variational(self, trials: Trials, options: Options) -> Fit:
        structure = self._variational(trials)
        point, tables = structure.estimate()
        run = {
            "seed": options.seed,
            "versions": versions(),
            "n_trials": len(trials),
            "n_subjects": trials.n_subjects,
            **dict.fromkeys(["converged", "divergences", "max_r_hat", "min_ess_bulk"]),
            "caveat": structure.caveat(),
            "iterations": structure.iterations,
            "free_energy": float(tables["free_energy"]["free_energy"].sum()),
        }
        return PointFit(
            model=self,
            trials=trials,
            posterior=point,
            sample_stats=xr.Dataset(),
            run=run,
            tables=tables,
        )

    def _exact(self, trials: Trials) -> ExactStructure:
        noise_sd = (self.noise_ms or NOISE_MS) / 1000
        return ExactStructure(self.sensorimotor, noise_sd, self.priors, trials)

    def _variational(self, trials: Trials) -> VariationalStructure:
        iterations = int(self.iterations or ITERATIONS)
        return VariationalStructure(self.sensorimotor, Start(**self.start), iterations, trials)

    def _alternatives(self) -> list["Decomposition"]:
        return [dataclasses.replace(self, sensorimotor=name, compare=()) for name in self.compare]

    def _check_settings(self) -> None:
        """Refuse a setting that the method would not use, or a bad start or schedule."""
        exact = self.method == "exact"
        for name in ["iterations"] if exact else ["priors", "noise_ms"]:
            if getattr(self, name) not in (None, {}):
                raise InputError(f"The {self.method} method does not use {name}: leave it out.")
        if self.iterations is not None:
            whole_number("iterations", self.iterations, 1)
        if not isinstance(self.start, Mapping) or not all(map(_is_number, self.start.values())):
            raise InputError("Give start as a dict of numbers, such as {'sensorimotor_mean': 150}.")
        known = (
            ["sensorimotor_mean"] if exact else [each.name for each in dataclasses.fields(Start)]
        )
        for name in self.start.keys() - set(known):
            raise InputError(
                f"The {self.method} method takes no starting {name!r}. {suggest(str(name), known)}"
            )
        Start(**self.start)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
