import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rtstan
from rtstan import resources
from rtstan.engine import program
from rtstan.engine.sources import programs, read_sources


def test_a_failure_shows_only_the_end_of_what_stan_said(monkeypatch):
    def fail(*arguments):
        rejected = f"\tException: {'x' * 5000}\n" * 1000
        raise RuntimeError(f"{rejected}Error: the last\nCommand and output files: a.csv")

    monkeypatch.setattr(program, "Program", fail)
    with (
        pytest.raises(rtstan.SamplingError, match=r"Error: the last$") as caught,
        program.open_program("race", {}),
    ):
        pass
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_stans_output_is_read_whatever_its_line_ending(tmp_path, monkeypatch, ending):
    values = np.array([[-1.5, 0.25, 30.0], [2.0, -700.0, -0.125]])
    rows = [
        str(row).replace(" ", "")
        for row in np.round(2**24 * np.arcsinh(values)).astype(int).tolist()
    ]
    console = tmp_path / "console.txt"
    console.write_bytes(b"".join(line.encode() + ending for line in ["method = sample", *rows, ""]))
    result = SimpleNamespace(stdout_files=[console], stan_variables=dict)

    def log_prob(command, **_):
        output = Path(command[-2].removeprefix("file="))
        output.write_bytes(ending.join([b"# model = toy", b"lp__,g_x", b"-1.5,2", b"-3,4", b""]))
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(program, "executable", Path)
    monkeypatch.setattr(program, "CmdStanModel", SimpleNamespace)
    monkeypatch.setattr(program.Program, "sample", lambda *_, **__: result)
    monkeypatch.setattr(program.subprocess, "run", log_prob)
    toy = program.Program("toy", b"{}", tmp_path)
    np.testing.assert_allclose(toy.generate()[1], values, rtol=1e-6)
    log_density, gradient = toy.gradients({"x": np.zeros(2)})
    assert (log_density.tolist(), gradient["x"].tolist()) == ([-1.5, -3], [2, 4])


def test_a_checkout_with_crlf_has_the_same_programs(tmp_path, monkeypatch):
    usual = [read_sources(name) for name in programs()]
    shutil.copytree(resources.STAN, tmp_path / "stan")
    for path in tmp_path.rglob("*.stan"):
        path.write_text(path.read_text("utf-8"), "utf-8", newline="\r\n")
    monkeypatch.setattr(resources, "STAN", tmp_path / "stan")
    assert [read_sources(name) for name in programs()] == usual
