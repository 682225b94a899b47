"""Where a study's true parameters come from, and the data set simulated from each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtstan.checks.new_rows import comparable
from rtstan.errors import InputError
from rtstan.fit import Fit
from rtstan.models.base import Model
from rtstan.structure import Draws, Outcomes, Quantities, Structure
from rtstan.trials import Trials

Alteration = Callable[[Trials, np.random.Generator], Trials]

SHORTEST_RT = 1e-6  # seconds, to which RTs are rounded


@dataclass(frozen=True)
class Source:
    """A model's prior, or a fit's posterior, that simulates `trials`.

    `is_alike` says whether its variables mean what the fitted model's do, so that they can be
    compared on their link scales too.
    """

    structure: Structure
    posterior: Draws | None
    trials: Trials
    is_alike: bool
    description: str

    @classmethod
    def of(cls, truth: Model | Fit, model: Model, trials: Trials) -> Self:
        if isinstance(truth, Fit):
            comparable(truth.trials, trials)
            is_alike = _formulas(truth.model) == _formulas(model)
            is_alike &= _same_design(truth.structure, trials)
            text = f"the posterior of {'a' if truth.converged else 'an UNCONVERGED'} fit"
            return cls(truth.structure, truth.draws(), trials, is_alike, text)
        if not isinstance(truth, Model):
            raise InputError(
                "truth is a model, for its prior, or a fit, for its posterior; "
                f"not a {type(truth).__name__}."
            )
        text = "the prior" if truth == model else "another model's prior"
        return cls(truth.bind(trials), None, trials, _formulas(truth) == _formulas(model), text)

    def draw(self, rng: np.random.Generator) -> Draws:
        """One draw, with its leading axis."""
        if self.posterior is None:
            return self.structure.prior_draws(1, rng)
        picked = rng.integers(len(next(iter(self.posterior.values()))), size=1)
        return {name: values[picked] for name, values in self.posterior.items()}

    def natural(self, draw: Draws) -> Quantities:
        """The draw's true values. A mean or median of the fitted subjects is not true of others."""
        true = self.structure.natural(draw)
        if self.trials.subjects == self.structure.trials.subjects:
            return true
        values, is_population = true.values.copy(), true.rows["subject"].isna().to_numpy()
        for rows in true.rows.groupby("parameter").indices.values():
            population, own = rows[is_population[rows]], values[0, rows[~is_population[rows]]]
            if len(own) and len(population) == 1:
                summaries = [own.mean(), np.median(own)]
                if np.isclose(summaries, values[0, population], 1e-12, 0).any():
                    values[0, population] = np.nan
        return Quantities(true.rows, values)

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


def _formulas(model: object) -> tuple[type, dict[str, object]]:
    """All that defines a model but its priors."""
    assert isinstance(model, Model)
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
