"""Independent tasks, run on any executor, with finished ones kept until the whole job is done."""

import hashlib
import os
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, TypeVar

from rtstan.engine import cache
from rtstan.engine.processes import stop_children, supervised

KEPT_DAYS = 14

Result = TypeVar("Result", covariant=True)


class Task(Protocol[Result]):
    """A picklable piece of work that needs none of its caller's files."""

    def identity(self) -> bytes:
        """Bytes that differ between any two tasks with different results."""

    def run(self, tag: str) -> Result:
        """Do the work. Each process that it starts has `tag` in its command line."""


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Runs tasks, and does not repeat those that an interrupted run had finished."""

    def __init__(self, executor: Executor, tag: str) -> None:
        self._executor = executor
        self._tag = tag
        self._folder = cache.writable() / "unfinished"
        self.kept: list[Path] = []

    def run(
        self, tasks: Sequence[Task[Result]], finished: Callable[[], object] = lambda: None
    ) -> list[Result]:
        """Each task's result, in order. `finished` is called once for each."""
        paths = [self._path(task) for task in tasks]
        self.kept += paths
        results = {}
        for index, path in enumerate(paths):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                results[index] = pickle.loads(path.read_bytes())
                finished()
        futures = {
            self._executor.submit(task.run, self._tag): index
            for index, task in enumerate(tasks)
            if index not in results
        }
        try:
            for future in as_completed(futures):
                results[futures[future]] = future.result()
                _keep(future.result(), paths[futures[future]])
                finished()
        finally:
            for future in futures:
                future.cancel()
        return [results[index] for index in range(len(tasks))]

    def forget(self) -> None:
        """Delete this job's kept results, and any that no run came back for."""
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if path in self.kept or time.time() - path.stat().st_mtime > KEPT_DAYS * 86400:
                    path.unlink()

    def _path(self, task: Task[Any]) -> Path:
        name = hashlib.sha256(version("rtstan").encode() + task.identity()).hexdigest()
        return self._folder / name


@contextmanager
def open_workers(executor: Executor | None = None) -> Iterator[Workers]:
    """Workers on `executor`, or on this machine's cores. No local process outlives the block."""
    tag = uuid.uuid4().hex[:12]
    threads = ThreadPoolExecutor(cores())  # each only waits for a Stan process
    workers = Workers(executor or threads, tag)
    with supervised():
        try:
            yield workers
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            while any(thread.is_alive() for thread in threads._threads):  # one may be just starting
                stop_children(tag)
                time.sleep(0.05)
            stop_children(tag)
            raise
        finally:
            threads.shutdown()
    workers.forget()


def _keep(result: object, path: Path) -> None:
    """Write whole or not at all. A result that cannot be kept is still used."""
    part = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(exist_ok=True)
        part.write_bytes(pickle.dumps(result))
        part.replace(path)
    except OSError:
        part.unlink(missing_ok=True)
