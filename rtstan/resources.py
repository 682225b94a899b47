"""Where the files that are not Python live: inside an installed package, or beside a checkout's."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent

STAN = _ROOT / "stan"
DATA = _ROOT / "data"
PRECOMPILED = _PACKAGE / "precompiled"  # only a platform wheel has it
