"""Signs that a column is not what it was declared to be."""

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.cells import as_numbers
from rtstan.trials.choices import Choices
from rtstan.trials.omissions import is_late
from rtstan.trials.rows import Rows
from rtstan.trials.wording import count, option, some


def check_times(rows: Rows) -> None:
    """Refuse RTs that are a stimulus's duration or a clock's reading."""
    timed = rows.found[rows.found["rt"].between(0, np.inf, inclusive="neither") & ~is_late(rows)]
    rt, name = timed["rt"], rows.specs["rt"][0]
    if len(rt) < 10:
        return
    tenth, lower, median, upper = rt.quantile([0.1, 0.25, 0.5, 0.75])
    if upper - lower < 0.02 * median:
        raise InputError(
            f"The RTs are nearly constant: half of {name!r} lies between {lower:g} and {upper:g}. "
            f"It may be a stimulus's duration; name the RT column with {option('rt')}. If that "
            f"value marks a timeout, give {option('no_response')} and {option('deadline')}."
        )
    steps = rt.groupby(timed["subject"]).diff().dropna()
    if len(steps) >= 30 and (steps > 0).mean() > 0.95 and (tenth < 0.4 * median or median > 1e5):
        raise InputError(
            f"{name!r} rises from each trial to the next, so it looks like a clock, not an RT. "
            f"Name the RT column with {option('rt')}, or subtract the onset: rt='end - onset'."
        )


def check_choices(rows: Rows, choices: Choices) -> None:
    """Refuse responses that contradict their scores, skip an accumulator, or are mostly wrong."""
    chosen = choices.response
    if choices.nogo is not None:
        chosen = np.where(chosen < 0, choices.nogo, chosen)
    answered = chosen >= 0
    if choices.kind in {"choice", "response"}:
        _check_all_chosen(rows, choices, chosen[answered])
    if choices.correct_response is None:
        return
    right = chosen == choices.correct_response
    if rows.has("correct") and rows.has("correct_response"):
        scores = rows.found["correct"].to_numpy()
        at_odds = answered & ~np.isnan(scores) & (right != scores)
        if at_odds.any():
            raise InputError(
                f"{option('correct', rows.specs['correct'][0])} is at odds with the response and "
                f"{option('correct_response', rows.specs['correct_response'][0])} on "
                f"{at_odds.sum():,} of {count(answered.sum(), 'trial')} ({rows.where(at_odds)}). "
                "One of them is the wrong column, or keys were swapped for some subjects. "
                "Give only the one you trust."
            )
    _check_accuracy(rows, choices, right[answered])


def note_odd_columns(rows: Rows) -> None:
    """Say where a column became labels although its user may have meant otherwise."""
    declared = rows.read_from("subject", "session", "rt", "response", "correct", "correct_response")
    factors = rows.raw.factors
    for name in rows.text_columns():
        if name in {*declared, *rows.raw.from_path} or name in factors:
            continue
        distinct = pd.Series(rows.table[name].dropna().unique(), dtype=str)
        numbers = pd.Series(as_numbers(distinct))
        words, twins = (
            distinct[numbers.isna()],
            distinct[numbers.notna() & numbers.duplicated(False)],
        )
        if 0 < len(words) <= len(distinct) / 4 or words.str.fullmatch(r"-?\d+,\d+").any():
            advice = f"{option('decimal')} sets the decimal mark." * any("," in x for x in words)
            fact = f"{name!r} was read as labels, not numbers: it holds {some(words)}."
            rows.note(fact, advice, name)
        elif len(twins):
            rows.note(f"{name!r} was read as labels, to keep {some(twins)} apart.", column=name)
        elif (distinct == "None").any():
            rows.note(f"In {name!r}, 'None' was read as a label, not as missing.", column=name)


def _check_all_chosen(rows: Rows, choices: Choices, chosen: np.ndarray) -> None:
    counts = pd.Series(
        np.bincount(chosen, minlength=len(choices.accumulators)), choices.accumulators
    )
    if (counts == 0).any():
        withheld = (
            f"If it means withholding, give it as {option('nogo')}."
            if choices.nogo is None
            else f"If a code marks withheld responses, give it as {option('no_response')}."
        )
        raise InputError(
            f"Nobody chose {some(counts.index[counts == 0])}, one of the accumulators "
            f"{some(counts.index, 8)}. {option('correct_response')} must hold the right response, "
            f"in the labels of {option('response')}, rather than the stimulus. {withheld}"
        )
    rare = counts.index[counts < 0.01 * counts.sum()]
    if choices.kind == "response" and len(rare):
        rows.note(
            f"Response {some(rare)} was given on under 1% of trials and had its own accumulator.",
            f"If it is a stray key, leave it out with {option('keep')}.",
        )


def _check_accuracy(rows: Rows, choices: Choices, right: np.ndarray) -> None:
    chance = 1 / len(choices.accumulators)
    accuracy, error = right.mean(), np.sqrt(chance * (1 - chance) / len(right))
    role = "correct_response" if rows.has("correct_response") else "correct"
    name = rows.specs[role][0]
    if accuracy < min(0.7 * chance, chance - 3 * error):
        operand = rows.operand(role)
        cause = (
            "Its labels may be swapped, or it may hold something other than the right response."
            if role == "correct_response"
            else f"If it marks errors, give {option('correct', f'{operand} == 0')}. With more than "
            f"two choices, give {option('response')} and {option('correct_response')}."
        )
        raise InputError(
            f"Accuracy is {accuracy:.0%}, far below chance ({chance:.0%}), going by "
            f"{option(role, name)}. {cause}"
        )
    if accuracy < chance + 0.05 and len(right) >= 100:
        rows.note(
            f"Accuracy was {accuracy:.0%}, no better than chance.",
            f"Check {name!r}, and whether keys were swapped for some subjects.",
        )
    if accuracy == 1:
        rows.note(
            "There were no errors, so the data say little about the wrong response's accumulator.",
            "If errors were removed, put them back.",
        )
