"""Validate the races against an independent fit, known truth and real data, as the docs quote.

    python benchmarks/validate_race.py [STEP ...]

With no step, all are run. They read the public data in $RTSTAN_DATA. The exit status is 1 if any
figure is outside its bounds.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import RACES, SIMULATED, command_line, public, race, read
from scipy import stats
from validating import check, run_steps

import rtstan
from rtstan import Fit, HalfNormal, LogNormalRace, Normal, Race

# EMC2 3.5.0 on the same trials, with unrounded RTs: each population value's mean and sd.
INDEPENDENT = {
    "parameter == 'rate' and match == True": (3.87, 0.29),
    "parameter == 'rate' and match == False": (1.01, 0.19),
    "condition == 'speed'": (0.813, 0.053),
    "condition == 'neutral'": (1.162, 0.045),
    "condition == 'accuracy'": (1.254, 0.049),
    "parameter == 'nondecision'": (0.214, 0.006),
}


def independent_fit() -> None:
    name = "forstmann2008.csv"
    trials = read(name, truncated=False)  # as the other package takes them
    fit = race(name, contaminants=None).fit(trials, seed=1)
    population = fit.estimates().query("subject.isna()")
    for row, (mean, sd) in INDEPENDENT.items():
        check(row, population.query(row)["mean"].item(), mean - sd, mean + sd)

    a = fit.summary()
    b = race(name, contaminants=None).fit(trials, seed=2, quadrature=False).summary()
    error = np.sqrt(a["sd"] ** 2 / a["ess_bulk"] + b["sd"] ** 2 / b["ess_bulk"])
    gap = ((a["mean"] - b["mean"]) / error).abs()
    check(f"without quadrature: largest of {len(gap)} gaps, in Monte Carlo sds", gap.max(), 0, 3.5)


def against_truth(fit: Fit) -> pd.DataFrame:
    """Each subject's estimates, with the `truth` that the data's true_ columns hold."""
    table = fit.trials.table
    by_match, by_emphasis = (parameter.name for parameter in fit.model.family.decision_parameters)
    truth = pd.concat(
        table[["subject"]].assign(parameter=parameter, truth=table[f"true_{column}"], **given)
        for column, parameter, given in [
            (f"{by_match}_correct", by_match, {"match": True}),
            (f"{by_match}_error", by_match, {"match": False}),
            (by_emphasis, by_emphasis, {"emphasis": table["emphasis"]}),
            ("nondecision", "nondecision", {}),
        ]
    )
    keys = ["subject", "parameter", "match", "emphasis"]
    estimates = fit.estimates().astype(dict.fromkeys(keys, object))
    return estimates.merge(truth.drop_duplicates().astype(dict.fromkeys(keys, object)), on=keys)


def check_recovery(label: str, fit: Fit, held: tuple[float, float], error: float) -> pd.DataFrame:
    found = against_truth(fit)
    check(f"{label}: converged", bool(fit.converged), 1, 1)
    inside = found["truth"].between(found["lower"], found["upper"]).mean()
    check(f"{label}: share of {len(found)} true values in their 90% intervals", inside, *held)
    relative = (found["mean"] / found["truth"] - 1).abs().median()
    check(f"{label}: median relative error", relative, 0, error)
    return found


def known_truth() -> None:
    fits = {}
    for label, held in {"clean": (0.82, 0.97), "dirty": (0.75, 1), "guessers": (0.75, 1)}.items():
        name = f"simulated/race_{label}.csv"
        fits[label] = race(name).fit(read(name), seed=1)
        check_recovery(label, fits[label], held, 0.08)
    shares = fits["clean"].estimates().query("subject.isna() and unit == 'proportion'")
    check("clean: mean contaminant share", shares["mean"].sum(), 0, 0.01)
    guessers = fits["guessers"].estimates().query("parameter == 'fast_share'").set_index("subject")
    for subject in ("p1", "p2"):
        check(f"guessers: fast share of {subject}", guessers.loc[subject, "mean"], 0.4, 0.6)

    table = fits["dirty"].trials.table
    forms = {
        "in ms": table.assign(rt=table["rt"] * 1000),
        "interleaved": table.iloc[np.argsort(table.groupby("subject").cumcount(), kind="stable")],
    }
    for label, form in forms.items():
        fit = fits["dirty"].model.fit(rtstan.read_trials(form, **SIMULATED), seed=1)
        gap = (fit.summary()["mean"] - fits["dirty"].summary()["mean"]).abs().max()
        check(f"dirty, {label}: largest change in a coefficient", gap, 0, 0)


def deadline() -> None:
    name = "simulated/race_three_choice_deadline.csv"
    trials = read(name)
    censored = check_recovery("deadline", race(name).fit(trials, seed=1), (0.78, 1), 0.12)
    answered = rtstan.read_trials(trials.table.dropna(subset="rt"), **SIMULATED, truncated=False)
    dropped = against_truth(race(name).fit(answered, seed=1))
    for label, found in {"omissions censored": censored, "omissions dropped": dropped}.items():
        found["bias"] = found["mean"] / found["truth"] - 1
        found["held"] = found["truth"].between(found["lower"], found["upper"])
        groups = found.groupby(["parameter", "match"], dropna=False)
        print(label, groups.agg({"bias": "median", "held": "mean"}).round(3), sep="\n")


def designs() -> None:
    """Go/no-go, truncation, items and sessions, each recovered from data simulated with it."""
    row = np.arange(16 * 400)
    side = np.array(["go", "stop"])[row // 2 % 2]
    table = pd.DataFrame({"subject": row // 400, "item": row % 80, "day": row // 200 % 2})
    table = table.assign(stimulus=side, response=side, rt=0.4 + row % 97 / 200)
    withheld = table.assign(rt=table["rt"].where(side == "go"))
    priors = {
        "rate: Intercept": Normal(0.7, 0.2),
        "rate: match": Normal(1, 0.25),
        "threshold: Intercept": Normal(0, 0.2),
        "nondecision: Intercept": Normal(-1.4, 0.2),
        "sd*": HalfNormal(0.2),
    }
    cases = {
        "go/no-go": (withheld, {"nogo": "stop", "deadline": 1}, {}),
        "truncated": (table, {"truncated": (0.3, 0.9)}, {}),
        "items": (table, {}, {"rate": "match + (1 | item)"}),
        "sessions": (table, {}, {"threshold": "1 + (1 | subject:day)"}),
    }
    for label, (rows, reading, formulas) in cases.items():
        trials = rtstan.read_trials(rows, **SIMULATED, **{"truncated": False} | reading)
        structure, rng = Race(**formulas, priors=priors).bind(trials), np.random.default_rng(1)
        truth = structure.prior_draws(1, rng)
        outcomes = structure.simulate(truth, trials, rng)
        fit = Race(**formulas).fit(
            trials.with_outcomes(outcomes.rt[0], outcomes.response[0]), seed=1
        )
        check(f"{label}: converged", bool(fit.converged), 1, 1)
        for name in ("theta", "w")[: 1 + (label == "items")]:
            draws = fit.draws()[name].reshape(-1, truth[name].size)
            lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
            inside = (lower <= truth[name].ravel()) & (truth[name].ravel() <= upper)
            what = "subjects' coefficients" if name == "theta" else "item effects"
            check(
                f"{label}: share of {inside.size} {what} in 90% intervals", inside.mean(), 0.78, 1
            )


def simulated_lognormal(seed: int) -> pd.DataFrame:
    """40 subjects by 400 trials, simulated with SciPy and none of rtstan's code."""
    rng = np.random.default_rng(seed)
    subject, speed = np.repeat(np.arange(40), 400), np.tile([False, True], 8000)
    # The meanlogs of the right and the wrong accumulator, log sdlog, its effect, log nondecision.
    means, sds = [-1.1, -0.3, np.log(0.5), 0.1, np.log(0.22)], [0.2, 0.25, 0.15, 0.05, 0.15]
    right, wrong, log_sd, effect, log_shift = rng.normal(means, sds, (40, 5))[subject].T
    sdlog = np.exp(log_sd + np.where(speed, effect, -effect))
    times = [stats.lognorm.rvs(sdlog, scale=np.exp(m), random_state=rng) for m in (right, wrong)]
    stimulus = rng.integers(2, size=len(subject))
    return pd.DataFrame(
        {
            "subject": [f"p{j + 1}" for j in subject],
            "emphasis": np.where(speed, "speed", "accuracy"),
            "stimulus": stimulus,
            "response": stimulus ^ (times[1] < times[0]),
            "rt": np.minimum(*times) + np.exp(log_shift),
            "true_meanlog_correct": right,
            "true_meanlog_error": wrong,
            "true_sdlog": sdlog,
            "true_nondecision": np.exp(log_shift),
        }
    )


def lognormal() -> None:
    for seed in (1, 2, 3):
        trials = rtstan.read_trials(simulated_lognormal(seed), **SIMULATED)
        fit = LogNormalRace(sdlog="emphasis").fit(trials, seed=seed)
        check_recovery(f"simulated, seed {seed}", fit, (0.82, 0.97), 0.08)
    trials = read("forstmann2008.csv")
    for seed in (1, 2, 3):
        fit = LogNormalRace(meanlog="match * condition").fit(trials, seed=seed)
        steps = " + ".join(attempt["action"] for attempt in fit.run["attempts"])
        check(f"Forstmann, seed {seed} ({steps}): converged", bool(fit.converged), 1, 1)


def by_command(name: str, seed: int, **formulas: str) -> Fit:
    reading, model = RACES[name]
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out"
        options = command_line(reading | model | formulas | {"seed": seed, "out": out})
        command = [sys.executable, "-m", "rtstan", "fit", str(public(name)), *options]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        run = json.loads((out / "run.json").read_text())
        fit = rtstan.load(out / "fit.nc")
    steps = " + ".join(attempt["action"] for attempt in run["attempts"])
    label = f"{name}, seed {seed} ({steps}; {run['cpu_seconds']['total']:.0f} CPU s)"
    check(f"{label}: exit status", status, 0, 0)
    return fit


def accuracy_gap(fit: Fit) -> float:
    accuracy = fit.accuracy(by=[]).iloc[0]
    return accuracy["predicted"] - accuracy["observed"]


def untrimmed() -> None:
    for name in ("schumacher2024_color", "rouder2005_digits", "wagenmakers2008_lexical"):
        for seed in (1, 2, 3):
            gap = accuracy_gap(by_command(f"{name}.csv", seed))
            check("  predicted less observed accuracy", gap, -0.02, 0.02)


def as_really_run() -> None:
    for name in ("raw/opensesame", "raw/psychopy", "pratte2010_stroop.csv"):
        print(f"         predicted less observed accuracy: {accuracy_gap(by_command(name, 1)):.4f}")
    omissions = by_command("snoek2021_stop_signal.csv", 1).omissions().set_index("subject")
    for subject in ("sub-0091", "sub-0073"):
        own = omissions.loc[subject]
        check(f"  omissions of {subject}", own["observed"], own["lower"], own["upper"])


def items() -> None:
    by_command("wagenmakers2008_lexical.csv", 1, rate="match * stim_cat + (1 | stim)")


if __name__ == "__main__":
    simulated = [known_truth, deadline, designs, lognormal]
    run_steps([independent_fit, *simulated, untrimmed, as_really_run, items])
