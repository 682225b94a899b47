"""Simulating the three components of an RT."""

from collections.abc import Mapping

import numpy as np

from rtstan.arrays import Floats
from rtstan.families.race import finishing_times


def components(
    values: Mapping[str, Floats], family: str, noise_sd: float, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Each trial's decision time, sensorimotor time and noise, from its parameters' values."""
    mean = values["sensorimotor_mean"]
    sd = values.get("sensorimotor_sd", mean * (family == "exponential"))
    if family in ("gamma", "exponential"):
        sensorimotor = rng.gamma((mean / sd) ** 2, sd**2 / mean)
    elif family == "laplace":
        sensorimotor = rng.laplace(mean, sd / np.sqrt(2))
    else:
        sensorimotor = rng.normal(mean, sd)
    threshold = np.sqrt(values["decision_shape"])
    decision = finishing_times(threshold, threshold / values["decision_mean"], rng)
    return decision, sensorimotor, rng.normal(0, noise_sd, len(mean))
