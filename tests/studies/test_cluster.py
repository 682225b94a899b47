"""A real Dask cluster on loopback: a scheduler, and two workers with their own folders."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from distributed import Client
from waiting import wait_for

import rtstan
from rtstan.cli import main
from rtstan.engine.compiler import executable

SETTINGS = {"replications": 4, "seed": 5, "chains": 2, "draws": 20, "warmup": 60}
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def start(role, folder, *arguments):
    """The cache starts with a copy of the built program, so that nothing is compiled."""
    built = executable("race")
    own = folder / "cache/builds" / built.parent.relative_to(built.parents[2])
    own.mkdir(parents=True)
    for file in [built, *built.parent.glob("lib*")]:
        shutil.copy(file, own)
    return psutil.Popen(
        [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *arguments],
        cwd=folder,
        env=os.environ | {"RTSTAN_CACHE": str(folder / "cache"), "TMPDIR": str(folder)},
        stderr=subprocess.DEVNULL,
    )


def kill(process):
    """As when a node goes down."""
    with suppress(psutil.Error):
        process.suspend()
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                each.kill()
    process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("cluster")
    file = ["--scheduler-file", str(root / "scheduler.json")]
    scheduler = start("scheduler", root / "scheduler", "--port", "0", *file)
    workers = [start("worker", root / n, "--nthreads", "1", "--no-nanny", *file) for n in "ab"]
    try:
        with Client(scheduler_file=file[1], timeout=300, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
            yield client, workers
    finally:
        for process in [*workers, scheduler]:
            kill(process)


@pytest.fixture(scope="module")
def local(small_fit):
    return rtstan.recover(small_fit.model, truth=small_fit, **SETTINGS)


def test_chains_and_loo_are_the_same_on_a_cluster(cluster, small_fit):
    executor = cluster[0].get_executor()
    fit = small_fit.model.fit(small_fit.trials, seed=small_fit.run["seed"], executor=executor)
    assert fit.posterior.identical(small_fit.posterior)
    assert fit.loo(executor).pointwise.equals(small_fit.loo().pointwise)


def test_the_command_line_gives_the_same_study_on_a_cluster(cluster, local, small_fit, tmp_path):
    small_fit.save(tmp_path / "fit.nc")
    settings = SETTINGS | {"scheduler": cluster[0].scheduler.address, "out": tmp_path / "out"}
    main(["recover", str(tmp_path / "fit.nc"), *(f"--{k}={v}" for k, v in settings.items())])
    numbers = ["replication", "truth", "mean", "lower", "upper"]
    found = pd.read_csv(tmp_path / "out/estimates.csv", converters=dict.fromkeys(numbers, float))
    assert found[numbers].equals(local.estimates[numbers].astype(float))


def test_a_study_survives_a_worker_killed_part_way(cluster, local, small_fit):
    client, (victim, _) = cluster

    def is_sampling():
        with suppress(psutil.Error):
            return any("engaged=1" in child.cmdline() for child in victim.children())

    with ThreadPoolExecutor(1) as aside:
        options = SETTINGS | {"truth": small_fit, "executor": client.get_executor()}
        running = aside.submit(rtstan.recover, small_fit.model, **options)
        wait_for(lambda: is_sampling() or running.done())
        assert not running.done(), running.result()
        kill(victim)
        study = running.result()
    assert len(client.nthreads()) == 1
    pd.testing.assert_frame_equal(study.estimates, local.estimates, check_exact=True)
    pd.testing.assert_frame_equal(study.runs, local.runs, check_exact=True)
