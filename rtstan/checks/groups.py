"""Splitting trials into the groups that a check is made in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.checks.posterior import side_by_side
from rtstan.errors import InputError
from rtstan.structure import Structure
from rtstan.trials import Trials
from rtstan.trials.labels import label, natural_order

By = str | Iterable[str] | None

MOST_LEVELS = 12  # a number with more distinct values is continuous
MOST_CELLS = 12  # by default
MOST_GROUPS = 48  # in a figure
BINS = 3


@dataclass(frozen=True)
class Groups:
    """A row of `keys` for each combination of values that occurs, and each trial's row there."""

    keys: pd.DataFrame
    codes: Ints

    @classmethod
    def of(cls, trials: Trials, by: By, binned: bool = False) -> Self:
        """Group by these columns. With `binned`, continuous ones are first cut into thirds."""
        for name in set(as_names(by)) & set(trials.outcome_columns):
            raise InputError(
                f"A check cannot be grouped by {name!r}, which is what it predicts: trials picked "
                "by their outcome would misfit even under the true model."
            )
        columns = trials.predictors(as_names(by))
        codes = np.zeros(len(trials), dtype=np.int64)
        for name in columns:
            if binned and is_continuous(columns[name]):
                columns[name] = _cut(columns[name])
            ranks = _ranks(columns[name])
            codes = np.unique(codes * (ranks.max() + 1) + ranks, return_inverse=True)[1]
        first = np.unique(codes, return_index=True)[1]
        return cls(columns.iloc[first].reset_index(drop=True), codes)

    def __len__(self) -> int:
        return len(self.keys)

    def members(self) -> list[Ints]:
        """Each group's trials, in their own order."""
        return _members(self.codes)

    def within_subjects(self, trials: Trials) -> tuple[Ints, list[Ints]]:
        """Each pair of a group and a subject that occurs, and its trials."""
        pairs, codes = np.unique(
            self.codes * trials.n_subjects + trials.subject, return_inverse=True
        )
        return np.column_stack(divmod(pairs, trials.n_subjects)), _members(codes)

    def labels(self, named: bool = False) -> list[str]:
        """Each group in words. Columns are named if asked, and where a value alone says little."""
        words = [
            [
                f"{name} {_word(value)}" if named or not _is_wordy(column) else _word(value)
                for value in column
            ]
            for name, column in self.keys.items()
        ]
        return [", ".join(parts) for parts in zip(*words, strict=True)] or ["all trials"]

    def beside(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with its column `group` replaced by the groups' keys."""
        return side_by_side(self.keys.iloc[table["group"]], table.drop(columns="group"))


def as_names(by: By) -> list[str]:
    return list(dict.fromkeys([by] if isinstance(by, str) else () if by is None else by))


def is_continuous(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > MOST_LEVELS


def usable_conditions(structure: Structure) -> list[str]:
    """The model's predictors that have few levels, then those that are continuous."""
    columns = structure.trials.predictors(n for n in structure.conditions if n != "subject")
    few = [name for name in columns if 1 < columns[name].nunique() <= MOST_LEVELS]
    return few + [name for name in columns if is_continuous(columns[name])]


def default_conditions(structure: Structure) -> list[str]:
    """As many of the model's factors as make at most 12 cells, or else one continuous predictor."""
    trials = structure.trials
    chosen: list[str] = []
    for name in usable_conditions(structure):
        if is_continuous(trials.predictors(name)[name]):
            return chosen or [name]
        if len(Groups.of(trials, [*chosen, name])) <= MOST_CELLS:
            chosen.append(name)
    return chosen


def conditions(structure: Structure, trials: Trials, by: By, binned: bool = False) -> Groups:
    """The groups that `by` names, or the default ones if it is None."""
    if by is None:
        return Groups.of(trials, default_conditions(structure), binned=True)
    return Groups.of(trials, by, binned)


def check_groups(structure: Structure, trials: Trials, by: By) -> list[Groups]:
    """The groups that `by` names, the default ones, and those of each predictor on its own."""
    ways = [as_names(by)] if as_names(by) else []
    ways += [default_conditions(structure), *([name] for name in usable_conditions(structure))]
    distinct = {frozenset(names): names for names in ways}
    return [Groups.of(trials, names, binned=True) for names in distinct.values()]


def _members(codes: Ints) -> list[Ints]:
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def _cut(values: pd.Series) -> pd.Series:
    """Bins of about equal size, labelled by the values that they span."""
    edges = np.unique(values.quantile(np.arange(1, BINS) / BINS, interpolation="lower"))
    bins = pd.Series(np.searchsorted(edges, values), values.index).where(values.notna())
    spans = values.groupby(bins).agg(["min", "max"])
    for digits in range(4, 18):
        names = [f"{low:.{digits}g} to {high:.{digits}g}" for low, high in spans.to_numpy()]
        if len(set(names)) == len(names):
            break
    codes = spans.index.get_indexer(pd.Index(bins))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names), True), values.index)


def _ranks(values: pd.Series) -> Ints:
    """Each value's place in the order that people expect, with blanks last."""
    in_order = pd.api.types.is_numeric_dtype(values) or values.dtype == "category"
    codes, distinct = pd.factorize(values, sort=in_order)
    places = np.arange(len(distinct))
    if not in_order:
        words = [label(value) for value in distinct]
        places = pd.Index(natural_order(words)).get_indexer(pd.Index(words))
    return np.append(places, len(distinct))[codes]


def _word(value: object) -> str:
    return "(blank)" if pd.isna(value) else label(value)


def _is_wordy(values: pd.Series) -> bool:
    words = [_word(value) for value in values.unique()]
    return all(word[:1].isalpha() and word not in ("True", "False") for word in words)
