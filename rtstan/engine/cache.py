"""The folder that holds the toolchain and the compiled programs, and how to share it safely."""

import errno
import functools
import getpass
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from rtstan.errors import ToolchainError

_ABANDONED_SECONDS = 24 * 3600


def announce(message: str) -> None:
    """Tell the user about something slow or surprising, before it happens."""
    print(f"rtstan: {message}", file=sys.stderr, flush=True)


def digest(*parts: object) -> str:
    """A short name that changes whenever any part does."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def readable() -> list[Path]:
    """The caches whose contents can be trusted, whether or not they can be written to."""
    folders = [_preferred(), _spare()] if _is_private(_spare()) else [_preferred()]
    return [folder for folder in folders if os.access(folder, os.R_OK | os.X_OK)]


def writable() -> Path:
    """The cache to write to: the user's, or else a private one among the temporary files."""
    preferred, spare = _preferred(), _spare()
    if _can_use(preferred):
        return preferred
    with suppress(OSError):
        spare.mkdir(mode=0o700)
    if not (_is_private(spare) and _can_use(spare)):
        raise ToolchainError(
            f"Cannot write and run programs in the cache {preferred}, or privately in {spare}. "
            "Set RTSTAN_CACHE to a folder that you can write to, on a disk with free space."
        )
    _announce_spare(preferred, spare)
    return spare


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Be the only process or thread that makes `target`. The lock dies with its holder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        announce(f"waiting for another process, which is preparing {target}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def workspace() -> Iterator[Path]:
    """An empty folder, removed afterwards, from which finished files move into the cache."""
    parent = writable() / "work"
    parent.mkdir(exist_ok=True)
    for old in parent.iterdir():  # what a power cut or SIGKILL left behind
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(old)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def publish(finished: Path, target: Path) -> None:
    """Move a file into place, so that `target` is whole or absent even after a crash."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(target)


def is_full(error: Exception) -> bool:
    """Whether a write or a command failed for want of disk space or quota."""
    said = f"{error} {getattr(error, 'output', '')}"
    return any(os.strerror(code) in said for code in (errno.ENOSPC, errno.EDQUOT))


def _preferred() -> Path:
    folder = os.environ.get("RTSTAN_CACHE") or platformdirs.user_cache_dir(
        "rtstan", appauthor=False
    )
    return Path(folder).expanduser().absolute()


def _spare() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(tempfile.gettempdir()) / f"rtstan-{user}"


def _is_private(folder: Path) -> bool:
    """Whether nobody else could have put an executable in this folder."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    if sys.platform == "win32":  # its temporary folder is the user's own
        return True
    is_mine = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return is_mine and not status.st_mode & 0o077


def _can_use(folder: Path) -> bool:
    """Whether programs can be written to this folder and run from it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return sys.platform != "linux" or not os.statvfs(folder).f_flag & os.ST_NOEXEC


@functools.cache  # once is enough
def _announce_spare(preferred: Path, spare: Path) -> None:
    announce(
        f"cannot write and run programs in {preferred}, so using {spare}; "
        "set RTSTAN_CACHE to choose a folder that lasts"
    )
