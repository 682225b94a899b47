"""One Stan program with one set of data, and the three ways to run it."""

import logging
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from cmdstanpy import CmdStanMCMC, CmdStanModel

from rtstan.arrays import Floats
from rtstan.engine.compiler import executable
from rtstan.engine.processes import scratch_prefix, stop_children, supervised
from rtstan.errors import SamplingError

Data = Mapping[str, Any]
Variables = dict[str, Floats]

CONSOLE = "console.txt"
SHOWN_LINES = 3  # of Stan's own, when it fails
LONGEST_LINE = 300
FOLDER_LENGTH = 160  # bytes, which leave room for file names within Windows' limit of 260
# Otherwise glibc hands a gradient's scratch memory back to the system each time, which on Linux
# can double its cost. Only processes started afterwards read these.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**26), "MALLOC_MMAP_THRESHOLD_": str(2**22)}

# rtstan reports failures and diagnostics itself; with a handler, cmdstanpy adds none of its own.
logging.getLogger("cmdstanpy").addHandler(logging.NullHandler())


def encode(data: Data) -> bytes:
    """Stan's JSON. Empty arrays are left out, which CmdStan allows whatever their shape."""
    arrays = {name: np.asarray(value) for name, value in data.items()}
    plain = {
        name: array.astype(np.int64 if array.dtype.kind in "biu" else np.float64, order="C")
        for name, array in arrays.items()
        if array.size
    }
    values = {name: array if array.ndim else array.item() for name, array in plain.items()}
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)


class Program:
    """A compiled program and its data, in a scratch folder. Get one from `open_program`.

    The lengths of Stan's file names shift its heap, and how a vectorised sum rounds depends on
    where its array starts. So that draws do not depend on the worker, the folder's path is padded.
    """

    def __init__(self, name: str, data: bytes, folder: Path) -> None:
        for variable, value in ALLOCATOR.items():
            os.environ.setdefault(variable, value)
        self._model = CmdStanModel(exe_file=executable(name))
        self._folder = folder / ("_" * (1 + (-len(os.fsencode(folder)) - 2) % FOLDER_LENGTH))
        self._folder.mkdir()
        self._data = self._write("data.json", data)

    def gradients(self, points: Variables) -> tuple[Floats, Variables]:
        """The log density and its gradient at several points.

        `points` has every parameter of non-zero size, in the program's order, each with one leading
        axis over the points.
        """
        shapes = {name: values.shape[1:] for name, values in points.items()}
        method = ["log_prob", f"constrained_params={self._write_points(points)}", "jacobian=1"]
        _, table = self._run(method, len(next(iter(points.values()))))
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
        blocks = np.hsplit(table[:, 1:], ends[:-1])
        return table[:, 0], {
            name: block.reshape(len(table), *shape, order="F")
            for (name, shape), block in zip(shapes.items(), blocks, strict=True)
        }

    def generate(self, point: Variables) -> tuple[Variables, Floats]:
        """The generated quantities at one point, and a row for each vector printed."""
        points = self._write_points({name: values[None] for name, values in point.items()})
        names, (values,) = self._run(["generate_quantities", f"fitted_params={points}"], 1)
        with (self._folder / CONSOLE).open("rb") as lines:  # which end in CRLF on Windows
            rows = (line.strip(b"[]\r\n") for line in lines if line.startswith(b"["))
            printed = [np.fromstring(row, np.int32, sep=",") for row in rows]
        variables = {}
        # A variable's columns end with its last element, whose indices give its shape.
        for name, end in {each.partition(".")[0]: k + 1 for k, each in enumerate(names)}.items():
            shape = [int(size) for size in names[end - 1].split(".")[1:]]
            variables[name] = values[end - math.prod(shape) : end].reshape(shape, order="F")
        return variables, _decoded(printed)

    def sample(self, show_progress: bool = False, **options: Any) -> CmdStanMCMC:
        """One chain. Its draws must be read before the program is closed."""
        if isinstance(options.get("inits"), Mapping):
            options["inits"] = self._write("inits.json", encode(options["inits"]))
        if isinstance(options.get("inv_metric"), np.ndarray):
            metric = encode({"inv_metric": options["inv_metric"]})
            options["inv_metric"] = self._write("metric.json", metric)
        return self._model.sample(
            self._data,
            chains=1,
            output_dir=self._folder,
            show_progress=show_progress,
            **options,
        )

    def _run(self, method: list[str], n: int) -> tuple[list[str], Floats]:
        """The output's names and `n` rows. cmdstanpy would put it in a folder of its own."""
        output = self._folder / "output.csv"
        command = [str(self._model.exe_file), *method, "data", f"file={self._data}"]
        command += ["output", f"file={output}", "sig_figs=17"]
        with (self._folder / CONSOLE).open("wb") as console:
            done = subprocess.run(command, stdout=console, stderr=subprocess.PIPE)
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            raise RuntimeError(f"{said}It ended with status {done.returncode}.")
        *whole, _ = output.read_text(errors="replace").split("\n")
        lines = [line for line in whole if not line.startswith("#")]
        if len(lines) != n + 1:
            raise RuntimeError("Its output was cut short.")
        return lines[0].split(","), np.loadtxt(lines[1:], delimiter=",", ndmin=2)

    def _write_points(self, points: Variables) -> str:
        header = ",".join(
            ".".join([name, *(str(i + 1) for i in reversed(index))])
            for name, values in points.items()
            for index in np.ndindex(values.shape[:0:-1])
        )
        rows = np.hstack([values.reshape(len(values), -1, order="F") for values in points.values()])
        lines = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
        text = header.encode() + b"\n" + lines[2:-2].replace(b"],[", b"\n") + b"\n"
        return self._write("points.csv", text)

    def _write(self, name: str, contents: bytes) -> str:
        (self._folder / name).write_bytes(contents)
        return str(self._folder / name)


@contextmanager
def open_program(name: str, data: Data | bytes, tag: str = "") -> Iterator[Program]:
    """However the block ends, it leaves no process and no file.

    The scratch folder's name holds `tag`, by which another thread can stop the process.
    """
    try:
        with supervised(), tempfile.TemporaryDirectory(prefix=scratch_prefix(tag)) as folder:
            try:
                yield Program(name, data if isinstance(data, bytes) else encode(data), Path(folder))
            except BaseException:
                stop_children(folder)
                raise
    except OSError as error:
        raise SamplingError(
            f"Stan's working files could not be written in {tempfile.gettempdir()}: "
            f"{error.strerror}. Make room there, or set TMPDIR to another folder."
        ) from error
    except (RuntimeError, ValueError) as error:
        if type(error) not in (RuntimeError, ValueError):  # cmdstanpy raises exactly these
            raise
        raise SamplingError(
            f"The Stan program {name!r} stopped before it had finished: it may have been killed, "
            f"or run out of memory or disk space. Run again to resume. {_last_words(error)}"
        ) from error


def _decoded(printed: list[Any]) -> Floats:
    """The inverse of `print_encoded` in stan/functions/printing.stan."""
    scaled = np.array(printed) / 2**24
    return np.where(scaled > -127, np.sinh(scaled), -np.inf)


def _last_words(error: Exception) -> str:
    """The end of cmdstanpy's message, which has a line for every proposal that Stan rejected."""
    lines = str(error).partition("Command and output files")[0].strip().splitlines()
    return "\n".join(line.strip()[:LONGEST_LINE] for line in lines[-SHOWN_LINES:])
