"""Sampling with quadrature over trials and within rows, and checking that it changed nothing."""

from collections.abc import Callable, Iterator
from typing import Any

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
ROW_TOLERANCES = (0.005, 0.002, 0.0007)  # for a row's integrals, times the bins' width squared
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
    fail at the pilot's `rough` draws are not tried; with no such draws, none is. Narrower bins come
    with finer integrals within rows, and the exact likelihood's are chosen anew at each check.
    """
    exact, record = likelihood_at(0), []
    exact = exact if rough is None else exact.refined(rough)
    for width, likelihood in _candidates(
        likelihood_at, exact, rough if options.quadrature else None
    ):
        result = sample(target_for(likelihood), options, workers, rng)
        draws = thin(result.posterior, CHECKED_DRAWS)
        reference = exact.refined(draws)
        evaluated = reference.evaluate(draws)
        truth = evaluated["log_likelihood"]
        error = 0 if likelihood is reference else _errors(likelihood, draws, truth)
        error_sd = float(np.std(error)) if np.isfinite(error).all() else np.inf
        record.append({"width": width, "rows": len(likelihood), "error_sd": error_sd})
        if error_sd <= TOLERANCE:
            break
        options.log(f"the quadrature's error had an sd of {error_sd:.2g}: sampling with finer rows")
    run: dict[str, Any] = {"quadrature": record}
    if error_sd > TOLERANCE:
        problem = f"the likelihood's numerical error has an sd of {error_sd:.2g}"
        run |= {"converged": False, "problems": [*result.verdict.problems(), problem]}
    return Result(result, {"per_trial": exact.contaminant_table(evaluated)}, run)


def _candidates(
    likelihood_at: Callable[[float], Likelihood], exact: Likelihood, rough: Draws | None
) -> Iterator[tuple[float, Likelihood]]:
    """The widths that are worth sampling with, and last the exact likelihood."""
    truth: Floats | None = None
    for width in WIDTHS:
        if rough is None:
            break
        binned = likelihood_at(width)
        for tolerance in ROW_TOLERANCES:
            likelihood = binned.refined(rough, tolerance * width**2)
            if is_too_long := len(likelihood) > 0.8 * len(exact):
                break
            truth = exact.evaluate(rough)["log_likelihood"] if truth is None else truth
            if is_close := _robust_sd(_errors(likelihood, rough, truth)) < ROUGH_TOLERANCE:
                yield width, likelihood
            if is_close or likelihood is binned:
                break
        if is_too_long:
            break
    yield 0, exact
    if (finer := exact.finer()) is not exact:
        yield 0, finer


def _robust_sd(error: Floats) -> float:
    """Robust, because a Gaussian draw may fall where the likelihood is all but zero."""
    error = error[np.isfinite(error)]
    return float(1.5 * np.median(np.abs(error - np.median(error)))) if len(error) else np.inf


def _errors(likelihood: Likelihood, draws: Draws, truth: Floats) -> Floats:
    with np.errstate(invalid="ignore"):  # where both are zero
        return likelihood.evaluate(draws)["log_likelihood"] - truth
