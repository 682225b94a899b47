"""Whether a simulated file's error in a variability is chance, without a fit for each replicate.

    python benchmarks/validate_chance.py [STEP ...]

One step of Fisher scoring from the true values gives a data set's maximum-likelihood error, with
every subject's parameters free. The file's is set beside those of sets simulated at its truth.
"""

from typing import Any

import numpy as np
from datasets import SIMULATED, public
from validating import check, run_steps

import rtstan
from rtstan import Diffusion, Race, Trials
from rtstan.engine.pilot import subject_likelihood

REPLICATES = 120


def true_theta(structure: Any, truth: dict[str, Any]) -> np.ndarray:
    """Subjects by columns, from each parameter's true value for each trial and accumulator."""
    design, trials = structure.design, structure.trials
    theta = np.zeros((trials.n_subjects, design.n_columns))
    for name, cells in design.cells(trials).items():
        linear = np.zeros(len(cells.matrix))
        linear[cells.index] = design.parameters[name].link.forward(truth[name])
        for j, row in enumerate(theta):
            own = cells.subject == j
            row[design.columns[name]] = np.linalg.lstsq(cells.matrix[own], linear[own])[0]
    return theta


def check_errors(model: Any, trials: Trials, truth: dict[str, Any], shared: list[str]) -> None:
    structure, rng = model.bind(trials), np.random.default_rng(1)
    draws = structure.prior_draws(1, rng) | {"theta": true_theta(structure, truth)[None]}

    def scores(data: Trials) -> np.ndarray:
        with structure.likelihood(data).piloting() as program:
            return subject_likelihood(program)(structure.to_theta(draws))[1][0]

    sets = (structure.simulate(draws, trials, rng) for _ in range(REPLICATES))
    found = [scores(trials.with_outcomes(s.rt[0].astype(float), s.response[0])) for s in sets]
    score = np.array([scores(trials), *found]).transpose(1, 0, 2)
    is_shared = np.isin(range(score.shape[2]), [structure.design.columns[n].start for n in shared])
    own, common = score[..., ~is_shared], score[..., is_shared]
    efficient = (common - own @ np.linalg.pinv(own[:, 1:]) @ common[:, 1:]).sum(axis=0)
    # The regression on each subject's own scores has used up some of the replicates' variance.
    efficient[1:] *= np.sqrt(REPLICATES / (REPLICATES - own.shape[2]))
    errors = np.linalg.solve(np.cov(efficient[1:].T), efficient.T)
    names = sorted(shared, key=lambda name: structure.design.columns[name].start)
    for name, (of_file, *others) in zip(names, errors, strict=True):
        mean, sd = np.mean(others), np.std(others)
        check(
            f"{name}: mean error on the link scale",
            mean,
            *(sd * np.array([-3, 3]) / REPLICATES**0.5),
        )
        check(f"  the file's error of {of_file:.3f}, in their sds", of_file / sd, -2.6, 2.6)


def simulated(name: str) -> Trials:
    return rtstan.read_trials(public(f"simulated/{name}.csv"), truncated=False, **SIMULATED)


def diffusion_full() -> None:
    trials = simulated("diffusion_full")
    shared = {"drift_sd": 0.9, "start_range": 0.4, "nondecision_range": 0.12}
    own = ("drift", "boundary", "bias", "nondecision")
    truth = {name: trials.table[[f"true_{name}"]].to_numpy() for name in own}
    model = Diffusion(boundary="emphasis", upper="right", start_range="1", contaminants=None)
    check_errors(model, trials, truth | shared, list(shared))


def race_variable() -> None:
    trials = simulated("race_variable")
    shared = {"start_range": 0.8, "rate_sd": 0.9}
    own = ("rate_correct", "rate_error", "threshold", "nondecision")
    truth = {name: trials.table[[f"true_{name}"]].to_numpy() for name in own}
    matches = trials.correct_response[:, None] == np.arange(2)
    truth["rate"] = np.where(matches, truth["rate_correct"], truth["rate_error"])
    model = Race(threshold="emphasis", start_range="1", rate_sd="1", contaminants=None)
    check_errors(model, trials, truth | shared, list(shared))


if __name__ == "__main__":
    run_steps([diffusion_full, race_variable])
