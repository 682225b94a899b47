"""`Race`: Wald accumulators, each a diffusion to its threshold (stan/families/race.stan)."""

from collections.abc import Mapping

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.families.base import LOG, Family, Parameter, first_to_finish
from rtstan.families.misfits import FAST_ERRORS, SLOW_ERRORS, TAIL


def finishing_times(threshold: Floats, rate: Floats, rng: np.random.Generator) -> Floats:
    """Inverse Gaussian times, with mean threshold / rate and shape threshold squared.

    This is Michael, Schucany and Haas's method, in a form that loses no digits at rates near zero.
    """
    mean = threshold / rate
    q = rng.standard_normal(mean.shape) ** 2 / (2 * threshold * rate)
    ratio = 1 + q + np.sqrt(q * (q + 2))
    return np.where(rng.random(mean.shape) * (1 + ratio) < ratio, mean / ratio, mean * ratio)


def _simulate(values: Mapping[str, Floats], rng: np.random.Generator) -> tuple[Floats, Ints]:
    if "rate_sd" not in values:
        accumulators = zip(values["threshold"], values["rate"], strict=True)
        return first_to_finish([finishing_times(*each, rng) for each in accumulators])
    size = values["rate"].shape
    distance = values["threshold"] + values["start_range"] * rng.random(size)
    rate = rng.normal(values["rate"], values["rate_sd"])
    # Against its drift, an accumulator may never arrive. If it does, it takes as long as with it.
    arrives = rng.exponential(size=size) > -2 * rate * distance
    return first_to_finish(np.where(arrives, finishing_times(distance, np.abs(rate), rng), np.inf))


def _start(mean: Floats, sd: Floats) -> dict[str, Floats]:
    rate = np.sqrt(mean) / sd
    threshold = rate * mean
    return {"rate": rate, "threshold": threshold, "start_range": threshold / 3, "rate_sd": rate / 5}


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
        Parameter(
            "start_range",
            LOG,
            "evidence",
            "the width of the range of starts over trials: how much more it may need",
            intercept=(-1.2, 1.2),
            effect_sd=0.3,
            per_accumulator=True,
            default=0.0,
            may_be_zero=True,
            time_power=0.5,
            is_variability=True,
            mends=(FAST_ERRORS,),
        ),
        Parameter(
            "rate_sd",
            LOG,
            "evidence/s",
            "the sd of the rate over trials",
            intercept=(-0.7, 1.2),
            effect_sd=0.3,
            per_accumulator=True,
            default=0.0,
            may_be_zero=True,
            time_power=-0.5,
            is_variability=True,
            mends=(SLOW_ERRORS, TAIL),
        ),
    ),
    simulate=_simulate,
    start=_start,
    methods="a race of Wald accumulators with unit noise (cf. Tillman et al., 2020)",
    references={
        "Tillman et al., 2020": "Tillman, G., Van Zandt, T., & Logan, G. D. (2020). Sequential "
        "sampling models without random between-trial variability: The racing diffusion model of "
        "speeded decision making. Psychonomic Bulletin & Review, 27(5), 911–936."
    },
    own_range="start_range",
    stalls_with="rate_sd",
    ridged_by=("start_range", "rate_sd"),
    plain=2,
)
