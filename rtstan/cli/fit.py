"""Fit a hierarchical model of choices and RTs, check it, and write a report."""

import argparse
from typing import TYPE_CHECKING

import rtstan
from rtstan.cli import columns, fitting, formulas
from rtstan.errors import InputError
from rtstan.families import MODEL_NAMES, get_family

if TYPE_CHECKING:
    from rtstan.models.base import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    columns.add_arguments(parser)
    add_model_arguments(parser)
    fitting.add_arguments(parser)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model", "Each FORMULA is on its parameter's link scale.")
    add = group.add_argument
    add(
        "--model",
        type=str.lower,
        choices=list(MODEL_NAMES),
        default=next(iter(MODEL_NAMES)),
        help="the family (default: %(default)s)",
    )
    helps = {
        name: "; ".join(f"{', '.join(models)}: {meaning}" for meaning, models in meanings.items())
        for name, meanings in _parameters().items()
    }
    formulas.add_arguments(group, helps)
    add(
        "--upper",
        metavar="LABEL",
        help="diffusion: the response that the upper boundary stands for (default: the last label)",
    )
    add(
        "--contaminants",
        type=str.lower,
        choices=["default", "two-stage", "uniform", "none"],
        default="default",
        help="the mixture for trials that do not come from the modelled decision",
    )
    fitting.add_prior_argument(group)


def run(arguments: argparse.Namespace) -> int:
    return fitting.run(model(arguments), arguments)


def model(arguments: argparse.Namespace) -> "Model":
    given = formulas.given(arguments, _parameters())
    for name in sorted(given.keys() & {"contaminants", "priors", "upper"}):
        raise InputError(f"--fix takes a parameter of the model, and {name} is not one.")
    if arguments.upper is not None:
        given["upper"] = arguments.upper
    return getattr(rtstan, MODEL_NAMES[arguments.model])(
        **given,
        contaminants=None if arguments.contaminants == "none" else arguments.contaminants,
        priors=fitting.priors(arguments),
    )


def _parameters() -> dict[str, dict[str, list[str]]]:
    """For each parameter of any family: its meanings, and the families in which it has each."""
    found: dict[str, dict[str, list[str]]] = {}
    for name in MODEL_NAMES:
        for parameter in get_family(name).parameters:
            found.setdefault(parameter.name, {}).setdefault(parameter.explained(), []).append(name)
    return found
