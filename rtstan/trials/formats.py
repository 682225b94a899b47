"""Reading one file, of any supported format, as raw cells."""

import gzip
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from rtstan.errors import InputError
from rtstan.trials.delimited import read_delimited
from rtstan.trials.grid import HEADER_WITHIN, Sheet, below_header, find_header, name_columns
from rtstan.trials.limits import LIMITS, check_size
from rtstan.trials.wording import some

_DELIMITED = {".csv", ".tsv", ".txt", ".dat", ".tab"}
_EXCEL = {".xlsx", ".xlsm", ".xls"}
_JSON = {".json", ".jsonl", ".ndjson"}
_PARQUET = {".parquet", ".pq"}
_SPSS = {".sav", ".zsav"}
_PRIVATE = {".edat", ".edat2", ".edat3", ".psydat", ".mat", ".rds", ".rdata", ".pkl", ".pickle"}
SUFFIXES = _DELIMITED | _EXCEL | _JSON | _PARQUET | _SPSS

_FORMATS = "rtstan reads CSV, TSV, Excel, Parquet, SPSS and JSON records."


def uncompressed(path: Path) -> Path:
    """The file's name without a final `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_file(path: Path, words: Collection[str]) -> Sheet:
    """The cells of a file, by its suffix. `words` are what its header may hold."""
    name, suffix = str(path), uncompressed(path).suffix.lower()
    if suffix in _PRIVATE:
        raise InputError(f"{name} is in another program's own format: export it. {_FORMATS}")
    try:
        if suffix in _EXCEL:
            return _excel(path, words)
        if suffix in _PARQUET:
            return from_frame(name, _parquet(path), words)
        if suffix in _SPSS:
            return from_frame(name, pd.read_spss(path), words)
        if suffix in _JSON:
            return from_frame(name, _json(name, _text(path)), words)
        return read_delimited(name, _text(path), words)
    except InputError:
        raise
    except Exception as error:  # each engine has its own errors for a damaged file
        raise InputError(f"Cannot read {name} as a {suffix or 'text'} file: {error}") from error


def from_frame(name: str, frame: pd.DataFrame, words: Collection[str], first: int = 1) -> Sheet:
    """The cells of a table whose columns are already named, with rows numbered from `first`."""
    check_size(name, rows=len(frame), columns=frame.shape[1])
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame
    header = [".".join(map(str, x)).strip(".") if isinstance(x, tuple) else x for x in frame]
    cells = name_columns(name, frame, header, words)
    return Sheet(name, cells.set_axis(pd.RangeIndex(first, first + len(frame))))


def _text(path: Path) -> str:
    if path == uncompressed(path):
        data = path.read_bytes()
    else:
        with gzip.open(path) as file:
            data = file.read(LIMITS["bytes"] + 1)
        check_size(str(path), bytes=len(data))
    if not data.strip(b"\xef\xbb\xbf\xff\xfe \t\r\n"):
        raise InputError(f"{path} is empty.")
    # A byte-order mark decides, or else these encodings in order: no guess from letter counts.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {_FORMATS}")
    return text


def _excel(path: Path, words: Collection[str]) -> Sheet:
    with pd.ExcelFile(path) as book:
        as_typed: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
        tops = pd.read_excel(book, None, nrows=HEADER_WITHIN, **as_typed)
        headers = {tab: find_header(top.to_numpy(), words) for tab, top in tops.items()}
        best = max(headers, key=lambda tab: headers[tab][:2])
        rivals = [tab for tab in headers if headers[tab][0] == headers[best][0] > 0]
        if len(rivals) > 1:
            raise InputError(
                f"{path} has the named columns on several sheets ({some(rivals)}). Save the one "
                "you mean as a file, or pass pandas.read_excel(path, sheet_name=...)."
            )
        grid = pd.read_excel(book, best, **as_typed)
    if grid.empty:
        raise InputError(f"{path} is empty.")
    grid.index += 1
    return below_header(str(path), grid.iloc[headers[best][2] :], words)


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    size = read_metadata(path)
    check_size(str(path), rows=size.num_rows, columns=size.num_columns)
    return pd.read_parquet(path)


def _json(name: str, text: str) -> pd.DataFrame:
    """Records in a list, one to a line, or under one key of an object; or an object of columns."""
    content, end = json.JSONDecoder().raw_decode(text := text.strip())
    if end < len(text):
        content = [json.loads(line) for line in text.split("\n") if line.strip()]
    if _are_records(content):
        return pd.DataFrame(content, dtype=object)
    if isinstance(content, dict):
        lists = [value for value in content.values() if _are_records(value)]
        shared = {key: x for key, x in content.items() if not isinstance(x, list | dict)}
        if len(lists) == 1:
            return pd.DataFrame([shared | record for record in lists[0]], dtype=object)
        if not lists and not shared:
            return pd.DataFrame(content, dtype=object)
    raise InputError(f'{name} is not one list of records, such as [{{"rt": 0.53}}, ...].')


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, dict) for x in value)
