"""The record of which files in a folder rtstan wrote, in the format of `sha256sum`."""

import hashlib
from pathlib import Path

MANIFEST = ".rtstan-files"


def write_manifest(folder: Path) -> list[str]:
    """Record every file in the folder, and return their names."""
    names = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    lines = [f"{_checksum(folder / name)}  {name}\n" for name in names]
    (folder / MANIFEST).write_text("".join(lines), encoding="utf-8")
    return names


def recorded_files(folder: Path) -> dict[str, bool]:
    """The last run's files that are still in the folder, and whether each is unchanged."""
    try:
        lines = (folder / MANIFEST).read_text(encoding="utf-8").splitlines()
    except (FileNotFoundError, UnicodeError):
        return {}
    root = folder.resolve()
    return {
        name: _checksum(root / name) == checksum
        for checksum, _, name in (line.partition("  ") for line in lines)
        if (root / name).resolve().is_relative_to(root) and (root / name).is_file()
    }


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
