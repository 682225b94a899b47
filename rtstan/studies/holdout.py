"""Predictive coverage on trials that the fit has not seen."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from rtstan.arrays import Bools
from rtstan.checks.posterior import check_level
from rtstan.engine.options import Options
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.models.base import Model
from rtstan.studies.scores import prediction_scores
from rtstan.studies.study import Job, Validation, check_model, fit_all
from rtstan.trials import Trials

SHARE = 0.17


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Holdout(Validation):
    """`fit` is of the training trials, and `held_out` are the others."""

    held_out: Trials

    @property
    def fit(self) -> Fit:
        return self.fits["training"]


def holdout(
    model: Model, trials: Trials, share: float = SHARE, level: float = LEVEL, **options: Any
) -> Holdout:
    """Fit to all but a random `share` of each subject's trials, and predict those.

    Every stage of the fit sees only the training trials, and no trial is renumbered. The options
    are those of `fit`.
    """
    check_model(model, trials)
    check_level(level)
    settings = Options.of(**options)
    hidden = _hide(trials, share, np.random.default_rng([settings.seed, 2]))
    held_out = trials.take(hidden)
    fits = fit_all({"training": Job(model, trials.take(~hidden))}, settings)
    fit = fits["training"]
    replicates = {"training": fit.replicates(), "held out": fit.replicates(held_out)}
    summary, table = prediction_scores(replicates, level, "trials")
    return Holdout(
        description=f"{len(held_out):,} of {len(trials):,} trials were held out, with seed "
        f"{settings.seed}, and predicted from a fit to the rest.",
        summary=summary,
        table=table,
        fits=fits,
        held_out=held_out,
    )


def _hide(trials: Trials, share: float, rng: np.random.Generator) -> Bools:
    """A subject's first and last trials always stay, so that no trend has to be extrapolated."""
    if not isinstance(share, Real) or not 0 < share < 1:
        raise InputError(f"share is a proportion between 0 and 1, such as 0.17, not {share!r}.")
    hidden = np.zeros(len(trials), dtype=bool)
    for subject in range(trials.n_subjects):
        rows = np.flatnonzero(trials.subject == subject)
        inner = rows[np.argsort(trials.trial[rows], kind="stable")][1:-1]
        hidden[rng.permutation(inner)[: round(share * len(rows))]] = True
    if not hidden.any():
        raise InputError(f"A share of {share} holds out none of these trials. Give a larger one.")
    return hidden
