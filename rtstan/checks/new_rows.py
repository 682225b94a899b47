"""Trials that were not fitted: another `Trials`, or a table of predictors with no outcomes."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rtstan import expressions
from rtstan.arrays import Floats, Ints
from rtstan.checks.groups import is_continuous
from rtstan.design.levels import levels_of, refuse_respelled, spelled_as_fitted
from rtstan.errors import InputError, suggest
from rtstan.structure import Structure
from rtstan.trials import Trials
from rtstan.trials.labels import as_labels, natural_order
from rtstan.trials.request import OBSERVED
from rtstan.trials.wording import some


@dataclass(frozen=True)
class NewRows:
    """A table's rows as trials, one for each right response that the row may have.

    `place` holds each row's trials (rows by candidates), and `chance` their probabilities.
    """

    trials: Trials
    place: Ints
    chance: Floats


def comparable(fitted: Trials, other: object) -> Trials:
    """Other trials, if their responses are coded as the fitted ones are."""
    if not isinstance(other, Trials):
        raise InputError(
            f"A check needs trials with their RTs, not a {type(other).__name__}. Pass the data "
            "through rtstan.read_trials first."
        )
    if not len(other):
        raise InputError("There are no trials to predict.")
    if (other.kind, other.accumulators) != (fitted.kind, fitted.accumulators):
        raise InputError(
            f"These trials have the accumulators {some(other.accumulators)} ({other.kind}), but "
            f"the fit has {some(fitted.accumulators)} ({fitted.kind}). Read both with the same "
            "arguments, or read them together and split them with Trials.take."
        )
    refuse_respelled(other.subjects, fitted.subjects, "subject")
    return other


def mostly_among(trials: Trials, fitted: Trials) -> bool:
    """Whether most of these trials were fitted, to judge by their subjects, numbers and RTs."""

    def keys(of: Trials) -> pd.MultiIndex:
        labels = np.array(of.subjects)[of.subject]
        return pd.MultiIndex.from_arrays([labels, of.trial, np.nan_to_num(of.rt)])

    return bool(keys(trials).isin(keys(fitted)).mean() > 0.5)


def new_rows(structure: Structure, frame: pd.DataFrame) -> NewRows:
    """Rows that name a subject and the model's predictors, under the fitted data's rules."""
    fitted = structure.trials
    if not len(frame):
        raise InputError("There are no rows to predict.")
    table = _with_fitted_labels(structure, frame)
    subject = _identity(fitted, table, "subject")
    if subject is None and fitted.n_subjects > 1:
        raise InputError(
            "The new rows need a column 'subject'. A label that the fit has not seen is a new "
            "subject, drawn from the population."
        )
    subject = pd.Series(fitted.subjects * len(table)) if subject is None else subject
    refuse_respelled(subject.unique(), fitted.subjects, "subject")
    session = None if fitted.session is None else _identity(fitted, table, "session")
    trial = _trial(fitted, table)
    found = {"subject": subject, "session": session, "trial": trial, "trial_position": trial}
    for name in structure.conditions:
        if name not in table and found.get(name) is None:
            raise InputError(f"The model depends on {name!r}: the new rows need that column.")
    if trial is None:
        trial = subject.groupby(subject).cumcount() + 1

    candidates, chance = _right_responses(structure, table)
    row = np.repeat(np.arange(len(table)), chance.shape[1])
    subjects = natural_order(subject.unique())
    codes = pd.Index(subjects).get_indexer(pd.Index(subject))[row]
    deadline = _deadline(fitted, table, subject)
    unsorted = dataclasses.replace(
        fitted.without_varying_bounds(),
        table=table.iloc[row],
        subject=codes,
        subjects=subjects,
        rt=np.full(len(row), np.nan),
        response=np.full(len(row), -1),
        correct_response=None if candidates is None else candidates.ravel(),
        trial=trial.to_numpy()[row],
        session=None if session is None else session.to_numpy(dtype=object)[row],
        deadline=None if deadline is None else deadline[row],
    )
    place = np.argsort(np.argsort(codes, kind="stable"))  # where `take` puts each trial
    return NewRows(unsorted.take(np.arange(len(row))), place.reshape(chance.shape), chance)


def _with_fitted_labels(structure: Structure, frame: pd.DataFrame) -> pd.DataFrame:
    """The table, in which a column that was fitted as labels has those labels for its numbers."""
    fitted, table = structure.trials, frame.reset_index(drop=True).rename(columns=str)
    if not table.columns.is_unique:
        raise InputError(
            f"The new rows have several columns named "
            f"{some(table.columns[table.columns.duplicated()].unique())}. Keep one of each."
        )
    used = {*fitted.declared_columns, *structure.columns} - set(fitted.outcome_columns)
    for name, values in fitted.table.items():
        if name in used and name in table and not pd.api.types.is_numeric_dtype(values):
            table[name] = spelled_as_fitted(table[name], levels_of(values.dropna()), name)
    return table


def _declared(fitted: Trials, table: pd.DataFrame, role: str) -> list[pd.Series]:
    """The columns that the reader was given for a role, or else the one named after the role."""
    given: Any = fitted.arguments.get(role) or []
    try:
        own = [
            table[spec] if spec in table else expressions.evaluate(spec, table)
            for spec in ([given] if isinstance(given, str) else given)
        ]
    except InputError:
        own = []
    columns = own or ([table[role]] if role in table else [])
    if any(column.isna().any() for column in columns):
        raise InputError(f"Some of the new rows have no {role.replace('_', ' ')}.")
    return columns


def _identity(fitted: Trials, table: pd.DataFrame, role: str) -> pd.Series | None:
    """The rows' subject, session or right response, as a label."""
    parts = _declared(fitted, table, role)
    if len(parts) > 1:
        return as_labels(parts[0]).str.cat([as_labels(part) for part in parts[1:]], sep="_")
    labels = fitted.accumulators if role == "correct_response" else fitted.predictors(role)[role]
    return spelled_as_fitted(parts[0], set(labels), role) if parts else None


def _numbers(columns: list[pd.Series], role: str) -> pd.Series | None:
    if columns and not pd.api.types.is_numeric_dtype(columns[0]):
        raise InputError(f"The new rows' {role} must be numbers, not {some(columns[0].unique())}.")
    return columns[0] if columns else None


def _trial(fitted: Trials, table: pd.DataFrame) -> pd.Series | None:
    role = "trial_position" if fitted.trial_is_ambiguous else "trial"
    return _numbers(_declared(fitted, table, role), role)


def _deadline(fitted: Trials, table: pd.DataFrame, subject: pd.Series) -> Floats | None:
    if fitted.deadline is None:
        return None
    name = fitted.arguments.get("deadline")
    if name == OBSERVED:  # a new subject takes the median of the others'
        known = pd.Series(fitted.deadline).groupby(fitted.predictors("subject")["subject"]).max()
        return known.reindex(subject).fillna(known.median()).to_numpy()
    if isinstance(name, str) and (own := _declared(fitted, table, "deadline")):
        return np.asarray(_numbers(own, "deadline"), dtype=float) / fitted.per_second
    if np.ptp(fitted.deadline) > 0:
        raise InputError(f"The deadline varies, so the new rows need its column, {name!r}.")
    return np.full(len(table), fitted.deadline[0])


def _right_responses(structure: Structure, table: pd.DataFrame) -> tuple[Ints | None, Floats]:
    """Each row's candidates for the right response, and their probabilities.

    Where the table does not say which is right, each is as likely as it was in the fitted trials
    with the same levels of the model's factors.
    """
    fitted, certain = structure.trials, np.ones((len(table), 1))
    if fitted.correct_response is None:
        return None, certain
    if fitted.kind == "accuracy" and np.ptp(fitted.correct_response) == 0:
        return np.full(certain.shape, fitted.correct_response[0]), certain
    if (given := _identity(fitted, table, "correct_response")) is not None:
        codes = pd.Index(fitted.accumulators).get_indexer(pd.Index(given))
        for name in given[codes < 0]:
            offer = suggest(name, fitted.accumulators)
            raise InputError(f"The right response {name!r} is no accumulator's. {offer}")
        return codes[:, None], certain

    right = np.eye(len(fitted.accumulators))[fitted.correct_response]
    chance = np.tile(right.mean(axis=0), (len(table), 1))
    known = fitted.predictors(name for name in structure.conditions if name in table)
    if factors := [name for name in known if not is_continuous(known[name])]:
        old, new = (pd.MultiIndex.from_frame(t[factors].apply(as_labels)) for t in (known, table))
        codes, cells = old.factorize()
        found = cells.get_indexer(new)
        chance[found >= 0] = pd.DataFrame(right).groupby(codes).mean().to_numpy()[found[found >= 0]]
    return np.tile(np.arange(chance.shape[1]), (len(table), 1)), chance
