"""One parameter's formula, completed and coded against the trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design.aliasing import check_rank
from rtstan.design.atoms import Atom
from rtstan.design.columns import Coder, Column, design_matrix
from rtstan.design.distinct import distinct, is_constant_within
from rtstan.design.encoders import Encoder, learn_encoder
from rtstan.design.exchangeable import level_correlation, level_sets
from rtstan.design.formula import Formula, GroupTerm, Term, term_name, unique_terms
from rtstan.design.grouping import Grouping
from rtstan.design.patterns import find_patterns, is_of_accumulator
from rtstan.errors import InputError
from rtstan.families.base import Parameter
from rtstan.trials import Trials

SUBJECT = ("subject",)


@dataclass(frozen=True)
class Varying:
    """The columns whose coefficients vary over one grouping factor, and the terms they are from."""

    correlated: list[Column]
    independent: list[Column]
    correlated_terms: list[Term]
    independent_terms: list[Term]

    @property
    def columns(self) -> list[Column]:
        return self.correlated + self.independent


class LinearPredictor:
    """The columns of one parameter's linear predictor, and what each varies over.

    Attributes
    ----------
    population, by_subject, by_second
        The columns that have a population coefficient, a subject effect, and an effect of the
        second grouping factor.
    shared
        The population's columns, and then any that only the subject effects use.
    between
        The atoms that never change within a subject.
    """

    def __init__(
        self,
        parameter: Parameter,
        formula: Formula,
        trials: Trials,
        grouping: Grouping | None,
        coding: Mapping[str, Any] | None = None,
    ) -> None:
        self.parameter, self.name = parameter, parameter.name
        if parameter.sets_scale:
            formula = Formula(tuple(unique_terms([(), *formula.terms])), formula.groups)
        self.terms, self._has_group_terms = formula.terms, bool(formula.groups)
        several_subjects = len(trials.subjects) > 1
        subject_terms = [g for g in formula.groups if g.group == SUBJECT and several_subjects]
        others = [g for g in formula.groups if g.group != SUBJECT]
        terms = [
            *formula.terms,
            *(term for group in subject_terms + others for term in group.terms),
        ]
        atoms = list(dict.fromkeys(atom for term in terms for atom in term))
        self.variables = tuple(dict.fromkeys(v for atom in atoms for v in atom.variables))
        self._check_variables()
        self.patterns = find_patterns(self.variables, trials)
        self.encoders: dict[Atom, Encoder] = {a: learn_encoder(a, self.patterns) for a in atoms}
        for atom, encoder in self.encoders.items():
            if coding and atom.name in coding:
                encoder.restore(coding[atom.name])
        self.between = self._constant(atoms, trials.subject) if several_subjects else set()

        coder = Coder(self.encoders)
        self.population = [column for term in formula.terms for column in coder.columns(term)]
        if len({column.name for column in self.population}) < len(self.population):
            raise InputError("Two coefficients would have the same name. Rename a column.")
        if frozenset() not in coder.spanned:
            raise InputError(
                "It has neither an intercept nor a factor whose cell means replace one, which "
                f"would fix the average {self.name} at {parameter.link.inverse(np.zeros(1))[0]:g}. "
                "Leave out the 0 or the - 1."
            )
        constant = self._constant(atoms, grouping.codes) if grouping and others else set()
        self.by_second = self._varying(others, constant, taken=set())
        taken = self._taken_by_nesting(constant, grouping) if grouping else set()
        for term in (term for group in subject_terms for term in group.terms):
            if grouping and frozenset(term) in taken:
                raise InputError(
                    f"A subject's own effect of {term_name(term)} cannot be told from the effects "
                    f"of {grouping.name}. Take it out of the (... | subject) term."
                )
        if several_subjects and not subject_terms and not parameter.is_variability:
            within = (tuple(a for a in term if a not in self.between) for term in formula.terms)
            subject_terms = [GroupTerm(tuple(unique_terms(within)), SUBJECT, correlated=True)]
        self.by_subject = self._varying(subject_terms, self.between, taken)
        if parameter.sets_scale:
            self._drop_intercepts()
        self.shared = list(dict.fromkeys(self.population + self.by_subject.columns))
        self._origin = np.zeros(len(self.shared + self.by_second.columns))
        if parameter.sets_scale:
            frame = self.patterns.frame
            reference = frame[~frame["match"].astype(bool)] if "match" in frame else frame
            self._origin = self.matrix(reference).mean(axis=0)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """The `shared` columns and then the second factor's, on a table of predictors."""
        values = design_matrix(self.shared + self.by_second.columns, self.encoders, frame)
        return values - self._origin if self._origin.any() else values

    def checked_scales(self) -> dict[Column, float]:
        """Refuse aliased columns; return 1 / sd for those with a covariate, and 1 for the rest.

        The columns of a factor's levels get one sd: that of their sum under a prior of scale one.
        """
        columns = self.shared + self.by_second.columns
        values = self.matrix(self.patterns.frame)
        for used in self.population, self.by_subject.columns, self.by_second.columns:
            check_rank(values[:, [columns.index(c) for c in used]], [c.name for c in used])
        for column, x in zip(columns, values.T, strict=True):
            if column.has_number and np.ptp(x) <= 1e-9 * np.abs(x).max():
                raise InputError(f"{column.name} is the same on every trial. Leave it out.")
        scales = dict.fromkeys(columns, 1.0)
        numeric = [column for column in scales if column.has_number]
        correlation = level_correlation(numeric, [self.name] * len(numeric))
        sets = level_sets(correlation)
        for members in (np.flatnonzero(sets == each) for each in set(sets)):
            block = values[:, [columns.index(numeric[k]) for k in members]]
            covariance = np.cov(block.T, aweights=self.patterns.counts, bias=True)
            scale = (covariance * correlation[np.ix_(members, members)]).sum() ** -0.5
            scales |= {numeric[k]: scale for k in members}
        return scales

    def _drop_intercepts(self) -> None:
        """Take them from a parameter that sets the scale, which no subject or item may move."""
        self.population = [column for column in self.population if column.parts]
        for varying in (each for each in (self.by_subject, self.by_second) if each.columns):
            for columns in (varying.correlated, varying.independent):
                columns[:] = [column for column in columns if column.parts]
            for terms in (varying.correlated_terms, varying.independent_terms):
                terms[:] = filter(None, terms)
            if not varying.columns and self._has_group_terms:
                raise InputError(
                    f"The mismatching accumulator's {self.name} is 1 for everyone, to set the "
                    "scale, so an intercept cannot vary. Write 'match + (match | subject)', or "
                    "leave out the group term."
                )

    def _check_variables(self) -> None:
        if "subject" in self.variables:
            raise InputError(
                "subject is a grouping factor, not a predictor: every parameter already varies "
                "by subject. To say how, add a term such as (1 | subject)."
            )
        of_accumulator = [name for name in self.variables if is_of_accumulator(name)]
        if not self.parameter.per_accumulator and of_accumulator:
            raise InputError(
                f"A trial has one value of {self.name}, which its accumulators share, so it cannot "
                f"depend on {of_accumulator[0]}."
            )

    def _constant(self, atoms: Iterable[Atom], groups: Ints) -> set[Atom]:
        """The atoms that never change within a group of trials."""
        frame, index = self.patterns.frame, self.patterns.index
        codes = {atom: distinct([atom.values(frame)], len(frame))[1] for atom in atoms}
        return {atom for atom in codes if is_constant_within(codes[atom][index], groups)}

    def _taken_by_nesting(self, constant: set[Atom], grouping: Grouping) -> set[frozenset[Atom]]:
        """Terms such as C(session), which (1 | subject:session) already varies by subject.

        With both, only the priors would divide the variance between subjects and sessions.
        `constant` holds the atoms that never change within one of the grouping's levels.
        """
        if grouping.owners is None:
            return set()
        row = np.empty(len(grouping.keys), dtype=np.int64)
        row[grouping.codes] = self.patterns.index[:, 0]
        taken = set()
        for atom in constant - self.between:
            values = atom.values(self.patterns.frame).iloc[row]
            names_levels = len(distinct([grouping.owners, values], len(row))[0]) == len(row)
            if names_levels and (self.encoders[atom].kind == "factor" or values.nunique() == 2):
                taken |= {frozenset([atom, *column.term]) for column in self.by_second.columns}
        return taken

    def _varying(
        self, groups: Sequence[GroupTerm], constant: set[Atom], taken: set[frozenset[Atom]]
    ) -> Varying:
        """Code a grouping factor's terms together, so that no effect is there twice."""
        coder = Coder(self.encoders)
        coder.spanned |= taken
        varying = Varying([], [], [], [])
        for group in sorted(groups, key=lambda group: not group.correlated):
            for term in group.terms:
                if fixed := [atom.name for atom in term if atom in constant]:
                    name = ":".join(group.group)
                    raise InputError(
                        f"{term_name(term)} cannot vary by {name}, because {fixed[0]} never "
                        f"changes within one {name}. Take it out of the group term."
                    )
                if not (columns := coder.columns(term)):
                    continue
                if group.correlated and not columns[0].has_basis:
                    varying.correlated.extend(columns)
                    varying.correlated_terms.append(term)
                else:
                    varying.independent.extend(columns)
                    varying.independent_terms.append(term)
        return varying
