"""The arguments that say how and where to sample, and where the results go."""

import argparse
import socket
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rtstan.engine import cache
from rtstan.engine.options import Options
from rtstan.errors import InputError

CONNECT_SECONDS = 20
# Arguments that do not change the draws, so that a run may resume with others.
_INCIDENTAL = {"run", "overwrite", "scheduler", "level", "by", "save_column"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampling").add_argument
    add("--seed", type=int, metavar="N", help="default: a new one, which is recorded")
    add("--chains", type=int, metavar="N", help=f"default: {Options.chains}")
    add(
        "--draws",
        type=int,
        metavar="N",
        help=f"a chain, before any extension (default: {Options.draws})",
    )
    add("--warmup", type=int, metavar="N", help=f"iterations a chain (default: {Options.warmup})")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")


def add_folder_arguments(parser: argparse.ArgumentParser, default: str | None = None) -> Any:
    """`--out` and `--overwrite`. Returns their group, for a command's other output options."""
    group = parser.add_argument_group("output")
    where = "the folder for the results" + (f" (default: {default})" if default else "")
    group.add_argument("--out", metavar="DIR", default=default, help=where)
    group.add_argument("--overwrite", action="store_true", help="replace results already there")
    return group


@contextmanager
def open_options(arguments: argparse.Namespace) -> Iterator[Options]:
    """The options asked for. Until the block ends well, an unseeded command keeps its seed, so that
    running it again finds the chains that had finished."""
    given = {name: getattr(arguments, name) for name in ("seed", "chains", "draws", "warmup")}
    seed = Options.of(**given).seed  # which also refuses bad values
    with open_executor(arguments.scheduler) as executor:
        if arguments.seed is not None:
            yield Options.of(**given, executor=executor)
            return
        command = sorted(item for item in vars(arguments).items() if item[0] not in _INCIDENTAL)
        note = cache.writable() / "unfinished" / f"seed-{cache.digest(Path.cwd(), command)}"
        try:
            seed = int(note.read_text())
            cache.announce(f"resuming an unfinished run of this command, with its seed {seed}")
        except (OSError, ValueError):
            with suppress(OSError):
                note.parent.mkdir(exist_ok=True)
                note.write_text(str(seed))
        yield Options.of(**given | {"seed": seed}, executor=executor)
        note.unlink(missing_ok=True)


@contextmanager
def open_executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise InputError(
            "--scheduler needs Dask, which is not installed: pip install 'rtstan[dask]'."
        ) from None
    try:
        # Tried first, because a client that fails to connect is slow to say so and to close.
        socket.create_connection(get_address_host_port(address), CONNECT_SECONDS).close()
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
