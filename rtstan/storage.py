"""The saved-fit format: a netCDF file of arrays, JSON text and Parquet tables, and no code."""

import io
import json
import uuid
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rtstan.errors import InputError

FORMAT = 1


@dataclass(frozen=True)
class Contents:
    """What one fit stores. `tables` are in named sets, and `stages` are earlier fits."""

    attributes: dict[str, Any]
    datasets: dict[str, xr.Dataset]
    tables: dict[str, dict[str, pd.DataFrame]]
    stages: dict[str, "Contents"]


def write(contents: Contents, path: str | PathLike[str]) -> None:
    tree = _tree(contents)
    tree.attrs["rtstan_format"] = FORMAT
    # Through memory, because HDF5 does not recover from a full disk.
    write_whole(tree.to_netcdf(engine="h5netcdf"), path)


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
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            found = tree.attrs["rtstan_format"]
            if found <= FORMAT:
                return _contents(tree.load())
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a whole fit saved by rtstan: it may be another kind of file, or have "
            "been cut short. Copy it again, or fit again."
        ) from error
    raise InputError(
        f"{path} was saved by a newer rtstan (format {found}; this one reads up to {FORMAT}). "
        "Upgrade rtstan to open it."
    )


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


def _contents(tree: Any) -> Contents:
    stored = json.loads(tree.attrs["rtstan"])
    return Contents(
        attributes=stored["attributes"],
        datasets={name: tree[name].to_dataset() for name in stored["datasets"]},
        tables={
            name: {
                key: pd.read_parquet(io.BytesIO(values.to_numpy().tobytes()))
                for key, values in tree[name].data_vars.items()
            }
            for name in stored["tables"]
        },
        stages={name: _contents(tree[f"stage_{name}"]) for name in stored["stages"]},
    )
