"""CPU time in G, and peak memory.

Machines differ and drift, so time is counted in G: the CPU time of one gradient of
textbook_race.stan on the Forstmann data, measured in the same run.
"""

import resource
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from datasets import public


@dataclass
class Cost:
    """CPU and wall seconds, and the most bytes resident at once; child processes included."""

    cpu: float = 0
    wall: float = 0
    memory: int = 0


def _cpu() -> float:
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(each.ru_utime + each.ru_stime for each in used)


@contextmanager
def measured(own_memory: bool = True) -> Iterator[Cost]:
    """The cost of the block. Memory is sampled every 20 ms, and the sampling is not counted."""
    cost, process, done = Cost(), psutil.Process(), threading.Event()

    def watch() -> None:
        while True:
            with suppress(psutil.Error):
                own = process.cmdline()  # a child that is still starting shares this one's memory
                others = [c for c in process.children(recursive=True) if c.cmdline() != own]
                resident = sum(p.memory_info().rss for p in others + [process] * own_memory)
                cost.memory = max(cost.memory, resident)
            if done.wait(0.02):
                cost.cpu -= time.thread_time()
                return

    watcher = threading.Thread(target=watch)
    cpu, wall = _cpu(), time.perf_counter()
    watcher.start()
    try:
        yield cost
    finally:
        done.set()
        watcher.join()
        cost.cpu += _cpu() - cpu
        cost.wall = time.perf_counter() - wall


@cache
def textbook() -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The baseline program, built with CmdStan's default flags, its data and starting values."""
    from cmdstanpy import CmdStanModel, disable_logging

    from rtstan.engine.compiler import executable

    disable_logging()  # its steps are tiny on purpose
    table = pd.read_csv(public("forstmann2008.csv"))
    min_rt = table.groupby("subject")["rt"].min().to_numpy()
    data = {
        "N": len(table),
        "J": len(min_rt),
        "subject": table["subject"].to_numpy(),
        "condition": pd.factorize(table["condition"])[0] + 1,
        "correct": (table["stim"] == table["resp"]).to_numpy(dtype=int),
        "rt": table["rt"].to_numpy(),
        "min_rt": min_rt,
    }
    start = {"mu": [1.3, 0, 0.1, 0.1, 0.1, 1.7], "sigma": [0.2] * 6, "z": np.zeros((6, data["J"]))}
    program = executable(Path(__file__).with_name("textbook_race.stan"), tuned=False)
    return CmdStanModel(exe_file=program), data, start


def gradient_seconds() -> float:
    """G: the CPU seconds of 315 tiny leapfrog steps of the baseline, divided by their number."""
    model, data, start = textbook()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = model.sample(
        data,
        inits=start,
        seed=1,
        chains=1,
        iter_warmup=0,
        iter_sampling=5,
        adapt_engaged=False,
        step_size=1e-6,
        max_treedepth=6,
        show_progress=False,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    spent = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return float(spent / result.method_variables()["n_leapfrog__"].sum())


class Unit:
    """G for one piece of work after another: the mean of its values just before and just after."""

    def __init__(self) -> None:
        self._last = gradient_seconds()

    def since_last(self) -> float:
        before, self._last = self._last, gradient_seconds()
        return (before + self._last) / 2
