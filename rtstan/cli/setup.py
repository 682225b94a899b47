"""Get the toolchain and compile the Stan programs now, not at the first fit."""

import argparse

from rtstan.cli import status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> int:
    from rtstan.engine.compiler import setup

    for name, path in setup().items():
        print(f"{name} is ready: {path}")
    return status.DONE
