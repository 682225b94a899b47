"""The joint prior of the population's coefficients (stan/functions/priors.stan)."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln

from rtstan.arrays import Floats, Ints
from rtstan.design import Prior, StudentT
from rtstan.design.exchangeable import tie_equal_priors
from rtstan.models.shared.constants import log_determinant, of_normals


class CoefficientPrior:
    """Each coefficient has its own stated prior, and two things join those of a term.

    The levels of a factor have the `correlation` that makes them exchangeable. And t priors are a
    multivariate t: normals that share one unknown scale, so that a term can be large as a whole.
    """

    def __init__(
        self, priors: Sequence[Prior], terms: Sequence[Hashable], correlation: Floats
    ) -> None:
        # A half-normal prior gives only its sd.
        self.mean, self.scale = np.array([(0, *prior.arguments)[-2:] for prior in priors]).T
        centred = self.mean == 0  # the first level is minus the sum of the others
        kinds = [prior if centred[k] else k for k, prior in enumerate(priors)]
        self._factor = np.linalg.cholesky(tie_equal_priors(correlation, kinds))
        self._unmix = np.linalg.inv(self._factor)
        shared = [
            (term, prior.df) if isinstance(prior, StudentT) else None
            for term, prior in zip(terms, priors, strict=True)
        ]
        t_terms = [each for each in dict.fromkeys(shared) if each]
        self._df = np.array([df for _, df in t_terms])
        in_term = [[each == term for each in shared] for term in t_terms]
        self._in_term = np.array(in_term, dtype=float).reshape(len(t_terms), len(priors))

    def stan_data(self) -> dict[str, Any]:
        return {
            "beta_prior_mean": self.mean,
            "beta_standardise": self._unmix / self.scale,
            "t_terms": len(self._df),
            "in_t_term": self._in_term,
            "t_df": self._df,
        }

    def log_constant(self) -> float:
        """What coefficients_log_prior leaves out."""
        df, size = self._df, self._in_term.sum(axis=1)
        of_t = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df / 2)
        return of_normals(self.scale) + log_determinant(self._unmix) + float(of_t.sum())

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        standard = rng.standard_normal((n, len(self.mean)))
        standard *= self._by_coefficient(
            np.sqrt(self._df / rng.chisquare(self._df, (n, len(self._df))))
        )
        return self.mean + self.scale * (standard @ self._factor.T)

    def term_log_density(self, at: Ints, values: Floats, width: float = 1) -> Floats:
        """That of rows of one term's coefficients, with its scales multiplied by `width`."""
        unmix = self._unmix[np.ix_(at, at)] / (width * self.scale[at])
        standard, in_term = (values - self.mean[at]) @ unmix.T, self._in_term[:, at] > 0
        total = stats.norm.logpdf(standard[:, ~in_term.any(axis=0)]).sum(axis=1)
        for df, own in zip(self._df, in_term, strict=True):
            if own.any():
                total += stats.multivariate_t(np.zeros(own.sum()), df=df).logpdf(standard[:, own])
        return total + np.linalg.slogdet(unmix)[1]

    def draw_precision(self, beta: Floats, rng: np.random.Generator) -> Floats:
        """For each draw of beta, its normal prior's precision given a draw of each t's scale."""
        unmix = self._unmix / self.scale
        squares = ((beta - self.mean) @ unmix.T) ** 2 @ self._in_term.T
        weight = rng.chisquare(self._df + self._in_term.sum(axis=1), squares.shape)
        return unmix.T * self._by_coefficient(weight / (self._df + squares))[:, None] @ unmix

    def precision(self, moments: Floats | None) -> Floats:
        """That of (beta - mean) / scale, given its expected outer product: the EM step for a t."""
        if moments is None:
            return self._unmix.T @ self._unmix
        squares = np.vecdot(self._unmix @ moments, self._unmix)
        weight = (self._df + self._in_term.sum(axis=1)) / (self._df + self._in_term @ squares)
        return self._unmix.T * self._by_coefficient(weight) @ self._unmix

    def _by_coefficient(self, of_terms: Floats) -> Floats:
        """Each coefficient's t term's value, and one for a normal coefficient."""
        return of_terms @ self._in_term + (1 - self._in_term.sum(axis=0))
