"""Refusing a `keep` on an undeclared column that stands in for an outcome, as `outlier` does."""

import math

import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.omissions import says_no_response
from rtstan.trials.request import OBSERVED, OPEN
from rtstan.trials.rows import Rows
from rtstan.trials.units import declared_bounds
from rtstan.trials.wording import option


def refuse_stand_in(rows: Rows, columns: set[str], kept: pd.Series) -> None:
    """Stop if the trials that a clause on `columns` rejects are marked out by their outcomes."""
    found = rows.found
    if kept.all() or not kept.any():
        return
    subject = found["subject"]
    rejected = ~kept & ~found["doubtful"] & subject.isin(subject[kept].unique())
    if rows.request.truncated:  # the likelihood allows for trials removed outside its bounds
        lower, upper = _bounds(rows, kept)
        rejected &= found["rt"].between(lower, upper) | (found["unanswered"] & (upper == math.inf))
    if (timeouts := _complete_the_trials(rows, columns, rejected, kept)).any():
        raise _trimming(rows, "timeouts", timeouts)
    rejected &= _shaped_like_trials(rows, rejected, kept)
    wrong = rejected & (found["right"] == 0) & ~found["unanswered"]
    wrong &= (found["right"][kept & ~found["unanswered"]] == 1).all() and wrong.sum() >= 5
    if not wrong.equals(rejected):
        rejected &= ~_are_planned(subject, rejected, kept)
        wrong &= rejected
    if not rejected.any():
        return
    missed = rejected & _are_timeouts(rows, columns) & (not found["unanswered"][kept].any())
    extreme = _are_extreme(rows, rejected, kept, wrong)
    if missed.any():  # stop-signal trials have no response or a fast one, and may be left out
        extreme &= found["rt"] > found["rt"][kept].median()
    is_stop_signal = missed.any() and (rejected & ~(extreme | wrong | missed)).any()
    if not is_stop_signal and (extreme | wrong | missed).sum() >= 0.8 * rejected.sum():
        signs = {"the fastest or slowest trials": extreme, "errors": wrong, "timeouts": missed}
        raise _trimming(rows, " and ".join(x for x in signs if signs[x].any()), rejected)


def _bounds(rows: Rows, kept: pd.Series) -> list[pd.Series]:
    """Each row's truncation bounds, if only the `kept` rows stay."""
    staying = rows.found["rt"].where(kept).groupby(rows.found["subject"])
    sides = zip(rows.request.truncated or OPEN, declared_bounds(rows), ("min", "max"), strict=True)
    return [staying.transform(end) if side == OBSERVED else bound for side, bound, end in sides]


def _trimming(rows: Rows, what: str, trials: pd.Series) -> InputError:
    return InputError(
        f"keep={rows.specs['keep'][0]!r} leaves out {what} ({rows.where(trials)}). That is "
        "trimming, which biases the fit. Keep those trials: the model allows for errors, fast "
        f"guesses and slow lapses, and with {option('deadline')} for timeouts. To trim all the "
        f'same, use fixed bounds, as in "0.2 < rt < 3", with {option("truncated")}.'
    )


def _complete_the_trials(
    rows: Rows, columns: set[str], rejected: pd.Series, kept: pd.Series
) -> pd.Series:
    """Slow rows with one label that bring every subject to the same number of trials."""
    subject, rt = rows.found["subject"], rows.found["rt"]
    n_kept = subject[kept].value_counts()
    slow = rejected & (rt >= 0.98 * rt[kept].max())
    if n_kept.nunique() > 1 and slow.any():
        labels = rows.table.loc[slow, sorted(columns)]
        for _, group in labels.groupby(sorted(columns), dropna=False):
            if n_kept.add(subject[group.index].value_counts(), fill_value=0).nunique() == 1:
                is_constant = rt[group.index].max() < 1.05 * rt[group.index].min()
                return slow & slow.index.isin(group.index) & is_constant
    return slow & False


def _shaped_like_trials(rows: Rows, rejected: pd.Series, kept: pd.Series) -> pd.Series:
    """Screens and sounds have times too, but other keys, blank columns, or never a right answer."""
    found, answered = rows.found, kept & ~rows.found["unanswered"]
    shaped = pd.Series(True, index=found.index)
    for name in (*rows.design_columns(), *rows.read_from("correct_response", "correct")):
        if rows.table[name][answered].notna().all():
            shaped &= rows.table[name].notna()
    if rows.has("response"):
        shaped &= found["response"].isin(found["response"][answered].unique())
    fast = rejected & (found["rt"] < found["rt"][answered].min())
    if (found["right"][fast] == 0).all() and (found["right"][answered] == 0).any():
        shaped &= ~fast  # guesses would be right as often as not
    return shaped | found["unanswered"]


def _are_planned(subject: pd.Series, rejected: pd.Series, kept: pd.Series) -> pd.Series:
    """The rejected rows that come before or after all kept ones, or alike for every subject."""
    place = kept.groupby(subject).cumsum()
    at_an_end = (place == 0) | (place == kept.groupby(subject).transform("sum"))
    n_subjects = subject[kept].nunique()
    shared = subject[rejected].groupby(place).nunique() / n_subjects
    needed = 0.51 if len(shared) < 0.25 * place.max() else 1
    return at_an_end | (n_subjects > 1 and bool((shared >= needed).all()))


def _are_extreme(rows: Rows, rejected: pd.Series, kept: pd.Series, wrong: pd.Series) -> pd.Series:
    """The rejected RTs in their subject's tails, if there are too many of those for chance."""
    rt, subject = rows.found["rt"], rows.found["subject"]
    timed, staying = rejected & (rt > 0) & ~wrong, rt.where(kept & (rt > 0)).groupby(subject)
    beyond = timed & ((rt < staying.transform("min")) | (rt > staying.transform("max")))
    is_small = timed.sum() <= staying.count().sum() / 3
    # A large part may be another task, unless a sharp line divides it from the rest.
    is_sharp = (beyond & (rt / staying.transform("max")).between(1, 1.05)).any()
    if timed.sum() >= 3 and beyond.sum() == timed.sum() and (is_small or is_sharp):
        return beyond
    # Trimming within conditions leaves some overlap, and differs in amount between subjects.
    n_rejected = rejected[kept | rejected].groupby(subject).sum()
    is_balanced = len(n_rejected) > 1 and n_rejected.nunique() == 1
    in_tails = (rt < staying.transform("quantile", 0.1)) | (rt > staying.transform("quantile", 0.9))
    return timed & in_tails & (timed.sum() >= 8 and is_small and not is_balanced)


def _are_timeouts(rows: Rows, columns: set[str]) -> pd.Series:
    """Trials with no response where one was due, unlike catch and no-go trials."""
    found = rows.found
    is_due = found["right"] == 0
    if rows.has("correct_response") and rows.has("response"):
        is_due = found["correct_response"].isin(found["response"].dropna().unique())
    is_flag = all(rows.table[name].nunique() <= 2 for name in columns)
    named = says_no_response(pd.Series(list(columns)), {"miss", "missed", "responded"}).any()
    labelled = rows.table[list(columns)].apply(says_no_response).any(axis=1)
    return found["unanswered"] & ((is_due & is_flag) | named | labelled | found["worded"])
