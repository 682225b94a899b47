import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from scipy import stats

import rtstan

settings.register_profile("rtstan", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("rtstan")

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def public_data():
    """Finds a public data set, which the project does not redistribute, or skips the test."""

    def find(name):
        folder = os.environ.get("RTSTAN_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"{name} is not in RTSTAN_DATA; docs/contributing.md says where it is from")
        return Path(folder) / name

    return find


@pytest.fixture(scope="session")
def reference():
    """The folder of independently computed densities."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def small_trials():
    """Simulated with SciPy: 6 subjects x 160 trials, with a lower threshold under speed."""
    rng = np.random.default_rng(11)
    subject = np.repeat(np.arange(6), 160)
    speed = np.tile([False, True], 480)
    own = np.exp(rng.normal(0, 0.12, (4, 6)))[:, subject]
    threshold = own[0] * np.where(speed, 0.85, 1.2)
    right, wrong = (
        stats.invgauss.rvs(1 / (threshold * rate), scale=threshold**2, random_state=rng)
        for rate in (3.5 * own[1], 1.2 * own[2])
    )
    stimulus = rng.integers(2, size=len(subject))
    labels = np.array(["left", "right"])
    table = pd.DataFrame(
        {
            "subject": [f"s{j + 1}" for j in subject],
            "emphasis": np.where(speed, "speed", "accuracy"),
            "stimulus": labels[stimulus],
            "response": labels[stimulus ^ (wrong < right)],
            "rt": np.round(np.minimum(right, wrong) + 0.25 * own[3], 4),
        }
    )
    return rtstan.read_trials(
        table, subject="subject", rt="rt", response="response", correct_response="stimulus"
    )


@pytest.fixture(scope="session")
def small_fit(small_trials):
    return rtstan.Race(threshold="emphasis").fit(small_trials, seed=1)


@pytest.fixture(scope="session")
def small_fixed_fit(small_trials):
    """One parameter has an identity link, one a log link, and one is fixed."""
    model = rtstan.LogNormalRace(meanlog="match + emphasis", nondecision=0.2)
    return model.fit(small_trials, seed=1)
