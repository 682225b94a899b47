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


@dataclass(frozen=True)
class Ridge:
    """For each subject, scores `theta @ direction - centre`, and a `bend` for each pair of them.

    The bend is in the subject's effects u. Its mean over subjects is moved from u to beta, so that
    a ridge which all the subjects follow together is straightened too.
    """

    hierarchy: GaussianPrior
    direction: Floats  # subjects by columns of theta by scores
    centre: Floats  # subjects by scores
    bend: Floats  # subjects by pairs by effects

    def straightened(self, beta: Floats, u: Floats) -> tuple[Floats, Floats]:
        """Draws of beta and u, without the bend."""
        bent = np.vecmat(_products(self._scores(self.hierarchy.theta(beta, u))), self.bend)
        to_beta, from_u = self._mean_bend()
        mean = bent.mean(axis=1)
        return beta - mean @ to_beta.T, u - bent + (mean @ from_u)[:, None]

    def along(self, likelihood: Likelihood) -> Likelihood:
        """The likelihood as a function of theta without the bend."""
        bend = self.bend @ self.hierarchy.from_subject.T
        n = self.centre.shape[1]
        first, second = np.eye(n)[np.array(np.triu_indices(n))]

        def straight(theta: Floats) -> tuple[Floats, Floats]:
            scores = self._scores(theta)
            value, gradient = likelihood(theta + np.vecmat(_products(scores), bend))
            pull = np.matvec(bend, gradient)
            by_score = (pull * (scores @ second.T)) @ first + (pull * (scores @ first.T)) @ second
            return value, gradient + np.matvec(self.direction, by_score)

        return straight

    def stan_data(self) -> dict[str, Any]:
        to_beta, from_u = self._mean_bend()
        return {
            "scores": self.centre.shape[1],
            "score_direction": self.direction.transpose(2, 0, 1),
            "score_centre": self.centre,
            "bend": self.bend.transpose(1, 0, 2),
            "bend_to_beta": to_beta,
            "bend_from_u": from_u,
        }

    def _scores(self, theta: Floats) -> Floats:
        return np.vecmat(theta, self.direction) - self.centre

    def _mean_bend(self) -> tuple[Floats, Floats]:
        """What a mean effect adds to beta, and whether beta can stand in for it at all."""
        F, R = self.hierarchy.from_population, self.hierarchy.from_subject
        to_beta = np.linalg.pinv(F) @ R
        has_coefficient = np.isclose(F @ to_beta, R).all(axis=0)
        return to_beta * has_coefficient, np.diag(has_coefficient.astype(float))


def learn_ridge(
    hierarchy: GaussianPrior, theta: Floats, gradient: Floats, span: Floats, movable: Bools
) -> Ridge | None:
    """The ridge in draws of theta, given the likelihood's gradients there; None if they are few.

    The scores are the widest directions among the combinations of theta that are rows of `span`.
    Only the `movable` effects bend: one whose sd may be near zero is held by its prior.
    """
    theta, gradient = theta.transpose(1, 0, 2), gradient.transpose(1, 0, 2)
    n_scores = min(MOST_SCORES, len(span) - 1)
    loading = hierarchy.from_subject[:, movable]
    if n_scores < 1 or not movable.any():
        return None
    mean = theta.mean(axis=1, keepdims=True)
    away = theta - mean
    variances, axes = np.linalg.eigh((away @ span.T).mT @ (away @ span.T) / theta.shape[1])
    if not (variances[:, -n_scores:] > 0).all():
        return None
    direction = span.T @ axes[..., -n_scores:] / np.sqrt(variances[:, None, -n_scores:])
    scores = away @ direction
    terms = np.dstack([np.ones((*scores.shape[:2], 1)), scores, _products(scores)])
    if terms.shape[1] < DRAWS_PER_TERM * terms.shape[2]:
        return None

    # A Newton step takes each draw to the ridge's crest, which removes most of the noise.
    solve = np.linalg.pinv(terms)
    residual = away - terms @ (solve @ away)
    crest = away + gradient @ (residual.mT @ residual) / theta.shape[1]
    wanted = (solve @ crest)[:, 1 + n_scores :]

    # The nearest bend, in posterior sds, that moves only those effects and leaves the scores alone.
    effects = np.linalg.pinv(loading)
    scale = (residual @ effects.T).std(axis=1, keepdims=True) + 1e-12
    moves_scores = scale.mT * (loading.T @ direction)
    scaled = wanted @ effects.T / scale
    bend = np.zeros((*wanted.shape[:2], len(movable)))
    bend[..., movable] = scale * (scaled - scaled @ moves_scores @ np.linalg.pinv(moves_scores))
    return Ridge(hierarchy, direction, (mean @ direction)[:, 0], bend)


def _products(scores: Floats) -> Floats:
    """Of each pair of scores, less its mean over the draws that set their scale."""
    first, second = np.triu_indices(scores.shape[-1])
    return scores[..., first] * scores[..., second] - (first == second)
