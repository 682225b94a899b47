"""Descent steps on the free energy, for one component of the response time in each family.

A factor step lowers, trial by trial,

    ((target - mean)² + variance) / (2 noise_variance) + KL(factor || prior),

where `target` is the response time less the other component's mean. A prior step lowers each
subject's weighted average of KL(factor || prior). Both are exact minima where those have a closed
form, and otherwise steps that cannot climb.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rtstan.arrays import Floats, Ints
from rtstan.models.decomposition import divergences as kl
from rtstan.models.decomposition.divergences import Moments

_MOST_HALVINGS = 30
_NEGLIGIBLE_STEP = 1e-6


@dataclass(frozen=True)
class Weights:
    """Each trial's subject, and its weight; a subject's weights sum to one."""

    subject: Ints
    weight: Floats

    def average(self, values: Floats) -> Floats:
        """Each subject's weighted average of a value given for every trial."""
        return np.asarray(np.bincount(self.subject, self.weight * values), dtype=float)


@dataclass(frozen=True)
class Family:
    """What the EM needs to know about a family of distributions."""

    divergence: Callable[[Moments, Moments], Floats]
    factor_step: Callable[[Moments, Moments, Floats, Floats], Moments]
    prior_step: Callable[[Moments, Moments, Weights], Moments]


def descend(objective: Callable[[Floats], Floats], start: Floats, log_step: Floats) -> Floats:
    """Multiply each element by exp(log_step), halving the step where the objective would rise.

    An element that no step improves stays as it is.
    """
    height = objective(start)
    log_step = np.clip(log_step, -1, 1)
    for _ in range(_MOST_HALVINGS):
        moved = start * np.exp(log_step)
        lower = objective(moved) <= height
        retry = ~lower & (np.abs(log_step) > _NEGLIGIBLE_STEP)
        if not retry.any():
            break
        log_step = np.where(retry, log_step / 2, log_step)
    return np.where(lower, moved, start)


def _inverse_gaussian_factor(
    factor: Moments, prior: Moments, target: Floats, noise_variance: Floats
) -> Moments:
    """A Newton step for the mean at the present shape, then the best shape."""
    shape, prior_shape = factor.inverse_gaussian_shape, prior.inverse_gaussian_shape
    # Twice the objective, times the noise variance, is (target - m)² + m³/shape + pull m + push/m.
    push = noise_variance * prior_shape
    pull = push / prior.mean**2

    def objective(m: Floats) -> Floats:
        return (target - m) ** 2 + m * (m**2 / shape + pull) + push / m

    m = factor.mean
    rising, falling = 3 * m**2 / shape, push / m**2
    slope = 2 * (m - target) + rising + pull - falling
    mean = descend(objective, m, -slope / (2 * (m + rising + falling)))
    return Moments(mean, 1 / (1 / noise_variance + prior_shape / (mean**2 * mean)))


def _inverse_gaussian_prior(factor: Moments, prior: Moments, weights: Weights) -> Moments:
    mean = weights.average(factor.mean)
    between = (factor.mean / mean[weights.subject] - 1) ** 2 / factor.mean
    return Moments(mean, mean**3 * weights.average(between + 1 / factor.inverse_gaussian_shape))


def _gaussian_factor(
    factor: Moments, prior: Moments, target: Floats, noise_variance: Floats
) -> Moments:
    gain = prior.variance / (prior.variance + noise_variance)
    return Moments(prior.mean + gain * (target - prior.mean), gain * noise_variance)


def _gaussian_prior(factor: Moments, prior: Moments, weights: Weights) -> Moments:
    mean = weights.average(factor.mean)
    between = (factor.mean - mean[weights.subject]) ** 2
    return Moments(mean, weights.average(between + factor.variance))


def _laplace_curvature(offset: Floats, scale: Floats) -> Floats:
    """Curvature of the parabola about zero that touches E|x| at `offset` and lies above it."""
    return special.exprel(-np.abs(offset) / scale) / scale


def _laplace_factor(
    factor: Moments, prior: Moments, target: Floats, noise_variance: Floats
) -> Moments:
    """The minimum of a parabola above the objective for the mean; a Newton step for the scale."""
    scale, prior_scale = factor.laplace_scale, prior.laplace_scale
    precision = _laplace_curvature(factor.mean - prior.mean, scale) / prior_scale
    offset = (target - prior.mean) / (1 + noise_variance * precision)

    def objective(b: Floats) -> Floats:
        return b**2 / noise_variance - np.log(b) + kl.laplace_distance(offset, b) / prior_scale

    apart = np.abs(offset) / scale
    overlap = np.exp(-apart) * scale / prior_scale
    spread = factor.variance / noise_variance
    log_step = (1 - spread - overlap * (1 + apart)) / (1 + spread + overlap * apart**2)
    return Moments(prior.mean + offset, 2 * descend(objective, scale, log_step) ** 2)


def _laplace_prior(factor: Moments, prior: Moments, weights: Weights) -> Moments:
    """The minimum of a parabola above the objective for the mean, then the best scale."""
    scale = factor.laplace_scale
    curvature = _laplace_curvature(factor.mean - prior.mean[weights.subject], scale)
    mean = weights.average(curvature * factor.mean) / weights.average(curvature)
    distance = kl.laplace_distance(factor.mean - mean[weights.subject], scale)
    return Moments(mean, 2 * weights.average(distance) ** 2)


def _gamma_factor(
    factor: Moments, prior: Moments, target: Floats, noise_variance: Floats
) -> Moments:
    """The best mean at the present shape, then a step to where the shape's slope would vanish."""
    shape, prior_shape = factor.gamma_shape, prior.gamma_shape
    # The mean is the positive root of (1 + 1/shape) m² - 2 a m = c.
    c = noise_variance * prior_shape
    a = (target - c / prior.mean) / 2
    reach = np.abs(a) + np.sqrt(a**2 + (1 + 1 / shape) * c)
    mean = np.where(a > 0, reach / (1 + 1 / shape), c / reach)
    sharpness = mean**2 / (2 * noise_variance)

    def objective(k: Floats) -> Floats:
        return sharpness / k - kl.log_gamma_gap(k) + (prior_shape - k) * kl.digamma_gap(k)

    goal = prior_shape + sharpness / kl.trigamma_gap(shape)
    return Moments(mean, mean**2 / descend(objective, shape, np.log(goal / shape)))


def _gamma_prior(factor: Moments, prior: Moments, weights: Weights) -> Moments:
    """The best mean, then a Newton step for the shape, at which `digamma_gap` should be `gap`."""
    mean = weights.average(factor.mean)
    between = kl.ratio_divergence(factor.mean / mean[weights.subject])
    gap = weights.average(between + kl.digamma_gap(factor.gamma_shape))

    def objective(k: Floats) -> Floats:
        return kl.log_gamma_gap(k) + k * gap

    shape = prior.gamma_shape
    present = kl.digamma_gap(shape)
    log_step = np.log(present / gap) * shape * present / kl.trigamma_gap(shape)
    return Moments(mean, mean**2 / descend(objective, shape, log_step))


DECISION = Family(kl.inverse_gaussian_divergence, _inverse_gaussian_factor, _inverse_gaussian_prior)
SENSORIMOTOR = {
    "gaussian": Family(kl.gaussian_divergence, _gaussian_factor, _gaussian_prior),
    "laplace": Family(kl.laplace_divergence, _laplace_factor, _laplace_prior),
    "gamma": Family(kl.gamma_divergence, _gamma_factor, _gamma_prior),
}
