"""Finding the files that paths, globs and folders name, and the columns that their paths give."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from rtstan.errors import InputError, suggest
from rtstan.trials.formats import R_SUFFIXES, SUFFIXES, uncompressed
from rtstan.trials.labels import natural_order
from rtstan.trials.limits import check_size
from rtstan.trials.wording import some

Place = str | os.PathLike[str]

_NOT_DATA = (".", "~$", "readme", "license", "licence", "__macosx")
_KEY_AND_VALUE = re.compile(r"([A-Za-z][A-Za-z0-9]*)-(.+)")
_BIDS_TRIALS = ("_events.tsv", "_beh.tsv")


def find_files(places: Iterable[Place], holds_trials: Callable[[Path], bool]) -> list[Path]:
    """Every file that the places name, once each."""
    named = (path for place in places for path in _expand(place, holds_trials))
    paths = list({path.resolve(): path for path in named}.values())
    check_size("The data", files=len(paths))
    check_size("The data", bytes=sum(path.stat().st_size for path in paths))
    if (twice := pd.Index(map(_without_suffix, paths)).duplicated(keep=False)).any():
        raise InputError(
            f"{some(path.name for path in np.array(paths)[twice])} look like the same data in "
            "different formats. Pick one format with a glob, such as '*.csv'."
        )
    return paths


def path_columns(paths: list[Path]) -> pd.DataFrame:
    """A row for each file: `file_name`, `folder_name` and each `key-value` part, as in `sub-01`.

    Parts are taken from the file's name, its folder's, and any folder that not all files share.
    """
    bare = [_without_suffix(path) for path in paths]
    n_shared = len(os.path.commonprefix([path.parts for path in bare]))  # noqa: RUF071
    records = []
    for path in bare:
        names = path.parts[min(n_shared, len(path.parts) - 2) :]
        parts = (_KEY_AND_VALUE.fullmatch(part) for name in names for part in name.split("_"))
        keys = {part[1]: part[2] for part in parts if part}
        records.append({"file_name": path.name, "folder_name": path.parent.name, **keys})
    return pd.DataFrame(records)


def _without_suffix(path: Path) -> Path:
    path = Path(os.path.normpath(uncompressed(path.absolute())))
    return path if path.suffix[1:].isdigit() else path.with_suffix("")  # as in subject.12


def _expand(place: Place, holds_trials: Callable[[Path], bool]) -> list[Path]:
    if "://" in str(place):
        raise InputError(f"rtstan reads only local files: download {place} first.")
    path = Path(place).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return _in_folder(path, holds_trials)
    if os.path.exists(path):  # noqa: PTH110
        return [path]
    matches = [Path(x) for x in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if files := _in_order(x for x in matches if x.is_file() and _may_be_data(x.name)):
        return files
    if folders := _in_order(x for x in matches if x.is_dir() and _may_be_data(x.name)):
        return [file for folder in folders for file in _in_folder(folder, holds_trials)]
    beside = [x.name for x in path.parent.glob("*.*")]
    offer = suggest(path.name, beside) if beside else ""
    raise InputError(f"No file matches {place}. {offer}".strip())


def _in_folder(folder: Path, holds_trials: Callable[[Path], bool]) -> list[Path]:
    """The folder's own files or, if none of those holds trials, all that are beneath it."""
    at_top = _data_files(folder.iterdir())
    subfolders = [x for x in folder.iterdir() if x.is_dir() and _may_be_data(x.name)]
    if at_top and (not subfolders or any(map(holds_trials, at_top))):
        _refuse_more_beneath(folder, at_top, _data_files(_beneath(subfolders)), holds_trials)
        return at_top
    subjects = [x for x in subfolders if x.name.startswith("sub-")]
    if events := [x for x in _beneath(subjects) if uncompressed(x).name.endswith(_BIDS_TRIALS)]:
        _refuse_several_tasks(folder, events)
        return _in_order(events)
    if files := _data_files(_beneath(subfolders)) or at_top:
        return files
    raise InputError(
        f"The folder {folder} has no CSV, TSV, Excel, Parquet, SPSS, R or JSON file. For text "
        f"files with another suffix, give a glob such as '{folder / '*.log'}'."
    )


def _beneath(folders: list[Path]) -> list[Path]:
    files: list[Path] = []
    for folder in folders:
        for parent, subfolders, names in os.walk(folder):
            subfolders[:] = filter(_may_be_data, subfolders)
            files += [Path(parent, name) for name in names if _may_be_data(name)]
            check_size(str(folder.parent), files=len(files))
    return files


def _data_files(paths: Iterable[Path]) -> list[Path]:
    """R's files count only where there are no others: beside those, they are saved analyses."""
    files = _in_order(path for path in paths if path.is_file() and _may_be_data(path.name))
    tables = [path for path in files if uncompressed(path).suffix.lower() in SUFFIXES]
    return tables or [path for path in files if path.suffix.lower() in R_SUFFIXES]


def _refuse_more_beneath(
    folder: Path, at_top: list[Path], beneath: list[Path], holds_trials: Callable[[Path], bool]
) -> None:
    """A pilot's file, or a merged one, may lie above the files that were meant."""
    found = []
    with suppress(InputError):  # files that cannot be read were not meant
        found = [path for path in beneath[: len(at_top) + 10] if holds_trials(path)]
    if len(found) > len(at_top):
        raise InputError(
            f"{folder} has files of trials, and more in the folders beneath it. Choose with a "
            f"glob: '{folder / '*'}{at_top[0].suffix}' or "
            f"'{folder / '*' / '**' / '*'}{found[0].suffix}'."
        )


def _refuse_several_tasks(folder: Path, events: list[Path]) -> None:
    tasks = natural_order(path_columns(events).get("task", pd.Series()).dropna())
    if len(tasks) > 1:
        suffix = events[0].name.rpartition("_")[2]
        example = folder / "sub-*" / "**" / f"*_task-{tasks[0]}_*{suffix}"
        raise InputError(
            f"{folder} holds the trials of several tasks ({some(tasks)}). Choose with a glob, "
            f"such as '{example}'."
        )


def _may_be_data(name: str) -> bool:
    return not name.lower().startswith(_NOT_DATA)


def _in_order(paths: Iterable[Path]) -> list[Path]:
    return [Path(name) for name in natural_order(map(str, paths))]
