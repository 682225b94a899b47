"""The errors that rtstan raises on purpose. Each message names the cause and the way on."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class RtstanError(Exception):
    """Base class: the command line prints these without a traceback."""


class InputError(RtstanError, ValueError):
    """The data, a formula, a prior or an option cannot be used as given."""


class ToolchainError(RtstanError, RuntimeError):
    """A Stan program could not be found, downloaded or compiled."""


class SamplingError(RtstanError, RuntimeError):
    """A Stan program stopped before it finished."""


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def suggest(wrong: str, valid: Iterable[str], most: int = 12) -> str:
    """A sentence that offers the valid names nearest to `wrong`, or else lists them."""
    names = {name.casefold(): name for name in valid}
    near = difflib.get_close_matches(wrong.casefold(), names, n=3)
    if near:
        return f"Did you mean {' or '.join(repr(names[name]) for name in near)}?"
    listed = ", ".join(repr(name) for name in list(names.values())[:most])
    return f"Choose from {listed}{', ...' if len(names) > most else '.'}"
