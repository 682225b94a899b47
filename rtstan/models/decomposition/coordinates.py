"""The coordinates in which the intercepts vary and are sampled (stan/functions/coordinates.stan).

Arrays have the four parameters of `COORDINATES` along their last axis. Times are in seconds.
"""

from collections.abc import Collection

import numpy as np

from rtstan.arrays import Floats
from rtstan.models.decomposition.parameters import MEANS
from rtstan.models.shared.softplus import inverse_softplus

SD_UNIT = 0.01  # seconds, at a time scale of 1


def to_logs(
    coordinates: Floats, estimated: Collection[str], family: str, sd_unit: float = SD_UNIT
) -> Floats:
    """The parameters' logs. One that is not `estimated` has its log as its coordinate."""
    first, second, third, fourth = np.moveaxis(coordinates, -1, 0)
    decision, sensorimotor, shape, sd = first, second, third, fourth
    if set(MEANS) <= set(estimated):
        decision, sensorimotor = first - np.logaddexp(0, second), first - np.logaddexp(0, -second)
    if "sensorimotor_sd" in estimated:
        sd = np.log(sd_unit * np.logaddexp(0, fourth))
    if "decision_shape" in estimated:
        variance = _sensorimotor_variance(sensorimotor, sd, family)
        shape = 3 * decision - 4 * third + np.log(np.exp(2 * third) + variance)
    return np.stack([decision, sensorimotor, shape, sd], axis=-1)


def to_coordinates(
    logs: Floats, estimated: Collection[str], family: str, sd_unit: float = SD_UNIT
) -> Floats:
    """The inverse of `to_logs`."""
    decision, sensorimotor, shape, sd = np.moveaxis(logs, -1, 0)
    first, second, third, fourth = decision, sensorimotor, shape, sd
    if set(MEANS) <= set(estimated):
        first, second = np.logaddexp(decision, sensorimotor), sensorimotor - decision
    if "decision_shape" in estimated:
        variance = np.exp(3 * decision - shape)
        product = variance * _sensorimotor_variance(sensorimotor, sd, family)
        third = np.log((variance + np.sqrt(variance**2 + 4 * product)) / 2) / 2
    if "sensorimotor_sd" in estimated:
        softplus = np.exp(sd) / sd_unit
        fourth = inverse_softplus(softplus)
    return np.stack([first, second, third, fourth], axis=-1)


def _sensorimotor_variance(log_mean: Floats, log_sd: Floats, family: str) -> Floats:
    return (family != "constant") * np.exp(2 * (log_mean if family == "exponential" else log_sd))
