"""Child processes that do not outlive an interruption."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NoReturn

import psutil

Command = Sequence[str | Path]

# The job that this thread works for, which its scratch folders and command lines name.
JOB_TAG: ContextVar[str] = ContextVar("JOB_TAG", default="")

_POLL_SECONDS = 0.02
_MOST_CHARACTERS = 4000  # one C++ error can run to megabytes


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. Whatever cleans up after Ctrl-C cleans up after this too."""


@contextmanager
def supervised() -> Iterator[None]:
    """Make SIGTERM raise `Terminated` inside the block, so that clean-up code runs.

    Python delivers signals to the main thread only; in any other this does nothing.
    """
    previous = signal.getsignal(signal.SIGTERM)  # None: set outside Python, and not restorable
    if previous is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def uninterrupted() -> Iterator[list[int]]:
    """Hold back Ctrl-C and SIGTERM until the block ends. It may clear the list of those held."""
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, lambda number, _: held.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and signal.getsignal(number) not in (None, signal.SIG_IGN)
    }
    try:
        yield held
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for arrived in held:
            signal.raise_signal(arrived)


def stop_children(match: str) -> None:
    """Kill this process's descendants whose command line contains `match`, and theirs."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if match in " ".join(child.cmdline()):
                _kill_tree(child.pid)


def scratch_prefix(tag: str = "") -> str:
    return f"rtstan-{tag or JOB_TAG.get()}-"


def remove_scratch(tag: str) -> None:
    """Remove the scratch folders that a job's killed workers left."""
    for folder in Path(tempfile.gettempdir()).glob(f"{scratch_prefix(tag)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def run_all(commands: Sequence[Command], folder: Path, at_once: int = 1) -> list[str]:
    """Run the commands in `folder`, starting them in order, and return what each printed.

    The first to fail raises `subprocess.CalledProcessError`. However this ends, no process is
    left, and any temporary files are in `folder`.
    """
    waiting = list(commands)
    running: set[_Job] = set()
    started: list[_Job] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                with uninterrupted():
                    started.append(_Job(waiting.pop(0), folder))
                running.add(started[-1])
            time.sleep(_POLL_SECONDS)
            running = {job for job in running if not job.has_succeeded()}
        return [job.output() for job in started]
    finally:
        for job in started:
            job.stop()


def describe(error: Exception) -> str:
    """A failed command's name and the start of what it printed, or any other error's message."""
    if not isinstance(error, subprocess.CalledProcessError):
        return str(error)
    printed = error.output[:_MOST_CHARACTERS].rstrip()
    return f"{Path(error.cmd[0]).name} stopped with status {error.returncode}.\n{printed}".rstrip()


class _Job:
    """A running command. Its output is kept in memory, since the disk may be full."""

    def __init__(self, command: Command, folder: Path) -> None:
        environment = os.environ | dict.fromkeys(["TMPDIR", "TMP", "TEMP"], str(folder))
        # A compiler from an environment that is not activated finds its helpers beside itself.
        environment["PATH"] = os.pathsep.join([str(Path(command[0]).parent), *os.get_exec_path()])
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._printed = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def has_succeeded(self) -> bool:
        """False while it runs; raises if it has failed."""
        status = self._process.poll()
        if status:
            raise subprocess.CalledProcessError(status, self._process.args, self.output())
        return status == 0

    def output(self) -> str:
        self._reader.join()
        return self._printed.decode(errors="replace")

    def stop(self) -> None:
        if self._process.poll() is None:
            _kill_tree(self._process.pid)
            self._process.wait()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            self._printed = pipe.read()


def _raise_terminated(*_: object) -> NoReturn:
    raise Terminated


def _kill_tree(pid: int) -> None:
    """Kill a process and its descendants, and wait until they are dead.

    None is reaped here: a `Popen` whose child someone else reaped reports success.
    """
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        process.suspend()  # so that it starts nothing new meanwhile
        try:
            for child in process.children():
                _kill_tree(child.pid)
        finally:
            process.kill()
        deadline = time.monotonic() + 5
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
