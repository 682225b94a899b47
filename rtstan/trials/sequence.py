"""Whose trial each row is, in which session, and where it comes in their sequence."""

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.labels import as_labels, spread
from rtstan.trials.rows import Rows
from rtstan.trials.wording import count, option, some

_SUBJECT_NAMES = r"(?i)(sub|subj|subject|participant|pp|ppt|pid|id)([_. ]?(id|nr|no|num|idx))?"


def number_trials(rows: Rows) -> None:
    """Find `subject`, `session` and `trial`, before any selection, so that gaps stay gaps."""
    found = rows.found
    if rows.has("subject"):
        found["subject"] = _identity(rows, "subject")
    else:
        found["subject"] = spread(rows.raw.subjects, rows.raw.file[found.index], found.index)
    if rows.has("session"):
        found["session"] = _identity(rows, "session")
    if rows.has("trial"):
        found["trial"] = rows.numbers("trial")
        if found["trial"].isna().all():
            raise InputError(
                f"{option('trial')} must hold numbers, not {some(rows.column('trial').unique())}."
            )
    else:
        found["trial"] = found.groupby(_sequence(rows), dropna=False).cumcount() + 1


def check_sequences(rows: Rows) -> None:
    """Refuse repeated trial numbers, repeated files and pooled subjects."""
    found = rows.found
    repeated = found.duplicated([*_sequence(rows), "trial"])
    if repeated.any():
        first = found[repeated].iloc[0]
        raise InputError(
            f"Trial numbers must be unique within each {' and '.join(_sequence(rows))}, but "
            f"subject {first['subject']!r} has trial {first['trial']:g} again "
            f"({count(repeated.sum(), 'repeat')}: {rows.where(repeated)}). If numbering restarts, "
            f"name the block or session with {option('session')}; if ids repeat across groups, "
            f"give several columns as {option('subject')}; or leave out {option('trial')} "
            "to use each trial's position."
        )
    files = pd.Series(rows.raw.file[found.index], index=found.index)
    _refuse_copies(rows, files)
    if idle := sorted(set(range(len(rows.raw.names))) - set(files.unique())):
        rows.notes.append(f"No trial was kept from {some(rows.raw.names[i] for i in idle)}.")
    if not rows.has("subject"):
        _refuse_undeclared_subjects(rows, files)
    elif not rows.has("session"):
        n_files = files.groupby(found["subject"]).nunique()
        if (n_files > 1).any():
            rows.notes.append(
                f"Subject {some(n_files.index[n_files > 1])} is in several files, read one after "
                f"another. If they are different people, leave out {option('subject')}."
            )


def trial_is_ambiguous(rows: Rows) -> bool:
    if rows.has("trial") or "trial" not in rows.table:
        return False
    return not np.array_equal(rows.table["trial"], rows.found["trial"])


def _sequence(rows: Rows) -> list[str]:
    return ["subject", "session"] if rows.has("session") else ["subject"]


def _identity(rows: Rows, role: str) -> pd.Series:
    """One label from one or more columns, such as `patient_3`."""
    parts = [as_labels(rows.column(role, i)) for i in range(len(rows.specs[role]))]
    if len(parts) == 1:
        return parts[0]
    joined = parts[0].str.cat(parts[1:], sep="_")
    if joined.nunique() < len(pd.concat(parts, axis=1).dropna().drop_duplicates()):
        raise InputError(
            f"Joining {some(rows.specs[role])} with '_' gives different {role}s the same label. "
            "Make one column that tells them apart."
        )
    return joined


def _refuse_copies(rows: Rows, files: pd.Series) -> None:
    seen: dict[bytes, str] = {}
    for file, rt in rows.found["rt"].groupby(files):
        name = rows.raw.names[file]
        if rt.nunique() >= 10 and seen.setdefault(rt.to_numpy().tobytes(), name) != name:
            raise InputError(
                f"{name} has exactly the RTs of {seen[rt.to_numpy().tobytes()]}, so it is a copy "
                "that would be counted twice. Leave one of them out."
            )


def _refuse_undeclared_subjects(rows: Rows, files: pd.Series) -> None:
    """Pooling people gives a wrong fit. A bare `id` may be an item's, so that gets only a note."""
    for name in rows.table.columns[rows.table.columns.str.fullmatch(_SUBJECT_NAMES)]:
        most = rows.table[name].groupby(files).nunique().max()
        if 1 < most <= len(rows) / 2:
            advice = (
                f"{name!r} takes {most:,} values in one file. If that column names the subjects, "
                f"give {option('subject', name)}."
            )
            if name.casefold() != "id":
                raise InputError(
                    f"Without {option('subject')} each file is one subject, but {advice} If it "
                    "does not, rename it."
                )
            rows.notes.append(f"Each file was read as ONE subject, although {advice}")
