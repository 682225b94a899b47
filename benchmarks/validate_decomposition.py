"""Validate `Decomposition` against known truth and real data. The docs quote the output.

    python benchmarks/validate_decomposition.py [STEP ...]

With no step, all are run. `known_truth` and `real_data` read the public data in $RTSTAN_DATA; the
others simulate their own. The exit status is 1 if any figure is outside its bounds.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import public
from measuring import Unit, measured
from validating import check, run_steps

import rtstan
from rtstan import Decomposition, Fit, Normal, Trials
from rtstan.models.decomposition.model import METHODS

WINDOW = 3000
CENTRE = {"decision_mean": 280, "sensorimotor_mean": 240}  # ms, in `conditions`
BUDGET = {"exact": 10_000, "variational": 5_000}  # G for one family


def simulated(family: str, n_subjects: int, seed: int, **centre: float) -> Trials:
    """1,024 simulated trials a subject, with 1.5% outliers. Subjects' decision times differ."""
    spread = np.exp(np.random.default_rng(seed).normal(0, [[0.15], [0.25]], (2, n_subjects)))
    values = centre | {
        "decision_mean": centre["decision_mean"] * spread[0],
        "decision_shape": centre["decision_shape"] * spread[1],
    }
    if family in ("exponential", "constant"):
        del values["sensorimotor_sd"]
    table = Decomposition(family).simulate(1024, WINDOW, seed, outlier_share=0.015, **values)
    table = table.dropna(subset="rt")  # the variational method takes no omissions
    return rtstan.read_trials(table, subject="subject", deadline=WINDOW)


def population(fit: Fit) -> pd.DataFrame:
    return fit.estimates().query("subject.isna()").set_index("parameter")


def methods() -> None:
    """What each method finds, for a narrow and a wide spread and from three starting values."""
    truth = {"decision_mean": 280, "decision_shape": 700, "sensorimotor_mean": 240}
    print("Simulated: 6 subjects, with a true sensorimotor mean of 240 ms")
    for sd in 3, 45:
        trials = simulated("gaussian", 6, seed=1, sensorimotor_sd=sd, **truth)
        for start in 150, 200, 250:
            for method in METHODS:
                model = Decomposition(method=method, start={"sensorimotor_mean": start})
                _show(f"true sd {sd:2}, start {start}, {method}", model.fit(trials, seed=1))
        for centre in 150, 300:
            model = Decomposition(
                priors={"log sensorimotor_mean": Normal(np.log(centre / 1e3), 0.35)}
            )
            _show(f"true sd {sd:2}, prior at {centre}, exact", model.fit(trials, seed=1))


def _show(label: str, fit: Fit) -> None:
    cells = []
    for name in "mean", "sd":
        mean, lower, upper = population(fit).loc[f"sensorimotor_{name}", ["mean", "lower", "upper"]]
        cells.append(f"{name} {mean:5.1f}" + f" ({lower:.1f} to {upper:.1f})" * fit.sampled)
    warning = "  NOT CONVERGED" * (fit.converged is False)
    print(f"{label:36} {', '.join(cells)}{warning}", flush=True)


def known_truth() -> None:
    """Data from a simulator that was written apart from rtstan."""
    for name in "wide", "narrow":
        path = public(f"simulated/decomposition_{name}.csv")
        trials = rtstan.read_trials(path, subject="subject", deadline=WINDOW)
        fit = Decomposition().fit(trials, seed=1)
        sd, share = (population(fit).loc[row] for row in ("sensorimotor_sd", "outlier_share"))
        check(f"{name}: converged", fit.converged, 1, 1)
        _show(name, fit)
        if name == "wide":
            check("wide: sensorimotor sd", sd["mean"], 35, 50)
            check("wide: lower end of its 90% interval", sd["lower"], 25, np.inf)
        else:
            check("narrow: upper end of the sd's 90% interval", sd["upper"], 0, 20)
        true = 100 * trials.table["true_outlier"].mean()
        check(f"{name}: outliers, % (true {true:.2f})", 100 * share["mean"], true - 1, true + 1)


def conditions() -> None:
    """One fit divides a difference between two conditions among the components."""
    model = Decomposition(decision_mean="condition", sensorimotor_mean="condition")
    for ratios in (1.25, 1), (1, 1.125):
        table, differences = _two_conditions(*ratios, rng=np.random.default_rng(1))
        fit = model.fit(rtstan.read_trials(table, subject="subject", deadline=WINDOW), seed=1)
        check(f"true ratios {ratios}: converged", fit.converged, 1, 1)
        for name, ratio in zip(differences, ratios, strict=True):
            found = fit.contrast(name, {"condition": ("b", "a")}, subjects=True)
            found = found[found["measure"] == "difference"]
            centre, subjects = found.iloc[0], found.iloc[1:]
            true = CENTRE[name] * (ratio**0.5 - ratio**-0.5)
            label = f"  {name}, b - a (true {true:.1f}; {centre.lower:.1f} to {centre.upper:.1f})"
            check(label, centre["mean"], true - 12, true + 12)
            held = subjects["lower"].le(differences[name]) & subjects["upper"].ge(differences[name])
            check(
                "    subjects' 90% intervals that hold their truth, %", 100 * held.mean(), 75, 100
            )


def _two_conditions(
    decision_ratio: float, sensorimotor_ratio: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """20 subjects with 400 trials a condition, and their true differences. It uses only NumPy."""
    size, means = (20, 2, 400), {}
    for name, ratio in zip(CENTRE, (decision_ratio, sensorimotor_ratio), strict=True):
        level, effect = rng.normal(0, 0.12, (20, 1)), rng.normal(np.log(ratio), 0.04, (20, 1))
        means[name] = CENTRE[name] * np.exp(level + effect * [-0.5, 0.5])
    shape = 900 * rng.lognormal(0, 0.25, (20, 1, 1))
    rt = rng.wald(means["decision_mean"][..., None], shape, size)
    rt += rng.normal(means["sensorimotor_mean"][..., None], 30, size) + rng.normal(0, 2, size)
    rt = np.where(rng.random(size) < 0.015, rng.uniform(1, WINDOW, size), rt).ravel()
    subject, condition, _ = np.indices(size).reshape(3, -1)
    table = pd.DataFrame({"subject": subject, "condition": np.array(["a", "b"])[condition]})
    differences = {name: values[:, 1] - values[:, 0] for name, values in means.items()}
    return table.assign(rt=np.where(rt < WINDOW, rt, np.nan)), differences


def real_data() -> None:
    """Both methods' commands on the raw digit comparisons of Rouder et al. (2005)."""
    data = [str(public("rouder2005_digits.csv")), "--subject", "sub"]
    for method in reversed(METHODS):
        with tempfile.TemporaryDirectory() as folder:
            options = ["--drop-unusable", "--method", method, "--seed", "1", "--out", folder]
            # RTs past the deadline count as omissions, which the variational method refuses.
            options += ["--deadline", "5000"] * (method == "exact")
            done = subprocess.run([sys.executable, "-m", "rtstan", "decompose", *data, *options])
            check(f"{method}: exit status", done.returncode, 0, 0)
            run = json.loads((Path(folder) / "run.json").read_text())
        print(f"{method}: {run['cpu_seconds']['fit']:.0f} CPU seconds", flush=True)
        if method == "exact":
            check("exact: divergences", run["divergences"], 0, 0)
            check("exact: largest R-hat", run["max_r_hat"], 0, 1.01)
            check("exact: smallest bulk ESS", run["min_ess_bulk"], 400, np.inf)


def speed() -> None:
    """Each family at the paper's size, on data simulated near the paper's starting values."""
    truth = {"decision_mean": 500, "decision_shape": 10_000, "sensorimotor_mean": 200}
    unit = Unit()
    for method, families in reversed(METHODS.items()):
        for family in sorted(families, key=lambda name: name == "laplace"):
            trials = simulated(family, 28, seed=1, sensorimotor_sd=10, **truth)
            with measured() as cost:
                fit = Decomposition(family, method).fit(trials, seed=1)
            label = f"{method} {family}, {cost.cpu:.0f} CPU seconds, in G"
            check(label, cost.cpu / unit.since_last(), 0, BUDGET[method])
            if fit.sampled:
                check(f"{method} {family}: converged", fit.converged, 1, 1)


if __name__ == "__main__":
    run_steps([methods, known_truth, conditions, real_data, speed])
