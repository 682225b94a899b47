"""`Design`: the formulas of a model, turned into matrices."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design import limits
from rtstan.design.cells import Cells, collapse
from rtstan.design.columns import Column
from rtstan.design.covariates import Covariate, between_subjects, find_covariates
from rtstan.design.defaults import default_priors
from rtstan.design.description import describe, formulas_by_link
from rtstan.design.effects import Effect, effect_correlation, effect_table, group_effects, sd_table
from rtstan.design.encoders import Spline
from rtstan.design.exchangeable import level_correlation
from rtstan.design.formula import Formula, parse_formula, term_name
from rtstan.design.grid import USUAL, Where, reporting_grid, within_range
from rtstan.design.grouping import (
    Grouping,
    SecondFactor,
    assign_slots,
    canonical_group,
    find_grouping,
    running_codes,
)
from rtstan.design.patterns import find_patterns
from rtstan.design.predictor import LinearPredictor
from rtstan.design.priors import Prior
from rtstan.design.terms import FormulaTerm, formula_terms
from rtstan.errors import InputError, suggest
from rtstan.families.base import Parameter
from rtstan.trials import Trials


class Design:
    """The linear predictors of a model's parameters. Make one with `Design.build`.

    Subject j's coefficients over all the columns are `theta = population @ beta + subject @ u[j]`.
    Parameter p, on its link scale, in one of its `cells` is `matrix @ theta[columns[p]]`, plus
    `item_matrix @ w[item]` where there is a crossed factor.

    Attributes
    ----------
    parameters
        The table's row for each parameter that has a formula.
    columns, n_columns, column_names
        Each parameter's part of theta: its population columns, those that only subject effects
        use, and a copy of a nested factor's columns for each slot.
    coefficients
        A row for each entry of beta: `name`, `parameter`, `term`, `between`, `basis`, `spline`,
        `scale` (1 over a number's sd, or else 1), `intercept` (or cell mean) and `match_effect`.
    effects, n_correlated
        A row for each entry of u: `name`, `parameter`, `sd` (an index into `sds`), `group`, `slot`,
        `kind` and `cell`. The `n_correlated` correlated effects come first, then the independent
        ones, then a nested factor's, slot after slot.
    sds
        A row for each group-level sd: `name`, `group`, `parameter`, `scale` and `intercept`.
    level_correlations
        The prior correlations that make levels exchangeable: among the "population" coefficients,
        a "subject"'s own effects, and the effects of one level of the "second" factor.
    second
        The grouping factor besides the subject, if any.
    predictors, grouping_columns
        The variables that each parameter depends on; the columns of the second grouping factor.
    """

    def __init__(
        self,
        formulas: Mapping[str, str],
        parameters: dict[str, LinearPredictor],
        grouping: Grouping | None,
        trials: Trials,
    ) -> None:
        self.formulas = dict(formulas)
        self.subjects = trials.subjects
        self.predictors = {name: p.variables for name, p in parameters.items()}
        self.parameters = {name: p.parameter for name, p in parameters.items()}
        self._parameters = parameters
        self.grouping_columns = grouping.columns if grouping else ()
        self._grouping = grouping
        self._trials = trials

        by_subject = group_effects(
            "subject", {name: p.by_subject for name, p in parameters.items()}
        )
        self._second_effects = group_effects(
            grouping.name if grouping else "", {name: p.by_second for name, p in parameters.items()}
        )
        _check_size(parameters, by_subject, self._second_effects)
        scales = {}
        for name, parameter in parameters.items():
            with _blaming(name, formulas[name]):
                scales[name] = parameter.checked_scales()
        self.coefficients = _coefficient_table(parameters, scales)
        self.sds = sd_table(by_subject + self._second_effects, scales)
        self.n_correlated = sum(effect.correlated for effect in by_subject)
        self.level_correlations = {
            "population": level_correlation(
                [column for p in parameters.values() for column in p.population],
                list(self.coefficients["parameter"]),
            ),
            "subject": effect_correlation(by_subject),
            "second": effect_correlation(self._second_effects),
        }
        self._slots = self._nested_slots(len(by_subject))
        self._n_slots = 0 if self._slots is None else int(self._slots.max()) + 1
        self.second = self._second_factor(grouping) if grouping else None

        self.columns: dict[str, slice] = {}
        self.n_columns = 0
        for name, p in parameters.items():
            start = self.n_columns
            self.n_columns += len(p.shared) + self._n_slots * len(p.by_second.columns)
            self.columns[name] = slice(start, self.n_columns)
        self.column_names = [
            f"{name}: {label}"
            for name, p in parameters.items()
            for label in [column.name for column in p.shared]
            + [
                f"{c.name} (slot {s + 1})"
                for s in range(self._n_slots)
                for c in p.by_second.columns
            ]
        ]
        used = [self._place(name, c) for name, p in parameters.items() for c in p.population]
        self.population: Floats = np.eye(self.n_columns)[:, used]

        effects = by_subject + self._second_effects * self._n_slots
        slots = [-1] * len(by_subject) + [
            s for s in range(self._n_slots) for _ in self._second_effects
        ]
        self.effects = effect_table(effects, self.sds, slots)
        self.subject: Floats = np.zeros((self.n_columns, len(effects)))
        for k, (effect, slot) in enumerate(zip(effects, slots, strict=True)):
            for column, loading in effect.loadings.items():
                self.subject[self._place(effect.parameter, column, slot), k] = loading

    @classmethod
    def build(
        cls,
        table: Iterable[Parameter],
        formulas: Mapping[str, str],
        trials: Trials,
        coding: Mapping[str, Any] | None = None,
    ) -> Self:
        """The design of formulas for a table's parameters, with a saved fit's `coding` if given."""
        known, parsed = {parameter.name: parameter for parameter in table}, {}
        for name, source in formulas.items():
            _check_parameter(name, known)
            with _blaming(name, source):
                parsed[name] = _parse(source, trials)
        grouping = find_grouping((g.group for f in parsed.values() for g in f.groups), trials)
        parameters = {}
        for name, formula in parsed.items():
            with _blaming(name, formulas[name]):
                saved = (coding or {}).get(name)
                parameters[name] = LinearPredictor(known[name], formula, trials, grouping, saved)
        if not any(parameter.by_second.columns for parameter in parameters.values()):
            grouping = None
        return cls(formulas, parameters, grouping, trials)

    def cells(self, trials: Trials) -> dict[str, Cells]:
        """Each parameter's distinct cells, for the design's own trials or for others."""
        subject = running_codes(trials.subjects, self.subjects)[trials.subject]
        level = self._levels(trials, subject)
        cells = {}
        for name, parameter in self._parameters.items():
            with _blaming(name, self.formulas[name]):
                cells[name] = self._cells(parameter, trials, subject, level)
        return cells

    def grid(self, parameter: str, where: Where = USUAL) -> tuple[pd.DataFrame, Floats]:
        """Where a parameter is reported: `subject` (-1 for the population) and its predictors,
        and the design rows there, with no item effect, and no session's unless it is asked for."""
        _check_parameter(parameter, self._parameters)
        predictor = self._parameters[parameter]
        frame = reporting_grid(predictor, self._trials.subject, where)
        slot = np.full(len(frame), -1)
        if (second := self.second) and second.nested and second.column in where.nested:
            frame, slot = second.in_each_level(frame, self.subjects)
        values = predictor.matrix(within_range(predictor, frame, where))
        return frame, self._spread(predictor, values, slot)

    def covariates(self, parameter: str) -> dict[str, Covariate]:
        """The parameter's predictors that are numbers."""
        return find_covariates(self._parameters[parameter], self._trials.subject)

    def between_subjects(self, parameter: str) -> list[str]:
        """The parameter's predictors that never change within a subject."""
        return between_subjects(self._parameters[parameter], self._trials.subject)

    def has_correlated_effects(self, parameter: str) -> bool:
        """Whether it has subject effects, and all but a basis's have learned correlations."""
        varying = self._parameters[parameter].by_subject
        return bool(varying.correlated) and all(column.has_basis for column in varying.independent)

    def terms(self) -> list[FormulaTerm]:
        """Every term of every formula, but for the intercepts."""
        parameters = self._parameters.values()
        firsts = accumulate((len(parameter.population) for parameter in parameters), initial=0)
        return [term for terms in map(formula_terms, parameters, firsts) for term in terms]

    def rows(self, parameter: str, frame: pd.DataFrame) -> Floats:
        """Design rows for a table of a parameter's `predictors`, with no session or item effect."""
        _check_parameter(parameter, self._parameters)
        predictor = self._parameters[parameter]
        if absent := [name for name in predictor.variables if name not in frame]:
            raise InputError(f"{parameter} depends on {', '.join(absent)}: give a value for each.")
        return self._spread(predictor, predictor.matrix(frame), np.full(len(frame), -1))

    def default_priors(self) -> dict[str, Prior]:
        """A prior for every coefficient, sd and correlation matrix, by name."""
        counts = {"subject": self.n_correlated}
        if self.second:
            counts[self.second.name] = self.second.n_correlated
        correlated = [group for group in counts if counts[group] > 1]
        return default_priors(self.parameters, self.coefficients, self.sds, correlated)

    def coding(self) -> dict[str, Any]:
        """The levels, contrasts, centres and knots of each parameter's predictors, as JSON."""
        return {
            name: {atom.name: encoder.coding() for atom, encoder in parameter.encoders.items()}
            for name, parameter in self._parameters.items()
        }

    def formulas_by_link(self) -> dict[str, list[str]]:
        """The completed formulas, as "name ~ terms", under the name of each link."""
        return formulas_by_link(list(self._parameters.values()), len(self.subjects), self.second)

    def describe(self) -> str:
        """The completed formulas, how each predictor was taken, and what varies over what."""
        return describe(list(self._parameters.values()), self._trials, self.second)

    def _nested_slots(self, n_by_subject: int) -> Ints | None:
        """Each level's slot, if the second factor is nested and small enough to be held so."""
        if self._grouping is None or self._grouping.owners is None:
            return None
        slots = assign_slots(self._grouping.owners)
        n_slots = slots.max() + 1
        n_effects = n_by_subject + n_slots * len(self._second_effects)
        return slots if n_slots <= limits.MAX_SLOTS and n_effects <= limits.MAX_EFFECTS else None

    def _second_factor(self, grouping: Grouping) -> SecondFactor:
        effects = effect_table(self._second_effects, self.sds)
        n_correlated = sum(effect.correlated for effect in self._second_effects)
        if self._slots is None or grouping.owners is None:
            labels = tuple(":".join(key) for key in grouping.keys)
            return SecondFactor(grouping.name, False, labels, 0, effects, n_correlated)
        skipped = int(grouping.columns[0] == "subject")
        levels = tuple(
            (self.subjects[owner], ":".join(key[skipped:]), int(slot))
            for key, owner, slot in zip(grouping.keys, grouping.owners, self._slots, strict=True)
        )
        return SecondFactor(grouping.name, True, levels, self._n_slots, effects, n_correlated)

    def _place(self, parameter: str, column: Column, slot: int = -1) -> int:
        """Where a column is in theta: among the shared ones, or in a nested factor's slot."""
        predictor, start = self._parameters[parameter], self.columns[parameter].start
        if slot < 0:
            return start + predictor.shared.index(column)
        nested = predictor.by_second.columns
        return start + len(predictor.shared) + slot * len(nested) + nested.index(column)

    def _levels(self, trials: Trials, subject: Ints) -> Ints:
        """Each trial's item if crossed, or slot if nested; an unseen one comes after them all."""
        grouping = self._grouping
        if grouping is None:
            return np.full(len(trials), -1)
        codes = grouping.codes if trials is self._trials else grouping.codes_of(trials)
        if self._slots is None or grouping.owners is None:
            return codes
        known = np.minimum(codes, len(self._slots) - 1)
        is_seen = (codes == known) & (grouping.owners[known] == subject)
        return np.where(is_seen, self._slots[known], self._n_slots + codes)

    def _cells(
        self, parameter: LinearPredictor, trials: Trials, subject: Ints, level: Ints
    ) -> Cells:
        patterns = parameter.patterns
        if trials is not self._trials:
            patterns = find_patterns(parameter.variables, trials)
        values = parameter.matrix(patterns.frame)
        second = parameter.by_second.columns
        row, subject, level, index = collapse(
            values, patterns.index, subject, level if second else np.full_like(level, -1)
        )
        limits.check_entries(len(row), values.shape[1] + self._n_slots * len(second))
        values = values[row]
        index = np.broadcast_to(index, (len(trials), len(trials.accumulators))).copy()
        matrix = self._spread(parameter, values, level)
        if not second or (level < self._n_slots).all():
            return Cells(matrix, subject, None, None, index)
        item_matrix = np.zeros((len(row), len(self._second_effects)))
        for q, effect in enumerate(self._second_effects):
            if effect.parameter == parameter.name:
                item_matrix[:, q] = values[:, len(parameter.shared) + second.index(effect.column)]
        item_matrix[level < self._n_slots] = 0
        return Cells(matrix, subject, np.maximum(level - self._n_slots, 0), item_matrix, index)

    def _spread(self, parameter: LinearPredictor, values: Floats, slot: Ints) -> Floats:
        """Design rows from a predictor's `matrix`, with a nested factor's columns in their slot."""
        shared, second = np.hsplit(values, [len(parameter.shared)])
        copies = [np.where(slot[:, None] == s, second, 0.0) for s in range(self._n_slots)]
        return np.ascontiguousarray(np.hstack([shared, *copies]))


@contextmanager
def _blaming(parameter: str, source: object) -> Iterator[None]:
    """Say which formula an error is about."""
    try:
        yield
    except InputError as error:
        shown = f"{source[:100]}..." if isinstance(source, str) and len(source) > 100 else source
        raise InputError(f"In the {parameter} formula {shown!r}: {error}") from None


def _check_parameter(name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise InputError(f"There is no parameter {name!r}. {suggest(name, known)}")


def _parse(source: str, trials: Trials) -> Formula:
    formula = parse_formula(source, map(str, trials.names))
    groups = (
        dataclasses.replace(g, group=canonical_group(g.group, trials)) for g in formula.groups
    )
    return Formula(formula.terms, tuple(groups))


def _check_size(
    parameters: dict[str, LinearPredictor], by_subject: list[Effect], second: list[Effect]
) -> None:
    if (count := sum(len(p.population) for p in parameters.values())) > limits.MAX_COEFFICIENTS:
        raise InputError(
            f"The formulas have {count} coefficients, above the limit of "
            f"{limits.MAX_COEFFICIENTS}. Drop interactions, or write a factor with many levels "
            "as a group, such as (1 | item)."
        )
    for effects in by_subject, second:
        if len(effects) > limits.MAX_EFFECTS:
            group = effects[0].group
            raise InputError(
                f"The formulas give each {group} {len(effects)} effects, above the limit of "
                f"{limits.MAX_EFFECTS}. Say which terms vary, as in (1 + match | {group}), or "
                "write a factor with many levels as a group, such as (1 | item)."
            )


def _coefficient_table(
    parameters: dict[str, LinearPredictor], scales: Mapping[str, Mapping[Column, float]]
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "name": f"{name}: {column.name}",
            "parameter": name,
            "term": term_name(column.term),
            "between": not parameter.between.isdisjoint(column.term),
            "basis": column.has_basis,
            "spline": any(isinstance(parameter.encoders[atom], Spline) for atom in column.term),
            "scale": scales[name][column],
            "intercept": column.is_intercept,
            "match_effect": column.is_match_effect,
        }
        for name, parameter in parameters.items()
        for column in parameter.population
    )
