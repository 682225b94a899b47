"""Sampling a hierarchical model: starting values, the pilot, and the whitened posterior."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.pilot import Pilot, refit_pilot, run_pilot, subject_likelihood
from rtstan.engine.program import Variables
from rtstan.engine.ridge import Ridge, learn_ridge
from rtstan.engine.sampling import Target, explore
from rtstan.engine.workers import Workers
from rtstan.models.base import Result
from rtstan.models.shared.driver import sample_checked
from rtstan.models.shared.groups import Group, approximate_groups
from rtstan.models.shared.items import ItemPilot, item_data, pilot_items
from rtstan.models.shared.likelihood import Likelihood
from rtstan.models.shared.structure import HierarchicalStructure

ROUGH_WIDTH = 1.1  # of the bins, for the pilot and the first part of warm-up
RIDGE_REFITS = 3  # chains may take that many short runs to find their way along a ridge


@dataclass(frozen=True)
class Pilots:
    """The rough posterior of the subjects, with any ridge straightened, and of any items."""

    subjects: Pilot
    items: ItemPilot | None
    ridge: Ridge | None = None


def estimate(
    structure: HierarchicalStructure, options: Options, workers: Workers, rng: np.random.Generator
) -> Result:
    options.tell("finding each subject's rough values")
    start = starting_theta(structure)
    w = np.zeros((structure.hierarchy.n_items, len(structure.hierarchy.second)))
    pilots = _pilot(structure, _rough_likelihood(structure, start, w), start, w)
    rough = _rough_likelihood(
        structure, pilots.subjects.theta, pilots.items.w if pilots.items else w
    )
    if structure.explores:
        short = Options(chains=2, progress=options.progress)
        draws = explore(_whitened(structure, rough, pilots), short, workers, rng)
        pilots = _improved(structure, rough, pilots, draws)

    exact, target = structure.likelihood(structure.trials), _whitened(structure, rough, pilots)
    return sample_checked(exact, structure.binned_likelihood, target, options, workers, rng)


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


def _rough_likelihood(structure: HierarchicalStructure, theta: Floats, w: Floats) -> Likelihood:
    """With bins placed for these rough values."""
    values = structure.table.values(structure.hierarchy.to_link_scale(theta)[None], w[None])[0]
    bins = structure.bins(values, ROUGH_WIDTH)
    return structure.likelihood(structure.trials, bins).rough()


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


def _improved(
    structure: HierarchicalStructure, likelihood: Likelihood, pilots: Pilots, draws: Variables
) -> Pilots:
    """The refitted pilots; or the same ones, if chains that hardly moved give no covariance."""
    with suppress(np.linalg.LinAlgError), np.errstate(invalid="ignore"):
        refitted = _refitted(structure, likelihood, pilots, draws)
        _, spread = _approximate_parameters(structure, refitted.subjects, refitted.items)
        np.linalg.cholesky(refitted.subjects.beta_covariance)
        if all(np.isfinite(each).all() for each in spread.values()):
            return refitted
    return pilots


def _refitted(
    structure: HierarchicalStructure, likelihood: Likelihood, pilots: Pilots, draws: Variables
) -> Pilots:
    """Better pilots, from rough draws of the program's variables."""
    with likelihood.piloting() as program:
        by_subject = subject_likelihood(program, {"pilot_w": draws["w"]} if pilots.items else {})
        prior, beta, ridge = pilots.subjects.hierarchy, draws["beta"], None
        u = draws.get("u", np.zeros((len(beta), *pilots.subjects.u.shape)))  # which may be empty
        if len(span := structure.ridge_span()):
            is_firm = structure.hierarchy.firm_effects(draws.get("sd", np.zeros((1, 0))))
            ridge = learn_ridge(prior, beta, u, by_subject, span, is_firm)
        if ridge:
            by_subject, (beta, u) = ridge.along(by_subject), ridge.straightened(beta, u)
        subjects = refit_pilot(by_subject, prior, beta, u)
        items = pilots.items and pilot_items(program, structure, subjects.theta)
    return Pilots(subjects, items, ridge)


def _whitened(structure: HierarchicalStructure, likelihood: Likelihood, pilots: Pilots) -> Target:
    def refit(draws: Variables) -> Target:
        return _whitened(structure, likelihood, _improved(structure, likelihood, pilots, draws))

    of_items = item_data(pilots.items, structure) if pilots.items else {}
    of_ridge = pilots.ridge.stan_data() if pilots.ridge else {}
    return Target(
        likelihood.program,
        likelihood.data | {"sampling": 1},
        *_approximate_parameters(structure, pilots.subjects, pilots.items),
        structure.name_draws,
        refit=refit,
        most_refits=RIDGE_REFITS if len(structure.ridge_span()) else int(not structure.explores),
        acceptance=structure.acceptance,
        whitening=pilots.subjects.stan_data() | of_items | of_ridge,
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
