"""`Diffusion`: evidence that moves between two boundaries (stan/families/diffusion.stan)."""

from collections.abc import Mapping

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.families.base import IDENTITY, LOG, LOGIT, Family, Parameter
from rtstan.families.misfits import FAST_ERRORS, SLOW_ERRORS, TAIL
from rtstan.families.race import finishing_times

SETTLED = 1.5  # the time, over the squared boundary, by which the start is forgotten to 1e-9
LEAST_SPEED = 1e-12  # stands for a drift of zero, which the formulas would divide by


def start_room(bias: Floats) -> Floats:
    """The widest range of starts about `bias` that fits between the boundaries."""
    return 1 - np.abs(2 * bias - 1)


def _simulate(values: Mapping[str, Floats], rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Each trial's drift and start, then its response, and then its time given that response."""
    first = {name: of_each[0] for name, of_each in values.items()}  # as seen from response 0
    boundary, n = first["boundary"], len(first["boundary"])
    drift = boundary * (first["drift"] + first["drift_sd"] * rng.standard_normal(n))
    width = np.minimum(first["start_range"], start_room(first["bias"]))
    start = first["bias"] + width * rng.uniform(-0.5, 0.5, n)

    speed, is_backward = np.maximum(np.abs(drift), LEAST_SPEED), drift < 0
    covered = np.where(is_backward, 1 - start, start)  # of the way to where the drift leads
    follows_drift = rng.random(n) < np.expm1(-2 * speed * covered) / np.expm1(-2 * speed)
    distance = np.where(follows_drift, 1 - covered, covered)
    response = (follows_drift == is_backward).astype(np.int64)
    return boundary**2 * _passage_times(distance, speed, rng), response


def _passage_times(distance: Floats, speed: Floats, rng: np.random.Generator) -> Floats:
    """Times to reach one of two boundaries that are 1 apart, given that it is reached first.

    They do not depend on the drift's sign. A time to reach that boundary alone is kept with the
    probability that its path missed the other, which takes at most two tries on average.
    """
    time, left = np.zeros(len(distance)), np.flatnonzero(distance * speed > 0)
    while len(left):
        time[left] = finishing_times(distance[left], speed[left], rng)
        left = left[rng.random(len(left)) > _missed_the_other(time[left], distance[left])]
    return time


def _missed_the_other(time: Floats, distance: Floats) -> Floats:
    """The density of a first passage with both boundaries, over that with one."""
    early = np.minimum(time, SETTLED)
    images = np.ones(len(time))
    for side in (-distance, distance):
        term, both = np.exp(-2 * (1 + side) / early), np.exp(-4 / early)
        step = term
        for k in range(1, 5):
            images += (1 + 2 * k / side) * term
            step = step * both
            term = term * step
    decay = (time - early) * (np.pi**2 + distance**2 / (time * early)) / 2
    return images * (time / early) ** 1.5 * np.exp(-decay)


def _start(mean: Floats, sd: Floats) -> dict[str, Floats]:
    # The drift times half the boundary is (mean / sd)^2 if it is large. Rough means err long and
    # rough sds short, and the pilot comes down slowly from a drift that is too high.
    strength = np.maximum(0.3 * (mean / sd) ** 2, 1)
    half = np.sqrt(mean * strength / np.tanh(strength))
    return {
        "drift": strength / half,
        "boundary": 2 * half,
        "bias": np.full_like(mean, 0.5),
        "drift_sd": 0.5 / half,
        "start_range": np.full_like(mean, 0.25),
    }


FAMILY = Family(
    summary="Evidence drifts between two boundaries, and the first that it reaches wins.",
    decision_parameters=(
        Parameter(
            "drift",
            IDENTITY,
            "evidence/s",
            "how fast evidence moves toward the right response, or toward upper if none is right",
            intercept=(2, 2),
            effect_sd=1,
            subject_sds=(1, 0.6),
            time_power=-0.5,
            toward="right",
        ),
        Parameter(
            "boundary",
            LOG,
            "evidence",
            "the distance between the two boundaries",
            intercept=(0.3, 0.7),
            effect_sd=0.5,
            time_power=0.5,
        ),
        Parameter(
            "bias",
            LOGIT,
            "proportion",
            "where evidence starts, as a share of the way to upper",
            intercept=(0, 0.5),
            effect_sd=0.3,
            subject_sds=(0.3, 0.2),
            default=None,
            toward="upper",
        ),
        Parameter(
            "drift_sd",
            LOG,
            "evidence/s",
            "the sd of the drift over trials",
            intercept=(-0.2, 0.7),
            effect_sd=0.3,
            time_power=-0.5,
            may_be_zero=True,
            is_variability=True,
            mends=(SLOW_ERRORS, TAIL),
        ),
        Parameter(
            "start_range",
            LOGIT,
            "proportion",
            "the width of the range of starts over trials, as a share of boundary",
            intercept=(-1, 1),
            effect_sd=0.3,
            default=0.0,
            may_be_zero=True,
            is_variability=True,
            mends=(FAST_ERRORS,),
        ),
    ),
    simulate=_simulate,
    start=_start,
    methods="a diffusion with unit noise between two boundaries (Ratcliff & McKoon, 2008)",
    references={
        "Ratcliff & McKoon, 2008": "Ratcliff, R., & McKoon, G. (2008). The diffusion decision "
        "model: Theory and data for two-choice decision tasks. Neural Computation, 20(4), 873–922."
    },
    n_responses=2,
    nondecision_range="1",
    own_range="start_range",
)
