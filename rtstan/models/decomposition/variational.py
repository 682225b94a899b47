"""The variational EM of Meibodi et al. (2022), on a fixed schedule. Times are in ms.

It exists to reproduce the paper, and has no resting point. Its factorised bound charges every
trial for sensorimotor spread, so the sensorimotor sd falls with the number of iterations whatever
the truth, and the sensorimotor mean stays near its starting value.
"""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rtstan.arrays import Floats, Ints
from rtstan.errors import InputError, suggest
from rtstan.models.decomposition import free_energy as em
from rtstan.models.decomposition.divergences import Moments
from rtstan.models.decomposition.updates import SENSORIMOTOR

ITERATIONS = 1000
LEAST_TRIALS = 10

_FACTOR_STEPS = (em.update_decisions, em.update_sensorimotors)
OPENING = (*_FACTOR_STEPS * 20, em.update_priors, *_FACTOR_STEPS, em.update_outliers)
"""The paper's first M-step, which takes no trial for an outlier, and the first E-step."""
ITERATION = (em.update_share, em.update_priors, em.update_noise, *_FACTOR_STEPS, em.update_outliers)
"""One iteration. It ends with the trials, so that they agree with the parameters reported."""


@dataclass(frozen=True)
class Start:
    """Starting values for every subject, in ms: those of Eq. 5, which gives no outlier share.

    Left as None, `sensorimotor_sd` is 9.8 for the Laplace family and 10 for the others.
    """

    decision_mean: float = 500.0
    decision_shape: float = 10_000.0
    sensorimotor_mean: float = 200.0
    sensorimotor_sd: float | None = None
    noise_sd: float = 12.0
    outlier_share: float = 0.02

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"The starting {name} must be positive and finite, not {value}.")
        if self.noise_sd < em.NOISE_FLOOR:
            raise InputError(f"The starting noise_sd must be at least {em.NOISE_FLOOR:g} ms.")
        if self.outlier_share >= 1:
            raise InputError("The starting outlier_share is a proportion: it must be below 1.")

    def at_time_scale(self, time_scale: float) -> Self:
        """The means and the shape, moved as the medians of the exact method's priors are."""
        return replace(
            self,
            decision_mean=self.decision_mean * time_scale,
            decision_shape=self.decision_shape * time_scale,
            sensorimotor_mean=round(self.sensorimotor_mean * time_scale**0.5, 0),
        )

    def sd(self, family: str) -> float:
        """The starting sensorimotor sd of a family."""
        return self.sensorimotor_sd or (9.8 if family == "laplace" else 10.0)


@dataclass(frozen=True)
class VariationalFit:
    """Where the EM stopped. Times are in ms, and trials are in the order given.

    Attributes
    ----------
    decision_mean, decision_shape, sensorimotor_mean, sensorimotor_sd, noise_sd, outlier_share
        One value a subject.
    free_energy
        A column for each subject; a row after the opening and after each iteration. It is an upper
        bound on the negative log likelihood of densities per ms, so lower is better.
    p_outlier
        Each trial's q(M = 0).
    decision_time, sensorimotor_time
        Each trial's expected components, supposing that it is no outlier.
    """

    decision_mean: Floats
    decision_shape: Floats
    sensorimotor_mean: Floats
    sensorimotor_sd: Floats
    noise_sd: Floats
    outlier_share: Floats
    free_energy: Floats
    p_outlier: Floats
    decision_time: Floats
    sensorimotor_time: Floats


def fit_variational(
    rt: ArrayLike,
    subject: ArrayLike,
    window: ArrayLike,
    family: str = "gaussian",
    *,
    start: Start | None = None,
    iterations: int = ITERATIONS,
) -> VariationalFit:
    """Fit each subject on their own, all at once.

    Parameters
    ----------
    rt
        Response times in ms, in any order.
    subject
        Each trial's subject, numbered from 0 without gaps.
    window
        The response window t_max in ms: one for all, or one a subject.
    family
        Of the sensorimotor time: "gaussian", "laplace" or "gamma".
    start, iterations
        The result depends on both. Free energies compare only where they are the same.
    """
    if iterations < 1:
        raise InputError(f"The EM needs at least one iteration, not {iterations}.")
    state = initial_state(rt, subject, window, family, start or Start())
    trace = []
    for steps in (OPENING, *[ITERATION] * iterations):
        for step in steps:
            state = step(state)
        trace.append(em.free_energy(state))
    return VariationalFit(
        decision_mean=state.decision_prior.mean,
        decision_shape=state.decision_prior.inverse_gaussian_shape,
        sensorimotor_mean=state.sensorimotor_prior.mean,
        sensorimotor_sd=np.sqrt(state.sensorimotor_prior.variance),
        noise_sd=np.sqrt(state.noise_variance),
        outlier_share=state.outlier_share,
        free_energy=np.array(trace),
        p_outlier=state.p_outlier,
        decision_time=state.decision.mean,
        sensorimotor_time=state.sensorimotor.mean,
    )


def initial_state(
    rt: ArrayLike, subject: ArrayLike, window: ArrayLike, family: str, start: Start
) -> em.State:
    """No outliers, and each trial's decision time near its RT less the sensorimotor mean."""
    if family not in SENSORIMOTOR:
        offer = suggest(family, SENSORIMOTOR)
        raise InputError(f"The variational method has no family {family!r}. {offer}")
    rt, subject, window = _checked(rt, subject, window)
    each = np.ones_like(window)
    sensorimotor = Moments(start.sensorimotor_mean * each, start.sd(family) ** 2 * each)
    decision_variance = start.decision_mean**3 / start.decision_shape
    remainder = np.maximum(rt - start.sensorimotor_mean, start.noise_sd)
    return em.State(
        family=SENSORIMOTOR[family],
        rt=rt,
        subject=subject,
        decision=Moments(remainder, np.full_like(rt, start.noise_sd**2)),
        sensorimotor=sensorimotor.take(subject),
        p_outlier=em.inside_unit_interval(np.zeros_like(rt)),
        window=window,
        decision_prior=Moments(start.decision_mean * each, decision_variance * each),
        sensorimotor_prior=sensorimotor,
        noise_variance=start.noise_sd**2 * each,
        outlier_share=start.outlier_share * each,
    )


def _checked(rt: ArrayLike, subject: ArrayLike, window: ArrayLike) -> tuple[Floats, Ints, Floats]:
    rt, subject, window = np.asarray(rt, float), np.asarray(subject), np.asarray(window, float)
    if rt.ndim != 1 or rt.size == 0 or rt.shape != subject.shape:
        raise InputError("rt and subject must be equally long, with one element a trial.")
    if subject.dtype.kind not in "iu" or subject.min() < 0:
        raise InputError("Subjects must be integers, numbered from 0 without gaps.")
    subject = subject.astype(np.int64)
    counts = np.bincount(subject)
    if counts.min() < LEAST_TRIALS:
        raise InputError(
            f"Subject number {counts.argmin()} has {counts.min()} trials, "
            f"and a decomposition needs at least {LEAST_TRIALS}."
        )
    if window.shape not in ((), counts.shape) or not np.isfinite(window).all():
        raise InputError("Give one finite response window for all, or one for each subject.")
    window = np.broadcast_to(window, counts.shape)
    outside = ~((rt > 0) & (rt <= window[subject]))
    if outside.any():
        raise InputError(
            f"{outside.sum()} response times are missing, not positive or past the response window."
        )
    return rt, subject, window
