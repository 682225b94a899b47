"""Modules that are imported when they are first named, as `rtstan.trials.overview` is."""

import importlib
import importlib.util
from collections.abc import Callable
from types import ModuleType


def submodules(package: str) -> Callable[[str], ModuleType]:
    """The `__getattr__` of a package whose modules need no import statement."""

    def find(name: str) -> ModuleType:
        is_public = name.isidentifier() and not name.startswith("_")
        if not (is_public and importlib.util.find_spec(f"{package}.{name}")):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return find
