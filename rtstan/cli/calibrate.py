"""Test by simulation-based calibration that fits to your design are the model's posterior."""

import argparse
from functools import partial
from typing import Any

import rtstan
from rtstan.cli import status, studying


def add_arguments(parser: argparse.ArgumentParser) -> None:
    studying.add_arguments(parser, replications=200, level=0.99)


def run(arguments: argparse.Namespace) -> int:
    model, trials, _ = studying.design(arguments)
    study, result = studying.run(arguments, partial(rtstan.calibrate, model, trials), _files)
    return result if study.passed else status.FAILED


def _files(study: Any) -> dict[str, Any]:
    return {
        "summary.csv": study.summary(),
        "ranks.csv": study.ranks,
        "calibration.png": partial(rtstan.plots.calibration, study),
    }
