"""A race beside a descriptive model: an additive regression of log RT on the same predictors."""

from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.posterior import check_level
from rtstan.checks.replicates import Replicates
from rtstan.design.grouping import running_codes
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.models.cyclic.structure import CyclicStructure
from rtstan.structure import Outcomes
from rtstan.studies.scores import expected_log_rt, prediction_scores
from rtstan.studies.study import Validation, staged_model
from rtstan.trials import Trials

RANK_TOLERANCE = 1e-9  # a singular value below this share of the largest counts as zero


def descriptive_comparison(
    fit: Fit, trials: Trials | None = None, level: float = LEVEL
) -> Validation:
    """Score the fit's predictions of RT, and those of a normal linear model of log RT.

    That model is fitted to each subject's fitted trials, with flat priors, on every column of the
    race's design: for `CyclicRace` the harmonics, the spline and the factor. Both predict `trials`,
    which are best held-out ones; by default they are the fitted ones, which favours the regression.
    `agreement` is the correlation of the two models' expected log RTs within a subject.
    """
    staged_model(fit)
    check_level(level)
    race = fit.replicates(trials)
    rng = np.random.default_rng([fit.run["seed"], 4])
    rt = _additive_replicates(fit, race.trials, len(race), rng)
    both = {
        "race": race,
        "additive": Replicates(race.trials, Outcomes(rt, race.simulated.response), False),
    }

    expected = pd.DataFrame({name: expected_log_rt(each) for name, each in both.items()})
    agreement = expected.groupby(race.trials.subject).corr()["race"].xs("additive", level=1)
    summary, table = prediction_scores(both, level, "model")
    return Validation(
        description=f"The race and an additive model of log RT, predicting {len(race.trials):,} "
        f"{'fitted' if race.trials is fit.trials else 'given'} trials. Widths and errors are of "
        "log RT; a lower interval score is better.",
        summary=summary,
        table=table.assign(agreement=np.tile(agreement, len(both))),
        fits={"race": fit},
    )


def _additive_replicates(fit: Fit, new: Trials, n: int, rng: np.random.Generator) -> Floats:
    """Draws of the new trials' RTs from each subject's regression, in its posterior predictive."""
    old = fit.trials
    old_design, new_design = _regressors(fit.structure, old), _regressors(fit.structure, new)
    rt = np.empty((n, len(new)))
    for place, code in enumerate(running_codes(new.subjects, old.subjects)):
        fitted, predicted = (old.subject == code) & ~np.isnan(old.rt), new.subject == place
        u, values, vt = np.linalg.svd(old_design[fitted], full_matrices=False)
        rank = (values > RANK_TOLERANCE * values.max(initial=0)).sum()
        if fitted.sum() <= rank:
            raise InputError(
                f"Subject {new.subjects[place]!r} has {fitted.sum()} fitted RTs: too few for a "
                "regression of their own. Leave them out of the trials to predict."
            )
        y, u = np.log(old.rt[fitted]), u[:, :rank]
        sd = np.linalg.norm(y - u @ (y @ u)) / np.sqrt(rng.chisquare(len(y) - rank, (n, 1)))
        coefficients = (y @ u + sd * rng.standard_normal((n, rank))) / values[:rank] @ vt[:rank]
        noise = sd * rng.standard_normal((n, predicted.sum()))
        rt[:, predicted] = np.exp(coefficients @ new_design[predicted].T + noise)
    return rt


def _regressors(structure: Any, trials: Trials) -> Floats:
    """The race's design for these trials. Where a response is right, that of its accumulator."""
    if isinstance(structure, CyclicStructure):
        design = structure.design
        rates = design.rate_rows(trials.trial, design.level(trials))[0]
        return np.hstack([rates, design.basis(trials.trial)])
    blocks = []
    for cells in structure.design.cells(trials).values():
        index = cells.index
        if trials.correct_response is not None and index.shape[1] > 1:
            index = np.take_along_axis(index, trials.correct_response[:, None], axis=1)
        blocks.append(cells.matrix[index].reshape(len(trials), -1))
    return np.hstack(blocks)
