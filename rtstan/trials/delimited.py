"""Reading text whose cells are separated by commas, tabs, semicolons, bars or spaces."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.grid import HEADER_WITHIN, NOT_A_TRIAL, Sheet, below_header, find_header, is_like
from rtstan.trials.limits import check_size
from rtstan.trials.numbers import TEXT
from rtstan.trials.request import Request

Samples = dict[str, list[list[str]]]  # the first rows, as each separator would split them

_SEPARATORS = ("\t", ",", ";", "|")
_SAMPLE = 2_000_000  # characters searched for the header
_SEARCHED = 20_000_000  # and for a line that names the RT


def read_delimited(name: str, text: str, request: Request) -> Sheet:
    """The table in `text`, whose separator is the one that sets the user's columns apart."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    n_lines = text.count("\n")
    check_size(name, rows=n_lines - HEADER_WITHIN)
    if "*** Header Start ***" in text[:100]:
        raise InputError(
            f"{name} is E-Prime's log, not a table. Export a tab-delimited table from E-DataAid."
        )
    if request.names:
        separator, start, rows = _first_trial(_samples(text), len(request.names))
    else:
        text = _without_comment_marks(text, request)
        text, separator, start, rows = _header(name, text, request)
    if not rows:
        raise InputError(f"{name} does not hold a table.")
    width = max(map(len, rows))
    check_size(name, rows=n_lines - HEADER_WITHIN, columns=width)

    grid = _parse(name, text, separator, start, width)
    _check_rows(name, grid, separator, len(rows[0]))
    if len(grid) + start < n_lines:
        _check_quotes(name, grid, separator, len(rows[0]))
    sheet = below_header(name, grid, request)
    sheet.separator = separator
    if width > 1 and "\n\n" in text and len(grid) + start >= n_lines:
        empty = (row for row, line in enumerate(text.split("\n"), 1) if not line)
        sheet.not_trials |= {row: NOT_A_TRIAL for row in empty if row in sheet.cells.index}
    if _is_cut_off(text, separator, rows):
        sheet.not_trials[grid.index[-1]] = "an incomplete last line"
    return sheet


def _header(name: str, text: str, request: Request) -> tuple[str, str, int, list[list[str]]]:
    """The text, its separator, the header's position, and the first rows from there."""
    skipped = _lines_before_far_header(text, request)
    rest = text.split("\n", skipped)[-1]
    samples = _samples(rest)
    headers = {separator: find_header(rows, request.words) for separator, rows in samples.items()}
    separator = max(_SEPARATORS, key=lambda mark: headers[mark][:2])
    best, spaced = headers[separator], headers[" "]
    is_even = len({len(row) for row in samples[" "] if row}) == 1
    if best.n_filled <= 1 and (spaced.n_named > best.n_named or (is_even and not best.n_named)):
        separator = " "
    rows, start = samples[separator], headers[separator].row
    above = _first_rows(text.split("\n", skipped)[skipped - 1], separator) if skipped else []
    above = (above + rows[:start])[-1:]
    is_named = headers[separator].n_named and above and len(above[0]) == len(rows[start])
    if is_named and is_like(above[0], rows[start + 1 : start + 4]):
        raise InputError(
            f"{name} has rows like trials above its header, which is row {skipped + start + 1}. "
            "Move the header to the top."
        )
    return "\n" * skipped + rest, separator, skipped + start, rows[start:]


def _lines_before_far_header(text: str, request: Request) -> int:
    """Where a long log comes before the table, the lines up to the first that names the RT."""
    names = "|".join(map(re.escape, request.rt_words))
    cell = re.search(rf'(?i)(?:^|[\n\t,;| ])"?({names})"? *(?:[\n\t,;| ]|$)', text[:_SEARCHED])
    lines = text.count("\n", 0, cell.start(1)) if cell else 0
    return lines if lines >= HEADER_WITHIN else 0


def _first_trial(samples: Samples, n_columns: int) -> tuple[str, int, list[list[str]]]:
    """In a file with no header: the separator, the first row that is no comment, and the rows."""

    def fit(separator: str) -> tuple[int, int]:
        widths = [len(row) for row in samples[separator] if row]
        return sum(width - n_columns in {0, 1} for width in widths), sum(widths)

    separator = max(samples, key=fit)
    rows = samples[separator]
    start = next((i for i, row in enumerate(rows) if row and not row[0].startswith("#")), len(rows))
    return separator, start, rows[start:]


def _without_comment_marks(text: str, request: Request) -> str:
    """fast-dm and NumPy write the header as a comment, as in `# RESPONSE TIME`."""
    comments = re.match(r"(?:#.*\n|\n)+", text)
    if not comments or any(word.startswith("#") for word in request.words):
        return text
    return re.sub(r"(?m)^#+ *(?=[^\t,;|])", "", comments[0]) + text[comments.end() :]


def _samples(text: str) -> Samples:
    return {separator: _first_rows(text, separator) for separator in (*_SEPARATORS, " ")}


def _first_rows(text: str, separator: str) -> list[list[str]]:
    sample = text[:_SAMPLE]
    if separator == " ":
        sample = re.sub(r"(?m)[ \t]+$", "", sample[: _SAMPLE // 20]).replace("\t", " ")
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    with suppress(csv.Error):  # at one enormous cell, the rows before it will do
        rows.extend(islice(reader, HEADER_WITHIN))
    return rows


def _parse(name: str, text: str, separator: str, start: int, width: int) -> pd.DataFrame:
    try:
        grid = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(width),
            skiprows=start,
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if line := re.search(r"in line (\d+), saw", str(error)):
            raise _too_many_cells(name, int(line[1])) from None
        if row := re.search(r"inside string starting at row (\d+)", str(error)):
            raise _open_quote(name, int(row[1]) + 1) from None
        raise
    grid.index += start + 1
    return grid


def _check_rows(name: str, grid: pd.DataFrame, separator: str, width: int) -> None:
    """Refuse rows whose cells cannot be lined up with the header's."""
    beyond = (grid.iloc[:, width:] != "").any(axis=1)
    if beyond.any():
        raise _too_many_cells(name, beyond.idxmax())
    if separator == " " and (short := (grid[0] != "") & (grid[width - 1] == "")).any():
        raise InputError(
            f"Row {short.idxmax()} of {name} has fewer cells than the header, and with spaces "
            "between cells there is no telling which is missing. Write NA in empty cells."
        )


def _check_quotes(name: str, grid: pd.DataFrame, separator: str, width: int) -> None:
    """Refuse a cell that has swallowed whole rows, as happens between two stray quotes."""
    for _, cells in grid.items():
        long = cells[cells.str.contains("\n", regex=False)]
        swallowed = long.str.count(re.escape(separator)) == long.str.count("\n") * (width - 1)
        if swallowed.any():
            raise _open_quote(name, swallowed.idxmax())


def _is_cut_off(text: str, separator: str, rows: list[list[str]]) -> bool:
    """Whether the writer stopped in mid-line, as after a crash, so a number may lack digits."""
    last = text[text.rfind("\n") + 1 :]
    width = len(rows[0])
    return (
        separator != " "
        and bool(last.strip())
        and '"' not in last
        and last.count(separator) < width - 1
        and all(len(row) >= width for row in rows[:-1] if row)
    )


def _too_many_cells(name: str, row: int) -> InputError:
    return InputError(
        f"Row {row} of {name} has more cells than the header has names. Put quotes round cells "
        "that hold the separator (a decimal comma, say); from R, write with row.names = FALSE."
    )


def _open_quote(name: str, row: int) -> InputError:
    return InputError(
        f"Row {row} of {name} opens a quotation mark that is not closed in its cell, "
        "which hides the rows after it. Remove or close the mark."
    )
