"""Refusing a `keep` on an undeclared column that stands in for an outcome, as `outlier` does."""

import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.omissions import says_no_response
from rtstan.trials.rows import Rows
from rtstan.trials.wording import option


def refuse_stand_in(rows: Rows, columns: set[str], kept: pd.Series) -> None:
    """Stop if the trials that a clause on `columns` rejects are marked out by their outcomes."""
    found = rows.found
    if kept.all() or not kept.any():
        return
    subject = found["subject"]
    rejected = ~kept & ~found["doubtful"] & subject.isin(subject[kept].unique())
    rejected &= _shaped_like_trials(rows, kept)
    if not rejected.any() or _is_planned(subject, rejected, kept):
        return
    if rows.request.truncated:  # the likelihood allows for trials removed outside its bounds
        lower, upper = rows.request.truncated
        rejected &= found["rt"].between(lower, upper) | (
            found["unanswered"] & (upper == float("inf"))
        )

    slow_or_fast = _are_extreme(rows, rejected, kept)
    wrong = rejected & (found["right"] == 0) & ~found["unanswered"]
    wrong &= (found["right"][kept & ~found["unanswered"]] == 1).all() and wrong.sum() >= 5
    missed = rejected & _are_timeouts(rows, columns) & (not found["unanswered"][kept].any())
    if (slow_or_fast | wrong | missed).sum() < max(1, 0.8 * rejected.sum()):
        return
    signs = {"the fastest or slowest trials": slow_or_fast, "errors": wrong, "timeouts": missed}
    what = " and ".join(name for name, trials in signs.items() if trials.any())
    raise InputError(
        f"keep={rows.specs['keep'][0]!r} leaves out {what} ({rows.where(rejected)}). That is "
        "trimming, which biases the fit. Keep those trials: the model allows for errors, fast "
        f"guesses and slow lapses, and with {option('deadline')} for timeouts. To trim all the "
        f'same, use fixed bounds, as in "0.2 < rt < 3", and declare them with {option("truncated")}.'
    )


def _shaped_like_trials(rows: Rows, kept: pd.Series) -> pd.Series:
    """Instruction screens have RTs too, but no score, or other keys, or blanks in the design."""
    found, answered = rows.found, kept & ~rows.found["unanswered"]
    shaped = pd.Series(True, index=found.index)
    for name in (*rows.design_columns(), *rows.read_from("correct_response", "correct")):
        if rows.table[name][answered].notna().all():
            shaped &= rows.table[name].notna()
    if rows.has("response"):
        shaped &= found["response"].isin(found["response"][answered].unique())
    return shaped | found["unanswered"]


def _is_planned(subject: pd.Series, rejected: pd.Series, kept: pd.Series) -> bool:
    """Whether the rejected rows come before or after all kept ones, or alike for every subject."""
    before = kept.groupby(subject).cumsum()
    at_an_end = (before == 0) | (before == kept.groupby(subject).transform("sum"))
    n_subjects = subject[kept].nunique()
    is_shared = before[rejected].map(subject[rejected].groupby(before).nunique()) > n_subjects / 2
    is_sparse = before[rejected].nunique() < 0.25 * before.max()
    return bool(at_an_end[rejected].all() or (n_subjects > 1 and is_sparse and is_shared.all()))


def _are_extreme(rows: Rows, rejected: pd.Series, kept: pd.Series) -> pd.Series:
    """The rejected RTs in their subject's tails, if there are too many of those for chance."""
    rt, subject = rows.found["rt"], rows.found["subject"]
    timed, staying = rejected & (rt > 0), rt.where(kept & (rt > 0)).groupby(subject)
    beyond = timed & ((rt < staying.transform("min")) | (rt > staying.transform("max")))
    if not 3 <= timed.sum() <= staying.count().sum() / 3:  # a large part is another condition
        return timed & False
    if beyond.sum() == timed.sum():
        return beyond
    # Trimming within conditions leaves some overlap, and differs in amount between subjects.
    is_balanced = (
        subject[kept].nunique() > 1 == rejected[kept | rejected].groupby(subject).sum().nunique()
    )
    in_tails = (rt < staying.transform("quantile", 0.1)) | (rt > staying.transform("quantile", 0.9))
    return timed & in_tails & (timed.sum() >= 8 and not is_balanced)


def _are_timeouts(rows: Rows, columns: set[str]) -> pd.Series:
    """Trials with no response where one was due, unlike catch and no-go trials."""
    found = rows.found
    is_due = found["right"] == 0
    if rows.has("correct_response"):
        is_due = (
            found["correct_response"].isin(found["response"].dropna().unique())
            if rows.has("response")
            else is_due
        )
    is_flag = all(rows.table[name].nunique() <= 2 for name in columns)
    named = says_no_response(pd.Series(list(columns)), {"miss", "missed", "responded"}).any()
    labelled = rows.table[list(columns)].apply(says_no_response).any(axis=1)
    return found["unanswered"] & ((is_due & is_flag) | named | labelled | found["worded"])
