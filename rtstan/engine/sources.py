"""The text of a Stan program and of the files it includes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from rtstan import resources
from rtstan.engine.cache import digest
from rtstan.errors import ToolchainError, suggest

# Comments and strings are matched first, so that an include inside one does not count.
_INCLUDE = re.compile(rb'//[^\n]*|/\*.*?\*/|"[^"\n]*"|#include\s+["<]?([^\s">]+)[">]?', re.DOTALL)


@dataclass(frozen=True)
class Sources:
    """One reading of a program, so that what is compiled is exactly what was hashed."""

    name: str
    files: dict[str, bytes]  # by the name that includes them; the program is `{name}.stan`

    @property
    def label(self) -> str:
        """The program's name and a hash of its text."""
        return f"{self.name}-{digest(sorted(self.files.items()))}"

    def write(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text)


def programs() -> list[str]:
    """The names of the programs that rtstan ships."""
    return sorted(path.stem for path in resources.STAN.glob("*.stan"))


def read_sources(program: str | Path) -> Sources:
    """Read a shipped program, by name, or any `.stan` file.

    Includes are looked for in rtstan's `stan` folder, then beside the program.
    """
    path = Path(program)
    if path.suffix != ".stan":
        if program not in programs():
            advice = suggest(str(program), programs())
            raise ToolchainError(f"There is no Stan program named {str(program)!r}. {advice}")
        path = resources.STAN / f"{program}.stan"
    if not path.is_file():
        raise ToolchainError(f"The Stan program {path} does not exist.")
    name = re.sub(r"\W", "_", path.stem, flags=re.ASCII)  # it becomes a C++ identifier
    files = {f"{name}.stan": _text(path)}
    unscanned = list(files.values())
    while unscanned:
        for included in map(os.fsdecode, _INCLUDE.findall(unscanned.pop())):
            if included and included not in files:
                files[included] = _text(_locate(included, path))
                unscanned.append(files[included])
    return Sources(name, files)


def _text(path: Path) -> bytes:
    """With LF endings, so that a checkout with CRLF has the same programs as any other."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def _locate(included: str, program: Path) -> Path:
    relative = Path(included)
    if not relative.anchor and ".." not in relative.parts:
        for folder in (resources.STAN, program.parent):
            if (folder / relative).is_file():
                return folder / relative
    raise ToolchainError(
        f"{program} includes {included}, which is not a relative path inside {resources.STAN} "
        f"or {program.parent}."
    )
