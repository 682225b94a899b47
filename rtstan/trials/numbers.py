"""Cells of text as numbers, once `decimals` has given them all a decimal point."""

import numpy as np
import pandas as pd

from rtstan.arrays import Bools, Floats

TEXT = "string[pyarrow]"
LEADING_DIGITS = r"[-+]?[1-9][0-9]{0,2}"  # of a number whose thousands are set apart

_PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf)"
_GAP = "[ \u00a0\u2009\u202f'’]"


def parse_numbers(text: pd.Series) -> Floats:
    """The numbers in one column's distinct cells, with NaN for words."""
    text = text.astype(TEXT).fillna("")
    if not (plain := matches(text, _PLAIN)).all():
        text = without_gaps(text)
        plain = matches(text, _PLAIN)
    return text.where(plain).astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan)


def without_gaps(text: pd.Series) -> pd.Series:
    """Cells with a plain minus sign, and no space or apostrophe between a number's thousands."""
    text = text.str.replace("−", "-", regex=False)
    return replace_in(text, rf"{LEADING_DIGITS}(?:{_GAP}[0-9]{{3}})+(?:[.,][0-9]+)?", _GAP, "")


def matches(text: pd.Series, pattern: str) -> Bools:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool, na_value=False)


def replace_in(text: pd.Series, cells: str, old: str, new: str) -> pd.Series:
    """Replace `old` in the cells that match the pattern `cells`."""
    found = matches(text, cells)
    return text.mask(found, text.str.replace(old, new, regex=True)) if found.any() else text
