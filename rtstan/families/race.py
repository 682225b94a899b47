"""`Race`: Wald accumulators, each a diffusion to its threshold (stan/families/race.stan)."""

from collections.abc import Mapping

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.families.base import LOG, Family, Parameter, first_to_finish


def finishing_times(threshold: Floats, rate: Floats, rng: np.random.Generator) -> Floats:
    """Inverse Gaussian times, with mean threshold / rate and shape threshold squared.

    This is Michael, Schucany and Haas's method, in a form that loses no digits at rates near zero.
    """
    mean = threshold / rate
    q = rng.standard_normal(mean.shape) ** 2 / (2 * threshold * rate)
    ratio = 1 + q + np.sqrt(q * (q + 2))
    return np.where(rng.random(mean.shape) * (1 + ratio) < ratio, mean / ratio, mean * ratio)


def _simulate(values: Mapping[str, Floats], rng: np.random.Generator) -> tuple[Floats, Ints]:
    accumulators = zip(values["threshold"], values["rate"], strict=True)
    return first_to_finish([finishing_times(*each, rng) for each in accumulators])


def _start(mean: Floats, sd: Floats) -> dict[str, Floats]:
    rate = np.sqrt(mean) / sd
    return {"rate": rate, "threshold": rate * mean}


FAMILY = Family(
    summary="Each response has a Wald accumulator, and the first at its threshold wins.",
    decision_parameters=(
        Parameter(
            "rate",
            LOG,
            "evidence/s",
            "how fast evidence for a response gathers",
            intercept=(0.7, 1),
            effect_sd=0.5,
            match=(1, 1),
            per_accumulator=True,
            default=None,
            time_power=-0.5,
        ),
        Parameter(
            "threshold",
            LOG,
            "evidence",
            "how much evidence a response needs",
            intercept=(0, 1),
            effect_sd=0.5,
            per_accumulator=True,
            time_power=0.5,
        ),
    ),
    simulate=_simulate,
    start=_start,
    methods="a race of Wald accumulators with unit noise and no start-point variability "
    "(cf. Tillman et al., 2020)",
    references={
        "Tillman et al., 2020": "Tillman, G., Van Zandt, T., & Logan, G. D. (2020). Sequential "
        "sampling models without random between-trial variability: The racing diffusion model of "
        "speeded decision making. Psychonomic Bulletin & Review, 27(5), 911–936."
    },
)
