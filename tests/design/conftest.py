import numpy as np
import pandas as pd
import pytest

from rtstan.design import Design
from rtstan.families import get_family
from rtstan.trials import Trials


def _table(n_subjects=4, n_trials=72, seed=0):
    """A three-choice experiment with within, between and item predictors."""
    rng = np.random.default_rng(seed)
    n = n_subjects * n_trials
    subject = np.repeat(np.arange(n_subjects), n_trials)
    trial = np.tile(np.arange(1, n_trials + 1), n_subjects)
    return pd.DataFrame(
        {
            "id": [f"s{j + 1}" for j in subject],
            "position": trial,
            "cond": rng.choice(["speed", "accuracy", "neutral"], n),
            "hard": rng.random(n) < 0.4,
            "level": rng.choice([2, 10, 1], n),
            "x": rng.gamma(2, 3, n),
            "group": np.where(subject % 2, "old", "young"),
            "age": 20.0 + 3 * subject**1.5,
            "day": 1 + (trial - 1) * 2 // n_trials,
            "item": [f"w{k}" for k in rng.integers(1, 16, n)],
            "word": rng.choice(["blue", "green", "red", "XXX"], n),
            "ink": rng.choice(["blue", "green", "red"], n),
            "rt": 0.3 + rng.gamma(2, 0.1, n),
        }
    )


def _trials(table, kind="choice"):
    """Trials in the table's own row order, with `ink` as the right response."""
    subject, subjects = pd.factorize(table["id"], sort=True)
    right, labels = pd.factorize(table["ink"], sort=True)
    accumulators = {"accuracy": ("correct", "error"), "simple": ("response",)}
    return Trials(
        table=table.reset_index(drop=True),
        subject=subject,
        subjects=tuple(subjects),
        rt=table["rt"].to_numpy(),
        accumulators=accumulators.get(kind, tuple(map(str, labels))),
        response=np.zeros_like(right),
        correct_response={"choice": right, "accuracy": np.zeros_like(right)}.get(kind),
        kind=kind,
        trial=table["position"].to_numpy(),
        unit="s",
        arguments={"subject": "id"},
        sources={"rt": ["rt"], "correct_response": ["ink"]},
    )


@pytest.fixture(scope="session")
def make_table():
    return _table


@pytest.fixture(scope="session")
def make_trials():
    return _trials


@pytest.fixture
def table():
    return _table()


@pytest.fixture(scope="session")
def build():
    """Build a design on a table; return it with its trials."""

    def build(rate="1", threshold="1", nondecision="1", table=None, kind="choice"):
        trials = _trials(_table() if table is None else table, kind)
        formulas = {"rate": rate, "threshold": threshold, "nondecision": nondecision}
        return Design.build(get_family("race").parameters, formulas, trials), trials

    return build
