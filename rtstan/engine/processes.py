"""Child processes that do not outlive an interruption."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NoReturn

import psutil

Command = Sequence[str | Path]

_POLL_SECONDS = 0.02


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


def stop_children(match: str) -> None:
    """Kill this process's descendants whose command line contains `match`, and theirs."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if match in " ".join(child.cmdline()):
                _kill_tree(child.pid)


def run_all(commands: Sequence[Command], folder: Path, at_once: int = 1) -> list[str]:
    """Run the commands in `folder`, starting them in order, and return what each printed.

    The first to fail raises `subprocess.CalledProcessError`. However this ends, no process is
    left, and any temporary files are in `folder`.
    """
    environment = os.environ | dict.fromkeys(["TMPDIR", "TMP", "TEMP"], str(folder))
    running: dict[subprocess.Popen[bytes], IO[bytes]] = {}
    with ExitStack() as stack:
        # Files, not pipes, which would fill up. They stay out of `folder`, whose disk may be full.
        logs = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands]
        waiting = list(zip(commands, logs, strict=True))
        try:
            while waiting or running:
                while waiting and len(running) < at_once:
                    command, log = waiting.pop(0)
                    process = subprocess.Popen(
                        command,
                        cwd=folder,
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                    )
                    running[process] = log
                time.sleep(_POLL_SECONDS)
                for process in [each for each in running if each.poll() is not None]:
                    log = running.pop(process)
                    if process.returncode:
                        raise subprocess.CalledProcessError(
                            process.returncode, process.args, _text(log)
                        )
        finally:
            for process in running:
                if process.poll() is None:
                    _kill_tree(process.pid)
                    process.wait()
        return [_text(log) for log in logs]


def _raise_terminated(*_: object) -> NoReturn:
    raise Terminated


def _text(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace")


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
