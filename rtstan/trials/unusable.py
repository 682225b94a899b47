"""Trials that no model can use: finding them, then stopping or setting them aside."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials import advice
from rtstan.trials.labels import as_labels, natural_order
from rtstan.trials.limits import STRAY_SHARE
from rtstan.trials.request import SIDES
from rtstan.trials.rows import Rows
from rtstan.trials.trials import Unit
from rtstan.trials.units import declared_bounds, to_seconds
from rtstan.trials.wording import count, option, some

_SUMMARIES = ["total", "sum", "mean", "average", "median", "sd", "stdev"]
_USUAL_CODES = ["0", "-1", "-9", "-99", "-999", "-9999", "99", "999"]


@dataclass(frozen=True)
class Fault:
    """One reason why trials cannot be used.

    It is not `droppable` where leaving those trials out could cut the slow tail or the errors, or
    where they are so many that the fault is in the arguments.
    """

    reason: str
    rows: pd.Series
    way_on: str = ""
    values: pd.Series | None = None  # the cells to quote
    droppable: bool = True
    may_be_other_rows: bool = False  # such as instructions, and no trials at all


def remove_unusable(rows: Rows, accumulators: tuple[str, ...], unit: Unit) -> None:
    """Stop at unusable trials or, under `drop_unusable`, set each aside for its first fault."""
    reasons = pd.Series("", index=rows.table.index, dtype=object)
    unusable, odd = (pd.Series(False, index=rows.table.index) for _ in range(2))
    lines, droppable = [], True
    for fault in (*_in_design(rows), *_in_time(rows, unit), *_in_choice(rows, accumulators)):
        new = fault.rows & ~unusable
        if new.any():
            reasons[new] = fault.reason
            unusable |= new
            odd |= new & fault.may_be_other_rows & ~rows.found["worded"]
            droppable &= fault.droppable
            values = [] if fault.values is None else as_labels(fault.values[new]).dropna().unique()
            quoted = f" ({some(values)})" if len(values) else ""
            line = f"- {new.sum():,}: {fault.reason}{quoted}, at {rows.where(new)}. {fault.way_on}"
            lines.append(line.strip())
    if not lines:
        return
    droppable &= not (unusable | rows.found["unanswered"]).all()
    if not droppable or not rows.request.drop_unusable:
        lines += [advice.for_other_rows(rows, odd)] if odd.any() else []
        if droppable:
            lines.append(f"To leave them out, give {option('drop_unusable', True)}.")
        elif rows.request.drop_unusable:
            lines.append("They are not dropped as unusable, because that could bias the fit.")
        head = f"{unusable.sum():,} of {count(len(rows), 'trial')} cannot be used:"
        raise InputError("\n".join([head, *lines]))
    before = set(rows.found["subject"].dropna().unique())
    rows.set_aside(unusable, reasons)
    if lost := before - set(rows.found["subject"].unique()):
        rows.note(f"No usable trial was left for subject {some(natural_order(lost))}.")


def are_slowest(rows: Rows, trials: pd.Series) -> bool:
    """Whether some trials, or those among them with one response, lie at the top as timeouts do."""
    rt = rows.found["rt"].where(rows.found["rt"] > 0)
    others, theirs = rt[~trials], rt[trials].dropna()
    groups = rows.found["response"].fillna("") if rows.has("response") else trials
    slow = (theirs > others.quantile(0.95)).groupby(groups).agg(["sum", "size"])
    last = (theirs >= 0.98 * others.max()).groupby(groups).all()
    return bool((((slow["sum"] > slow["size"] / 2) & (slow["sum"] > 1)) | last).any())


def may_be_code(rows: Rows) -> pd.Series:
    """Trials whose RT is a word, or a value such as 0 or -1, with no sign of a response."""
    found = rows.found
    rt = found["rt"]
    odd = (rt <= 0) | (~found["unanswered"] & rt.isna() & rows.files().duplicated())
    if not odd.any():
        return odd
    codes = as_labels(_logged_codes(rows, odd))
    is_word = rt[odd].isna() & ~codes.str.startswith("[")  # several presses are a response
    # Anticipations that were timed each have a value of their own.
    is_code = is_word | codes.isin(_USUAL_CODES) | ((rt[odd] <= 0) & (codes.nunique() <= 2))
    responded = found["right"][odd] == 1
    if rows.has("response"):
        keys = found["response"][odd]
        responded |= keys.isin(found["response"][rt > 0].dropna().unique())
        responded &= ~(keys == codes).groupby(codes).transform("all")  # an array left at zero
    is_code &= ~responded.groupby(codes).transform("any")
    return is_code.reindex(odd.index, fill_value=False)


def _logged_codes(rows: Rows, trials: pd.Series) -> pd.Series:
    """These trials' RTs as logged: for `press - onset`, the column that varies least among them."""
    return min((rows.table[name][trials] for name in rows.read_from("rt")), key=_variety)


def _variety(values: pd.Series) -> tuple[int, bool]:
    return values.nunique(), not as_labels(values).isin(_USUAL_CODES).all()


def _in_design(rows: Rows) -> Iterator[Fault]:
    found, files = rows.found, rows.files()
    for name in rows.read_from(*(role for role in rows.specs if role != "keep")):
        lacking = [i for i, columns in enumerate(rows.raw.columns) if name not in columns]
        way_on = "Rename the column there, or leave the file out."
        yield Fault(f"the file has no column {name!r}", files.isin(lacking), way_on)
    yield Fault("no subject", found["subject"].isna(), "An id such as NA is read as missing.")
    yield Fault("a total or mean below the trials", _summary_rows(rows))
    with_deadline = "" if rows.request.has_deadline else f" and {option('deadline')}"
    yield Fault(
        "no RT, in a row that may or may not be a trial",
        found["doubtful"],
        f"If they are timeouts, give {option('no_response', 'blank')}{with_deadline}.",
        droppable=False,
        may_be_other_rows=True,
    )
    missing = {"no trial number": ~np.isfinite(found["trial"])}
    if rows.has("session"):
        missing["no session"] = found["session"].isna()
    if rows.has("deadline"):
        missing["no deadline"] = ~found["deadline"].between(0, np.inf, inclusive="neither")
    for role in filter(rows.has, SIDES):
        blank = pd.Series(np.isnan(rows.numbers(role)), found.index)
        way_on = "Fill it in: with 0 or inf where that side is open."
        yield Fault(f"no {role.replace('_', ' ')} of truncation", blank, way_on, droppable=False)
    for reason, trials in missing.items():
        droppable = not _mostly_unanswered(rows, trials)
        yield Fault(reason, trials, "Fill it in." * (not droppable), None, droppable, True)


def _in_time(rows: Rows, unit: Unit) -> Iterator[Fault]:
    found, request = rows.found, rows.request
    unanswered, logged = found["unanswered"], rows.column("rt")
    rt = pd.Series(to_seconds(found["rt"], unit), index=found.index)
    lower, upper = to_seconds(declared_bounds(rows), unit)
    has_upper = rows.has(SIDES[1]) or bool(np.isfinite(upper).any())

    if not request.nogo and (withheld := _seem_withheld(rows)).mean() > STRAY_SHARE:
        way_on = (
            f"If withholding was the right response, declare a go/no-go task with {option('nogo')} "
            f"and {option('deadline')}. If they were too slow, give "
            f"{option('no_response', 'blank')}."
        )
        yield Fault("correct with no RT", withheld, way_on, droppable=False)
    if has_upper:  # an omission is slower than any bound
        way_on = "`truncated` says that no such trial is left in the data."
        yield Fault("outside the truncation bounds", unanswered | (rt > upper), way_on, logged)
    if not request.has_deadline:
        way_on = (
            f"{advice.for_timeouts(rows)} They are then omissions: dropping them biases the fit."
        )
        yield Fault("no RT, or no response in time", unanswered, way_on, None, False, True)

    if way_on := advice.for_signed_rts(rows):
        yield Fault("a negative RT", rt < 0, way_on, logged, droppable=False)
    if (coded := may_be_code(rows)).any():
        way_on = advice.for_codes(rows, _logged_codes(rows, coded))
        yield Fault("no real RT and no sign of a response", coded, way_on, logged, has_upper)
    unread = ~unanswered & ~np.isfinite(rt)
    several = logged[unread].astype(str).str.match(r"\[.*,").reindex(rt.index, fill_value=False)
    yield Fault("several RTs in one cell", several, "", logged)
    for reason, trials in {"RT is not a number": unread, "RT of zero or less": rt <= 0}.items():
        yield Fault(reason, trials, advice.for_codes(rows, logged[trials]), logged)
    way_on = "`truncated` says that no such trial is left in the data."
    yield Fault("outside the truncation bounds", rt < lower, way_on, logged)


def _in_choice(rows: Rows, accumulators: tuple[str, ...]) -> Iterator[Fault]:
    found, nogo = rows.found, rows.request.nogo
    answered = ~found["unanswered"]
    if rows.has("correct_response") and (not nogo or (found["correct_response"] == nogo).any()):
        unknown = found["correct_response"].isna()
        if "blank" in rows.request.no_response or found["worded"][unknown].all():
            unknown &= answered | found["late_rt"].notna()
        way_on = f"If the right response is to withhold, give {option('nogo')}." * (not nogo)
        droppable = not (unknown & ~answered).any()
        yield Fault("no right response", unknown, way_on, None, droppable, True)
    if rows.has("correct") and not (rows.has("correct_response") and rows.has("response")):
        needed = answered | bool(nogo and not rows.has("correct_response"))
        unscored, scores = needed & found["correct"].isna(), rows.column("correct")
        yield _unless_slowest(rows, "not scored as right or wrong", unscored, scores)
    if not rows.has("response"):
        return
    response = found["response"]
    yield _unless_slowest(rows, "an RT but no response", answered & response.isna(), response)
    if nogo:
        way_on = f"If that RT is only a filler, give it as {option('no_response')}."
        timed = answered & (response == nogo)
        yield Fault("an RT for a no-go response", timed, way_on, None, timed.mean() <= STRAY_SHARE)
    stray = answered & response.notna() & ~response.isin(accumulators)
    reason = "a response that is no accumulator's"
    way_on = f"The accumulators are {some(accumulators, 8)}."
    if stray.mean() > 0.25:
        way_on += f" These are too many to be stray keys. {advice.for_unmatched_keys(rows)}"
        yield Fault(reason, stray, way_on, response, droppable=False)
    if (coded := stray & response.isin(_USUAL_CODES)).any():
        as_code = f"{advice.for_codes(rows, response[coded])} If not, use {option('keep')}."
        yield Fault(reason, coded, as_code, response, droppable=False)
    yield _unless_slowest(rows, reason, stray, response, way_on)


def _unless_slowest(
    rows: Rows, reason: str, trials: pd.Series, values: pd.Series, way_on: str = ""
) -> Fault:
    """A fault that may be dropped, unless its trials look like timeouts."""
    if not trials.any():
        return Fault(reason, trials)
    if are_slowest(rows, trials):
        slowest = values[rows.found["rt"][trials].idxmax()]
        way_on += f" They are among the slowest. {advice.for_codes(rows, pd.Series([slowest]))}"
        return Fault(reason, trials, way_on.strip(), values, False, values[trials].hasnans)
    return Fault(reason, trials, way_on, values, True, values[trials].hasnans)


def _summary_rows(rows: Rows) -> pd.Series:
    """A file's last rows, if each has its own id, a label such as `Mean`, or the RTs' sum."""
    found, files = rows.found, rows.files()
    n_rows = found["subject"].value_counts()
    is_alone = found["subject"].isin(n_rows.index[n_rows == 1]) & (n_rows.max() >= 10)
    rt = found["rt"].fillna(found["late_rt"])
    is_sum = np.isclose(2 * rt, rt.groupby(files).transform("sum"), rtol=1e-4) & (len(rt) >= 10)
    for name in rows.text_columns():
        n_cells = rows.table[name].value_counts()
        rare = n_cells.index[n_cells <= len(rows.raw.sheets)].astype(str)
        is_alone |= rows.table[name].isin(rare[rare.str.casefold().isin(_SUMMARIES)])
    return (is_alone | is_sum)[::-1].groupby(files).cummin().sort_index().astype(bool)


def _mostly_unanswered(rows: Rows, trials: pd.Series) -> bool:
    return bool(rows.found["unanswered"][trials].mean() > 0.5)


def _seem_withheld(rows: Rows) -> pd.Series:
    """Trials scored as right that show no response, not even a late one."""
    found = rows.found
    if not rows.has("correct") or "blank" in rows.request.no_response:
        return found["unanswered"] & False
    late = found["late_rt"]
    responded = (late > 1.02 * found["deadline"]) & (
        late.map(late.value_counts()) < 0.5 * late.count()
    )
    if rows.has("response"):
        keys = found["response"][found["rt"] > 0].dropna().unique()
        responded = found["response"].isin(keys)
    return found["unanswered"] & (found["correct"] == 1) & ~responded
