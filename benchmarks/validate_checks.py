"""How often the default checks fail, on the true model and on misfit. The docs quote the output.

    python benchmarks/validate_checks.py [STEP ...]

The data are simulated, and their posteriors exact. The exit status is 1 if false alarms are too
frequent.
"""

from collections import Counter

import conjugate
import numpy as np
import pandas as pd
from scipy import signal, stats
from validating import check, run_steps

import rtstan
from rtstan.checks.verdict import FALSE_ALARMS, TOLERANCES
from rtstan.trials import Trials

# Subjects, conditions, and trials in each cell.
DESIGNS = [(100, 1, 2), (100, 1, 5), (30, 4, 2), (5, 2, 5), (20, 2, 20), (30, 6, 10)]
N_TRUE, N_MISFIT = 200, 40


def failures(fit: rtstan.Fit, trials: Trials | None = None) -> list[str]:
    return list(fit.checks(trials=trials).query("not passed")["check"])


def false_alarms() -> None:
    most = stats.binom.ppf(0.999, N_TRUE, FALSE_ALARMS * len(TOLERANCES))
    for size in DESIGNS:
        design, failed = conjugate.design(*size), {"fitted": [], "held out": []}
        for seed in range(N_TRUE):
            rng = np.random.default_rng([seed, *size])
            fitted, held_out = conjugate.data_sets(design, rng)
            fit = conjugate.fit(fitted, rng)
            failed["fitted"].append(failures(fit))
            failed["held out"].append(failures(fit, held_out))
        for kind, sets in failed.items():
            names = dict(Counter(name for names in sets for name in names))
            check(f"{size}, {kind}, of {N_TRUE} {names}", sum(map(bool, sets)), 0, most)


def stretched(trials: Trials, factor: float) -> Trials:
    """Each log RT is `factor` times as far from its cell's mean."""
    log_rt = pd.Series(np.log(trials.rt))
    mean = log_rt.groupby(conjugate.cells(trials)).transform("mean")
    return trials.with_outcomes(np.exp(mean + factor * (log_rt - mean)).to_numpy(), trials.response)


def drifting(trials: Trials, rng: np.random.Generator) -> Trials:
    """Each cell's RTs, in the order of an AR(1) series with a correlation of 0.8."""
    series = signal.lfilter([1], [1, -0.8], rng.normal(size=len(trials)))
    cell = conjugate.cells(trials)
    source = np.empty(len(trials), dtype=int)
    source[np.lexsort([series, cell])] = np.lexsort([trials.rt, cell])
    response = trials.correct_response ^ ~trials.correct[source]
    return trials.with_outcomes(trials.rt[source], np.where(trials.omitted[source], -1, response))


def guessing(trials: Trials, rng: np.random.Generator) -> Trials:
    """The first subject responds at random."""
    guesses = (trials.subject == 0) & ~trials.omitted
    response = np.where(guesses, rng.integers(2, size=len(trials)), trials.response)
    return trials.with_outcomes(trials.rt, response)


def power() -> None:
    for size in (100, 1, 5), (20, 2, 20):
        design, caught = conjugate.design(*size), Counter()
        for seed in range(N_MISFIT):
            rng = np.random.default_rng([seed, *size])
            data, later = conjugate.data_sets(design, rng)
            cases = {
                "a third of the spread": (stretched(data, 1 / 3), None, "coverage"),
                "three times the spread": (stretched(data, 3), None, "coverage"),
                "held out, 1.5 times the spread": (data, stretched(later, 1.5), "coverage"),
                "held out, a guesser": (data, guessing(later, rng), "accuracy by subject"),
                "drift": (drifting(data, rng), None, "independence of trials"),
            }
            for name, (fitted, held_out, expected) in cases.items():
                caught[name] += expected in failures(conjugate.fit(fitted, rng), held_out)
        for name, n in caught.items():
            print(f"{size}, {name}: caught in {n} of {N_MISFIT}")


if __name__ == "__main__":
    run_steps([false_alarms, power])
