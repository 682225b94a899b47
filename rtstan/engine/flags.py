"""The compiler flags, and which of them this CPU can take."""

import functools
import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from rtstan.engine.cache import digest

PLATFORM = f"{sys.platform}-{platform.machine()}"  # unlike machines may share one cache

# The instruction sets of x86-64-v2 and -v3, as Linux names them.
_X86_64_V3 = {
    *("cx16", "lahf_lm", "popcnt", "pni", "sse4_1", "sse4_2", "ssse3"),
    *("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"),
}
_CPUINFO = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Flags:
    """Options for stanc and for the C++ compiler."""

    stanc: tuple[str, ...]
    cxx: tuple[str, ...]

    @property
    def label(self) -> str:
        """Names the builds that are interchangeable."""
        return f"{PLATFORM}-{digest(self.stanc, self.cxx)}"


def choose_flags(tuned: bool) -> Flags:
    """The fastest flags for this CPU, or else those of CmdStan's own makefile."""
    cxx = ["-std=c++17", "-O3", "-D_REENTRANT", "-DBOOST_DISABLE_ASSERTS"]
    if sys.platform == "win32":
        cxx += ["-D_USE_MATH_DEFINES", "-D_GLIBCXX11_USE_C99_COMPLEX"]
    else:
        cxx += ["-pthread"]
    if platform.machine().lower() in ("arm64", "aarch64"):
        cxx += ["-ffp-contract=off"]
    if not tuned:
        return Flags((), tuple(cxx))
    cxx += ["-fno-math-errno", "-DNDEBUG", "-DSTAN_NO_RANGE_CHECKS"]
    if _cpu_features() >= _X86_64_V3:
        cxx += ["-march=x86-64-v3"]
    return Flags(("--O1",), tuple(cxx))


@functools.cache
def _cpu_features() -> set[str]:
    """What Linux says an x86 CPU can do. Elsewhere it is empty, and the build is generic."""
    try:
        with _CPUINFO.open() as lines:
            return next((set(line.split()) for line in lines if line.startswith("flags")), set())
    except OSError:
        return set()
