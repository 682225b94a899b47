"""Priors that treat all of a factor's levels alike.

Under sum coding the first of k levels is minus the sum of the others, so independent priors would
give it k - 1 times their variance. If the others have correlations of -1 / (k - 1), it has the same
variance and correlations as they do, and no level's name or place matters.

A spline's functions are like levels too. Each coefficient is one function's weight less that of the
first, which is left out. With correlations of 1 / 2, neither end of the range is held more firmly.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from rtstan.arrays import Floats, Ints
from rtstan.design.columns import Column


def level_correlation(columns: Sequence[Column], owners: Sequence[Hashable]) -> Floats:
    """Those correlations, between the coefficients of columns that have the same owner."""
    correlation = np.eye(len(columns))
    for i, column in enumerate(columns):
        for j in range(i if column.level_correlations else 0):
            if owners[i] == owners[j]:
                correlation[i, j] = correlation[j, i] = column.correlation(columns[j])
    return correlation


def level_sets(correlation: Floats) -> Ints:
    """For each coefficient, a number that it shares with those of its factor's other levels."""
    return connected_components(correlation != 0)[1]


def tie_equal_priors(correlation: Floats, priors: Sequence[Hashable]) -> Floats:
    """The correlations, but none within a set of levels whose priors are not all the same."""
    differ = np.array([[a != b for a in priors] for b in priors], bool).reshape(correlation.shape)
    is_apart = ((correlation != 0) & differ).any(axis=1)
    return np.where(is_apart[:, None], np.eye(len(priors)), correlation)
