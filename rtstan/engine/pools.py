"""This machine's cores, as executors."""

import importlib
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import psutil
from threadpoolctl import threadpool_limits

from rtstan.engine.processes import remove_scratch, scratch_prefix, stop_children

_ORPHAN_SECONDS = 0.5


def cores() -> int:
    """How many cores this process may use, within any container's quota and LOKY_MAX_CPU_COUNT."""
    import loky

    return loky.cpu_count()


@contextmanager
def threads(size: int) -> Iterator[Executor]:
    """For tasks that mostly wait for a Stan process."""
    with ThreadPoolExecutor(size) as pool:
        yield pool


@contextmanager
def processes(size: int, tag: str) -> Iterator[Executor]:
    """For tasks that compute in Python. Unlike multiprocessing, loky does not run the user's
    script again in each process, so the script needs no `__main__` guard."""
    import loky

    pool = loky.ProcessPoolExecutor(size, initializer=_serve, initargs=(os.getpid(), tag))
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


class _BlasLimit:
    """The limit is the whole process's: the first thread in sets it and the last out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = threadpool_limits(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


# Tasks already fill the cores, and a sum's rounding may depend on how many threads shared it.
ONE_BLAS_THREAD = _BlasLimit()


def _serve(parent: int, tag: str) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with, args=(parent, tag), daemon=True).start()
    # On import, cmdstanpy makes a folder that a killed process would leave behind.
    usual, tempfile.tempdir = tempfile.gettempdir(), tempfile.mkdtemp(prefix=scratch_prefix(tag))
    importlib.import_module("cmdstanpy")
    tempfile.tempdir = usual


def _die_with(parent: int, tag: str) -> None:
    while parent in (process.pid for process in psutil.Process().parents()):
        time.sleep(_ORPHAN_SECONDS)
    stop_children(tag)
    # The task would try again beside any clean-up here. Replacing the process ends it first.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    os.execve(sys.executable, [sys.executable, "-m", __name__, tag], environment)


if __name__ == "__main__":  # a worker that has lost its parent
    stop_children(sys.argv[1])
    remove_scratch(sys.argv[1])
