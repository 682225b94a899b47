"""An output folder that gets a run's files all at once, and never loses what it already holds."""

import itertools
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import psutil

from rtstan.engine.cache import announce, digest
from rtstan.engine.processes import uninterrupted
from rtstan.errors import InputError, RtstanError

MANIFEST = ".rtstan-files"  # lists the last run's files, so that --overwrite removes only those
LAST = "run.json"  # which arrives last and leaves first, so it marks a whole set of results
RESULTS = (
    LAST,
    "fit.nc",
    "report.html",
    "estimates.csv",
    "summary.csv",
    "coverage.csv",
    "trials.csv",
)


class OutputFolder:
    """Making one refuses a folder that cannot be used, and leaves nothing on the disk.

    `inputs` are files that must not be replaced, even with `overwrite`.
    """

    def __init__(
        self, path: str | PathLike[str], overwrite: bool = False, inputs: Iterable[str] = ()
    ) -> None:
        self.path = Path(path).expanduser()
        self._overwrite = overwrite
        self._inputs = {Path(name).expanduser().resolve() for name in inputs}
        try:
            self._check()
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder to write to, whose files move into place if the block ends well."""
        target = self.path.resolve()
        home = self._home()
        prefix = f".rtstan-{digest(socket.gethostname())}-"
        stage = home / f"{prefix}{os.getpid()}-{digest(target)}"
        try:
            for old in home.glob(f"{prefix}*"):  # what SIGKILL or a power cut left behind
                owner = old.name.removeprefix(prefix).partition("-")[0]
                if old == stage or (owner.isdigit() and not psutil.pid_exists(int(owner))):
                    shutil.rmtree(old, ignore_errors=True)
            stage.mkdir()
            yield stage
            names = _files(stage)
            (stage / MANIFEST).write_text("\n".join(names), encoding="utf-8")
            with uninterrupted() as interrupts:
                self._publish(stage, target, names)
                interrupts.clear()  # they came too late: the run is complete
        except OSError as error:
            raise RtstanError(f"Cannot write to {self.path}: {error.strerror}.") from error
        finally:
            shutil.rmtree(stage, ignore_errors=True)

    def _check(self) -> None:
        home = self._home()
        if not home.is_dir():
            raise InputError(f"Cannot make the folder {self.path}: {home} is a file.")
        tempfile.TemporaryFile(dir=home).close()
        held = [name for name in (*RESULTS, *self._earlier()) if (self.path / name).exists()]
        for name in held:
            if (self.path / name).resolve() in self._inputs:
                raise InputError(
                    f"The results would replace the data in {self.path / name}. "
                    "Choose another folder with --out."
                )
        if held and not self._overwrite:
            raise InputError(
                f"{self.path} already holds results ({held[0]}). Choose another folder with "
                "--out, or replace them with --overwrite."
            )

    def _home(self) -> Path:
        """The folder itself, or the nearest one above it that exists."""
        target = self.path.resolve()
        return next(path for path in (target, *target.parents) if path.exists())

    def _earlier(self) -> list[str]:
        """The files of the last run that are still there."""
        try:
            listed = (self.path / MANIFEST).read_text(encoding="utf-8").splitlines()
        except (FileNotFoundError, UnicodeError):
            return []
        root = self.path.resolve()
        inside = (name for name in listed if (root / name).resolve().is_relative_to(root))
        return [name for name in inside if (root / name).is_file()]

    def _publish(self, stage: Path, target: Path, names: list[str]) -> None:
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(target)
            return
        earlier = self._earlier()
        if any(self._is_in_the_way(target, name) for name in (*names, *earlier)):
            spare = next(p for k in itertools.count(2) if not (p := target / f"run-{k}").exists())
            stage.rename(spare)
            announce(f"{self.path} now holds files of the same names, so these go in {spare}")
            self.path /= spare.name
            return
        for name in names:  # first whatever may fail for want of space
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        for name in sorted(earlier, key=lambda name: name != LAST):
            (target / name).unlink()
        for name in [MANIFEST, *sorted(names, key=lambda name: name == LAST)]:
            (stage / name).replace(target / name)

    def _is_in_the_way(self, target: Path, name: str) -> bool:
        path = target / name
        if path.is_dir() or path.parent.is_file() or path.resolve() in self._inputs:
            return True
        return path.exists() and not self._overwrite


def _files(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
