"""A factor's levels, and its values as codes."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.errors import InputError
from rtstan.trials.labels import label, natural_order, relabel
from rtstan.trials.wording import some

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")


def levels_of(values: pd.Series) -> tuple[str, ...]:
    """The distinct labels, in natural order."""
    return natural_order(map(label, values.unique()))


def level_codes(values: pd.Series, levels: Iterable[str]) -> Ints:
    """Each value's position among `levels`, or -1."""
    position = {level: code for code, level in enumerate(levels)}
    codes, distinct = pd.factorize(values)
    known = [position.get(label(value), -1) for value in distinct]
    return np.array([*known, -1], dtype=np.int64)[codes]


def spelled_as_fitted(values: pd.Series, fitted: Iterable[str], name: str) -> pd.Series:
    """The values as labels, with each number as the fitted label that it stands for: 7 as '007'."""
    numbers = _numbers_among(fitted)

    def spell(value: Any) -> str:
        if isinstance(value, float | np.floating):
            same = [text for text, number in numbers.items() if type(value)(number) == value]
        elif isinstance(value, Integral) and not isinstance(value, bool):
            same = [text for text, number in numbers.items() if number == int(value)]
        else:
            same = []
        if len(same) > 1:
            raise InputError(
                f"In {name!r}, the number {label(value)} could be any of the fitted labels "
                f"{some(same)}. Give that column as text."
            )
        return same[0] if same else label(value)

    return relabel(values, spell)


def refuse_respelled(labels: Collection[str], fitted: Collection[str], name: str) -> None:
    """Refuse a new label that is a fitted one written otherwise, as '7' is '007'.

    It would silently get a new level's effects. Labels that hold both spellings mean two levels.
    """
    absent = {number: text for text, number in _numbers_among(set(fitted) - set(labels)).items()}
    for text, number in _numbers_among(set(labels) - set(fitted)).items():
        if number in absent:
            raise InputError(
                f"The fit has no {name} {text!r}, but it has {absent[number]!r}. If they are the "
                f"same, write it as the fit does. If not, give it a label such as 'new {text}'."
            )


def _numbers_among(labels: Iterable[str]) -> dict[str, Decimal]:
    return {text: Decimal(text) for text in sorted(labels) if _NUMBER.fullmatch(text)}
