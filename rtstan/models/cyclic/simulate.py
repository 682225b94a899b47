"""Simulating trials from the cyclic race and its contaminants (Eq. 3.2 and 3.7)."""

import numpy as np

from rtstan.design.grouping import running_codes
from rtstan.errors import InputError
from rtstan.families.race import finishing_times
from rtstan.models.cyclic.design import check_experiment
from rtstan.models.cyclic.parameters import CyclicParameters
from rtstan.structure import Draws, Outcomes
from rtstan.trials import Trials

BATCH = 200_000  # trials x draws at a time


def simulate(
    parameters: CyclicParameters, draws: Draws, trials: Trials, rng: np.random.Generator
) -> Outcomes:
    """A replicate of `trials` for each draw. Unseen subjects are drawn from the population."""
    check_experiment(trials)
    codes = running_codes(trials.subjects, parameters.design.subjects)
    draws = _with_newcomers(parameters, draws, int(codes.max()) + 1, rng)
    level, right = parameters.design.level(trials), np.asarray(trials.correct_response)
    fast = parameters.contaminants.mixture.fast
    rt = np.empty((len(draws["phi"]), len(trials)), dtype=np.float32)
    response = np.empty(rt.shape, dtype=np.int8)
    step = max(1, BATCH // len(rt))
    for code, subject in enumerate(codes):
        members = np.flatnonzero(trials.subject == code)
        for own in np.split(members, range(step, len(members), step)):
            trial = trials.trial[own]
            threshold = np.exp(parameters.log_thresholds(draws, subject, trial) / 2)
            nu = np.exp(parameters.log_rates(draws, subject, trial, level[own]))
            correct, incorrect = finishing_times(threshold, nu / threshold, rng) / 1000
            time, chosen = np.minimum(correct, incorrect), right[own] ^ (incorrect < correct)
            if fast:
                eta_g, eta_h = draws["share"][:, subject].T[..., None]
                chance = rng.random(time.shape)
                odd = np.nonzero(chance < eta_g + eta_h)
                slow = rng.lognormal(*draws["lapse"][odd[0], subject].T) / 1000
                time[odd] = np.where((chance < eta_g)[odd], rng.lognormal(*fast, len(slow)), slow)
                chosen[odd] = rng.integers(2, size=len(slow))
            rt[:, own], response[:, own] = np.minimum(time, np.finfo(rt.dtype).max), chosen
    return Outcomes(rt, response)


def _with_newcomers(
    parameters: CyclicParameters, draws: Draws, n_subjects: int, rng: np.random.Generator
) -> Draws:
    known = parameters.design.subjects
    if n_subjects <= len(known):
        return draws
    if len(known) == 1:
        raise InputError(
            "A fit to one subject knows nothing of how subjects differ, so it cannot predict "
            f"another. Label the rows {known[0]!r}."
        )
    new = parameters.draw_subjects(draws, n_subjects - len(known), rng)
    return draws | {name: np.concatenate([draws[name], x], axis=1) for name, x in new.items()}
