"""Finding the header in a grid of cells, and the table beneath it."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.labels import label
from rtstan.trials.wording import some

HEADER_WITHIN = 200  # rows


@dataclass
class Sheet:
    """One file's raw cells, indexed by the row numbers that its user would see."""

    name: str
    cells: pd.DataFrame
    decimal_comma: bool = False
    not_trials: dict[int, str] = field(default_factory=dict)  # row number: why


def find_header(rows: Iterable[Iterable[object]], words: Collection[str]) -> tuple[int, int, int]:
    """The row that names most of the user's columns: (names found, cells filled, position).

    Among equals it is the fullest row, then the first, so that titles are passed over.
    """
    best = (0, 0, 0)
    for position, row in enumerate(rows):
        names = [name.casefold() for name in map(_name, row) if name]
        found = len(set(names).intersection(words))
        if (found, len(names)) > best[:2]:
            best = (found, len(names), position)
    return best


def below_header(name: str, grid: pd.DataFrame, words: Collection[str]) -> Sheet:
    """The table in a grid whose first row is its header."""
    header = [_name(cell) for cell in grid.iloc[0]]
    body = grid.iloc[1:]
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


def _name(cell: object) -> str:
    return "" if pd.isna(cell) is True else label(cell).strip().lstrip("\ufeff")


def _filled(cells: pd.Series) -> pd.Series:
    return cells.notna() & (cells.astype(str).str.strip() != "")


def _last_filled(body: pd.DataFrame) -> int:
    filled = np.logical_or.reduce([_filled(cells) for _, cells in body.items()])
    return int(np.flatnonzero(filled).max(initial=-1))
