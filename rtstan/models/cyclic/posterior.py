"""Sampling the cyclic race: starting values, the pilot, and the whitened posterior."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.pilot import Pilot, run_pilot, subject_likelihood
from rtstan.engine.program import Variables
from rtstan.engine.sampling import Target
from rtstan.engine.workers import Workers
from rtstan.models.base import Result
from rtstan.models.cyclic import hierarchy
from rtstan.models.cyclic.design import CyclicDesign, check_spread
from rtstan.models.cyclic.structure import CyclicStructure
from rtstan.models.cyclic.whitening import whitening
from rtstan.models.shared.driver import sample_checked
from rtstan.models.shared.likelihood import Likelihood
from rtstan.models.shared.softplus import inverse_softplus


def estimate(
    structure: CyclicStructure, options: Options, workers: Workers, rng: np.random.Generator
) -> Result:
    check_spread(structure.trials)
    options.tell("finding each subject's rough values")
    exact = structure.likelihood(structure.trials)
    return sample_checked(exact, None, whitened_target(structure, exact), options, workers, rng)


def whitened_target(structure: CyclicStructure, likelihood: Likelihood) -> Target:
    """Run the pilot, and give the program its change of variables."""
    design = structure.design
    prior = hierarchy.for_pilot(design, structure.contaminants.n_free)
    with likelihood.piloting() as program:
        by_subject = subject_likelihood(program)
        pilot = run_pilot(by_subject, prior, _start(structure))
        change_of_variables = whitening(design, pilot, by_subject)
    return Target(
        likelihood.program,
        likelihood.data | {"sampling": 1},
        *_approximate_parameters(design, pilot),
        structure.name_draws,
        whitening=change_of_variables,
    )


def _start(structure: CyclicStructure) -> Floats:
    """A theta for each subject that gives about the right RTs, whatever the contaminants."""
    design, trials = structure.design, structure.trials
    quantiles = pd.Series(1000 * trials.rt).groupby(trials.subject).quantile([0.2, 0.5, 0.8])
    wide = quantiles.unstack()
    early, middle, late = wide.fillna(wide.median()).fillna(500).to_numpy().T  # if none responded
    variation = np.clip(np.log(late / early) / 1.7, 0.1, 1)  # sd / mean, which is 1 / sqrt(nu)
    log_nu = -2 * np.log(variation)
    theta = np.zeros((trials.n_subjects, design.n_columns))
    theta[:, :4] = log_nu[:, None] - [0, 0.6, 0, 0.6]
    theta[:, design.spline] = (log_nu + np.log(1.05 * middle))[:, None]
    return np.hstack([theta, structure.contaminants.start()])


def _approximate_parameters(design: CyclicDesign, pilot: Pilot) -> tuple[Variables, Variables]:
    """A rough posterior mean and sd for each of the program's parameters."""
    n, n_waves = len(pilot.u), len(design.waves)
    scales = hierarchy.rough_scales(
        design, pilot.u_covariance + pilot.u[..., None] * pilot.u[:, None]
    )
    terms = np.array([n / 2, 0, n * n_waves, n * design.n_splines, n])  # that inform each tau
    shape, rate = hierarchy.SUBJECT_PRECISION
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
        "rho_raw": inverse_softplus(root),
    }
    return centre, spread
