"""Executables for Stan programs: shipped in the wheel, found in the cache, or compiled into it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rtstan import resources
from rtstan.engine import cache
from rtstan.engine.builder import build
from rtstan.engine.flags import Flags, choose_flags
from rtstan.engine.processes import describe, run_all, supervised
from rtstan.engine.provision import find_toolchain
from rtstan.engine.sources import Sources, programs, read_sources
from rtstan.engine.toolchain import EXE, VERSION, version_numbers
from rtstan.errors import ToolchainError

__all__ = ["executable", "memory_patterns", "programs", "setup"]


def executable(program: str | Path, *, tuned: bool = True) -> Path:
    """A ready executable for a shipped program, by name, or for any `.stan` file.

    With `tuned=False` it is built with CmdStan's default flags.
    """
    [path] = _executables([read_sources(program)], choose_flags(tuned))
    if sys.platform == "win32":  # or else cmdstanpy insists on finding a CmdStan, for its TBB
        os.environ.setdefault("STAN_TBB", str(path.parent))
    return path


def setup() -> dict[str, Path]:
    """The executable of every shipped program, compiling the missing ones side by side."""
    names = programs()
    paths = _executables([read_sources(name) for name in names], choose_flags(tuned=True))
    return dict(zip(names, paths, strict=True))


def memory_patterns(program: str | Path) -> str:
    """stanc's report of which variables are struct-of-arrays (`SoA`) in the tuned build."""
    sources = read_sources(program)
    options = [*choose_flags(tuned=True).stanc, "--debug-mem-patterns"]
    with supervised(), _explained([sources]), cache.workspace() as folder:
        sources.write(folder)
        return run_all([find_toolchain().translate(sources.name, *options)], folder)[0]


def _executables(wanted: list[Sources], flags: Flags) -> list[Path]:
    found = {each.name: path for each in wanted if (path := _ready(each, flags))}
    if missing := [each for each in wanted if each.name not in found]:
        with supervised(), _explained(missing):
            built = build(missing, flags, find_toolchain())
        found.update(zip([each.name for each in missing], built, strict=True))
    return [found[each.name] for each in wanted]


def _ready(sources: Sources, flags: Flags) -> Path | None:
    """The wheel's executable, else the cached one from the newest CmdStan.

    The flags name the CPU level, so a build that this CPU cannot run is never looked at.
    """
    for root in [resources.PRECOMPILED, *(folder / "builds" for folder in cache.readable())]:
        built = (root / flags.label).glob(f"*/{sources.label}{EXE}")
        runnable = {version_numbers(p.parent.name): p for p in built if os.access(p, os.X_OK)}
        if runnable and max(runnable) >= version_numbers(VERSION):
            return runnable[max(runnable)]
    return None


@contextmanager
def _explained(wanted: list[Sources]) -> Iterator[None]:
    """Turn a failed command or write into one `ToolchainError`."""
    try:
        yield
    except (subprocess.CalledProcessError, OSError) as error:
        cause = describe(error)
        if cache.is_full(error):
            cause = (
                f"the disk that holds {cache.writable()} is full. Free some space (CmdStan and "
                "its compiler take 1.2 GB), or set RTSTAN_CACHE to a folder on another disk."
            )
        elif "Killed" in cause:
            cause += "\nThe usual reason is too little memory: each compiler needs about 6 GB."
        names = ", ".join(each.name for each in wanted)
        raise ToolchainError(f"Could not compile {names}: {cause}") from None
