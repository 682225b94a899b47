import numpy as np
import pytest

import rtstan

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
    """Of the correct process's estimates, and whether each interval holds the truth."""

    def compare(fit, table, parameter, level=0.9):
        rows = fit.estimates(level=level).query(
            "parameter == @parameter and match == True and subject.notna()"
        )
        both = rows.astype({"subject": int, "trial": int}).merge(table, on=["subject", "trial"])
        truth = both[f"true_{parameter}_correct"]
        return np.log(both["mean"] / truth), truth.between(both["lower"], both["upper"])

    return compare
