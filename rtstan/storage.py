"""The saved-fit format: a netCDF file of arrays, JSON text and Parquet tables, and no code.

A line of text with the checksum follows the netCDF data, where other readers ignore it. It is
checked before HDF5 sees the bytes, since HDF5 can hang or crash on a damaged file.
"""

import hashlib
import io
import json
import re
import struct
import uuid
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from rtstan.errors import InputError

FORMAT = 3

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAP_SIGNATURE = re.compile(b"GCOL\x01\0\0\0")
_HEAP_HEADER = struct.Struct("<H6xQ")  # an object's index and size; the heap's own is as long
_FORMAT_KEY = "rtstan_format"
_CHECKSUM_KEY = "rtstan_checksum"


@dataclass(frozen=True)
class Contents:
    """What one fit stores. `tables` are in named sets, and `stages` are earlier fits.

    `format` is that of the file which they were read from.
    """

    attributes: dict[str, Any]
    datasets: dict[str, xr.Dataset]
    tables: dict[str, dict[str, pd.DataFrame]]
    stages: dict[str, "Contents"]
    format: int = FORMAT


def write(contents: Contents, path: str | PathLike[str]) -> None:
    tree = _tree(contents)
    tree.attrs[_FORMAT_KEY] = FORMAT
    tree.attrs[_CHECKSUM_KEY] = "The file's last line has the SHA-256 of the bytes before it."
    # Through memory, because HDF5 does not recover from a full disk.
    netcdf = tree.to_netcdf(engine="h5netcdf")
    write_whole(b"".join([netcdf, _checksum_line(netcdf)]), path)


def write_whole(data: bytes | memoryview, path: str | PathLike[str]) -> None:
    """Replace `path` whole or not at all."""
    path = Path(path)
    part = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        part.write_bytes(data)
        part.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if part.exists():
            part.unlink()


def read(path: str | PathLike[str]) -> Contents:
    """What a file holds. Format 1 has no checksum, so its contents may still be damaged."""
    data = _read_bytes(path)
    has_checksum = _checksum_matches(data)
    if not (has_checksum or _looks_like_format_1(data)):
        raise damaged(path)
    try:
        with h5py.File(io.BytesIO(data)) as file:
            found = int(dict(file.attrs)[_FORMAT_KEY].item())
        if found == 1 or (has_checksum and found <= FORMAT):
            with xr.open_datatree(io.BytesIO(data), engine="h5netcdf") as tree:
                return _contents(tree.load(), found)
    except MemoryError:
        raise
    except Exception as error:  # HDF5 and Parquet raise almost anything for damaged bytes
        raise damaged(path) from error
    if not has_checksum:
        raise damaged(path)
    raise InputError(
        f"{path} was saved by a newer rtstan (format {found}; this one reads up to {FORMAT}). "
        "Upgrade rtstan to open it."
    )


def damaged(path: str | PathLike[str]) -> InputError:
    return InputError(
        f"{path} is not a whole fit as rtstan saved it: it may be another kind of file, or have "
        "been cut short, damaged or changed by another program. Copy it again, or fit again."
    )


def _read_bytes(path: str | PathLike[str]) -> bytes:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _checksum_line(netcdf: bytes | memoryview) -> bytes:
    return f"\n{_CHECKSUM_KEY} {hashlib.sha256(netcdf).hexdigest()}\n".encode()


def _checksum_matches(data: bytes) -> bool:
    return data.endswith(_checksum_line(memoryview(data)[: -len(_checksum_line(b""))]))


def _looks_like_format_1(data: bytes) -> bool:
    """Whether the bytes are of the format with no checksum, and safe to give to HDF5.

    A later file that has lost its last line still names the checksum among its attributes.
    """
    return (
        data.startswith(_HDF5_SIGNATURE)
        and _FORMAT_KEY.encode() in data
        and _CHECKSUM_KEY.encode() not in data
        and all(_heap_is_whole(data, found.start()) for found in _HEAP_SIGNATURE.finditer(data))
    )


def _heap_is_whole(data: bytes, start: int) -> bool:
    """Whether the objects in one of HDF5's global heaps, which hold its text, fill it exactly.

    Heaps have no checksum of their own, and HDF5 loops for ever on an object of size zero.
    """
    end = start + int.from_bytes(data[start + 8 : start + 16], "little")
    place = start + _HEAP_HEADER.size
    while place + _HEAP_HEADER.size <= end <= len(data):
        index, size = _HEAP_HEADER.unpack_from(data, place)
        if index == 0:  # the free space, which comes last
            return place + size == end
        place += _HEAP_HEADER.size + size + -size % 8
    return place <= end <= len(data)


def _tree(contents: Contents) -> xr.DataTree:
    layout = {"datasets": list(contents.datasets), "tables": list(contents.tables)}
    text = json.dumps(
        {"attributes": contents.attributes, "stages": list(contents.stages), **layout}
    )
    groups: dict[str, Any] = {"/": xr.Dataset(attrs={"rtstan": text}), **contents.datasets}
    for name, tables in contents.tables.items():
        groups[name] = xr.Dataset(
            {
                key: (f"{key}_byte", np.frombuffer(table.to_parquet(), dtype=np.uint8))
                for key, table in tables.items()
            }
        )
    groups |= {f"stage_{name}": _tree(stage) for name, stage in contents.stages.items()}
    return xr.DataTree.from_dict(groups)


def _contents(tree: Any, found: int) -> Contents:
    stored = json.loads(tree.attrs["rtstan"])
    return Contents(
        attributes=stored["attributes"],
        datasets={name: tree[name].to_dataset() for name in stored["datasets"]},
        tables={
            name: {
                key: _table(values.to_numpy().tobytes(), found)
                for key, values in tree[name].data_vars.items()
            }
            for name in stored["tables"]
        },
        stages={name: _contents(tree[f"stage_{name}"], found) for name in stored["stages"]},
        format=found,
    )


def _table(parquet: bytes, found: int) -> pd.DataFrame:
    """Format 1 has no checksum, but compression leaves no long run of zeros in a whole table.

    That is certain only of a small one, since the compressor skips ahead in long, random columns.
    """
    table = pd.read_parquet(io.BytesIO(parquet))
    if found == 1 and len(table) < 50_000 and bytes(512) in parquet:
        raise ValueError("Part of a table is zeros.")
    return table
