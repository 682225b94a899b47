"""Validate calibration and model comparison. The docs quote the output.

    python benchmarks/validate_workflow.py [STEP ...]

With no step, all are run. `forstmann` and `memory` read the public data in $RTSTAN_DATA. The exit
status is 1 if any step fails.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import rtstan
from rtstan import HalfNormal, Normal, Race, Trials
from rtstan.models.base import cpu_seconds
from rtstan.studies.calibration import Calibration

SEED = 1
COLUMNS = {"subject": "subject", "rt": "rt", "response": "response", "correct_response": "stimulus"}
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


def design(n_subjects: int = 4, n_trials: int = 200) -> Trials:
    """Two emphases by two stimuli. The outcomes are placeholders, which studies replace."""
    row = np.arange(n_subjects * n_trials)
    side = np.array(["left", "right"])[row // 2 % 2]
    table = pd.DataFrame(
        {
            "subject": row // n_trials + 1,
            "emphasis": np.array(["accuracy", "speed"])[row % 2],
            "stimulus": side,
            "response": side,
            "rt": 0.4 + row % 97 / 200,
        }
    )
    return rtstan.read_trials(table, **COLUMNS)


def public(name: str) -> Path:
    if not os.environ.get("RTSTAN_DATA"):
        sys.exit("Set RTSTAN_DATA to the folder of public data: see docs/contributing.md.")
    return Path(os.environ["RTSTAN_DATA"]) / name


def show(study: Calibration, figure: Path) -> None:
    summary = study.summary()
    print(study)
    print(f"Quadrature was in use in {study.runs['quadrature'].sum()} fits.")
    print(f"{(summary['p_value'] <= 0.01).sum()} quantities are outside their own 99% bands.")
    print(summary.to_string(index=False, float_format="{:.3g}".format))
    print(study.runs[study.runs["status"] != "converged"].to_string(index=False))
    rtstan.plots.calibration(study).save(figure, dpi=110, verbose=False)


def calibration(figures: Path) -> bool:
    study = rtstan.calibrate(VARYING, design(), replications=200, seed=SEED)
    show(study, figures / "calibration.png")
    return study.passed


def fast_clock(trials: Trials, _: np.random.Generator) -> Trials:
    return trials.with_outcomes(1.1 * trials.rt, trials.response)


def wrong_simulator(figures: Path) -> bool:
    """RTs that are 10% too long must be caught."""
    study = rtstan.calibrate(VARYING, design(), replications=50, seed=SEED, alter=fast_clock)
    show(study, figures / "calibration-wrong.png")
    return not study.summary()["inside"].all()


def forstmann(_: Path) -> bool:
    columns = COLUMNS | {"response": "resp", "correct_response": "stim"}
    trials = rtstan.read_trials(public("forstmann2008.csv"), **columns)
    table = rtstan.compare(
        by_condition=Race(threshold="condition").fit(trials, seed=SEED),
        constant=Race().fit(trials, seed=SEED),
    )
    print(table.to_string(index=False))
    return table["model"][0] == "by_condition"


def simulated(truth: Race) -> Trials:
    structure, rng = truth.bind(design(8)), np.random.default_rng(SEED)
    outcomes = structure.simulate(structure.prior_draws(1, rng), structure.trials, rng)
    return structure.trials.with_outcomes(outcomes.rt[0], outcomes.response[0])


def generating_model(_: Path) -> bool:
    """The same effect of emphasis, put on the threshold or on the rate."""
    by_rate = CONSTANT.priors | {"rate: emphasis[speed]": PRIORS["threshold: emphasis[speed]"]}
    models = {"threshold": VARYING, "rate": Race(rate="match + emphasis", priors=by_rate)}
    found = []
    for name, truth in models.items():
        trials = simulated(truth)
        table = rtstan.compare({key: model.fit(trials, seed=SEED) for key, model in models.items()})
        print(f"Simulated with an effect on the {name}:\n{table.to_string(index=False)}")
        found.append(table["model"][0] == name)
    return all(found)


def units(_: Path) -> bool:
    seconds = simulated(VARYING)
    ms = rtstan.read_trials(seconds.table.assign(rt=seconds.table["rt"] * 1000), **COLUMNS)
    elpd = {trials.unit: VARYING.fit(trials, seed=SEED).loo().elpd for trials in (seconds, ms)}
    print(elpd)
    return elpd["s"] == elpd["ms"]


def peak_memory(work: Callable[[], object]) -> int:
    """The most resident bytes of this process and its children together, sampled every 10 ms."""
    thread, peak, process = threading.Thread(target=work), 0, psutil.Process()
    thread.start()
    while thread.is_alive():
        with suppress(psutil.Error):
            own = process.cmdline()  # a child that is still starting shares this process's memory
            children = [child for child in process.children() if child.cmdline() != own]
            peak = max(peak, sum(each.memory_info().rss for each in [process, *children]))
        time.sleep(0.01)
    return peak


def memory(_: Path) -> bool:
    columns = {"subject": "id", "response": "response", "correct_response": "stim_cat"}
    path = public("wagenmakers2008_lexical.csv")
    trials = rtstan.read_trials(path, rt="rt", drop_unusable=True, **columns)
    fit = Race(rate="match * stim_cat", threshold="condition").fit(trials, seed=SEED)
    started = cpu_seconds()
    peak = peak_memory(fit.loo)
    print(f"{fit.loo()}\nLOO took {cpu_seconds() - started:.0f} CPU s and {peak / 1e6:.0f} MB.")
    return peak < 1e9


STEPS = [forstmann, generating_model, units, memory, calibration, wrong_simulator]


def main() -> int:
    steps = {step.__name__: step for step in STEPS}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(steps))
    parser.add_argument("--figures", type=Path, default=Path(tempfile.gettempdir()), metavar="DIR")
    arguments = parser.parse_args()
    for name in set(arguments.steps) - set(steps):
        parser.error(f"there is no step {name!r}: choose from {', '.join(steps)}")
    arguments.figures.mkdir(parents=True, exist_ok=True)
    passed = []
    for name in arguments.steps or steps:
        started = cpu_seconds()
        passed.append(steps[name](arguments.figures))
        outcome = "ok" if passed[-1] else "FAILED"
        print(f"== {name}: {outcome}, in {cpu_seconds() - started:.0f} CPU s\n", flush=True)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
