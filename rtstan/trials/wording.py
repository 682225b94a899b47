"""Pieces of the reader's messages."""

import re
import shlex
from collections.abc import Iterable
from itertools import islice


def option(name: str, value: object = None) -> str:
    """An argument of `read_trials` in both spellings, such as `unit='ms' (--unit ms)`."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{name}= ({flag})"
    if value is True:
        return f"{name}=True ({flag})"
    if value is False:
        return f"{name}=False ({flag} false)"
    typed = " ".join(
        f"{flag}{'=' if str(item).startswith('-') else ' '}{_for_shell(str(item))}"
        for item in (value if isinstance(value, list) else [value])
    )
    return f"{name}={value!r} ({typed})"


def in_expression(column: str) -> str:
    """A column's name as an expression must spell it."""
    return column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column}`"


def _for_shell(text: str) -> str:
    """One word that a shell passes on unchanged. Double quotes also suit Windows."""
    if re.search(r'[$`"\\]|!(?!=)', text):
        return shlex.quote(text)
    return text if text == shlex.quote(text) else f'"{text}"'


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted and kept short."""
    first = [str(value) for value in islice(values, most + 1)]
    shown = [repr(text if len(text) <= 60 else text[:57] + "...") for text in first[:most]]
    return ", ".join(shown) + (", ..." if len(first) > most else "")
