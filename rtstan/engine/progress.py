"""Signs of life from a long fit, where there is no terminal to show a progress bar in."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rtstan.engine.cache import announce
from rtstan.engine.options import Options

SECONDS = 60.0  # between lines


@contextmanager
def heartbeat(options: Options) -> Iterator[None]:
    """While the block runs, log a line a minute, unless there are bars or `progress` is False."""
    if options.progress is not None:
        yield
        return
    started, finished = time.monotonic(), threading.Event()

    def log() -> None:
        while not finished.wait(SECONDS):
            announce(f"still fitting, after {(time.monotonic() - started) / 60:.0f} min")

    thread = threading.Thread(target=log, name="rtstan-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
