"""Pieces of the constants that the Stan programs leave out of their targets.

Sampling does not need them, but a marginal likelihood does. Each prior's `log_constant` is what
must be added to its part of the target for that to integrate to one.
"""

import math

import numpy as np
from numpy.typing import ArrayLike


def of_normals(sd: ArrayLike) -> float:
    """The log constant of independent normal densities with these sds."""
    return -float(np.log(math.sqrt(2 * math.pi) * np.asarray(sd)).sum())


def log_determinant(matrices: ArrayLike) -> float:
    """The log Jacobian of one linear map, or the sum of those of a stack."""
    return float(np.linalg.slogdet(np.asarray(matrices)).logabsdet.sum())
