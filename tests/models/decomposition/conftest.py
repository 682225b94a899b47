"""The decomposition's density and simulated trials, sharing no code with the product."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

import rtstan


def _normal(x, sd):
    return math.exp(-0.5 * (x / sd) ** 2) / (sd * math.sqrt(2 * math.pi))


def _inverse_gaussian(t, mean, shape):
    exponent = -shape * (t - mean) ** 2 / (2 * mean**2 * t)
    return math.sqrt(shape / (2 * math.pi * t**3)) * math.exp(exponent)


def _noisy_exponential(x, scale, noise):
    tail = special.log_ndtr(x / noise - noise / scale)
    return math.exp(0.5 * (noise / scale) ** 2 - x / scale + tail) / scale


def _noisy_gamma(x, mean, sd, noise):
    shape, scale = (mean / sd) ** 2, sd**2 / mean
    constant = math.lgamma(shape) + shape * math.log(scale)
    low = max(x - 9 * noise, mean - 12 * sd, 0)
    high = min(x + 9 * noise, mean + 12 * sd + 60 * scale)
    if low >= high:
        return 0.0
    # Quadrature takes the pole at zero, where there is one, as a weight function.
    pole = shape - 1 if low == 0 and shape < 2 else 0

    def integrand(y):
        log_gamma = special.xlogy(shape - 1 - pole, y) - y / scale - constant
        return math.exp(log_gamma) * _normal(x - y, noise)

    weight = {"weight": "alg", "wvar": (pole, 0)} if pole else {}
    return integrate.quad(integrand, low, high, epsabs=1e-20, epsrel=1e-7, **weight)[0]


def _noisy_sensorimotor(x, family, mean, sd, noise):
    match family:
        case "constant":
            return _normal(x - mean, noise)
        case "gaussian":
            return _normal(x - mean, math.hypot(sd, noise))
        case "exponential":
            return _noisy_exponential(x, mean, noise)
        case "laplace":
            sides = (x - mean, mean - x)
            return sum(_noisy_exponential(y, sd / math.sqrt(2), noise) for y in sides) / 2
        case "gamma":
            return _noisy_gamma(x, mean, sd, noise)
    raise ValueError(family)


def _density(
    rt, family, decision_mean, decision_shape, sensorimotor_mean, sensorimotor_sd, noise_sd, power=0
):
    def integrand(t):
        rest = _noisy_sensorimotor(rt - t, family, sensorimotor_mean, sensorimotor_sd, noise_sd)
        return t**power * _inverse_gaussian(t, decision_mean, decision_shape) * rest

    # Break the range at every scale on which either factor can change.
    spread = math.hypot(sensorimotor_sd, noise_sd)
    steps = np.array([-30, -9, -3, 0, 3, 9, 30])
    centre = rt - sensorimotor_mean
    breaks = np.r_[
        centre + spread * steps,
        centre + noise_sd * steps,
        rt + noise_sd * steps,
        decision_mean * 2.0 ** np.arange(-7, 4),
    ]
    breaks = np.unique(breaks[breaks > 0].round(6))
    return integrate.quad(
        integrand, 0, breaks[-1], points=breaks[:-1], epsabs=1e-18, epsrel=1e-7, limit=300
    )[0]


@pytest.fixture(scope="session")
def exact_density():
    """Density per ms of one RT that is no outlier, with every argument in ms.

    With `power=1` it is that density times the expected decision time.
    """
    return _density


@pytest.fixture(scope="session")
def simulated():
    """Simulated with NumPy, in ms: 3 subjects x 600 trials, with a sensorimotor sd of 40 ms."""
    rng = np.random.default_rng(4)
    subject = np.repeat(np.arange(3), 600)
    truth = {"decision_mean": [220, 260, 300], "sensorimotor_mean": [250, 230, 240]}
    mean, delay = (np.array(values)[subject] for values in truth.values())
    decision, sensorimotor = rng.wald(mean, 600), rng.normal(delay, 40)
    outlier = rng.random(len(subject)) < 0.03
    rt = decision + sensorimotor + rng.normal(0, 2, len(subject))
    return pd.DataFrame(
        {
            "subject": np.array(["007", "b", "c"])[subject],
            "rt": np.where(outlier, rng.uniform(1, 4000, len(rt)), rt).round(1),
            "true_outlier": outlier,
            "true_decision_time": decision,
            "true_decision_mean": mean,
            "true_sensorimotor_mean": delay,
        }
    )


@pytest.fixture(scope="session")
def trials(simulated):
    return rtstan.read_trials(simulated, subject="subject", deadline=4000)


@pytest.fixture(scope="session")
def exact_fit(trials):
    return rtstan.Decomposition(compare="constant").fit(trials, seed=1)


@pytest.fixture(scope="session")
def point_fit(trials):
    return rtstan.Decomposition(method="variational", compare="all", iterations=60).fit(trials)
