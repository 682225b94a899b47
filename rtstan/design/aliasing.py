"""Refusing columns whose effects the data cannot tell apart."""

from collections.abc import Sequence

import numpy as np

from rtstan.arrays import Floats
from rtstan.errors import InputError

_LEAST_UNEXPLAINED = 1e-11  # share of a column's sum of squares
_MOST_NAMED = 4


def check_rank(matrix: Floats, names: Sequence[str]) -> None:
    """Name each column that is a combination of earlier ones, and those that it combines."""
    products = matrix.T @ matrix
    lengths = np.sqrt(np.diag(products))
    lengths[lengths == 0] = 1
    products /= np.outer(lengths, lengths)
    kept: list[int] = []
    faults = []
    for k, name in enumerate(names):
        weights = np.linalg.solve(products[np.ix_(kept, kept)], products[kept, k])
        if products[k, k] - products[k, kept] @ weights > _LEAST_UNEXPLAINED:
            kept.append(k)
        elif others := [names[j] for j, w in zip(kept, weights, strict=True) if abs(w) > 1e-5]:
            faults.append(f"{name} is aliased with {_some(others, ', ')}")
        else:
            faults.append(f"{name} is zero on every trial")
    if faults:
        raise InputError(
            f"The data cannot tell some effects apart: {_some(faults, '; ')}. Either one "
            "predictor follows from others, or a combination of levels never occurs. Drop a "
            "term, or join the factors into one column."
        )


def _some(entries: list[str], separator: str) -> str:
    more = len(entries) - _MOST_NAMED
    return separator.join(entries[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
