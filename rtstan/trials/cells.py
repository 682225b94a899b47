"""Turning a column of raw cells into numbers, booleans or labels, with NaN for what is missing."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype, is_timedelta64_dtype

from rtstan.arrays import Floats, Ints
from rtstan.trials.labels import INVISIBLE, SPACES, spread
from rtstan.trials.numbers import TEXT, parse_numbers

_MISSING = [
    *("", ".", "[]", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "NaT", "null", "NULL"),
    *("undefined", "#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"),
]
_NONE = ["None", "none", "NONE"]  # also a common name for a condition, as in "no cue"
_DASHES = ["-", "--", "–", "—"]
_ONE_ITEM_LIST = r"""^\[\s*(?:u?'([^']*)'|"([^"]*)"|([-+.,0-9eE]+|None|True|False))\s*\]$"""
_LABEL_THAT_LOOKS_NUMERIC = r"0[0-9]+|[0-9]{16,}"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
_WHOLE = r"-?[0-9]+(?:[.,]0+)?"


def clean(
    raw: pd.Series,
    *,
    declared: bool = False,
    identifies: bool = False,
    keys: Collection[str] = (),
    file: Ints | None = None,
) -> pd.Series:
    """A column as int, float, bool or str.

    In a `declared` column `None` is always missing; in others it may be a label. A column that
    `identifies` subjects is numeric only if it is whole numbers, so 1.1 and 1.10 stay apart.
    `keys` are cells that name a response key although they look missing. `file` is each cell's.
    """
    if is_timedelta64_dtype(raw):
        return raw.dt.total_seconds()
    if is_bool_dtype(raw) and not raw.hasnans:
        return raw.astype(bool)
    if is_numeric_dtype(raw) and not is_bool_dtype(raw):
        if raw.dtype.kind in "iu" and not raw.hasnans:
            return raw.astype(np.int64)
        if raw.dtype == np.float32:  # widen 0.1 to 0.1, not 0.10000000149
            raw = raw.astype("float32[pyarrow]").astype(TEXT).astype("float64[pyarrow]")
        return _narrowest(raw.to_numpy(dtype=float, na_value=np.nan), raw.index)

    codes, distinct = pd.factorize(as_text(raw))
    text = _tidy(pd.Series(distinct), declared, keys)
    numbers = parse_numbers(text)
    written = text[text.notna() & ~text.isin(_NONE + _DASHES)]
    if (
        not np.isnan(numbers[written.index]).any()
        and not keys
        and not written.str.fullmatch(f"(?:{_LABEL_THAT_LOOKS_NUMERIC})").any()
        and (not identifies or written.str.fullmatch(_WHOLE).all())
        and not _would_merge(written, numbers, codes, file)
    ):
        return _narrowest(np.append(numbers, np.nan)[codes], raw.index)
    lower = text.str.lower()
    if lower.isin(["true", "false"]).all() and (codes >= 0).all():
        return pd.Series((lower == "true").to_numpy(dtype=bool)[codes], index=raw.index)
    return spread(text.to_numpy(dtype=object, na_value=None).tolist(), codes, raw.index)


def as_text(raw: pd.Series) -> pd.Series:
    """Every cell that is not blank, as text."""
    if raw.dtype == object or isinstance(raw.dtype, pd.CategoricalDtype):
        raw = raw.astype(object).map(_spell, na_action="ignore")
    return raw.astype(TEXT)


def as_numbers(values: pd.Series) -> Floats:
    """The numbers in a cleaned column, with NaN for any words among them."""
    if is_numeric_dtype(values):
        return values.to_numpy(dtype=float, na_value=np.nan)
    codes, distinct = pd.factorize(values)
    return np.append(parse_numbers(pd.Series(distinct)), np.nan)[codes]


def _would_merge(written: pd.Series, numbers: Floats, codes: Ints, file: Ints | None) -> bool:
    """Whether two labels, such as 1.1 and 1.10, are one number. 1 and 1.0 are one label too.

    Files may each write numbers in their own way, so two files' cells count against each other
    only if every file has just one.
    """
    values = pd.Series(numbers[written.index], written.index)
    twins = values.duplicated(keep=False)
    if not twins.any():
        return False
    spellings = written[twins].str.replace(r"^\+|\.0*$", "", regex=True).replace("-0", "0")
    cells = pd.DataFrame({"file": 0 if file is None else file, "code": codes}).drop_duplicates()
    cells = cells[cells["code"].isin(written.index)]
    within = ["file"] if cells["file"].duplicated().any() else []
    cells = cells.join(pd.DataFrame({"value": values, "spelling": spellings}), on="code").dropna()
    return bool((cells.groupby([*within, "value"])["spelling"].nunique() > 1).any())


def _spell(cell: object) -> str:
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def _tidy(cells: pd.Series, declared: bool, keys: Collection[str]) -> pd.Series:
    text = cells
    if text.str.contains(r"[^ -~]|  ").any():
        text = text.str.replace(f"[{INVISIBLE}]", "", regex=True).str.normalize("NFC")
        text = text.str.replace(f"[ {SPACES}]+", " ", regex=True).str.translate(_FULL_WIDTH)
    text = text.str.strip()
    if text.str.startswith("[").any():
        text = text.str.replace(_ONE_ITEM_LIST, r"\1\2\3", regex=True).str.strip()
    missing = set(_MISSING + _NONE if declared else _MISSING) - set(keys)
    text = text.mask(text.isin(missing))
    return text.mask(cells == " ", "space") if " " in keys else text


def _narrowest(numbers: Floats, index: pd.Index) -> pd.Series:
    whole = np.all((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53))
    return pd.Series(numbers.astype(np.int64) if whole else numbers, index=index)
