"""Where CmdStan may already be installed, and whether an installation works."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rtstan.engine import cache
from rtstan.engine.flags import choose_flags
from rtstan.engine.processes import Command, describe, run_all
from rtstan.engine.toolchain import EXE, VERSION, Toolchain, version_numbers

_PROBE = "#include <optional>\n#include <tbb/blocked_range.h>\nint main() {}\n"


class UnusableError(Exception):
    """Why a CmdStan cannot be used."""


def candidates() -> Iterator[Path]:
    """`CMDSTAN`, cmdstanpy's releases from the newest down, and the active conda environment's."""
    if chosen := os.environ.get("CMDSTAN"):
        yield Path(chosen).expanduser().absolute()
    if os.access(folder := Path("~/.cmdstan").expanduser(), os.R_OK):
        releases = folder.glob("cmdstan-*/")
        yield from sorted(releases, key=lambda path: version_numbers(path.name), reverse=True)
    if (conda := os.environ.get("CONDA_PREFIX")) and conda_cmdstan(Path(conda)).is_dir():
        yield conda_cmdstan(Path(conda))


def conda_cmdstan(prefix: Path) -> Path:
    """Where conda-forge's package puts CmdStan."""
    return prefix / ("Library/bin/cmdstan" if sys.platform == "win32" else "bin/cmdstan")


def inspect(cmdstan: Path) -> Toolchain:
    """Pair a CmdStan with the first compiler that works, or raise `UnusableError`."""
    version = _settings(cmdstan / "makefile").get("CMDSTAN_VERSION")
    if version is None:
        raise UnusableError("it has no CmdStan makefile")
    if version_numbers(version) < version_numbers(VERSION):
        raise UnusableError(f"it is version {version}, and rtstan needs {VERSION} or later")
    local = _settings(cmdstan / "make" / "local")
    tbb = _tbb(cmdstan, local)
    reasons = []
    for cxx in _compilers(cmdstan, local):
        toolchain = Toolchain(cmdstan, version, cxx, *tbb)
        try:
            _try_out(toolchain)
        except UnusableError as reason:
            reasons.append(reason)
        else:
            return toolchain
    raise reasons[0] if reasons else UnusableError("there is no C++ compiler")


def _settings(makefile: Path) -> dict[str, str]:
    """The plain assignments in a makefile."""
    try:
        text = makefile.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return {}
    assignments = re.findall(r"^(\w+) *[:?]?=([^#\n]*)", text, re.MULTILINE)
    return {name: value.strip() for name, value in assignments}


def _conda_root(cmdstan: Path) -> Path | None:
    """The folder with `bin`, `include` and `lib`, if this CmdStan is a conda package."""
    for prefix in cmdstan.parents:
        if conda_cmdstan(prefix) == cmdstan and (prefix / "conda-meta").is_dir():
            return cmdstan.parent.parent
    return None


def _tbb(cmdstan: Path, local: dict[str, str]) -> tuple[Path, Path]:
    """The folders of TBB's headers and libraries: conda's, the user's choice, or CmdStan's own."""
    # On Windows, conda-forge's package builds CmdStan's own, and does not depend on conda's.
    if sys.platform != "win32" and (root := _conda_root(cmdstan)):
        return root / "include", root / "lib"
    bundled = cmdstan / "stan" / "lib" / "stan_math" / "lib"
    headers = cmdstan / local.get("TBB_INC", next(bundled.glob("tbb_*/include"), bundled))
    folder = cmdstan / local.get("TBB_LIB", bundled / "tbb")
    if not any(folder.glob("*tbb.*")):
        raise UnusableError("it has not been built (run `make build` there)")
    return headers, folder


def _compilers(cmdstan: Path, local: dict[str, str]) -> Iterator[tuple[str, ...]]:
    """The compilers to try. A conda package's own comes first, activated or not."""
    if root := _conda_root(cmdstan):
        for pattern in ("*-g++", "*-clang++"):
            yield from ((str(path),) for path in sorted(root.glob(f"bin/{pattern}{EXE}")))
    usual = ["clang++", "g++"] if sys.platform == "darwin" else ["g++", "clang++"]
    for setting in dict.fromkeys([local.get("CXX"), os.environ.get("CXX"), *usual]):
        words = shlex.split(setting or "", posix=sys.platform != "win32")
        if words and (path := shutil.which(words[0])):
            yield (str(Path(path).absolute()), *words[1:])


def _try_out(toolchain: Toolchain) -> None:
    """Run stanc, and build three lines of C++ just as a program would be built."""
    flags = choose_flags(tuned=True)
    with cache.workspace() as folder:
        (folder / "probe.cpp").write_text(_PROBE)
        try:
            steps: list[Command] = [
                [toolchain.stanc, "--version"],
                toolchain.compile(flags, "probe.cpp", "probe.o"),
                toolchain.link(flags, [folder / "probe.o"], folder / "probe.exe"),
            ]
            run_all(steps, folder)
        except (subprocess.CalledProcessError, OSError) as error:
            if cache.is_full(error):  # no fault of this toolchain
                raise
            raise UnusableError(describe(error)) from None
