"""`LBA`: accumulators that rise in straight lines (stan/families/lba.stan)."""

from collections.abc import Mapping

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from rtstan.arrays import Floats, Ints
from rtstan.families.base import IDENTITY, LOG, Family, Parameter, first_to_finish
from rtstan.families.misfits import FAST_ERRORS, SLOW_ERRORS, TAIL


def _simulate(values: Mapping[str, Floats], rng: np.random.Generator) -> tuple[Floats, Ints]:
    distance = values["threshold"] + values["start_range"] * rng.random(values["rate"].shape)
    rate = values["rate_sd"] * _positive_normals(values["rate"] / values["rate_sd"], rng)
    return first_to_finish(distance / rate)


def _positive_normals(mean: Floats, rng: np.random.Generator) -> Floats:
    """Normals with an sd of one, truncated at zero. Where a first try fails, by inversion."""
    found = mean + rng.standard_normal(mean.shape)
    missed = mean[is_missed := found <= 0]
    log_chance = log_ndtr(missed) - rng.exponential(size=len(missed))
    found[is_missed] = np.maximum(missed - ndtri_exp(log_chance), np.finfo(float).eps)
    return found


def _start(mean: Floats, sd: Floats) -> dict[str, Floats]:
    rate = np.maximum(mean / sd, 1.5)
    distance = rate * mean
    return {
        "rate": rate,
        "threshold": 0.75 * distance,
        "start_range": 0.5 * distance,
        "rate_sd": np.ones_like(mean),
    }


FAMILY = Family(
    summary="Each response has a linear ballistic accumulator, and the first at threshold wins.",
    decision_parameters=(
        Parameter(
            "rate",
            IDENTITY,
            "evidence/s",
            "the mean of the normal, truncated at zero, from which a trial's rate is drawn",
            intercept=(1.5, 1.5),
            effect_sd=1,
            match=(2, 1.5),
            subject_sds=(1, 0.6),
            per_accumulator=True,
            default=None,
        ),
        Parameter(
            "threshold",
            LOG,
            "evidence",
            "the least evidence that a response needs",
            intercept=(-0.4, 1),
            effect_sd=0.5,
            per_accumulator=True,
            time_power=1,
        ),
        Parameter(
            "start_range",
            LOG,
            "evidence",
            "the width of the range of starts over trials: how much more it may need",
            intercept=(-0.9, 1),
            effect_sd=0.3,
            per_accumulator=True,
            may_be_zero=True,
            time_power=1,
            mends=(FAST_ERRORS,),
        ),
        Parameter(
            "rate_sd",
            LOG,
            "evidence/s",
            "the sd of that normal, which is 1 for a mismatching accumulator to set the scale",
            intercept=(0, 1),
            effect_sd=0.3,
            match=(-0.3, 0.5),
            per_accumulator=True,
            default=None,
            sets_scale=True,
            mends=(SLOW_ERRORS, TAIL),
        ),
    ),
    simulate=_simulate,
    start=_start,
    methods="a linear ballistic accumulator (Brown & Heathcote, 2008) with each accumulator's "
    "normal rates truncated at zero",
    references={
        "Brown & Heathcote, 2008": "Brown, S. D., & Heathcote, A. (2008). The simplest complete "
        "model of choice response time: Linear ballistic accumulation. Cognitive Psychology, "
        "57(3), 153–178."
    },
    ridged_by=("threshold", "start_range", "rate_sd"),
    acceptance=0.95,
)
