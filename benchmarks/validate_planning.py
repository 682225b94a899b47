"""Validate `power` against a plain loop of simulating and fitting, as docs/planning.md quotes.

    python benchmarks/validate_planning.py [STEP ...]

The loop simulates with SciPy, reads its table with `read_trials`, and asks `fit.contrast`. The exit
status is 1 if any figure is outside its bounds.
"""

import dataclasses
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from simulators import subjects, wald_times
from validating import check, run_steps

import rtstan

SUBJECTS, TRIALS, REPLICATIONS, SPREAD = 10, 60, 60, 0.15
RATE, THRESHOLDS = 3.0, {"speed": 1.13, "accuracy": 1.27}
# Simple RT with a known nondecision time, so that the many fits are quick.
MODEL = rtstan.Race(threshold="emphasis", nondecision=0.25, contaminants=None)
PLAN = rtstan.plan(SUBJECTS, TRIALS, within={"emphasis": list(THRESHOLDS)}, responses=1)
VALUES = {"rate": RATE, "threshold": {"emphasis": THRESHOLDS}}
OPTIONS = {"chains": 2, "progress": False}


def experiment(rng: np.random.Generator, n_subjects: int = SUBJECTS) -> rtstan.Trials:
    """Subjects differ in log rate, in log threshold and in its difference, each with one sd."""
    speed, accuracy = THRESHOLDS.values()
    medians = {"rate": RATE, "threshold": np.sqrt(speed * accuracy), "ratio": accuracy / speed}
    table = subjects(n_subjects, TRIALS, rng, medians, dict.fromkeys(medians, SPREAD))
    is_speed = np.arange(len(table)) % 2 == 0
    threshold = table["true_threshold"] * table["true_ratio"] ** np.where(is_speed, -0.5, 0.5)
    table["rt"] = 0.25 + wald_times(threshold, table["true_rate"], rng)
    table["emphasis"] = np.where(is_speed, "speed", "accuracy")
    return rtstan.read_trials(table, subject="subject", truncated=False)


def log_ratio(trials: rtstan.Trials, seed: int) -> pd.Series:
    """The 90% interval of the thresholds' ratio."""
    fit = MODEL.fit(trials, seed=seed, **OPTIONS)
    table = fit.contrast("threshold", {"emphasis": ("speed", "accuracy")}).set_index("measure")
    return np.log(table.loc["ratio", ["lower", "upper"]].astype(float))


def simulators() -> None:
    """With no fit: each of many subjects' mean RT, and its difference between the conditions."""
    n = 20_000
    ours = MODEL.simulate(dataclasses.replace(PLAN, subjects=n), VALUES, spread=SPREAD, seed=1)
    both = ours, experiment(np.random.default_rng(2), n)
    means = [trials.table.pivot_table("rt", "subject", "emphasis") for trials in both]
    for name, weights in {"mean RT": [0.5, 0.5], "effect": [1, -1]}.items():
        p = stats.ks_2samp(*(each @ weights for each in means)).pvalue
        check(f"Kolmogorov-Smirnov p of subjects' {name}", p, 0.01, 1)


def plain_loop() -> None:
    study = rtstan.power(
        MODEL, PLAN, VALUES, spread=SPREAD, replications=REPLICATIONS, seed=1, **OPTIONS
    )
    print(study)
    ours = 2 * study.decisions[["lower", "upper"]]  # the coefficient is half of the log ratio

    simulation = study.simulations[SUBJECTS, TRIALS]
    again = pd.DataFrame([log_ratio(simulation.data(k), study.runs["seed"][k]) for k in range(3)])
    difference = np.abs(again.to_numpy() - ours[:3].to_numpy()).max()
    check("the first three, fitted by hand: largest difference in a bound", difference, 0, 1e-4)

    generators = np.random.default_rng(2).spawn(REPLICATIONS)
    loop = pd.DataFrame([log_ratio(experiment(rng), k) for k, rng in enumerate(generators)])
    counts = [study.decisions["detected"].sum(), (loop["lower"] * loop["upper"] > 0).sum()]
    print(f"       detected, of {REPLICATIONS}: {counts[0]} by power, and {counts[1]} by the loop")
    table = [[n, REPLICATIONS - n] for n in counts]
    check("p of the difference in power", stats.fisher_exact(table).pvalue, 0.01, 1)
    for name, weights in {"midpoint": [0.5, 0.5], "width": [-1, 1]}.items():
        one, other = ours @ weights, loop @ weights
        print(f"       mean {name}: {one.mean():.4f} ({one.sem():.4f}); {other.mean():.4f}")
        check(f"t of the difference in {name}", stats.ttest_ind(one, other).statistic, -2.6, 2.6)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rtstan.NotConvergedWarning)
    run_steps([simulators, plain_loop])
