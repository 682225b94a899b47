"""Gaussian effects of a grouping factor, as effect_factor_jacobian in Stan takes them."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from rtstan.arrays import Floats, Ints
from rtstan.design import LKJ, FisherNormal, Prior
from rtstan.design.exchangeable import level_sets, tie_equal_priors
from rtstan.models.shared.constants import of_normals
from rtstan.models.shared.softplus import inverse_softplus


class Group:
    """The Gaussian effects of one grouping factor: of subjects, or of items or sessions.

    The effects of a factor's levels are sampled with one sd, the root mean square of theirs. Each
    still has its own sd among the draws.

    Attributes
    ----------
    sd, sampled_sd
        Each effect's index among the design's sds; and that of the first of its factor's levels.
    correlated
        How many effects lead and have learned correlations.
    levels
        The correlations that make a factor's levels exchangeable.
    unequal
        An orthonormal basis of the ways in which the variances of a factor's levels can differ.
    raw_prior
        For each of the correlations' raw values in Stan: its prior sd, or else the LKJ's eta.
    """

    def __init__(
        self,
        name: str,
        effects: pd.DataFrame,
        correlated: int,
        level_correlation: Floats,
        sd_priors: Sequence[Prior],
        priors: Mapping[str, Prior],
    ) -> None:
        self.effects: list[str] = list(effects["name"])
        self.sd: Ints = effects["sd"].to_numpy()
        self.correlated = k = correlated if correlated > 1 else 0
        self.prior = priors[f"cor({name})"] if k else FisherNormal(1)
        self.is_lkj = isinstance(self.prior, LKJ)
        self.pairs = [f"cor({name}) {a}, {b}" for a, b in combinations(self.effects[:k], 2)]
        self._upper = np.triu_indices(k, 1)

        self.levels = tie_equal_priors(level_correlation, [sd_priors[i] for i in self.sd])
        if self.is_lkj:  # which is a prior on the named effects
            self.levels[:k, :k] = np.eye(k)
        sets = level_sets(self.levels)
        self.sampled_sd: Ints = self.sd[np.unique(sets, return_index=True)[1][sets]]
        in_set = (sets[:k] == sets[:k, None]).astype(float)
        self.unequal = null_space(in_set) if k else np.eye(0)
        widening = np.r_[_widening(effects[:k]), np.ones(self.unequal.shape[1])]
        self.raw_prior = self.prior.arguments[0] * np.where(self.is_lkj, 1, widening)

    def __len__(self) -> int:
        return len(self.effects)

    def log_constant(self, n_members: int) -> float:
        """What effects_log_density and correlations_log_prior leave out. An LKJ prior is whole."""
        of_correlations = 0 if self.is_lkj else of_normals(self.raw_prior)
        return of_correlations + n_members * len(self) * of_normals(1)

    def covariance(self, sd: Floats, correlation: Floats) -> Floats:
        """From draws of all the sds, and of this group's correlations in the order of `pairs`."""
        matrix = np.tile(self.levels, (len(sd), 1, 1))
        matrix[:, *self._upper] = matrix[:, *self._upper[::-1]] = correlation
        return matrix * sd[:, self.sd, None] * sd[:, None, self.sd]

    def from_factor(self, factor: Floats) -> tuple[Floats, Floats]:
        """Each effect's sd over the sampled one, and the correlations, from draws of the factor."""
        length = np.linalg.norm(factor, axis=-1)
        unit = factor / length[..., None]
        return length, (unit @ unit.mT)[..., *self._upper]

    def draw_factor(self, n: int, rng: np.random.Generator) -> Floats:
        """Prior draws of a square root of the covariance, before the sampled sds scale it."""
        k = self.correlated
        factor = np.tile(np.linalg.cholesky(self.levels), (n, 1, 1))
        root = np.tril(rng.standard_normal((n, k, k)), -1)
        if self.is_lkj:  # the correlations of a Wishart matrix, by Bartlett's method
            freedom = 2 * self.prior.arguments[0] + k - 1 - np.arange(k)
            root[:, range(k), range(k)] = np.sqrt(rng.chisquare(freedom, (n, k)))
        else:
            below_sd, diagonal_sd = np.split(self.raw_prior, [len(self.pairs)])
            root[:, *np.tril_indices(k, -1)] *= below_sd
            diagonal = rng.normal(0, diagonal_sd, (n, len(diagonal_sd)))
            root[:, range(k), range(k)] = np.sqrt(2) * diagonal @ self.unequal.T
            values, vectors = np.linalg.eigh(root)  # reads the lower half
            root = vectors * np.exp(values / 2)[:, None]
        variance = (root**2).sum(axis=2) @ (np.eye(k) - self.unequal @ self.unequal.T)
        factor[:, :k, :k] = factor[:, :k, :k] @ (root / np.sqrt(variance)[..., None])
        return factor

    def estimate(self, moments: Floats | None, scale: Floats) -> Floats:
        """A rough covariance from each member's expected outer product, and the sds' priors."""
        guess = (scale[self.sd] / 2) ** 2
        if moments is None:
            return self.levels * np.sqrt(guess * guess[:, None])
        n, total = len(moments), moments.sum(axis=0)
        shared = self.sd[:, None] == self.sd
        variance = (shared @ np.diag(total) + guess / 2) / (n * shared.sum(axis=1) + 0.5)
        k = self.correlated
        root = np.sqrt(np.diag(total))
        correlation = self.levels.copy()
        correlation[:k, :k] += (total / root / root[:, None] - correlation)[:k, :k] * n / (n + k)
        return correlation * np.sqrt(variance * variance[:, None])


def _widening(effects: pd.DataFrame) -> Floats:
    """For each pair of effects, below the diagonal: what its prior's sd is multiplied by.

    The same effect in two cells, such as sessions, is often highly correlated, and gets twice the
    sd. Among more cells the extra variance is shared out, so that the matrix stays invertible.
    """
    kind, cell = (pd.factorize(effects[name])[0] for name in ("kind", "cell"))
    is_repeat = (kind == kind[:, None]) & (cell != cell[:, None])
    extra_variance = 3 * is_repeat / is_repeat.sum(axis=1).clip(1)
    return np.sqrt(1 + extra_variance)[np.tril_indices(len(effects), -1)]


def approximate_groups(
    groups: list[tuple[Group, Floats, Floats]], sd_scale: Floats
) -> tuple[Floats, Floats, list[Floats]]:
    """A rough posterior mean and sd of each raw sd, and the sd of each group's raw correlations.

    Each group comes with its members' posterior covariances and their prior covariance.
    """
    sd, information = sd_scale.copy(), np.zeros(len(sd_scale))
    pairs = []
    for group, posterior, prior in groups:
        reliability = np.clip(1 - np.diagonal(posterior, 0, 1, 2) / np.diag(prior), 0, 1)
        sd[group.sampled_sd] = np.sqrt(np.diag(prior))
        np.add.at(information, group.sampled_sd, 2 * (reliability**2).sum(axis=0))
        of_pairs = (reliability.T @ reliability)[np.tril_indices(group.correlated, -1)]
        of_raw = np.resize(of_pairs, len(of_pairs) + group.unequal.shape[1])
        pairs.append((of_raw + group.correlated + 2) ** -0.5)
    ratio = sd / sd_scale  # which is softplus(sd_raw)
    spread = (information * (np.expm1(-ratio) / ratio) ** 2 + 0.7) ** -0.5
    return inverse_softplus(ratio), spread, pairs
