import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rtstan


@pytest.fixture(scope="session")
def design_trials():
    """Simulated trials of 12 subjects, with predictors of every kind and arbitrary RTs."""
    rng, n = np.random.default_rng(0), 12 * 48
    subject, trial = np.divmod(np.arange(n), 48)
    table = pd.DataFrame(
        {
            "subject": [f"s{j + 1}" for j in subject],
            "group": np.where(subject % 2, "old", "young"),
            "age": 20.0 + 4.5 * subject,
            "anxiety": rng.normal(size=12)[subject],
            "cue": np.where(trial % 2, "valid", "invalid"),
            "load": trial // 2 % 3,
            "session": 1 + trial // 24,
            "theta": rng.normal(size=n),
            "stimulus": rng.choice(["left", "right"], n),
            "response": rng.choice(["left", "right"], n),
            "rt": rng.lognormal(-0.6, 0.25, n),
        }
    )
    columns = {"response": "response", "correct_response": "stimulus", "session": "session"}
    return rtstan.read_trials(table, subject="subject", truncated=False, **columns)


@pytest.fixture(scope="session")
def prior_fit(design_trials):
    """Makes a fit whose draws are the prior's, as they would be if the data said nothing."""

    def make(model, n=400):
        draws = model.bind(design_trials).prior_draws(n, np.random.default_rng(1))
        posterior = xr.Dataset(
            {
                name: (["chain", "draw", *(f"{name}_{k}" for k in range(x.ndim - 1))], x[None])
                for name, x in draws.items()
            }
        )
        run = {"converged": True, "seed": 1, "attempts": [{}]}
        empty = {"sample_stats": xr.Dataset(), "tables": {}}
        return rtstan.Fit(model=model, trials=design_trials, posterior=posterior, run=run, **empty)

    return make
