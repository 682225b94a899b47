"""Finding each file's one decimal mark, and rewriting its numbers with a decimal point.

`1.234` and `1,234` may each be a little over one, or over a thousand. They follow the cells of
their file that can be read only one way, such as `0,53`: first those among the RTs, then the rest.
Only the RTs, or the column itself, can show that such a mark sets off thousands.
"""

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from rtstan.arrays import Bools, Floats, Ints
from rtstan.errors import InputError
from rtstan.trials.numbers import LEADING_DIGITS, TEXT, matches, replace_in, without_gaps
from rtstan.trials.sources import Raw
from rtstan.trials.wording import option

_OTHER = {".": ",", ",": "."}


def either_way(mark: str) -> str:
    """The pattern of a number in which `mark` could set off decimals or thousands."""
    return rf"{LEADING_DIGITS}[{mark}][0-9]{{3}}"


def with_decimal_points(
    raw: Raw, rt_columns: list[str], declared: str | None
) -> tuple[pd.DataFrame, list[str], bool]:
    """The cells, the columns that lost marks between thousands, and if any had decimal commas."""
    texts = {name: text for name, cells in raw.cells.items() if (text := _text(cells)) is not None}
    has_commas = declared == "," or any(map(_has_comma_in_number, texts.values()))
    columns = {
        name: _Column(text, raw.file)
        for name, text in texts.items()
        if has_commas or name in rt_columns
    }
    columns = {name: column for name, column in columns.items() if column.is_numeric}
    if declared:
        marks, is_sure = np.full(len(raw.sheets), declared), np.full(len(raw.sheets), True)
    else:
        marks, is_sure = _find_marks(raw, columns, rt_columns)
    if not has_commas:
        return raw.cells, [], False

    cells, ungrouped = raw.cells.copy(deep=False), []
    for name, column in columns.items():
        for mark in ".,":
            rows = (marks == mark)[raw.file] & (column.codes >= 0)
            spelled, grouped = column.with_point(mark, rows)
            changed = rows & (spelled != column.distinct).to_numpy(dtype=bool)[column.codes]
            if changed.any():
                cells[name] = cells[name].mask(changed, spelled.to_numpy()[column.codes])
            if grouped[column.codes[rows]].any():
                ungrouped.append(name)
                _refuse_unsure_thousands(raw, name, column, mark, rows & ~is_sure[raw.file])
    return cells, ungrouped, bool((marks == ",").any())


class _Column:
    """A column's distinct cells, and what each says of the decimal mark."""

    def __init__(self, text: pd.Series, file: Ints) -> None:
        self.codes, distinct = pd.factorize(text)
        self.distinct = without_gaps(pd.Series(distinct, dtype=TEXT).str.strip())
        self.is_numeric = bool(matches(self.distinct, r"[-+]?[.,]?[0-9][-+0-9.,eE]*").any())
        self._file = file

    def unclear(self, mark: str) -> Bools:
        return matches(self.distinct, either_way(mark))

    def clear(self, mark: str) -> Bools:
        """The cells that are numbers only if `mark` is the decimal one."""
        return matches(self.distinct, _decimal(mark)) & ~self.unclear(mark)

    def count(self, cells: Bools, n_files: int) -> Floats:
        """How many of these distinct cells each file has."""
        rows = np.append(cells, False)[self.codes]
        pairs = pd.unique(self.codes[rows] * n_files + self._file[rows])
        return np.bincount(pairs % n_files, minlength=n_files).astype(float)

    def runs_into_thousands(self, mark: str) -> bool:
        """Whether RTs run like 534, 987, 1.234, which as decimals would be far too fast."""
        hundreds = self.distinct[matches(self.distinct, "[1-9][0-9]{2}")].astype(float)
        marked = self.distinct[self.unclear(mark)].str.replace(mark, "").astype(float)
        return len(hundreds) >= 2 and bool(len(marked)) and marked.min() < 10 * hundreds.median()

    def with_point(self, mark: str, rows: Bools) -> tuple[pd.Series, Bools]:
        """The distinct cells as a file with this mark means them, and which had thousands."""
        other, text = _OTHER[mark], self.distinct
        grouped = matches(text, rf"{LEADING_DIGITS}(?:[{other}][0-9]{{3}})+(?:[{mark}][0-9]+)?")
        if self.clear(other)[self.codes[rows]].any():  # this column came from somewhere else
            grouped = np.zeros_like(grouped)
        text = text.mask(grouped, text.str.replace(other, ""))
        return replace_in(text, _decimal(mark), f"[{mark}]", "."), grouped


def _refuse_unsure_thousands(raw: Raw, name: str, column: _Column, mark: str, rows: Bools) -> None:
    """Another column, of lists or version numbers perhaps, is no ground for a factor of 1,000."""
    unclear = rows & column.unclear(_OTHER[mark])[column.codes]
    if unclear.any() and not column.clear(mark)[column.codes[rows]].any():
        row = unclear.argmax()
        where = f"{name!r} of {raw.sheets[raw.file[row]].name}"
        raise ambiguous(column.distinct[column.codes[row]], where)


def _decimal(mark: str) -> str:
    whole = rf"[-+]?[0-9]*|{LEADING_DIGITS}(?:[{_OTHER[mark]}][0-9]{{3}})+"
    return rf"(?:{whole})[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?"


def _find_marks(
    raw: Raw, columns: dict[str, _Column], rt_columns: list[str]
) -> tuple[np.ndarray, Bools]:
    """Each file's mark, or "" if it shows none; and whether its RTs bear that out."""
    n = len(raw.sheets)
    rts = {name: columns[name] for name in rt_columns if name in columns}

    def cells_with(mark: str, among: dict[str, _Column], clear: bool = True) -> Floats:
        found = (x.count(x.clear(mark) if clear else x.unclear(mark), n) for x in among.values())
        return sum(found, np.zeros(n))

    rt_commas, rt_points = cells_with(",", rts) > 0, cells_with(".", rts) > 0
    commas, points = cells_with(",", columns), cells_with(".", columns)
    marks = np.select([rt_commas, rt_points, commas > points, points > commas], [*",.,."], "")
    is_sure = rt_commas | rt_points
    for name, column in rts.items():
        for mark in ".,":
            unsettled = ~rt_commas & ~rt_points & (column.count(column.unclear(mark), n) > 0)
            if not unsettled.any() or not column.runs_into_thousands(mark):
                continue
            is_sure |= unsettled
            if mark == ",":
                marks[unsettled & (marks == "")] = "."
            if (at_odds := unsettled & (marks != _OTHER[mark])).any():
                example = column.distinct[column.unclear(mark)].iloc[0]
                raise ambiguous(example, f"{name!r} of {raw.names[at_odds.argmax()]}")
    # Spreadsheets separate cells by semicolons because the comma is their decimal mark.
    semicolons = np.array([sheet.separator == ";" for sheet in raw.sheets]) & (marks == "")
    if semicolons.any():
        only_commas = (cells_with(",", columns, False) > 0) & (cells_with(".", columns, False) == 0)
        marks[semicolons & only_commas] = ","
    return marks, is_sure


def ambiguous(number: str, where: str) -> InputError:
    """The error for a number such as `1,234`."""
    mark = "," if "," in number else "."
    return InputError(
        f"The number {number!r} ({where}) is ambiguous. If it means {number.replace(mark, '')}, "
        f"give {option('decimal', _OTHER[mark])}; if {mark!r} is the decimal mark, give "
        f"{option('decimal', mark)}."
    )


def _text(cells: pd.Series) -> pd.Series | None:
    """The cells that were stored as text. A spreadsheet's own numbers have no mark to read."""
    if cells.dtype == object:
        return cells.where([isinstance(cell, str) for cell in cells]).astype(TEXT)
    return cells if is_string_dtype(cells.dtype) else None


def _has_comma_in_number(text: pd.Series) -> bool:
    with_comma = text[text.str.contains(",", regex=False).to_numpy(dtype=bool, na_value=False)]
    return bool(matches(with_comma, r"\s*[-+−]?[0-9.,][^\[(a-df-zA-DF-Z]*").any())
