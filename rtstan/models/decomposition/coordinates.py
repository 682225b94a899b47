"""The coordinates in which subjects vary and are sampled: `natural_scale` in decomposition.stan.

Values are the decision mean, decision shape, sensorimotor mean and sensorimotor sd, in seconds,
along the last axis. Coordinates are those of `COORDINATES`; only a free sd has the last.
"""

import numpy as np
from scipy.special import expit

from rtstan.arrays import Floats

FAMILIES = ("gaussian", "laplace", "gamma", "exponential", "constant")  # as Stan numbers them
PARAMETERS = ("decision_mean", "decision_shape", "sensorimotor_mean", "sensorimotor_sd")
COORDINATES = ("mean_rt", "ratio", "spread", "sensorimotor_sd")
SD_UNIT = 0.01


def n_free(family: str) -> int:
    """How many of the four parameters a family leaves free."""
    return 3 if family in ("exponential", "constant") else 4


def completed(free: Floats, family: str) -> Floats:
    """All four values, from the free ones."""
    if n_free(family) == 4:
        return free
    return np.concatenate([free, free[..., 2:] * (family == "exponential")], axis=-1)


def to_values(coordinates: Floats, family: str) -> Floats:
    """The free values."""
    mean_rt, ratio, spread, *sd = np.moveaxis(coordinates, -1, 0)
    decision, sensorimotor = np.exp(mean_rt) * expit(-ratio), np.exp(mean_rt) * expit(ratio)
    sd = [SD_UNIT * np.logaddexp(0, x) for x in sd]
    own_sd = sd[0] if sd else sensorimotor * (family == "exponential")
    variance = np.exp(4 * spread) / (np.exp(2 * spread) + own_sd**2)
    return np.stack([decision, decision**3 / variance, sensorimotor, *sd], axis=-1)


def to_coordinates(free: Floats, family: str) -> Floats:
    """The inverse of `to_values`."""
    decision, shape, sensorimotor, sd = np.moveaxis(completed(free, family), -1, 0)
    variance = decision**3 / shape
    spread_squared = (variance + np.sqrt(variance**2 + 4 * variance * sd**2)) / 2
    columns = [
        np.log(decision + sensorimotor),
        np.log(sensorimotor / decision),
        np.log(spread_squared) / 2,
    ]
    if n_free(family) == 4:
        columns.append(sd / SD_UNIT + np.log(-np.expm1(-sd / SD_UNIT)))
    return np.stack(columns, axis=-1)
