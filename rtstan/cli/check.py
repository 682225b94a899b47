"""Show what is read from the data, what is set aside, and why. Needs no Stan."""

import argparse
import json

from rtstan.cli import columns, status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    columns.add_arguments(parser)
    add = parser.add_argument_group("output").add_argument
    add(
        "--by", action="append", default=[], metavar="COLUMN", help="split each subject's row by it"
    )
    add("--json", action="store_true", help="print the main facts as JSON")


def run(arguments: argparse.Namespace) -> int:
    from rtstan.trials.overview import check_text, overview

    trials = columns.read(arguments)
    print(
        json.dumps(overview(trials), indent=2)
        if arguments.json
        else check_text(trials, arguments.by)
    )
    return status.DONE
