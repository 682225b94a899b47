"""Gaussian effects of a grouping factor, as stan/functions/effects.stan takes them."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.design import Prior


class Group:
    """The Gaussian effects of one grouping factor: of subjects, or of items or sessions."""

    def __init__(
        self, name: str, effects: list[str], sd: Ints, correlated: int, priors: Mapping[str, Prior]
    ) -> None:
        self.effects = effects
        self.sd = sd
        self.correlated = correlated if correlated > 1 else 0
        self.eta = priors[f"cor({name})"].arguments[0] if self.correlated else 1.0
        self.pairs = [
            f"cor({name}) {a}, {b}" for a, b in combinations(effects[: self.correlated], 2)
        ]
        self.upper = np.triu_indices(self.correlated, 1)

    def __len__(self) -> int:
        return len(self.effects)

    def covariance(self, sd: Floats, correlation: Floats) -> Floats:
        """From draws of all the sds, and of this group's correlations in the order of `pairs`."""
        matrix = np.tile(np.eye(len(self)), (len(sd), 1, 1))
        matrix[:, *self.upper] = matrix[:, *self.upper[::-1]] = correlation
        return matrix * sd[:, self.sd, None] * sd[:, None, self.sd]

    def draw_correlations(self, n: int, rng: np.random.Generator) -> Floats:
        """Draws from the LKJ prior, as the correlations of a Wishart matrix (Bartlett's method)."""
        k = self.correlated
        factor = np.tril(rng.standard_normal((n, k, k)), -1)
        freedom = 2 * self.eta + k - 1 - np.arange(k)
        factor[:, range(k), range(k)] = np.sqrt(rng.chisquare(freedom, (n, k)))
        factor /= np.linalg.norm(factor, axis=2, keepdims=True)
        return (factor @ factor.mT)[:, *self.upper]

    def estimate(self, moments: Floats | None, scale: Floats) -> Floats:
        """A rough covariance from each member's expected outer product, and the sds' priors."""
        guess = (scale[self.sd] / 2) ** 2
        if moments is None:
            return np.diag(guess)
        n, total = len(moments), moments.sum(axis=0)
        shared = self.sd[:, None] == self.sd
        variance = (shared @ np.diag(total) + guess / 2) / (n * shared.sum(axis=1) + 0.5)
        k = self.correlated
        root = np.sqrt(np.diag(total))
        correlation = np.eye(len(self))
        correlation[:k, :k] = (total / root / root[:, None])[:k, :k] * n / (n + k)
        np.fill_diagonal(correlation, 1)
        return correlation * np.sqrt(variance * variance[:, None])


def approximate_groups(
    groups: list[tuple[Group, Floats, Floats]], sd_scale: Floats
) -> tuple[Floats, Floats, list[Floats]]:
    """A rough posterior mean and sd of `sd_raw`, and the sd of each group's raw correlations.

    Each group comes with its members' posterior covariances and their prior covariance.
    """
    sd, information = np.zeros((2, len(sd_scale)))
    pairs = []
    for group, posterior, prior in groups:
        reliability = np.clip(1 - np.diagonal(posterior, 0, 1, 2) / np.diag(prior), 0, 1)
        sd[group.sd] = np.sqrt(np.diag(prior))
        np.add.at(information, group.sd, 2 * (reliability**2).sum(axis=0))
        lower = np.tril_indices(group.correlated, -1)
        pairs.append(((reliability.T @ reliability)[lower] + group.correlated + 2) ** -0.5)
    ratio = sd / sd_scale  # which is softplus(sd_raw)
    spread = (information * (np.expm1(-ratio) / ratio) ** 2 + 0.7) ** -0.5
    return ratio + np.log(-np.expm1(-ratio)), spread, pairs
