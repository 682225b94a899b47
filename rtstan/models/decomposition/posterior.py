"""Sampling the exact decomposition: starting values, the pilot, and the whitened posterior."""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.pilot import Hierarchy, Pilot, run_pilot, subject_likelihood
from rtstan.engine.program import Variables, open_program
from rtstan.engine.sampling import Sample, Target, sample
from rtstan.engine.workers import Workers
from rtstan.fit import thin
from rtstan.models.base import Result
from rtstan.models.decomposition.coordinates import completed, to_coordinates
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.likelihood import PROGRAM, Likelihood
from rtstan.models.decomposition.parameters import Parameters
from rtstan.models.decomposition.per_trial import per_trial_table
from rtstan.models.groups import approximate_groups
from rtstan.models.proof import WIDTHS, sample_with_proof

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
    pilot = _pilot(structure, _start(parameters, sensorimotor_mean))
    centre, spread = _approximate_parameters(parameters, pilot)

    def run(rows: Likelihood) -> Sample:
        data = rows.data | pilot.stan_data() | {"sampling": 1}
        target = Target(PROGRAM, data, centre, spread, parameters.name_draws)
        return sample(target, options, workers, rng)

    onset, exact = _onset(parameters, pilot.theta), structure.likelihood(trials)
    result, values, record = sample_with_proof(
        lambda width: structure.likelihood(trials, onset, width),
        exact,
        parameters.from_theta(pilot.draw_theta(ROUGH_DRAWS, rng)),
        run,
        options,
    )
    answered = np.isfinite(trials.rt)
    row = exact.layout.row[answered]
    p_outlier, times = np.zeros(len(trials)), np.full((len(trials), 2), np.nan)
    p_outlier[answered] = values["outlier_probability"][row]
    times[answered] = exact.expected_times(thin(result.posterior, EXPECTATION_DRAWS))[row]
    per_trial = per_trial_table(trials, p_outlier, times)
    return Result(result, {"per_trial": per_trial}, {"quadrature": record})


def _pilot(structure: ExactStructure, start: Floats) -> Pilot:
    parameters = structure.parameters
    rows = structure.likelihood(structure.trials, _onset(parameters, start), WIDTHS[2])
    with open_program(PROGRAM, rows.data | {"piloting": 1}) as program:
        return run_pilot(subject_likelihood(program), _hierarchy(parameters, start), start)


def _hierarchy(parameters: Parameters, start: Floats) -> Hierarchy:
    """The priors, with that of the central subject as independent Gaussians in the coordinates.

    The data fix the mean and spread of RT, so the ratio takes all of the sensorimotor mean's prior.
    """
    mean = start[:, : parameters.n_free].mean(axis=0)
    part = np.clip(np.exp(parameters.log_mean[2] - mean[0]), 0.1, 0.7)  # of the mean RT
    mean[1] = np.log(part / (1 - part))
    sd = np.array([1, parameters.log_sd[2] / (1 - part), 1, 2.5])[: parameters.n_free]
    shares = np.zeros((len(parameters.shares),) * 2)

    def precision(moments: Floats | None) -> Floats:
        n = len(parameters.group)
        own = None if moments is None else moments[:, :n, :n]
        return block_diag(
            np.linalg.inv(parameters.group.estimate(own, parameters.sd_scale)), shares
        )

    return Hierarchy(parameters.from_population, parameters.from_subject, mean, sd, precision)


def _start(parameters: Parameters, sensorimotor_mean: float | None) -> Floats:
    """A theta for each subject that gives about the right RTs, whatever the outliers."""
    trials = parameters.trials
    quantiles = pd.Series(trials.rt).groupby(trials.subject).quantile([0.16, 0.5, 0.84]).unstack()
    early, middle, late = quantiles.to_numpy().T
    mean_rt = (early + middle + late) / 3
    sd = np.maximum((late - early) / 2, 0.05 * middle)
    sensorimotor = np.maximum(early - 1.5 * sd, 0.4 * early)
    if parameters.family == "exponential":
        sensorimotor = 0.8 * sd
    if sensorimotor_mean is not None:
        sensorimotor = np.full(len(sd), sensorimotor_mean)
    sensorimotor = np.minimum(sensorimotor, 0.8 * mean_rt)
    decision = mean_rt - sensorimotor
    variance = sd**2 / (3 if parameters.family == "exponential" else 1)
    values = np.column_stack([decision, decision**3 / variance, sensorimotor, 0.02 + 0 * sd])
    shares = parameters.concentration[1:] / parameters.concentration.sum()
    return np.hstack(
        [
            to_coordinates(values[:, : parameters.n_free], parameters.family),
            np.sqrt(np.outer(parameters.share_trials, shares) / 2),
        ]
    )


def _onset(parameters: Parameters, theta: Floats) -> Floats:
    """For each trial, about where its subject's density rises from the outliers' level."""
    values = completed(parameters.from_theta(theta)["value"], parameters.family)
    decision, shape, sensorimotor, sd = values.T
    d = 4.5 * decision / shape
    earliest = decision / (1 + d + np.sqrt(d * (d + 2)))  # the density has fallen by exp(-3^2 / 2)
    return np.maximum(earliest + sensorimotor - sd, 0.01)[parameters.trials.subject]


def _approximate_parameters(parameters: Parameters, pilot: Pilot) -> tuple[Variables, Variables]:
    """A rough posterior mean and sd for each of the program's parameters."""
    n = len(parameters.group)
    group = parameters.group, pilot.u_covariance[:, :n, :n], np.linalg.inv(pilot.precision[:n, :n])
    sd_centre, sd_spread, (pairs,) = approximate_groups([group], parameters.sd_scale)
    spread = {
        "beta_raw": np.ones(len(pilot.beta)),
        "sd_raw": sd_spread,
        "correlation_raw": pairs,
        "z": np.ones(pilot.u.shape),
    }
    centre = {name: np.zeros(values.shape) for name, values in spread.items()}
    return centre | {"sd_raw": sd_centre}, spread
