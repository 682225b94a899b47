"""Random finishing times of Wald accumulators."""

import numpy as np

from rtstan.arrays import Floats


def finishing_times(threshold: Floats, rate: Floats, rng: np.random.Generator) -> Floats:
    """Inverse Gaussian times, with mean threshold / rate and shape threshold squared.

    This is Michael, Schucany and Haas's method, in a form that loses no digits at rates near zero.
    """
    mean = threshold / rate
    q = rng.standard_normal(mean.shape) ** 2 / (2 * threshold * rate)
    ratio = 1 + q + np.sqrt(q * (q + 2))
    return np.where(rng.random(mean.shape) * (1 + ratio) < ratio, mean / ratio, mean * ratio)
