"""From paths, globs, folders or a DataFrame to one table of raw cells."""

import glob
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.errors import InputError, suggest
from rtstan.trials.formats import SUFFIXES, from_frame, read_file, uncompressed
from rtstan.trials.grid import Sheet
from rtstan.trials.labels import natural_order
from rtstan.trials.limits import check_size
from rtstan.trials.wording import some

Place = str | os.PathLike[str]
Source: TypeAlias = Place | pd.DataFrame | Iterable[Place | pd.DataFrame]

_NOT_DATA = (".", "~$", "readme", "license", "licence")


@dataclass(frozen=True)
class Raw:
    """Every file's cells, one under another, with where each row came from."""

    cells: pd.DataFrame
    file: Ints  # index into the three lists below
    row: Ints
    names: list[str]
    subjects: list[str]  # what each file's subject is called, if no column says
    columns: list[set[str]]
    factors: set[str]  # columns that a DataFrame marked as categorical
    decimal_comma: bool
    not_trials: dict[int, str]  # position: why


def load(source: Source, words: Collection[str]) -> Raw:
    """Read and stack all that `source` names. Columns that a file lacks are blank there."""
    single = isinstance(source, str | os.PathLike | pd.DataFrame)
    items = [source] if single or not isinstance(source, Iterable) else list(source)
    frames = [item for item in items if isinstance(item, pd.DataFrame)]
    if frames and len(frames) == len(items):
        subjects = [str(i + 1) for i in range(len(frames))]
        names = ["the DataFrame"] if single else [f"DataFrame {n}" for n in subjects]
        sheets = [from_frame(n, f, words, first=0) for n, f in zip(names, frames, strict=True)]
        factors = {name for s in sheets for name in s.cells.select_dtypes("category")}
        return _stack(sheets, subjects, factors)
    places = [item for item in items if isinstance(item, str | os.PathLike)]
    if isinstance(source, dict) or not places or len(places) < len(items):
        raise InputError(
            "Give the data as a path, a glob, a folder, a list of paths or a DataFrame."
        )
    paths = list({path.resolve(): path for place in places for path in _expand(place)}.values())
    check_size("The data", files=len(paths))
    check_size("The data", bytes=sum(path.stat().st_size for path in paths))
    subjects = _subject_names(paths)
    return _stack([read_file(path, words) for path in paths], subjects, set())


def _expand(place: Place) -> list[Path]:
    if "://" in str(place):
        raise InputError(f"rtstan reads only local files: download {place} first.")
    path = Path(place).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        found = [x for x in path.iterdir() if uncompressed(x).suffix.lower() in SUFFIXES]
        missing = (
            f"The folder {place} has no CSV, TSV, Excel, Parquet, SPSS or JSON file. "
            f"For files in folders beneath it, give a glob such as '{path / '*' / '*.csv'}'."
        )
    elif os.path.exists(path):  # noqa: PTH110
        return [path]
    else:
        found = [Path(x) for x in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        beside = [x.name for x in path.parent.glob("*.*")]
        missing = f"No file matches {place}. {suggest(path.name, beside) if beside else ''}".strip()
    files = [str(x) for x in found if x.is_file() and not x.name.lower().startswith(_NOT_DATA)]
    if not files:
        raise InputError(missing)
    return [Path(name) for name in natural_order(files)]


def _subject_names(paths: list[Path]) -> list[str]:
    """Each file's stem, with as much of its folder as tells it from the others."""
    bare = [uncompressed(path.absolute()).with_suffix("") for path in paths]
    if (twice := pd.Index(bare).duplicated(keep=False)).any():
        raise InputError(
            f"{some(path.name for path in np.array(paths)[twice])} look like the same data in "
            "different formats. Pick one format with a glob, such as '*.csv'."
        )
    if len({path.name for path in bare}) == len(bare):
        return [path.name for path in bare]
    shared = os.path.commonpath(bare)
    return [path.relative_to(shared).as_posix() for path in bare]


def _stack(sheets: list[Sheet], subjects: list[str], factors: set[str]) -> Raw:
    lengths = [len(sheet.cells) for sheet in sheets]
    columns = [set(sheet.cells) for sheet in sheets]
    check_size("The data", rows=sum(lengths), columns=len(set().union(*columns)))
    starts = np.cumsum([0, *lengths[:-1]])
    return Raw(
        cells=pd.concat([sheet.cells for sheet in sheets], ignore_index=True),
        file=np.repeat(np.arange(len(sheets)), lengths),
        row=np.concatenate([sheet.cells.index.to_numpy(dtype=np.int64) for sheet in sheets]),
        names=[sheet.name for sheet in sheets],
        subjects=subjects,
        columns=columns,
        factors=factors,
        decimal_comma=all(sheet.decimal_comma for sheet in sheets),
        not_trials={
            start + sheet.cells.index.get_loc(row): why
            for start, sheet in zip(starts, sheets, strict=True)
            for row, why in sheet.not_trials.items()
        },
    )
