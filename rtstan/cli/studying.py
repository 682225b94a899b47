"""What the commands that run a study share, from their arguments to the output folder."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import rtstan
from rtstan.cli import columns, fit, sampling, status
from rtstan.engine.cache import announce
from rtstan.errors import InputError
from rtstan.output.folder import OutputFolder

if TYPE_CHECKING:
    from rtstan.fit import Fit
    from rtstan.models.base import Model
    from rtstan.trials import Trials

# From a study, its files by name: tables, and functions that make plots.
Files = Callable[[Any], dict[str, Any]]
RESULTS = ("run.json", "summary.csv", "runs.csv")  # which every study writes


def add_arguments(parser: argparse.ArgumentParser, replications: int, level: float) -> Any:
    """Returns the study's group of options."""
    parser.epilog = "FILE may be a saved fit (fit.nc), which gives both the design and the model."
    _add_design_arguments(parser)
    group = parser.add_argument_group("study")
    add = group.add_argument
    add("--replications", type=int, default=replications, metavar="N", help="default: %(default)s")
    add("--level", type=float, default=level, metavar="P", help="default: %(default)s")
    sampling.add_arguments(parser)
    sampling.add_folder_arguments(parser)
    return group


def design(arguments: argparse.Namespace) -> "tuple[Model, Trials, Fit | None]":
    """The model and trials that the arguments name, and any saved fit that they are from."""
    if not any(name.lower().endswith(".nc") for name in arguments.files):
        return fit.model(arguments), columns.read(arguments), None
    plain = argparse.ArgumentParser()
    _add_design_arguments(plain)
    defaults = vars(plain.parse_args(["--", arguments.files[0]]))
    for name in (name for name, value in defaults.items() if getattr(arguments, name) != value):
        extra = "the other files" if name == "files" else f"--{name.replace('_', '-')}"
        raise InputError(f"A saved fit gives both the design and the model: leave out {extra}.")
    saved = rtstan.load(arguments.files[0])
    return cast("Model", saved.model), saved.trials, saved


def run(arguments: argparse.Namespace, start: Callable[..., Any], files: Files) -> tuple[Any, int]:
    """Run `start(**options)`, write its files, and return the study and an exit status."""
    from rtstan.engine.workers import keeping

    if not arguments.out:
        raise InputError("Say where the results go with --out DIR.")
    inputs = [*arguments.files, getattr(arguments, "truth", None) or ""]
    folder = OutputFolder(arguments.out, arguments.overwrite, inputs, RESULTS)
    with sampling.open_options(arguments) as options, keeping():
        announce(f"running {arguments.replications:,} replications with seed {options.seed}")
        study = start(replications=arguments.replications, level=arguments.level, **vars(options))
        with folder.staging() as stage:
            is_whole = _write(files(study) | {"runs.csv": study.runs}, stage, study.shortfall())
            _write_record(study, vars(options), arguments.command, stage / "run.json")
    print(study, f"Results are in {folder.path}.", sep="\n\n", flush=True)
    if not is_whole:
        return study, status.FAILED
    return study, status.NOT_CONVERGED if study.shortfall() else status.DONE


def _add_design_arguments(parser: argparse.ArgumentParser) -> None:
    columns.add_arguments(parser)
    fit.add_model_arguments(parser)


def _write(files: dict[str, Any], folder: Path, warning: str) -> bool:
    """Whether all was written. A figure that fails does not cost the tables."""
    from rtstan.output.spreadsheet import write_csv

    is_whole = True
    for name, contents in files.items():
        if not callable(contents):
            write_csv(contents, folder / name, warning if name == "summary.csv" else "")
            continue
        try:
            contents().save(folder / name, dpi=150, verbose=False)
        except Exception as error:
            (folder / name).unlink(missing_ok=True)
            announce(f"{name} could not be made: {error}")
            is_whole = False
    return is_whole


def _write_record(study: Any, options: dict[str, Any], command: str, path: Path) -> None:
    from rtstan.models.base import cpu_seconds, versions

    record = {
        "command": command,
        **({"passed": study.passed} if hasattr(study, "passed") else {}),
        "replications": len(study.runs),
        "unconverged": study.n_unconverged,
        "failed": study.n_failed,
        "source": study.source,
        "level": study.level,
        **{name: options[name] for name in ("seed", "chains", "draws", "warmup")},
        "model": type(study.model).__name__,
        "arguments": {"model": study.model.arguments(), "trials": study.trials.arguments},
        "versions": versions(),
        "cpu_seconds": {"total": cpu_seconds()},
    }
    path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
