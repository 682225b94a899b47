"""A distribution that is close to a posterior, can be drawn from, and has a known density.

Each coordinate has a mean that is quadratic in some earlier ones, a log scale that depends on them
too, and a skewed residual. Its density is exact whatever is fitted: a poor fit costs precision.

The regressions use the log posterior's gradient s as a control variate. By Stein's identity, s_i
and 1 + r s_i are uncorrelated with any function of the other coordinates, where r is coordinate i
less such a function. Near a Gaussian they cancel most of the noise in r and in its square.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtstan.arrays import Floats, Ints

PARENTS = 16  # how many earlier coordinates one may depend on
LEADING, NEARBY = 128, 64  # they are chosen among so many of the first, and of those just before
FARTHEST = 4  # in sds: a parent beyond this counts as being there, so that no draw runs away
# A term is kept if its squared z score passes this. There are most products, and most are noise.
LINEAR, PRODUCT, SCALE = 3, 9, 6
POWER_PER_SKEW, MOST_POWER = 0.42, 0.7  # of the Yeo-Johnson transformation that removes a skew


@dataclass(frozen=True)
class Conditional:
    """One coordinate's mean and log scale, given its `parents`."""

    parents: Ints
    linear: Floats
    products: Floats
    scale: Floats

    @classmethod
    def fit(cls, x: Floats, score: Floats, parents: Ints, earlier: Floats) -> Self:
        """`x` and `score` are this coordinate's draws and gradients; `earlier` has all of them."""
        given = _clipped(earlier[parents])
        linear = _regress(given, _controlled(x, score), LINEAR)
        residual = x - linear @ given

        target = _controlled(residual, score)
        size, noise = given * target @ given.T, (given * target) ** 2 @ given.T**2
        pairs = np.nonzero(np.triu(size**2 > PRODUCT * noise))
        products = np.zeros(size.shape)
        products[pairs] = _regress(given[pairs[0]] * given[pairs[1]], target, PRODUCT / 2)
        residual = residual - _quadratic(products, given)
        residual = residual - residual.mean()

        target = _controlled(residual**2 / residual.var(), residual * score) / 2
        return cls(parents, linear, products, _regress(_scale_terms(given), target, SCALE))

    def mean_and_log_scale(self, earlier: Floats) -> tuple[Floats, Floats]:
        given = _clipped(earlier[self.parents])
        # The scale applies around a mean of zero, which the products' trace restores.
        mean = self.linear @ given + _quadratic(self.products, given) - np.trace(self.products)
        return mean, (self.scale @ _scale_terms(given)).clip(-2, 2)


@dataclass(frozen=True)
class Standardising:
    """Takes each row to a mean of zero and an sd of one, as it was in the fitted draws."""

    mean: Floats
    sd: Floats

    @classmethod
    def fit(cls, rows: Floats) -> Self:
        return cls(rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True))

    def forward(self, rows: Floats) -> Floats:
        return (rows - self.mean) / self.sd

    def inverse(self, rows: Floats) -> Floats:
        return self.mean + self.sd * rows


class Proposal:
    """Fitted to draws and the log density's gradients there. Arrays are coordinates by draws.

    A coordinate should come after those that it depends on most.
    """

    def __init__(self, draws: Floats, gradients: Floats) -> None:
        self._of_draws = Standardising.fit(draws)
        x, score = self._of_draws.forward(draws), gradients * self._of_draws.sd
        self._conditionals = [
            Conditional.fit(x[i], score[i], parents, x)
            for i, parents in enumerate(_choose_parents(x, score))
        ]
        residual, _ = self._residuals(x)
        self._of_residuals = Standardising.fit(residual)
        residual = self._of_residuals.forward(residual)
        skew = np.mean(residual**3, axis=1, keepdims=True)
        self._power = np.clip(-POWER_PER_SKEW * skew, -MOST_POWER, MOST_POWER)
        self._of_normals = Standardising.fit(self._without_skew(residual)[0])

    def log_density(self, points: Floats) -> Floats:
        residual, log_scale = self._residuals(self._of_draws.forward(points))
        unskewed, log_slope = self._without_skew(self._of_residuals.forward(residual))
        normal = self._of_normals.forward(unskewed)
        sds = self._of_draws.sd * self._of_residuals.sd * self._of_normals.sd
        by_coordinate = log_slope - log_scale - normal**2 / 2 - np.log(math.sqrt(2 * math.pi) * sds)
        return by_coordinate.sum(axis=0)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        unskewed = self._of_normals.inverse(rng.standard_normal((len(self._conditionals), n)))
        power = 1 + self._power * np.sign(unskewed)
        size = np.expm1(np.log1p(power * np.abs(unskewed)) / power)
        x = self._of_residuals.inverse(np.sign(unskewed) * size)
        for i, conditional in enumerate(self._conditionals):
            mean, log_scale = conditional.mean_and_log_scale(x)
            x[i] = mean + np.exp(log_scale) * x[i]
        return self._of_draws.inverse(x)

    def _residuals(self, x: Floats) -> tuple[Floats, Floats]:
        """Each coordinate less its conditional mean and over its scale, and that scale's log."""
        mean, log_scale = np.stack([c.mean_and_log_scale(x) for c in self._conditionals], axis=1)
        return (x - mean) * np.exp(-log_scale), log_scale

    def _without_skew(self, residual: Floats) -> tuple[Floats, Floats]:
        """Yeo and Johnson's transformation, and the log of its slope."""
        power, log_size = 1 + self._power * np.sign(residual), np.log1p(np.abs(residual))
        return np.sign(residual) * np.expm1(power * log_size) / power, (power - 1) * log_size


def _choose_parents(x: Floats, score: Floats) -> list[Ints]:
    """For each coordinate, the earlier ones whose value or size it goes with most."""

    def standard(rows: Floats) -> Floats:
        return Standardising.fit(rows).forward(rows).astype(np.float32)

    unexplained = x + score / score.var(axis=1, keepdims=True)  # zero for independent normals
    effects = standard(unexplained), standard(x * unexplained)
    causes = standard(x), standard(np.abs(x))
    parents = []
    for first in range(0, len(x), NEARBY):
        own = np.arange(first, min(first + NEARBY, len(x)))
        others = np.arange(own[-1])
        others = others[(others < LEADING) | (others >= first - NEARBY)]
        dependence = np.sum(
            [
                (effect[own] @ cause[others].T) ** 2 + (cause[own] @ effect[others].T) ** 2
                for effect in effects
                for cause in causes
            ],
            axis=0,
        )
        for i, row in zip(own, dependence, strict=True):
            parents.append(others[np.argsort(-row[others < i])[:PARENTS]])
    return parents


def _regress(terms: Floats, target: Floats, threshold: float) -> Floats:
    """Ridge coefficients, each shrunk the more the nearer its squared z score is to `threshold`."""
    terms = terms - terms.mean(axis=1, keepdims=True)
    size, noise = terms @ target, terms**2 @ target**2
    kept = size**2 > threshold * noise
    gram, excess = terms[kept] @ terms[kept].T, size[kept] ** 2 / noise[kept] - threshold
    coefficients = np.zeros(len(terms))
    penalty = np.diag(np.diag(gram) * threshold / excess)
    coefficients[kept] = np.linalg.solve(gram + penalty, size[kept])
    return coefficients


def _controlled(values: Floats, control: Floats) -> Floats:
    """The values less their mean, and less their regression on the control variate."""
    values, control = values - values.mean(), control - control.mean()
    return values - control * (values @ control) / (control @ control)


def _clipped(parents: Floats) -> Floats:
    return parents.clip(-FARTHEST, FARTHEST)


def _quadratic(products: Floats, given: Floats) -> Floats:
    return np.einsum("in,in->n", products @ given, given)


def _scale_terms(given: Floats) -> Floats:
    """Each parent, and a smooth form of its size."""
    return np.vstack([given, np.sqrt(1 + given**2) - 1])
