"""Compiling Stan programs into the cache, once, however many processes ask.

A build folder, `builds/FLAGS/TOOLCHAIN`, holds executables named for their sources, the libraries
they load, and CmdStan's `main.o`, which must have the same flags as they do or Eigen's alignment
differs. Files appear there whole or not at all: the libraries, then `main.o`, then executables.
"""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import psutil

from rtstan.engine import cache
from rtstan.engine.flags import Flags
from rtstan.engine.processes import run_all
from rtstan.engine.sources import Sources
from rtstan.engine.toolchain import EXE, Toolchain

_COMPILER_BYTES = 6 * 2**30  # the memory to allow for each compiler


def build(wanted: list[Sources], flags: Flags, toolchain: Toolchain) -> list[Path]:
    """The executables, compiling those that nobody has finished by the time their lock is free."""
    folder = cache.writable() / "builds" / flags.label / toolchain.label
    targets = {folder / f"{each.label}{EXE}": each for each in wanted}
    with ExitStack() as locks:
        for target in sorted(targets):  # always in one order, so that nobody deadlocks
            locks.enter_context(cache.locked(target))
        missing = {path: each for path, each in targets.items() if not os.access(path, os.X_OK)}
        if missing:
            _build(missing, folder / "main.o", flags, toolchain)
    return list(targets)


def _build(targets: dict[Path, Sources], main: Path, flags: Flags, toolchain: Toolchain) -> None:
    names = [each.name for each in targets.values()]
    cache.announce(
        f"compiling {', '.join(names)} with CmdStan {toolchain.version} "
        "(once; a few minutes for each program)"
    )
    with cache.workspace() as work:
        for each in targets.values():
            each.write(work)
        run_all([toolchain.translate(name, *flags.stanc) for name in names], work)
        _compile(names, main, flags, toolchain, work)
        for target, name in zip(targets, names, strict=True):
            linked = work / f"{name}.exe"
            run_all([toolchain.link(flags, [work / f"{name}.o", main], linked)], work)
            cache.publish(linked, target)


def _compile(names: list[str], main: Path, flags: Flags, toolchain: Toolchain, work: Path) -> None:
    """Compile the programs, and beside them whatever a new build folder lacks."""
    jobs = [toolchain.compile(flags, f"{name}.cpp", f"{name}.o") for name in names]
    with cache.locked(main):
        if not main.exists():
            first = toolchain.compile(flags, toolchain.main, "cmdstan-main.o")
            run_all([first, *jobs], work, _compilers_at_once())
            for library in toolchain.libraries():
                shutil.copyfile(library, work / library.name)
                cache.publish(work / library.name, main.with_name(library.name))
            cache.publish(work / "cmdstan-main.o", main)
            return
    run_all(jobs, work, _compilers_at_once())


def _compilers_at_once() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, psutil.virtual_memory().available // _COMPILER_BYTES))
