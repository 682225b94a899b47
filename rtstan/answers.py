"""What a fit says about a study's question: estimates, effects and individual differences."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pandas as pd

from rtstan.checks import individuals, posterior
from rtstan.checks.contrasts import contrast
from rtstan.checks.effects import Effect, as_table, find_effects
from rtstan.checks.estimates import estimates, evaluate
from rtstan.checks.groups import By
from rtstan.checks.selection import At, Between, as_pairs, as_values, where
from rtstan.checks.slopes import slopes
from rtstan.checks.subject_values import Measure
from rtstan.structure import Draws, Structure

LEVEL = 0.9


class Answers(ABC):
    """The methods of `Fit` that work on its parameters' draws. They share these arguments.

    at, average
        Values to hold predictors at, and predictors to average over with equal weights (True for
        all). A covariate takes any value in the data's range.
    subjects
        Whether to have each subject's rows as well as the population's.
    draws
        True gives a row for each `draw`, with its `value`, in place of the summaries.
    """

    @property
    @abstractmethod
    def structure(self) -> Structure: ...

    @property
    @abstractmethod
    def prior_saw_data(self) -> bool: ...

    @abstractmethod
    def draws(self, n: int | None = None) -> Draws: ...

    @abstractmethod
    def _warn_unless_converged(self) -> None: ...

    @abstractmethod
    def _rng(self, seed: int | None) -> np.random.Generator: ...

    @cached_property
    def term_effects(self) -> list[Effect]:
        """What `effects`, the printout and the report are made from."""
        return find_effects(self.structure, self.draws(), self.prior_saw_data)

    def effects(self, level: float = LEVEL) -> pd.DataFrame:
        """A row for each term of each formula: its size, its Bayes factor, and a `sentence`.

        `mean`, `lower` and `upper` are of the `contrast` that is named, on the link scale. `bf10`
        is the evidence for the term, or a lower bound on it where `bf10_is_bound`. `bf10_error` is
        its Monte Carlo error as a share of it; `bf10_half_width` and `bf10_double_width` are with
        the term's prior half and twice as wide. Where there is none, `note` says why.
        """
        self._warn_unless_converged()
        return as_table(self.term_effects, level)

    def estimates(
        self,
        level: float = LEVEL,
        *,
        at: At = None,
        average: By | bool = None,
        subjects: bool = True,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The parameters on their natural scales, for the population and for each subject.

        `at` holds predictors at values, and a covariate at any in the data's range. `average`
        names predictors to average over. `draws=True` gives a row for each draw. Otherwise a
        parameter that was fixed has one row, and a column `fixed` marks it.
        """
        self._warn_unless_converged()
        table = estimates(self.structure, self.draws(), at, average, subjects).table(level, draws)
        return table if draws else posterior.with_fixed(table, self.structure)

    def contrast(
        self,
        parameter: str,
        between: Between,
        *,
        at: At = None,
        average: By | bool = None,
        subjects: bool = False,
        level: float = LEVEL,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The difference and the ratio of a parameter between conditions or groups.

        A parameter with an identity link may have either sign, and so has no ratio.

        Parameters
        ----------
        between
            `{"predictor": (a, b)}` for a - b and a / b, or a predictor's name for every pair of
            its levels. Two predictors give a difference of differences and a ratio of ratios.
        at, average
            Values to hold other predictors at, and predictors to average over with equal weights
            (True for all). Any predictor that is left has a row for each of its values. Here and
            in `between`, a covariate takes any value in the data's range.
        subjects
            Whether to give each subject's effect as well as the population's.
        draws
            True gives a row for each draw, in place of the summaries.
        """
        self._warn_unless_converged()
        structure, named = self.structure, as_values(at) | as_pairs(between)
        grid = where(structure, str(parameter), named, subjects=subjects)
        natural, known = evaluate(structure, self.draws(), parameter, grid), structure.parameters
        return contrast(natural, parameter, between, at, average, subjects, level, known, draws)

    def slope(
        self,
        parameter: str,
        covariate: str,
        *,
        at: At = None,
        average: By | bool = None,
        subjects: bool = False,
        scale: str = "natural",
        level: float = LEVEL,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The change in a parameter for each unit of a covariate, in each condition.

        It is taken with the covariates at their means, unless `at` or `average` names them.
        `scale="link"` gives it on the scale of the formula. The rest are as for `contrast`.
        """
        self._warn_unless_converged()
        arguments = parameter, covariate, at, average, subjects, scale
        return slopes(self.structure, self.draws(), *arguments).table(level, draws)

    def reliability(
        self,
        parameter: str,
        between: Between | None = None,
        *,
        contrast: Between | None = None,
        at: At = None,
        average: By | bool = None,
        sample: bool = False,
        level: float = LEVEL,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The correlation of subjects' true values between two occasions, on the link scale.

        Parameters
        ----------
        between
            The predictor of occasions, such as "session", or `{"session": (a, b)}`. Without it:
            the share of the variance in subjects' true values that their estimates capture.
        contrast
            To take each subject's contrast, written as `between` is for `Fit.contrast`.
        sample
            True gives the correlation among these subjects, and not that in their population.
        """
        self._warn_unless_converged()
        arguments = Measure(parameter, contrast, at, average), between, sample, self._rng(None)
        return individuals.reliability(self.structure, self.draws(), *arguments).table(level, draws)

    def correlation(
        self,
        parameter: str,
        other: individuals.Other,
        *,
        contrast: Between | None = None,
        at: At = None,
        average: By | bool = None,
        sample: bool = False,
        level: float = LEVEL,
        draws: bool = False,
    ) -> pd.DataFrame:
        """The correlation of subjects' true values, on the link scale, with another measure.

        It is not attenuated by the noise in their estimates. `other` is a column with one number
        for each subject, a Series of scores by subject, another parameter, or a dict of another
        `parameter` with its own `contrast`, `at` and `average`. The rest are as for `reliability`.
        """
        self._warn_unless_converged()
        terms = [effect.term for effect in self.term_effects]
        arguments = terms, Measure(parameter, contrast, at, average), other, sample, self._rng(None)
        return individuals.correlation(self.structure, self.draws(), *arguments).table(level, draws)
