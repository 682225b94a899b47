"""Pieces of the reader's messages."""

from collections.abc import Iterable
from itertools import islice


def option(name: str, value: object = None) -> str:
    """An argument of `read_trials` in both spellings, such as `unit='ms' (--unit ms)`."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{name}= ({flag})"
    if value is True:
        return f"{name}=True ({flag})"
    typed = f'"{value}"' if " " in str(value) else value
    return f"{name}={value!r} ({flag} {typed})"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted and kept short."""
    first = [str(value) for value in islice(values, most + 1)]
    shown = [repr(text if len(text) <= 60 else text[:57] + "...") for text in first[:most]]
    return ", ".join(shown) + (", ..." if len(first) > most else "")
