"""Individual differences: reliability, and correlations with other measures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks import correlations
from rtstan.checks.derived import Derived
from rtstan.checks.groups import as_names
from rtstan.checks.selection import Between, as_pairs, as_values, in_words
from rtstan.checks.subject_values import (
    FEWEST_SUBJECTS,
    Measure,
    SubjectValues,
    subject_values,
    varies,
)
from rtstan.design.levels import spelled_as_fitted
from rtstan.errors import InputError, suggest
from rtstan.structure import Draws, Structure, Term
from rtstan.trials import Trials
from rtstan.trials.wording import some

Other: TypeAlias = str | Mapping[str, Any] | pd.Series
Row = tuple[SubjectValues, dict[str, str], int, Floats]  # with its labels, n, and draws of r


def reliability(
    structure: Structure,
    draws: Draws,
    measure: Measure,
    between: Between | None,
    sample: bool,
    rng: np.random.Generator,
) -> Derived:
    """That of `Fit.reliability`."""
    rows: list[Row] = []
    for each in subject_values(structure, draws, measure, between):
        first, n = each.values[0], len(each.subjects)
        if not each.occasions:
            rows.append((each, {}, n, correlations.in_sample(first.mean(axis=0), first) ** 2))
            continue
        second, (name,) = each.values[1], each.occasions
        if not varies(first - second, np.abs(first).max()):
            raise InputError(
                f"This model gives every subject the same change in {each.in_words()} over {name}, "
                f"so it assumes a reliability of 1. Cross the formula of {measure.parameter} with "
                f"C({name}), and let that vary by subject."
            )
        labels = {"between": in_words(each.occasions)}
        rows.append((each, labels, n, correlations.in_sample(first, second)))
    return _derived(rows, sample or not as_pairs(between), rng, null=None)


def correlation(
    structure: Structure,
    draws: Draws,
    terms: Sequence[Term],
    measure: Measure,
    other: Other,
    sample: bool,
    rng: np.random.Generator,
) -> Derived:
    """That of `Fit.correlation`."""
    if isinstance(other, Mapping):
        rows = _with_measure(structure, draws, measure, _as_measure(other))
    elif isinstance(other, str) and other in {*structure.parameters, *structure.fixed}:
        rows = _with_measure(structure, draws, *_shared_out(structure, measure, other))
    else:
        rows = _with_scores(structure, draws, terms, measure, other, rng)
    return _derived(list(rows), sample, rng, null=0.0)


def _with_measure(
    structure: Structure, draws: Draws, one: Measure, other: Measure
) -> Iterator[Row]:
    firsts, seconds = (subject_values(structure, draws, each) for each in (one, other))
    for each in one, other:
        predictors, name = structure.predictors(each.parameter), each.parameter
        if not predictors.is_correlated:
            raise InputError(
                f"This model takes the subjects' values of {name} to be uncorrelated with the "
                "rest, so it cannot estimate a correlation. That needs a formula whose subject "
                "effects have | and not ||."
            )
        curved = [n for n, covariate in predictors.covariates.items() if covariate.has_basis]
        for covariate in set(curved) & set(as_pairs(each.contrast)):
            raise InputError(
                f"This model takes the subjects' curves of {name} over {covariate} to be "
                "uncorrelated with the rest. To correlate a contrast, fit a slope or a factor."
            )
    for first in firsts:
        for second in seconds:
            both, *places = np.intersect1d(first.subjects, second.subjects, return_indices=True)
            a, b = first.values[0][:, places[0]], second.values[0][:, places[1]]
            if len(both) < FEWEST_SUBJECTS or not varies(a - b, np.abs(a).max()):
                continue
            yield first, {"other": second.in_words()}, len(both), correlations.in_sample(a, b)


def _with_scores(
    structure: Structure,
    draws: Draws,
    terms: Sequence[Term],
    measure: Measure,
    other: str | pd.Series,
    rng: np.random.Generator,
) -> Iterator[Row]:
    name, scores = _scores(structure.trials, other, list(structure.parameters))
    own = [term for term in terms if term.parameter == measure.parameter]
    effects = structure.subject_coefficients(draws)
    for each in subject_values(structure, draws, measure):
        known = np.isfinite(scores[each.subjects])
        subjects, values = each.subjects[known], each.values[0][:, known]
        if len(subjects) < FEWEST_SUBJECTS or np.ptp(scores[subjects]) == 0:
            continue
        # A term of the formula relates the two, so the draws already allow for the scores.
        if any({name, *each.contrast} <= set(term.variables) for term in own):
            r = correlations.in_sample(values, scores[subjects])
        else:
            r = correlations.with_unmodelled(values, effects[:, subjects], scores[subjects], rng)
        yield each, {"other": name}, len(subjects), r


def _scores(trials: Trials, other: object, parameters: list[str]) -> tuple[str, Floats]:
    """A name for them, and each subject's score or NaN."""
    if isinstance(other, pd.Series):
        name = str(other.name or "score")
        labels = spelled_as_fitted(other.index.to_series(), trials.subjects, "subject")
        values, subject = other, pd.Index(trials.subjects).get_indexer(pd.Index(labels))
        if (subject < 0).all():
            raise InputError(f"Index the scores by the subjects' labels: {some(trials.subjects)}.")
    elif not isinstance(other, str):
        raise InputError(
            "Correlate with a column's or a parameter's name, or a Series of scores by subject; "
            f"not with a {type(other).__name__}."
        )
    elif other not in trials.names:
        raise trials.no_column(other, [*trials.names, *parameters])
    else:
        name, values, subject = other, trials.predictors(other)[other], trials.subject
    by_subject = pd.Series(values.to_numpy()).groupby(subject)
    if (counts := by_subject.nunique().drop(-1, errors="ignore")).max() > 1:
        raise InputError(
            f"{name!r} varies within subjects, such as {trials.subjects[int(counts.idxmax())]!r}, "
            "and a correlation needs one value for each. Give a Series of their means, or put it "
            "in the formula and use fit.slope."
        )
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(
            f"{name!r} holds labels, and a correlation needs numbers. To compare groups, put it in "
            "the formula and use fit.contrast."
        )
    return name, by_subject.first().reindex(range(trials.n_subjects)).astype(float).to_numpy()


def _as_measure(given: Mapping[str, Any]) -> Measure:
    known = [each.name for each in fields(Measure)]
    if "parameter" not in given:
        raise InputError(
            "A dict describes another measure, as in {'parameter': 'rate', 'contrast': 'match'}. "
            "Give scores as a Series."
        )
    for name in given.keys() - set(known):
        raise InputError(f"A measure has no {name!r}. {suggest(str(name), known)}")
    return Measure(**given)


def _shared_out(structure: Structure, measure: Measure, other: str) -> tuple[Measure, Measure]:
    """Both measures, each with the part of `at` and `average` that it has predictors for."""
    ours, theirs = (set(structure.predictors(str(n)).names) for n in (measure.parameter, other))

    def having(base: Measure, names: set[str]) -> Measure:
        at = {name: values for name, values in as_values(measure.at).items() if name in names}
        average = measure.average is True or [
            name for name in as_names(measure.average or None) if name in names
        ]
        return replace(base, at=at, average=average)

    averaged = [] if measure.average is True else as_names(measure.average or None)
    unknown = {*as_values(measure.at), *averaged} - theirs  # which the first then refuses
    return having(measure, ours | unknown), having(Measure(other), theirs)


def _derived(
    rows: list[Row], sample: bool, rng: np.random.Generator, null: float | None
) -> Derived:
    if not rows:
        raise InputError(
            f"There is no correlation to estimate: it needs {FEWEST_SUBJECTS} subjects who have "
            "both measures, and two different measures that each vary between them."
        )
    labels = pd.DataFrame(
        {"contrast": in_words(each.contrast), **own, "n_subjects": n} for each, own, n, _ in rows
    )
    values = [r if sample else correlations.in_population(r, n, rng) for *_, n, r in rows]
    keys = pd.DataFrame([each.keys for each, *_ in rows])
    return Derived(keys, labels.loc[:, (labels != "").any()], np.column_stack(values), null)
