"""Time every feature, in G and with peak memory, on simulated data that nothing was tuned to.

    python benchmarks/features.py [--models race ...] [--sizes 0.1 1 10] [--no-cli]

A size multiplies the trials of each subject. Each model and size runs in a new process, so imports
count toward the first feature that needs them. G needs the Forstmann data in $RTSTAN_DATA.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd
from datasets import command_line
from measuring import Cost, Unit, measured
from workloads import WORKLOADS

import rtstan


@contextmanager
def timing_chains() -> Iterator[Cost]:
    """The part of the block that is spent in running chains."""
    from rtstan.engine.workers import ParallelWorkers

    total, run = Cost(), ParallelWorkers.run

    def timed_run(*arguments: Any) -> Any:
        with measured() as cost:
            result = run(*arguments)
        total.cpu, total.memory = total.cpu + cost.cpu, max(total.memory, cost.memory)
        return result

    with mock.patch.object(ParallelWorkers, "run", timed_run):
        yield total


def through_api(name: str, file: Path) -> dict[str, Any]:
    workload, costs = WORKLOADS[name], {}

    def timed(feature: str, work: Callable[[], Any]) -> Any:
        with measured() as cost:
            result = work()
        costs[feature] = vars(cost)
        return result

    trials = timed("read", lambda: rtstan.read_trials(file, **workload.columns))
    model = timed("import", lambda: getattr(rtstan, workload.model)(**workload.arguments))
    timed("design", lambda: model.describe(trials))
    with timing_chains() as chains:
        fit = timed("fit", lambda: model.fit(trials, seed=1))
    costs["  of which chains"] = vars(chains)
    costs["  pilot, proof, diagnostics"] = vars(Cost(costs["fit"]["cpu"] - chains.cpu))
    timed("tables", lambda: (fit.summary(), fit.estimates(), fit.contaminants()))
    timed("predict", fit.predict)
    timed("coverage, checks", lambda: (fit.coverage(), fit.checks()))
    timed("loo", fit.loo)
    timed("plot", lambda: rtstan.plots.qq(fit).save(file.with_suffix(".png"), verbose=False))
    timed("save", lambda: fit.save(file.with_suffix(".nc")))
    loaded = timed("load", lambda: rtstan.load(file.with_suffix(".nc")))

    from rtstan.output.files import write_fit

    (folder := file.with_suffix("")).mkdir()
    timed("files, figures, report", lambda: write_fit(loaded, folder))
    return {"costs": costs, "converged": fit.converged}


def through_cli(name: str, file: Path, fit: bool) -> dict[str, Any]:
    workload, costs = WORKLOADS[name], {}
    reading = [str(file), *command_line(workload.columns)]
    fitting = command_line(workload.arguments | {"seed": 1, "out": file.with_name("out")})
    commands = {"--help": ["--help"], "check": ["check", *reading]}
    commands |= {"fit": [workload.command, *reading, *fitting]} if fit else {}
    for feature, arguments in commands.items():
        with measured(own_memory=False) as cost:
            subprocess.run(
                [sys.executable, "-m", "rtstan", *arguments], capture_output=True, check=True
            )
        costs[f"rtstan {feature}"] = vars(cost)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--sizes", nargs="+", type=float, default=[0.1, 1, 10])
    parser.add_argument("--no-cli", action="store_true", help="do not fit again by command")
    parser.add_argument("--api", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.api:
        print(json.dumps(through_api(arguments.api[0], Path(arguments.api[1]))))
        return

    from rtstan.engine.compiler import setup

    setup()
    for name in arguments.models:
        columns = {}
        for size in arguments.sizes:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder) / "trials.csv"
                table = WORKLOADS[name].table(size)
                table.to_csv(file, index=False)
                unit = Unit()
                command = [sys.executable, __file__, "--api", name, str(file)]
                found = json.loads(
                    subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
                )
                costs = pd.DataFrame(
                    found["costs"] | through_cli(name, file, not arguments.no_cli)
                ).T
                g = unit.since_last()
            label = f"{len(table):,} trials{'' if found['converged'] else ' (NOT CONVERGED)'}"
            columns[label, "G"], columns[label, "MB"] = costs["cpu"] / g, costs["memory"] / 1e6
        print(f"{name}\n{pd.DataFrame(columns).round().astype(int).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
