"""Executables for Stan programs: shipped in the wheel, found in the cache, or compiled into it.

A build folder, `FLAGS/TOOLCHAIN/`, holds executables named for their sources, the libraries they
load, and CmdStan's `main.o`, which must have the same flags as they do or Eigen's alignment
differs. Files appear there whole or not at all, and executables last.
"""

import errno
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from rtstan import resources
from rtstan.engine import cache, commands
from rtstan.engine.flags import Flags, choose_flags
from rtstan.engine.processes import run_all, supervised
from rtstan.engine.sources import Sources, programs, read_sources
from rtstan.engine.toolchain import EXE, VERSION, Toolchain, find_toolchain, version_numbers
from rtstan.errors import ToolchainError

__all__ = ["executable", "memory_patterns", "programs", "setup"]

_COMPILER_BYTES = 3 * 2**30  # the memory to allow for each compiler


def executable(program: str | Path, *, tuned: bool = True) -> Path:
    """A ready executable for a shipped program, by name, or for any `.stan` file.

    With `tuned=False` it is built with CmdStan's default flags.
    """
    return _executables([read_sources(program)], choose_flags(tuned))[0]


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
        return run_all([commands.translate(find_toolchain(), sources.name, *options)], folder)[0]


def _executables(wanted: list[Sources], flags: Flags) -> list[Path]:
    found = {each.label: path for each in wanted if (path := _ready(each, flags))}
    if missing := [each for each in wanted if each.label not in found]:
        with supervised(), _explained(missing):
            found |= _build_once(missing, flags, find_toolchain())
    return [found[each.label] for each in wanted]


def _ready(sources: Sources, flags: Flags) -> Path | None:
    """The wheel's executable, else the cached one from the newest CmdStan.

    The flags name the CPU level, so a build that this CPU cannot run is never looked at.
    """
    for root in [resources.PRECOMPILED, *(folder / "builds" for folder in cache.readable())]:
        built = (root / flags.label).glob(f"*/{sources.label}{EXE}")
        by_version = {version_numbers(path.parent.name): path for path in built if _runs(path)}
        if by_version and max(by_version) >= version_numbers(VERSION):
            return by_version[max(by_version)]
    return None


def _runs(path: Path) -> bool:
    return os.access(path, os.X_OK)


def _build_once(wanted: list[Sources], flags: Flags, toolchain: Toolchain) -> dict[str, Path]:
    """Compile whatever no other process has finished by the time its lock is free."""
    folder = cache.writable() / "builds" / flags.label / toolchain.label
    targets = {each.label: folder / f"{each.label}{EXE}" for each in wanted}
    with ExitStack() as locks:
        for target in sorted(targets.values()):  # in one order, so that nobody deadlocks
            locks.enter_context(cache.locked(target))
        if missing := [each for each in wanted if not _runs(targets[each.label])]:
            _build(missing, flags, toolchain, folder)
    return targets


def _build(wanted: list[Sources], flags: Flags, toolchain: Toolchain, folder: Path) -> None:
    names = [each.name for each in wanted]
    cache.announce(
        f"compiling {', '.join(names)} with CmdStan {toolchain.version} "
        "(once; a minute or two for each program)"
    )
    main = folder / "main.o"
    with cache.workspace() as work:
        for each in wanted:
            each.write(work)
        run_all([commands.translate(toolchain, name, *flags.stanc) for name in names], work)
        jobs = [commands.compile_object(toolchain, flags, f"{n}.cpp", f"{n}.o") for n in names]
        with ExitStack() as lock:
            lock.enter_context(cache.locked(main))
            if main.exists():
                lock.close()
                run_all(jobs, work, _compilers_at_once())
            else:
                source = toolchain.cmdstan / "src" / "cmdstan" / "main.cpp"
                jobs.insert(0, commands.compile_object(toolchain, flags, source, "cmdstan-main.o"))
                run_all(jobs, work, _compilers_at_once())
                for library in commands.libraries(toolchain):
                    shutil.copyfile(library, work / library.name)
                    cache.publish(work / library.name, folder / library.name)
                cache.publish(work / "cmdstan-main.o", main)
        for each in wanted:
            run_all([commands.link(toolchain, flags, each.name, main, work)], work)
            cache.publish(work / f"{each.name}{EXE}", folder / f"{each.label}{EXE}")


def _compilers_at_once() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, psutil.virtual_memory().available // _COMPILER_BYTES))


@contextmanager
def _explained(wanted: list[Sources]) -> Iterator[None]:
    """Turn a failed command or write into one `ToolchainError`."""
    try:
        yield
    except subprocess.CalledProcessError as error:
        cause = f"{Path(error.cmd[0]).name} stopped with status {error.returncode}.\n{error.output}"
    except OSError as error:
        cause = str(error)
    else:
        return
    if any(os.strerror(code) in cause for code in (errno.ENOSPC, errno.EDQUOT)):
        cause = "the cache's disk is full. Free some space, or set RTSTAN_CACHE to another disk."
    names = ", ".join(each.name for each in wanted)
    raise ToolchainError(f"Could not compile {names}: {cause[:4000].strip()}") from None
