"""Effects on the natural scale: differences and ratios between conditions or groups."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.groups import By, as_names
from rtstan.checks.posterior import check_level, interval, side_by_side
from rtstan.errors import InputError, suggest
from rtstan.families.base import Parameter
from rtstan.structure import Quantities
from rtstan.trials.labels import label

Between = str | Iterable[str] | Mapping[str, Any]
Pair = tuple[str, str]

ROUNDING = 1e-10  # relative: a smaller effect is one that the model rules out
MOST_CONTRASTS = 1000


def contrast(
    quantities: Quantities,
    parameter: str,
    between: Between,
    at: Mapping[str, Any] | None = None,
    average: By | bool = None,
    subjects: bool = False,
    level: float = 0.9,
    parameters: Mapping[str, Parameter] | None = None,
) -> pd.DataFrame:
    """The table of `Fit.contrast`. Effects are computed in each draw, and then summarised.

    One of the `parameters` that can be negative has no ratio, even if every draw is positive.
    """
    check_level(level)
    rows = _rows_of(quantities.rows, parameter)
    unit = quantities.rows.loc[rows.index[0], "unit"]
    signed = [name for name, each in (parameters or {}).items() if each.link.limits[0] < 0]
    labels = rows.map(lambda value: None if pd.isna(value) else label(value)).astype(object)
    pairs = _pairs(labels, parameter, between)
    others = [name for name in rows if name != "subject" and name not in pairs]
    averaged = others if average is True else as_names(average or None)
    for name in [*(at or {}), *averaged]:
        _check_predictor(labels, parameter, name)
        if name in pairs:
            raise InputError(f"{name!r} is what is compared, so it cannot be fixed or averaged.")
    labels = _restricted(labels, at or {}, subjects)
    shown = ["subject", *(name for name in others if name not in averaged)]

    keys, numbers = [], []
    for chosen in itertools.product(*pairs.values()):
        compared = dict(zip(pairs, chosen, strict=True))
        for cells in _cells(labels, compared, shown, averaged):
            corners = quantities.values[:, cells].mean(axis=1)
            for row in _summaries(corners, level, unit, has_ratio=parameter not in signed):
                keys.append(cells[0, 0])
                numbers.append({"contrast": _in_words(compared), **row, "n_averaged": len(cells)})
    found = rows.loc[keys, shown]
    _check_found(found, parameter, list(pairs), subjects)
    found.insert(1, "parameter", parameter)
    table = pd.DataFrame(numbers).drop(columns=[] if averaged else ["n_averaged"])
    return side_by_side(found, table)


def _rows_of(rows: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """The subject, and the predictors that the parameter depends on."""
    known = list(rows["parameter"].unique())
    if not isinstance(parameter, str) or parameter not in known:
        raise InputError(f"There is no parameter {parameter!r}. {suggest(str(parameter), known)}")
    matching = rows[rows["parameter"] == parameter].drop(columns=["parameter", "unit"])
    return matching[
        [name for name in matching if name == "subject" or matching[name].notna().any()]
    ]


def _pairs(labels: pd.DataFrame, parameter: str, between: Between) -> dict[str, list[Pair]]:
    """For each compared predictor, the pair of levels that was named, or else every pair."""
    given = between if isinstance(between, Mapping) else dict.fromkeys(as_names(between))
    if not given:
        raise InputError("Name a predictor to compare between.")
    pairs: dict[str, list[Pair]] = {}
    for name, levels in given.items():
        _check_predictor(labels, parameter, name)
        if levels is None:
            pairs[name] = list(itertools.combinations(labels[name].dropna().unique(), 2))
            continue
        named = _levels(labels, name, levels)
        if len(named) != 2 or named[0] == named[1] or isinstance(levels, set | frozenset):
            raise InputError(f"Give two different levels of {name!r}, in order, not {levels!r}.")
        pairs[name] = [(named[0], named[1])]
    if (n := np.prod([len(each) for each in pairs.values()])) > MOST_CONTRASTS:
        raise InputError(f"That is {n:,} contrasts. Name the levels: {{'predictor': (a, b)}}.")
    return pairs


def _check_predictor(labels: pd.DataFrame, parameter: str, name: str) -> None:
    known = list(labels.columns.drop("subject"))
    if name not in known:
        offer = suggest(str(name), known) if known else "It has no predictors."
        raise InputError(f"In this model {parameter} does not depend on {name!r}. {offer}")


def _levels(labels: pd.DataFrame, name: str, given: Any) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    wanted = [label(value) for value in (given if several else [given])]
    known = list(labels[name].dropna().unique())
    for level in wanted:
        if level not in known:
            listed = ", ".join(known[:24]) + ", ..." * (len(known) > 24)
            raise InputError(f"There is no estimate at {name} = {level}. Choose from {listed}.")
    return wanted


def _restricted(labels: pd.DataFrame, at: Mapping[str, Any], subjects: bool) -> pd.DataFrame:
    kept = labels["subject"].isna() | bool(subjects)
    for name, given in at.items():
        kept &= labels[name].isin(_levels(labels, name, given))
    return labels[kept]


def _cells(
    labels: pd.DataFrame, pairs: dict[str, Pair], shown: list[str], averaged: list[str]
) -> Iterator[np.ndarray]:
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


def _summaries(
    corners: Floats, level: float, unit: str, has_ratio: bool
) -> Iterator[dict[str, Any]]:
    """From draws by corners, in the order of a product of (first, second) pairs."""
    signs = np.array([(-1) ** k.bit_count() for k in range(corners.shape[1])])
    difference = corners @ signs
    difference[np.abs(difference) <= ROUNDING * np.abs(corners).max(axis=1)] = 0
    yield _summary("difference", difference, 0, level) | {"unit": unit}
    if has_ratio and (corners > 0).all():
        log_ratio = np.log(corners) @ signs
        log_ratio[np.abs(log_ratio) <= ROUNDING] = 0
        yield _summary("ratio", np.exp(log_ratio), 1, level) | {"unit": "ratio"}


def _summary(measure: str, values: Floats, no_effect: float, level: float) -> dict[str, Any]:
    lower, upper = interval(values, level)
    above, below = np.mean(values > no_effect), np.mean(values < no_effect)
    return {
        "measure": measure,
        "mean": values.mean(),
        "lower": lower,
        "upper": upper,
        "level": level,
        "p_greater": above if above + below else np.nan,
        "p_direction": max(above, below) if above + below else np.nan,
    }


def _in_words(pairs: dict[str, Pair]) -> str:
    return " by ".join(f"{name}: {first} vs {second}" for name, (first, second) in pairs.items())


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
            "the population. Leave out subjects=True."
        )
