"""A change of variables that straightens a curved ridge in each subject's posterior.

See stan/functions/ridge.stan. The ridge is learned from rough draws. Like the whitening, it is
exact however badly it was learned: a poor one costs speed, not accuracy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rtstan.arrays import Bools, Floats
from rtstan.engine.pilot import GaussianPrior, Likelihood

MOST_SCORES = 3
DRAWS_PER_TERM = 4  # the fewest that a regression needs
STRAIGHT = 1e-5  # the curvature of a score that is linear in theta


@dataclass(frozen=True)
class Scores:
    """Places along the ridges: (exp(k x) - 1) / k, where x = theta @ direction - centre."""

    direction: Floats  # subjects by columns of theta by scores
    centre: Floats  # subjects by scores
    curvature: Floats  # k, the same

    def terms(self, theta: Floats) -> Floats:
        """Each score, and then the product of each pair, less about its mean."""
        scores, (first, second) = self._of(theta), np.triu_indices(self.centre.shape[1])
        return np.dstack([scores, scores[..., first] * scores[..., second] - (first == second)])

    def gradient(self, theta: Floats, by_term: Floats) -> Floats:
        """A gradient in theta, from one in the terms."""
        scores, n = self._of(theta), self.centre.shape[1]
        first, second = np.eye(n)[np.array(np.triu_indices(n))]
        by_score, by_pair = np.dsplit(by_term, [n])
        by_score = by_score + (by_pair * (scores @ second.T)) @ first
        by_score += (by_pair * (scores @ first.T)) @ second
        return np.matvec(self.direction, by_score * (1 + self.curvature * scores))

    def _of(self, theta: Floats) -> Floats:
        x = np.vecmat(theta, self.direction) - self.centre
        return np.expm1(self.curvature * x) / self.curvature


@dataclass(frozen=True)
class Ridge:
    """For each subject, a `bend` in their effects u for each of the scores' terms.

    The bend's mean over subjects is moved from u to beta, so that a ridge which all the subjects
    follow together is straightened too.
    """

    hierarchy: GaussianPrior
    scores: Scores
    bend: Floats  # subjects by terms by effects

    def straightened(self, beta: Floats, u: Floats) -> tuple[Floats, Floats]:
        """Draws of beta and u, without the bend."""
        bent = np.vecmat(self.scores.terms(self.hierarchy.theta(beta, u)), self.bend)
        to_beta, from_u = self._mean_bend()
        mean = bent.mean(axis=1)
        return beta - mean @ to_beta.T, u - bent + (mean @ from_u)[:, None]

    def along(self, likelihood: Likelihood) -> Likelihood:
        """The likelihood as a function of theta without the bend."""
        bend = self.bend @ self.hierarchy.from_subject.T

        def straight(theta: Floats) -> tuple[Floats, Floats]:
            value, gradient = likelihood(theta + np.vecmat(self.scores.terms(theta), bend))
            return value, gradient + self.scores.gradient(theta, np.matvec(bend, gradient))

        return straight

    def stan_data(self) -> dict[str, Any]:
        to_beta, from_u = self._mean_bend()
        return {
            "scores": self.scores.centre.shape[1],
            "score_direction": self.scores.direction.transpose(2, 0, 1),
            "score_centre": self.scores.centre,
            "score_curvature": self.scores.curvature,
            "bend": self.bend.transpose(1, 0, 2),
            "bend_to_beta": to_beta,
            "bend_from_u": from_u,
        }

    def _mean_bend(self) -> tuple[Floats, Floats]:
        """What a mean effect adds to beta, and whether beta can stand in for it at all."""
        F, R = self.hierarchy.from_population, self.hierarchy.from_subject
        to_beta = np.linalg.pinv(F) @ R
        has_coefficient = np.isclose(F @ to_beta, R).all(axis=0)
        return to_beta * has_coefficient, np.diag(has_coefficient.astype(float))


def learn_ridge(
    hierarchy: GaussianPrior,
    beta: Floats,
    u: Floats,
    likelihood: Likelihood,
    span: Floats,
    is_firm: Bools,
) -> Ridge | None:
    """The ridge in draws of beta and u; None if they are too few.

    Each row of `span` is a combination of theta, the log of a parameter, that the ridge runs along.
    The first effects can bend, as many as `is_firm` has. One that is not firm has an sd that may be
    near zero, so it bends alike for all subjects.
    """
    theta = hierarchy.theta(beta, u)
    if not len(is_firm) or (scores := _scores(hierarchy, theta, span)) is None:
        return None
    terms = np.dstack([np.ones((*theta.shape[:2], 1)), scores.terms(theta)]).transpose(1, 0, 2)
    if len(theta) < DRAWS_PER_TERM * terms.shape[2]:
        return None

    # A Newton step takes each draw to the ridge's crest, which removes most of the noise.
    precision = hierarchy.precision(u.transpose(1, 2, 0) @ u.transpose(1, 0, 2) / len(u))
    gradient = likelihood(theta)[1] - u @ precision @ np.linalg.pinv(hierarchy.from_subject)
    theta, gradient = theta.transpose(1, 0, 2), gradient.transpose(1, 0, 2)
    solve = np.linalg.pinv(terms)
    residual = theta - terms @ (solve @ theta)
    crest = theta + gradient @ (residual.mT @ residual) / theta.shape[1]
    wanted = (solve @ crest)[:, 1:]
    wanted[:, : scores.centre.shape[1]] *= scores.curvature[..., None] > STRAIGHT  # else no bend

    # Only those effects can move, and whatever would move the scores is taken back along the ridge.
    loading = hierarchy.from_subject[:, : len(is_firm)]
    effects = np.linalg.pinv(loading)
    wanted = wanted @ effects.T
    wanted = np.where(is_firm, wanted, wanted.mean(axis=0))
    away = (theta - theta.mean(axis=1, keepdims=True)) @ effects.T * np.where(is_firm, 1, 0.1)
    moves_scores = loading.T @ scores.direction
    bend = np.zeros((*wanted.shape[:2], u.shape[2]))
    undone = wanted @ moves_scores @ np.linalg.pinv(away @ moves_scores) @ away
    bend[..., : len(is_firm)] = wanted - undone
    return Ridge(hierarchy, scores, bend)


def _scores(hierarchy: GaussianPrior, theta: Floats, span: Floats) -> Scores | None:
    """The parameters that all subjects share, unlogged, and the widest directions of the others."""
    is_shared = ~(span @ hierarchy.from_subject).any(axis=1)
    own, n_subjects = span[~is_shared], theta.shape[1]
    n_widest = max(min(MOST_SCORES - is_shared.sum(), len(own) - 1), 0)
    away = (theta - theta.mean(axis=0)).transpose(1, 0, 2) @ own.T
    widest = own.T @ np.linalg.eigh(away.mT @ away)[1][..., len(own) - n_widest :]
    direction = np.dstack([np.tile(span[is_shared].T, (n_subjects, 1, 1)), widest])
    x = np.vecmat(theta, direction)
    sd = x.std(axis=0)
    if not (sd.size and sd.min() > 0):
        return None
    curvature = np.where(np.arange(sd.shape[1]) < is_shared.sum(), sd, STRAIGHT)
    return Scores(direction / sd[:, None], x.mean(axis=0) / sd, curvature)
