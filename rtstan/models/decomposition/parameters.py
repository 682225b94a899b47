"""The decomposition's parameters, and its families of sensorimotor time."""

import dataclasses

from rtstan.families.base import LOG, TIME, Parameter
from rtstan.families.time_power import UP_TO_PROPORTIONAL

FAMILIES = ("gaussian", "laplace", "gamma", "exponential", "constant")  # as Stan numbers them
TABLE = (
    Parameter("decision_mean", LOG, TIME, "the mean of decision time", (-1, 1), 0.5, time_power=1),
    Parameter(
        "decision_shape", LOG, TIME, "the shape of decision time", (0.7, 1.5), 0.5, time_power=1
    ),
    Parameter(
        "sensorimotor_mean",
        LOG,
        TIME,
        "the mean of sensorimotor time",
        (-1.5, 0.35),
        0.25,
        time_power=UP_TO_PROPORTIONAL,
    ),
    Parameter(
        "sensorimotor_sd",
        LOG,
        TIME,
        "the sd of sensorimotor time",
        (-3.6, 1.1),  # the log-scale moments of the half-normal prior that takes its place
        0.5,
        subject_sds=(1.5, 0.3),
        time_power=1,  # a half-normal that is wide enough for that also allows any smaller sd
    ),
)
PARAMETERS = tuple(parameter.name for parameter in TABLE)
EXPONENTIAL_MEAN_PRIOR = (-1.5, 0.7)  # that mean is also the sd, and no simple RT

# The coordinate in which each intercept varies, in the order of stan/functions/coordinates.stan.
COORDINATES = {
    "decision_mean": "mean_rt",
    "sensorimotor_mean": "ratio",
    "decision_shape": "spread",
    "sensorimotor_sd": "sensorimotor_sd",
}
MEANS = ("decision_mean", "sensorimotor_mean")


def table_of(family: str) -> tuple[Parameter, ...]:
    """A sensorimotor family's parameters. The exponential and the constant have no sd to give."""
    if family == "exponential":
        return (*TABLE[:2], dataclasses.replace(TABLE[2], intercept=EXPONENTIAL_MEAN_PRIOR))
    return TABLE[:3] if family == "constant" else TABLE
