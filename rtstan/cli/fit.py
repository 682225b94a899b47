"""Fit a hierarchical model of choices and RTs, check it, and write a report."""

import argparse
from typing import TYPE_CHECKING

import rtstan
from rtstan.cli import columns, fitting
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
    for name, meanings in _parameters().items():
        text = "; ".join(f"{', '.join(models)}: {meaning}" for meaning, models in meanings.items())
        add(_option(name), metavar="FORMULA", help=text.replace("%", "%%"))
    add(
        "--fix",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="fix a parameter at a number, with times in the unit of the RTs; may be repeated",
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
    formulas = {n: text for n in _parameters() if (text := getattr(arguments, n)) is not None}
    fixed = _fixed(arguments.fix)
    for name in sorted(formulas.keys() & fixed.keys()):
        raise InputError(f"{name} has both {_option(name)} and --fix. Leave one of them out.")
    for name in sorted(fixed.keys() & {"contaminants", "priors"}):
        raise InputError(f"--fix takes a parameter of the model, and {name} is not one.")
    return getattr(rtstan, MODEL_NAMES[arguments.model])(
        **formulas,
        **fixed,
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


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _fixed(texts: list[str]) -> dict[str, float]:
    fixed = {}
    for name, text in fitting.by_name(texts, "fix", "NAME=VALUE").items():
        try:
            fixed[name.replace("-", "_")] = float(text)
        except ValueError:
            raise InputError(
                f"--fix takes a number, not {text!r}. For a formula, use {_option(name)}."
            ) from None
    return fixed
