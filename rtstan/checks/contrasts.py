"""Effects on the natural scale: differences and ratios between conditions or groups."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rtstan.checks.derived import Derived
from rtstan.checks.groups import By
from rtstan.checks.selection import At, Between, as_pairs, in_words, select, signs
from rtstan.errors import InputError
from rtstan.families.base import Parameter
from rtstan.structure import Quantities

ROUNDING = 1e-10  # relative: a smaller effect is one that the model rules out


def contrast(
    quantities: Quantities,
    parameter: str,
    between: Between,
    at: At = None,
    average: By | bool = None,
    subjects: bool = False,
    level: float = 0.9,
    parameters: Mapping[str, Parameter] | None = None,
    draws: bool = False,
) -> pd.DataFrame:
    """The table of `Fit.contrast`. Effects are computed in each draw, and then summarised.

    One of the `parameters` that can be negative has no ratio, even if every draw is positive.
    """
    if not as_pairs(between):
        raise InputError("Name a predictor to compare between.")
    chosen = select(quantities.rows, parameter, between, at, average, subjects)
    corners = chosen.corners(quantities.values)
    weights = signs(corners.shape[2])
    difference = corners @ weights
    difference[np.abs(difference) <= ROUNDING * np.abs(corners).max(axis=2)] = 0
    signed = [name for name, each in (parameters or {}).items() if each.link.limits[0] < 0]
    has_ratio = (corners.min(axis=(0, 2)) > 0) & (parameter not in signed)
    log_ratio = np.log(np.where(has_ratio[:, None], corners, 1)) @ weights
    log_ratio[np.abs(log_ratio) <= ROUNDING] = 0

    group, is_ratio = np.nonzero(np.column_stack([np.ones_like(has_ratio), has_ratio]))
    labels = pd.DataFrame(
        {
            "contrast": [in_words(chosen.compared[k]) for k in group],
            "measure": np.where(is_ratio, "ratio", "difference"),
            "unit": np.where(is_ratio, "ratio", chosen.unit),
        }
    )
    if average:
        labels["n_averaged"] = [len(chosen.cells[k]) for k in group]
    values = np.where(is_ratio, np.exp(log_ratio[:, group]), difference[:, group])
    return Derived(chosen.keys.iloc[group], labels, values, is_ratio.astype(float)).table(
        level, draws
    )
