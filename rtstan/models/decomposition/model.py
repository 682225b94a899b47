"""`Decomposition`: RT as decision time plus sensorimotor time (Meibodi et al., 2022)."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from rtstan.design import Prior
from rtstan.engine.options import Options
from rtstan.engine.progress import heartbeat
from rtstan.engine.workers import Workers
from rtstan.errors import InputError, suggest, whole_number
from rtstan.fit import Fit, thin
from rtstan.models.base import Model, Result, cpu_seconds, versions
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.families import family_tables
from rtstan.models.decomposition.fits import ExactFit, PointFit
from rtstan.models.decomposition.known import simulate_known
from rtstan.models.decomposition.late import LATE_RTS_REMOVED, LateRemovedStructure
from rtstan.models.decomposition.parameters import FAMILIES, TABLE, table_of
from rtstan.models.decomposition.per_trial import per_trial_table
from rtstan.models.decomposition.published import USE_EXACT, VariationalStructure
from rtstan.models.decomposition.updates import SENSORIMOTOR
from rtstan.models.decomposition.variational import ITERATIONS, Start
from rtstan.models.shared.fixed import check_names, formula_or_number
from rtstan.models.shared.posterior import estimate
from rtstan.structure import Settings
from rtstan.text import Text
from rtstan.trials import Trials
from rtstan.trials.plan import Plan

METHODS = {"exact": FAMILIES, "variational": tuple(SENSORIMOTOR)}  # and the families of each
EXPECTATION_DRAWS = 100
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
    decision_mean, decision_shape, sensorimotor_mean, sensorimotor_sd
        Exact only: a formula on the log scale, or a number that fixes it, in the data's unit.
    """

    sensorimotor: str = "gaussian"
    method: str = "exact"
    compare: Sequence[str] | str = ()
    priors: Mapping[str, Prior | str] = field(default_factory=dict)
    noise_ms: float | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    iterations: int | None = None
    decision_mean: str | float = "1"
    decision_shape: str | float = "1"
    sensorimotor_mean: str | float = "1"
    sensorimotor_sd: str | float = "1"

    def __new__(cls, *_: Any, **arguments: Any) -> Self:
        check_names(cls, arguments, [parameter.name for parameter in TABLE])
        return super().__new__(cls)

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
        for parameter in TABLE:
            given = formula_or_number(parameter, getattr(self, parameter.name))
            object.__setattr__(self, parameter.name, given)
        self._check_settings()
        for family in families:
            self._check_formulas(family)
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
        self, trials: Trials, settings: Settings | None = None, **learned: Any
    ) -> ExactStructure | VariationalStructure:
        return (self._exact if self.method == "exact" else self._variational)(trials, settings)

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
        return Text(text + f"\n\nCompared with: {', '.join(self.compare)}" * bool(self.compare))

    def simulate(  # type: ignore[override]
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
        if isinstance(n_trials, Plan | Trials):
            raise InputError(
                "A Decomposition is simulated with no plan: give n_trials, window and each "
                "parameter's value, in ms. For the design of real trials, use rtstan.recover."
            )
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
        structure = self._exact(trials)
        with heartbeat(options):
            result = estimate(structure, options, workers, rng)
        times = structure.expected_times(thin(result.sample.posterior, EXPECTATION_DRAWS), trials)
        p_outlier = result.tables["per_trial"]["p_slow"].to_numpy()
        per_trial = per_trial_table(trials, p_outlier, times)
        return dataclasses.replace(result, tables={"per_trial": per_trial})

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
            settings=structure.settings(),
            run=run,
            tables=tables,
        )

    def _exact(self, trials: Trials, settings: Settings | None = None) -> ExactStructure:
        lacks_late_rts = settings and settings.get(LATE_RTS_REMOVED)
        return (LateRemovedStructure if lacks_late_rts else ExactStructure)(
            self.sensorimotor,
            (self.noise_ms or NOISE_MS) / 1000,
            self.start["sensorimotor_mean"] / 1000 if self.start else None,
            self._given(self.sensorimotor),
            self.priors,
            trials,
            settings,
        )

    def _variational(
        self, trials: Trials, settings: Settings | None = None
    ) -> VariationalStructure:
        start = dataclasses.replace(Start().at_time_scale(trials.time_scale), **self.start)
        iterations = int(self.iterations or ITERATIONS)
        return VariationalStructure(self.sensorimotor, start, iterations, trials, settings)

    def _alternatives(self) -> list["Decomposition"]:
        return [dataclasses.replace(self, sensorimotor=name, compare=()) for name in self.compare]

    def _given(self, family: str) -> dict[str, str | float]:
        """The formula or the fixed number of each of a family's parameters."""
        return {parameter.name: getattr(self, parameter.name) for parameter in table_of(family)}

    def _check_formulas(self, family: str) -> None:
        changed = [p.name for p in TABLE if getattr(self, p.name) != p.default]
        if changed and self.method != "exact":
            raise InputError(
                "The variational method takes no formulas or fixed values, but "
                f"{changed[0]} has one. Use {USE_EXACT}, or fit each condition alone with keep."
            )
        given = self._given(family)
        for name in (name for name in changed if name not in given):
            raise InputError(
                f"The {family} family has no {name} to give a formula or a value. Leave out "
                f"{name}, or that family."
            )
        if not any(isinstance(formula, str) for formula in given.values()):
            raise InputError("Every parameter is fixed. Give one a formula, such as '1'.")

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
        if self.start and exact and not isinstance(self.sensorimotor_mean, str):
            raise InputError("sensorimotor_mean is fixed, so it has no start: leave one out.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
