"""The way back from log(1 + e^x), by which the Stan programs make a parameter positive."""

import numpy as np

from rtstan.arrays import Floats


def inverse_softplus(y: Floats) -> Floats:
    return y + np.log(-np.expm1(-y))
