"""Rough values for the exact decomposition, and the whitened posterior that they give."""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.pilot import GaussianPrior, Pilot, refit_pilot, run_pilot, subject_likelihood
from rtstan.engine.program import open_program
from rtstan.engine.sampling import Target, explore
from rtstan.engine.workers import Workers
from rtstan.models.decomposition.coordinates import completed, to_coordinates
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.likelihood import PROGRAM, Likelihood
from rtstan.models.decomposition.parameters import Parameters
from rtstan.models.decomposition.rows import Bins
from rtstan.models.shared.driver import WIDTHS
from rtstan.models.shared.groups import approximate_groups

ACCEPTANCE = 0.9  # at 0.8, a stray divergence often costs a restart


def find_pilot(
    structure: ExactStructure,
    sensorimotor_mean: float | None,
    options: Options,
    workers: Workers,
    rng: np.random.Generator,
) -> tuple[Pilot, Floats]:
    """The pilot, and rough draws of theta. The search may start from a given sensorimotor mean.

    Where the sensorimotor sd is barely identified, the curvature at a mode says little about that
    over the posterior. So a first pilot only serves two short chains, whose draws give the second.
    """
    parameters, trials = structure.parameters, structure.trials
    start = _start(parameters, sensorimotor_mean)
    hierarchy = _hierarchy(parameters, start)
    rows = structure.likelihood(trials, bins(parameters, start, WIDTHS[0]))
    with open_program(PROGRAM, rows.data | {"piloting": 1}) as program:
        likelihood = subject_likelihood(program)
        first = run_pilot(likelihood, hierarchy, start)
        short = Options(chains=2, progress=options.progress)
        draws = explore(whitened(parameters, first, rows), short, workers, rng)
        second = refit_pilot(likelihood, hierarchy, draws["beta"], draws["u"])
    return second, parameters.theta(draws)


def whitened(parameters: Parameters, pilot: Pilot, rows: Likelihood) -> Target:
    """The posterior, with a rough mean and sd for each of the program's parameters."""
    n = len(parameters.group)
    prior = np.linalg.inv(pilot.precision[:n, :n]).astype(float)
    group = parameters.group, pilot.u_covariance[:, :n, :n], prior
    sd_centre, sd_spread, (pairs,) = approximate_groups([group], parameters.sd_scale)
    spread = {
        "beta_raw": np.ones(len(pilot.beta)),
        "sd_raw": sd_spread,
        "correlation_raw": pairs,
        "z": np.ones(pilot.u.shape),
    }
    centre = {name: np.zeros(values.shape) for name, values in spread.items()}
    data = rows.data | pilot.stan_data() | {"sampling": 1}
    centre["sd_raw"] = sd_centre
    return Target(PROGRAM, data, centre, spread, parameters.name_draws, acceptance=ACCEPTANCE)


def bins(parameters: Parameters, theta: Floats, width: float) -> Bins:
    """Bins that are finest over each subject's leading edge and peak."""
    values = completed(parameters.from_theta(theta)["value"], parameters.family)
    decision, shape, sensorimotor, sd = values[parameters.trials.subject].T
    k = 1.5 * decision / shape
    mode = decision / (k + np.sqrt(1 + k**2))
    foot = decision / (1 + 3 * k + np.sqrt(3 * k * (3 * k + 2)))  # as at a normal's -3 sd
    if parameters.family == "exponential":  # whose own mode is at zero
        sensorimotor, sd = sensorimotor / 2, sd / 6
    return Bins(mode + sensorimotor, 1.5 * np.hypot(mode - foot, 3 * sd), width)


def _hierarchy(parameters: Parameters, start: Floats) -> GaussianPrior:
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

    return GaussianPrior(parameters.from_population, parameters.from_subject, mean, sd, precision)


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
