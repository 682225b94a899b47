"""Validate marginal likelihoods and Bayes factors, as docs/bayes-factors.md quotes.

    python benchmarks/validate_evidence.py [STEP ...]

With no step, all are run. `forstmann` reads $RTSTAN_DATA, and the others simulate. The exit
status is 1 if any figure is outside its bounds.
"""

import math

import integrals
import numpy as np
from datasets import SIMULATED, race, read
from scipy import stats
from simulators import subjects, with_outcomes
from validating import check, run_steps

import rtstan
from rtstan import LBA, Diffusion, LogNormalRace, Race
from rtstan.evidence.marginal import MarginalLikelihood
from rtstan.models.base import cpu_seconds

SEEDS = range(1, 6)
LIMIT = 0.9  # seconds, for the truncated case
# A model, its density, and the fastest and slowest RT that are kept.
ONE_SUBJECT = {
    "race": (Race(contaminants=None), integrals.wald_race, False),
    "race, contaminants": (Race(), integrals.wald_race, False),
    "race, truncated": (Race(contaminants=None), integrals.wald_race_below(LIMIT), (0, LIMIT)),
    "log-normal race, contaminants": (LogNormalRace(), integrals.lognormal_race, False),
    "LBA, contaminants": (LBA(), integrals.lba, False),
    "diffusion": (Diffusion(bias=0.5, contaminants=None), integrals.diffusion, False),
}


def timed(fit: rtstan.Fit) -> tuple[MarginalLikelihood, float]:
    """The marginal likelihood, and its CPU time over the fit's."""
    started = cpu_seconds()
    found = fit.marginal_likelihood()
    return found, (cpu_seconds() - started) / fit.run["cpu_seconds"]["fit"]


def one_subject() -> None:
    rng = np.random.default_rng(1)
    table = with_outcomes(subjects(1, 150, rng), rng)
    for name, (model, density, truncated) in ONE_SUBJECT.items():
        kept = table[table["rt"] < LIMIT] if truncated else table
        trials = rtstan.read_trials(kept, **SIMULATED, truncated=truncated)
        fit = model.fit(trials, seed=1, chains=2, progress=False)
        names = fit.structure.design.coefficients["name"]
        priors = [fit.structure.priors[each].arguments for each in names]
        near, contaminated = fit.draws()["beta"][:, : len(names)], bool(model.contaminants)
        log, error = integrals.log_integral(
            density, priors, contaminated, near, trials.rt, trials.correct
        )
        found = fit.marginal_likelihood()
        print(f"       {name}: {found.log:.3f} ({found.error:.3f}); SciPy {log:.3f} ({error:.3f})")
        check(f"{name}: difference", found.log - log, -0.05, 0.05)


def forstmann() -> None:
    """Each seed has its own fit, with the default options."""
    name, rows = "forstmann2008.csv", []
    for seed in SEEDS:
        fit = race(name).fit(read(name), seed=seed, progress=False)
        found, cost = timed(fit)
        seconds = fit.run["cpu_seconds"]["fit"]
        numbers = (
            f"{found.log:.3f} ({found.error:.3f}); {cost:.2f} of the fit's {seconds:.1f} CPU s"
        )
        print(f"       seed {seed}: {numbers}", flush=True)
        rows.append((found.log, found.error, cost))
    log, error, cost = np.transpose(rows)
    check("range of the logs", np.ptp(log), 0, 0.3)
    # Where the errors are right, five seeds give a ratio within these bounds 95 times in 100.
    bounds = np.sqrt(stats.chi2.ppf([0.025, 0.975], len(log) - 1) / (len(log) - 1))
    check("their sd over the stated error", log.std(ddof=1) / np.sqrt(np.mean(error**2)), *bounds)
    check("largest cost, over the fit's", cost.max(), 0, 1)


def nested() -> None:
    """The null keeps the subjects' own effects, as a Savage-Dickey ratio does."""
    cases = {"no effect": [1, 1], "an effect": [0.9, 1.1], "three levels": [0.93, 1, 1.07]}
    for seed, (name, ratios) in enumerate(cases.items()):
        rng = np.random.default_rng(seed)
        table = subjects(10, 180, rng)
        level = np.arange(len(table)) % len(ratios)
        own = ratios * rng.lognormal(0, 0.1, (10, len(ratios)))
        table["true_threshold"] *= own[np.arange(len(table)) // 180, level]
        table = with_outcomes(table.assign(condition=np.take(list("abc"), level)), rng)
        trials = rtstan.read_trials(table, **SIMULATED, truncated=False)
        full, null = (
            Race(threshold=formula).fit(trials, seed=1, chains=2, progress=False)
            for formula in ("condition", "1 + (1 + condition | subject)")
        )
        bridged = rtstan.bayes_factor(full, null)
        effect = full.effects().set_index(["parameter", "term"]).loc["threshold", "condition"]
        log, error = math.log(effect["bf10"]), effect["bf10_error"]
        print(f"       {name}: {bridged.log:.3f} ({bridged.error:.3f}); {log:.3f} ({error:.3f})")
        z = (bridged.log - log) / math.hypot(bridged.error, error)
        check(f"{name}: bridge less Savage-Dickey, in errors", z, -2.5, 2.5)


if __name__ == "__main__":
    run_steps([one_subject, nested, forstmann])
