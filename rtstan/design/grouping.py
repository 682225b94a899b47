"""Grouping factors: the subject, and at most one other that is crossed with it or nested in it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.design import limits
from rtstan.design.distinct import distinct, is_constant_within
from rtstan.design.levels import level_codes, levels_of, refuse_respelled
from rtstan.design.patterns import is_of_accumulator, read_columns
from rtstan.errors import InputError
from rtstan.trials import Trials
from rtstan.trials.labels import label

Key = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Grouping:
    """A second grouping factor, as the design's own trials have it.

    `keys` are its levels in natural order, each a label from every one of `columns`. `codes` gives
    each trial's level, and `owners` each level's subject, if no level is shared between subjects.
    """

    columns: tuple[str, ...]
    keys: tuple[Key, ...]
    codes: Ints
    owners: Ints | None

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def codes_of(self, trials: Trials) -> Ints:
        """Each trial's level, as in `running_codes`."""
        keys, codes = _read_keys(self.columns, trials)
        for place, name in enumerate(self.columns):
            refuse_respelled({key[place] for key in keys}, {key[place] for key in self.keys}, name)
        return running_codes(keys, self.keys)[codes]


@dataclass(frozen=True, eq=False)
class SecondFactor:
    """The second grouping factor of a design, and the effects that each of its levels has.

    Attributes
    ----------
    levels
        If crossed, the labels that `Cells.item` indexes. If nested, (subject, session, slot) for
        each level, where the slot says which copy of the effects the subject uses for it.
    n_slots
        The most levels that any subject has; 0 if crossed.
    effects, n_correlated
        One level's effects, and how many of them lead the table and are correlated.
    """

    name: str
    nested: bool
    levels: tuple[str, ...] | tuple[tuple[str, str, int], ...]
    n_slots: int
    effects: pd.DataFrame
    n_correlated: int

    @property
    def column(self) -> str:
        return self.name.removeprefix("subject:")

    def in_each_level(
        self, grid: pd.DataFrame, subjects: Sequence[str]
    ) -> tuple[pd.DataFrame, Ints]:
        """If nested: the subjects' rows of a grid in each of their levels, and each row's slot."""
        name = self.column
        levels = pd.DataFrame(list(self.levels), columns=["subject", ":level", ":slot"])
        levels["subject"] = running_codes(levels["subject"], subjects)
        rows = grid.merge(levels, on="subject")
        if name in grid:  # it is also a predictor
            rows = rows[rows[name].map(label) == rows[":level"]].reset_index(drop=True)
        else:
            rows[name] = rows[":level"]
        return rows.drop(columns=[":level", ":slot"]), rows[":slot"].to_numpy()


def running_codes(labels: Iterable[Hashable], known: Iterable[Hashable]) -> Ints:
    """Each label's position among the known ones. New labels are numbered on from there."""
    position = {each: code for code, each in enumerate(known)}
    return np.array([position.setdefault(each, len(position)) for each in labels], dtype=np.int64)


def canonical_group(group: tuple[str, ...], trials: Trials) -> tuple[str, ...]:
    """A group's columns, with the user's own subject columns written as `subject`, first."""
    declared = trials.arguments.get("subject") or []
    own = {declared} if isinstance(declared, str) else set(declared)
    if "subject" not in group and not (own and own <= set(group)):
        return group
    return ("subject", *(name for name in group if name not in own | {"subject"}))


def find_grouping(groups: Iterable[tuple[str, ...]], trials: Trials) -> Grouping | None:
    """The one factor among canonical `groups` that is not the subject, if there is one."""
    others = {frozenset(group): group for group in groups if group != ("subject",)}
    if not others:
        return None
    if len(others) > 1:
        raise InputError(
            "A model may have one grouping factor besides the subject, but the formulas have "
            f"{' and '.join(':'.join(group) for group in others.values())}. Keep one, and make "
            "any that has few levels an ordinary factor."
        )
    (columns,) = others.values()
    name = ":".join(columns)
    if any(map(is_of_accumulator, columns)):
        raise InputError(f"{name} cannot be a grouping factor. Make it an ordinary term.")
    keys, codes = _read_keys(columns, trials, most=limits.MAX_ITEMS)
    if len(keys) == 1:
        raise InputError(f"The grouping factor {name} has only one level. Leave it out.")
    owners = None
    if is_constant_within(trials.subject, codes):
        if len(keys) == len(trials.subjects):
            raise InputError(
                f"The grouping factor {name} has one level for each subject, so its effects "
                "cannot be told from the subjects'. Write (... | subject), or leave it out."
            )
        owners = np.empty(len(keys), dtype=np.int64)
        owners[codes] = trials.subject
    return Grouping(columns, tuple(keys), codes, owners)


def assign_slots(owners: Ints) -> Ints:
    """Number each subject's levels from 0."""
    return pd.Series(owners).groupby(owners).cumcount().to_numpy(dtype=np.int64)


def _read_keys(
    columns: tuple[str, ...], trials: Trials, most: float = np.inf
) -> tuple[list[Key], Ints]:
    """The levels that occur, in natural order, and each trial's index into them."""
    table = read_columns(columns, trials)
    examples, codes = distinct((table[name] for name in columns), len(table))
    if len(examples) > most:
        raise InputError(
            f"The grouping factor {':'.join(columns)} has {len(examples):,} levels, above the "
            f"limit of {most:,}."
        )
    found = [table[name].iloc[examples] for name in columns]
    first, order = distinct((level_codes(x, levels_of(x)) for x in found), len(examples))
    return list(zip(*(map(label, x.iloc[first]) for x in found), strict=True)), order[codes]
