"""The largest designs that are accepted. Each is checked before the matrix that it guards."""

from rtstan.errors import InputError

MAX_CHARACTERS = 2_000
MAX_NESTING = 20
MAX_INTERACTION = 8
MAX_COEFFICIENTS = 200
MAX_EFFECTS = 60
MAX_SLOTS = 12
MAX_ITEMS = 50_000
MAX_ENTRIES = 100_000_000


def check_entries(n_rows: int, n_columns: int) -> None:
    """Refuse a design matrix that would not fit in memory."""
    if n_rows * n_columns > MAX_ENTRIES:
        raise InputError(
            f"The design has {n_rows:,} distinct rows of {n_columns:,} columns, above the limit "
            f"of {MAX_ENTRIES:,} entries. Use fewer terms, or round a covariate so that trials "
            "share rows."
        )
