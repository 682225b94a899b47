"""A population with chosen values, from which subjects and their trials are drawn."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit

from rtstan.arrays import Floats
from rtstan.design import Design
from rtstan.errors import InputError, suggest
from rtstan.families import MODEL_NAMES
from rtstan.families.base import TIME
from rtstan.models.chosen.values import coefficients, number
from rtstan.models.shared.cells import cell_table
from rtstan.models.shared.structure import HierarchicalStructure
from rtstan.structure import Draws
from rtstan.trials import Trials
from rtstan.trials.plan import Plan
from rtstan.trials.time_scale import find_time_scale

SPREAD = 0.15
NO_SPREAD = 1e-100  # stands for an sd of zero, whose covariance has no Cholesky factor
ACCURACY = "slow_accuracy"
SIMULATED = "These trials are simulated, from chosen values."

Values = Mapping[str, Any]
Spread = float | Mapping[str, float]


@dataclass(frozen=True)
class Population:
    """`structure` is the model bound to trials that have no outcomes.

    `beta` and `sd` are as in a fit's draws. `share` and `lapse` are those of every subject.
    """

    structure: HierarchicalStructure
    beta: Floats
    sd: Floats
    share: Floats
    lapse: Floats

    @classmethod
    def of(cls, model: Any, design: Plan | Trials, values: Values, spread: Spread) -> Self:
        """The trials get the time scale of RTs from these values, as the reader would find it."""
        if not hasattr(model, "family"):
            raise InputError(
                f"Values can be chosen for {', '.join(MODEL_NAMES.values())}, but not for "
                f"{type(model).__name__}. CyclicRace has rtstan.simulate_cyclic, Decomposition has "
                "model.simulate(n_trials, window, ...), and rtstan.recover takes either."
            )
        if not isinstance(values, Mapping):
            raise InputError(
                "Give values as a dict by parameter, such as {'threshold': 1.2, "
                "'rate': {'match': {True: 3, False: 1}}, 'nondecision': 0.25}."
            )
        model, trials = model.replace(priors={}), _without_outcomes(design)
        first = cls._bound(model.bind(trials), values, spread)
        typical = dataclasses.replace(first, sd=0 * first.sd, share=0 * first.share)
        rng = np.random.default_rng(0)
        rt = first.structure.simulate(typical.draw(rng), trials, rng).rt[0]
        if np.isnan(rt).all():
            raise InputError(
                "These values give no response before the deadline. Check that it, and every time, "
                f"is in {trials.unit}."
            )
        scale = find_time_scale(rt, trials.subject, trials.arguments.get("time_scale"))
        if scale == trials.time_scale:
            return first
        return cls._bound(model.bind(dataclasses.replace(trials, time_scale=scale)), values, spread)

    def draw(self, rng: np.random.Generator) -> Draws:
        """New subjects and items, as one draw of a fit's variables. Effects are uncorrelated."""
        hierarchy, n = self.structure.hierarchy, self.structure.trials.n_subjects
        groups = hierarchy.subjects, hierarchy.second
        correlation = [g.levels[np.triu_indices(g.correlated, 1)] for g in groups]
        draw = {
            "beta": self.beta[None],
            "sd": np.maximum(self.sd, NO_SPREAD)[None],
            "correlation": np.concatenate(correlation)[None],
            "mean_share": self.share[None],
            "share": np.tile(self.share, (1, n, 1)),
            "lapse": np.tile(self.lapse, (1, n, 1)),
        }
        theta, w = hierarchy.draw_members(draw, n, hierarchy.n_items, rng)
        return draw | {"theta": theta[..., : self.structure.design.n_columns], "w": w}

    def simulate(self, rng: np.random.Generator) -> Trials:
        """One experiment, with each trial's parameters in columns that start with `true_`."""
        draw, blank = self.draw(rng), self.structure.trials
        outcomes = self.structure.simulate(draw, blank, rng)
        trials = blank.with_outcomes(outcomes.rt[0], outcomes.response[0])
        return dataclasses.replace(trials, table=trials.table.assign(**self._true_columns(draw)))

    @classmethod
    def _bound(cls, structure: HierarchicalStructure, values: Values, spread: Spread) -> Self:
        design, trials, contaminants = structure.design, structure.trials, structure.contaminants
        lapse = list(contaminants.labels()["lapse_parameter"])
        optional = [*contaminants.shares, *lapse, *[ACCURACY] * contaminants.learns_accuracy]
        _check_names(structure, values, optional)
        own = [coefficients(design, trials, name, values[name]) for name in design.parameters]
        beta = np.concatenate([*own, np.zeros(len(contaminants.coefficients))])
        if contaminants.learns_accuracy:
            chance = 1 / len(trials.accumulators)
            accuracy = _proportion(ACCURACY, values.get(ACCURACY, chance))
            beta[-1] = logit(np.clip(accuracy, 1e-12, 1 - 1e-12))
        share = np.array([_proportion(name, values.get(name, 0)) for name in contaminants.shares])
        if share.sum() >= 1:
            raise InputError("The contaminants' shares must add up to less than 1.")
        _check_lapses(structure, values, lapse)
        a_and_b = np.array([number(name, values.get(name, 1)) for name in lapse])
        _check_room(structure, beta)
        return cls(structure, beta, _sds(design, spread), share, a_and_b)

    def _true_columns(self, draw: Draws) -> dict[str, Floats]:
        """A parameter that differs between accumulators has a column for each."""
        design, trials = self.structure.design, self.structure.trials
        table = cell_table(design, {}, trials, design.n_columns)
        cells = table.values(draw["theta"], draw["w"])[0]
        columns: dict[str, Floats] = {}
        for name, parameter in design.parameters.items():
            values = cells[table.index[name]].T
            values = values * (trials.per_second if parameter.unit == TIME else 1)
            is_shared = (table.index[name] == table.index[name][:, :1]).all()
            suffixes = [""] if is_shared else [f"_{each}" for each in trials.accumulators]
            columns |= {f"true_{name}{end}": x for end, x in zip(suffixes, values, strict=False)}
        used = {*self.structure.columns, *trials.declared_columns}
        return {name: values for name, values in columns.items() if name not in used}


def _without_outcomes(design: Plan | Trials) -> Trials:
    """Nothing is left of real trials' RTs: no bound that they set, and no note about them."""
    if not isinstance(design, Plan | Trials):
        raise InputError(
            f"To simulate, give a design from rtstan.plan or trials from rtstan.read_trials, not a "
            f"{type(design).__name__}."
        )
    trials = design.as_trials() if isinstance(design, Plan) else design.without_varying_bounds()
    blank = trials.with_outcomes(np.full(len(trials), np.nan), np.full(len(trials), -1))
    return dataclasses.replace(blank, notes=(SIMULATED,), set_aside=blank.set_aside[:0])


def _check_names(structure: HierarchicalStructure, values: Values, optional: list[str]) -> None:
    needed = list(structure.parameters)
    for name in values:
        if name in structure.fixed:
            raise InputError(
                f"The model fixes {name} at {structure.fixed[name]:g}. Leave it out of the values, "
                "or give it a formula in the model."
            )
        if name not in needed + optional:
            offer = suggest(str(name), needed + optional)
            raise InputError(f"This model has no {name!r} to give a value. {offer}")
    if missing := [name for name in needed if name not in values]:
        raise InputError(
            f"Give a value for {' and '.join(missing)} too: the model estimates "
            f"{', '.join(needed)}."
        )


def _check_lapses(structure: HierarchicalStructure, values: Values, lapse: list[str]) -> None:
    mixture = structure.contaminants.mixture
    if not values.get(mixture.slow_name):
        return
    if mixture.slow == "uniform" and structure.trials.deadline is None:
        raise InputError(
            f"Uniform lapses end at the deadline, so to simulate a {mixture.slow_name} the design "
            "needs one."
        )
    if not all(number(name, values.get(name, 0)) > 0 for name in lapse):
        raise InputError(
            f"To simulate a {mixture.slow_name} in this model, give positive values of a and b "
            "too: the mean and sd of a lapse's log RT, in ms."
        )


def _check_room(structure: HierarchicalStructure, beta: Floats) -> None:
    """A model may hold a parameter, such as a start's range, within the room that others leave."""
    design = structure.design
    theta = design.population @ beta[: len(design.coefficients)]
    draw = {"beta": beta[None], "theta": np.tile(theta, (1, structure.trials.n_subjects, 1))}
    for parameter in (each for each in design.parameters.values() if each.is_variability):
        wanted = HierarchicalStructure.on_grid(structure, parameter, draw).values.max()
        if wanted > (held := structure.on_grid(parameter, draw).values.max()) + 1e-9:
            raise InputError(
                f"With the other values, {parameter.name} can be at most {held:g}, not {wanted:g}."
            )


def _proportion(name: str, value: Any) -> float:
    if not 0 <= number(name, value) <= 1:
        raise InputError(f"{name} is a proportion, from 0 to 1, not {value:g}.")
    return float(value)


def _sds(design: Design, spread: Spread) -> Floats:
    """Each group-level sd. A parameter's spread is that of its intercepts, and half of it is that
    of its other coefficients: for a factor, each is half of a difference."""
    sds = design.sds
    by_name = spread if isinstance(spread, Mapping) else {}
    usual = SPREAD if isinstance(spread, Mapping) else spread
    for name, value in {"spread": usual, **by_name}.items():
        if number(name, value) < 0:
            raise InputError(f"A spread is an sd, so it cannot be {value:g}.")
    known = [*sds["parameter"].unique(), *sds["name"]]
    for name in by_name.keys() - set(known):
        offer = suggest(str(name), known) if known else "Nothing varies among one subject."
        raise InputError(f"In this model {name!r} has no sd for spread to set. {offer}")
    part = np.where(sds["intercept"], 1, sds["scale"] / 2)
    rows = zip(sds["name"], sds["parameter"], part, strict=True)
    return np.array([by_name.get(name, by_name.get(of, usual) * x) for name, of, x in rows], float)
