"""How a factor's values are written and ordered."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rtstan.arrays import Ints

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def label(value: object) -> str:
    """A value as text: labels as written, and the number 1.0 as `1`."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def natural_key(text: str) -> tuple[bool, float, list[str | float], str]:
    """A sort key that puts numbers first, by value, and `s2` before `s10`."""
    if _NUMBER.fullmatch(text):
        return False, float(text), [], text
    pieces = re.split(r"(\d+)", text.casefold())
    return True, 0.0, [float(x) if i % 2 else x for i, x in enumerate(pieces)], text


def levels_of(values: pd.Series) -> tuple[str, ...]:
    """The distinct labels, in natural order."""
    return tuple(sorted({label(value) for value in values.unique()}, key=natural_key))


def level_codes(values: pd.Series, levels: Iterable[str]) -> Ints:
    """Each value's position among `levels`, or -1."""
    position = {level: code for code, level in enumerate(levels)}
    codes, distinct = pd.factorize(values)
    known = [position.get(label(value), -1) for value in distinct]
    return np.array([*known, -1], dtype=np.int64)[codes]
