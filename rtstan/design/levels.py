"""A factor's levels, and its values as codes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.trials.labels import label, natural_order


def levels_of(values: pd.Series) -> tuple[str, ...]:
    """The distinct labels, in natural order."""
    return natural_order(map(label, values.unique()))


def level_codes(values: pd.Series, levels: Iterable[str]) -> Ints:
    """Each value's position among `levels`, or -1."""
    position = {level: code for code, level in enumerate(levels)}
    codes, distinct = pd.factorize(values)
    known = [position.get(label(value), -1) for value in distinct]
    return np.array([*known, -1], dtype=np.int64)[codes]
