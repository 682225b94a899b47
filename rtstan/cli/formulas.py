"""The options that give each parameter a formula, or fix it."""

import argparse
from collections.abc import Iterable, Mapping

from rtstan.cli import fitting
from rtstan.errors import InputError


def add_arguments(group: argparse._ActionsContainer, helps: Mapping[str, str]) -> None:
    """An option for each parameter that has a text in `helps`, and --fix."""
    for name, text in helps.items():
        group.add_argument(_option(name), metavar="FORMULA", help=text.replace("%", "%%"))
    group.add_argument(
        "--fix",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="fix a parameter at a number, with times in the unit of the RTs; may be repeated",
    )


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, str | float]:
    """The formulas of the parameters with these names, and whatever was fixed."""
    formulas = {n: text for n in names if (text := getattr(arguments, n)) is not None}
    fixed = _fixed(arguments.fix)
    for name in sorted(formulas.keys() & fixed.keys()):
        raise InputError(f"{name} has both {_option(name)} and --fix. Leave one of them out.")
    return formulas | fixed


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
