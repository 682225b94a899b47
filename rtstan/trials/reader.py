"""`read_trials`: the reader's steps, in order."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Literal

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials import identity, nontrials, omissions, outcomes, piles, signs
from rtstan.trials.choices import Choices, encode, find_accumulators
from rtstan.trials.copies import refuse_copies
from rtstan.trials.labels import as_labels, natural_order
from rtstan.trials.request import Request
from rtstan.trials.rows import OUTCOMES, Rows
from rtstan.trials.selection import select
from rtstan.trials.sources import Source, load
from rtstan.trials.time_scale import find_time_scale
from rtstan.trials.trials import Trials, Unit
from rtstan.trials.truncation import with_declared_bounds, with_observed_bounds
from rtstan.trials.units import find_unit, to_seconds
from rtstan.trials.unusable import remove_unusable
from rtstan.trials.wording import some


def read_trials(
    source: Source,
    *,
    subject: str | Sequence[str] | EllipsisType | None = ...,
    rt: str = "rt",
    response: str | None = None,
    correct_response: str | None = None,
    correct: str | None = None,
    trial: str | None = None,
    session: str | Sequence[str] | None = None,
    unit: str | None = None,
    time_scale: float | None = None,
    keep: str | None = None,
    drop_unusable: bool = False,
    deadline: float | str | None = None,
    no_response: float | str | Sequence[float | str] | None = None,
    nogo: str | float | None = None,
    truncated: Sequence[float | str | None] | Literal["observed", False] | None = None,
    case_sensitive: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    names: str | Sequence[str] | None = None,
) -> Trials:
    """Read a table of trials, check it, and account for every row.

    Each column argument is a column's name or an expression, such as `"err == 0"`. Files also
    have columns from their paths: `file_name`, `folder_name`, and `sub` for a name with `sub-01`.

    Parameters
    ----------
    source
        A path, a glob, a folder, a list of these, or a DataFrame. Files may be delimited text,
        Excel, Parquet, SPSS, R's data files or JSON records.
    subject
        Required: one column, or several where ids repeat across groups. None says that all rows
        are one person's.
    rt
        The response time, in seconds or milliseconds.
    response, correct_response, correct
        What was chosen, what should have been, and whether it was right. Give those you have.
    trial, session
        Trial numbers, unique within subject and session. By default, each trial's position.
    unit
        "s" or "ms". By default it is inferred, where only one reading is plausible.
    time_scale
        How many times slower the task is than one that takes about half a second. Default priors
        and contaminants follow it. By default it is a power of two, from the RTs.
    keep
        Which trials to use, such as `"block > 0"`. It may not select on accuracy, nor on RT
        unless `truncated` gives the same bounds.
    drop_unusable
        Set unusable trials aside rather than stop. It never removes a slow trial or a timeout.
    deadline
        When responses stopped being recorded: a number in the data's unit, a column, or
        "observed" for each subject's slowest response. Trials with no response before it are
        omissions.
    no_response
        The code, or codes, logged in place of an RT, a response or a score when there was none.
    nogo
        In a go/no-go task, the label of the response that consists of withholding.
    truncated
        `(lower, upper)`, if trials outside these bounds were removed: each a number in the data's
        unit, a column, "observed" for each subject's extreme RT, or None for an open side.
        "observed" alone is for both sides, and False says that nothing was removed. By default,
        the bounds are "observed" if the RTs look trimmed.
    case_sensitive
        Keep apart labels that differ only in case, as `a` and `A` do in a letter-matching task.
    encoding
        For text that is not UTF-8, marked UTF-16 or Windows-1252.
    decimal
        "." or ",", where a file does not show which is its decimal mark.
    names
        The columns of files that have no header, in order.

    Raises
    ------
    InputError
        If the data cannot be read as declared. The message names the cause and the way on.
    """
    request = Request.of(
        subject=None if subject is ... else subject,
        rt=rt,
        response=response,
        correct_response=correct_response,
        correct=correct,
        trial=trial,
        session=session,
        unit=unit,
        time_scale=time_scale,
        keep=keep,
        drop_unusable=drop_unusable,
        deadline=deadline,
        no_response=no_response,
        nogo=nogo,
        truncated=truncated,
        case_sensitive=case_sensitive,
        encoding=encoding,
        decimal=decimal,
        names=names,
    )
    raw = load(source, request)
    if subject is ...:
        raise identity.no_subject(raw)
    rows = Rows(raw, request)

    nontrials.find_blank_looking_keys(rows)
    nontrials.sort_blank_rows(rows)
    if not len(rows):
        columns = some(rows.read_from(*OUTCOMES))
        raise InputError(f"There are no trials: no row has anything in {columns}.")
    rows.retype()
    identity.identify(rows)
    identity.number_trials(rows)
    outcomes.read_outcomes(rows)
    select(rows)

    outcomes.check_columns(rows)
    piles.refuse_code(rows)
    signs.check_times(rows)
    rt_unit = find_unit(rows)
    omissions.apply_deadline(rows)
    accumulators = find_accumulators(rows)
    remove_unusable(rows, accumulators, rt_unit)
    piles.refuse_piles(rows, rt_unit)
    refuse_copies(rows)
    identity.check_identities(rows)
    choices = encode(rows, accumulators)
    signs.check_choices(rows, choices)

    omissions.finish(rows)
    nontrials.note_inferred_trials(rows)
    _finish_table(rows)
    return _assemble(rows, choices, rt_unit)


def _finish_table(rows: Rows) -> None:
    """Give each column the type that the fitted rows alone call for."""
    rows.settle_types()
    if (name := rows.specs["rt"][0]) in rows.table:
        rows.table[name] = rows.found["rt"]
    for name in rows.raw.factors.difference(rows.read_from("rt")):
        rows.table[name] = as_labels(rows.table[name])
    signs.note_odd_columns(rows)


def _assemble(rows: Rows, choices: Choices, unit: Unit) -> Trials:
    found, request = rows.found, rows.request
    subjects = natural_order(found["subject"].unique())
    trial = found["trial"].to_numpy()
    deadline = to_seconds(found["deadline"], unit) if request.has_deadline else None
    subject = pd.Index(subjects).get_indexer(found["subject"]).astype(np.int64)
    rt = to_seconds(found["rt"], unit)
    unsorted = Trials(
        table=rows.table,
        subject=subject,
        subjects=subjects,
        rt=rt,
        accumulators=choices.accumulators,
        response=choices.response.astype(np.int64),
        correct_response=choices.correct_response,
        kind=choices.kind,
        trial=trial.astype(np.int64) if (trial % 1 == 0).all() else trial,
        session=found["session"].to_numpy(dtype=object) if rows.has("session") else None,
        unit=unit,
        time_scale=find_time_scale(rt, subject, request.given["time_scale"]),
        deadline=deadline,
        nogo=choices.nogo,
        set_aside=rows.ledger(),
        arguments=request.given,
        notes=tuple(dict.fromkeys(rows.notes)),
        sources={role: rows.outcome_sources(role) for role in OUTCOMES if rows.has(role)},
        trial_is_ambiguous=identity.trial_is_ambiguous(rows),
        column_notes=rows.column_notes,
        declared_columns=tuple(rows.read_from(*rows.specs)),
    )
    unsorted = with_declared_bounds(unsorted, rows)
    return with_observed_bounds(unsorted.take(np.arange(len(rows))))  # `take` sorts by subject
