"""The free energy of Meibodi et al. (2022), and the steps of the EM that lowers it. Times in ms."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rtstan.arrays import Floats, Ints
from rtstan.models.decomposition.divergences import Moments
from rtstan.models.decomposition.updates import DECISION, Family, Weights

NOISE_FLOOR = 2.0
"""The least noise sd, in ms: the paper's final value."""

# No probability reaches 0 or 1, so that every average has some weight and every log is finite.
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class State:
    """The data and everything that the EM updates."""

    family: Family
    # One element a trial.
    rt: Floats
    subject: Ints
    decision: Moments
    sensorimotor: Moments
    p_outlier: Floats
    # One element a subject.
    window: Floats
    decision_prior: Moments
    sensorimotor_prior: Moments
    noise_variance: Floats
    outlier_share: Floats

    @property
    def residual(self) -> Floats:
        """What the two components' means leave of each response time."""
        return self.rt - self.decision.mean - self.sensorimotor.mean

    @property
    def squared_error(self) -> Floats:
        """The expected square of each trial's noise (the bracket of Eq. 7)."""
        return self.residual**2 + self.decision.variance + self.sensorimotor.variance

    @property
    def weights(self) -> Weights:
        """Each trial's part in its subject's responses that are no outliers."""
        response = 1 - self.p_outlier
        return Weights(self.subject, response / np.bincount(self.subject, response)[self.subject])


def free_energy(state: State) -> Floats:
    """Each subject's free energy: Eq. 4 with its sign changed, so that lower is better."""
    outlier, response = state.p_outlier, 1 - state.p_outlier
    energy = outlier * (_outlier_energy(state) + np.log(outlier))
    energy += response * (_response_energy(state) + np.log(response))
    return np.asarray(np.bincount(state.subject, energy), dtype=float)


def update_decisions(state: State) -> State:
    """Improve each trial's factor for decision time."""
    prior = state.decision_prior.take(state.subject)
    target = state.rt - state.sensorimotor.mean
    noise = state.noise_variance[state.subject]
    return replace(state, decision=DECISION.factor_step(state.decision, prior, target, noise))


def update_sensorimotors(state: State) -> State:
    """Improve each trial's factor for sensorimotor time."""
    prior = state.sensorimotor_prior.take(state.subject)
    target = state.rt - state.decision.mean
    noise = state.noise_variance[state.subject]
    factor = state.family.factor_step(state.sensorimotor, prior, target, noise)
    return replace(state, sensorimotor=factor)


def update_outliers(state: State) -> State:
    """The best q(M = 0) for each trial: the paper's E-step."""
    log_odds = _response_energy(state) - _outlier_energy(state)
    return replace(state, p_outlier=inside_unit_interval(special.expit(log_odds)))


def update_priors(state: State) -> State:
    """Improve each subject's distributions of decision time and sensorimotor time."""
    weights = state.weights
    decision = DECISION.prior_step(state.decision, state.decision_prior, weights)
    sensorimotor = state.family.prior_step(state.sensorimotor, state.sensorimotor_prior, weights)
    return replace(state, decision_prior=decision, sensorimotor_prior=sensorimotor)


def update_share(state: State) -> State:
    """The best p(M = 0) for each subject."""
    share = np.bincount(state.subject, state.p_outlier) / np.bincount(state.subject)
    return replace(state, outlier_share=inside_unit_interval(share))


def update_noise(state: State) -> State:
    """The best noise variance for each subject that is not below the floor."""
    best = state.weights.average(state.squared_error)
    return replace(state, noise_variance=np.maximum(best, NOISE_FLOOR**2))


def inside_unit_interval(probability: Floats) -> Floats:
    """The nearest probabilities that the EM allows."""
    return np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)


def _outlier_energy(state: State) -> Floats:
    """Each trial's bound on -log p(rt, M = 0), which is exact."""
    return np.log(state.window / state.outlier_share)[state.subject]


def _response_energy(state: State) -> Floats:
    """Each trial's bound on -log p(rt, M = 1)."""
    subject = state.subject
    constant = np.log(2 * np.pi * state.noise_variance) / 2 - np.log1p(-state.outlier_share)
    return (
        constant[subject]
        + state.squared_error / (2 * state.noise_variance)[subject]
        + DECISION.divergence(state.decision, state.decision_prior.take(subject))
        + state.family.divergence(state.sensorimotor, state.sensorimotor_prior.take(subject))
    )
