"""One subject's marginal likelihood by quasi-Monte Carlo, with SciPy and none of rtstan's code.

Each density is of right-or-wrong responses at times in seconds. Its parameters are columns, on
their link scales and in the order of the model's coefficients, and its trials are along the rows.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special, stats

SCRAMBLES, POINTS = 8, 2**12
Density = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _race(winner: object, loser: object, time: np.ndarray) -> np.ndarray:
    return winner.pdf(time) * loser.sf(time)


def _walds(x: np.ndarray, correct: np.ndarray) -> list[object]:
    log_rate, match, log_threshold, _ = x
    rates = (np.exp(log_rate + side * match * (correct - 0.5)) for side in (1, -1))
    threshold = np.exp(log_threshold)
    return [stats.invgauss(1 / (rate * threshold), scale=threshold**2) for rate in rates]


def wald_race(x: np.ndarray, rt: np.ndarray, correct: np.ndarray) -> np.ndarray:
    return _race(*_walds(x, correct), rt - np.exp(x[-1]))


def wald_race_below(limit: float) -> Density:
    def density(x: np.ndarray, rt: np.ndarray, correct: np.ndarray) -> np.ndarray:
        slower = [each.sf(limit - np.exp(x[-1])) for each in _walds(x, np.ones(1))]
        return wald_race(x, rt, correct) / (1 - slower[0] * slower[1])

    return density


def lognormal_race(x: np.ndarray, rt: np.ndarray, correct: np.ndarray) -> np.ndarray:
    meanlog, match, log_sd, log_nondecision = x
    medians = (np.exp(meanlog + side * match * (correct - 0.5)) for side in (1, -1))
    accumulators = (stats.lognorm(np.exp(log_sd), scale=median) for median in medians)
    return _race(*accumulators, rt - np.exp(log_nondecision))


def lba(x: np.ndarray, rt: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Brown and Heathcote's (2008) equations, with each rate truncated at zero."""
    rate, match, log_threshold, log_range, log_matching_sd, log_nondecision = x
    least, width, t = np.exp(log_threshold), np.exp(log_range), rt - np.exp(log_nondecision)

    def pdf_and_sf(matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = rate + match * (matches - 0.5), np.exp(log_matching_sd * matches)
        ends = np.array([least / t - mean, (least + width) / t - mean]) / sd
        above, pdf = special.ndtr(-ends), stats.norm.pdf(ends)
        density = -np.diff(mean * above + sd * pdf, axis=0)[0]
        finished = -t * sd * np.diff(pdf - ends * above, axis=0)[0]
        scale = width * special.ndtr(mean / sd)
        return density / scale, (1 - finished / scale).clip(0, 1)

    return np.where(t > 0, pdf_and_sf(correct)[0] * pdf_and_sf(~correct)[1], 0).clip(0)


def diffusion(x: np.ndarray, rt: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Unbiased, with a normal drift and a uniform nondecision time: the small-time series."""
    drift, boundary, drift_sd, nondecision, spread = x[0], *np.exp(x[1:])
    drift, start = drift * np.where(correct, -1, 1), boundary / 2  # toward the other boundary
    latest = (rt - nondecision).clip(1e-9)
    span, total = np.minimum(spread, latest), 0
    for node, weight in zip(*special.roots_sh_legendre(12), strict=True):
        t = latest - node * span
        images = (start + 2 * k * boundary for k in range(-2, 3))
        series = sum(image * np.exp(-(image**2) / (2 * t)) for image in images)
        widening = 1 + drift_sd**2 * t
        exponent = ((drift_sd * start) ** 2 - 2 * drift * start - drift**2 * t) / (2 * widening)
        total += weight * series * np.exp(exponent) / np.sqrt(2 * np.pi * t**3 * widening)
    return total.clip(0) * span / spread


def with_contaminants(
    process: np.ndarray, u: np.ndarray, rt: np.ndarray, correct: np.ndarray
) -> np.ndarray:
    """The default mixture, with its five parameters at the quantiles `u` of their priors."""
    medians = stats.lognorm(1.5, scale=0.003).ppf(u[:2])
    fast, slow = 3 * medians * stats.betaprime(0.5, 1).ppf(u[2:4])
    accuracy = special.expit(stats.truncnorm(-1 / 1.5, np.inf, 1, 1.5).ppf(u[4]))
    guesses = fast * stats.lognorm(0.8, scale=0.1).pdf(rt) / 2
    lapses = slow * stats.lognorm(1.5).pdf(rt) * np.where(correct, accuracy, 1 - accuracy)
    return (process + guesses + lapses) / (1 + fast + slow)


def log_integral(
    density: Density,
    priors: Sequence[tuple[float, float]],
    contaminated: bool,
    near: np.ndarray,
    rt: np.ndarray,
    correct: np.ndarray,
) -> tuple[float, float]:
    """The log of the integral, and its standard error over scrambles of a Sobol sequence.

    `priors` are normal. The points are spread widely around the rough draws `near`, which decide
    only the precision.
    """
    root, n = np.linalg.cholesky(np.cov(near.T)), len(priors)
    logs = []
    for seed in range(SCRAMBLES):
        u = stats.qmc.Sobol(n + 5 * contaminated, seed=seed).random(POINTS).T
        t = stats.t(3).ppf(u[:n])
        x = near.mean(axis=0) + t.T @ root.T
        weight = stats.norm.logpdf(x, *np.transpose(priors)).sum(axis=1)
        weight += np.log(np.diag(root)).sum() - stats.t(3).logpdf(t).sum(axis=0)
        with np.errstate(all="ignore"):  # far in the tails
            each = np.nan_to_num(density(x.T[..., None], rt, correct), posinf=0)
            if contaminated:
                each = with_contaminants(each, u[n:, :, None], rt, correct)
            logs.append(special.logsumexp(weight + np.log(each).sum(axis=1)) - np.log(POINTS))
    return special.logsumexp(logs) - np.log(SCRAMBLES), stats.sem(logs)
