import json

import numpy as np
import pytest

import rtstan
from rtstan.cli import main

COLUMNS = {"subject": "subject", "rt": "rt", "response": "response", "correct_response": "side"}


@pytest.fixture(scope="session")
def read():
    return lambda table, **more: rtstan.read_trials(table, **COLUMNS | more)


@pytest.fixture(scope="session")
def table():
    """Simulated: four subjects, the last with fewer trials, and eight practice trials."""
    full = rtstan.simulate_cyclic(subjects=4, trials=168, seed=1)
    return full.query("subject < 4 or trial <= 136").reset_index(drop=True)


@pytest.fixture(scope="session")
def trials(table, read):
    return read(table, keep="trial > 8")


@pytest.fixture(scope="session")
def model():
    return rtstan.CyclicRace("intensity", periods=[2, 4, 8], knots=1, position="position")


@pytest.fixture(scope="session")
def fit(model, trials):
    return model.fit(trials, seed=1)


@pytest.fixture(scope="session")
def log_errors():
    """The correct process's estimates, with their `error` and `sd` in logs, beside the truth."""

    def compare(fit, table, parameter):
        rows = fit.estimates().query(
            "parameter == @parameter and match == True and subject.notna()"
        )
        both = rows.astype({"subject": int, "trial": int}).merge(table, on=["subject", "trial"])
        truth = both[f"true_{parameter}_correct"]
        return both.assign(
            error=np.log(both["mean"] / truth),
            sd=np.log(both["upper"] / both["lower"]) / (2 * 1.645),
            inside=truth.between(both["lower"], both["upper"]),
        )

    return compare


@pytest.fixture
def run_command(tmp_path):
    """`rtstan cyclic` on a table, with short chains: its status, its folder and its record."""

    def run(table, options):
        table.to_csv(tmp_path / "trials.csv", index=False)
        usual = (
            "--subject subject --response response --correct-response side --factor intensity "
            "--periods 8 --seed 1 --chains 2 --draws 20 --warmup 60"
        )
        out = tmp_path / "out"
        words = f"{usual} {options}".split()
        status = main(["cyclic", str(tmp_path / "trials.csv"), "--out", str(out), *words])
        return status, out, json.loads((out / "run.json").read_text())

    return run
