"""The command line.

A command is a module here, named in `COMMANDS`. The first line of its docstring is its help, and
it has `add_arguments(parser)` and `run(arguments) -> exit status`. So that `--help` is quick, it
imports the rest of rtstan only inside `run`.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Collection, Sequence

import rtstan
from rtstan.cli import status
from rtstan.engine.cache import announce
from rtstan.engine.processes import Terminated, supervised
from rtstan.errors import InputError, RtstanError

COMMANDS = [
    "demo",
    "check",
    "fit",
    "cyclic",
    "decompose",
    "compare",
    "recover",
    "calibrate",
    "setup",
]


def make_parser(detailed: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the `detailed` commands get their options, which may take imports to list."""
    parser = argparse.ArgumentParser(
        prog="rtstan",
        description="Bayesian response-time modelling on Stan. Start with `rtstan demo`.",
        epilog="Exit status: 0 done, 1 failed, 2 bad input, 3 finished but not converged.",
    )
    parser.add_argument("--version", action="version", version=f"rtstan {rtstan.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in detailed:
            module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for labels that the terminal lacks
    try:
        with supervised():
            parser = make_parser(sys.argv[1:2] if argv is None else argv[:1])
            arguments = parser.parse_args(argv)
            if arguments.command is None:
                parser.print_help()
                return status.BAD_INPUT
            result = arguments.run(arguments)
            sys.stdout.flush()
            return result
    except RtstanError as error:
        announce(str(error))
        return status.BAD_INPUT if isinstance(error, InputError) else status.FAILED
    except KeyboardInterrupt as stop:
        announce("stopped. The same command picks up any work that had finished.")
        return status.TERMINATED if isinstance(stop, Terminated) else status.INTERRUPTED
    except BrokenPipeError:  # as in `rtstan check ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return status.FAILED
    except (MemoryError, OSError) as error:
        announce(str(error) or "out of memory.")
        return status.FAILED
