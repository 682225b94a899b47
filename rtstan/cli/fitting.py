"""What every command that fits one model does, from its arguments to the output folder."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from rtstan.cli import columns, sampling, status
from rtstan.engine.cache import announce
from rtstan.errors import InputError
from rtstan.output.folder import OutputFolder

if TYPE_CHECKING:
    from rtstan.engine.options import Options
    from rtstan.fit import Fit
    from rtstan.models.base import Model
    from rtstan.trials import Trials


def add_arguments(parser: argparse.ArgumentParser, out: str | None = None) -> None:
    """The sampling and output options. A command adds its columns and its model's options."""
    sampling.add_arguments(parser)
    add = sampling.add_folder_arguments(parser, out).add_argument
    add("--level", type=float, default=0.9, metavar="P", help="of intervals (default: 0.9)")
    add("--by", action="append", metavar="COLUMN", help="group the checks by it; may be repeated")
    add(
        "--save-column",
        action="append",
        default=[],
        metavar="COLUMN",
        help="write it too, beside the declared and modelled columns; may be repeated",
    )
    add("--describe", action="store_true", help="print the model and its priors, and stop")


def add_prior_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--prior",
        action="append",
        default=[],
        metavar="NAME=PRIOR",
        help="such as 'rate: match=normal(1, 0.5)'; --describe lists the names; may be repeated",
    )


def priors(arguments: argparse.Namespace) -> dict[str, str]:
    return by_name(arguments.prior, "prior", "NAME=PRIOR, such as 'rate: match=normal(1, 0.5)'")


def by_name(texts: list[str], option: str, form: str) -> dict[str, str]:
    """The values of an option that is repeated as NAME=VALUE."""
    given: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))  # a name may hold "="
        if not name:
            raise InputError(f"--{option} takes {form}, not {text!r}.")
        if given.setdefault(name, value) != value:
            raise InputError(f"--{option} gives {name!r} two values: {given[name]} and {value}.")
    return given


def run(
    model: "Model",
    arguments: argparse.Namespace,
    trials: "Trials | None" = None,
    extend: "Callable[[Fit, Options], Fit] | None" = None,
) -> int:
    """Refuse all that can be refused, then fit, `extend` the fit, write and say how it went."""
    import numpy as np

    from rtstan.checks.posterior import check_level
    from rtstan.engine.workers import open_workers
    from rtstan.trials.overview import inferences

    if arguments.describe:
        print(model.describe(columns.read(arguments) if trials is None else trials))
        return status.DONE
    if not arguments.out:
        raise InputError("Say where the results go with --out DIR.")
    check_level(arguments.level)
    folder = OutputFolder(arguments.out, arguments.overwrite, getattr(arguments, "files", ()))
    trials = columns.read(arguments) if trials is None else trials
    _check_by(trials, arguments.by or [])
    trials.with_columns([], arguments.save_column)  # which refuses a misspelt one
    model.describe(trials)  # which refuses bad formulas and priors

    # The workers keep the finished chains until the results are safely in place.
    with sampling.open_options(arguments) as options, open_workers(options.executor) as workers:
        start = f"fitting {len(trials):,} trials with seed {options.seed}"
        announce(f"{start}\n{inferences(trials)}".rstrip())
        fit = model.fit_with(trials, options, workers, np.random.default_rng(options.seed))
        fit = extend(fit, options) if extend else fit
        from rtstan.output.files import write_fit

        with folder.staging() as stage:
            written = write_fit(
                fit,
                stage,
                arguments.level,
                arguments.by,
                arguments.save_column,
                command=arguments.command,
            )

    print(fit.verdict(), written.checks, sep="\n", end="\n\n")
    if not written.failures:
        print(fit.headline(arguments.level), end="\n\n")
    print(trials, end="\n\n")
    print(f"Results are in {folder.path}; start with report.html.", flush=True)
    for failure in written.failures:
        announce(f"the fit is saved, but this could not be made: {failure}")
    if fit.converged is False:
        announce("the fit has NOT CONVERGED: do not report these numbers.")
        return status.NOT_CONVERGED
    if studies := fit.run.get("unconverged_studies"):
        announce(f"a fit for {', '.join(studies)} has NOT CONVERGED: do not report that study.")
        return status.NOT_CONVERGED
    return status.FAILED if written.failures else status.DONE


def _check_by(trials: "Trials", by: list[str]) -> None:
    from rtstan.checks.groups import MOST_GROUPS, Groups

    n_groups = len(Groups.of(trials, [name for name in by if name != "subject"], binned=True))
    if n_groups > MOST_GROUPS:
        raise InputError(
            f"--by gives {n_groups:,} groups, and a figure can show {MOST_GROUPS}. "
            "Choose columns with fewer levels."
        )
