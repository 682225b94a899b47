"""Refusing timeouts that were logged as responses: they pile up at one time, where RTs thin out."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.errors import InputError
from rtstan.trials.labels import label
from rtstan.trials.rows import Rows
from rtstan.trials.tail_gaps import clock_step
from rtstan.trials.trials import PER_SECOND, Unit
from rtstan.trials.wording import count, option

_WIDTHS = (0, 3, 20, 50)  # ms: exact, a timer's jitter, a screen's frame, a browser's lag
_LOG_ODDS = 11.5  # against chance: a hundred thousand to one
_MOST_TOPS = 2000


@dataclass(frozen=True)
class _Pile:
    """Times from `low` to `high`, and the log odds against so many being there by chance."""

    low: float
    high: float
    log_odds: float


def refuse_code(rows: Rows) -> None:
    """Stop at one value far above all others, such as 999, before it is taken for another unit."""
    rt = rows.found["rt"][(rows.found["rt"] > 0) & ~(rows.found["rt"] >= rows.found["deadline"])]
    counts = rt[rt > 5 * rt.drop_duplicates().median()].value_counts()
    for value, n in counts.items():
        if re.fullmatch(r"9{3,}(\.9+)?", label(value)) or (value == rt.max() and n >= 3):
            coded = rows.found["rt"] == value
            raise InputError(
                f"{count(n, 'trial')} ({rows.where(coded)}) have the RT {label(value)}, far above "
                f"the rest, so it is likely a code for no response. {_as_code(rows, value, coded)}"
            )


def refuse_piles(rows: Rows, unit: Unit) -> None:
    """Stop at a pile among the slowest RTs, among the errors, or at each subject's slowest."""
    found = rows.found
    ms = (found["rt"].dropna() * (1000 / PER_SECOND[unit])).round(3)
    if len(ms) < 10:
        return
    _refuse_slowest_response(rows, ms)
    times, step, median = np.sort(ms), _clock_step(ms), ms.median()
    wrong = found["right"][ms.index] == 0

    slowest = times[-max(3, len(times) // 50) :]
    searches = [(ms, _find_pile(times, slowest, median, step))]
    if wrong.any():
        errors = np.sort(ms[wrong])
        searches.append((ms[wrong], _find_pile(errors, errors[errors > median], median, step)))
    for among, pile in searches:
        inside = among.between(pile.low, pile.high)
        # Timeouts are never right, so a pile that is all errors needs fewer trials to show.
        error_rate = max(0.25, wrong[ms > median].drop(among.index[inside], errors="ignore").mean())
        bonus = -np.log(error_rate) * inside.sum() * (among is ms and wrong[inside].all())
        if pile.log_odds > 0 and pile.log_odds + bonus > _LOG_ODDS:
            raise _piled(rows, among.index[inside])

    by_subject = ms.groupby(found["subject"])
    gaps = (ms - by_subject.transform("max")).drop(by_subject.idxmax())
    pile = _find_pile(np.sort(gaps), np.zeros(1), gaps.median(), step)
    if pile.log_odds > _LOG_ODDS:
        piled = found.index.isin(gaps.index[gaps >= pile.low])
        raise InputError(
            f"Many trials have their subject's slowest RT, or nearly ({rows.where(piled)}), as "
            "timeouts and capped RTs do. Put each trial's limit in a column, and give that as "
            f"{option('deadline')}: RTs at or past it are then omissions."
        )


def _find_pile(times: Floats, tops: Floats, median: float, step: float) -> _Pile:
    """The most crowded narrow range that ends at one of `tops`, among sorted `times` in ms.

    Each is compared with the times just below and just above it. Past the median, real RTs are
    at most twice as dense in the range as on its denser side.
    """
    tops = np.unique(tops)
    if len(tops) > _MOST_TOPS:
        crowd = np.searchsorted(times, tops, "right") - np.searchsorted(times, tops - 3)
        tops = tops[np.argsort(-crowd, kind="stable")[:_MOST_TOPS]]
    best = _Pile(np.nan, np.nan, 0)
    for width in _WIDTHS if len(tops) else ():
        start, end = np.searchsorted(times, tops - width), np.searchsorted(times, tops, "right")
        inside, span = end - start - 1, width + step  # one time is there by choice
        for widest in max(60, 3 * span), 300:
            side = np.minimum(widest, np.maximum(tops - width - median, 0))
            below = start - np.searchsorted(times, tops - width - side)
            above = np.searchsorted(times, tops + side, "right") - end
            n, chance = inside + np.maximum(below, above), 2 * span / (2 * span + side)
            log_odds = np.where((side >= 2 * span) & (inside >= 2), _surprise(inside, n, chance), 0)
            log_odds -= np.log(len(tops))
            if log_odds[top := log_odds.argmax()] > best.log_odds:
                best = _Pile(times[start[top]], tops[top], log_odds[top])
    return best


def _surprise(k: Floats, n: Floats, chance: Floats) -> Floats:
    """A lower bound on -log P(k or more successes in n), by Chernoff's inequality."""
    with np.errstate(all="ignore"):
        misses = np.where(n > k, (n - k) * np.log((n - k) / (n * (1 - chance))), 0)
        return np.where(k > n * chance, k * np.log(k / (n * chance)) + misses, 0)


def _clock_step(ms: pd.Series) -> float:
    """How coarsely RTs were timed, in ms, from how much the faster ones clump."""
    times = np.sort(ms[ms.between(*ms.quantile([0.05, 0.6]))])
    near, far = (
        (np.searchsorted(times, times + lag, "right") - np.arange(1, len(times) + 1)).sum()
        for lag in (2, 40)
    )
    # A slow task may be timed in steps too long for those lags. Most of its RTs are then ties.
    of_ties = clock_step(times) if len(np.unique(times)) < len(times) / 2 else 0
    return max(1, 2 * (40 * near / (far + 1) - 2), of_ties)


def _refuse_slowest_response(rows: Rows, ms: pd.Series) -> None:
    """A response that comes only at the very end is a code for none."""
    if not rows.has("response") or rows.has("correct_response"):
        return
    responses = rows.found["response"][ms.index]
    for name, times in ms.groupby(responses):
        others = ms[responses != name]
        is_last = times.min() > others.max() and (len(times) > 1 or responses.nunique() > 2)
        if np.ptp(times) <= max(_WIDTHS) and (
            is_last or (len(times) > 2 and times.min() > others.quantile(0.95))
        ):
            coded = rows.found["response"] == name
            raise InputError(
                f"The response {name!r} comes only with the slowest RTs ({rows.where(coded)}), so "
                f"it is likely a code for no response. {_as_code(rows, name, coded)}"
            )


def _piled(rows: Rows, index: pd.Index) -> InputError:
    rt = rows.found["rt"][index]
    span = " to ".join(dict.fromkeys(label(round(x, 6)) for x in (rt.min(), rt.max())))
    again = ", and timers may stop a little early" if rows.request.has_deadline else ""
    piled = rows.found.index.isin(index)
    way_on = f"Give the time limit, as in {option('deadline', _plain(rt.min()))}, or its column"
    if (rows.found["rt"] > 1.05 * rt.max()).mean() > 0.02:
        way_on = f"Many RTs are slower, so give a column of limits as {option('deadline')}"
    return InputError(
        f"{count(len(rt), 'RT')} are piled up at {span} ({rows.where(piled)}), as timeouts are"
        f"{again}. {way_on}: RTs at or past it are then omissions.{_if_withheld(rows, piled)}"
    )


def _as_code(rows: Rows, code: object, coded: pd.Series) -> str:
    deadline = (
        f", with {option('deadline')} or, if that is unknown, {option('deadline', 'observed')}"
    )
    return (
        f"Give {option('no_response', _plain(code))}{deadline * (not rows.request.has_deadline)}."
        f"{_if_withheld(rows, coded)}"
    )


def _if_withheld(rows: Rows, trials: pd.Series | np.ndarray) -> str:
    if rows.request.nogo or (rows.found["right"][trials] == 1).mean() < 0.5:
        return ""
    return f" Most are scored as right: for a go/no-go task, also give {option('nogo', 'nogo')}."


def _plain(value: object) -> object:
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else round(float(value), 6)
