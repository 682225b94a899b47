"""Sampling the exact decomposition, and what it says of each trial."""

import numpy as np

from rtstan.engine.options import Options
from rtstan.engine.sampling import sample
from rtstan.engine.workers import Workers
from rtstan.fit import thin
from rtstan.models.base import Result
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.per_trial import per_trial_table
from rtstan.models.decomposition.pilot import bins, find_pilot, whitened
from rtstan.models.shared.driver import sample_checked as sample_with_proof

ROUGH_DRAWS = 24
EXPECTATION_DRAWS = 100


def estimate(
    structure: ExactStructure,
    sensorimotor_mean: float | None,
    options: Options,
    workers: Workers,
    rng: np.random.Generator,
) -> Result:
    """The search for rough values starts from `sensorimotor_mean`, in seconds, if it is given."""
    trials, parameters = structure.trials, structure.parameters
    options.tell("finding each subject's rough values")
    pilot, theta = find_pilot(structure, sensorimotor_mean, options, workers, rng)
    exact = structure.likelihood(trials)
    result, values, record = sample_with_proof(
        lambda width: structure.likelihood(trials, bins(parameters, theta.mean(axis=0), width)),
        exact,
        parameters.from_theta(theta[:: len(theta) // ROUGH_DRAWS]),
        lambda rows: sample(whitened(parameters, pilot, rows), options, workers, rng),
        options,
    )
    answered = np.isfinite(trials.rt)
    row = exact.layout.row[answered]
    p_outlier, times = np.zeros(len(trials)), np.full((len(trials), 2), np.nan)
    p_outlier[answered] = values["outlier_probability"][row]
    times[answered] = exact.expected_times(thin(result.posterior, EXPECTATION_DRAWS))[row]
    per_trial = per_trial_table(trials, p_outlier, times)
    return Result(result, {"per_trial": per_trial}, {"quadrature": record})
