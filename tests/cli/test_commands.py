import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from bs4 import BeautifulSoup

import rtstan
from rtstan import resources
from rtstan.cli import COMMANDS, main, make_parser, sampling
from rtstan.engine.chains import ChainTask
from rtstan.models.base import Model
from rtstan.report import contents

COLUMNS = ["--subject", "subject", "--response", "response", "--correct-response", "stimulus"]
SHORT = ["--chains", "2", "--draws", "20", "--warmup", "60"]
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def data(small_trials, tmp_path):
    path = tmp_path / "my größe data.csv"
    small_trials.table.to_csv(path, index=False)
    return str(path)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(contents, "_add", lambda *_: None)


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rtstan", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}


def test_help_and_check_import_little(data):
    assert not imported_by("--help") & {"pandas", "numpy"}
    modules = imported_by("check", data, *COLUMNS)
    assert "pandas" in modules
    assert not modules & {"plotnine", "matplotlib", "arviz_base", "arviz_stats", "cmdstanpy"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: rtstan {command}" in capsys.readouterr().out


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"rtstan {rtstan.__version__}\n"


def test_check_passes_the_columns_on(data, capsys):
    table = pd.read_csv(data).query("emphasis == 'speed'")
    options = ["--keep", "emphasis == 'speed'", "--deadline", "9", "--truncated", "0.1", "none"]
    assert main(["check", data, *COLUMNS, *options, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["n_trials"] == len(table)
    assert facts["accuracy"] == pytest.approx((table["response"] == table["stimulus"]).mean())
    assert (facts["deadline_range"], facts["truncated"]) == ([9, 9], [0.1, None])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["observed"], ["observed", "observed"]),
        (["false"], None),
        (["0.1", "observed"], [0.1, "observed"]),
        (["none", "limit"], [0, "limit"]),
        ([], [0, "observed"]),
    ],
)
def test_truncation_may_be_observed_denied_or_a_column(data, tmp_path, capsys, words, expected):
    pd.read_csv(data).query("rt < 0.7").assign(limit=0.7).to_csv(tmp_path / "cut.csv", index=False)
    options = ["--truncated"] * bool(words) + words
    assert main(["check", str(tmp_path / "cut.csv"), *COLUMNS, *options, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["truncated"] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rt", "rtt"], "Did you mean 'rt'"),
        (["--threshold", "emphasys"], "Did you mean 'emphasis'"),
        (["--prior", "rate: mtch=normal(0, 1)"], "Did you mean 'rate: match'"),
        (["--prior", "normal(0, 1)"], "NAME=PRIOR"),
        (["--level", "90"], "between 0 and 1"),
        (["--chains", "1"], "2 or more"),
        (["--by", "nothing"], "no column 'nothing'"),
        (["--by", "rt"], "what it predicts"),
        (["--truncated", "0.2"], "a lower and an upper bound"),
        (["--scheduler", "unused"], "needs Dask"),
        (["--out", ""], "--out DIR"),
    ],
)
def test_bad_input_is_refused_before_sampling(
    data, tmp_path, capsys, monkeypatch, arguments, message
):
    monkeypatch.setattr(Model, "fit_with", lambda *_: pytest.fail("it began to fit"))
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["fit", data, *COLUMNS, "--out", str(tmp_path / "out"), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_scheduler_that_is_not_there_is_refused(data, tmp_path, capsys):
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))  # ours, and not listening
        for address in f"tcp://127.0.0.1:{idle.getsockname()[1]}", "nonsense://":
            assert (
                main(["fit", data, *COLUMNS, "--out", str(tmp_path), "--scheduler", address]) == 2
            )
            assert "Cannot reach a Dask scheduler" in capsys.readouterr().err


def test_describe_shows_a_replaced_prior(data, capsys):
    assert (
        main(["fit", data, *COLUMNS, "--prior", "rate: match = normal(2, 0.1)", "--describe"]) == 0
    )
    assert "rate: match ~ normal(2, 0.1)" in capsys.readouterr().out


def test_a_fit_with_hostile_labels_in_an_awkward_folder(small_trials, tmp_path, capsys):
    names = {
        "s1": SCRIPT,
        "s2": "=1+1",
        "s3": "-1",
        "s4": "007",
        "speed": "=2*3",
        "accuracy": "<i>é",
    }
    table = small_trials.table.replace(names).assign(gain=-0.5)
    table.to_csv(tmp_path / "data.csv", index=False)
    out = tmp_path / "größe results"
    command = ["fit", str(tmp_path / "data.csv"), *COLUMNS, "--threshold", "emphasis"]
    command += ["--seed", "1", "--level", "0.8", "--save-column", "gain", "--out", str(out)]
    before = sum(os.times()[:4])
    assert main(command) == 0
    assert capsys.readouterr().out.startswith("Converged")

    run = json.loads((out / "run.json").read_text())
    assert (run["seed"], run["n_trials"], run["n_subjects"], run["not_written"]) == (1, 960, 6, [])
    assert run["cpu_seconds"]["total"] > before + run["cpu_seconds"]["fit"]
    estimates = pd.read_csv(out / "estimates.csv")
    np.testing.assert_allclose(
        estimates["lower"], rtstan.load(out / "fit.nc").estimates(0.8)["lower"]
    )
    assert set(estimates["subject"].dropna()) == {SCRIPT, "'=1+1", "-1", "007", "s5", "s6"}
    trials = pd.read_csv(out / "trials.csv")
    assert {"p_fast", "p_slow"} < set(trials)
    assert set(trials["gain"]) == {-0.5}
    for path in out.glob("*.csv"):
        text = pd.read_csv(path, dtype=str, header=None).stack().dropna()
        assert not text.str.startswith("=").any(), path.name

    page = BeautifulSoup((out / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert not page.find_all(["script", "i", "link"])
    assert {SCRIPT, "=1+1", "<i>é"} <= {cell.get_text() for cell in page.find_all("td")}
    images = [image["src"] for image in page.find_all("img")]
    assert len(images) == len(list((out / "figures").iterdir())) > 0
    assert all(source.startswith("data:image/png") for source in images)

    saved = (out / "fit.nc").read_bytes()
    assert main(command) == 2
    assert (out / "fit.nc").read_bytes() == saved


def test_an_interrupted_unseeded_run_resumes(data, tmp_path, monkeypatch, no_figures, capsys):
    command = ["fit", data, *COLUMNS, *SHORT, "--out", str(tmp_path / "out")]

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("rtstan.output.files.write_fit", interrupt)
        assert main(command) == 130
    assert not (tmp_path / "out").exists()
    seed = int(capsys.readouterr().err.partition("with seed ")[2].split()[0])

    monkeypatch.setattr(ChainTask, "run", lambda *_: pytest.fail("a finished chain ran again"))
    status = main(command)
    run = json.loads((tmp_path / "out" / "run.json").read_text())
    assert run["seed"] == seed
    assert status == (0 if run["converged"] else 3)
    with sampling.open_options(make_parser().parse_args(command)) as options:
        assert options.seed != seed


def test_an_unconverged_fit_exits_with_3(data, tmp_path, monkeypatch, no_figures, capsys):
    monkeypatch.setattr(
        "rtstan.engine.sampling.MOST_DRAWS", 1
    )  # 40 draws cannot give an ESS of 400
    assert main(["fit", data, *COLUMNS, *SHORT, "--seed", "1", "--out", str(tmp_path)]) == 3
    assert capsys.readouterr().out.startswith("NOT CONVERGED")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no catchable SIGTERM")
def test_sigterm_leaves_no_traceback_process_or_output(data, tmp_path, small_fit):
    command = [sys.executable, "-m", "rtstan", "fit", data, *COLUMNS, "--seed", "1"]
    command += ["--draws", "100000", "--out", str(tmp_path / "out")]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (children := process.children(recursive=True)):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]
    assert process.returncode == 143
    assert "Traceback" not in said
    assert not psutil.wait_procs(children, timeout=5)[1]
    assert not (tmp_path / "out").exists()


def test_the_demo_recovers_its_truth_and_runs_twice(tmp_path, monkeypatch, no_figures, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    assert "Predictive checks passed" in capsys.readouterr().out
    estimates = pd.read_csv("rtstan-demo/estimates.csv")
    truth = pd.read_csv(resources.DATA / "simulated_demo_truth.csv")
    both = estimates.merge(truth).dropna(subset="subject")
    assert len(both) == 12 * 9
    assert both["value"].between(both["lower"], both["upper"]).mean() > 0.75

    fit = rtstan.load("rtstan-demo/fit.nc")
    monkeypatch.setattr(Model, "fit_with", lambda *_: fit)
    assert main(["demo"]) == 0
    (tmp_path / "rtstan-demo" / "run.json").write_text('{"command": "fit"}')
    assert main(["demo"]) == 2
