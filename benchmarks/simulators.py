"""Simulated races for validation, drawn with SciPy and none of rtstan's code. Times are in s."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

# The population's medians, and the sds of subjects' logs.
POPULATION = {"rate_correct": 3.0, "rate_error": 1.0, "threshold": 1.2, "nondecision": 0.25}
SPREAD = {"rate_correct": 0.15, "rate_error": 0.15, "threshold": 0.15, "nondecision": 0.1}


def wald_times(threshold: np.ndarray, rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return stats.invgauss.rvs(1 / (threshold * rate), scale=threshold**2, random_state=rng)


def subjects(
    n_subjects: int,
    n_trials: int,
    rng: np.random.Generator,
    population: Mapping[str, float] = POPULATION,
    spread: Mapping[str, float] = SPREAD,
) -> pd.DataFrame:
    """A row for each trial, with its subject's values in columns that start `true_`."""
    values = {
        f"true_{name}": median * rng.lognormal(0, spread[name], n_subjects)
        for name, median in population.items()
    }
    table = pd.DataFrame({"subject": [f"p{j + 1}" for j in range(n_subjects)], **values})
    return table.loc[table.index.repeat(n_trials)].reset_index(drop=True)


def with_outcomes(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The table with a `stimulus`, `response` and `rt` from each row's true values."""
    threshold = table["true_threshold"].to_numpy()
    right, wrong = (
        wald_times(threshold, table[f"true_rate_{side}"].to_numpy(), rng)
        for side in ("correct", "error")
    )
    labels, stimulus = np.array(["left", "right"]), rng.integers(2, size=len(table))
    return table.assign(
        stimulus=labels[stimulus],
        response=labels[stimulus ^ (wrong < right)],
        rt=np.minimum(right, wrong) + table["true_nondecision"],
    )
