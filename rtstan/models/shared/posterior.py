"""Sampling a hierarchical model: starting values, the pilot, and the whitened posterior."""

from dataclasses import dataclass

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.pilot import Pilot, refit_pilot, run_pilot, subject_likelihood
from rtstan.engine.program import Variables
from rtstan.engine.sampling import Target, explore
from rtstan.engine.workers import Workers
from rtstan.models.base import Result
from rtstan.models.shared.driver import WIDTHS, sample_checked
from rtstan.models.shared.groups import Group, approximate_groups
from rtstan.models.shared.items import ItemPilot, item_data, pilot_items
from rtstan.models.shared.likelihood import Likelihood
from rtstan.models.shared.structure import HierarchicalStructure

ROUGH_DRAWS = 24


@dataclass(frozen=True)
class Pilots:
    """The rough posterior of the subjects, and of the crossed items if there are any."""

    subjects: Pilot
    items: ItemPilot | None


def estimate(
    structure: HierarchicalStructure, options: Options, workers: Workers, rng: np.random.Generator
) -> Result:
    options.tell("finding each subject's rough values")
    start = starting_theta(structure)
    w = np.zeros((structure.hierarchy.n_items, len(structure.hierarchy.second)))
    coarse = _likelihood(structure, start, w, WIDTHS[0 if structure.explores else 1])
    pilots = _pilot(structure, coarse, start, w)
    if structure.explores:
        short = Options(chains=2, progress=options.progress)
        draws = explore(_whitened(structure, coarse, pilots), short, workers, rng)
        pilots = _refitted(structure, coarse, pilots, draws)
        theta = structure.hierarchy.theta(draws["beta"], draws["u"])
        theta = theta[:: len(theta) // ROUGH_DRAWS]
    else:
        theta = pilots.subjects.draw_theta(ROUGH_DRAWS, rng)

    w = pilots.items.w if pilots.items else w
    rough = structure.from_theta(theta) | {
        "beta": np.tile(structure.hierarchy.reported_beta(pilots.subjects.beta), (len(theta), 1)),
        "w": np.tile(w, (len(theta), 1, 1)),
    }
    return sample_checked(
        lambda width: _likelihood(structure, pilots.subjects.theta, w, width),
        rough,
        lambda likelihood: _whitened(structure, likelihood, pilots),
        options,
        workers,
        rng,
    )


def starting_theta(structure: HierarchicalStructure) -> Floats:
    """A theta for each subject: their rough values, with half the expected effect of `match`."""
    design, wanted = structure.design, structure.start()
    theta = np.zeros((structure.trials.n_subjects, design.n_columns))
    for name, cells in design.cells(structure.trials).items():
        parameter = design.parameters[name]
        constant = np.linalg.lstsq(cells.matrix.T @ cells.matrix, cells.matrix.sum(axis=0))[0]
        theta[:, design.columns[name]] = parameter.link.forward(wanted[name])[:, None] * constant
        is_match = design.coefficients["match_effect"] & (design.coefficients["parameter"] == name)
        if parameter.match:
            theta += parameter.match[0] / 2 * design.population @ is_match.to_numpy()
    return np.hstack([structure.hierarchy.from_link_scale(theta), structure.contaminants.start()])


def _likelihood(
    structure: HierarchicalStructure, theta: Floats, w: Floats, width: float
) -> Likelihood:
    """With bins placed for these rough values; exact if their width is zero."""
    values = structure.table.values(structure.hierarchy.to_link_scale(theta)[None], w[None])[0]
    bins = structure.bins(values, width) if width else None
    return structure.likelihood(structure.trials, bins)


def _pilot(
    structure: HierarchicalStructure, likelihood: Likelihood, start: Floats, w: Floats
) -> Pilots:
    prior = structure.pilot_prior(start)
    with likelihood.piloting() as program:
        held = {"pilot_w": w} if w.size else {}
        subjects = run_pilot(subject_likelihood(program, held), prior, start)
        items = None
        for _ in range(2 if w.size else 0):
            items = pilot_items(program, structure, subjects.theta)
            given_items = subject_likelihood(program, {"pilot_w": items.w})
            subjects = run_pilot(given_items, prior, subjects.theta)
    return Pilots(subjects, items)


def _refitted(
    structure: HierarchicalStructure, likelihood: Likelihood, pilots: Pilots, draws: Variables
) -> Pilots:
    """Better pilots, from rough draws of the program's variables."""
    with likelihood.piloting() as program:
        by_subject = subject_likelihood(program, {"pilot_w": draws["w"]} if pilots.items else {})
        subjects = refit_pilot(by_subject, pilots.subjects.hierarchy, draws["beta"], draws["u"])
        return Pilots(subjects, pilots.items and pilot_items(program, structure, subjects.theta))


def _whitened(structure: HierarchicalStructure, likelihood: Likelihood, pilots: Pilots) -> Target:
    def refit(draws: Variables) -> Target:
        return _whitened(structure, likelihood, _refitted(structure, likelihood, pilots, draws))

    of_items = item_data(pilots.items, structure) if pilots.items else {}
    return Target(
        likelihood.program,
        likelihood.data | {"sampling": 1},
        *_approximate_parameters(structure, pilots.subjects, pilots.items),
        structure.name_draws,
        refit=None if structure.explores else refit,
        acceptance=structure.acceptance,
        whitening=pilots.subjects.stan_data() | of_items,
    )


def _approximate_parameters(
    structure: HierarchicalStructure, pilot: Pilot, items: ItemPilot | None
) -> tuple[Variables, Variables]:
    """A rough posterior mean and sd for each of the program's parameters."""
    hierarchy = structure.hierarchy
    subjects, sessions = hierarchy.split(pilot.u_covariance)
    subject_precision, session_precision = hierarchy.split(pilot.precision[None])
    if items:
        second = items.w_covariance, items.covariance
    else:
        second = (
            sessions,
            np.linalg.inv(session_precision.mean(axis=0)) if len(sessions) else np.eye(0),
        )
    groups: list[tuple[Group, Floats, Floats]] = [
        (hierarchy.subjects, subjects, np.linalg.inv(subject_precision[0])),
        (hierarchy.second, *second),
    ]
    sd_centre, sd_spread, pairs = approximate_groups(groups, hierarchy.sd_scale)
    spread = {
        "beta_raw": np.ones(len(pilot.beta)),
        "sd_raw": sd_spread[hierarchy.sampled_sds],
        "subject_correlation_raw": pairs[0],
        "second_correlation_raw": pairs[1],
        "z": np.ones(pilot.u.shape),
        "item_z": np.ones(items.w.size if items else 0),
    }
    centre = {name: np.zeros(values.shape) for name, values in spread.items()}
    return centre | {"sd_raw": sd_centre[hierarchy.sampled_sds]}, spread
