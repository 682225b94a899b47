"""Sampling with quadrature over trials and within rows, and checking that it changed nothing."""

from typing import Any

import numpy as np
import xarray as xr

from rtstan.engine.options import Options
from rtstan.engine.program import Data
from rtstan.engine.quadrature import TOLERANCE
from rtstan.engine.sampling import Target, sample
from rtstan.engine.workers import Workers
from rtstan.fit import thin
from rtstan.models.base import Result
from rtstan.models.shared.choosing import AIMS, CHOOSING_DRAWS, Binned, Choice, choose_quadrature
from rtstan.models.shared.likelihood import Likelihood, error_sd

CHECKED_DRAWS = 200


def sample_checked(
    exact: Likelihood,
    binned: Binned | None,
    target: Target,
    options: Options,
    workers: Workers,
    rng: np.random.Generator,
) -> Result:
    """Sample with the fewest points that match the exact likelihood at the posterior's own draws.

    The `target` may have a rough likelihood. The one to sample is chosen at its warm-up's draws.
    """
    aims = [*AIMS, 0.0] if options.quadrature else [0.0]
    chosen: list[Choice] = []
    record = []

    def final_data(warm_up: xr.Dataset) -> Data:
        draws = thin(warm_up, CHOOSING_DRAWS)
        if aims:
            chosen.append(choose_quadrature(exact, binned, draws, aims.pop(0)))
        else:
            chosen.append(Choice(exact.refined(draws).finer()))
        return chosen[-1].likelihood.data | {"sampling": 1}

    while True:
        is_last = not aims
        result = sample(target, options, workers, rng, final_data)
        draws, likelihood = thin(result.posterior, CHECKED_DRAWS), chosen[-1].likelihood
        reference = exact.refined(draws)
        evaluated = reference.evaluate(draws)
        truth = evaluated["log_likelihood"]
        found = truth if likelihood is reference else likelihood.evaluate(draws)["log_likelihood"]
        error = float(error_sd(found, truth))
        record.append({"width": chosen[-1].width, "rows": len(likelihood), "error_sd": error})
        if error <= TOLERANCE or is_last:
            break
        options.log(f"the quadrature's error had an sd of {error:.2g}: sampling with finer rows")
    run: dict[str, Any] = {"quadrature": record}
    if error > TOLERANCE:
        problem = f"the likelihood's numerical error has an sd of {error:.2g}"
        run |= {"converged": False, "problems": [*result.verdict.problems(), problem]}
    return Result(result, {"per_trial": exact.contaminant_table(evaluated)}, run)
