"""Validate calibration and model comparison. The docs quote the output.

    python benchmarks/validate_workflow.py [STEP ...]

With no step, all are run. `forstmann` and `memory` read the public data in $RTSTAN_DATA, and the
calibrations remake their figures in docs/figures. The exit status is 1 if any check fails.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import SIMULATED, race, read
from measuring import measured
from validating import check, run_steps

import rtstan
from rtstan import HalfNormal, Normal, Race, StudentT, Trials
from rtstan.models.base import cpu_seconds
from rtstan.studies.calibration import Calibration

SEED = 1
FIGURES = Path(__file__).parents[1] / "docs/figures"
# The range of real two-choice experiments. The default priors also allow RTs of a minute.
PRIORS = {
    "rate: Intercept": Normal(0.7, 0.2),
    "rate: match": Normal(1, 0.25),
    "threshold: Intercept": Normal(0, 0.2),
    "threshold: emphasis[speed]": Normal(-0.3, 0.15),
    "nondecision: Intercept": Normal(-1.4, 0.2),
    "sd(subject) rate[match]: Intercept": HalfNormal(0.2),
    "sd(subject) rate[mismatch]: Intercept": HalfNormal(0.2),
    "sd(subject) threshold: Intercept": HalfNormal(0.2),
    "sd(subject) threshold: emphasis[speed]": HalfNormal(0.1),
    "sd(subject) nondecision: Intercept": HalfNormal(0.2),
}
VARYING = Race(threshold="emphasis", priors=PRIORS)
CONSTANT = Race(priors={name: prior for name, prior in PRIORS.items() if "emphasis" not in name})

# Each kind of default prior: a t over three levels, their subject effects, correlations and shares.
CALIBRATED = Race(
    threshold="emphasis",
    priors=CONSTANT.priors
    | {
        "threshold: emphasis": StudentT(4, 0, 0.15),
        "sd(subject) threshold: emphasis": HalfNormal(0.1),
    },
)


def design(n_subjects: int = 4, n_trials: int = 200, n_emphases: int = 2) -> Trials:
    """Emphases by two stimuli. The outcomes are placeholders, which studies replace."""
    row = np.arange(n_subjects * n_trials)
    side = np.array(["left", "right"])[row // n_emphases % 2]
    table = pd.DataFrame(
        {
            "subject": row // n_trials + 1,
            "emphasis": np.array(["accuracy", "speed", "neutral"])[row % n_emphases],
            "stimulus": side,
            "response": side,
            "rt": 0.4 + row % 97 / 200,
        }
    )
    return rtstan.read_trials(table, **SIMULATED)


def calibrated(figure: str, **options: Any) -> Calibration:
    started = cpu_seconds()
    study = rtstan.calibrate(CALIBRATED, design(n_emphases=3), seed=SEED, **options)
    summary = study.summary()
    print(f"{study}\nIt took {cpu_seconds() - started:.0f} CPU s.")
    print(f"Quadrature was in use in {study.runs['quadrature'].sum()} fits.")
    print(f"{(summary['p_value'] <= 0.01).sum()} quantities are outside their own 99% bands.")
    print(summary.to_string(index=False, float_format="{:.3g}".format))
    print(study.runs[study.runs["status"] != "converged"].to_string(index=False))
    rtstan.plots.calibration(study).save(FIGURES / figure, dpi=110, verbose=False)
    return study


def calibration() -> None:
    check("passed", calibrated("calibration.png", replications=200).passed, 1, 1)


def fast_clock(trials: Trials, _: np.random.Generator) -> Trials:
    return trials.with_outcomes(1.1 * trials.rt, trials.response)


def wrong_simulator() -> None:
    """RTs that are 10% too long must be caught."""
    summary = calibrated("calibration-wrong.png", replications=50, alter=fast_clock).summary()
    check("quantities outside the bands", (~summary["inside"]).sum(), 1, len(summary))


def forstmann() -> None:
    trials = read("forstmann2008.csv")
    table = rtstan.compare(
        by_condition=Race(threshold="condition").fit(trials, seed=SEED),
        constant=Race().fit(trials, seed=SEED),
    )
    print(table.to_string(index=False))
    check("a threshold by condition wins", table["model"][0] == "by_condition", 1, 1)
    check("by more than its margin", table["verdict"][1] == "worse", 1, 1)


def simulated(truth: Race) -> Trials:
    structure, rng = truth.bind(design(8)), np.random.default_rng(SEED)
    outcomes = structure.simulate(structure.prior_draws(1, rng), structure.trials, rng)
    return structure.trials.with_outcomes(outcomes.rt[0], outcomes.response[0])


def generating_model() -> None:
    """The same effect of emphasis, put on the threshold or on the rate."""
    by_rate = CONSTANT.priors | {"rate: emphasis[speed]": PRIORS["threshold: emphasis[speed]"]}
    models = {"threshold": VARYING, "rate": Race(rate="match + emphasis", priors=by_rate)}
    for name, truth in models.items():
        trials = simulated(truth)
        table = rtstan.compare({key: model.fit(trials, seed=SEED) for key, model in models.items()})
        print(f"Simulated with an effect on the {name}:\n{table.to_string(index=False)}")
        check("the generating model wins", table["model"][0] == name, 1, 1)


def units() -> None:
    seconds = simulated(VARYING)
    ms = rtstan.read_trials(seconds.table.assign(rt=seconds.table["rt"] * 1000), **SIMULATED)
    elpd = {trials.unit: VARYING.fit(trials, seed=SEED).loo().elpd for trials in (seconds, ms)}
    print(elpd)
    check("elpd in s less that in ms", elpd["s"] - elpd["ms"], 0, 0)


def memory() -> None:
    name = "wagenmakers2008_lexical.csv"
    fit = race(name).fit(read(name), seed=SEED)
    with measured() as cost:
        loo = fit.loo()
    print(f"{loo}\nLOO took {cost.cpu:.0f} CPU s.")
    check("MB", cost.memory / 1e6, 0, 1000)


if __name__ == "__main__":
    run_steps([forstmann, generating_model, units, memory, calibration, wrong_simulator])
