"""Build a Linux wheel that carries the compiled Stan programs and the libraries they load.

Run it from a checkout that is installed with `pip install -e ".[dev]"`. It always uses
conda-forge's toolchain, whose executables run on much older systems than the one that built them.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rtstan import resources
from rtstan.engine.builder import build
from rtstan.engine.flags import choose_flags
from rtstan.engine.processes import supervised
from rtstan.engine.provision import downloaded_toolchain
from rtstan.engine.sources import programs, read_sources
from rtstan.engine.toolchain import Toolchain

ROOT = Path(__file__).resolve().parents[1]
OLDEST_GLIBC = 17  # 2.17, that of the oldest manylinux tag that every architecture has


def stage_programs(toolchain: Toolchain, folder: Path) -> list[Path]:
    """Copy the executables and their libraries, laid out as in the cache."""
    flags = choose_flags(tuned=True)
    executables = build([read_sources(name) for name in programs()], flags, toolchain)
    target = folder / flags.label / f"cmdstan-{toolchain.version}"
    target.mkdir(parents=True)
    staged = [Path(shutil.copy(path, target)) for path in executables + toolchain.libraries()]
    strip = toolchain.cxx[0].removesuffix("g++") + "strip"
    subprocess.run([strip, "--strip-unneeded", *staged], check=True)
    return staged


def stage_notices(toolchain: Toolchain, folder: Path) -> None:
    prefix, bundled = toolchain.tbb_folder.parent, toolchain.math / "lib"
    licences = {
        "cmdstan": toolchain.cmdstan / "LICENSE",
        "stan": toolchain.cmdstan / "stan" / "LICENSE.md",
        "stan-math": toolchain.math / "LICENSE.md",
        "boost": next(bundled.glob("boost_*/LICENSE_1_0.txt")),
        "eigen": next(bundled.glob("eigen_*/COPYING.MPL2")),
        "sundials": next(bundled.glob("sundials_*/LICENSE")),
        "sundials-notice": next(bundled.glob("sundials_*/NOTICE")),
        "tbb": next(bundled.glob("tbb_*/LICENSE")),
        "gcc-gpl-3": next(bundled.glob("eigen_*/COPYING.GPL")),  # GCC's packages omit the text
        "gcc-exception": prefix / "share" / "licenses" / "gcc" / "RUNTIME.LIBRARY.EXCEPTION",
    }
    (folder / "licences").mkdir()
    for name, path in licences.items():
        shutil.copyfile(path, folder / "licences" / f"{name}.txt")
    shutil.copy(ROOT / "packaging" / "NOTICE.txt", folder)
    packages = sorted(path.stem for path in prefix.glob("conda-meta/*.json"))
    (folder / "packages.txt").write_text("\n".join(packages) + "\n")


def wheel_tag(binaries: list[Path]) -> str:
    """The tag for the newest glibc that any of the files asks for."""
    needs = [minor for p in binaries for minor in re.findall(rb"GLIBC_2\.(\d+)", p.read_bytes())]
    return f"py3-none-manylinux_2_{max(OLDEST_GLIBC, *map(int, needs))}_{platform.machine()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist/")
    out = parser.parse_args().out
    if sys.platform != "linux":
        parser.error("platform wheels are built for Linux only")
    if resources.STAN != ROOT / "stan":
        parser.error(f'this checkout is not the installed rtstan: pip install -e "{ROOT}[dev]"')
    with supervised(), tempfile.TemporaryDirectory() as folder:
        toolchain = downloaded_toolchain()
        tag = wheel_tag(stage_programs(toolchain, Path(folder)))
        stage_notices(toolchain, Path(folder))
        settings = {"RTSTAN_WHEEL_PRECOMPILED": folder, "RTSTAN_WHEEL_TAG": tag}
        command = [sys.executable, "-m", "build", "--wheel", "--outdir", str(out), str(ROOT)]
        subprocess.run(command, env=os.environ | settings, check=True)


if __name__ == "__main__":
    main()
