"""A table of simulated trials from parameter values that the user gives. Times are in ms."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rtstan.arrays import Floats
from rtstan.errors import InputError, whole_number
from rtstan.models.decomposition.parameters import table_of
from rtstan.models.decomposition.simulate import components


def simulate_known(
    family: str,
    noise_ms: float,
    n_trials: int,
    window: float,
    seed: int | None,
    values: Mapping[str, ArrayLike],
) -> pd.DataFrame:
    """See `Decomposition.simulate`. A very wide sensorimotor time can give an RT below zero."""
    by_subject = _by_subject([*(p.name for p in table_of(family)), "outlier_share"], values)
    if not 0 < window < np.inf:
        raise InputError(f"window is a positive number of ms, not {window!r}.")
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    subject = np.arange(len(by_subject["outlier_share"])).repeat(
        whole_number("n_trials", n_trials, 1)
    )
    by_trial = {name: x[subject] for name, x in by_subject.items()}
    decision, sensorimotor, noise = components(by_trial, family, noise_ms, rng)
    outlier = rng.random(len(subject)) < by_trial["outlier_share"]
    rt = np.where(outlier, rng.uniform(0, window, len(subject)), decision + sensorimotor + noise)
    return pd.DataFrame(
        {
            "subject": subject + 1,
            "rt": np.where(rt <= window, rt, np.nan),
            "true_outlier": outlier,
            "true_decision_time": np.where(outlier, np.nan, decision),
            "true_sensorimotor_time": np.where(outlier, np.nan, sensorimotor),
        }
    )


def _by_subject(names: list[str], values: Mapping[str, ArrayLike]) -> dict[str, Floats]:
    """Each subject's values by `names`, of which the last is a share."""
    if set(values) != set(names):
        raise InputError(f"To simulate this family, give exactly these: {', '.join(names)}.")
    try:
        columns = np.broadcast_arrays(*(np.ravel(values[name]).astype(float) for name in names))
    except ValueError:
        raise InputError("Give each parameter as one number, or one for each subject.") from None
    *times, share = columns
    if not (np.isfinite(times) & np.greater(times, 0)).all() or not (abs(share - 0.5) <= 0.5).all():
        raise InputError("Times are positive numbers of ms, and outlier_share is from 0 to 1.")
    return dict(zip(names, columns, strict=True))
