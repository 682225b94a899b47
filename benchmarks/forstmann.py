"""The headline benchmark: a default fit to the Forstmann data, in G, beside the baselines.

    python benchmarks/forstmann.py [--seeds N] [--textbook] [--emc2]

Every run times the textbook program's gradient, which is G. `--textbook` also samples one short
chain of it, and `--emc2` fits the same model with EMC2, which must be installed in R.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from datasets import public, race, read
from measuring import Cost, Unit, measured, textbook

NAME = "forstmann2008.csv"


def fit_once(seed: int) -> None:
    """In a new process, so that the fit's own imports and its memory are counted."""
    trials = read(NAME)
    with measured() as cost:
        fit = race(NAME).fit(trials, seed=seed)
    summary = fit.summary()
    means_and_sds = summary["name"].str.match(r"rate|threshold|nondecision|sd\(")
    ess = summary.loc[means_and_sds, "ess_bulk"].min()
    print(json.dumps({"cost": vars(cost), "ess": ess, "converged": fit.converged}))


def ours(seed: int) -> tuple[Cost, float]:
    command = [sys.executable, __file__, "--fit", str(seed)]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    if not found["converged"]:
        sys.exit(f"The fit with seed {seed} did not converge.")
    return Cost(**found["cost"]), found["ess"]


def textbook_chain() -> tuple[Cost, float]:
    """One chain of 150 + 150 iterations: far from converged, but enough to see its rate."""
    from arviz_stats.base import array_stats

    model, data, start = textbook()
    with measured(own_memory=False) as cost:
        result = model.sample(
            data,
            inits=start,
            seed=1,
            chains=1,
            iter_warmup=150,
            iter_sampling=150,
            show_progress=False,
        )
    ess = [array_stats.ess(result.stan_variable(name).T[:, None]).min() for name in ("mu", "sigma")]
    return cost, min(ess)


def emc2() -> tuple[Cost, float]:
    command = ["Rscript", str(Path(__file__).with_name("forstmann_emc2.R")), str(public(NAME))]
    with measured(own_memory=False) as cost:
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout
    return cost, float(printed.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--textbook", action="store_true")
    parser.add_argument("--emc2", action="store_true")
    parser.add_argument("--fit", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fit is not None:
        fit_once(arguments.fit)
        return

    from rtstan.engine.compiler import executable

    executable("race")
    runs = {f"rtstan, seed {s}": lambda s=s: ours(s) for s in range(1, arguments.seeds + 1)}
    runs |= {"textbook Stan, one short chain": textbook_chain} if arguments.textbook else {}
    runs |= {"EMC2": emc2} if arguments.emc2 else {}
    unit, rows = Unit(), {}
    for label, run in runs.items():
        cost, ess = run()
        g = unit.since_last()
        rows[label] = {
            "G (ms)": 1000 * g,
            "whole fit (G)": cost.cpu / g,
            "ESS": ess,
            "G per effective draw": cost.cpu / g / ess,
            "wall (s)": cost.wall,
            "memory (MB)": cost.memory / 1e6,
        }
    table = pd.DataFrame(rows).T
    table.loc["rtstan, median"] = table[: arguments.seeds].median()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
