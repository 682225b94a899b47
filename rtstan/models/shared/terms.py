"""The terms of a model's formulas in its posterior draws, ready to be sized and tested."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from rtstan.arrays import Floats
from rtstan.design import Design
from rtstan.design.atoms import MATCH
from rtstan.design.terms import FormulaTerm
from rtstan.models.shared.conditional import conditionals
from rtstan.models.shared.hierarchy import Hierarchy
from rtstan.structure import Coefficients, Draws, Term
from rtstan.trials import Trials

MOST_COEFFICIENTS = 12  # in a term whose density at zero can be estimated
CELL_MEANS = (
    "Cell means have no Bayes factor, since zero is not their null. For one, write the formula "
    "with its intercept."
)
TOO_WIDE = (
    f"A term of more than {MOST_COEFFICIENTS} coefficients has no Bayes factor from one fit. "
    "Fit the model without it, and use rtstan.bayes_factor."
)


def terms_in(design: Design, hierarchy: Hierarchy, trials: Trials, draws: Draws) -> list[Term]:
    terms, beta = design.terms(), draws["beta"]
    tested = [term.coefficients for term in terms if not _refusal(term)]
    normals = iter(conditionals(design, hierarchy, trials, draws, tested) if tested else [])

    def coefficients(term: FormulaTerm) -> Coefficients:
        prior = partial(hierarchy.beta_prior.term_log_density, term.coefficients)
        return Coefficients(beta[:, term.coefficients], *next(normals), prior)

    return [
        replace(
            _sized(term, beta, _refusal(term) or coefficients(term)),
            moderators=_moderators(term, terms),
            if_matching=_if_matching(term, terms, beta),
        )
        for term in terms
    ]


def _refusal(term: FormulaTerm) -> str:
    if term.is_cell_means:
        return CELL_MEANS
    return TOO_WIDE if len(term.coefficients) > MOST_COEFFICIENTS else ""


def _moderators(term: FormulaTerm, terms: list[FormulaTerm]) -> tuple[str, ...]:
    own = set(term.variables)
    higher = (t for t in terms if t.parameter == term.parameter and own < set(t.variables))
    return tuple(dict.fromkeys(name for t in higher for name in t.variables if name not in own))


def _if_matching(term: FormulaTerm, terms: list[FormulaTerm], beta: Floats) -> Term | None:
    """The term's effect on the matching accumulator, if the other has an effect of its own.

    Few errors say little about the other, so an average over both can hide a clear effect.
    """
    for other in (each for each in terms if each.parameter == term.parameter):
        is_crossed = other is not term and tuple(a for a in other.atoms if a != MATCH) == term.atoms
        if is_crossed and len(other.coefficients) == len(term.coefficients):
            matching = beta.copy()
            matching[:, term.coefficients] += beta[:, other.coefficients] / 2  # match is +1/2
            return _sized(term, matching, "")
    return None


def _sized(term: FormulaTerm, beta: Floats, coefficients: Coefficients | str) -> Term:
    chosen = term.largest(beta.mean(axis=0))
    is_one_of_several = any(len(options) > 1 for options in term.comparisons)
    largest = "largest contrast, " * is_one_of_several
    weights = np.ones(1)
    for each in chosen:
        weights = np.outer(weights, each.weights).ravel()
    return Term(
        parameter=term.parameter,
        name=term.name,
        variables=term.variables,
        contrast=largest + " by ".join(each.words for each in chosen),
        size=beta[:, term.coefficients] @ weights,
        coefficients=coefficients,
        step=math.prod(each.step for each in chosen),
        step_contrast=largest + " by ".join(each.words_for_step or each.words for each in chosen),
        order=sum(each.is_difference for each in chosen),
        claims=chosen[0].claims if len(chosen) == 1 and not is_one_of_several else (),
    )
