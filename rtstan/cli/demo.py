"""Fit a race model to the bundled simulated data, and write a report."""

import argparse
import json
from pathlib import Path

import rtstan
from rtstan import resources
from rtstan.cli import fitting
from rtstan.engine.cache import announce

DATA = resources.DATA / "simulated_demo.csv"
COLUMNS = {"subject": "subject", "rt": "rt", "response": "response", "correct_response": "stimulus"}
FORMULAS = {"rate": "match * difficulty", "threshold": "emphasis"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fitting.add_arguments(parser, out="rtstan-demo")
    parser.set_defaults(seed=1)


def run(arguments: argparse.Namespace) -> int:
    arguments.overwrite |= _holds_a_demo(Path(arguments.out).expanduser())
    options = [f'--{k.replace("_", "-")} "{v}"' for k, v in (COLUMNS | FORMULAS).items()]
    announce(f'the data are simulated. This runs:\n  rtstan fit "{DATA}" {" ".join(options)}')
    trials = rtstan.read_trials(DATA, **COLUMNS)  # type: ignore[arg-type]
    return fitting.run(rtstan.Race(**FORMULAS), arguments, trials)


def _holds_a_demo(folder: Path) -> bool:
    try:
        return json.loads((folder / "run.json").read_bytes())["command"] == "demo"
    except (OSError, ValueError, KeyError, TypeError):
        return False
