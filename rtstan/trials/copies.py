"""Refusing trials that are in the data twice.

Two RTs are often equal by chance, so each rule asks for more agreement than chance could give.
"""

import math

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from rtstan.arrays import Bools, Ints
from rtstan.errors import InputError
from rtstan.trials.rows import Rows
from rtstan.trials.wording import option

_LOG_ODDS = 14  # against chance: a million to one


def refuse_copies(rows: Rows) -> None:
    """Stop at a merged file beside its parts, at doubled rows and at a copied subject."""
    timed = rows.found[rows.found["rt"].notna()]
    if len(timed) < 10:
        return
    times = _Times(timed["subject"], timed["rt"])
    rules = [
        times.repeated_run,
        times.doubled_neighbours,
        times.doubled_subject,
        times.twin_subject,
    ]
    for rule in (*rules, lambda: _identical_rows(rows, timed.index)):
        if (found := rule()) is not None:
            copy, original = (rows.where(rows.table.index.isin(index), 3) for index in found)
            raise InputError(
                f"Trials are in the data twice. One set ({copy}) is a copy of another ({original}),"
                " with exactly the same RTs. Delete the copies, choose the files with a glob, or "
                f"leave a copied subject or file out with {option('keep')}."
            )


Found = tuple[pd.Index, pd.Index] | None  # the copies' rows, and their originals'


class _Times:
    """RTs as codes, sorted by subject and otherwise in the order of the files."""

    def __init__(self, subject: pd.Series, rt: pd.Series) -> None:
        subjects = pd.factorize(subject)[0]
        order = np.argsort(subjects, kind="stable")
        self.index, self.subject, self.rt = rt.index[order], subjects[order], rt.to_numpy()[order]
        self.code = pd.factorize(self.rt)[0]
        self.n = np.bincount(self.subject)
        # A cell is one subject's trials that have one RT.
        self.cell = pd.factorize(self.subject * (self.code.max() + 1) + self.code)[0]
        self.cell_size = np.bincount(self.cell)
        self.cell_subject = np.zeros(len(self.cell_size), dtype=np.int64)
        self.cell_subject[self.cell] = self.subject
        self.n_distinct = np.bincount(self.cell_subject)
        self.n_ties = np.bincount(self.cell_subject, self.cell_size * (self.cell_size - 1) / 2)
        self.n_pairs = self.n * (self.n - 1) / 2

    def repeated_run(self) -> Found:
        """Consecutive RTs that come again, in the same order, anywhere."""
        tie = (self.n_ties.sum() + 1) / (self.n_pairs.sum() + 1)
        coarsest = (self.n_ties / (self.n_pairs + 1))[self.n >= 50].max(initial=tie)
        length = math.ceil(
            (2 * math.log(len(self.rt)) + _LOG_ODDS) / -math.log(min(coarsest, 0.25))
        )
        if length >= len(self.rt):
            return None
        runs = sliding_window_view(self.code.astype(np.uint64), length)
        weights = np.random.default_rng(0).integers(2**63, size=length, dtype=np.uint64)
        hashes = pd.Series(runs @ weights)
        starts = np.flatnonzero(hashes.duplicated())
        # Sorted RTs, and those of a key held down, agree without being copies.
        rises = (np.diff(sliding_window_view(self.rt, length)[starts]) > 0).mean(axis=1)
        falls = (np.diff(sliding_window_view(self.rt, length)[starts]) < 0).mean(axis=1)
        variety = (np.diff(np.sort(runs[starts])) != 0).mean(axis=1)
        starts = starts[(rises >= 0.25) & (falls >= 0.25) & (variety >= 0.75)]
        if not len(starts):
            return None
        first = hashes.drop_duplicates()
        originals = first.index[pd.Index(first).get_indexer(hashes[starts])].to_numpy()
        copies, originals = (np.unique(x[:, None] + np.arange(length)) for x in (starts, originals))
        return self.index[copies], self.index[originals]

    def doubled_neighbours(self) -> Found:
        """Far more RTs that equal the one before than a subject's other ties would suggest."""
        same_subject, steps = np.diff(self.subject) == 0, np.diff(self.rt)
        rises, falls = (self._per_subject(same_subject & x) for x in (steps > 0, steps < 0))
        unsorted = np.minimum(rises, falls) >= 0.3 * (rises + falls)
        again = same_subject & (steps == 0) & unsorted[self.subject[1:]]
        observed = len(np.unique(self.cell[1:][again]))
        other_ties = (self.n_ties - self._per_subject(again)) / (self.n_pairs + 1)
        # Three times chance allows for slow drifts in RT.
        expected = 3 * ((self.n * other_ties)[unsorted].sum() + 1 / self.n.mean())
        if observed <= expected:
            return None
        log_chance = observed - expected - observed * math.log(observed / expected)  # Chernoff's
        copies = np.flatnonzero(again) + 1
        return (self.index[copies], self.index[copies - 1]) if -log_chance > _LOG_ODDS else None

    def doubled_subject(self) -> Found:
        """A subject with every RT twice, or three times, in any order."""
        divisor = np.zeros(len(self.n), dtype=np.int64)
        np.gcd.at(divisor, self.cell_subject, self.cell_size)
        doubled = ((divisor > 1) & (self.n_distinct >= 12 + math.log2(len(self.n))))[self.subject]
        again = pd.Index(self.cell).duplicated()
        return (
            (self.index[doubled & again], self.index[doubled & ~again]) if doubled.any() else None
        )

    def twin_subject(self) -> Found:
        """Two subjects with the same RTs, in any order."""
        hashes = pd.Series(pd.util.hash_array(self.rt)).groupby(self.subject).sum()
        hashes = hashes[self.n_distinct >= 6]
        if not (again := hashes.duplicated()).any():
            return None
        copy = again.idxmax()
        original = (hashes == hashes[copy]).idxmax()
        return self.index[self.subject == copy], self.index[self.subject == original]

    def _per_subject(self, steps: Bools) -> Ints:
        return np.bincount(self.subject[1:][steps], minlength=len(self.n))


def _identical_rows(rows: Rows, timed: pd.Index) -> Found:
    """Rows alike in every column, where trial numbers or time stamps set all the others apart."""
    columns = [name for name in rows.table if name not in rows.raw.from_path]
    table = rows.table.loc[timed, columns].assign(**{" subject": rows.found["subject"]})
    first = table.head(1000)
    if _runs_on(rows.found["rt"][first.index]) or _runs_on(-rows.found["rt"][first.index]):
        return None  # sorted by RT, so that a column made from the RT would pass for a clock
    in_order = [name for name, values in first.items() if name == " subject" or _runs_on(values)]
    if first.duplicated(in_order).mean() > 0.75 or not (again := table.duplicated(in_order)).any():
        return None
    if (again != table.duplicated()).any():
        return None
    return timed[again], timed[table.duplicated(keep=False) & ~again]


def _runs_on(values: pd.Series) -> bool:
    """Whether a column seldom goes back, as trial numbers, clocks and blocks do."""
    if is_numeric_dtype(values) and not is_bool_dtype(values):
        return bool((values.diff().dropna() >= 0).mean() > 0.85)
    return bool((np.diff(pd.factorize(values)[0]) == 0).mean() > 0.85)
