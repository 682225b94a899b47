"""Finding the header in a grid of cells, and the table beneath it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.labels import label, plain_spaces
from rtstan.trials.request import Request
from rtstan.trials.wording import count, option, some

HEADER_WITHIN = 200  # rows
NOT_A_TRIAL = "not a trial (RT, response and correctness are blank)"

_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?")


@dataclass
class Sheet:
    """One file's raw cells, indexed by the row numbers that its user would see."""

    name: str
    cells: pd.DataFrame
    factors: set[str] = field(default_factory=set)  # columns that were stored as categorical
    not_trials: dict[int, str] = field(default_factory=dict)  # row number: why
    separator: str | None = None
    encoding_is_assumed: bool = False


class Header(NamedTuple):
    """A row's position, how many of the user's columns it names, and how many cells it fills."""

    n_named: int
    n_filled: int
    row: int


def find_header(rows: Iterable[Iterable[object]], words: Collection[str]) -> Header:
    """The row that names most of the user's columns.

    Among equals it is the one with most words, then the first, so that titles are passed over.
    """
    best, best_rank = Header(0, 0, 0), (0, 0, 0)
    for position, row in enumerate(rows):
        names = [name.casefold() for name in map(_name, row) if name]
        n_named = len(set(names).intersection(words))
        if (n_named, len(names)) <= best_rank[:2]:
            continue
        rank = (n_named, sum(not _NUMBER.fullmatch(name) for name in names), len(names))
        if rank > best_rank:
            best, best_rank = Header(n_named, len(names), position), rank
    return best


def is_like(row: Sequence[object], trials: Sequence[Sequence[object]]) -> bool:
    """Whether a row has numbers wherever these rows of trials do, as no header or title has."""
    is_number = [[bool(_NUMBER.fullmatch(_name(cell))) for cell in cells] for cells in trials]
    numeric = [i for i, column in enumerate(zip(*is_number, strict=False)) if all(column)]
    return bool(numeric) and all(i < len(row) and _NUMBER.fullmatch(_name(row[i])) for i in numeric)


def below_header(name: str, grid: pd.DataFrame, request: Request) -> Sheet:
    """The table in a grid whose first row is its header, unless the request names the columns."""
    words = request.words
    header = _given_header(name, grid, request.names) if request.names else _header(name, grid)
    body = grid if request.names else grid.iloc[1:]
    if len(body) and not any(map(_name, body.iloc[-1])):
        body = body.iloc[: _last_filled(body) + 1]
    sheet = Sheet(name, name_columns(name, body, header, words))
    first = next((i for i, cell in enumerate(header) if cell), 0)
    names = {*header, "\ufeff" + header[first]} - {""}
    for row, cells in body[body.iloc[:, first].isin(names)].iterrows():
        again = [_name(cell) for cell in cells]
        if again == header:
            sheet.not_trials[row] = "a repeat of the header"
        elif len(names.intersection(again)) > max(1, len(names) / 2):
            raise InputError(
                f"{name} has a second header, with its columns in another order, at row {row}. "
                "Save each table in a file of its own, and read the folder."
            )
    return sheet


def name_columns(
    name: str, cells: pd.DataFrame, header: Iterable[object], words: Collection[str]
) -> pd.DataFrame:
    """Give each column a distinct name, leaving out empty ones that have none."""
    names = [_name(cell) for cell in header]
    times = Counter(names)
    chosen: dict[str, int] = {}
    for i, column in enumerate(names):
        if not column:
            if not _filled(cells.iloc[:, i]).any():
                continue
            column = f"column_{i + 1}"
        elif times[column] > 1:
            twins = [j for j, other in enumerate(names) if other == column]
            if all(cells.iloc[:, j].equals(cells.iloc[:, i]) for j in twins):
                i = twins[0]
            elif column.casefold() in words:
                raise InputError(
                    f"{name} has {len(twins)} different columns named {some([column])}. "
                    "Rename all but the one you mean."
                )
            else:
                column = f"{column}_{i + 1}"
        chosen.setdefault(column, i)
    return cells.iloc[:, list(chosen.values())].set_axis(list(chosen), axis=1)


def _header(name: str, grid: pd.DataFrame) -> list[str]:
    first, *below = grid.head(4).to_numpy().tolist()
    header = [_name(cell) for cell in first]
    numbered = [[str(i + start) for i in range(len(header))] for start in (0, 1)]
    trials = [row for row in below if any(map(_name, row))]
    if header not in numbered and is_like(header, trials):
        raise InputError(
            f"{name} has no header: row {grid.index[0]} ({some(header, 8)}) is like the rows "
            f"beneath it. Name its {count(len(header), 'column')} in order with {option('names')}, "
            "as in names=['condition', 'correct', 'rt'] (--names condition,correct,rt)."
        )
    return header


def _given_header(name: str, grid: pd.DataFrame, names: list[str]) -> list[str]:
    filled = [i for i, (_, cells) in enumerate(grid.items()) if _filled(cells).any()]
    if not max(filled, default=0) < len(names) <= grid.shape[1]:
        raise InputError(
            f"{option('names')} gives {count(len(names), 'name')}, but {name} has "
            f"{count(max(filled, default=0) + 1, 'column')}. Name each of them, in order."
        )
    return names + [""] * (grid.shape[1] - len(names))


def _name(cell: object) -> str:
    if isinstance(cell, str) and cell.isascii() and "\t" not in cell:  # nearly all, so be quick
        return cell.strip()
    return "" if pd.isna(cell) is True else plain_spaces(label(cell))


def _filled(cells: pd.Series) -> pd.Series:
    return cells.notna() & (cells.astype(str).str.strip() != "")


def _last_filled(body: pd.DataFrame) -> int:
    filled = np.logical_or.reduce([_filled(cells) for _, cells in body.items()])
    return int(np.flatnonzero(filled).max(initial=-1))
