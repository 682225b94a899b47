"""Whose trial each row is, in which session, and where it comes in their sequence."""

from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from rtstan.errors import InputError
from rtstan.trials.labels import as_labels, case_variants, spread
from rtstan.trials.rows import POSITION, Rows
from rtstan.trials.sources import Raw
from rtstan.trials.wording import count, option, some


def no_subject(raw: Raw) -> InputError:
    """The error for a call that does not say who the subjects are."""
    columns = [name for name in raw.cells if name not in raw.from_path]
    paths = f" The paths give {some(raw.from_path, 10)}." if raw.from_path else ""
    return InputError(
        f"Say who the subjects are: name their column with {option('subject')}. The data have "
        f"{some(columns, 30)}.{paths} If all rows are one person's, give subject=None "
        "(--one-subject)."
    )


def identify(rows: Rows) -> None:
    """Find each row's `subject` and `session`."""
    found = rows.found
    if rows.has("subject"):
        found["subject"] = _joined(rows, "subject")
    else:
        one_file = len(rows.raw.sheets) == 1 and "file_name" in rows.raw.from_path
        name = rows.raw.cells["file_name"].iloc[0] if one_file else "1"
        found["subject"] = spread([name], np.zeros(len(rows), dtype=int), found.index)
    if rows.has("session"):
        found["session"] = _joined(rows, "session")


def number_trials(rows: Rows) -> None:
    """Find `trial`, before any selection, so that gaps stay gaps."""
    found = rows.found
    if not rows.has("trial"):
        sequences = [found[name] for name in _sequence(rows)]
        found["trial"] = (~found["doubtful"]).groupby(sequences, dropna=False).cumsum()
        return
    found["trial"] = rows.numbers("trial")
    if found["trial"].isna().all():
        raise InputError(
            f"{option('trial')} must hold numbers, not {some(rows.column('trial').unique())}."
        )


def check_identities(rows: Rows) -> None:
    """Refuse ids that may split one person in two, or stand for several people."""
    if not rows.request.case_sensitive:
        _refuse_case_variants(rows)
        _refuse_lost_zeros(rows)
    _refuse_same_names(rows)
    if rows.has("trial"):
        _refuse_repeats(rows, rows.found.duplicated([*_sequence(rows), "trial"]), "trial")
    elif rows.has("subject") and rows.request.given["trial"] != POSITION:
        _check_undeclared_numbers(rows)
    _note_files(rows)


def trial_is_ambiguous(rows: Rows) -> bool:
    if rows.has("trial") or "trial" not in rows.table:
        return False
    return not np.array_equal(rows.table["trial"], rows.found["trial"])


def counters(table: pd.DataFrame, groups: pd.Series) -> list[str]:
    """The columns that mostly rise by one from each of a group's rows to the next."""
    names = [n for n, x in table.items() if is_numeric_dtype(x) and not is_bool_dtype(x)]
    steps = table[names].groupby(groups).diff()
    rising = (steps == 1).sum() > 0.6 * steps.count().clip(lower=len(table) / 2)
    return [name for name in rising.index[rising] if table[name].nunique() >= 5]


def _sequence(rows: Rows) -> list[str]:
    return ["subject", "session"] if rows.has("session") else ["subject"]


def paths_say_who(rows: Rows) -> bool:
    """Whether the subject is read from no column of the files themselves."""
    return set(rows.read_from("subject")) <= set(rows.raw.from_path)


def _joined(rows: Rows, role: str) -> pd.Series:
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


def _refuse_case_variants(rows: Rows) -> None:
    if not (variants := case_variants(rows.found["subject"])):
        return
    lowered = [f"lower({rows.operand('subject', i)})" for i in range(len(rows.specs["subject"]))]
    raise InputError(
        f"The ids {some(next(iter(variants.items())))} differ only in case. If they are different "
        f"people, give {option('case_sensitive', True)}; if they are one person, give "
        f"{option('subject', lowered if lowered[1:] else lowered[0])}."
    )


def _refuse_lost_zeros(rows: Rows) -> None:
    """A spreadsheet saves the id 007 as 7."""
    ids = pd.Series(rows.found["subject"].unique(), dtype=str)
    stripped = ids[ids.str.isdecimal()].str.lstrip("0")
    if (again := stripped.duplicated()).any():
        twins = ids[stripped.index[stripped == stripped[again].iloc[0]]]
        raise InputError(
            f"The ids {some(twins)} differ only in leading zeros. If they are one person, give "
            f"{option('subject', rows.operand('subject') + ' + 0')}; if they are different "
            f"people, give {option('case_sensitive', True)}."
        )


def _refuse_same_names(rows: Rows) -> None:
    """Files or folders that share a name, in different places, need not be one person's."""
    declared = rows.read_from("subject")
    if not set(declared) <= {"file_name", "folder_name"} & set(rows.raw.from_path) or not declared:
        return
    folders = pd.factorize(pd.Index([Path(name).absolute().parent for name in rows.raw.names]))[0]
    sequences = [rows.found[name] for name in _sequence(rows)]
    n_folders = pd.Series(folders[rows.files()], rows.table.index).groupby(sequences).nunique()
    if n_folders.max() > 1:
        example = np.ravel(n_folders.idxmax())[0]
        raise InputError(
            f"The subject {str(example)!r} would come from {n_folders.max():,} different folders. "
            f"Name what tells people apart with {option('subject')}, from "
            f"{some(rows.raw.from_path, 10)} or a column; repeat it for several. If the folders "
            f"are one person's sessions, give {option('session', 'folder_name')}."
        )


def _check_undeclared_numbers(rows: Rows) -> None:
    """Look for restarts in a column named for trials, and from file to file in any that counts."""
    found, table, files = rows.found, rows.table[rows.design_columns()], rows.files()
    named = [name for name in table if "trial" in name.casefold()]
    if not named and files.nunique() == 1:
        return
    sequence = found.groupby(_sequence(rows)).ngroup()
    stretch = ((sequence.diff() != 0) | (files.diff() != 0)).cumsum()  # of rows that lie together
    if paths_say_who(rows):
        sequence = sequence.groupby([sequence, files]).ngroup()
    in_several_files = files.groupby(sequence).nunique().max() > 1
    counting = counters(table if in_several_files else table[named], stretch)
    if any(not _repeats(sequence, table[name]).any() for name in counting if name in named):
        return  # one of them numbers each id's trials from first to last
    for name in counting:
        numbers = table[name]
        again = _repeats(sequence, numbers) & numbers.notna()
        if name not in named:
            if not _repeats(files, sequence, numbers)[again].any():
                _refuse_repeats(rows, again, name)
        elif again.any():
            _refuse_repeats(rows, again & ~_repeats(stretch, numbers), name)
            _check_blocks(rows, sequence, name)


def _check_blocks(rows: Rows, sequence: pd.Series, name: str) -> None:
    """Numbers may restart among one id's adjacent rows, where other columns name the blocks."""
    numbers, table = rows.table[name], rows.table[rows.design_columns()].drop(columns=name)
    continues = (numbers.diff() > 0) & (sequence.diff() == 0)
    codes = {other: pd.Series(pd.factorize(x)[0], table.index) for other, x in table.items()}
    blocks = [x for x in codes.values() if (x.diff()[continues] != 0).mean() < 0.05]
    _refuse_repeats(rows, _repeats(sequence, numbers, *blocks) & numbers.notna(), name)
    rows.note(
        f"Each id's rows were read as one person's, although {name!r} restarts among them.",
        f"If ids repeat across groups, give the group's column too as {option('subject')}.",
    )


def _repeats(*columns: pd.Series) -> pd.Series:
    return pd.concat(columns, axis=1, ignore_index=True).duplicated()


def _refuse_repeats(rows: Rows, repeated: pd.Series, name: str) -> None:
    if not repeated.any():
        return
    first = repeated.idxmax()
    subject = rows.found["subject"][first]
    number = (rows.found["trial"] if rows.has("trial") else rows.table[name])[first]
    in_files = rows.files()[rows.found["subject"] == subject].nunique() > 1
    people = [*rows.specs.get("subject", []), "file_name"]
    ways_on = (
        f"If the files are different people's, give {option('subject', people)}; if they are one "
        f"person's sessions, give {option('session', 'file_name')}."
        if in_files
        else f"If ids repeat across groups, give the group's column too as {option('subject')}; "
        f"if numbering restarts, name the block or session with {option('session')}."
    )
    raise InputError(
        f"Subject {subject!r} has {name} {number:g} again ({count(repeated.sum(), 'repeat')}: "
        f"{rows.where(repeated)}), so one id may stand for several people, or trials may be in "
        f"the data twice. {ways_on} If the numbers mean something else, give "
        f"{option('trial', POSITION)}."
    )


def _note_files(rows: Rows) -> None:
    files, names = rows.files(), rows.raw.names
    if idle := sorted(set(range(len(names))) - set(files.unique())):
        shown = some(Path(names[i]).name for i in idle)
        rows.note(f"No trial was kept from {count(len(idle), 'file')}.")
        rows.note(f"The files with no trial kept were {shown}.", column="file_name")
    n_files = files.groupby(rows.found["subject"]).nunique()
    is_declared = rows.has("session") or (rows.has("subject") and paths_say_who(rows))
    if not is_declared and (n_split := int((n_files > 1).sum())):
        rows.note(
            f"For {count(n_split, 'subject')}, several files were read one after another.",
            f"If they are different people's, add what tells them apart to {option('subject')}.",
        )
