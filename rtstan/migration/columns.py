"""Working out which columns were declared, which format 1 does not record."""

import dataclasses
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from rtstan import expressions
from rtstan.errors import InputError
from rtstan.storage import Contents

_ROLES = ("subject", "session", "trial", "rt", "response", "correct", "correct_response")


def with_declared_columns(contents: Contents) -> Contents:
    """The contents with what later formats record of the trials' columns."""
    trials, table = contents.attributes["trials"], contents.tables["trials"]["table"]
    declared = _declared(trials["arguments"], table)
    added = {"declared_columns": declared, "lacks_columns": False}
    added |= _sorted_notes(trials["notes"], [name for name in table if name not in declared])
    return dataclasses.replace(
        contents,
        attributes=contents.attributes | {"trials": trials | added},
    )


def _sorted_notes(notes: list[str], undeclared: list[str]) -> dict[str, Any]:
    """`notes`, less those that quote an undeclared column or a path, which are `column_notes`."""
    openings = {name: (f"In {name!r}, ", f"{name!r} was read as") for name in undeclared}
    openings["file_name"] = ("No trial was kept from ", "In 'file_name', ")
    quoting = {
        name: [note for note in notes if note.startswith(start)] for name, start in openings.items()
    }
    return {
        "notes": [note for note in notes if not any(note in found for found in quoting.values())],
        "column_notes": {name: " ".join(found) for name, found in quoting.items() if found},
    }


def _declared(arguments: dict[str, Any], table: pd.DataFrame) -> list[str]:
    """The columns that the arguments of `read_trials` name, alone or in an expression."""
    named: set[str] = set()
    for role in (*_ROLES, "deadline", "keep"):
        for spec in map(str, np.ravel(arguments[role] or [])):
            parts = {part.strip(" `") for part in [spec, *spec.split(",")]}
            named |= parts | {name for name in table if name.lower() in parts - set(table)}
            with suppress(InputError):  # a name, such as "RT (ms)", need not be an expression
                quoted = expressions.quote_columns(spec, table.columns)
                named |= expressions.validate(quoted, expressions.FUNCTIONS)
    return [name for name in table if name in named]
