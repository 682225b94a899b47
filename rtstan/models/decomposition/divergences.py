"""Closed-form Kullback-Leibler divergences, KL(q || p), between two members of one family."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rtstan.arrays import Floats, Ints

# Above this shape the asymptotic series below are good to 1e-13, and SciPy's differences are not.
_LARGE_SHAPE = 50.0


@dataclass(frozen=True)
class Moments:
    """Members of a two-parameter family, one an element, given by mean and variance."""

    mean: Floats
    variance: Floats

    def take(self, index: Ints) -> "Moments":
        """The members at `index`."""
        return Moments(self.mean[index], self.variance[index])

    @property
    def inverse_gaussian_shape(self) -> Floats:
        """The shape λ, if these are inverse Gaussians."""
        return self.mean**2 * self.mean / self.variance

    @property
    def gamma_shape(self) -> Floats:
        """The shape, if these are gammas."""
        return self.mean**2 / self.variance

    @property
    def laplace_scale(self) -> Floats:
        """The scale, if these are Laplace distributions."""
        return np.sqrt(self.variance / 2)


def gaussian_divergence(q: Moments, p: Moments) -> Floats:
    """KL(q || p) for Gaussians."""
    return (ratio_divergence(q.variance / p.variance) + (q.mean - p.mean) ** 2 / p.variance) / 2


def inverse_gaussian_divergence(q: Moments, p: Moments) -> Floats:
    """KL(q || p) for inverse Gaussians."""
    of_shapes = ratio_divergence(p.inverse_gaussian_shape / q.inverse_gaussian_shape)
    return (of_shapes + (q.mean - p.mean) ** 2 * p.mean / (q.mean * p.variance)) / 2


def laplace_divergence(q: Moments, p: Moments) -> Floats:
    """KL(q || p) for Laplace distributions."""
    q_scale, p_scale = q.laplace_scale, p.laplace_scale
    return np.log(p_scale / q_scale) + laplace_distance(q.mean - p.mean, q_scale) / p_scale - 1


def gamma_divergence(q: Moments, p: Moments) -> Floats:
    """KL(q || p) for gammas, in a form that keeps its digits at shapes in the millions."""
    of_means = p.gamma_shape * ratio_divergence(q.mean / p.mean)
    return of_means + gamma_shape_divergence(q.gamma_shape, p.gamma_shape)


def gamma_shape_divergence(q_shape: Floats, p_shape: Floats) -> Floats:
    """KL(q || p) for gammas with equal means."""
    gaps = log_gamma_gap(p_shape) - log_gamma_gap(q_shape)
    return gaps + (p_shape - q_shape) * digamma_gap(q_shape)


def ratio_divergence(ratio: Floats) -> Floats:
    """x - 1 - log x, which is zero at 1 and positive elsewhere."""
    return ratio - 1 - np.log(ratio)


def laplace_distance(mean: Floats, scale: Floats) -> Floats:
    """E|x| for a Laplace x."""
    return np.abs(mean) + scale * np.exp(-np.abs(mean) / scale)


def log_gamma_gap(shape: Floats) -> Floats:
    """log Γ(k) - k log k + k."""
    u = 1 / shape
    series = np.log(2 * np.pi * u) / 2 + u * (1 / 12 - u**2 * (1 / 360 - u**2 / 1260))
    return _mend_small(series, shape, lambda k: special.gammaln(k) - k * np.log(k) + k)


def digamma_gap(shape: Floats) -> Floats:
    """log k - ψ(k): by how much a gamma's log mean exceeds its mean log."""
    u = 1 / shape
    series = u * (1 / 2 + u * (1 / 12 - u**2 * (1 / 120 - u**2 / 252)))
    return _mend_small(series, shape, lambda k: np.log(k) - special.digamma(k))


def trigamma_gap(shape: Floats) -> Floats:
    """k² ψ'(k) - k: the slope of `digamma_gap` in 1/k, which lies between 1/2 and 1."""
    u = 1 / shape
    series = 1 / 2 + u * (1 / 6 - u**2 * (1 / 30 - u**2 / 42))
    return _mend_small(series, shape, lambda k: k**2 * special.polygamma(1, k) - k)


def _mend_small(series: Floats, shape: Floats, exact: Callable[[Floats], Floats]) -> Floats:
    small = shape < _LARGE_SHAPE
    if small.any():
        series[small] = exact(shape[small])
    return series
