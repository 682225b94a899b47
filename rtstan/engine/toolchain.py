"""A CmdStan with a C++ compiler, and the command lines that turn Stan into an executable.

The commands follow CmdStan's makefile, which cannot be used itself: it writes inside CmdStan, and
it splits paths at spaces. Each command runs in a workspace and writes only there.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from rtstan.engine.cache import digest
from rtstan.engine.flags import Flags
from rtstan.engine.processes import Command, run_all

VERSION = "2.39"  # the CmdStan that is downloaded, and the oldest that is used
EXE = ".exe" if sys.platform == "win32" else ""

_TBB = re.compile(r"libtbb(\.so\.\d+|(\.\d+)?\.dylib)")
_CXX_RUNTIME = re.compile(r"lib(stdc\+\+|gcc_s)\.so\.\d+|libc\+\+\.\d+\.dylib")


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan, which is only ever read, with a compiler and the TBB library that suit it."""

    cmdstan: Path
    version: str
    cxx: tuple[str, ...]
    tbb_headers: Path
    tbb_folder: Path

    @property
    def stanc(self) -> Path:
        return self.cmdstan / "bin" / f"stanc{EXE}"

    @property
    def main(self) -> Path:
        """The source of the command-line interface that every program is linked with."""
        return self.cmdstan / "src" / "cmdstan" / "main.cpp"

    @property
    def math(self) -> Path:
        return self.cmdstan / "stan" / "lib" / "stan_math"

    @property
    def label(self) -> str:
        """Names the object files that can be linked together."""
        return f"cmdstan-{self.version}-{digest(str(self.cmdstan), self.cxx)}"

    def translate(self, name: str, *options: str) -> Command:
        """`name.stan` to `name.cpp`."""
        return [self.stanc, *options, "--include-paths=.", f"--o={name}.cpp", f"{name}.stan"]

    def compile(self, flags: Flags, source: str | Path, output: str) -> Command:
        """C++ to an object file."""
        headers = [self.cmdstan / "src", self.cmdstan / "stan" / "src", self.math]
        for pattern in ("stan/lib/rapidjson_*", "lib/CLI11-*"):
            headers += self.cmdstan.glob(pattern)
        for pattern in ("eigen_*", "boost_*", "sundials_*/include", "sundials_*/src/sundials"):
            headers += self.math.glob(f"lib/{pattern}")
        headers.append(self.tbb_headers)  # last: conda may keep another Eigen or Boost there
        options = [*flags.cxx, "-w", *(f"-I{folder}" for folder in headers)]
        if (self.tbb_headers / "oneapi").is_dir():
            options.append("-DTBB_INTERFACE_NEW")
        return [*self.cxx, *options, "-c", source, "-o", output]

    def link(self, flags: Flags, objects: list[Path], output: Path) -> Command:
        """Object files to an executable that looks for `libraries()` in its own folder."""
        if sys.platform == "win32":
            options = ["-static-libgcc", "-static-libstdc++"]
        elif sys.platform == "darwin":
            options = ["-Wl,-rpath,@loader_path"]
        else:  # the old tag outranks LD_LIBRARY_PATH, which may name another TBB
            options = ["-s", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
            options += self._without_conda_rpath(output.parent)
        solvers = sorted(self.math.glob("lib/sundials_*/lib/*.a"))
        tbb = [f"-L{self.tbb_folder}", "-ltbb"]
        return [*self.cxx, *flags.cxx, *options, *objects, *solvers, *tbb, "-o", output]

    def libraries(self) -> list[Path]:
        """The shared libraries that an executable cannot expect the system to have."""
        folder = self.tbb_folder
        if sys.platform == "win32":
            return [*folder.glob("tbb*.dll"), *folder.parent.glob("bin/tbb*.dll")]
        kinds = [_TBB, _CXX_RUNTIME] if (folder.parent / "conda-meta").is_dir() else [_TBB]
        return [path for kind in kinds for path in folder.iterdir() if kind.fullmatch(path.name)]

    def _without_conda_rpath(self, workspace: Path) -> list[str]:
        """Conda's GCC adds its prefix to every link as an rpath, unquoted, so a space breaks it."""
        [printed] = run_all([[*self.cxx, "-print-file-name=specs"]], workspace)
        specs = Path(printed.strip())
        if not (specs.is_absolute() and specs.is_file()):
            return []
        cleaned = re.sub(rb"%\{!static:-rpath .*\}", b"", specs.read_bytes())
        (workspace / "link.specs").write_bytes(cleaned)
        return ["-specs=link.specs"]


def version_numbers(text: str) -> tuple[int, ...]:
    """The first version number in `text`, in a form that sorts; empty if there is none."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()
