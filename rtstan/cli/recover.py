"""Simulate data sets with your design, fit each, and see how well the parameters come back."""

import argparse
from functools import partial
from typing import Any

import rtstan
from rtstan.cli import studying


def add_arguments(parser: argparse.ArgumentParser) -> None:
    studying.add_arguments(parser, replications=50, level=0.9).add_argument(
        "--truth",
        metavar="FIT|prior",
        help="simulate from this saved fit's posterior, or from the model's prior "
        "(default: from FILE if it is a fit, or else from the prior)",
    )


def run(arguments: argparse.Namespace) -> int:
    model, trials, truth = studying.design(arguments)
    if arguments.truth:
        truth = None if arguments.truth == "prior" else rtstan.load(arguments.truth)
    start = partial(rtstan.recover, model, trials, truth=truth)
    return studying.run(arguments, start, _files)[1]


def _files(study: Any) -> dict[str, Any]:
    summary = study.summary()
    files = {"summary.csv": summary, "estimates.csv": study.estimates}
    for of in summary["of"].unique():
        files[f"recovery_{of}.png"] = partial(
            rtstan.plots.recovery, study, subjects=of == "subjects"
        )
    return files
