"""Finding a CmdStan and a C++ compiler that work, or downloading them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rtstan.engine import cache
from rtstan.engine.processes import run_all
from rtstan.errors import ToolchainError

VERSION = "2.39"  # the CmdStan that is downloaded, and the oldest that is used
EXE = ".exe" if sys.platform == "win32" else ""

_DOWNLOADER = Path(__file__).with_name("download.py")
_COMPLETE = "rtstan-complete"  # the last file that a download writes


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan, which is only ever read, with a compiler and the TBB library that suit it."""

    cmdstan: Path
    version: str
    cxx: tuple[str, ...]
    tbb_headers: Path
    tbb_folder: Path

    @property
    def stanc(self) -> Path:
        return self.cmdstan / "bin" / f"stanc{EXE}"

    @property
    def math(self) -> Path:
        return self.cmdstan / "stan" / "lib" / "stan_math"

    @property
    def label(self) -> str:
        return f"cmdstan-{self.version}-{cache.digest(str(self.cmdstan), self.cxx)}"


class _UnusableError(Exception):
    """Why a CmdStan cannot be used."""


def find_toolchain() -> Toolchain:
    """An earlier download, else a CmdStan that the user has, else a new download."""
    for folder in cache.readable():
        if (_prefix(folder) / _COMPLETE).exists():
            return _inspect_download(_prefix(folder))
    for cmdstan in dict.fromkeys(_installed()):
        try:
            return _inspect(cmdstan)
        except _UnusableError as reason:
            cache.announce(f"not using the CmdStan in {cmdstan}: {reason}")
    return _download()


def version_numbers(text: str) -> tuple[int, ...]:
    """The first version number in `text`, in a form that sorts; empty if there is none."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def _installed() -> Iterator[Path]:
    if chosen := os.environ.get("CMDSTAN"):
        yield Path(chosen).expanduser().absolute()
    releases = Path("~/.cmdstan").expanduser().glob("cmdstan-*")
    yield from sorted(releases, key=lambda path: version_numbers(path.name), reverse=True)
    if (conda := os.environ.get("CONDA_PREFIX")) and _conda_cmdstan(Path(conda)).is_dir():
        yield _conda_cmdstan(Path(conda))


def _conda_cmdstan(prefix: Path) -> Path:
    return prefix / ("Library/bin/cmdstan" if sys.platform == "win32" else "bin/cmdstan")


def _prefix(cache_folder: Path) -> Path:
    return cache_folder / "toolchains" / f"cmdstan-{VERSION}"


def _inspect(cmdstan: Path) -> Toolchain:
    version = _settings(cmdstan / "makefile").get("CMDSTAN_VERSION")
    if version is None:
        raise _UnusableError("it has no CmdStan makefile")
    if version_numbers(version) < version_numbers(VERSION):
        raise _UnusableError(f"it is version {version}, and rtstan needs {VERSION} or later")
    local = _settings(cmdstan / "make" / "local")
    tbb = _tbb(cmdstan, local)
    reason = "there is no C++ compiler"
    for cxx in _compilers(cmdstan, local):
        toolchain = Toolchain(cmdstan, version, cxx, *tbb)
        try:
            _try_out(toolchain)
        except _UnusableError as failure:
            reason = str(failure)
        else:
            return toolchain
    raise _UnusableError(reason)


def _settings(makefile: Path) -> dict[str, str]:
    """The plain assignments in a makefile."""
    try:
        text = makefile.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return {}
    return dict(re.findall(r"^(\w+)[ \t]*[:?]?=[ \t]*([^#\n]*?)[ \t]*(?:#.*)?$", text, re.M))


def _conda_root(cmdstan: Path) -> Path | None:
    """The folder with `bin`, `include` and `lib`, if this CmdStan is a conda package."""
    for prefix in cmdstan.parents:
        if (prefix / "conda-meta").is_dir() and _conda_cmdstan(prefix) == cmdstan:
            return cmdstan.parent.parent
    return None


def _tbb(cmdstan: Path, local: dict[str, str]) -> tuple[Path, Path]:
    """The folders of TBB's headers and libraries: conda's, the user's choice, or CmdStan's own."""
    if root := _conda_root(cmdstan):
        return root / "include", root / "lib"
    bundled = cmdstan / "stan" / "lib" / "stan_math" / "lib"
    headers = cmdstan / local.get("TBB_INC", next(bundled.glob("tbb_*/include"), bundled))
    folder = cmdstan / local.get("TBB_LIB", bundled / "tbb")
    if not any(folder.glob("*tbb.*")):
        raise _UnusableError("it has not been built (run `make build` there)")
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
    """Run stanc, and build a few lines of C++17."""
    with cache.workspace() as folder:
        (folder / "probe.cpp").write_text("#include <optional>\nint main() {}\n")
        probe = [*toolchain.cxx, "-std=c++17", "probe.cpp", "-o", "probe"]
        try:
            run_all([[toolchain.stanc, "--version"], probe], folder)
        except subprocess.CalledProcessError as error:
            raise _UnusableError(f"{error.cmd[0]} does not work: {error.output.strip()}") from None
        except (FileNotFoundError, PermissionError) as error:
            raise _UnusableError(f"{error.filename} cannot be run") from None


def _inspect_download(prefix: Path) -> Toolchain:
    try:
        return _inspect(_conda_cmdstan(prefix))
    except _UnusableError as reason:
        raise ToolchainError(
            f"The CmdStan that rtstan downloaded cannot be used: {reason}\n"
            f"To download it again, delete {prefix}."
        ) from None


def _download() -> Toolchain:
    by_hand = (
        f"install CmdStan {VERSION} or later and a C++ compiler, and set CMDSTAN to its folder"
    )
    if os.environ.get("RTSTAN_NO_DOWNLOAD", "") not in ("", "0"):
        raise ToolchainError(
            "A Stan program has to be compiled, but there is no usable CmdStan and "
            f"RTSTAN_NO_DOWNLOAD forbids downloading one. Unset it, or {by_hand}."
        )
    prefix = _prefix(cache.writable())
    with cache.locked(prefix):
        if not (prefix / _COMPLETE).exists():
            cache.announce(
                f"downloading CmdStan {VERSION} and a C++ compiler from conda-forge into {prefix} "
                "(once; about 210 MB, 1 GB unpacked; RTSTAN_NO_DOWNLOAD=1 forbids this)"
            )
            try:
                _install(prefix)
            except subprocess.CalledProcessError as error:
                raise ToolchainError(
                    f"Could not install CmdStan from conda-forge: {error.output.strip()}\n"
                    f"Check the connection and that 1.5 GB are free in {prefix.parent}, "
                    f"or {by_hand}."
                ) from None
    return _inspect_download(prefix)


def _install(prefix: Path) -> None:
    """Install in place, since conda packages record their prefix, and mark the end."""
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        with cache.workspace() as folder:
            run_all([[sys.executable, "-P", _DOWNLOADER, f"cmdstan={VERSION}", prefix]], folder)
        (prefix / _COMPLETE).touch()
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise
