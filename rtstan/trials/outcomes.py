"""Reading each row's RT, response, right response and correctness, as they were logged."""

import re

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials import decimals
from rtstan.trials.cells import as_numbers
from rtstan.trials.labels import as_labels, label, relabel
from rtstan.trials.omissions import bare_word, read_times, read_undeclared_timeouts
from rtstan.trials.rows import Rows
from rtstan.trials.wording import option, some

_RIGHT = "true t yes y correct corr right hit cr correctrejection wahr vrai waar"
_WRONG = (
    "false f no n incorrect incorr wrong error err miss missed fa falsealarm falsch faux onwaar"
)
_SCORES = dict.fromkeys(_RIGHT.split(), "1") | dict.fromkeys(_WRONG.split(), "0")


def read_outcomes(rows: Rows) -> None:
    """Find `rt`, `unanswered`, each declared outcome, and `right`: 1, 0, or NaN if unknown."""
    found = rows.found
    _read_responses(rows)
    read_times(rows)
    found["right"] = np.nan
    if rows.has("correct"):
        found["correct"] = _scores(rows.column("correct"))
        found["correct"] = found["correct"].mask(found["worded"] & found["correct"].isna(), 0)
        found["right"] = found["correct"]
    elif rows.has("response") and rows.has("correct_response"):
        known = found["response"].isin(found["correct_response"].dropna().unique())
        found["right"] = (found["response"] == found["correct_response"]).where(known).astype(float)
    if found["right"].notna().any():
        read_undeclared_timeouts(rows)


def check_columns(rows: Rows) -> None:
    """Refuse RT and correctness columns that are too far off for dropping rows to mend."""
    answered = ~rows.found["unanswered"]
    words = rows.column("rt")[answered & rows.found["rt"].isna()].astype(str)
    if (either := words[words.str.fullmatch(decimals.either_way(","))]).size:
        raise decimals.ambiguous(either.iloc[0], rows.where(rows.table.index == either.index[0]))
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
            column = rows.operand("correct")
            raise InputError(
                f"{option('correct', name)} must be 0/1, true/false or words such as "
                f"correct/error, but it holds {some(as_labels(logged).unique())}. Say which value "
                f"is right, as in {option('correct', f'{column} == {example!r}')}; or, if it holds "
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
    words = relabel(logged, lambda x: _SCORES.get(bare_word(x), str(x)))
    numbers = as_numbers(words)
    return np.where(np.isin(numbers, [0, 1]), numbers, np.nan)
