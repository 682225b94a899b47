"""Reading one file, of any supported format, as raw cells."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.delimited import read_delimited
from rtstan.trials.grid import HEADER_WITHIN, Sheet, below_header, find_header, name_columns
from rtstan.trials.limits import check_size
from rtstan.trials.records import looks_like_json, read_records
from rtstan.trials.request import Request
from rtstan.trials.text import WINDOWS, read_text
from rtstan.trials.wording import option, some

_DELIMITED = {".csv", ".tsv", ".txt", ".dat", ".tab", ".iqdat"}
_EXCEL = {".xlsx", ".xlsm", ".xls"}
_JSON = {".json", ".jsonl", ".ndjson"}
_PARQUET = {".parquet", ".pq"}
_SPSS = {".sav", ".zsav"}
_PRIVATE = {".edat", ".edat2", ".edat3", ".psydat", ".mat", ".pkl", ".pickle", ".ods", ".dta"}
_ARCHIVES = {".zip", ".jrzip", ".tar", ".tgz", ".7z", ".rar"}
R_SUFFIXES = {".rds", ".rda", ".rdata"}
SUFFIXES = _DELIMITED | _EXCEL | _JSON | _PARQUET | _SPSS

_FORMATS = "rtstan reads CSV, TSV, Excel, Parquet, SPSS, R's data files and JSON records."


def uncompressed(path: Path) -> Path:
    """The file's name without a final `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_file(path: Path, request: Request) -> Sheet:
    """The cells of a file, by its suffix."""
    name, suffix = str(path), uncompressed(path).suffix.lower()
    if suffix in _PRIVATE:
        raise InputError(f"{name} is in another program's own format: export it. {_FORMATS}")
    if suffix in _ARCHIVES:
        raise InputError(f"{name} is an archive. Unpack it, and give the folder or its files.")
    try:
        if suffix in _EXCEL:
            return _excel(path, request)
        if suffix in _PARQUET:
            return from_frame(name, _parquet(path), request)
        if suffix in _SPSS:
            return from_frame(name, pd.read_spss(path), request)
        if suffix in R_SUFFIXES:
            return from_frame(name, _r_data_frame(path, request), request, keep_factors=True)
        return _text(path, request, is_json=suffix in _JSON)
    except InputError:
        raise
    except Exception as error:  # each engine has its own errors for a damaged file
        raise InputError(f"Cannot read {name} as a {suffix or 'text'} file: {error}") from error


def from_frame(
    name: str, frame: pd.DataFrame, request: Request, first: int = 1, keep_factors: bool = False
) -> Sheet:
    """The cells of a table whose columns are already named, with rows numbered from `first`."""
    if request.names:
        raise InputError(f"The columns of {name} have names already: leave out {option('names')}.")
    check_size(name, rows=len(frame), columns=frame.shape[1])
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame
    header = [".".join(map(str, x)).strip(".") if isinstance(x, tuple) else x for x in frame]
    cells = name_columns(name, frame, header, request.words)
    factors = set(cells.select_dtypes("category")) if keep_factors else set()
    return Sheet(name, cells.set_axis(pd.RangeIndex(first, first + len(frame))), factors=factors)


def _text(path: Path, request: Request, is_json: bool) -> Sheet:
    name = str(path)
    text, encoding = read_text(path, request.encoding)
    if is_json or looks_like_json(text):
        sheet = from_frame(name, read_records(name, text, request.rt_words), request)
    else:
        sheet = read_delimited(name, text, request)
    sheet.encoding_is_assumed = encoding == WINDOWS and not request.encoding
    return sheet


def _excel(path: Path, request: Request) -> Sheet:
    with pd.ExcelFile(path) as book:
        as_typed: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
        tops = pd.read_excel(book, None, nrows=HEADER_WITHIN, **as_typed)
        headers = {tab: find_header(top.to_numpy(), request.words) for tab, top in tops.items()}
        best = max(headers, key=lambda tab: headers[tab][:2])
        rivals = [tab for tab in headers if headers[tab].n_named == headers[best].n_named > 0]
        if request.names:
            rivals = [tab for tab in tops if tops[tab].shape[1] == len(request.names)]
            best = rivals[0] if rivals else best
        if len(rivals) > 1:
            raise InputError(
                f"{path} has the named columns on several sheets ({some(rivals)}). Save the one "
                "you mean as a file, or pass pandas.read_excel(path, sheet_name=...)."
            )
        grid = pd.read_excel(book, best, **as_typed)
    if grid.empty:
        raise InputError(f"{path} is empty.")
    grid.index += 1
    return below_header(str(path), grid.iloc[0 if request.names else headers[best].row :], request)


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    size = read_metadata(path)
    check_size(str(path), rows=size.num_rows, columns=size.num_columns)
    return pd.read_parquet(path)


def _r_data_frame(path: Path, request: Request) -> pd.DataFrame:
    """The one data frame in an R file or, of several, the one that has the named columns."""
    import rdata

    with warnings.catch_warnings(record=True, action="always") as caught:
        # Its other warnings are for classes, such as tibbles, that it reads as plain data frames.
        content = rdata.read_rds(path, default_encoding=request.encoding or "utf-8")
    if any("decoding" in str(warning.message) for warning in caught):
        raise InputError(
            f"{path} holds text that is not in {request.encoding or 'UTF-8'}. Name its encoding, "
            f"as in {option('encoding', 'cp1252')}."
        )
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(key): value for key, value in objects.items() if isinstance(value, pd.DataFrame)}
    if not frames:
        raise InputError(f"{path} holds no data frame. In R, save one with saveRDS().")
    n_named = {key: find_header([frame], request.words).n_named for key, frame in frames.items()}
    rivals = [key for key in frames if n_named[key] == max(n_named.values())]
    if len(rivals) > 1:
        raise InputError(
            f"{path} holds several data frames ({some(rivals)}). In R, save the one you mean with "
            "saveRDS(); or pass rdata.read_rda(path)[name]."
        )
    return frames[rivals[0]]
