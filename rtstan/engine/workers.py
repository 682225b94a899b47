"""Independent tasks, run on any executor, with finished ones kept until the whole job is done."""

import hashlib
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache as once
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, TypeVar

from rtstan.engine import cache, pools
from rtstan.engine.pools import cores
from rtstan.engine.processes import (
    JOB_TAG,
    remove_scratch,
    stop_children,
    supervised,
    uninterrupted,
)
from rtstan.errors import InputError, SamplingError, ToolchainError

KEPT_DAYS = 14
STOP_SECONDS = 10  # the longest wait for interrupted tasks, which may be on other machines
WAKE_SECONDS = 0.25  # a signal that lands on another thread does not wake the main one

Result = TypeVar("Result", covariant=True)
Value = TypeVar("Value")


class Task(Protocol[Result]):
    """A picklable piece of work that needs none of its caller's files."""

    def identity(self) -> bytes:
        """Bytes that differ between any two tasks with different results."""

    def run(self, tag: str) -> Result:
        """Do the work. Each process that it starts has `tag` in its command line."""


class Workers:
    """Runs tasks one after another, and keeps nothing: what a task uses for its own parts."""

    def __init__(self, tag: str) -> None:
        self._tag = tag

    def run(
        self,
        tasks: Sequence[Task[Value]],
        finished: Callable[[], object] = lambda: None,
        is_final: Callable[[Value], bool] = lambda _: True,
    ) -> list[Value]:
        """Each task's result, in order. `finished` is called once for each.

        A result that is not `is_final`, such as a record of failure, is never reused.
        """
        results = []
        for task in tasks:
            results.append(task.run(self._tag))
            finished()
        return results

    def map(self, function: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
        """`function` of each item, for work that is too quick to be worth keeping."""
        return [function(item) for item in items]


class ParallelWorkers(Workers):
    """Runs tasks side by side, and does not repeat those that an interrupted run had finished."""

    def __init__(self, executor: Executor, tag: str) -> None:
        super().__init__(tag)
        self._executor = executor
        self._folder = cache.writable() / "unfinished"
        self._kept: set[Path] = set()
        self._is_complete = True
        self._futures: dict[Future[Any], int] = {}

    def run(
        self,
        tasks: Sequence[Task[Value]],
        finished: Callable[[], object] = lambda: None,
        is_final: Callable[[Value], bool] = lambda _: True,
    ) -> list[Value]:
        paths = [self._path(task) for task in tasks]
        self._kept.update(paths)
        results = {}
        for index, path in enumerate(paths):
            with suppress(Exception):  # absent or damaged; unpickling can raise anything
                results[index] = _unpack(path.read_bytes())
            if index in results:
                finished()
        calls = {k: (task.run, self._tag) for k, task in enumerate(tasks) if k not in results}
        for index, result in self._as_finished(calls):
            results[index] = result
            if is_final(result):
                _keep(result, paths[index])
            else:
                self._is_complete = False
            finished()
        return [results[index] for index in range(len(tasks))]

    def map(self, function: Callable[[Any], Value], items: Sequence[Any]) -> list[Value]:
        results = dict(self._as_finished({k: (function, item) for k, item in enumerate(items)}))
        return [results[index] for index in range(len(items))]

    def stop(self) -> None:
        """Cancel the waiting tasks, and kill the running ones' programs until they give up."""
        running = [future for future in self._futures if not future.cancel()]
        deadline = time.monotonic() + STOP_SECONDS
        while not all(future.done() for future in running) and time.monotonic() < deadline:
            stop_children(self._tag)
            time.sleep(0.05)

    def forget(self) -> None:
        """Delete this job's kept results if it is complete, and any that no run came back for."""
        for path in self._folder.glob("*"):
            with suppress(OSError):
                is_old = time.time() - path.stat().st_mtime > KEPT_DAYS * 86400
                if is_old or (self._is_complete and path in self._kept):
                    path.unlink()

    def _as_finished(self, calls: dict[int, tuple[Any, Any]]) -> Iterator[tuple[int, Any]]:
        self._futures = {}
        try:
            for index, call in calls.items():
                with uninterrupted():  # or a task could run that `stop` does not know of
                    future = self._executor.submit(_perform, _version(), self._tag, *call)
                    self._futures[future] = index
            waiting = set(self._futures)
            while waiting:
                with uninterrupted():  # or `wait` could leave a future locked
                    done, waiting = wait(waiting, WAKE_SECONDS, FIRST_COMPLETED)
                for future in sorted(done, key=_has_failed):  # results are kept before an error
                    yield self._futures[future], future.result()
        except Exception as error:
            if not isinstance(error, BrokenExecutor | CancelledError) and not _is_dasks(error):
                raise
            raise SamplingError(
                "A worker stopped before it had finished: it may have been killed, run out of "
                f"memory or lost its scheduler ({type(error).__name__}). Run again to resume."
            ) from error

    def _path(self, task: Task[Any]) -> Path:
        return self._folder / hashlib.sha256(_version().encode() + task.identity()).hexdigest()


_HELD: ContextVar[list[ParallelWorkers] | None] = ContextVar("_HELD", default=None)


@contextmanager
def keeping() -> Iterator[None]:
    """Keep the tasks of the jobs in this block until it ends well, as when it saves the results."""
    held: list[ParallelWorkers] = []
    token = _HELD.set(held)
    try:
        yield
    finally:
        _HELD.reset(token)
    for workers in held:
        workers.forget()


@contextmanager
def open_workers(
    executor: Executor | None = None, *, processes: bool = False, most: int | None = None
) -> Iterator[Workers]:
    """Workers on `executor`, or on this machine's cores. No local process outlives the block.

    Local workers are threads, or `processes` for tasks that compute in Python; `most` caps them.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )
    tag = uuid.uuid4().hex[:12]
    size = min(cores(), most or cores())
    with supervised(), ExitStack() as stack:
        stack.callback(remove_scratch, tag)
        is_own_pool = executor is None and processes and size > 1  # which kills its own tasks
        if executor is None:
            pool = pools.processes(size, tag) if is_own_pool else pools.threads(size)
            executor = stack.enter_context(pool)
        workers = ParallelWorkers(executor, tag)
        if not is_own_pool:
            stack.callback(workers.stop)
        yield workers
    if (held := _HELD.get()) is None:
        workers.forget()
    else:
        held.append(workers)


@once
def _version() -> str:
    return version("rtstan")


def _perform(wanted: str, tag: str, function: Callable[[Any], Value], argument: Any) -> Value:
    """What runs on a worker."""
    if _version() != wanted:
        raise ToolchainError(
            f"A worker has rtstan {_version()}, but the job is from rtstan {wanted}. "
            "Install the same version everywhere."
        )
    token = JOB_TAG.set(tag)
    try:
        return function(argument)
    finally:
        JOB_TAG.reset(token)


def _has_failed(future: Future[Any]) -> bool:
    return future.cancelled() or future.exception() is not None


def _is_dasks(error: Exception) -> bool:
    return type(error).__module__.startswith("distributed.")


def _keep(result: object, path: Path) -> None:
    """Write whole or not at all. A result that cannot be kept is still used."""
    part = path.with_suffix(f".{uuid.uuid4().hex}")
    contents = pickle.dumps(result)
    try:
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            part.write_bytes(hashlib.sha256(contents).digest() + contents)
            part.replace(path)
    finally:
        with suppress(OSError):
            part.unlink()


def _unpack(kept: bytes) -> Any:
    checksum, contents = kept[:32], kept[32:]
    if hashlib.sha256(contents).digest() != checksum:
        raise ValueError("damaged")
    return pickle.loads(contents)
