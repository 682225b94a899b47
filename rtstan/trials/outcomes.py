"""Reading each row's RT, response, right response and correctness, as they were logged."""

import re

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from rtstan.errors import InputError
from rtstan.trials.cells import as_numbers, clean
from rtstan.trials.labels import as_labels, label, relabel
from rtstan.trials.numbers import EITHER_WAY
from rtstan.trials.rows import Rows
from rtstan.trials.wording import count, option, some

_NEARLY = 0.98  # of a deadline: a timer may stop a frame early
_RIGHT = "true t yes y correct corr right hit cr correctrejection wahr vrai waar"
_WRONG = (
    "false f no n incorrect incorr wrong error err miss missed fa falsealarm "
    "timeout tooslow noresponse omission falsch faux onwaar"
)
_SCORES = dict.fromkeys(_RIGHT.split(), "1") | dict.fromkeys(_WRONG.split(), "0")


def read_outcomes(rows: Rows) -> None:
    """Find `rt` (in the data's unit), `silent` (no response), and whichever others are declared."""
    found = rows.found
    logged = rows.column("rt")
    if is_bool_dtype(logged):
        raise InputError(f"{option('rt', rows.specs['rt'][0])} is true or false, not a time.")
    found["rt"] = rows.numbers("rt")
    if rows.request.has_deadline:
        found["deadline"] = rows.request.deadline or rows.numbers("deadline")
    _read_responses(rows)
    if rows.has("correct"):
        found["correct"] = _scores(rows.column("correct"))
    found["silent"] = logged.isna() | _has_no_response_code(rows, logged)
    found["silent"] |= _timed_out(rows)
    found["silent"] |= found["rt"] >= found.get("deadline", np.inf)
    found["rt"] = found["rt"].mask(found["silent"])


def check_columns(rows: Rows) -> None:
    """Refuse RT and correctness columns that are too far off for dropping rows to mend."""
    answered = ~rows.found["silent"]
    words = rows.column("rt")[answered & rows.found["rt"].isna()].astype(str)
    if (either := words[words.str.fullmatch(EITHER_WAY)]).size:
        raise InputError(
            f"The RT {either.iloc[0]!r} ({rows.where(rows.table.index == either.index[0])}) is "
            "ambiguous: its comma could mark decimals or thousands. Save RTs with a decimal point "
            "and no separator between thousands."
        )
    if len(words) > answered.sum() / 2 or not answered.any():
        raise InputError(
            f"{option('rt', rows.specs['rt'][0])} must hold numbers, but it "
            f"{'holds ' + some(words.unique()) if len(words) else 'is blank on every trial'}."
        )
    if rows.has("correct"):
        logged = rows.column("correct")[answered].dropna()
        scores = rows.found["correct"][logged.index]
        if scores.hasnans and (scores.isna().mean() > 0.05 or scores.nunique() < 2):
            name, example = rows.specs["correct"][0], logged.mode().tolist()[0]
            raise InputError(
                f"{option('correct', name)} must be 0/1, true/false or words such as "
                f"correct/error, but it holds {some(as_labels(logged).unique())}. Say which value "
                f"is right, as in {option('correct', f'{name} == {example!r}')}; or, if it holds "
                f"the right response, give it as {option('correct_response')}."
            )


def _read_responses(rows: Rows) -> None:
    """Labels, spelled alike in the two columns and in `nogo`, as the right response has them."""
    spelling: dict[str, str] = {}

    def spell(value: object) -> str:
        text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", label(value))
        return spelling.setdefault(text if rows.request.case_sensitive else text.casefold(), text)

    if rows.request.nogo is not None:
        spell(rows.request.nogo)
    for role in ("correct_response", "response"):
        if rows.has(role):
            rows.found[role] = relabel(rows.column(role), spell)


def _scores(logged: pd.Series) -> np.ndarray:
    """1 for right and 0 for wrong; NaN for a blank or anything else."""
    words = relabel(logged, lambda x: _SCORES.get(re.sub("[-_ ]", "", str(x).casefold()), str(x)))
    numbers = as_numbers(words)
    return np.where(np.isin(numbers, [0, 1]), numbers, np.nan)


def _has_no_response_code(rows: Rows, logged: pd.Series) -> pd.Series:
    found = rows.found
    coded = pd.Series(False, index=found.index)
    for code in rows.request.no_response:
        number = as_numbers(pd.Series([code]))[0]
        coded |= found["rt"] == number
        coded |= _is(logged[found["rt"].isna()], code).reindex(found.index, fill_value=False)
        if "response" in found and not _is(found.get("correct_response", coded[:0]), code).any():
            named = _is(found["response"], code)
            if re.fullmatch(r"\d", code):  # may be a real key, as when responses are 0 and 1
                named &= found["rt"] >= found.get("deadline", np.inf)
            coded |= named
    return coded


def _timed_out(rows: Rows) -> pd.Series:
    """Trials with a blank response whose RT is the time waited, as OpenSesame logs a timeout."""
    found = rows.found
    if not rows.has("response"):
        return found["silent"]
    blank = found["response"].isna() & ~found["silent"]
    codes = pd.Series(rows.request.no_response, dtype=object)
    if "blank" in rows.request.no_response or clean(codes, declared=True).hasnans:
        return blank
    waited = blank & (found["rt"] >= _NEARLY * found.get("deadline", np.inf))
    if waited.any():
        rows.notes.append(
            f"No response and an RT at the deadline was read as a timeout, on "
            f"{count(waited.sum(), 'trial')}."
        )
    return waited


def _is(values: pd.Series, code: str) -> pd.Series:
    return values.isin(
        [x for x in values.dropna().unique() if label(x).casefold() == code.casefold()]
    )
