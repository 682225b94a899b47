"""Save small fits to simulated data in the current format, and what each gives, beside older ones.

The chains are far too short to converge: these fits only show that later versions open them and
give the same numbers. No file that exists is written again.
"""

import json
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import rtstan
from rtstan.resources import DATA
from rtstan.storage import FORMAT

CHOICES = {"subject": "subject", "response": "response"}
NUMBERS = ["mean", "lower", "upper"]


def race_cases():
    race = rtstan.read_trials(
        DATA / "simulated_demo.csv", correct_response="stimulus", deadline=60, **CHOICES
    )
    formulas = {"rate": "match * difficulty", "threshold": "emphasis + bs(trial, df=4)"}
    yield "race", rtstan.Race(**formulas), race.take((race.subject < 3) & (race.trial <= 120))

    table = pd.read_csv(DATA / "simulated_demo.csv").groupby("subject").head(80).head(160)
    table = table.assign(item=np.arange(160) % 5, load=np.arange(160) % 3)
    trimmed = table.query("0.3 < rt < 1.2").assign(rt=lambda rows: 1000 * rows["rt"])
    formulas = {"rate": "match + (1 | item)", "threshold": "C(load)", "nondecision": "scale(load)"}
    yield (
        "race-items",
        rtstan.Race(**formulas, contaminants="uniform", priors={"rate: match": "normal(2, 0.5)"}),
        rtstan.read_trials(trimmed, correct_response="stimulus", truncated=(300, 1200), **CHOICES),
    )

    nogo = table["response"].max()
    withheld = table.assign(rt=table["rt"].where((table["response"] != nogo) & (table["rt"] < 2)))
    yield (
        "race-two-stage",
        rtstan.Race(threshold="emphasis", contaminants="two-stage"),
        rtstan.read_trials(withheld, correct_response="stimulus", nogo=nogo, deadline=2, **CHOICES),
    )
    if hasattr(rtstan, "LogNormalRace"):
        model = rtstan.LogNormalRace(meanlog="match * emphasis", nondecision=0.2)
        yield "lognormal", model, rtstan.read_trials(table, correct_response="stimulus", **CHOICES)
    if hasattr(rtstan, "Diffusion"):
        model = rtstan.Diffusion(boundary="emphasis")
        yield "diffusion", model, rtstan.read_trials(table, correct_response="stimulus", **CHOICES)


def cases():
    yield from race_cases()

    table = rtstan.simulate_cyclic(subjects=2, trials=128, seed=1)
    cyclic = rtstan.read_trials(table, correct_response="side", **CHOICES)
    yield "cyclic", rtstan.CyclicRace(factor="intensity", periods=[8], knots=1), cyclic

    truth = {"decision_mean": [200, 260], "decision_shape": 800, "sensorimotor_mean": 240}
    table = rtstan.Decomposition().simulate(
        150, 3000, seed=1, sensorimotor_sd=30, outlier_share=0.02, **truth
    )
    times = rtstan.read_trials(table, subject="subject", deadline=3000)
    for method in ("exact", "variational"):
        yield f"decomposition-{method}", rtstan.Decomposition(method=method), times


def results(fit):
    """A fit's priors, estimates, contrasts between two or three levels, and LOO, as JSON."""
    estimates = fit.estimates()
    found = {
        "priors": {name: str(prior) for name, prior in fit.structure.priors.items()},
        "estimates": _numbers(estimates[NUMBERS]),
        "contrasts": {},
    }
    if not fit.sampled:
        return found
    predictors = estimates.loc[:, "parameter":"mean"].columns[1:-1]
    for parameter, rows in estimates[estimates["subject"].isna()].groupby("parameter"):
        for name in (name for name in predictors if 1 < rows[name].nunique() < 4):
            with suppress(rtstan.InputError):  # where the levels never meet
                contrast = fit.contrast(parameter, name, average=True)
                found["contrasts"][f"{parameter} by {name}"] = _numbers(contrast[NUMBERS])
    loo = fit.loo()
    return found | {"loo": _numbers([loo.elpd, loo.se, loo.p_loo])}


def _numbers(values):
    return [None if np.isnan(x) else float(f"{x:.9g}") for x in np.ravel(values).astype(float)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, model, trials in cases():
        path = Path(__file__).with_name(f"{name}-format{FORMAT}.nc")
        if not path.exists():
            fit = model.fit(trials, seed=1, chains=2, draws=20)
            fit.save(path)
            fit.estimates()[["parameter", "mean"]].to_csv(path.with_suffix(".csv"), index=False)
        if not path.with_suffix(".json").exists():
            path.with_suffix(".json").write_text(json.dumps(results(rtstan.load(path))) + "\n")
