"""What a family is: a table of parameters, a simulator, rough starting values and its wording."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.families.misfits import LEADING_EDGE
from rtstan.families.time_power import UP_TO_PROPORTIONAL, TimePower, log_at_time_scale

TIME = "time"  # the unit of a parameter that is reported, and fixed, in the unit of the data


@dataclass(frozen=True)
class Link:
    """`forward` maps a parameter's range, the open interval `limits`, to its linear predictor."""

    name: str
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    limits: tuple[float, float]


def _logit(p: Floats) -> Floats:
    return np.log(p) - np.log1p(-p)


def _logistic(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -x))


LOG = Link("log", np.log, np.exp, (0, np.inf))
LOGIT = Link("logit", _logit, _logistic, (0, 1))
IDENTITY = Link("identity", np.positive, np.positive, (-np.inf, np.inf))
LINKS = (LOG, LOGIT, IDENTITY)  # in the order that Stan's cell_values applies them


@dataclass(frozen=True)
class Parameter:
    """One row of a family's table. Priors are normal on the link scale, with time in seconds.

    They are written for a task that takes about half a second, whose time scale is 1.

    Attributes
    ----------
    intercept
        The prior mean and sd of the intercept, or of each cell mean that stands in for it.
    effect_sd
        The prior sd of any other coefficient, whose prior mean is zero.
    match
        The prior mean and sd of the effect of `match`, if that has its own.
    subject_sds
        The half-normal scales of the sds of subjects' intercepts, and of their other effects.
    per_accumulator
        Whether each accumulator has its own value, where otherwise a trial has one.
    default
        A formula or a fixed number. None tells the responses apart as far as the data can: `match`,
        or `accumulator` where no response is right, or `1` for simple RT. If it points toward
        "upper", None is `1`, or midway where only accuracy is known.
    may_be_zero
        Whether it can be fixed at zero, which its link cannot reach.
    time_power
        The power of the task's time scale that it goes as: 1 for a time and, since the noise is
        1, 0.5 for an amount of evidence and -0.5 for a rate. With a log link it may be a range.
    is_log
        Whether, with an identity link, it is itself the log of what goes as `time_power`.
    toward
        Between two boundaries, the response that it points toward: the "right" one (or else the
        upper), or the "upper". Toward the other, its linear predictor has the opposite sign.
    is_variability
        Whether it is a spread over trials. One subject's trials say little about that, so it has
        subject effects only if its formula asks for them. Its argument is keyword-only.
    sets_scale
        Whether it sets the scale of evidence: its linear predictor is then zero on average for a
        mismatching accumulator (or for any, if no response is right), and has no intercept.
    mends
        The misfits for which a failed check suggests it.
    """

    name: str
    link: Link
    unit: str
    meaning: str
    intercept: tuple[float, float]
    effect_sd: float
    match: tuple[float, float] | None = None
    subject_sds: tuple[float, float] = (0.5, 0.3)
    per_accumulator: bool = False
    default: str | float | None = "1"
    may_be_zero: bool = False
    time_power: TimePower = 0
    is_log: bool = False
    toward: Literal["right", "upper"] | None = None
    is_variability: bool = False
    sets_scale: bool = False
    mends: tuple[str, ...] = ()

    def at_time_scale(self, time_scale: float) -> Self:
        """The row with its priors moved to another time scale, and rounded to be read easily.

        On a log scale only the intercept moves. On the identity link every prior is stretched.
        """
        if time_scale == 1 or not self.time_power:
            return self
        if self.link is LOG or self.is_log:
            mean, sd = log_at_time_scale(self.intercept, self.time_power, time_scale)
            return replace(self, intercept=(round(mean, 2) + 0.0, round(sd, 2)))  # never -0.0
        if self.link is not IDENTITY or isinstance(self.time_power, tuple):
            raise ValueError(f"{self.name}'s link does not allow a time_power of {self.time_power}")
        factor = time_scale**self.time_power

        def stretched(value: float) -> float:
            return float(f"{value * factor:.3g}")

        def both(pair: tuple[float, float]) -> tuple[float, float]:
            return stretched(pair[0]), stretched(pair[1])

        return replace(
            self,
            intercept=both(self.intercept),
            effect_sd=stretched(self.effect_sd),
            match=self.match and both(self.match),
            subject_sds=both(self.subject_sds),
        )

    def explained(self) -> str:
        """Its meaning, link and default, for help texts."""
        default = (
            f'"{self.default}"'
            if isinstance(self.default, str)
            else f"fixed at {self.default or 0:g}"
        )
        if self.default is None:
            default = "match, or accumulator if no response is right"
        if self.default is None and self.sets_scale:
            default = "match, or fixed at 1 if no response is right"
        if self.default is None and self.toward:
            default = '"1", or fixed at 0.5 if only accuracy is known'
        return f"{self.meaning} ({self.link.name} link; default: {default})"


NONDECISION = Parameter(
    "nondecision",
    LOG,
    TIME,
    "the time taken by encoding and movement",
    intercept=(-1.5, 0.7),
    effect_sd=0.25,
    may_be_zero=True,
    time_power=UP_TO_PROPORTIONAL,
)
NONDECISION_RANGE = Parameter(
    "nondecision_range",
    LOG,
    TIME,
    "the width of the range of nondecision times over trials, which starts at nondecision",
    intercept=(-2.1, 0.8),
    effect_sd=0.3,
    may_be_zero=True,
    time_power=UP_TO_PROPORTIONAL,
    is_variability=True,
    mends=(LEADING_EDGE,),
)


@dataclass(frozen=True)
class Family:
    """A model of the decision: which response is given, and when. Times are in seconds.

    Attributes
    ----------
    summary
        One sentence that says what the model is.
    decision_parameters
        In the order that the family's Stan file reads them.
    simulate
        From each parameter's values (accumulators by trials) to each trial's decision time and the
        index of its response. A decision that never comes takes an infinite time.
    start
        From each subject's rough mean and sd of decision time to rough values of each parameter.
    methods, references
        What completes "We modelled RTs and choices as ...", and the full form of each citation.
    n_responses
        The number of responses that it needs, if it cannot take any number.
    nondecision_range
        The default of that parameter.
    own_range
        A parameter that is the width of a uniform range, over which the family's Stan file leaves
        the average to be taken: its functions are given a position in that range.
    stalls_with
        A parameter which, unless it is zero, lets a decision never come.
    ridged_by
        The parameters which, if estimated, give the posterior a curved ridge to straighten.
    acceptance
        The least target acceptance rate, if it often diverges at the usual one.
    plain
        How many parameters its Stan file and simulator need if the rest are zero, if not all.
    """

    summary: str
    decision_parameters: tuple[Parameter, ...]
    simulate: Callable[[Mapping[str, Floats], np.random.Generator], tuple[Floats, Ints]]
    start: Callable[[Floats, Floats], dict[str, Floats]]
    methods: str
    references: Mapping[str, str]
    n_responses: int | None = None
    nondecision_range: str | float = 0.0
    own_range: str | None = None
    stalls_with: str | None = None
    ridged_by: tuple[str, ...] = ()
    acceptance: float = 0.0
    plain: int | None = None

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The family's own, and then those that every family has."""
        spread = replace(NONDECISION_RANGE, default=self.nondecision_range)
        return (*self.decision_parameters, NONDECISION, spread)

    @property
    def has_boundaries(self) -> bool:
        """Whether its two responses are the ends of one scale, and so one is `upper`."""
        return any(parameter.toward for parameter in self.decision_parameters)


def first_to_finish(times: Sequence[Floats] | Floats) -> tuple[Floats, Ints]:
    """A race's decision times and responses, from its finishing times (accumulators by trials)."""
    first, response = times[0], np.zeros(len(times[0]), dtype=np.int64)
    for k in range(1, len(times)):  # several times faster than argmin over so short an axis
        response = np.where(times[k] < first, k, response)
        first = np.minimum(times[k], first)
    return first, response
