"""Sampling the cyclic race: starting values, the pilot, and the whitened posterior."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.pilot import Pilot, run_pilot, subject_likelihood
from rtstan.engine.program import Variables, open_program
from rtstan.engine.sampling import Target, sample
from rtstan.engine.workers import Workers
from rtstan.fit import thin
from rtstan.models.base import Result
from rtstan.models.cyclic import hierarchy
from rtstan.models.cyclic.design import CyclicDesign
from rtstan.models.cyclic.likelihood import PROGRAM, CyclicLikelihood
from rtstan.models.cyclic.parameters import CyclicParameters
from rtstan.models.cyclic.whitening import whitening

PROBABILITY_DRAWS = 200


def estimate(
    parameters: CyclicParameters, options: Options, workers: Workers, rng: np.random.Generator
) -> Result:
    options.tell("finding each subject's rough values")
    likelihood = CyclicLikelihood(parameters, parameters.trials)
    result = sample(posterior_target(parameters, likelihood), options, workers, rng)
    probability = np.zeros((len(parameters.trials), 2))
    if parameters.mixed:
        probability = likelihood.contaminant_probability(thin(result.posterior, PROBABILITY_DRAWS))
    per_trial = pd.DataFrame(np.clip(probability, 0, 1), columns=["p_fast", "p_slow"])
    return Result(result, {"per_trial": per_trial})


def posterior_target(parameters: CyclicParameters, likelihood: CyclicLikelihood) -> Target:
    """Run the pilot, and give the program its change of variables."""
    design = parameters.design
    with open_program(PROGRAM, likelihood.data | {"piloting": 1}) as program:
        prior = hierarchy.for_pilot(design, parameters.contaminants.n_free)
        by_subject = subject_likelihood(program)
        pilot = run_pilot(by_subject, prior, _start(parameters))
        data = likelihood.data | whitening(design, pilot, by_subject) | {"sampling": 1}
    return Target(PROGRAM, data, *_approximate_parameters(design, pilot), parameters.name_draws)


def _start(parameters: CyclicParameters) -> Floats:
    """A theta for each subject that gives about the right RTs, whatever the contaminants."""
    design, trials = parameters.design, parameters.trials
    quantiles = pd.Series(1000 * trials.rt).groupby(trials.subject).quantile([0.2, 0.5, 0.8])
    early, middle, late = quantiles.unstack().to_numpy().T
    variation = np.clip(np.log(late / early) / 1.7, 0.1, 1)  # whose square is 1 / nu
    log_nu = -2 * np.log(variation)
    theta = np.zeros((trials.n_subjects, design.n_columns))
    theta[:, :4] = log_nu[:, None] - [0, 0.6, 0, 0.6]
    theta[:, design.spline] = (log_nu + np.log(1.05 * middle))[:, None]
    if not parameters.mixed:
        return theta
    odds = parameters.concentration[1:] / parameters.concentration[0]
    lapse = np.tile(parameters.lapse_prior[:, 0], (len(theta), 1))
    return np.hstack([theta, np.sqrt(np.outer(parameters.share_trials, odds)), lapse])


def _approximate_parameters(design: CyclicDesign, pilot: Pilot) -> tuple[Variables, Variables]:
    """A rough posterior mean and sd for each of the program's parameters."""
    n, n_waves = len(pilot.u), len(design.waves)
    scales = hierarchy.rough_scales(
        design, pilot.u_covariance + pilot.u[..., None] * pilot.u[:, None]
    )
    terms = np.array([n / 2, 0, n * n_waves, n * design.n_splines, n])  # that inform each tau
    shape, rate = hierarchy.OWN_PRECISION
    spread = {
        "log_precision": (1 + terms / 2) ** -0.5,
        "subject_log_precision": np.full((n, 3), shape**-0.5),
        "rho_raw": np.ones(1),
        "population_z": np.ones(6 + n_waves),
        "subject_z": np.ones((n, 4)),
        "z": np.ones(pilot.u.shape),
    }
    root = np.sqrt(-np.log([scales["rho_phi"]]) * n * design.n_splines)
    centre = {name: np.zeros(values.shape) for name, values in spread.items()} | {
        "log_precision": -2 * np.log([scales[name] for name in hierarchy.SCALES]),
        "subject_log_precision": np.full((n, 3), np.log(shape / rate)),
        "rho_raw": root + np.log(-np.expm1(-root)),
    }
    return centre, spread
