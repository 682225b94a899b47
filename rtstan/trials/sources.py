"""From paths, globs, folders or a DataFrame to one table of raw cells."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.errors import InputError
from rtstan.trials.formats import from_frame, read_file
from rtstan.trials.grid import Sheet
from rtstan.trials.limits import check_size
from rtstan.trials.numbers import TEXT
from rtstan.trials.paths import Place, find_files, path_columns
from rtstan.trials.records import NotRecordsError
from rtstan.trials.request import Request

Source: TypeAlias = Place | pd.DataFrame | Iterable[Place | pd.DataFrame]


@dataclass(frozen=True)
class Raw:
    """Every file's cells, one under another, with where each row came from."""

    cells: pd.DataFrame
    file: Ints  # each row's index into `sheets`
    row: Ints
    sheets: list[Sheet]
    columns: list[set[str]]  # that each file has, with those from its path
    from_path: list[str]  # the columns that no file has, and paths gave
    not_trials: dict[int, str]  # position: why

    @property
    def names(self) -> list[str]:
        return [sheet.name for sheet in self.sheets]

    @property
    def factors(self) -> set[str]:
        return set().union(*(sheet.factors for sheet in self.sheets))


def load(source: Source, request: Request) -> Raw:
    """Read and stack all that `source` names. Columns that a file lacks are blank there."""
    single = isinstance(source, str | os.PathLike | pd.DataFrame)
    items = [source] if single or not isinstance(source, Iterable) else list(source)
    frames = [item for item in items if isinstance(item, pd.DataFrame)]
    if frames and len(frames) == len(items):
        numbers = [str(i + 1) for i in range(len(frames))]
        names = ["the DataFrame"] if single else [f"DataFrame {n}" for n in numbers]
        sheets = [
            from_frame(name, frame, request, first=0, keep_factors=True)
            for name, frame in zip(names, frames, strict=True)
        ]
        return _stack(sheets, pd.DataFrame({} if single else {"file_name": numbers}))
    places = [item for item in items if isinstance(item, str | os.PathLike)]
    if isinstance(source, dict) or not places or len(places) < len(items):
        raise InputError(
            "Give the data as a path, a glob, a folder, a list of paths or a DataFrame."
        )
    paths = find_files(places, lambda path: _holds_trials(path, request))
    return _stack([read_file(path, request) for path in paths], path_columns(paths))


def _holds_trials(path: Path, request: Request) -> bool:
    """Whether a file has an RT column, as a list of participants does not."""
    try:
        names = read_file(path, request).cells.columns
    except NotRecordsError:
        return False
    return any(name.casefold() in request.rt_words for name in names)


def _stack(sheets: list[Sheet], from_paths: pd.DataFrame) -> Raw:
    lengths = [len(sheet.cells) for sheet in sheets]
    columns = [set(sheet.cells) for sheet in sheets]
    check_size("The data", rows=sum(lengths), columns=len(set().union(*columns, from_paths)))
    cells = pd.concat([sheet.cells for sheet in sheets], ignore_index=True)
    file = np.repeat(np.arange(len(sheets)), lengths)

    in_files = {name.casefold() for name in cells}
    added = [name for name in from_paths if name.casefold() not in in_files]
    for name in [*added, *from_paths.columns.intersection(cells.columns)]:
        given = from_paths[name].mask([name in present for present in columns])
        values = given.astype(TEXT).take(file).set_axis(cells.index)
        if name in added:
            cells = cells.assign(**{name: values})
        elif values.notna().any():  # for the files that lack a column which others have
            cells[name] = cells[name].astype(object).mask(values.notna(), values)
        for i in np.flatnonzero(given.notna()):
            columns[i].add(name)

    starts = np.cumsum([0, *lengths[:-1]])
    return Raw(
        cells=cells,
        file=file,
        row=np.concatenate([sheet.cells.index.to_numpy(dtype=np.int64) for sheet in sheets]),
        sheets=sheets,
        columns=columns,
        from_path=added,
        not_trials={
            start + sheet.cells.index.get_loc(row): why
            for start, sheet in zip(starts, sheets, strict=True)
            for row, why in sheet.not_trials.items()
        },
    )
