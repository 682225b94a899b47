"""CSV files whose text stays text in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"[+-]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run, such as `=1+1`."""
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return f"'{value}"
    return value


def write_csv(frame: pd.DataFrame, path: Path, warning: str = "") -> None:
    """Write UTF-8 with no index. A `warning` goes in a first column, where it cannot be missed."""
    safe = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O" and any(as_text(x) is not x for x in column.unique()):
            safe.isetitem(place, column.astype(object).map(as_text).to_numpy())
    safe.columns = pd.Index([as_text(name) for name in frame.columns])
    if warning:
        safe.insert(0, "warning", warning, allow_duplicates=True)
    safe.to_csv(path, index=False, encoding="utf-8", lineterminator="\r\n")
