"""Where a study's true parameters come from, and the data set simulated from each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtstan.checks.new_rows import comparable
from rtstan.errors import InputError
from rtstan.fit import Fit, Specification
from rtstan.models.base import Model
from rtstan.models.shared.simulator import SHORTEST_RT
from rtstan.structure import Draws, Outcomes, Quantities, Structure
from rtstan.trials import Trials

Alteration = Callable[[Trials, np.random.Generator], Trials]


@dataclass(frozen=True)
class Truth:
    """One data set's true parameters. `draw` is None unless the fitted model has its variables.

    Even then the contaminants' part of beta may differ, so its `coefficients` are named.
    """

    natural: Quantities
    draw: Draws | None = None
    coefficients: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """A model's prior, or a fit's posterior, that simulates `trials`.

    If it `has_same_variables` as the fitted model, they are compared on their link scales too.
    """

    structure: Structure
    posterior: Draws | None
    trials: Trials
    has_same_variables: bool
    description: str

    @classmethod
    def of(cls, truth: Model | Fit, model: Model, trials: Trials) -> Self:
        """The source of data that `model` will be fitted to."""
        needs_response = model.bind(trials).models_response  # binding also refuses bad formulas
        if isinstance(truth, Fit):
            comparable(truth.trials, trials)
            alike = _without_priors(truth.model) == _without_priors(model)
            alike &= _same_design(truth.structure, trials)
            text = f"the posterior of {'a' if truth.converged else 'an UNCONVERGED'} fit"
            source = cls(truth.structure, truth.draws(), trials, alike, text)
        elif isinstance(truth, Model):
            alike = _without_priors(truth) == _without_priors(model)
            text = "the prior" if truth == model else "another model's prior"
            source = cls(truth.bind(trials), None, trials, alike, text)
        else:
            raise InputError(
                "truth is a model, for its prior, or a fit, for its posterior; "
                f"not a {type(truth).__name__}."
            )
        if needs_response and not source.structure.models_response:
            raise InputError(
                "The simulating model gives RTs alone, but the fitted one needs responses too. "
                "Read the trials with no response columns."
            )
        return source

    def draw(self, rng: np.random.Generator) -> Draws:
        """One draw, with its leading axis."""
        if self.posterior is None:
            return self.structure.prior_draws(1, rng)
        picked = rng.integers(len(next(iter(self.posterior.values()))), size=1)
        return {name: values[picked] for name, values in self.posterior.items()}

    def truth(self, draw: Draws) -> Truth:
        """The draw's values, and those of any fixed parameters, which every subject shares."""
        structure, natural = self.structure, self.structure.natural(draw)
        if self.trials.subjects != structure.trials.subjects:
            # A contaminant's population value is an average of the fitted subjects, not of these.
            rows = natural.rows
            is_average = rows["subject"].isna() & ~rows["parameter"].isin(
                list(structure.parameters)
            )
            natural = Quantities(rows, np.where(is_average, np.nan, natural.values))
        parts = [natural]
        for name, value in structure.fixed.items():
            values = np.full((1, self.trials.n_subjects), value)
            unit = structure.units[name]
            parts.append(Quantities.by_subject(name, unit, values[:, 0], values, self.trials))
        if not self.has_same_variables:
            return Truth(Quantities.join(parts))
        return Truth(Quantities.join(parts), draw, structure.labels().get("coefficient", ()))

    def simulate(self, draw: Draws, rng: np.random.Generator) -> Outcomes:
        simulated = self.structure.simulate(draw, self.trials, rng)
        return Outcomes(np.maximum(simulated.rt[0], SHORTEST_RT), simulated.response[0])


def altered(
    outcomes: Outcomes, trials: Trials, alter: Alteration, rng: np.random.Generator
) -> Outcomes:
    changed = alter(trials.with_outcomes(outcomes.rt, outcomes.response), rng)
    if not isinstance(changed, Trials) or not np.array_equal(changed.subject, trials.subject):
        raise InputError(
            "alter must return the trials that it is given with other outcomes, as "
            "trials.with_outcomes(rt, response) does."
        )
    return Outcomes(changed.rt, changed.response)


def _without_priors(model: Specification) -> tuple[type, dict[str, object]]:
    return type(model), model.arguments() | {"priors": None}


def _same_design(structure: Structure, trials: Trials) -> bool:
    """Whether the predictors are the same, and so are coded the same."""
    fitted = structure.trials
    names = [name for name in fitted.names if name not in fitted.outcome_columns]
    if not set(names) <= set(trials.names):
        return False
    names = [name for name in names if name != "trial" or not fitted.trial_is_ambiguous]
    old, new = (t.predictors(names).astype(str).to_numpy() for t in (fitted, trials))
    return np.array_equal(old, new)
