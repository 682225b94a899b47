"""Fit a hierarchical race model, check it, and write a report."""

import argparse
from typing import TYPE_CHECKING

import rtstan
from rtstan.cli import columns, fitting

if TYPE_CHECKING:
    from rtstan.models.base import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    columns.add_arguments(parser)
    add_model_arguments(parser)
    fitting.add_arguments(parser)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model", "Each FORMULA is for the log of its parameter.")
    add = group.add_argument
    add("--rate", metavar="FORMULA", help="default: match, or accumulator if no response is right")
    add("--threshold", metavar="FORMULA", default="1", help="default: 1")
    add("--nondecision", metavar="FORMULA", default="1", help="default: 1")
    add(
        "--contaminants",
        type=str.lower,
        choices=["default", "two-stage", "uniform", "none"],
        default="default",
        help="the mixture for trials that do not come from the race",
    )
    fitting.add_prior_argument(group)


def run(arguments: argparse.Namespace) -> int:
    return fitting.run(model(arguments), arguments)


def model(arguments: argparse.Namespace) -> "Model":
    return rtstan.Race(
        rate=arguments.rate,
        threshold=arguments.threshold,
        nondecision=arguments.nondecision,
        contaminants=None if arguments.contaminants == "none" else arguments.contaminants,
        priors=fitting.priors(arguments),
    )
