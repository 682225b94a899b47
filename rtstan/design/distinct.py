"""Finding the distinct rows of a table quickly, in an order that does not depend on its own."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rtstan.arrays import Ints

Values: TypeAlias = NDArray[Any] | pd.Series


def distinct(columns: Iterable[Values], n_rows: int) -> tuple[Ints, Ints]:
    """One example of each distinct row, in sorted order, and which of those each row equals."""
    codes, count = np.zeros(n_rows, dtype=np.int64), min(n_rows, 1)
    for column in columns:
        if count == n_rows:
            break
        ranks, size = _ranks(column)
        codes, count = _ranks(codes * size + ranks) if count > 1 else (ranks, size)
    examples = np.empty(count, dtype=np.int64)
    examples[codes] = np.arange(n_rows)
    return examples, codes


def is_constant_within(values: NDArray[Any], groups: Ints) -> bool:
    """Whether all the values of each group are equal. `groups` indexes their first axis."""
    table = values.reshape(len(groups), -1)
    example = np.empty(groups.max() + 1, dtype=values.dtype)
    example[groups] = table[:, 0]
    return bool((table == example[groups, None]).all())


def _ranks(column: Values) -> tuple[Ints, int]:
    """Each value's place among the sorted distinct values, and how many of those there are."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "ib":
        values = np.asarray(column, dtype=np.int64)
        low = int(values.min())
        if int(values.max()) - low < 4 * len(values):  # counting is faster than hashing
            places = np.cumsum(np.bincount(values - low) > 0) - 1
            return places[values - low], int(places[-1]) + 1
    codes, uniques = pd.factorize(column, sort=True)
    return codes.astype(np.int64, copy=False), len(uniques)
