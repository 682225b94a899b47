"""Whatever stops a job, it ends in the right result or one clear message, and leaves no process."""

import dataclasses
import errno
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import psutil
import pytest
from waiting import wait_for

import rtstan
from rtstan.engine import cache, program
from rtstan.engine.chains import ChainTask
from rtstan.engine.compiler import executable
from rtstan.engine.processes import JOB_TAG
from rtstan.engine.workers import keeping, open_workers

SHORT = {"seed": 1, "chains": 2, "draws": 20, "warmup": 60}
COLUMNS = ["--subject", "subject", "--response", "response", "--correct-response", "stimulus"]
# It has no `__main__` guard, as users' scripts have none.
STUDY = f"""
import rtstan, rtstan.engine.workers
rtstan.engine.workers.cores = lambda: 2
print("started", flush=True)
fit = rtstan.load("fit.nc")
study = rtstan.recover(fit.model, truth=fit, replications=4, **{SHORT})
study.estimates.to_pickle("estimates.pickle")
"""


class Place:
    """An empty scratch folder, and a cache that holds only the built programs."""

    def __init__(self, root):
        self.root, self.scratch = root, root / "scratch"
        self.scratch.mkdir()
        (root / "cache").mkdir()
        (root / "cache/builds").symlink_to(executable("race").parents[2])
        self.jobs = []

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *arguments]
        self.jobs.append(psutil.Popen(command, cwd=self.root, start_new_session=True, **pipes))
        return self.jobs[-1]

    def kept(self):
        return [path for path in self.root.glob("cache/unfinished/*") if not path.suffix]

    def processes(self):
        """The living ones among those started here, and among their descendants."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_ours = os.getsid(process.pid) in {job.pid for job in self.jobs}
                if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def chains(self):
        with suppress(psutil.Error):
            return [process for process in self.processes() if "engaged=1" in process.cmdline()]

    def assert_is_left_clean(self):
        wait_for(lambda: not self.processes())
        assert not list(self.scratch.iterdir())


@pytest.fixture
def place(tmp_path, monkeypatch, small_fit):
    place = Place(tmp_path)
    small_fit.save(tmp_path / "fit.nc")
    small_fit.trials.table.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.py").write_text(STUDY)
    monkeypatch.setenv("RTSTAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(place.scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(place.scratch))
    yield place
    for process in place.processes():
        process.kill()
    for job in place.jobs:
        with job:  # closes its pipes, which would otherwise fail a later test
            pass


@pytest.fixture(scope="module")
def short_fit(small_trials):
    return rtstan.Race().fit(small_trials, **SHORT)


@pytest.fixture(scope="module")
def short_study(small_fit):
    with ThreadPoolExecutor(2) as executor:
        return rtstan.recover(
            small_fit.model, truth=small_fit, replications=4, executor=executor, **SHORT
        )


FAULTS = {
    "chain killed": (lambda job, chain: chain.kill(), 1, "may have been killed"),
    "Ctrl-C": (lambda job, chain: os.killpg(job.pid, signal.SIGINT), 130, "stopped"),
    "SIGTERM": (lambda job, chain: job.terminate(), 143, "stopped"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fit_that_is_stopped_says_so_once(place, fault):
    act, status, words = FAULTS[fault]
    endless = ["--warmup", "100000000", "--out", "out"]
    job = place.start("-m", "rtstan", "fit", "data.csv", *COLUMNS, *endless)
    act(job, wait_for(place.chains)[0])
    error = job.communicate(timeout=300)[1]
    assert job.returncode == status
    assert error.count("rtstan: ") == 2  # what it was fitting, and why it stopped
    assert words in error
    assert "Traceback" not in error
    assert not (place.root / "out").exists()
    place.assert_is_left_clean()


@pytest.mark.parametrize("fault", ["Ctrl-C", "SIGTERM"])
def test_a_study_that_is_stopped_says_so_once(place, fault):
    act, status, words = FAULTS[fault]
    endless = ["--replications", "2", "--warmup", "100000000", "--out", "out"]
    job = place.start("-m", "rtstan", "recover", "fit.nc", *endless)
    act(job, wait_for(place.chains)[0])
    error = job.communicate(timeout=300)[1]
    assert job.returncode == status
    assert [words in line for line in error.splitlines()] == [False, True]
    place.assert_is_left_clean()


def interrupt_this_thread():
    signal.pthread_kill(threading.get_ident(), signal.SIGINT)


def sleep_until_killed(tag, started=lambda: None):
    """Whether the program was killed, and did not end by itself."""
    with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(20)", tag]) as program:
        started()
    return program.returncode != 0


def test_an_interrupt_that_lands_on_a_workers_thread_stops_the_job():
    """The system gives a process's signal to any one of its threads."""
    killed = []

    def later():
        time.sleep(0.2)  # by when the main thread is waiting
        interrupt_this_thread()

    with pytest.raises(KeyboardInterrupt), open_workers() as workers:
        workers.map(lambda _: killed.append(sleep_until_killed(JOB_TAG.get(), later)), [None])
    assert killed == [True]


def test_a_task_that_is_being_handed_out_at_an_interrupt_is_stopped():
    killed, started = [], threading.Event()

    class Interrupted(ThreadPoolExecutor):
        def submit(self, *arguments):
            future = super().submit(*arguments)
            started.wait()
            interrupt_this_thread()
            return future

    with Interrupted(1) as pool, pytest.raises(KeyboardInterrupt), open_workers(pool) as workers:
        workers.map(lambda _: killed.append(sleep_until_killed(JOB_TAG.get(), started.set)), [None])
    assert killed == [True]


def test_a_killed_study_resumes_and_outlives_a_killed_chain(short_study, place):
    job = place.start("study.py")
    wait_for(lambda: place.kept() and place.chains())
    job.kill()
    job.communicate(timeout=300)
    wait_for(lambda: not place.processes())
    (cmdstanpys,) = place.scratch.iterdir()  # the killed caller's own, which is empty
    cmdstanpys.rmdir()
    assert 0 < len(place.kept()) < 4

    job = place.start("study.py")
    chains = []
    while job.poll() is None and not (chains := place.chains()):
        time.sleep(0.005)
    with suppress(psutil.NoSuchProcess, IndexError):  # on a busy machine, they may be over
        chains[0].kill()
    assert job.communicate(timeout=300) == ("started\n", "")
    found = pd.read_pickle(place.root / "estimates.pickle")
    pd.testing.assert_frame_equal(found, short_study.estimates, check_exact=True)
    assert not place.kept()
    place.assert_is_left_clean()


def test_a_fit_started_again_runs_only_the_missing_chains(short_fit, place, monkeypatch):
    ran, run = [], ChainTask.run

    def counted(task, tag):
        if len(ran) == most:
            raise KeyboardInterrupt
        ran.append(task.identity())
        return run(task, tag)

    monkeypatch.setattr(ChainTask, "run", counted)
    with ThreadPoolExecutor(1) as executor:
        most = 3
        with pytest.raises(KeyboardInterrupt):
            short_fit.model.fit(short_fit.trials, executor=executor, **SHORT)
        assert len(place.kept()) == 3
        most = None
        fit = short_fit.model.fit(short_fit.trials, executor=executor, **SHORT)
    assert fit.posterior.identical(short_fit.posterior)
    assert len(set(ran)) == len(ran) > 3
    assert not place.kept()


def test_stan_is_given_paths_of_one_length_whatever_the_folder(short_fit, place, monkeypatch):
    """Their lengths can change the last bit of a gradient, and so every later draw."""
    wrapper, lengths = place.root / "race", []
    log = place.root / "commands"
    wrapper.write_text(f"#!/bin/sh\necho \"$*\" >> '{log}'\nexec '{executable('race')}' \"$@\"\n")
    wrapper.chmod(0o755)
    monkeypatch.setattr(program, "executable", lambda name: wrapper)
    for folder in place.scratch, place.scratch / "größer":
        folder.mkdir(exist_ok=True)
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        assert short_fit.model.fit(short_fit.trials, **SHORT).posterior.equals(short_fit.posterior)
        paths = [word.partition(b"=")[2] for word in log.read_bytes().split() if b"=/" in word]
        lengths += [path.rindex(b"/") for path in paths]
        log.unlink()
    assert set(lengths) == {program.FOLDER_LENGTH}


@pytest.mark.parametrize("blocks", [1, 4, 16, 40, 100])
def test_output_cut_short_by_a_full_disk_is_never_used(short_fit, place, monkeypatch, blocks):
    """Past a size limit writes fail silently, as Stan's do on a full disk."""
    wrapper = place.root / "race"
    limited = f"trap '' XFSZ; ulimit -f {blocks}; exec '{executable('race')}' \"$@\""
    wrapper.write_text(f"#!/bin/sh\n{limited}\n")
    wrapper.chmod(0o755)
    monkeypatch.setattr(program, "executable", lambda name: wrapper)
    with pytest.raises(rtstan.SamplingError, match="disk space"):
        short_fit.model.fit(short_fit.trials, **SHORT)
    place.assert_is_left_clean()


def fill(folder, monkeypatch):
    write = Path.write_bytes

    def half(path, data):
        if not path.is_relative_to(folder):
            return write(path, data)
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", half)


def test_a_full_scratch_disk_stops_a_study(small_fit, place, monkeypatch):
    fill(place.scratch, monkeypatch)
    with pytest.raises(rtstan.SamplingError, match=r"^Stan's working files.*No space left"):
        rtstan.recover(small_fit.model, truth=small_fit, replications=1)
    place.assert_is_left_clean()


@dataclasses.dataclass
class Square:
    x: int

    def identity(self):
        return bytes([self.x])

    def run(self, tag):
        return self.x**2


def test_a_full_cache_costs_only_the_keeping(place, monkeypatch):
    fill(cache.writable(), monkeypatch)
    with open_workers() as workers:
        assert workers.run([Square(2), Square(3)]) == [4, 9]
        assert not list(place.root.glob("cache/unfinished/*"))


def test_tasks_are_kept_until_their_results_are_saved_and_damage_is_noticed(place):
    with pytest.raises(OSError, match="not saved"), keeping():
        with open_workers() as workers:
            workers.run([Square(2)])
        raise OSError("not saved")
    (kept,) = place.kept()
    assert kept.read_bytes().endswith(b"K\x04.")
    kept.write_bytes(kept.read_bytes()[:-2] + b"\x05.")
    with keeping(), open_workers() as workers:
        assert workers.run([Square(2)]) == [4]
    assert not place.kept()


def test_a_dead_worker_is_explained(place):
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as executor,
        pytest.raises(rtstan.SamplingError, match="A worker stopped"),
        open_workers(executor) as workers,
    ):
        workers.map(os._exit, [1])
