"""The options that give each parameter a formula, or fix it."""

import argparse
from collections.abc import Collection, Mapping

from rtstan.cli import fitting
from rtstan.errors import InputError, suggest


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


def given(arguments: argparse.Namespace, names: Collection[str]) -> dict[str, str | float]:
    """The formulas of the parameters with these names, and whatever was fixed."""
    formulas = {n: text for n in names if (text := getattr(arguments, n)) is not None}
    fixed = _fixed(arguments.fix, names)
    for name in sorted(formulas.keys() & fixed.keys()):
        raise InputError(f"{name} has both {_option(name)} and --fix. Leave one of them out.")
    return formulas | fixed


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _fixed(texts: list[str], names: Collection[str]) -> dict[str, float]:
    fixed = {}
    for name, text in fitting.by_name(texts, "fix", "NAME=VALUE").items():
        try:
            fixed[name.replace("-", "_")] = float(text)
        except ValueError:
            is_known = name.replace("-", "_") in names
            way_on = f"For a formula, use {_option(name)}." if is_known else suggest(name, names)
            raise InputError(f"--fix takes a number, not {text!r}. {way_on}") from None
    return fixed
