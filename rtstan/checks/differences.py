"""Standard errors of an elpd, and whether a difference between two is beyond chance.

A subject's trials tend to favour the same model. A standard error over trials ignores that, so a
few subjects can supply a gain of many such errors. One over subjects' sums does not.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from rtstan.arrays import Floats

CONFIDENCE = 0.95
# The fewest with which a t test has 80% power for a gain of two between-subject sds, which is one
# that nearly everyone shows.
ENOUGH_SUBJECTS = 5
SMALLEST_DIFFERENCE = 4  # below it the models predict alike, and standard errors are unreliable

VERDICTS = (
    f"A model is 'worse' than the best if elpd_diff is beyond both its {CONFIDENCE:.0%} margin, "
    f"from the standard error over subjects, and {SMALLEST_DIFFERENCE}. With under "
    f"{ENOUGH_SUBJECTS} subjects the margin is over trials, and says nothing of other people."
)


def se_over_trials(pointwise: Floats) -> float:
    """Of the sum of the trials' values, if they are independent."""
    return math.sqrt(len(pointwise) * np.var(pointwise))


def se_over_subjects(pointwise: Floats, subject: pd.Series) -> float:
    """Of the same sum, if only the subjects are independent. NaN for one subject."""
    sums = pd.Series(pointwise).groupby(subject.to_numpy()).sum()
    return math.sqrt(len(sums) * sums.var())


def from_best(pointwise: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A row for each model's table of `subject` and `elpd`: how it differs from the best one."""
    best = int(np.argmax([table["elpd"].sum() for table in pointwise]))
    subject, best_elpd = pointwise[best]["subject"], pointwise[best]["elpd"].to_numpy()
    rows = [_difference(table["elpd"].to_numpy() - best_elpd, subject) for table in pointwise]
    rows[best]["verdict"] = "best"
    return pd.DataFrame(rows)


def _difference(by_trial: Floats, subject: pd.Series) -> dict[str, Any]:
    over_trials, over_subjects = se_over_trials(by_trial), se_over_subjects(by_trial, subject)
    if (n_subjects := subject.nunique()) >= ENOUGH_SUBJECTS:
        se, n, worse = over_subjects, n_subjects, "worse"
    else:
        se, n, worse = over_trials, len(by_trial), "worse in these subjects"
    margin = se * stdtrit(n - 1, (1 + CONFIDENCE) / 2)
    return {
        "elpd_diff": by_trial.sum(),
        "se_diff": over_trials,
        "se_diff_subjects": over_subjects,
        "margin": margin,
        "verdict": worse if -by_trial.sum() > max(margin, SMALLEST_DIFFERENCE) else "unclear",
    }
