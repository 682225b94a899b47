"""What a fit needs from its model: the model applied to one set of trials."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rtstan.arrays import Floats
from rtstan.design import Covariate, Prior, Where, parse_prior, resolve_priors
from rtstan.families.base import Parameter
from rtstan.trials import Trials

# The posterior's variables by name, with one leading axis over draws in place of chain and draw.
Draws = dict[str, Floats]
# What the defaults came to in one fit, as JSON, so that later defaults cannot alter that fit.
Settings = dict[str, Any]


@dataclass(frozen=True)
class Outcomes:
    """Simulated draws by trials, coded as in `Trials`: seconds or NaN, and an index or -1."""

    rt: NDArray[np.floating]
    response: NDArray[np.integer]


@dataclass(frozen=True)
class Quantities:
    """Natural-scale parameters: what each is, and its value in each draw (draws by rows).

    `rows` has `subject` (missing for the population), `parameter`, any predictors, and `unit`.
    """

    rows: pd.DataFrame
    values: Floats

    @classmethod
    def join(cls, parts: "list[Quantities]") -> "Quantities":
        rows = pd.concat([part.rows for part in parts], ignore_index=True)
        order = [
            "subject",
            "parameter",
            *rows.columns.drop(["subject", "parameter", "unit"]),
            "unit",
        ]
        return cls(rows[order], np.hstack([part.values for part in parts]))

    @classmethod
    def by_subject(
        cls, parameter: str, unit: str, population: Floats, own: Floats, trials: Trials
    ) -> "Quantities":
        """A parameter with one value for the population and one for each subject."""
        rows = pd.DataFrame(
            {"subject": [None, *trials.subjects], "parameter": parameter, "unit": unit}
        )
        return cls(rows, np.column_stack([population, own]))


@dataclass(frozen=True)
class Coefficients:
    """A term's coefficients, as a test of whether they are all zero needs them.

    Attributes
    ----------
    values
        Draws by coefficients.
    means, covariances
        At each draw, a normal distribution of them, such that the posterior is their average.
    log_prior
        Their prior's log density at rows of values, with its width multiplied by a number.
    """

    values: Floats
    means: Floats
    covariances: Floats
    log_prior: Callable[[Floats, float], Floats]


@dataclass(frozen=True)
class Term:
    """A term of a parameter's formula.

    Attributes
    ----------
    size, contrast
        Draws of the contrast that stands for the term, on the link scale, and that in words.
    coefficients
        Or else a sentence on why it cannot be tested.
    step, step_contrast
        For a slope, a round multiple of the size that suits its covariate's spread, and its words.
    order
        How many predictors interact in it.
    moderators
        The other predictors of any interactions that it is a part of.
    if_matching
        Where `match` is among those, the same term for the matching accumulator alone.
    claims
        What a negative and a positive size would say of the parameter, if that is simple.
    """

    parameter: str
    name: str
    variables: tuple[str, ...]
    contrast: str
    size: Floats
    coefficients: Coefficients | str
    step: float = 1
    step_contrast: str = ""
    order: int = 1
    moderators: tuple[str, ...] = ()
    if_matching: "Term | None" = None
    claims: tuple[str, ...] = ()


@dataclass(frozen=True)
class Predictors:
    """What a parameter depends on, by the names in `Quantities.rows`.

    Attributes
    ----------
    covariates
        Those that can be given any value in their range.
    between
        Those that never change within a subject.
    is_correlated
        Whether the model learns how the subjects' values go with those of other parameters.
    """

    names: tuple[str, ...] = ()
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    between: tuple[str, ...] = ()
    is_correlated: bool = False


class Structure(ABC):
    """A model's parameters, priors, simulator and likelihood for one design.

    Attributes
    ----------
    parameters
        The estimated parameters of the modelled process, by their names in `natural`.
    fixed, units
        The value of each parameter that was fixed, which `natural` leaves out, and its unit.
    conditions
        The data's columns that the parameters depend on, which checks are grouped by.
    models_response
        Whether the likelihood is of the response as well as the RT.
    """

    trials: Trials
    priors: dict[str, Prior]
    parameters: Mapping[str, Parameter] = MappingProxyType({})
    fixed: Mapping[str, float] = MappingProxyType({})
    units: Mapping[str, str] = MappingProxyType({})
    conditions: tuple[str, ...] = ()
    models_response: bool = True

    @property
    def columns(self) -> tuple[str, ...]:
        """Every predictor that the model reads from the trials, which a saved fit must keep."""
        return self.conditions

    def settings(self) -> Settings:
        """What `Model.bind` needs to make this structure again, whatever the defaults are then."""
        return {"priors": {name: str(prior) for name, prior in self.priors.items()}}

    def fixed_in_words(self) -> list[str]:
        return [f"{name} = {value:g} {self.units[name]}" for name, value in self.fixed.items()]

    def quadratures(self, draws: Draws) -> Iterable[Any]:
        """Likelihoods that are cheaper than the exact one, and ever closer to it at these draws."""
        return ()

    def remedy(self, misfit: str) -> str:
        """The next model to try for one of rtstan/families/misfits.py, if there is one."""
        return ""

    def labels(self) -> Mapping[str, Sequence[Any]]:
        """The posterior's coordinates that follow from the design, for checking a saved fit."""
        return {}

    def predictors(self, parameter: str) -> Predictors:
        """Those of its formula, if it has one."""
        return Predictors()

    def natural_at(self, draws: Draws, wanted: Mapping[str, Where]) -> Quantities:
        """`natural`, with at least the `wanted` parameters, and each on a grid of its own."""
        return self.natural(draws)

    def terms(self, draws: Draws) -> list[Term]:
        """The effects of predictors on the parameters."""
        return []

    def subject_coefficients(self, draws: Draws) -> Floats:
        """All that tells the subjects' decisions apart: draws by subjects by coefficients."""
        return draws["theta"]

    def legend(self) -> str:
        """What the parameters' names mean, where they are a paper's symbols."""
        return ""

    @abstractmethod
    def describe(self) -> str:
        """The model and its priors, as text."""

    @abstractmethod
    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        """Independent draws of the posterior's variables from the prior."""

    @abstractmethod
    def natural(self, draws: Draws) -> Quantities:
        """The parameters on their natural scales, with times in the data's unit."""

    @abstractmethod
    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        """One replicate of `trials`, which need not be the fitted ones, for each draw."""

    @abstractmethod
    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        """The exact log likelihood, per second of RT, of some fitted trials: draws by trials."""


def chosen_priors(
    defaults: dict[str, Prior],
    given: Mapping[str, Prior | str],
    settings: Settings | None,
    alternatives: Mapping[str, Prior] = MappingProxyType({}),
) -> dict[str, Prior]:
    """The priors in a fit's settings, if there are any; or else the defaults and those given."""
    if settings:
        return {name: parse_prior(text) for name, text in settings["priors"].items()}
    return resolve_priors(defaults, given, alternatives)
