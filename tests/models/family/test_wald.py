"""The Wald functions against 60-digit values, through the program that fits use."""

import numpy as np
import pandas as pd
import pytest

from rtstan import Race
from rtstan.engine.pilot import subject_likelihood


@pytest.fixture(params=["all rows", "rows in the fast form's range"])
def rows(request, reference):
    """One row past that range sends the whole vector to the exact form, so try both."""
    table = pd.read_csv(reference / "wald.csv")
    return table if request.param == "all rows" else table.query("threshold * rate < 140")


def assert_close(found, expected, tolerance):
    assert (np.abs(found - expected) / np.maximum(1, np.abs(expected))).max() < tolerance


def evaluate(model, trials, theta):
    """Each reference row is a subject with one trial, of which half is nondecision time."""
    with model.bind(trials).likelihood(trials).piloting() as program:
        value, gradient = subject_likelihood(program)(np.log(np.column_stack(theta))[None])
    return value[0], gradient[0] / np.column_stack(theta)


def test_density(rows, bare_trials):
    t, b, v = (rows[name].to_numpy() for name in ["time", "threshold", "rate"])
    trials = bare_trials(2 * t, 0 * rows.index, n=1, subject=np.arange(len(t)))
    value, gradient = evaluate(Race(contaminants=None), trials, [v, b, t])
    assert_close(value, rows["log_pdf"], 1e-9)
    by_time = -1.5 / t + b**2 / (2 * t**2) - v**2 / 2
    assert_close(gradient, np.column_stack([b - v * t, 1 / b - b / t + v, -by_time]), 1e-6)


def test_survival_and_its_derivatives(rows, bare_trials):
    t, b, v = (rows[name].to_numpy() for name in ["time", "threshold", "rate"])
    trials = bare_trials(2 * t, 0 * rows.index, right=None, subject=np.arange(len(t)))
    model = Race(rate="0 + accumulator", threshold="0 + accumulator", contaminants=None)
    # This winner's log density is -log(t sqrt(2 pi)), and its slope in time -1.5 / t.
    value, gradient = evaluate(model, trials, [t**-0.5, v, t**0.5, b, t])
    assert_close(value + np.log(t * np.sqrt(2 * np.pi)), rows["log_survival"], 1e-9)
    assert_close(gradient[:, 1], rows["d_log_survival_d_rate"], 1e-6)
    assert_close(gradient[:, 3], rows["d_log_survival_d_threshold"], 1e-6)
    assert_close(1.5 / t - gradient[:, 4], rows["d_log_survival_d_time"], 1e-6)
