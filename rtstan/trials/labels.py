"""Labels: how values are spelled as text, put in order, and merged when only their case differs."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

# Written out, because the engines behind pandas' text columns disagree on what \s covers.
SPACES = "\t\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"


def label(value: Any) -> str:
    """A value as a label: text as it is, and 1.0 as '1'."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def rounded_label(value: Any) -> str:
    """A label to read: a number that is not whole has four significant figures."""
    return f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else label(value)


def plain_spaces(text: str) -> str:
    """The text with every kind of space as a plain one, and none at its ends."""
    return re.sub(f"[{SPACES}]", " ", re.sub(f"[{INVISIBLE}]", "", text)).strip()


def as_labels(values: pd.Series) -> pd.Series:
    """A column as labels, with blanks left blank."""
    return relabel(values, label)


def relabel(values: pd.Series, rename: Callable[[Any], str | None]) -> pd.Series:
    """Apply `rename` once to each distinct value."""
    codes, distinct = pd.factorize(values)
    return spread([rename(value) for value in distinct], codes, values.index)


def spread(distinct: Sequence[str | None], codes: np.ndarray, index: pd.Index) -> pd.Series:
    """The text column whose rows are `distinct[codes]`, with -1 for a blank."""
    # The unused last entry keeps the column's type when every row is blank.
    options = pd.Series([np.nan if text is None else text for text in distinct] + [np.nan, ""])
    return options.take(np.where(codes < 0, len(distinct), codes)).set_axis(index)


def natural_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Distinct labels in the order people expect: 2 before 10, and p2 before p10."""
    distinct = sorted(set(labels))
    if all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in distinct):
        return tuple(sorted(distinct, key=float))

    def pieces(text: str) -> list[Any]:
        parts = re.split(r"(\d{1,100})", text.casefold())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    return tuple(sorted(distinct, key=pieces))


def case_variants(values: pd.Series) -> dict[str, str]:
    """Each label that differs only in case from a commoner one, with that one."""
    counts = values.value_counts().sort_index(ascending=False)
    spellings = counts.sort_values(ascending=False, kind="stable").index
    folded = spellings.str.casefold()
    rarer = folded.duplicated()
    if not rarer.any():
        return {}
    commonest = dict(zip(folded[~rarer], spellings[~rarer], strict=True))
    return {text: commonest[text.casefold()] for text in spellings[rarer]}
