"""Correlations over subjects whose values are known only by their posterior draws."""

import numpy as np

from rtstan.arrays import Floats

CHAINS, WARMUP, KEPT, THINNING = 16, 150, 125, 3
TARGET_VARIANCE = 2  # of the prior on c / tau below, which leaves the correlation about uniform


def in_sample(first: Floats, second: Floats) -> Floats:
    """Pearson's r over the last axis, which holds subjects."""
    first, second = (x - x.mean(axis=-1, keepdims=True) for x in (first, second))
    return np.vecdot(first, second) / np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))


def in_population(r: Floats, n_subjects: int, rng: np.random.Generator) -> Floats:
    """A draw of the population's correlation for each draw of the sample's.

    For bivariate normal values, this is the posterior whose intervals have exact coverage.
    """
    first, second = (np.sqrt(rng.chisquare(n_subjects - k, len(r))) for k in (1, 2))
    slope = (second * r / np.sqrt((1 - r**2).clip(1e-12)) + rng.standard_normal(len(r))) / first
    return slope / np.sqrt(1 + slope**2)


def with_unmodelled(target: Floats, others: Floats, x: Floats, rng: np.random.Generator) -> Floats:
    """Draws of the sample's correlation of `target` with scores `x` that the fit did not see.

    The fit's draws carry noise that is independent of x, so their correlations with it are too
    small. Here they are updated with x. Subject j's values z_j, which are the target and all their
    `others` (draws by subjects by values), have a normal prior with the draws' mean and covariance,
    and x_j ~ N(a + c'z_j, tau^2). A Gibbs sampler alternates between z and that regression.

    The others matter because their errors are correlated with the target's: without them, a score
    that goes with the threshold alone would seem to go with the rate too.
    """
    values = _standardised(target, others)
    n, size = values.shape[1:]
    mean = values.mean(axis=0)
    errors = (values - mean).swapaxes(0, 1)
    covariance = errors.mT @ errors / len(values)
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(variances.clip(0))[:, None]
    x = (x - x.mean()) / x.std()

    prior = np.r_[TARGET_VARIANCE, np.full(size - 1, 1 / max(size - 1, 1))]
    c = np.sqrt(prior) * rng.standard_normal((CHAINS, size))
    tau = (1 + (c**2).sum(axis=1, keepdims=True)) ** -0.5
    a, c, kept = np.zeros((CHAINS, 1)), c * tau, []
    for _ in range(WARMUP + KEPT * THINNING):
        # A prior draw of z, moved by what it leaves unexplained of x, is a posterior draw.
        z = mean + (root @ rng.standard_normal((n, size, CHAINS))).transpose(2, 0, 1)
        gain = (covariance @ c.T).transpose(2, 0, 1)
        surprise = x - a - np.matvec(z, c) - tau * rng.standard_normal((CHAINS, n))
        z += gain * (surprise / (tau**2 + np.matvec(gain, c)))[..., None]
        a, c, tau = _regression(z, x, prior, rng)
        kept.append(in_sample(z[..., 0], x))
    return np.array(kept[WARMUP::THINNING]).T.ravel()


def _regression(
    z: Floats, x: Floats, prior: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A draw of a, c and tau in each chain, where c / tau has these prior variances."""
    n, centre = len(x), z.mean(axis=1, keepdims=True)
    centred = z - centre
    unmix = np.linalg.inv(np.linalg.cholesky(centred.mT @ centred + np.diag(1 / prior)))
    explained = np.matvec(unmix, x @ centred)
    squares = x @ x - (explained**2).sum(axis=1, keepdims=True)
    tau = np.sqrt(squares / rng.chisquare(n - 1, (CHAINS, 1)))
    c = np.vecmat(explained + tau * rng.standard_normal(explained.shape), unmix)
    return tau * rng.standard_normal((CHAINS, 1)) / np.sqrt(n) - np.matvec(centre, c), c, tau


def _standardised(target: Floats, others: Floats) -> Floats:
    """The target, and then whatever the others add to it, as uncorrelated values of sd one."""
    values = np.dstack([target, others])
    flat = (values - values.mean(axis=1, keepdims=True)).reshape(-1, values.shape[2])
    sd = flat.std(axis=0)
    varies = sd > 1e-10 * np.abs(values).max(axis=(0, 1))
    first, rest = np.hsplit(flat[:, varies] / sd[varies], [1])
    rest = rest - first * (first.T @ rest) / len(flat)
    variances, axes = np.linalg.eigh(rest.T @ rest / len(flat))
    is_new = variances > 1e-4
    rest = rest @ (axes[:, is_new] / np.sqrt(variances[is_new]))
    return np.hstack([first, rest]).reshape(*target.shape, -1)
