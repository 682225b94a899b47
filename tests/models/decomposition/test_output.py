"""The decomposition's figures, and `rtstan decompose`."""

import json

import numpy as np
import pandas as pd
import pytest

import rtstan
from rtstan.cli import main
from rtstan.plots import decomposition

FIGURES = {"families", "outliers", "sensorimotor_times", "decision_times", "estimates"}


@pytest.fixture
def command(simulated, tmp_path):
    simulated.iloc[::3].to_csv(tmp_path / "trials.csv", index=False)
    data = [str(tmp_path / "trials.csv"), "--subject", "subject", "--deadline", "4000"]
    return ["decompose", *data, "--seed", "1", "--out", str(tmp_path / "out")]


def test_figures_show_the_fit(exact_fit):
    table = exact_fit.contaminants().query("subject == 'b'")
    bars = rtstan.plots.outliers(exact_fit, "b").data.groupby("kind")["count"].sum()
    assert (bars["outliers"], bars["other trials"]) == (table["outlier"].sum(), len(table))

    curve = rtstan.plots.sensorimotor_times(exact_fit, "b").data.query("family == 'gaussian'")
    estimates = exact_fit.estimates().query("subject == 'b'").set_index("parameter")["mean"]
    sd = np.sqrt(np.cov(curve["time"], aweights=curve["density"], bias=True))
    assert sd == pytest.approx(estimates["sensorimotor_sd"], rel=0.01)

    scores = rtstan.plots.families(exact_fit).data.query("panel.str.startswith('LOO')")
    assert scores["value"].sum() == pytest.approx(exact_fit.families()["elpd_diff"].sum())


def test_figures_refuse_another_model_s_fit(small_fit):
    with pytest.raises(rtstan.InputError, match="not a Race's"):
        decomposition.figures(small_fit)


def test_exact_command_writes_everything(command, tmp_path):
    assert main([*command, "--sensorimotor", "constant"]) == 0
    out = tmp_path / "out"
    run = json.loads((out / "run.json").read_text())
    assert (run["converged"], run["not_written"]) == (True, [])
    assert {path.stem for path in (out / "figures").iterdir()} >= {*FIGURES, "qq"}
    assert pd.read_csv(out / "trials.csv")["p_outlier"].between(0, 1).all()
    assert pd.read_csv(out / "coverage.csv")["n"].sum() == 600
    assert "How far the data moved each prior" in (out / "report.html").read_text()


def test_variational_command_says_what_it_depends_on(command, tmp_path, capsys):
    options = ["--compare", "--start", "sensorimotor_mean=150", "--iterations", "30"]
    assert main([*command, "--method", "variational", *options]) == 0
    out = tmp_path / "out"
    run = json.loads((out / "run.json").read_text())
    assert (run["converged"], run["not_written"]) == (None, [])
    assert {path.stem for path in (out / "figures").iterdir()} == FIGURES
    assert len(pd.read_csv(out / "families.csv")) == 3
    for text in capsys.readouterr().out, (out / "report.html").read_text():
        assert "reflects its starting value (150 ms)" in text
        assert "converged" not in text.lower()
        assert "nan%" not in text


@pytest.mark.parametrize(
    "options",
    [
        ["--start", "150"],
        ["--sensorimotor", "normal"],
        ["--fix", "noise_ms=2"],
        ["--method", "variational", "--decision-mean", "trial"],
        ["--method", "variational", "--chains", "2"],
    ],
)
def test_command_refuses_bad_options(command, options, tmp_path):
    assert main([*command, *options]) == 2
    assert not (tmp_path / "out").exists()
