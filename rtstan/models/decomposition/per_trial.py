"""What either method says of each trial."""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.trials import Trials

OUTLIER_ABOVE = 0.6  # the paper's criterion


def per_trial_table(trials: Trials, p_outlier: Floats, times: Floats) -> pd.DataFrame:
    """From each trial's expected decision and sensorimotor times in seconds, if it is no outlier.

    Times are reported in the data's unit. An omission has none, and is no outlier.
    """
    decision, sensorimotor = times.T * trials.per_second
    return pd.DataFrame(
        {
            "p_outlier": np.clip(p_outlier, 0, 1),
            "outlier": p_outlier > OUTLIER_ABOVE,
            "decision_time": decision,
            "sensorimotor_time": sensorimotor,
            "reconstruction_error": trials.rt * trials.per_second - decision - sensorimotor,
        }
    )
