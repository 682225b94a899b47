"""Telling trials from rows of instructions, breaks and other routines."""

import numpy as np
import pandas as pd

from rtstan.trials.cells import as_text
from rtstan.trials.rows import Rows
from rtstan.trials.wording import count, option

NOT_A_TRIAL = "not a trial (RT, response and correctness are blank)"
_FEW_LABELS = 20


def find_blank_looking_keys(rows: Rows) -> None:
    """Take `.`, a space or `none` as a response where it is often given, at varying times."""
    if rows.specs.get("response", [""])[0] not in rows.table:
        return
    name = rows.specs["response"][0]
    if not rows.table[name].hasnans:
        return
    written = as_text(rows.raw.cells[name].iloc[rows.table.index])
    rt = rows.numbers("rt")
    for key in {".", " ", "none"} - set(rows.request.no_response):
        times = rt[written.isin([key]).to_numpy() & (rt > 0)]
        if len(times) > max(1, 0.05 * (rt > 0).sum()):
            lower, upper = np.quantile(times, [0.25, 0.75])
            if upper > 1.02 * lower:
                rows.keys.add(key)
    if rows.keys:
        shown = " and ".join(repr(key) for key in sorted(rows.keys))
        rows.notes.append(f"In {name!r}, {shown} came with RTs, so was read as a response.")
        for column in rows.read_from("response", "correct_response"):
            rows.clean_column(column)


def set_aside_non_trials(rows: Rows) -> None:
    """Set aside rows with no outcome at all, unless that is how these data log no response."""
    outcomes = rows.read_from("rt", "response", "correct", "correct_response")
    blank = rows.table[outcomes].isna().all(axis=1)
    lacking = [i for i, has in enumerate(rows.raw.columns) if not has.issuperset(outcomes)]
    blank &= ~np.isin(rows.raw.file[rows.table.index], lacking)  # reported as unusable instead
    if blank.any() and rows.request.has_deadline and not _marks_every_trial(rows):
        silent = blank & _may_be_silent_trial(rows, blank, outcomes)
        blank &= ~silent
        if silent.any():
            rows.notes.append(
                f"{count(silent.sum(), 'row')} with blank outcomes and the other columns of a "
                f"trial were read as trials with no response; {option('keep')} can leave them out."
            )
        if blank.any():
            rows.notes.append(
                f"{count(blank.sum(), 'row')} with blank outcomes did not look like trials. If "
                f"they are trials with no response, give {option('no_response', 'blank')}."
            )
    rows.set_aside(blank, NOT_A_TRIAL)


def _marks_every_trial(rows: Rows) -> bool:
    """Whether the right response is logged even on trials with no response."""
    if not rows.has("correct_response"):
        return False
    if rows.request.nogo is None:
        return True
    right = rows.column("correct_response").dropna().astype(str).str.casefold()
    return bool((right == rows.request.nogo.casefold()).any())


def _may_be_silent_trial(rows: Rows, blank: pd.Series, outcomes: list[str]) -> pd.Series:
    """Rows that fill the columns which every other trial fills, with labels that trials have."""
    if "blank" in rows.request.no_response:
        return rows.table.notna().any(axis=1) | (rows.table.shape[1] == len(outcomes))
    trials = rows.table[~blank]
    # Where trials with no RT still log a response or a score, a wholly blank row is no trial.
    logged = trials[rows.read_from("response", "correct")].notna().any(axis=1)
    logged_anyway = logged & np.isnan(rows.numbers("rt")[~blank])
    alike = pd.Series(not logged_anyway.any(), index=rows.table.index)
    for name in rows.table.columns.difference(outcomes):
        if trials[name].notna().all():
            alike &= rows.table[name].notna()
    if rows.request.nogo is None:  # a no-go stimulus may never have drawn a response
        for name in set(rows.text_columns()) - {*outcomes, *rows.read_from("subject", "session")}:
            seen = trials[name].dropna().unique()
            if len(seen) <= _FEW_LABELS:
                alike &= rows.table[name].isin(seen) | rows.table[name].isna()
    return alike
