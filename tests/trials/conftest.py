import numpy as np
import pandas as pd
import pytest

from rtstan.trials import read_trials

COLUMNS = {"subject": "id", "response": "key", "correct_response": "side"}


@pytest.fixture
def table():
    """Two subjects by 20 trials; every fifth is an error, and RTs run from 0.3 to 1.5 s."""
    rng = np.random.default_rng(0)
    side = np.tile(["left", "right"], 20)
    wrong = np.arange(40) % 5 == 4
    return pd.DataFrame(
        {
            "id": np.repeat(["007", "012"], 20),
            "cue": np.tile(["café", "café", "no cue", "no cue"], 10),
            "contrast": np.tile([0.25, 0.5, 1.5, 2.0, 0.5], 8),
            "side": side,
            "key": np.where(wrong, side[::-1], side),
            "ok": (~wrong).astype(int),
            "rt": rng.choice(np.arange(300, 1500), 40, replace=False) / 1000,
        }
    )


@pytest.fixture
def read():
    """`read_trials` with the columns of `table` as defaults."""
    return lambda source, **changes: read_trials(source, **COLUMNS | changes)


@pytest.fixture
def assert_same():
    def check(actual, expected, columns=("cue", "contrast")):
        assert actual.subjects == expected.subjects
        assert actual.accumulators == expected.accumulators
        assert actual.kind == expected.kind
        for name in ("subject", "rt", "response", "correct_response", "trial", "deadline"):
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)
        pd.testing.assert_frame_equal(actual.predictors(columns), expected.predictors(columns))

    return check
