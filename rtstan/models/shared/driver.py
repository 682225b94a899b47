"""Sampling with quadrature over trials, and checking on each fit that it changed nothing."""

from collections.abc import Callable, Iterator

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.sampling import Target, sample
from rtstan.engine.workers import Workers
from rtstan.fit import thin
from rtstan.models.base import Result
from rtstan.models.shared.likelihood import Likelihood
from rtstan.structure import Draws

WIDTHS = (1.1, 0.9, 0.7, 0.5, 0.25)  # of the bins, coarsest first
TOLERANCE = 0.05  # for the sd, over draws, of the error in the total log likelihood
ROUGH_TOLERANCE = 0.03  # the same at the pilot's draws, which are few
CHECKED_DRAWS = 200


def sample_checked(
    likelihood_at: Callable[[float], Likelihood],
    rough: Draws | None,
    target_for: Callable[[Likelihood], Target],
    options: Options,
    workers: Workers,
    rng: np.random.Generator,
) -> Result:
    """Sample with the fewest rows that match the exact likelihood at the posterior's own draws.

    `likelihood_at` takes a width of bin, and zero for the exact likelihood. Widths that already
    fail at the pilot's `rough` draws are not tried; with no such draws, none is.
    """
    exact, record = likelihood_at(0), []
    for width, likelihood in _candidates(
        likelihood_at, exact, rough if options.quadrature else None
    ):
        result = sample(target_for(likelihood), options, workers, rng)
        draws = thin(result.posterior, CHECKED_DRAWS)
        evaluated = exact.evaluate(draws)
        error = _errors(likelihood, draws, evaluated["log_likelihood"]) if width else 0
        error_sd = float(np.std(error)) if np.isfinite(error).all() else np.inf
        record.append({"width": width, "rows": len(likelihood), "error_sd": error_sd})
        if error_sd <= TOLERANCE:
            break
        options.tell(
            f"the quadrature's error had an sd of {error_sd:.2g}: sampling with finer rows"
        )
    return Result(result, {"per_trial": exact.contaminant_table(evaluated)}, {"quadrature": record})


def _candidates(
    likelihood_at: Callable[[float], Likelihood], exact: Likelihood, rough: Draws | None
) -> Iterator[tuple[float, Likelihood]]:
    """The widths that are worth sampling with, and last the exact likelihood."""
    truth: Floats | None = None
    for width in WIDTHS:
        if rough is None or len(likelihood := likelihood_at(width)) > 0.8 * len(exact):
            break
        truth = exact.evaluate(rough)["log_likelihood"] if truth is None else truth
        # A robust sd, because a Gaussian draw may fall where the likelihood is all but zero.
        error = _errors(likelihood, rough, truth)
        error = error[np.isfinite(error)]
        if len(error) and 1.5 * np.median(np.abs(error - np.median(error))) < ROUGH_TOLERANCE:
            yield width, likelihood
    yield 0, exact


def _errors(likelihood: Likelihood, draws: Draws, truth: Floats) -> Floats:
    with np.errstate(invalid="ignore"):  # where both are zero
        return likelihood.evaluate(draws)["log_likelihood"] - truth
