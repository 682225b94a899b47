"""Sampling the race: starting values, the pilot, and the whitened posterior."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.pilot import Pilot, refit_pilot, run_pilot, subject_likelihood
from rtstan.engine.program import Variables, open_program
from rtstan.engine.sampling import Sample, Target, sample
from rtstan.engine.workers import Workers
from rtstan.models.base import Result
from rtstan.models.groups import Group, approximate_groups
from rtstan.models.proof import WIDTHS, sample_with_proof
from rtstan.models.race.cells import CellTable
from rtstan.models.race.items import ItemPilot, item_data, pilot_items
from rtstan.models.race.likelihood import PROGRAM, RaceLikelihood
from rtstan.models.race.mixture import LAPSE
from rtstan.models.race.parameters import RaceParameters

ROUGH_DRAWS = 24


def estimate(
    parameters: RaceParameters,
    table: CellTable,
    options: Options,
    workers: Workers,
    rng: np.random.Generator,
) -> Result:
    trials = parameters.trials
    options.tell("finding each subject's rough values")
    pilot, items = _pilot(parameters, table)
    w = items.w if items else np.zeros((0, len(parameters.hierarchy.second)))

    def run(rows: RaceLikelihood) -> Sample:
        return sample(_whitened(parameters, rows, pilot, items), options, workers, rng)

    onset = _nondecision(table, pilot.theta, w)
    exact = RaceLikelihood(parameters, trials, table)
    result, values, record = sample_with_proof(
        lambda width: RaceLikelihood(parameters, trials, table, onset, width),
        exact,
        parameters.from_full_theta(pilot.draw_theta(ROUGH_DRAWS, rng), pilot.beta, w),
        run,
        options,
    )
    probability = values["contaminant_probability"][exact.layout.row]
    per_trial = pd.DataFrame(np.clip(probability, 0, 1), columns=["p_fast", "p_slow"])
    return Result(result, {"per_trial": per_trial}, {"quadrature": record})


def _whitened(
    parameters: RaceParameters, rows: RaceLikelihood, pilot: Pilot, items: ItemPilot | None
) -> Target:
    def refit(draws: Variables) -> Target:
        with open_program(PROGRAM, rows.data | {"piloting": 1}) as program:
            likelihood = subject_likelihood(program, {"pilot_w": draws["w"]} if items else {})
            better = refit_pilot(likelihood, pilot.hierarchy, draws["beta"], draws["u"])
            better_items = items and pilot_items(program, parameters, better.theta)
        return _whitened(parameters, rows, better, better_items)

    data = rows.data | pilot.stan_data() | (item_data(items, parameters) if items else {})
    centre, spread = _approximate_parameters(parameters, pilot, items)
    return Target(
        PROGRAM,
        data | {"sampling": 1},
        centre,
        spread,
        parameters.name_draws,
        refit,
    )


def _pilot(parameters: RaceParameters, table: CellTable) -> tuple[Pilot, ItemPilot | None]:
    hierarchy = parameters.hierarchy
    start = _start(parameters)
    w = np.zeros((hierarchy.n_items, len(hierarchy.second)))
    rows = RaceLikelihood(
        parameters, parameters.trials, table, _nondecision(table, start, w), WIDTHS[1]
    )
    with open_program(PROGRAM, rows.data | {"piloting": 1}) as program:
        held = {"pilot_w": w} if w.size else {}
        pilot = run_pilot(subject_likelihood(program, held), hierarchy.for_pilot(), start)
        items = None
        for _ in range(2 if w.size else 0):
            items = pilot_items(program, parameters, pilot.theta)
            likelihood = subject_likelihood(program, {"pilot_w": items.w})
            pilot = run_pilot(likelihood, hierarchy.for_pilot(), pilot.theta)
    return pilot, items


def _nondecision(table: CellTable, theta: Floats, w: Floats) -> Floats:
    return np.exp(table.matrix @ np.r_[theta.T.ravel(), w.T.ravel()])[table.nondecision]


def _start(parameters: RaceParameters) -> Floats:
    """A theta for each subject that gives about the right RTs, whatever the contaminants."""
    trials, design, contaminants = parameters.trials, parameters.design, parameters.contaminants
    rt = pd.Series(trials.rt)
    plausible = rt.where(rt > min(0.2, rt.quantile(0.5)))  # guesses may be half of all trials
    quantiles = plausible.groupby(trials.subject).quantile([0.05, 0.5, 0.8]).unstack()
    early, middle, late = quantiles.fillna(quantiles.median()).fillna(0.5).to_numpy().T
    nondecision = 0.7 * early
    if not contaminants.mixture.fast:
        nondecision = np.fmin(nondecision, 0.7 * rt.groupby(trials.subject).min().to_numpy())
    mean = 1.1 * middle - nondecision
    rate = np.sqrt(mean) / np.maximum(late - middle, 0.15 * mean)
    wanted = {"rate": rate, "threshold": rate * mean, "nondecision": nondecision}

    theta = np.zeros((trials.n_subjects, len(parameters.hierarchy.from_population)))
    for name, cells in design.cells(trials).items():
        ones = np.linalg.lstsq(cells.matrix.T @ cells.matrix, cells.matrix.sum(axis=0))[0]
        theta[:, design.columns[name]] = np.log(wanted[name])[:, None] * ones
    coefficients = design.coefficients
    for k in np.flatnonzero(coefficients["match_effect"] & (coefficients["parameter"] == "rate")):
        theta[:, : design.n_columns] += 0.5 * design.population[:, k]
    first = theta.shape[1] - contaminants.n_free
    shares = parameters.concentration[1:] / parameters.concentration.sum()
    theta[:, first : first + len(shares)] = np.sqrt(np.outer(parameters.share_trials, shares) / 2)
    if contaminants.learns_lapses:
        theta[:, -2:] = [parameters.priors[name].arguments[0] for name in LAPSE]
    return theta


def _approximate_parameters(
    parameters: RaceParameters, pilot: Pilot, items: ItemPilot | None
) -> tuple[Variables, Variables]:
    """A rough posterior mean and sd for each of the program's parameters."""
    hierarchy = parameters.hierarchy
    own, sessions = hierarchy.split(pilot.u_covariance)
    own_precision, session_precision = hierarchy.split(pilot.precision[None])
    if items:
        second = items.w_covariance, items.covariance
    else:
        second = (
            sessions,
            np.linalg.inv(session_precision.mean(axis=0)) if len(sessions) else np.eye(0),
        )
    groups: list[tuple[Group, Floats, Floats]] = [
        (hierarchy.own, own, np.linalg.inv(own_precision[0])),
        (hierarchy.second, *second),
    ]
    sd_centre, sd_spread, pairs = approximate_groups(groups, hierarchy.sd_scale)
    spread = {
        "beta_raw": np.ones(len(pilot.beta)),
        "sd_raw": sd_spread,
        "subject_correlation_raw": pairs[0],
        "second_correlation_raw": pairs[1],
        "z": np.ones(pilot.u.shape),
        "item_z": np.ones(items.w.size if items else 0),
    }
    centre = {name: np.zeros(values.shape) for name, values in spread.items()}
    return centre | {"sd_raw": sd_centre}, spread
