"""The command lines that turn Stan into an executable.

They are those of CmdStan's makefile, which cannot be used here: it writes inside CmdStan, and it
splits paths at spaces. Each runs in a workspace and writes only there.
"""

import re
import sys
from pathlib import Path

from rtstan.engine.flags import Flags
from rtstan.engine.processes import Command, run_all
from rtstan.engine.toolchain import EXE, Toolchain


def translate(toolchain: Toolchain, name: str, *options: str) -> Command:
    """`name.stan` to `name.cpp`."""
    return [toolchain.stanc, *options, "--include-paths=.", f"--o={name}.cpp", f"{name}.stan"]


def compile_object(toolchain: Toolchain, flags: Flags, source: str | Path, output: str) -> Command:
    cmdstan, math = toolchain.cmdstan, toolchain.math
    headers = [cmdstan / "src", cmdstan / "stan" / "src", math]
    headers += [*cmdstan.glob("stan/lib/rapidjson_*"), *cmdstan.glob("lib/CLI11-*")]
    for pattern in ("eigen_*", "boost_*", "sundials_*/include", "sundials_*/src/sundials"):
        headers += math.glob(f"lib/{pattern}")
    headers.append(toolchain.tbb_headers)  # last: conda may keep another Eigen or Boost there
    options = [*flags.cxx, "-w", *(f"-I{folder}" for folder in headers)]
    if (toolchain.tbb_headers / "oneapi").is_dir():
        options.append("-DTBB_INTERFACE_NEW")
    return [*toolchain.cxx, *options, "-c", source, "-o", output]


def link(toolchain: Toolchain, flags: Flags, name: str, main: Path, folder: Path) -> Command:
    """`name.o` to an executable that looks for `libraries(toolchain)` in its own folder."""
    if sys.platform == "win32":
        options = ["-static-libgcc", "-static-libstdc++"]
    elif sys.platform == "darwin":
        options = ["-Wl,-rpath,@loader_path"]
    else:  # the old tag outranks LD_LIBRARY_PATH, which may name another TBB
        options = ["-s", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
        options += _without_conda_rpath(toolchain, folder)
    solvers = sorted(toolchain.math.glob("lib/sundials_*/lib/*.a"))
    inputs = [f"{name}.o", main, *solvers, f"-L{toolchain.tbb_folder}", "-ltbb"]
    return [*toolchain.cxx, *flags.cxx, *options, *inputs, "-o", f"{name}{EXE}"]


def libraries(toolchain: Toolchain) -> list[Path]:
    """The shared libraries that an executable cannot expect the system to have."""
    folder = toolchain.tbb_folder
    if sys.platform == "win32":
        return [*folder.glob("tbb*.dll"), *folder.parent.glob("bin/tbb*.dll")]
    needed = re.compile(r"lib(tbb|stdc\+\+|gcc_s|c\+\+)\.(so\.\d+|\d+\.dylib)|libtbb\.dylib")
    return [path for path in sorted(folder.iterdir()) if needed.fullmatch(path.name)]


def _without_conda_rpath(toolchain: Toolchain, folder: Path) -> list[str]:
    """Conda's GCC adds its prefix to every link as an rpath, unquoted, so a space breaks it."""
    [printed] = run_all([[*toolchain.cxx, "-print-file-name=specs"]], folder)
    specs = Path(printed.strip())
    if not (specs.is_absolute() and specs.is_file()):
        return []
    (folder / "link.specs").write_bytes(re.sub(rb"%\{!static:-rpath .*\}", b"", specs.read_bytes()))
    return ["-specs=link.specs"]
