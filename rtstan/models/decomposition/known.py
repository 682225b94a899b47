"""A table of simulated trials from parameter values that the user gives. Times are in ms."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rtstan.arrays import Floats
from rtstan.errors import InputError, whole_number
from rtstan.models.decomposition.coordinates import PARAMETERS, n_free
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
    own = _by_subject([*PARAMETERS[: n_free(family)], "outlier_share"], values)
    if not 0 < window < np.inf:
        raise InputError(f"window is a positive number of ms, not {window!r}.")
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    subject = np.arange(len(own)).repeat(whole_number("n_trials", n_trials, 1))
    decision, sensorimotor, noise = components(own[subject, :-1], family, noise_ms, rng)
    outlier = rng.random(len(subject)) < own[subject, -1]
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


def _by_subject(names: list[str], values: Mapping[str, ArrayLike]) -> Floats:
    """Subjects by `names`, of which the last is a share."""
    if set(values) != set(names):
        raise InputError(f"To simulate this family, give exactly these: {', '.join(names)}.")
    try:
        columns = np.broadcast_arrays(*(np.ravel(values[name]).astype(float) for name in names))
    except ValueError:
        raise InputError("Give each parameter as one number, or one for each subject.") from None
    *times, share = columns
    if not (np.isfinite(times) & np.greater(times, 0)).all() or not (abs(share - 0.5) <= 0.5).all():
        raise InputError("Times are positive numbers of ms, and outlier_share is from 0 to 1.")
    return np.column_stack(columns)
