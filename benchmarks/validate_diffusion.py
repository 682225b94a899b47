"""Validate the diffusion against known truth, an independent fit and real data, and time it.

    python benchmarks/validate_diffusion.py [STEP ...]

With no step, all are run. They read the public data in $RTSTAN_DATA. The exit status is 1 if any
figure is outside its bounds.
"""

import numpy as np
import pandas as pd
from datasets import DIFFUSIONS, RACES, SIMULATED, public, race, read
from measuring import Unit, measured
from validate_workflow import design
from validating import check, run_steps

import rtstan
from rtstan import Diffusion, Fit, HalfNormal, Normal, Trials

FORSTMANN = "forstmann2008.csv"
VARIABILITIES = {"drift_sd": 0.9, "nondecision_range": 0.12}
# Each simulated file's true variabilities, which all of its subjects share.
SIMULATIONS = {"diffusion": VARIABILITIES, "diffusion_full": VARIABILITIES | {"start_range": 0.4}}
# EMC2 3.5.0 on the same trials: each population value's mean and sd.
INDEPENDENT = {
    "parameter == 'drift'": (1.93, 0.23),
    "condition == 'accuracy'": (1.39, 0.06),
    "condition == 'neutral'": (1.29, 0.05),
    "condition == 'speed'": (0.88, 0.035),
    "parameter == 'nondecision'": (0.242, 0.004),
}
BY_SUBJECT = "1 + (1 | subject)"


def check_converged(label: str, fit: Fit) -> None:
    steps = " + ".join(attempt["action"] for attempt in fit.run["attempts"])
    rows = " then ".join(f"{each['rows']:,}" for each in fit.run["quadrature"])
    spent = f"{steps}; {rows} points; {fit.run['cpu_seconds']['fit']:.0f} CPU s"
    check(f"{label} ({spent}): converged", bool(fit.converged), 1, 1)


def known_truth() -> None:
    for name, variabilities in SIMULATIONS.items():
        trials = rtstan.read_trials(public(f"simulated/{name}.csv"), **SIMULATED)
        free = dict.fromkeys(variabilities, "1")
        fit = Diffusion(boundary="emphasis", upper="right", **free).fit(trials, seed=1)
        check_converged(name, fit)
        estimates, table = fit.estimates(), trials.table
        truth = pd.concat(
            table[["subject"]].assign(
                parameter=parameter,
                truth=table[f"true_{parameter}"],
                emphasis=table["emphasis"] if parameter == "boundary" else np.nan,
            )
            for parameter in ("drift", "boundary", "bias", "nondecision")
        )
        keys = dict.fromkeys(["subject", "parameter", "emphasis"], object)
        found = estimates.astype(keys).merge(truth.drop_duplicates().astype(keys), on=list(keys))
        found["held"] = found["truth"].between(found["lower"], found["upper"])
        found["error"] = (found["mean"] / found["truth"] - 1).abs()
        print(found.groupby("parameter").agg({"held": "mean", "error": "median"}).round(3))
        label = f"  share of {len(found)} true values in their 90% intervals"
        check(label, found["held"].mean(), 0.82, 0.97)
        population = estimates.query("subject.isna()").set_index("parameter")
        for parameter, true in variabilities.items():
            mean, lower, upper = population.loc[parameter, ["mean", "lower", "upper"]]
            check(f"  true {parameter}, estimated at {mean:.3g}", true, lower, upper)


def calibration() -> None:
    """At the defaults, with priors that span real two-choice experiments."""
    priors = {
        "drift: Intercept": Normal(1.8, 0.5),
        "boundary: Intercept": Normal(0.2, 0.2),
        "bias: Intercept": Normal(0, 0.2),
        "drift_sd: Intercept": Normal(-0.2, 0.4),
        "nondecision: Intercept": Normal(-1.3, 0.2),
        "nondecision_range: Intercept": Normal(-2.2, 0.4),
        "sd*": HalfNormal(0.15),
    }
    model = Diffusion(priors=priors)
    study = rtstan.calibrate(model, design(2, 60), replications=30, seed=1, chains=2, draws=400)
    print(study, study.summary().to_string(index=False, float_format="{:.3g}".format), sep="\n")
    check("passed", study.passed, 1, 1)


def independent_fit() -> None:
    trials = rtstan.read_trials(public(FORSTMANN), **RACES[FORSTMANN][0] | {"truncated": False})
    floored = trials.with_outcomes(np.floor(trials.rt * 60 + 1e-9) / 60, trials.response)
    model = Diffusion(
        boundary="condition", drift_sd=BY_SUBJECT, nondecision_range=0, contaminants=None
    )
    fit = model.fit(floored, seed=1)
    check_converged("Forstmann", fit)
    population = fit.estimates().query("subject.isna()")
    for row, (mean, sd) in INDEPENDENT.items():
        check(row, population.query(row)["mean"].item(), mean - sd, mean + sd)


def describe_fit(label: str, fit: Fit) -> None:
    failed = fit.checks().query("not passed")["check"]
    print(f"       {label}: elpd {fit.loo().elpd:,.0f}; fails {', '.join(failed) or 'no check'}")


def real_data() -> None:
    for name, (formulas, for_race) in DIFFUSIONS.items():
        trials = read(name)
        fits = [Diffusion(**formulas).fit(trials, seed=seed) for seed in (1, 2, 3)]
        for seed, fit in enumerate(fits, start=1):
            check_converged(f"{name}, seed {seed}", fit)
        describe_fit("Diffusion", fits[0])
        describe_fit("Race", race(name, **for_race).fit(trials, seed=1))


def subject_variabilities() -> None:
    """What LOO gains where the variabilities have subject effects."""
    for name in list(DIFFUSIONS)[:2]:
        trials, formulas = read(name), DIFFUSIONS[name][0]
        fits = {}
        for label, varying in {
            "shared": [],
            "range": ["nondecision_range"],
            "both": VARIABILITIES,
        }.items():
            model = Diffusion(**formulas, **dict.fromkeys(varying, BY_SUBJECT))
            fits[label] = model.fit(trials, seed=1)
            check_converged(f"{name}, {label}", fits[label])
        print(rtstan.compare(fits).to_string(index=False))


def cost_of(label: str, model: Diffusion, trials: Trials) -> tuple[float, Fit]:
    unit = Unit()
    with measured() as cost:
        fit = model.fit(trials, seed=1)
    check_converged(label, fit)
    check("  GB", cost.memory / 1e9, 0, 1)
    return cost.cpu / unit.since_last(), fit


def speed() -> None:
    trials = read(FORSTMANN)
    cases = {
        "no nondecision range": ({"nondecision_range": 0}, 3_500),
        "defaults": ({}, 12_000),
        "all three variabilities": ({"start_range": "1"}, 30_000),
    }
    for label, (changes, most) in cases.items():
        check("  G", cost_of(label, Diffusion(boundary="condition", **changes), trials)[0], 0, most)


def growth() -> None:
    """Ten replicates of the Forstmann data from their own fit, against the data."""
    model, trials = Diffusion(boundary="condition"), read(FORSTMANN)
    usual, fit = cost_of("Forstmann", model, trials)
    larger = trials.take(np.repeat(np.arange(len(trials)), 10))
    simulated = fit.simulate(larger, draws=1, seed=1)
    larger = larger.with_outcomes(simulated.rt[0].round(4), simulated.response[0])
    check("  over the usual cost", cost_of("ten times the trials", model, larger)[0] / usual, 0, 3)


if __name__ == "__main__":
    correctness = [known_truth, independent_fit, calibration]
    run_steps([*correctness, real_data, subject_variabilities, speed, growth])
