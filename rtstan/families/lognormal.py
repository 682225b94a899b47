"""`LogNormalRace`: accumulators with log-normal finishing times (stan/families/lognormal.stan)."""

from collections.abc import Mapping

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.families.base import IDENTITY, LOG, Family, Parameter, first_to_finish


def _simulate(values: Mapping[str, Floats], rng: np.random.Generator) -> tuple[Floats, Ints]:
    return first_to_finish(rng.lognormal(values["meanlog"], values["sdlog"]))


def _start(mean: Floats, sd: Floats) -> dict[str, Floats]:
    sdlog = np.sqrt(np.log1p((sd / mean) ** 2))
    return {"meanlog": np.log(mean) + sdlog, "sdlog": sdlog}  # the winner is the faster one


FAMILY = Family(
    summary="Each response has an accumulator with a log-normal time, and the first to end wins.",
    decision_parameters=(
        Parameter(
            "meanlog",
            IDENTITY,
            "log s",
            "the mean of the log of an accumulator's finishing time in seconds",
            intercept=(-0.7, 1),
            effect_sd=0.5,
            match=(-1, 1),
            per_accumulator=True,
            default=None,
            time_power=1,
            is_log=True,
        ),
        Parameter(
            "sdlog",
            LOG,
            "log s",
            "the sd of that log",
            intercept=(-0.5, 0.7),
            effect_sd=0.5,
            per_accumulator=True,
        ),
    ),
    simulate=_simulate,
    start=_start,
    methods="a race of accumulators with log-normal finishing times (Rouder et al., 2015)",
    references={
        "Rouder et al., 2015": "Rouder, J. N., Province, J. M., Morey, R. D., Gomez, P., & "
        "Heathcote, A. (2015). The lognormal race: A cognitive-process model of choice and latency "
        "with desirable psychometric properties. Psychometrika, 80(2), 491–513."
    },
)
