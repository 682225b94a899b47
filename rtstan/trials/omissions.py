"""Finding the trials with no response in time, however they were logged."""

import re

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from rtstan.errors import InputError
from rtstan.trials.cells import as_numbers, clean
from rtstan.trials.labels import label
from rtstan.trials.request import OBSERVED
from rtstan.trials.rows import Rows
from rtstan.trials.wording import option, some

_NEARLY = 0.98  # of a deadline: a timer may stop a frame early
_WORDS = {
    *("timeout", "timedout", "timeup", "timesup", "expired", "tooslow", "toolate"),
    *("noresponse", "noresp", "noanswer", "nokey", "omission", "omitted", "omit"),
}
_MISSED = {"miss", "missed"}  # which in signal detection is an error, made in time
_ERROR_WORDS = {"incorrect", "incorr", "wrong", "error", "err", "false"}


def bare_word(value: object) -> str:
    """A label in lower case, without spaces or punctuation: `Too slow!` gives `tooslow`."""
    return re.sub(r"[-_ !'’]|(?<=[a-z])\.", "", str(value).casefold())


def says_no_response(values: pd.Series, also: set[str] | None = None) -> pd.Series:
    """Whether each cell is a word such as `timeout`."""
    words = _WORDS | (also or set())
    labels = [] if is_numeric_dtype(values) else values.dropna().unique()
    return values.isin([text for text in labels if bare_word(text) in words])


def read_times(rows: Rows) -> None:
    """Find `rt`, in the data's unit, and `unanswered`: a blank, a word or a declared code."""
    found = rows.found
    worded = _worded(rows)
    if rows.specs["rt"][0] not in rows.table:  # arithmetic cannot take words
        for name in set(rows.read_from("rt")).intersection(rows.text_columns()):
            coded = [_is(rows.table[name], code) for code in rows.request.no_response]
            is_word = np.isnan(as_numbers(rows.table[name]))
            rows.table[name] = rows.table[name].mask(is_word & np.any([worded, *coded], axis=0))
    logged = rows.column("rt")
    if is_bool_dtype(logged):
        raise InputError(f"{option('rt', rows.specs['rt'][0])} is true or false, not a time.")
    found["rt"] = as_numbers(logged)
    found["deadline"] = rows.numbers("deadline") if rows.has("deadline") else rows.request.deadline
    found["deadline"] = found["deadline"].astype(float)
    found["worded"] = worded
    found["unanswered"] = logged.isna() | (found["rt"] == np.inf) | worded | _coded(rows, logged)
    found["waited"] = _waited(rows)
    found["unanswered"] |= found["waited"]
    found["rt"] = found["rt"].mask(found["unanswered"])


def read_undeclared_timeouts(rows: Rows) -> None:
    """Believe a column such as `feedback` or `timed_out` where it marks slow trials, none right."""
    found = rows.found
    slow = found["unanswered"] | (found["rt"] > found["rt"].median())
    for name in rows.design_columns():
        values = rows.table[name]
        marked = says_no_response(values)
        if bare_word(name) in _WORDS and values.nunique() <= 2:
            marked |= values.isin([1, "True", "TRUE", "true", "yes"])
        if marked.any() and slow[marked].all() and not (found["right"][marked] == 1).any():
            found["worded"] |= marked
            found["unanswered"] |= marked
    found["rt"] = found["rt"].mask(found["unanswered"])


def is_late(rows: Rows) -> pd.Series:
    """Whether each RT is at or past its deadline."""
    return rows.found["rt"].round(9) >= rows.found["deadline"].round(9)


def apply_deadline(rows: Rows) -> None:
    """Count late responses as omissions, keeping their times as `late_rt`."""
    found, late = rows.found, is_late(rows) & (rows.found["deadline"] > 0)
    found["late_rt"] = found["rt"].where(late)
    found["unanswered"] |= late
    found["rt"] = found["rt"].mask(late)


def finish(rows: Rows) -> None:
    """Take an `"observed"` deadline from the trials that are left, and note what was inferred."""
    found = rows.found
    if rows.request.given["deadline"] == OBSERVED:
        slowest = found["rt"].groupby(found["subject"]).transform("max")
        found["deadline"] = slowest.fillna(slowest.max())
        rows.note("Each subject's slowest response was taken as their deadline.")
    kinds = {
        "an RT at or past the deadline": found["late_rt"].notna(),
        "a word such as 'timeout'": found["worded"],
        "a blank response and no real RT": found["waited"],
    }
    for sign, trials in kinds.items():
        if trials.any():
            rows.note(
                f"Trials with {sign} (n = {trials.sum():,}) were counted as having no response."
            )


def _worded(rows: Rows) -> pd.Series:
    """Trials with a word for no response in any outcome column."""
    worded = pd.Series(False, index=rows.table.index)
    right = rows.found.get("correct_response", pd.Series()).dropna().unique()
    real = [text for text in right if text != rows.request.nogo]
    for role in ("rt", "response", "correct"):
        for name in set(rows.outcome_sources(role)).intersection(rows.text_columns()):
            values = rows.table[name]
            also = {"rt": _MISSED | {"slow", "late"}, "response": _MISSED, "correct": set()}[role]
            if role == "correct" and _ERROR_WORDS.intersection(map(bare_word, values.unique())):
                also = _MISSED  # errors have a word of their own
            if role == "response" and "hit" in set(map(bare_word, values.unique())):
                also = set()
            worded |= says_no_response(values, also) & ~values.isin(real)
    return worded


def _coded(rows: Rows, logged: pd.Series) -> pd.Series:
    """Trials with a declared code in any outcome column. Each code must be there."""
    coded = pd.Series(False, index=rows.table.index)
    for code in rows.request.no_response:
        in_rt = _in_rt(rows, logged, code)
        matched = in_rt.copy()
        for role in ("response", "correct"):
            for name in rows.outcome_sources(role):
                if name not in rows.read_from("rt"):
                    matched |= _in_outcome(rows, role, rows.table[name], code, in_rt)
        coded |= matched
        if not matched.any() and code != "blank" and not _is_written(rows, code):
            columns = rows.read_from("rt", "response", "correct")
            raise InputError(
                f"{option('no_response', code)} marks no trial: it is in none of {some(columns)}, "
                "or is there only as an ordinary response or score. Check the code, and declare "
                f"the column that holds it; or leave out {option('no_response')}."
            )
    return coded


def _in_rt(rows: Rows, logged: pd.Series, code: str) -> pd.Series:
    """In `end - onset`, an onset of 0 is no code, so there the RT must be impossible too."""
    sources = rows.read_from("rt")
    in_source = pd.concat([_is(rows.table[name], code) for name in sources], axis=1).any(axis=1)
    return _is(logged, code) | (in_source & (~(rows.found["rt"] > 0) | (len(sources) == 1)))


def _in_outcome(rows: Rows, role: str, values: pd.Series, code: str, in_rt: pd.Series) -> pd.Series:
    """The cells that hold the code, unless there it is an ordinary response or score."""
    coded, rt = _is(values, code), rows.found["rt"].mask(in_rt)
    is_binary = role == "correct" and set(as_numbers(values.dropna())) <= {0, 1}
    if is_binary or _is(rows.found.get("correct_response", pd.Series()), code).any():
        return coded & False
    # A digit may be a real key or score, unless the right responses show that it is none.
    is_checked = (
        rows.has("correct_response") if role == "response" else rows.specs[role][0] in rows.table
    )
    may_be_real = in_rt.any() or (bool(re.fullmatch(r"-?\d", code)) and not is_checked)
    has_usual_rts = rt[coded].nunique() > 1 and rt[coded].median() < rt[~coded].quantile(0.9)
    return coded & (not (may_be_real and has_usual_rts))


def _is_written(rows: Rows, code: str) -> bool:
    """Whether the files hold a code that has since been blanked, as `NA` and words in an RT are."""
    columns = rows.read_from("rt", "response", "correct")
    return any(
        _is(rows.raw.cells[name].iloc[rows.table.index[rows.table[name].isna()]], code).any()
        for name in columns
    )


def _waited(rows: Rows) -> pd.Series:
    """Trials with a blank response whose RT is the time waited, or a filler such as 0."""
    found = rows.found
    if not rows.has("response"):
        return pd.Series(False, index=found.index)
    blank = rows.table[rows.outcome_sources("response")].isna().any(axis=1) & ~found["unanswered"]
    blank &= found["response"].isna()
    codes = pd.Series(rows.request.no_response, dtype=object)
    if "blank" in rows.request.no_response or clean(codes, declared=True).hasnans:
        return blank
    return blank & ((found["rt"] >= _NEARLY * found["deadline"]) | (found["rt"] <= 0))


def _is(values: pd.Series, code: str) -> pd.Series:
    number = as_numbers(pd.Series([code]))[0]
    if is_numeric_dtype(values):
        return values == number
    same = [x for x in values.dropna().unique() if label(x).strip().casefold() == code.casefold()]
    return values.isin(same) | (as_numbers(values) == number)
