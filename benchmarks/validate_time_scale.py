"""Validate the defaults on simulated tasks from saccades to 20 s decisions.

    python benchmarks/validate_time_scale.py [STEP ...]

Fits at the reader's time scale are checked. Those at a time scale of 1 are for comparison. The step
`independent` reads simulated/hard/ in $RTSTAN_DATA.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import simulators
from datasets import SIMULATED, public
from validating import check, run_steps

import rtstan

Task = tuple[float, float, tuple[float, float] | None]
SEEDS = (1, 2, 3)
N_SUBJECTS, N_TRIALS = 10, 150
USUAL_DECISION = 0.305  # seconds: the median decision time of simulators.POPULATION
# Each task's median RT and nondecision time, and the range of its uniform guesses, in seconds.
# The last has no contaminants.
TASKS: list[Task] = [
    (0.15, 0.07, (0.01, 0.08)),
    (0.5, 0.22, (0.05, 0.25)),
    (5, 2.2, (0.5, 2.5)),
    (20, 9, (2, 10)),
    (20, 0.5, None),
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


def how_it_went(fit: rtstan.Fit) -> dict[str, float]:
    return {"converged": float(bool(fit.converged)), "cpu_seconds": fit.run["cpu_seconds"]["fit"]}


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
        **how_it_went(fit),
    }


def compare(label: str, tables: list[pd.DataFrame], time_scale: float | None) -> None:
    """Fit each table with one of `SEEDS`, and check the means if the time scale is the reader's."""
    scores = pd.DataFrame(map(score, tables, [time_scale] * len(tables), SEEDS))
    found = scores.mean()
    print(
        f"{label}\n{pd.concat([scores, found.to_frame('mean').T]).round(3).to_string()}", flush=True
    )
    if time_scale is None:
        check("share of fits that converged", found["converged"], 1, 1)
        check("share of true values in their 90% intervals", found["coverage"], 0.8, 1)
        for name in "rate_correct", "threshold":
            check(f"mean relative error of {name}", found[name], -0.1, 0.1)


def independent() -> None:
    for name in "saccades", "slow_task":
        for time_scale in None, 1:
            compare(name, [pd.read_csv(public(f"simulated/hard/{name}.csv"))], time_scale)


def by_the_rule(time_scale: float | None = None, tasks: Sequence[Task] = TASKS) -> None:
    print(f"True mean shares, if any: {np.mean(FAST_SHARES):.3f} fast and {SLOW_SHARE} slow")
    for median, nondecision, guesses in tasks:
        tables = []
        for rng in map(np.random.default_rng, SEEDS):
            table = simulate(median, nondecision, rng)
            tables.append(contaminate(table, guesses, rng) if guesses else table)
        compare(f"median {median} s, nondecision {nondecision} s", tables, time_scale)


def at_one() -> None:
    by_the_rule(1, [task for task in TASKS if task[0] != 0.5])


def decomposition() -> None:
    """Six subjects by 300 trials, from a half-second task stretched as a whole."""
    usual = {"decision_mean": 0.3, "sensorimotor_mean": 0.25, "sensorimotor_sd": 0.04}
    for factor in 0.3, 36:
        rng, subject = np.random.default_rng(1), np.repeat(np.arange(6), 300)
        truth = pd.DataFrame({n: factor * x * rng.lognormal(0, 0.1, 6) for n, x in usual.items()})
        decision, mean, sd = truth.to_numpy()[subject].T
        rt = rng.wald(decision, 3 * decision) + rng.normal(mean, np.hypot(sd, 0.002))
        table = pd.DataFrame({"subject": subject, "rt": rt})
        for time_scale in None, 1:
            trials = rtstan.read_trials(table, subject="subject", unit="s", time_scale=time_scale)
            fit = rtstan.Decomposition().fit(trials, seed=1, progress=False)
            found = fit.estimates().dropna(subset="subject").set_index("parameter").loc[[*usual]]
            true = truth.to_numpy().T.ravel()
            errors = (found["mean"] / true - 1).groupby("parameter").mean().round(3).to_dict()
            coverage = ((found["lower"] <= true) & (true <= found["upper"])).mean()
            print(f"median {np.median(rt):.3g} s, time scale {trials.time_scale:g}: {errors}")
            print(f"coverage {coverage:.2f}, {how_it_went(fit)}", flush=True)
            if time_scale is None:
                check("converged", bool(fit.converged), 1, 1)
                for name in "decision_mean", "sensorimotor_mean":
                    check(f"mean relative error of {name}", errors[name], -0.1, 0.1)


if __name__ == "__main__":
    run_steps([independent, by_the_rule, at_one, decomposition])
