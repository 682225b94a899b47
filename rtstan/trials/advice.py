"""Ways on, worked out from the data, for reads that stop."""

import numpy as np
import pandas as pd

from rtstan.trials.cells import as_numbers
from rtstan.trials.labels import as_labels, natural_order
from rtstan.trials.nontrials import FEW_LABELS
from rtstan.trials.rows import Rows
from rtstan.trials.wording import in_expression, option, some


def for_timeouts(rows: Rows) -> str:
    return (
        f"If time ran out, give {option('deadline')} or, if that is unknown, "
        f"{option('deadline', 'observed')}."
    ) * (not rows.request.has_deadline)


def for_codes(rows: Rows, values: pd.Series) -> str:
    """How to declare the commonest of these values as the code for no response."""
    codes = as_labels(values).dropna()
    code = codes.mode().iloc[0] if len(codes) else "blank"
    with_deadline = "" if rows.request.has_deadline else f", with {option('deadline')}"
    return f"If that means no response, give {option('no_response', code)}{with_deadline}."


def for_signed_rts(rows: Rows) -> str:
    """How to read RTs whose sign codes the response, as HDDM's do; or nothing, if it does not."""
    found, rt = rows.found, rows.found["rt"]
    negative, positive = rt < 0, rt > 0
    if rt[negative].nunique() < 2 or not 1 / 3 < -rt[negative].median() / rt[positive].median() < 3:
        return ""
    outcomes = [found[x] for x in ("right", "response") if x in found and found[x].notna().any()]
    follows_sign = any(not x[negative].isin(x[positive].unique()).any() for x in outcomes)
    if not follows_sign and negative.mean() < 0.03:
        return ""
    spec = rows.operand("rt")
    outcome = "" if outcomes else f", and {option('correct', f'{spec} > 0')} if it marks errors"
    return f"The sign seems to code the response: give {option('rt', f'abs({spec})')}{outcome}."


def for_unmatched_keys(rows: Rows) -> str:
    """How to map right answers to keys, where the two columns share no label."""
    if not (rows.has("response") and rows.has("correct_response")):
        return ""
    keys, answers = rows.found["response"], rows.found["correct_response"]
    if keys.isin(answers.dropna().unique()).any() or keys.isna().all():
        return ""
    commonest = pd.crosstab(answers, keys).idxmax(axis=1)
    if not commonest.is_unique:
        return "Keys may differ between subjects: make a column that holds the right key."
    spec = rows.operand("correct_response")
    pairs = ", ".join(_literal(text, spec) for pair in commonest.items() for text in pair)
    return (
        "Say which key goes with each right answer. Going by the commonest responses, that is "
        f"{option('correct_response', f'recode({spec}, {pairs})')}."
    )


def for_other_rows(rows: Rows, odd: pd.Series) -> str:
    """A `keep` on the column that best sets these rows apart, as jsPsych's `task` does."""
    usable, right = ~odd & ~rows.found["unanswered"], rows.found["right"]
    columns = set(rows.design_columns()).intersection(rows.text_columns())
    n_labels = rows.table.loc[usable, sorted(columns)].nunique().sort_values(kind="stable")
    # Rows that only have blanks where the others have labels may well be timeouts.
    has_own_label = any(
        not rows.table[name][odd].dropna().isin(rows.table[name][usable].unique()).all()
        for name in columns
    )
    for name in n_labels.index[n_labels.between(1, FEW_LABELS if has_own_label else 1)]:
        values = rows.table[name]
        labels = natural_order(values[usable].dropna().unique())
        is_numbers = np.isfinite(as_numbers(pd.Series(labels))).any()
        if is_numbers or values[odd].isin(labels).any() or values[usable & (right == 1)].hasnans:
            continue
        # Rows such as Gorilla's sounds and screens have times too, but are never right.
        trials = natural_order(values[usable & (right == 1)].unique()) or labels
        column = in_expression(name)
        literals = [_literal(text, column) for text in trials]
        test = f"== {literals[0]}" if len(trials) == 1 else f"in [{', '.join(literals)}]"
        others = f" The rest have {some(labels, 8)} there." * (len(labels) > 1)
        return f"If they are not trials, give {option('keep', f'{column} {test}')}.{others}"
    return f"If they are not trials, leave them out with {option('keep')}."


def _literal(text: str, beside: str) -> str:
    """A label in quotes. Backticks need single quotes in a shell, so the label takes double."""
    is_plain = not set(text) & set("\"'\\") and text.isprintable()
    return f'"{text}"' if "`" in beside and is_plain else repr(text)
