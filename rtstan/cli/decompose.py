"""Split RTs into decision and sensorimotor time (Meibodi et al., 2022), and write a report."""

import argparse
from typing import Any

import rtstan
from rtstan.cli import columns, fitting, formulas
from rtstan.errors import InputError, suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from rtstan.models.decomposition.parameters import TABLE

    columns.add_arguments(parser)
    group = parser.add_argument_group(
        "model",
        "A FAMILY is gaussian, laplace or gamma; if exact, also exponential or constant. A FORMULA "
        "is on the log scale; it and --fix are for the exact method.",
    )
    add = group.add_argument
    add(
        "--sensorimotor",
        type=str.lower,
        default="gaussian",
        metavar="FAMILY",
        help="default: gaussian",
    )
    add(
        "--method",
        type=str.lower,
        choices=["exact", "variational"],
        default="exact",
        help="variational is the paper's EM, which cannot estimate the sensorimotor mean or sd",
    )
    add(
        "--compare",
        type=str.lower,
        nargs="*",
        metavar="FAMILY",
        help="also fit these families, or with none named all of them, and rank them",
    )
    formulas.add_arguments(group, {p.name: p.explained() for p in TABLE})
    add("--noise-ms", type=float, metavar="SD", help="exact: the known noise sd (default: 2)")
    fitting.add_prior_argument(group)
    add(
        "--start",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="in ms, such as sensorimotor_mean=150; may be repeated",
    )
    add("--iterations", type=int, metavar="N", help="variational: default 1000")
    fitting.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.method == "variational":
        for name in ("chains", "draws", "warmup"):
            if getattr(arguments, name) is not None:
                raise InputError(f"The variational method does not use --{name}: leave it out.")
    from rtstan.models.decomposition.parameters import PARAMETERS

    given: dict[str, Any] = formulas.given(arguments, PARAMETERS)
    for name in sorted(given.keys() - set(PARAMETERS)):
        raise InputError(f"--fix cannot fix {name!r}. {suggest(name, PARAMETERS)}")
    model = rtstan.Decomposition(
        sensorimotor=arguments.sensorimotor,
        method=arguments.method,
        compare=() if arguments.compare is None else arguments.compare or "all",
        priors=fitting.priors(arguments),
        noise_ms=arguments.noise_ms,
        start=dict(map(_start, arguments.start)),
        iterations=arguments.iterations,
        **given,
    )
    return fitting.run(model, arguments)


def _start(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise InputError(
            f"--start takes NAME=VALUE, such as sensorimotor_mean=150, not {text!r}."
        ) from None
