"""What the validations of the families share: timed fits, recovery, and tables of fits."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from datasets import SIMULATED, public, read
from measuring import Unit, measured
from validating import check

import rtstan
from rtstan import Fit, Trials

FORSTMANN = "forstmann2008.csv"
COLOUR = "schumacher2024_color.csv"

_unit = cache(Unit)
_fits: dict[tuple[str, str, int], tuple[Fit, float, float]] = {}


def timed_fit(label: str, model: Any, trials: Trials, seed: int = 1) -> tuple[Fit, float, float]:
    """The fit, its cost in G and its peak GB. It must converge, and is made only once."""
    if (key := (label, repr(model), seed)) not in _fits:
        unit = _unit()
        with measured() as cost:
            fit = model.fit(trials, seed=seed)
        _fits[key] = fit, cost.cpu / unit.since_last(), cost.memory / 1e9
    fit, in_g, _ = _fits[key]
    steps = " + ".join(attempt["action"] for attempt in fit.run["attempts"])
    rows = " then ".join(f"{each['rows']:,}" for each in fit.run["quadrature"])
    spent = f"{steps}; {rows} points; {in_g:,.0f} G"
    check(
        f"{label}, {described(model)}, seed {seed} ({spent}): converged", bool(fit.converged), 1, 1
    )
    return _fits[key]


def public_fit(name: str, model: Any, seed: int = 1) -> Fit:
    return timed_fit(name, model, read(name), seed)[0]


def simulated_fit(name: str, model: Any) -> Fit:
    trials = rtstan.read_trials(public(f"simulated/{name}.csv"), **SIMULATED)
    return timed_fit(name, model, trials)[0]


def described(model: Any) -> str:
    """The model, with only the arguments that are not its defaults."""
    usual = vars(type(model)())
    given = [f"{name}={value!r}" for name, value in vars(model).items() if value != usual[name]]
    return f"{type(model).__name__}({', '.join(given)})"


def floored_forstmann() -> Trials:
    """With RTs rounded down to 1/60 s, as EMC2 does by default, and no truncation."""
    trials = read(FORSTMANN, truncated=False)
    return trials.with_outcomes(np.floor(trials.rt * 60 + 1e-9) / 60, trials.response)


def check_population(fit: Fit, independent: dict[str, tuple[float, float]]) -> None:
    """Each row of the population's estimates, against another program's mean and sd."""
    population = fit.estimates().query("subject.isna()")
    for row, (mean, sd) in independent.items():
        check(f"  {row}", population.query(row)["mean"].item(), mean - sd, mean + sd)


def check_subjects(fit: Fit, true_columns: dict[str, str]) -> None:
    """How often subjects' intervals hold the truth: each query's rows have it in a column."""
    estimates, table, found = fit.estimates(), fit.trials.table, []
    for rows, column in true_columns.items():
        own = estimates.query(f"subject.notna() and {rows}").dropna(axis=1, how="all")
        keys = dict.fromkeys(own.columns.intersection(["subject", "emphasis"]), object)
        truth = table[[*keys, column]].drop_duplicates().rename(columns={column: "truth"})
        found.append(own.astype(keys).merge(truth.astype(keys)).assign(column=column))
    both = pd.concat(found)
    both["held"] = both["truth"].between(both["lower"], both["upper"])
    both["error"] = (both["mean"] / both["truth"] - 1).abs()
    print(both.groupby("column").agg({"held": "mean", "error": "median"}).round(3))
    check(
        f"  share of {len(both)} true values in their 90% intervals",
        both["held"].mean(),
        0.82,
        0.97,
    )


def check_shared(fit: Fit, truth: dict[str, float]) -> None:
    """Whether the population's intervals hold the values that all the subjects share."""
    population = fit.estimates().query("subject.isna()").set_index("parameter")
    for parameter, true in truth.items():
        mean, lower, upper = population.loc[parameter, ["mean", "lower", "upper"]]
        check(f"  true {parameter}, estimated at {mean:.3g}", true, lower, upper)


def print_comparison(fits: list[Fit]) -> pd.DataFrame:
    table = rtstan.compare({described(fit.model): fit for fit in fits}).set_index("model")
    table["failed"] = pd.Series({described(f.model): f.checks()["failed"].sum() for f in fits})
    shown = ["elpd", "elpd_diff", "se_diff", "se_diff_subjects", "failed", "failed_checks"]
    print(table[shown].round().to_string(), flush=True)
    return table


def check_calibration(model: Any, design: Trials, replications: int) -> None:
    study = rtstan.calibrate(model, design, replications=replications, seed=1, chains=2, draws=400)
    print(study, study.summary().to_string(index=False, float_format="{:.3g}".format), sep="\n")
    check("passed", study.passed, 1, 1)
