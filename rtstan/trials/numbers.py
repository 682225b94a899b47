"""Numbers as people write them: decimal commas, and separators between thousands."""

import numpy as np
import pandas as pd

from rtstan.arrays import Bools, Floats

TEXT = "string[pyarrow]"

_PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf)"
_COMMA_DECIMAL = r"[-+]?[0-9]*,[0-9]+(?:[eE][-+]?[0-9]+)?"
_LEAD = r"[-+]?[1-9][0-9]{0,2}"
_SPACE = "[ \u00a0\u202f'’]"
EITHER_WAY = rf"{_LEAD},[0-9]{{3}}"  # 1,234 is a little over one, or over a thousand


def parse_numbers(text: pd.Series, *, decimal_comma: bool = False) -> Floats:
    """The numbers in one column's distinct cells; NaN for words, and for ambiguous commas.

    `decimal_comma` settles a column that gives no evidence of its own.
    """
    text = text.astype(TEXT).fillna("").str.replace("−", "-", regex=False)
    if _groups_thousands(text, r"\.", least=1 if decimal_comma else 5):
        text = _replace(text, rf"{_LEAD}\.[0-9]{{3}}", r"\.", "")
    if not _matches(text, _PLAIN).all():
        text = _without_separators(text, decimal_comma)
    plain = text.where(_matches(text, _PLAIN))
    return plain.astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan)


def _without_separators(text: pd.Series, decimal_comma: bool) -> pd.Series:
    text = _replace(text, rf"{_LEAD}(?:{_SPACE}[0-9]{{3}})+(?:[.,][0-9]+)?", _SPACE, "")
    if not text.str.contains(",", regex=False).any():
        return text
    either = _matches(text, EITHER_WAY)
    dotted = rf"{_LEAD}(?:\.[0-9]{{3}})+,[0-9]+"
    grouped = rf"{_LEAD}(?:,[0-9]{{3}})+\.[0-9]+|{_LEAD}(?:,[0-9]{{3}}){{2,}}"
    surely_decimal = (_matches(text, f"{_COMMA_DECIMAL}|{dotted}") & ~either).any()
    if not surely_decimal and (_matches(text, grouped).any() or _groups_thousands(text, ",", 2)):
        return _replace(text, f"{grouped}|{EITHER_WAY}", ",", "")
    if surely_decimal or decimal_comma:
        return _replace(_replace(text, dotted, r"\.", ""), _COMMA_DECIMAL, ",", ".")
    return text


def _groups_thousands(text: pd.Series, mark: str, least: int) -> bool:
    """Whether a column runs like 534, 987, 1.234, with at `least` so many values in hundreds."""
    marked = _matches(text, rf"[-+]?[0-9]*{mark}[0-9]+")
    return bool(
        marked.any()
        and _matches(text[marked], rf"[-+]?[1-9][0-9]?{mark}[0-9]{{3}}").all()
        and _matches(text, r"[1-9][0-9]{2}(?:[.,][0-9]{1,2})?").sum() >= least
        and not _matches(text, r"[0-9]{4,}").any()
    )


def _matches(text: pd.Series, pattern: str) -> Bools:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)


def _replace(text: pd.Series, cells: str, old: str, new: str) -> pd.Series:
    """Replace `old` in the cells that match the pattern `cells`."""
    found = _matches(text, cells)
    return text.mask(found, text.str.replace(old, new, regex=True)) if found.any() else text
