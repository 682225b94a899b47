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
from rtstan.output.manifest import MANIFEST, recorded_files, write_manifest

LAST = "run.json"  # which arrives last and leaves first, so it marks a whole set of results
RESULTS = (
    LAST,
    "fit.nc",
    "report.html",
    "effects.csv",
    "estimates.csv",
    "summary.csv",
    "coverage.csv",
    "trials.csv",
    "checks.csv",
    "quantiles.csv",
    "accuracy.csv",
)


class OutputFolder:
    """Making one refuses a folder that cannot be used, and leaves nothing on the disk.

    `inputs` are files that must not be replaced, even with `overwrite`. `results` are the names
    that the run is known to write, so that a file in their way is found before the work is done.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        overwrite: bool = False,
        inputs: Iterable[str] = (),
        results: Iterable[str] = RESULTS,
    ) -> None:
        self.path = Path(path).expanduser()
        self._overwrite = overwrite
        self._inputs = {Path(name).expanduser().resolve() for name in inputs}
        try:
            self._check(results)
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder to write to, whose files move into place if the block ends well."""
        target = self.path.resolve()
        home = self._home()
        prefix = f".rtstan-{digest(socket.gethostname())}-"
        stage = home / f"{prefix}{os.getpid()}-{digest(target)}"
        is_finished = False
        try:
            for old in home.glob(f"{prefix}*"):  # what SIGKILL or a power cut left behind
                owner = old.name.removeprefix(prefix).partition("-")[0]
                if old == stage or (owner.isdigit() and not psutil.pid_exists(int(owner))):
                    shutil.rmtree(old, ignore_errors=True)
            stage.mkdir()
            yield stage
            names = write_manifest(stage)
            with uninterrupted() as interrupts:
                is_finished = True
                self._publish(stage, target, names)
                interrupts.clear()  # they came too late: the run is complete
        except OSError as error:
            kept = f" The new results are in {stage}: move them before you run again." * is_finished
            raise RtstanError(f"Cannot write to {self.path}: {error.strerror}.{kept}") from error
        finally:
            if not is_finished:
                shutil.rmtree(stage, ignore_errors=True)

    def _check(self, results: Iterable[str]) -> None:
        home = self._home()
        if not home.is_dir():
            raise InputError(f"Cannot make the folder {self.path}: {home} is a file.")
        tempfile.TemporaryFile(dir=home).close()
        earlier = recorded_files(self.path)
        held = [name for name in (*results, *earlier) if os.path.lexists(self.path / name)]
        for name in held:
            if (self.path / name).resolve() in self._inputs:
                raise InputError(
                    f"The results would replace the data in {self.path / name}. "
                    "Choose another folder with --out."
                )
        if theirs := [name for name in dict.fromkeys(held) if not earlier.get(name)]:
            raise InputError(
                f"{self.path} holds {', '.join(theirs)}, which rtstan has no record of writing, "
                "or which changed since. Not even --overwrite replaces such a file: move or "
                "delete it, or choose another folder with --out."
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

    def _publish(self, stage: Path, target: Path, names: list[str]) -> None:
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(target)
            return
        new = stage.rename(_unused(target, "run"))  # from here on, not even SIGKILL loses them
        try:
            earlier = recorded_files(target)
            in_the_way = [name for name in (*names, *earlier) if self._must_stay(name, earlier)]
            if not in_the_way:
                _exchange(target, list(earlier), new, names)
                return
        except OSError as error:
            raise RtstanError(
                f"Cannot put the results in {target}: {_describe(error)}. Earlier results are as "
                f"they were, and the new ones are in {new}."
            ) from error
        if self._overwrite:
            raise RtstanError(
                f"Nothing in {target} was replaced, since {in_the_way[0]} there is not as rtstan "
                f"wrote it. The new results are in {new}."
            )
        announce(f"{self.path} now holds files of the same names, so these go in {new}")
        self.path /= new.name

    def _must_stay(self, name: str, earlier: dict[str, bool]) -> bool:
        path = self.path / name
        if path.parent.is_file() or path.resolve() in self._inputs:
            return True
        return os.path.lexists(path) and not (self._overwrite and earlier.get(name))


def _exchange(target: Path, earlier: list[str], new: Path, names: list[str]) -> None:
    """Move the `earlier` files out of `target` and the `new` folder's in, or else undo it all."""
    old = _unused(target, "replaced")
    leaving = sorted(earlier, key=lambda name: name != LAST)
    leaving += [MANIFEST] * (target / MANIFEST).exists()
    arriving = [MANIFEST, *sorted(names, key=lambda name: name == LAST)]
    moves = [(target / name, old / name) for name in leaving]
    moves += [(new / name, target / name) for name in arriving]
    done = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
            done.append((source, destination))
    except OSError as error:
        try:
            for source, destination in reversed(done):
                destination.rename(source)
        except OSError:
            raise RtstanError(
                f"Cannot put the results in {target}: {_describe(error)}. No file is lost, but "
                f"those that are not there are in {old} (earlier results) and {new} (new ones)."
            ) from error
        shutil.rmtree(old, ignore_errors=True)  # which has only empty folders left
        raise
    for emptied in (old, new):
        shutil.rmtree(emptied, ignore_errors=True)


def _unused(folder: Path, stem: str) -> Path:
    return next(p for k in itertools.count(2) if not os.path.lexists(p := folder / f"{stem}-{k}"))


def _describe(error: OSError) -> str:
    if isinstance(error, PermissionError) and error.filename:
        return f"{Path(error.filename).name} is protected, or open in another program"
    return str(error.strerror)
