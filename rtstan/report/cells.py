"""A table's values as the text that the report shows."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.checks.posterior import rounded_up
from rtstan.trials.labels import label

MOST_ROWS = 600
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
        decimals = [
            _decimals(*bounds) for bounds in zip(shown["lower"], shown["upper"], strict=True)
        ]
        for name in estimates:
            text[name] = [_fixed(*pair) for pair in zip(shown[name], decimals, strict=True)]
    return Cells(
        [str(name) for name in shown],
        [dtype.kind in "fiu" for dtype in shown.dtypes],
        [list(row) for row in zip(*text.values(), strict=True)],
        len(frame) - len(shown),
    )


def _decimals(lower: float, upper: float) -> int:
    """Enough to show two digits of the interval's width, and three of its ends up to 0.001."""
    if not math.isfinite(upper - lower) or (lower % 1 == upper % 1 == 0 and upper != 1):
        return 0 if math.isfinite(upper - lower) else 3
    size = max(abs(lower), abs(upper))
    for_width = 1 - math.floor(math.log10(upper - lower or size))
    return int(np.clip(max(for_width, min(3, 2 - math.floor(math.log10(size)))), 0, 12))


def _fixed(value: float, decimals: int) -> str:
    if not decimals and value % 1 and abs(value) < 100:
        decimals = 3
    return "" if math.isnan(value) else f"{value:z.{decimals}f}"


def _text(name: object, value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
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
