"""Fits whose posterior is the truth, so that the checks can be tested with no sampling."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rtstan
from rtstan.cli.demo import COLUMNS

TRUTH = {
    "rate: Intercept": np.log(2.0),
    "rate: match": 1.0,
    "threshold: Intercept": 0.0,
    "threshold: emphasis": -0.2,
    "nondecision: Intercept": np.log(0.25),
}


@pytest.fixture(scope="session")
def known():
    def make(seed=0, n_subjects=8, n=250, labels=("left", "right"), scale=1, **reading):
        rng = np.random.default_rng(seed)
        size = n_subjects * n
        stimulus = rng.choice(labels, size)
        table = pd.DataFrame(
            {
                "subject": np.repeat([f"s{j + 1}" for j in range(n_subjects)], n),
                "emphasis": rng.choice(["accuracy", "speed"], size),
                "stimulus": stimulus,
                "response": stimulus,
                "rt": scale * rng.uniform(0.4, 0.55, size),
            }
        )
        if "nogo" in reading:
            table.loc[stimulus == reading["nogo"], ["rt", "response"]] = np.nan
        design = rtstan.read_trials(table, **COLUMNS | {"truncated": False} | reading)
        priors = {name: rtstan.Normal(value, 1e-9) for name, value in TRUTH.items()}
        priors["sd(subject)*"] = rtstan.HalfNormal(0.1)
        priors["shares"] = rtstan.Dirichlet(100, 1, 1, *[2] * ("deadline" in reading))
        model = rtstan.Race(rate="match", threshold="emphasis", priors=priors)
        structure = model.bind(design)
        truth = structure.prior_draws(1, rng)
        data = structure.simulate(truth, design, rng)
        posterior = {
            name: (["chain", "draw", *(f"{name}{k}" for k in range(1, x.ndim))], x[None])
            for name, x in truth.items()
        }
        return rtstan.Fit(
            model=model,
            trials=design.with_outcomes(data.rt[0], data.response[0]),
            posterior=xr.Dataset(posterior),
            sample_stats=xr.Dataset(),
            run={"seed": seed + 1000, "converged": True},
            tables={},
        )

    return make


@pytest.fixture(scope="session")
def fit(known):
    return known()


@pytest.fixture(
    scope="session",
    params=[
        {},
        {"labels": ("a", "b", "c"), "deadline": 0.6},
        {"labels": ("go", "stop"), "deadline": 0.8, "nogo": "stop"},
        {"truncated": (0.38, 0.7)},
    ],
    ids=["plain", "omissions", "nogo", "truncated"],
)
def experiment(request):
    return request.param
