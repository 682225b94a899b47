"""Choosing where a parameter is worked out, and which of its values are compared or averaged."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.checks.groups import By, as_names
from rtstan.design import Covariate, Where
from rtstan.design.grid import MAX_DISCRETE
from rtstan.errors import InputError, suggest
from rtstan.structure import Structure
from rtstan.trials.labels import label

At = Mapping[str, Any] | None
Between = str | Iterable[str] | Mapping[str, Any]
Pair = tuple[str, str]

MOST_CONTRASTS = 1000
FEW_VALUES = 4  # a covariate with no more is shown at each, and not held at its mean


@dataclass(frozen=True)
class Selection:
    """Groups of a parameter's rows. Each group is one row of `keys`.

    Attributes
    ----------
    keys
        `subject`, `parameter`, and the predictors that were neither compared nor averaged over.
    compared
        The levels that each group compares.
    cells
        Each group's row numbers: averaged cells by corners. The corners are the product of the
        compared (first, second) pairs, so there is one if nothing is compared.
    """

    keys: pd.DataFrame
    compared: list[dict[str, Pair]]
    cells: list[Ints]
    unit: str

    def corners(self, values: Floats) -> Floats:
        """The averages over each group's cells: draws by groups by corners."""
        return np.stack([values[:, cells].mean(axis=1) for cells in self.cells], axis=1)


def signs(n_corners: int) -> Floats:
    """The weights that make a difference, or a difference of differences, of the corners."""
    return np.array([(-1.0) ** k.bit_count() for k in range(n_corners)])


def in_words(compared: Mapping[str, Pair]) -> str:
    return " by ".join(f"{name}: {first} vs {second}" for name, (first, second) in compared.items())


def as_pairs(between: Between | None) -> dict[str, Any]:
    """Each compared predictor and its two levels, or None for every pair."""
    return dict(between) if isinstance(between, Mapping) else dict.fromkeys(as_names(between))


def as_values(at: At) -> dict[str, Any]:
    if at is not None and not isinstance(at, Mapping):
        raise InputError(f"at takes predictors and their values, as in {{'age': 40}}, not {at!r}.")
    return dict(at or {})


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def where(
    structure: Structure,
    parameter: str,
    named: Mapping[str, Any],
    *,
    at_means: bool = False,
    free: Collection[str] = (),
    subjects: bool = True,
) -> Where:
    """A grid that has the `named` values of a parameter's covariates.

    With `at_means`, any others are held at their means, unless they are `free` or have few values.
    A covariate between subjects meets every group, as it must if a contrast is to adjust for it.
    """
    at = {}
    for name, covariate in structure.predictors(parameter).covariates.items():
        n_values = len(covariate.values)
        if named.get(name) is not None:
            values = [in_range(name, value, covariate) for value in as_list(named[name])]
            is_on_grid = n_values <= MAX_DISCRETE and np.isin(values, covariate.values).all()
            if covariate.is_between or not is_on_grid:
                at[name] = values
        elif at_means and name not in {*named, *free} and is_held(covariate):
            at[name] = [covariate.mean]
        elif covariate.is_between and n_values <= MAX_DISCRETE:
            at[name] = list(covariate.values)
    return Where(at, subjects)


def is_held(covariate: Covariate) -> bool:
    """Whether one value, its mean, stands for it in a summary."""
    return covariate.has_slope and len(covariate.values) > FEW_VALUES


def in_range(name: str, value: Any, covariate: Covariate) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} takes numbers, not {value!r}.") from None
    if not covariate.holds(number):
        raise InputError(
            f"{name} = {label(value)} is outside the data's range, where the fit says nothing. "
            f"Choose a value from {covariate.low:.6g} to {covariate.high:.6g}."
        )
    return number


def select(
    rows: pd.DataFrame,
    parameter: str,
    between: Between | None = None,
    at: At = None,
    average: By | bool = None,
    subjects: bool = False,
) -> Selection:
    """From `Quantities.rows`. The arguments are those of `Fit.contrast`."""
    own = rows_of(rows, parameter)
    labels = own.map(lambda value: None if pd.isna(value) else label(value)).astype(object)
    pairs = _pairs(labels, parameter, as_pairs(between))
    others = [name for name in own if name != "subject" and name not in pairs]
    averaged = others if average is True else as_names(average or None)
    for name in [*as_values(at), *averaged]:
        check_predictor(labels.columns.drop("subject"), parameter, name)
        if name in pairs:
            raise InputError(f"{name!r} is what is compared, so it cannot be fixed or averaged.")
    labels = _restricted(labels, parameter, as_values(at), subjects)
    shown = ["subject", *(name for name in others if name not in averaged)]

    compared, cells = [], []
    for chosen in itertools.product(*pairs.values()):
        levels = dict(zip(pairs, chosen, strict=True))
        cells += (found := list(_cells(labels, levels, shown, averaged)))
        compared += [levels] * len(found)
    keys = own.loc[[each[0, 0] for each in cells], shown].reset_index(drop=True)
    if pairs:
        _check_found(keys, parameter, list(pairs), subjects)
    keys.insert(1, "parameter", parameter)
    return Selection(keys, compared, cells, str(rows.loc[own.index[0], "unit"]))


def rows_of(rows: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """The subject, and the predictors that the parameter depends on."""
    check_parameter(rows["parameter"].unique(), parameter)
    matching = rows[rows["parameter"] == parameter].drop(columns=["parameter", "unit"])
    return matching[
        [name for name in matching if name == "subject" or matching[name].notna().any()]
    ]


def check_parameter(known: Iterable[str], parameter: str) -> None:
    if not isinstance(parameter, str) or parameter not in (names := list(known)):
        offer = suggest(str(parameter), names) if isinstance(parameter, str) else "Give its name."
        raise InputError(f"There is no parameter {parameter!r}. {offer}")


def check_predictor(predictors: Iterable[str], parameter: str, name: str) -> None:
    if name not in (known := list(predictors)):
        offer = suggest(str(name), known) if known else "It has no predictors."
        raise InputError(f"In this model {parameter} does not depend on {name!r}. {offer}")


def _pairs(labels: pd.DataFrame, parameter: str, given: dict[str, Any]) -> dict[str, list[Pair]]:
    """For each compared predictor, the pair of levels that was named, or else every pair."""
    pairs: dict[str, list[Pair]] = {}
    for name, levels in given.items():
        check_predictor(labels.columns.drop("subject"), parameter, name)
        if levels is None:
            pairs[name] = list(itertools.combinations(labels[name].dropna().unique(), 2))
            continue
        named = _levels(labels, parameter, name, levels)
        if len(named) != 2 or named[0] == named[1] or isinstance(levels, set | frozenset):
            raise InputError(f"Give two different levels of {name!r}, in order, not {levels!r}.")
        pairs[name] = [(named[0], named[1])]
    if (n := np.prod([len(each) for each in pairs.values()])) > MOST_CONTRASTS:
        raise InputError(f"That is {n:,} contrasts. Name the levels: {{'predictor': (a, b)}}.")
    return pairs


def _levels(labels: pd.DataFrame, parameter: str, name: str, given: Any) -> list[str]:
    known = list(labels[name].dropna().unique())
    if not (wanted := [_as_known(value, known) for value in as_list(given)]):
        raise InputError(f"Give at least one value of {name}.")
    for level in wanted:
        if level not in known:
            listed = ", ".join(known[:24]) + ", ..." * (len(known) > 24)
            raise InputError(
                f"{parameter} has no estimate at {name} = {level}. Choose from {listed}."
            )
    return wanted


def _as_known(value: Any, known: list[str]) -> str:
    """Its label, or else that of the number which it spells, as "0.50" does 0.5."""
    if label(value) in known or isinstance(value, bool):
        return label(value)
    try:
        return label(float(value))
    except (TypeError, ValueError):
        return label(value)


def _restricted(
    labels: pd.DataFrame, parameter: str, at: Mapping[str, Any], subjects: bool
) -> pd.DataFrame:
    kept = labels["subject"].isna() | bool(subjects)
    for name, given in at.items():
        kept &= labels[name].isin(_levels(labels, parameter, name, given))
    return labels[kept]


def _cells(
    labels: pd.DataFrame, pairs: dict[str, Pair], shown: list[str], averaged: list[str]
) -> Iterator[Ints]:
    """For each combination of `shown`, row numbers: averaged cells by the contrast's corners.

    A cell is used only if every corner has it, so that like is compared with like.
    """
    corners = list(itertools.product(*pairs.values()))
    groups: dict[tuple[Any, ...], dict[tuple[Any, ...], dict[tuple[Any, ...], int]]] = {}
    columns = (map(tuple, labels[n].to_numpy(na_value=None)) for n in (shown, averaged, [*pairs]))
    for row, group, cell, corner in zip(labels.index, *columns, strict=True):
        groups.setdefault(group, {}).setdefault(cell, {})[corner] = row
    for cells in groups.values():
        whole = [[cell[c] for c in corners] for cell in cells.values() if cell.keys() >= {*corners}]
        if whole:
            yield np.array(whole)


def _check_found(found: pd.DataFrame, parameter: str, names: list[str], subjects: bool) -> None:
    compared = " and ".join(names)
    if found.empty:
        advice = "" if subjects else " If only subjects have them, pass subjects=True."
        raise InputError(
            f"{parameter} has no estimates that differ in {compared} alone: those levels never "
            f"meet the same values of the other predictors. See fit.estimates().{advice}"
        )
    if subjects and found["subject"].isna().all():
        raise InputError(
            f"No subject has every compared level of {compared}, so the contrast exists only for "
            "the population."
        )
