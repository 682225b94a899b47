"""Fits saved in format 1, which has no checksum and does not say which columns were declared."""

import dataclasses
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rtstan import expressions
from rtstan.engine.convergence import diagnose
from rtstan.errors import InputError
from rtstan.storage import Contents

_ROLES = ("subject", "session", "trial", "rt", "response", "correct", "correct_response")
_NEVER_ZERO = ("lp", "energy", "step_size", "n_steps")  # of the sampler's statistics


def is_consistent(contents: Contents) -> bool:
    """Whether the draws still give the diagnostics that were stored beside them, in every stage."""
    return _draws_are_whole(contents) and all(map(is_consistent, contents.stages.values()))


def with_declared_columns(contents: Contents) -> Contents:
    """The contents with what later formats record of the trials' columns."""
    trials, table = contents.attributes["trials"], contents.tables["trials"]["table"]
    declared = _declared(trials["arguments"], table)
    added = {"declared_columns": declared, "lacks_columns": False}
    added |= _sorted_notes(trials["notes"], [name for name in table if name not in declared])
    return dataclasses.replace(
        contents,
        attributes=contents.attributes | {"trials": trials | added},
        stages={name: with_declared_columns(stage) for name, stage in contents.stages.items()},
    )


def _draws_are_whole(contents: Contents) -> bool:
    posterior, statistics = contents.datasets["posterior"], contents.datasets["sample_stats"]
    if not contents.attributes["run"].get("attempts"):  # a variational fit has no chains
        return True
    stored, found = contents.tables["tables"]["diagnostics"]["r_hat"], diagnose(posterior)["r_hat"]
    return (
        len(stored) == len(found)
        and np.allclose(stored, found, rtol=1e-9, atol=0, equal_nan=True)
        and _are_possible(statistics, contents.attributes["run"]["divergences"])
        and _is_numbered(posterior)
        and _is_numbered(statistics)
    )


def _are_possible(statistics: xr.Dataset, divergences: int) -> bool:
    """Whether NUTS could have given these statistics."""
    # Short of a divergence, a transition's acceptance rate underflows only very rarely.
    never_accepted = (statistics["acceptance_rate"] == 0) & ~statistics["diverging"]
    return bool(
        all(statistics[name].all() for name in _NEVER_ZERO)
        and (statistics["n_steps"] < 2 ** (statistics["tree_depth"] + 1)).all()
        and statistics["diverging"].sum() == divergences
        and never_accepted.sum() < 16 + divergences
    )


def _is_numbered(draws: xr.Dataset) -> bool:
    return all(np.array_equal(draws[n], np.arange(draws.sizes[n])) for n in ("chain", "draw"))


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
