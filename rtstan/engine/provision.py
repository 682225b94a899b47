"""Choosing a toolchain, and downloading one when the machine has none that works."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from rtstan.engine import cache, installed
from rtstan.engine.flags import PLATFORM
from rtstan.engine.processes import run_all
from rtstan.engine.toolchain import VERSION, Toolchain
from rtstan.errors import ToolchainError

_INSTALLER = Path(__file__).with_name("conda_install.py")
_COMPLETE = "rtstan-complete"  # the last file that a download writes
_BY_HAND = f"install CmdStan {VERSION} or later and a C++ compiler, and set CMDSTAN to its folder"


def find_toolchain() -> Toolchain:
    """An earlier download, else a CmdStan that the user has, else a new download."""
    prefixes = [_prefix(folder) for folder in cache.readable()]
    earlier = [installed.conda_cmdstan(each) for each in prefixes if (each / _COMPLETE).exists()]
    for cmdstan in dict.fromkeys([*earlier, *installed.candidates()]):
        try:
            return installed.inspect(cmdstan)
        except installed.UnusableError as reason:
            cache.announce(f"not using the CmdStan in {cmdstan}: {reason}")
    return downloaded_toolchain()


def downloaded_toolchain() -> Toolchain:
    """conda-forge's CmdStan and compiler, installed in the cache if they are not there yet."""
    prefix = _prefix(cache.writable())
    with cache.locked(prefix):
        if not (prefix / _COMPLETE).exists():
            _download(prefix)
    try:
        return installed.inspect(installed.conda_cmdstan(prefix))
    except installed.UnusableError as reason:
        raise ToolchainError(
            f"The CmdStan that rtstan downloaded cannot be used: {reason}\n"
            f"Delete {prefix} to download it again, or {_BY_HAND}."
        ) from None


def _prefix(cache_folder: Path) -> Path:
    return cache_folder / "toolchains" / f"cmdstan-{VERSION}-{PLATFORM}"


def _download(prefix: Path) -> None:
    if os.environ.get("RTSTAN_NO_DOWNLOAD", "") not in ("", "0"):
        raise ToolchainError(
            "A Stan program has to be compiled, but there is no usable CmdStan and "
            f"RTSTAN_NO_DOWNLOAD forbids downloading one. Unset it, or {_BY_HAND}."
        )
    cache.announce(
        f"downloading CmdStan {VERSION} and a C++ compiler from conda-forge into {prefix} "
        "(once; about 210 MB, 1 GB unpacked; RTSTAN_NO_DOWNLOAD=1 forbids this)"
    )
    try:
        _install(prefix)
    except subprocess.CalledProcessError as error:
        if cache.is_full(error):
            raise
        raise ToolchainError(
            f"Could not install CmdStan from conda-forge: {error.output.strip()}\n"
            f"Check the connection and try again, or {_BY_HAND}."
        ) from None


def _install(prefix: Path) -> None:
    """Install in place, since conda packages record their prefix, and mark the end."""
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        with cache.workspace() as folder:
            run_all([[sys.executable, "-P", _INSTALLER, f"cmdstan={VERSION}", prefix]], folder)
        (prefix / _COMPLETE).touch()
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise
