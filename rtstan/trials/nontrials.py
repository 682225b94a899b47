"""Telling trials with no response from rows of instructions, breaks and other routines."""

import numpy as np
import pandas as pd

from rtstan.trials.cells import as_text
from rtstan.trials.grid import NOT_A_TRIAL
from rtstan.trials.identity import counters, identify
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
    other_kind, is_trial, unscored = _judge(rows, timed, blank)
    rows.found["doubtful"] = blank & ~other_kind & ~is_trial
    rows.found["inferred"] = blank & is_trial & unscored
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

    def __init__(self, rows: Rows, timed: pd.Series) -> None:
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
        varying = labels[(trials[labels].groupby(subject[timed]).nunique() > 1).any()]

        self.is_empty = ~filled.any(axis=1)
        self.lacks_cells = ~filled[always].all(axis=1)
        self.lacks_number = ~filled[counting].all(axis=1)
        self.is_foreign = filled[never].any(axis=1) | (filled[labels] & ~familiar).any(axis=1)
        self.shares_a_label = familiar[varying].any(axis=1)
        around = design[counting].where(timed).groupby(subject)
        between = (around.ffill() < design[counting]) & (design[counting] < around.bfill())
        self.fills_a_gap = between.any(axis=1)


def _judge(
    rows: Rows, timed: pd.Series, blank: pd.Series
) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Which rows are surely of another kind, which are surely trials, and which have no score."""
    row, subject = _Resemblance(rows, timed), rows.found["subject"]
    unscored = ~_filled(rows, "correct") & ~_filled(rows, "correct_response")
    # Trials with no response would show a score or a right response, so these are unlikely ones.
    expects_score = _logs_every_right_response(rows) or (~timed & ~(blank & unscored)).any()
    alike = ~row.lacks_cells & ~row.is_foreign & ~(row.is_empty & expects_score)
    says_so = pd.Series(False, index=blank.index)
    for name in set(rows.design_columns()).intersection(rows.text_columns()):
        says_so |= says_no_response(rows.table[name])

    # Every subject has the same number of trials, but only if these rows are counted.
    with_them, without = (x.groupby(subject).sum() for x in (timed | ~row.is_foreign, timed))
    completes = ~row.is_foreign & (with_them.nunique() == 1 < without.nunique())
    suspect = says_so | completes | (row.fills_a_gap & ~(row.is_foreign & expects_score))
    elsewhere = subject.isna() | (row.lacks_number & (unscored | row.is_foreign))
    unlike = ~alike & ~suspect & unscored & (expects_score | ~row.shares_a_label)

    if "blank" in rows.request.no_response:
        other_kind = elsewhere | (unlike & _logs_every_right_response(rows))
        other_kind |= row.is_empty & row.lacks_cells & (not rows.has("subject"))
        return other_kind, ~other_kind, pd.Series(False, index=blank.index)
    odd = row.lacks_cells & row.is_foreign & ~row.shares_a_label
    is_trial = (
        says_so | (alike & ~(unscored & _logs_every_right_response(rows))) | (~unscored & ~odd)
    )
    if not rows.has("subject") and "file_name" in rows.raw.from_path:
        is_trial &= ~(row.is_empty & unscored & _is_empty_line(rows))
    return elsewhere | unlike, is_trial & ~elsewhere & ~unlike, unscored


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
