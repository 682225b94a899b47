"""How much the reader takes. Past a limit it refuses at once, rather than run out of memory."""

from rtstan.errors import InputError

LIMITS = {
    "files": 20_000,
    "bytes": 1_000_000_000,
    "rows": 5_000_000,
    "columns": 5_000,
    "cells": 200_000_000,
}
MAX_ACCUMULATORS = 32
STRAY_SHARE = 0.05  # of trials: more than this with one fault are no accident


def check_size(where: str, **counts: int) -> None:
    """Refuse counts of files, bytes, rows or columns that are past the limits."""
    counts["cells"] = counts.get("rows", 0) * counts.get("columns", 0)
    for what, count in counts.items():
        if count > LIMITS[what]:
            raise InputError(
                f"{where}: {count:,} {what} is past the limit of {LIMITS[what]:,}. "
                "Save only the columns and subjects that the model needs."
            )
