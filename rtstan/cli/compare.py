"""Rank saved fits to the same trials by leave-one-out cross-validation."""

import argparse
import warnings
from pathlib import Path

import rtstan
from rtstan.cli import sampling, status
from rtstan.errors import InputError
from rtstan.output.folder import OutputFolder

TABLE = "comparison.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fits", nargs="+", metavar="FIT", help="a fit.nc, or a folder with one")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask scheduler's workers")
    sampling.add_folder_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from rtstan.checks.comparison import ComparisonWarning
    from rtstan.checks.differences import VERDICTS
    from rtstan.output.spreadsheet import write_csv

    paths = {name: _path(name) for name in arguments.fits}
    if len({path.resolve() for path in paths.values()}) < len(arguments.fits):
        raise InputError("The same fit is named twice.")
    inputs, folder = map(str, paths.values()), None
    if arguments.out:
        folder = OutputFolder(arguments.out, arguments.overwrite, inputs, [TABLE])
    fits = {name: rtstan.load(path) for name, path in paths.items()}
    with (
        sampling.open_executor(arguments.scheduler) as executor,
        warnings.catch_warnings(action="ignore", category=ComparisonWarning),
    ):
        table = rtstan.compare(fits, executor=executor)

    for name, caveats in zip(table["model"], table["caveats"], strict=True):
        if caveats:
            print(f"{name}: {caveats}")
    print("Best first. The elpd is per second of RT; elpd_diff is from the best.")
    shown = table.drop(columns="caveats").replace({"failed_checks": {"": "none"}})
    print(shown.to_string(index=False, float_format="{:.2f}".format))
    print(VERDICTS)
    if folder:
        with folder.staging() as stage:
            write_csv(table, stage / TABLE)
    return status.DONE if all(fit.converged for fit in fits.values()) else status.NOT_CONVERGED


def _path(name: str) -> Path:
    path = Path(name).expanduser()
    return path / "fit.nc" if path.is_dir() else path
