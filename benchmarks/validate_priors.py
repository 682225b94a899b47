"""Validate the default priors on simulated data with known truth, as the docs quote.

    python benchmarks/validate_priors.py [STEP ...]

With no step, all are run. Most fit one simulated file in $RTSTAN_DATA and ten more sets like it.
The exit status is 1 if any figure is outside its bounds.
"""

import warnings
from collections.abc import Iterable
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from datasets import SIMULATED, public
from scipy import special, stats
from simulators import POPULATION, subjects, wald_times, with_outcomes
from validating import check, run_steps

import rtstan
from rtstan import Fit, Race
from rtstan.engine import sampling

SEEDS = range(1, 11)
CHOICES = {"subject": "subject", "response": "response"}
BANDS = ["far left", "left", "centre", "right", "far right"]
BY_SESSION = {
    "rate": "0 + C(session) + C(session):(match * congruency)",
    "threshold": "0 + C(session)",
    "nondecision": "0 + C(session)",
}

RETESTED = {
    "threshold": "threshold: C(session)[{}]",
    "nondecision": "nondecision: C(session)[{}]",
    "matching rate": "rate[match]: C(session)[{}]",
    "congruency's effect on it": "rate[match]: C(session)[{}]:congruency[incongruent]",
}


def shared(name: str) -> pd.DataFrame:
    return pd.read_csv(public(f"simulated/race_{name}.csv"))


def fitted(model: Race, table: pd.DataFrame, seed: int, **reading: Any) -> Fit:
    fit = model.fit(rtstan.read_trials(table, **reading), seed=seed, progress=False)
    steps = " + ".join(attempt["action"] for attempt in fit.run["attempts"])
    label = f"  seed {seed} ({steps}; {fit.run['cpu_seconds']['fit']:.0f} CPU s): converged"
    check(label, bool(fit.converged), 1, 1)
    return fit


def briefly_fitted(model: Race, table: pd.DataFrame, seed: int, **reading: Any) -> Fit:
    """Two chains that are never extended: enough for averages over many fits, not for a verdict."""
    trials = rtstan.read_trials(table, **reading)
    with mock.patch.object(sampling, "MOST_DRAWS", 1):
        return model.fit(trials, seed=seed, chains=2, progress=False)


def judged(rows: pd.DataFrame, truth: Iterable[float]) -> pd.DataFrame:
    """Rows of estimates with their `truth`, whether their interval `held` it, and their `error`."""
    rows = rows.assign(truth=np.asarray(truth))
    held = rows["truth"].between(rows["lower"], rows["upper"])
    return rows.assign(held=held, error=rows["mean"] / rows["truth"] - 1)


def recovered(fit: Fit) -> pd.DataFrame:
    """The matching rates and thresholds. The population's truth is its subjects' geometric mean."""
    table = fit.trials.table
    estimates = fit.estimates().query("match == True or parameter == 'threshold'")
    truth = table.groupby("subject")[["true_rate_correct", "true_threshold"]].first()
    truth.columns = ["rate", "threshold"]
    truth.loc["population"] = stats.gmean(truth)
    who = estimates["subject"].astype(object).fillna("population")
    return judged(estimates, truth.stack()[list(zip(who, estimates["parameter"], strict=True))])


def check_recovered(label: str, table: pd.DataFrame) -> None:
    for name, rows in table.groupby("parameter", observed=True):
        is_population = rows["subject"].isna()
        error, held = rows["error"][is_population], rows["held"][~is_population]
        check(f"{label}, {name}: the population's mean error", error.mean(), -0.04, 0.04)
        check(f"{label}, {name}: subjects' 90% intervals hold", held.mean(), 0.83, 1)


def past_deadline(table: pd.DataFrame, deadline: float, seed: int) -> pd.DataFrame:
    return recovered(fitted(Race(), table, seed, **SIMULATED, deadline=deadline))


def omissions() -> None:
    found = {"file": past_deadline(shared("short_deadline"), 0.7, 1)}
    for share in (0.05, 0.15, 0.3):
        sets = []
        for seed in SEEDS:
            rng = np.random.default_rng([seed, int(100 * share)])
            table = with_outcomes(subjects(40, 100, rng), rng)
            sets.append(past_deadline(table, table["rt"].quantile(1 - share), seed))
        found[f"{share:.0%} omitted"] = pd.concat(sets)
    for label, table in found.items():
        check_recovered(label, table)


def simulated_psychometric(seed: int) -> pd.DataFrame:
    """3 subjects by 1,500 trials, with rates that go from 0.24 to 5.1 over 25 strengths."""
    rng = np.random.default_rng(seed)
    table = subjects(3, 1500, rng)
    strength = rng.integers(25, size=len(table))
    gain = table.pop("true_rate_correct") / POPULATION["rate_correct"]
    times = {}
    for side, sign in {"left": -1, "right": 1}.items():
        rate = table[f"true_rate_{side}"] = gain * (
            0.15 + 5 * special.expit(sign * (strength - 12) / 3)
        )
        times[side] = wald_times(table["true_threshold"].to_numpy(), rate.to_numpy(), rng)
    return table.assign(
        strength=strength,
        band=np.array(BANDS)[strength // 5],
        response=np.where(times["left"] < times["right"], "left", "right"),
        rt=np.minimum(*times.values()) + table["true_nondecision"],
    )


def curve_ends(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    fit = fitted(Race(rate="accumulator * bs(strength, df=4)"), table, seed, **CHOICES)
    ends = fit.estimates().query("parameter == 'rate' and strength in (0, 24)")
    truth = []
    for row in ends.itertuples():
        rates = table[table["strength"] == row.strength].groupby("subject")
        rates = rates[f"true_rate_{row.accumulator}"].first()
        truth.append(stats.gmean(rates) if pd.isna(row.subject) else rates[row.subject])
    return judged(ends, truth)


def psychometric() -> None:
    found = {
        "file": curve_ends(shared("psychometric"), 1),
        "ten sets": pd.concat(curve_ends(simulated_psychometric(seed), seed) for seed in SEEDS),
    }
    for label, table in found.items():
        who = np.where(table["subject"].isna(), "the population's", "subjects'")
        end = np.where(table["truth"] < 1, "lowest", "highest")
        for (whose, which), rows in table.groupby([who, end]):
            about = "{mean:.2f} ({lower:.2f} to {upper:.2f}) for {truth:.2f}".format(
                **rows[["mean", "lower", "upper", "truth"]].mean()
            )
            check(f"{label}, {whose} {which} rates, {about}: held", rows["held"].mean(), 0.83, 1)


def rates_by_band(table: pd.DataFrame, names: dict[str, str], seed: int) -> pd.DataFrame:
    """The mean log of each rate, and its Monte Carlo error, from a fit with the bands renamed."""
    renamed = table.assign(band=table["band"].replace(names))
    fit = briefly_fitted(Race(rate="accumulator * band"), renamed, seed, **CHOICES)
    rates = fit.structure.natural(fit.draws())
    is_rate = (rates.rows["parameter"] == "rate").to_numpy()
    logs = np.log(rates.values[:, is_rate]).reshape(fit.run["chains"], -1, is_rate.sum())
    batches = logs.reshape(10, -1, is_rate.sum()).mean(axis=1)
    labels = rates.rows[is_rate].astype(object).fillna({"subject": "population"})
    labels["band"] = labels["band"].replace({new: old for old, new in names.items()})
    index = pd.MultiIndex.from_frame(labels[["subject", "accumulator", "band"]])
    return pd.DataFrame({"mean": batches.mean(axis=0), "error": stats.sem(batches)}, index)


def renaming() -> None:
    """Each set is fitted again with another first level and its rows shuffled."""
    tables = [shared("psychometric"), *map(simulated_psychometric, SEEDS)]
    gaps = []
    for seed, table in enumerate(tables):
        first = rates_by_band(table, {}, seed)
        shuffled = table.sample(frac=1, random_state=seed)
        second = rates_by_band(shuffled, {"far left": "a", "centre": "z"}, seed + 100)
        gap = first["mean"] - second["mean"]
        gaps.append(gap / np.sqrt(first["error"] ** 2 + second["error"] ** 2))
        print(f"         largest change in a rate: {np.expm1(gap.abs().max()):.1%}")
    z = np.concatenate(gaps)
    check(
        f"root mean square of {len(z)} changes, in Monte Carlo sds", np.sqrt(z @ z / len(z)), 0, 1.3
    )
    check("the largest", np.abs(z).max(), 0, stats.t.isf(0.005 / len(z), 18))


def simulated_retest(seed: int, correlation: float) -> pd.DataFrame:
    """30 subjects by two sessions of 400. A correlation other than 0 is exact in the sample."""
    rng = np.random.default_rng([seed, int(10 * correlation)])
    z = rng.standard_normal((30, 12))
    if correlation:
        z = np.linalg.qr(z - z.mean(axis=0))[0] * np.sqrt(29)
    first, rest = np.split(z, 2, axis=1)
    z = np.stack([first, correlation * first + np.sqrt(1 - correlation**2) * rest], axis=1)
    # The logs of two rates, of the threshold and nondecision, and congruency's effect on each rate.
    logs = [*np.log(list(POPULATION.values())), 0.08, -0.15] + z * [0.2, 0.2, 0.25, 0.15, 0.05, 0.1]
    row = np.arange(30 * 800)
    subject, session, sign = row // 800, row // 400 % 2, 1 - 2 * (row % 2)
    logs = logs[subject, session]
    logs[:, :2] += sign[:, None] * logs[:, 4:]
    table = pd.DataFrame(np.exp(logs[:, :4]), columns=[f"true_{name}" for name in POPULATION])
    congruency = np.where(sign > 0, "congruent", "incongruent")
    return with_outcomes(
        table.assign(subject=subject, session=session + 1, congruency=congruency), rng
    )


def retest_correlations(table: pd.DataFrame, seed: int, truth: float) -> pd.DataFrame:
    fit = (fitted if truth else briefly_fitted)(Race(**BY_SESSION), table, seed, **SIMULATED)
    summary = fit.summary().set_index("name")
    names = {
        f"cor(subject) {effect.format(1)}, {effect.format(2)}": label
        for label, effect in RETESTED.items()
    }
    rows = summary.loc[list(names)].rename(names)
    return rows.assign(held=(rows["lower"] <= truth) & (truth <= rows["upper"]))


def retest() -> None:
    sets = [retest_correlations(simulated_retest(seed, 0.8), seed, 0.8) for seed in SEEDS]
    found = {"file": retest_correlations(shared("retest"), 1, 0.8), "ten sets": pd.concat(sets)}
    for label, table in found.items():
        for name, rows in table.groupby(level=0):
            check(f"{label}, {name}: mean correlation", rows["mean"].mean(), 0.72, 0.86)
            check(f"{label}, {name}: 90% intervals hold 0.8", rows["held"].mean(), 0.8, 1)


def unreliable() -> None:
    found = pd.concat(retest_correlations(simulated_retest(seed, 0), seed, 0) for seed in SEEDS)
    check(
        f"share of {len(found)} intervals that exclude a true 0", 1 - found["held"].mean(), 0, 0.2
    )


def null_effects() -> None:
    """Three conditions that differ for each of 12 subjects, but not in the population."""
    excluded = []
    for seed in range(1, 31):
        rng = np.random.default_rng(seed)
        table = subjects(12, 150, rng).assign(condition=np.tile(["a", "b", "c"], 600))
        cell = table.groupby(["subject", "condition"]).ngroup()
        for name in ("true_threshold", "true_nondecision"):
            table[name] *= rng.lognormal(0, 0.05, 36)[cell]
        model = Race(threshold="condition", nondecision="condition")
        fit = briefly_fitted(model, with_outcomes(table, rng), seed, **SIMULATED)
        for name in ("threshold", "nondecision"):
            effects = fit.contrast(name, "condition").query("measure == 'difference'")
            excluded += list(effects["lower"] * effects["upper"] > 0)
    most = stats.binom.ppf(0.95, len(excluded), 0.1) / len(excluded)
    check(f"share of {len(excluded)} 90% intervals that exclude 0", np.mean(excluded), 0, most)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rtstan.NotConvergedWarning)
    run_steps([omissions, psychometric, renaming, retest, unreliable, null_effects])
