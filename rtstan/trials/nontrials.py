"""Telling trials with no response from rows of instructions, breaks and other routines."""

import numpy as np
import pandas as pd

from rtstan.trials.cells import as_text
from rtstan.trials.grid import NOT_A_TRIAL
from rtstan.trials.identity import counters, identify, paths_say_who
from rtstan.trials.omissions import says_no_response
from rtstan.trials.rows import Rows
from rtstan.trials.wording import count, option

FEW_LABELS = 20


def find_blank_looking_keys(rows: Rows) -> None:
    """Take `.`, a space or `none` as a response where it is often given, at varying times."""
    if rows.specs.get("response", [""])[0] not in rows.table:
        return
    name = rows.specs["response"][0]
    if not rows.table[name].hasnans:
        return
    written = as_text(rows.raw.cells[name].iloc[rows.table.index])
    rt = pd.to_numeric(rows.table[rows.read_from("rt")[0]], errors="coerce").to_numpy(dtype=float)
    scored = rows.table[rows.read_from("correct_response")].notna().all(axis=1).to_numpy()
    for key in {".", " ", "none"} - set(rows.request.no_response):
        times = rt[written.isin([key]).to_numpy() & (rt > 0) & scored]
        if len(times) > max(1, 0.05 * (rt > 0).sum()):
            lower, upper = np.quantile(times, [0.25, 0.75])
            if upper > 1.02 * lower:
                rows.keys.add(key)
    if rows.keys:
        shown = " and ".join(repr(key) for key in sorted(rows.keys))
        rows.note(f"In {name!r}, {shown} came with RTs, so was read as a response.")
        for column in rows.read_from("response", "correct_response"):
            rows.clean_column(column)


def sort_blank_rows(rows: Rows) -> None:
    """Judge each row with no RT and no response by how much it resembles the trials that have one.

    It is a trial; or is set aside as another kind of row; or is marked `doubtful`, which stops the
    read unless `keep` leaves it out.
    """
    rows.found["doubtful"] = False
    timed = _filled(rows, "rt")
    blank = ~timed & ~_filled(rows, "response")
    columns = set(rows.read_from(*(role for role in rows.specs if role != "keep")))
    incomplete = [i for i, present in enumerate(rows.raw.columns) if not present >= columns]
    blank &= ~rows.files().isin(incomplete)  # those files are reported as unusable instead
    if not blank.any():
        return
    if not timed.any():
        rows.set_aside(blank, NOT_A_TRIAL)
        return
    identify(rows)
    unscored = ~_filled(rows, "correct") & ~_filled(rows, "correct_response")
    row = _Resemblance(rows, timed, unscored)
    other_kind = _are_other_rows(rows, row, timed, blank & unscored)
    is_trial = ~other_kind & (row.says_timeout | _are_trials(rows, row, unscored))
    rows.found["doubtful"] = blank & ~other_kind & ~is_trial
    rows.found["inferred"] = blank & is_trial & unscored & ("blank" not in rows.request.no_response)
    rows.set_aside(blank & other_kind, NOT_A_TRIAL)


def note_inferred_trials(rows: Rows) -> None:
    if n := int(rows.found.get("inferred", pd.Series()).sum()):
        rows.note(
            f"Rows with blank outcomes and a trial's other columns ({count(n, 'row')}) were read "
            "as trials with no response.",
            f"{option('keep')} can leave them out.",
        )


class _Resemblance:
    """How each row's other columns compare with those of the trials that have an RT."""

    def __init__(self, rows: Rows, timed: pd.Series, unscored: pd.Series) -> None:
        design, subject = rows.table[rows.design_columns()], rows.found["subject"]
        trials, filled = design[timed], design.notna()
        always = [name for name in design if filled[name][timed].all()]
        never = [name for name in design if not filled[name][timed].any()]
        counting = counters(trials[always], subject[timed])
        n_labels = trials[always].nunique()
        labels = n_labels.index[n_labels <= min(FEW_LABELS, max(2, len(trials) / 3))]
        labels = labels.difference(counting)
        # A number that no trial has is a level like any other, and a no-go stimulus draws no RT.
        worded = [] if rows.request.nogo else labels.intersection(rows.text_columns())
        familiar = filled[labels].assign(**{x: design[x].isin(trials[x].unique()) for x in worded})
        by_trial = [
            name for name in always if trials[name].groupby(subject[timed]).nunique().max() > 1
        ]

        self.is_empty = ~filled.any(axis=1)
        self.lacks_cells = ~filled[always].all(axis=1)
        self.lacks_number = ~filled[counting].all(axis=1)
        self.has_trial_cells = filled[by_trial].any(axis=1)
        self.shares_a_label = familiar[labels.intersection(by_trial)].any(axis=1)
        # PsychoPy fills its `stopped` columns only on timeouts, so alone such cells say little.
        has_other_cells = filled[never].any(axis=1) & (self.lacks_cells | unscored)
        self.is_foreign = has_other_cells | (filled[labels] & ~familiar).any(axis=1)
        around = design[counting].where(timed).groupby(subject)
        between = (around.ffill() < design[counting]) & (design[counting] < around.bfill())
        self.fills_a_gap = between.any(axis=1)
        words = design[design.columns.intersection(rows.text_columns())]
        self.says_timeout = pd.DataFrame(
            {name: says_no_response(words[name]) for name in words}, design.index
        ).any(axis=1)


def _are_other_rows(rows: Rows, row: _Resemblance, timed: pd.Series, bare: pd.Series) -> pd.Series:
    """The rows that are surely no trials. `bare` ones have no outcome at all."""
    subject = rows.found["subject"]
    is_void = row.is_empty & row.lacks_cells & bare & _is_empty_line(rows) & paths_say_who(rows)
    elsewhere = subject.isna() | is_void | (row.is_foreign & row.lacks_number)
    # If trials with no response would show a score or a right response, bare rows are not those.
    expects_score = _logs_every_right_response(rows) or (~timed & ~bare).any()
    unlike = row.is_foreign & (expects_score or ~(row.shares_a_label | row.fills_a_gap))

    plain = bare & ~row.is_foreign & (row.lacks_cells | (row.is_empty & expects_score))
    n_plain, n_timed = plain.groupby(subject).sum(), timed.groupby(subject).sum()
    evens_the_counts = (n_plain + n_timed).nunique() == 1 < n_timed.nunique()
    place = timed.groupby(subject).cumsum()
    at_an_end = (place == 0) | (place == timed.groupby(subject).transform("sum"))
    is_planned = at_an_end | (len(n_plain) > 1 and n_plain.nunique() == 1)
    spare = plain & ~row.fills_a_gap & (expects_score or (is_planned & ~row.has_trial_cells))
    spare &= not evens_the_counts

    if "blank" in rows.request.no_response and not _logs_every_right_response(rows):
        return elsewhere
    return elsewhere | (bare & (unlike | spare) & ~row.says_timeout)


def _are_trials(rows: Rows, row: _Resemblance, unscored: pd.Series) -> pd.Series:
    """The rows that are surely trials: nothing is foreign, and they are scored or complete."""
    if "blank" in rows.request.no_response:
        return pd.Series(True, index=unscored.index)
    is_complete = ~row.lacks_cells & (not _logs_every_right_response(rows))
    if "file_name" in rows.raw.from_path and paths_say_who(rows):
        is_complete &= ~(row.is_empty & _is_empty_line(rows))
    return ~row.is_foreign & (~unscored | is_complete)


def _filled(rows: Rows, role: str) -> pd.Series:
    """Whether a role is declared, and has something in each of its columns."""
    return rows.table[rows.outcome_sources(role)].notna().all(axis=1) & rows.has(role)


def _is_empty_line(rows: Rows) -> pd.Series:
    """Whether a row's RT cell is empty, where a program that logged a trial might write NA."""
    written = as_text(rows.raw.cells[rows.read_from("rt")[0]].iloc[rows.table.index])
    return written.fillna("").str.strip().eq("").astype(bool)


def _logs_every_right_response(rows: Rows) -> bool:
    """Whether a right response is declared, and is not left blank to mean no-go."""
    if not rows.has("correct_response"):
        return False
    if rows.request.nogo is None:
        return True
    right = rows.column("correct_response").dropna().astype(str).str.casefold()
    return bool((right == rows.request.nogo.casefold()).any())
