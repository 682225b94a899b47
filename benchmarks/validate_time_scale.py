"""Validate `Race` at its defaults on simulated tasks from saccades to 20 s decisions.

    python benchmarks/validate_time_scale.py [STEP ...]

Each data set is fitted at the reader's time scale, which is checked, and at a time scale of 1 for
comparison. The step `independent` reads simulated/hard/ in $RTSTAN_DATA.
"""

import numpy as np
import pandas as pd
import simulators
from datasets import SIMULATED, public
from validating import check, run_steps

import rtstan

SEEDS = (1, 2, 3)
N_SUBJECTS, N_TRIALS = 10, 150
USUAL_DECISION = 0.305  # seconds: the median decision time of simulators.POPULATION
# Each task's median RT and nondecision time, and the range of its uniform guesses, in seconds.
TASKS = [
    (0.15, 0.07, (0.01, 0.08)),
    (0.5, 0.22, (0.05, 0.25)),
    (5, 2.2, (0.5, 2.5)),
    (20, 9, (2, 10)),
    (20, 0.5, (0.2, 3)),
]
FAST_SHARES = [0.4, *[0.04] * (N_SUBJECTS - 1)]
SLOW_SHARE = 0.02
ROWS = {
    "rate_correct": "parameter == 'rate' and match == True",
    "rate_error": "parameter == 'rate' and match == False",
    "threshold": "parameter == 'threshold'",
    "nondecision": "parameter == 'nondecision'",
}


def simulate(median: float, nondecision: float, rng: np.random.Generator) -> pd.DataFrame:
    stretch = np.sqrt((median - nondecision) / USUAL_DECISION)
    usual = simulators.POPULATION
    population = {name: usual[name] / stretch for name in ("rate_correct", "rate_error")}
    population |= {"threshold": usual["threshold"] * stretch, "nondecision": nondecision}
    return simulators.with_outcomes(simulators.subjects(N_SUBJECTS, N_TRIALS, rng, population), rng)


def contaminate(
    table: pd.DataFrame, guesses: tuple[float, float], rng: np.random.Generator
) -> pd.DataFrame:
    """Guesses, and lapses from 2 to 6 times the median RT. Both are uniform and choose blindly."""
    n, median = len(table), table["rt"].median()
    chance = rng.random(n)
    fast, slow = chance < np.repeat(FAST_SHARES, N_TRIALS), chance > 1 - SLOW_SHARE
    times = [rng.uniform(*guesses, n), median * rng.uniform(2, 6, n)]
    return table.assign(
        rt=np.select([fast, slow], times, table["rt"]),
        response=np.where(fast | slow, rng.choice(["left", "right"], n), table["response"]),
    )


def score(table: pd.DataFrame, time_scale: float | None, seed: int) -> dict[str, float]:
    """Each parameter's mean relative error over subjects, and how the fit went."""
    trials = rtstan.read_trials(table, **SIMULATED, unit="s", time_scale=time_scale)
    fit = rtstan.Race().fit(trials, seed=seed, progress=False)
    estimates, truth = fit.estimates().dropna(subset="subject"), table.groupby("subject").first()
    scores, held = {"time_scale": trials.time_scale}, []
    for name, query in ROWS.items():
        found = estimates.query(query).set_index("subject").loc[truth.index]
        true = truth[f"true_{name}"]
        scores[name] = (found["mean"] / true - 1).mean()
        held.append(true.between(found["lower"], found["upper"]).mean())
    means = estimates.groupby("parameter")["mean"].mean()
    return scores | {
        "coverage": np.mean(held),
        **means[["fast_share", "slow_share"]],
        "converged": float(bool(fit.converged)),
        "cpu_seconds": fit.run["cpu_seconds"]["fit"],
    }


def compare(label: str, tables: list[pd.DataFrame]) -> None:
    """Means over the tables, each fitted with one of `SEEDS`."""
    means = pd.DataFrame(
        {
            name: pd.DataFrame(map(score, tables, [scale] * len(tables), SEEDS)).mean()
            for name, scale in {"by the rule": None, "at 1": 1}.items()
        }
    )
    print(f"{label}\n{means.T.round(3).to_string()}")
    found = means["by the rule"]
    check("share of fits that converged", found["converged"], 1, 1)
    check("share of true values in their 90% intervals", found["coverage"], 0.8, 1)
    for name in "rate_correct", "threshold":
        check(f"mean relative error of {name}", found[name], -0.1, 0.1)


def independent() -> None:
    for name in "saccades", "slow_task":
        compare(name, [pd.read_csv(public(f"simulated/hard/{name}.csv"))] * len(SEEDS))


def clean() -> None:
    for median, nondecision, _ in TASKS:
        tables = [simulate(median, nondecision, np.random.default_rng(seed)) for seed in SEEDS]
        compare(f"median {median} s, nondecision {nondecision} s", tables)


def contaminated() -> None:
    print(f"True mean shares: {np.mean(FAST_SHARES):.3f} fast and {SLOW_SHARE} slow")
    for median, nondecision, guesses in TASKS:
        rngs = map(np.random.default_rng, SEEDS)
        tables = [contaminate(simulate(median, nondecision, rng), guesses, rng) for rng in rngs]
        compare(f"median {median} s, nondecision {nondecision} s", tables)


if __name__ == "__main__":
    run_steps([independent, clean, contaminated])
