"""A table's values as the text that the report shows."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.checks.posterior import decimals, rounded_up
from rtstan.trials.labels import label

MOST_ROWS = 600
_VERDICTS = ("passed", "converged", "used", "fixed")  # yes or no; a predictor is True or False
_NUMBERS = ("size", "BF10", "half", "double")  # that come as text
_ESTIMATES = ("observed", "predicted", "mean", "lower", "upper")


@dataclass(frozen=True)
class Cells:
    """`numeric` says which columns align right, and `hidden` how many rows were left out."""

    header: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    hidden: int


def cells(frame: pd.DataFrame) -> Cells:
    """Columns that are empty are left out. An estimate and its bounds share their decimals."""
    shown = frame.head(MOST_ROWS).drop(columns="level", errors="ignore")
    shown = shown.loc[:, (shown.notna() & (shown != "")).any()]
    text = {name: [_text(name, value) for value in column] for name, column in shown.items()}
    estimates = [name for name in _ESTIMATES if name in shown and shown[name].dtype.kind == "f"]
    if {"lower", "upper"} <= set(estimates):
        places = [decimals(*ends) for ends in zip(shown["lower"], shown["upper"], strict=True)]
        for name in estimates:
            text[name] = [_fixed(*pair) for pair in zip(shown[name], places, strict=True)]
    return Cells(
        [str(name) for name in shown],
        [dtype.kind in "fiu" or name in _NUMBERS for name, dtype in shown.dtypes.items()],
        [list(row) for row in zip(*text.values(), strict=True)],
        len(frame) - len(shown),
    )


def _fixed(value: float, places: int) -> str:
    if not places and value % 1 and abs(value) < 100:
        places = 3
    return "" if math.isnan(value) else f"{value:z.{places}f}"


def _text(name: object, value: object) -> str:
    if pd.isna(value):
        return ""
    if name in _VERDICTS and isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return label(value)
    if name == "r_hat":
        return rounded_up(value)
    if name == "ess_bulk":
        return f"{value // 1:.0f}"
    if name in ("coverage", "below", "above", "accuracy", "very_fast"):
        return f"{value:.3f}"
    return (
        label(value)
        if value.is_integer()
        else f"{value:.0f}"
        if abs(value) > 999
        else f"{value:.3g}"
    )
