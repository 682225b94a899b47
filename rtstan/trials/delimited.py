"""Reading text whose cells are separated by commas, tabs, semicolons, bars or spaces."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.grid import HEADER_WITHIN, Sheet, below_header, find_header
from rtstan.trials.limits import check_size
from rtstan.trials.numbers import TEXT

_SEPARATORS = ("\t", ",", ";", "|")
_SAMPLE = 2_000_000  # characters searched for the header


def read_delimited(name: str, text: str, words: Collection[str]) -> Sheet:
    """The table in `text`, whose separator is the one that sets the user's columns apart."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    n_lines = text.count("\n")
    check_size(name, rows=n_lines - HEADER_WITHIN)
    if "*** Header Start ***" in text[:100]:
        raise InputError(
            f"{name} is E-Prime's log, not a table. Export a tab-delimited table from E-DataAid."
        )
    samples = {separator: _first_rows(text, separator) for separator in (*_SEPARATORS, " ")}
    headers = {separator: find_header(rows, words) for separator, rows in samples.items()}
    separator = max(_SEPARATORS, key=lambda mark: headers[mark][:2])
    if headers[" "][0] > headers[separator][0] and headers[separator][1] <= 1:
        separator = " "
    start = headers[separator][2]
    rows = samples[separator][start:]
    if not rows:
        raise InputError(f"{name} does not hold a table.")
    width = max(map(len, rows))
    check_size(name, rows=n_lines - HEADER_WITHIN, columns=width)

    grid = _parse(name, text, separator, start, width)
    _check_rows(name, grid, separator, len(rows[0]))
    if len(grid) + start < n_lines:
        _check_quotes(name, grid, separator, len(rows[0]))
    sheet = below_header(name, grid, words)
    sheet.decimal_comma = separator == ";"
    if _is_cut_off(text, separator, rows):
        sheet.not_trials[grid.index[-1]] = "an incomplete last line"
    return sheet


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
