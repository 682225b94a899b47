"""CyclicRace and TwoStage against known truth and real data. The exit status is 1 if one fails.

python benchmarks/validate_cyclic.py [STEP ...]
"""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from datasets import public, read
from measuring import Unit, measured
from validating import check, run_steps

import rtstan
from rtstan import Fit, Trials
from rtstan.arrays import Floats
from rtstan.engine.compiler import executable
from rtstan.models.cyclic.design import PROCESSES
from rtstan.models.cyclic.parameters import log_rates, log_thresholds
from rtstan.models.two_stage.results import subject_quantiles
from rtstan.plots import cyclic, two_stage

MODEL = rtstan.CyclicRace(factor="intensity")
COLUMNS = {"subject": "subject", "response": "response", "correct_response": "side"}


def simulated(per_ms: float = 1, **reading: Any) -> Trials:
    table = pd.read_csv(public("simulated/cyclic.csv"))
    return rtstan.read_trials(table.assign(rt=table["rt"] * per_ms), **COLUMNS, **reading)


@cache
def simulated_fit() -> Fit:
    trials = simulated()
    executable("cyclic_race")
    unit = Unit()
    with measured() as fitting:
        fit = MODEL.fit(trials, seed=1)
    with measured() as checking:
        fit.checks(), fit.estimates(), fit.summary(), cyclic.tables(fit), two_stage.tables(fit)
    g = unit.since_last()
    print(f"G is {1000 * g:.2f} ms; both stages took {fitting.cpu:.0f} CPU seconds")
    check("both stages, G", fitting.cpu / g, 0, 20_000)
    check("with their checks, G", (fitting.cpu + checking.cpu) / g, 0, 50_000)
    check("peak memory, GB", max(fitting.memory, checking.memory) / 1e9, 0, 2)
    return fit


def check_convergence(fit: Fit) -> None:
    for name, stage in ("first", fit.stages["first"]), ("second", fit):
        steps = " + ".join(attempt["action"] for attempt in stage.run["attempts"])
        print(f"{name} stage ({steps}): {stage.verdict()}")
        check(f"{name} stage converged", stage.converged, 1, 1)


def inside(draws: Floats, truth: Floats) -> Floats:
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    return (lower <= truth) & (truth <= upper)


def against_truth(fit: Fit) -> pd.DataFrame:
    """For each quantity, the share of true values inside 90% intervals, and the rmse of its log."""
    design, trials, draws = fit.structure.design, fit.trials, fit.draws()
    level, pairs = design.level(trials), []
    for j in range(trials.n_subjects):
        at = trials.subject == j
        t, true = trials.trial[at], np.log(trials.table[at].filter(regex="true_(nu|alpha)"))
        logs = {
            "nu": log_rates(design, draws, j, t, level[at]),
            "alpha": log_thresholds(design, draws, j, t),
        }
        for name, both in logs.items():
            for process, values in zip(PROCESSES, both, strict=True):
                pairs.append((f"{name}, {process}", values, true[f"true_{name}_{process}"]))
        waves = [
            f(2 * np.pi * t / n) for n in (2, 4, 8, 16) for f in (np.cos, np.sin)[: 1 + (n > 2)]
        ]
        terms = np.column_stack([t**0, level[at] == 0, *waves])
        _, effect, *harmonic = np.linalg.lstsq(terms, true["true_nu_correct"])[0]
        black, gray = draws["baseline"][:, j, :, :1].swapaxes(0, 1)
        pairs.append(("harmonics", draws["harmonic"][:, j], harmonic))
        pairs.append(("intensity effect", black - gray, [effect]))
    rows = pd.concat(
        pd.DataFrame(
            {
                "quantity": name,
                "inside": inside(values, np.asarray(truth)),
                "rmse": (values.mean(axis=0) - np.asarray(truth)) ** 2,
            }
        )
        for name, values, truth in pairs
    )
    means = rows.groupby("quantity", sort=False).mean()
    return means.assign(rmse=np.sqrt(means["rmse"]))


def check_intervals(compared: pd.DataFrame) -> None:
    print(compared.round(3))
    for name, share in compared["inside"].items():
        check(f"{name}: true values inside", share, 0.85 if "," in name else 0.8, 1)


def recovery() -> None:
    fit = simulated_fit()
    check_convergence(fit)
    for stage in fit.stages["first"], fit:
        check(
            "ESS of rho_phi", stage.summary().set_index("name")["ess_bulk"]["rho_phi"], 400, np.inf
        )
    mixture, first = against_truth(fit), against_truth(fit.stages["first"])
    check_intervals(mixture)
    for name in mixture.index[:4]:
        check(
            f"{name}: rmse, up to the first stage's", mixture["rmse"][name], 0, first["rmse"][name]
        )
    check("mean coverage in sample", fit.coverage()["coverage"].mean(), 0.88, 0.92)


def deadline() -> None:
    """The same data, with every RT of 700 ms or more taken for an omission."""
    fit = MODEL.fit(simulated(deadline=700), seed=1)
    check_convergence(fit)
    check_intervals(against_truth(fit))
    observed, predicted = fit.trials.omitted.mean(), np.isnan(fit.replicates().simulated.rt).mean()
    print(f"omissions: {observed:.4f} observed, {predicted:.4f} predicted")
    check("omissions, predicted over observed", predicted / observed, 0.8, 1.25)


def held_out() -> None:
    study = rtstan.holdout(MODEL, simulated(), seed=1)
    check_convergence(study.fit)
    coverage = study.table.query("trials == 'held out'")["coverage"].mean()
    check("mean coverage held out", coverage, 0.87, 0.93)
    print(rtstan.descriptive_comparison(study.fit, study.held_out))


def units() -> None:
    in_ms, in_s = simulated_fit().estimates(), MODEL.fit(simulated(0.001), seed=1).estimates()
    check("largest difference between s and ms", (in_ms["mean"] - in_s["mean"]).abs().max(), 0, 0)


def schumacher() -> None:
    fit = rtstan.CyclicRace(factor="speed_condition").fit(read("schumacher2024_color.csv"), seed=1)
    check_convergence(fit)
    first, second = (
        np.abs(np.log(table["predicted_ms"] / table["observed_ms"])).mean()
        for table in (subject_quantiles(stage, [0.99]) for stage in (fit.stages["first"], fit))
    )
    print(f"mean absolute log ratio of 99th percentiles: {first:.3f}, then {second:.3f}")
    check("the mixture's, over the first stage's", second / first, 0, 0.5)


def rouder() -> None:
    model = rtstan.Race(contaminants=rtstan.TwoStage())
    check_convergence(model.fit(read("rouder2005_digits.csv"), seed=1))


if __name__ == "__main__":
    run_steps([recovery, deadline, held_out, units, schumacher, rouder])
