"""Trials that no model can use: finding them, then stopping or setting them aside."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.labels import as_labels, natural_order
from rtstan.trials.rows import Rows
from rtstan.trials.trials import Unit
from rtstan.trials.units import to_seconds
from rtstan.trials.wording import count, option, some


@dataclass(frozen=True)
class Fault:
    reason: str
    rows: pd.Series
    way_on: str = ""
    values: pd.Series | None = None  # the cells to quote
    fatal_share: float = 1.0  # past this share of trials, the fault is not in the trials


def remove_unusable(rows: Rows, accumulators: tuple[str, ...], unit: Unit) -> None:
    """Stop at unusable trials or, under `drop_unusable`, set each aside for its first fault."""
    reasons = pd.Series("", index=rows.table.index, dtype=object)
    unusable = pd.Series(False, index=rows.table.index)
    lines, fatal = [], False
    for fault in (*_in_design(rows), *_in_time(rows, unit), *_in_choice(rows, accumulators)):
        new = fault.rows & ~unusable
        if new.any():
            reasons[new] = fault.reason
            unusable |= new
            fatal |= new.mean() > fault.fatal_share
            values = [] if fault.values is None else as_labels(fault.values[new]).dropna().unique()
            quoted = f" ({some(values)})" if len(values) else ""
            lines.append(f"- {new.sum():,}: {fault.reason}{quoted}, at {rows.where(new)}.")
            lines[-1] += f" {fault.way_on}" * bool(fault.way_on)
    if not lines:
        return
    fatal |= (unusable | rows.found["silent"]).all()
    if fatal or not rows.request.drop_unusable:
        last = (
            "That is too many to be stray trials: check the columns and options."
            if fatal
            else f"To leave them out, give {option('drop_unusable', True)}."
        )
        head = f"{unusable.sum():,} of {count(len(rows), 'trial')} cannot be used:"
        raise InputError("\n".join([head, *lines, last + _keep_hint(rows, unusable)]))
    before = set(rows.found["subject"].dropna().unique())
    rows.set_aside(unusable, reasons)
    if lost := before - set(rows.found["subject"].unique()):
        rows.notes.append(f"No usable trial was left for subject {some(natural_order(lost))}.")


def _in_design(rows: Rows) -> Iterator[Fault]:
    found = rows.found
    files = pd.Series(rows.raw.file[found.index], index=found.index)
    for name in rows.read_from(*(role for role in rows.specs if role != "keep")):
        lacking = [i for i, columns in enumerate(rows.raw.columns) if name not in columns]
        way_on = "Rename the column there, or leave the file out."
        yield Fault(f"the file has no column {name!r}", files.isin(lacking), way_on)
    yield Fault("no subject", found["subject"].isna())
    if rows.has("session"):
        yield Fault("no session", found["session"].isna())
    yield Fault("no trial number", ~np.isfinite(found["trial"]))
    if rows.request.has_deadline:
        yield Fault("no deadline", ~found["deadline"].between(0, np.inf, inclusive="neither"))


def _in_time(rows: Rows, unit: Unit) -> Iterator[Fault]:
    found, request = rows.found, rows.request
    silent, logged = found["silent"], rows.column("rt")
    rt = pd.Series(to_seconds(found["rt"], unit), index=found.index)
    as_omission = f"If that means no response, say so with {option('no_response')}"
    as_omission += "." if request.has_deadline else f" and {option('deadline')}."

    if rows.has("correct") and not request.nogo:
        way_on = (
            f"If withholding was the right response, declare a go/no-go task with "
            f"{option('nogo')} and {option('deadline')}."
        )
        yield Fault("correct with no RT", silent & (found["correct"] == 1), way_on, None, 0.05)
    if not request.has_deadline:
        way_on = (
            f"If time ran out, give {option('deadline')} to model them as omissions: "
            "dropping them biases the fit."
        )
        yield Fault("no RT", silent, way_on)
    unread = ~silent & ~np.isfinite(rt)
    several = logged[unread].astype(str).str.match(r"\[.*,").reindex(rt.index, fill_value=False)
    yield Fault("several RTs in one cell", several, "", logged)
    yield Fault("RT is not a number", unread, as_omission, logged)
    yield Fault("RT of zero or less", rt <= 0, as_omission, logged)
    if request.truncated:
        lower, upper = to_seconds(request.truncated, unit)
        way_on = "`truncated` says that no such trial is left in the data."
        outside = (rt < lower) | (rt > upper) | (silent & np.isfinite(upper))
        yield Fault("outside the truncation bounds", outside, way_on, logged)


def _in_choice(rows: Rows, accumulators: tuple[str, ...]) -> Iterator[Fault]:
    found, nogo = rows.found, rows.request.nogo
    answered = ~found["silent"]
    if rows.has("correct_response"):
        if not nogo:
            way_on = f"If the right response is to withhold, give {option('nogo')}."
            yield Fault("no right response", found["correct_response"].isna(), way_on)
        elif (found["correct_response"] == nogo).any():
            yield Fault("no right response", found["correct_response"].isna())
    if rows.has("correct") and not (rows.has("correct_response") and rows.has("response")):
        needed = answered | bool(nogo and not rows.has("correct_response"))
        unscored = needed & found["correct"].isna()
        yield Fault("not scored as right or wrong", unscored, "", rows.column("correct"))
    if rows.has("response"):
        response = found["response"]
        way_on = f"If time ran out, give {option('deadline')} and {option('no_response', 'blank')}."
        yield Fault("an RT but no response", answered & response.isna(), way_on, found["rt"])
        if nogo:
            way_on = f"If that RT is only a filler, give it as {option('no_response')}."
            yield Fault(
                "an RT for a no-go response", answered & (response == nogo), way_on, None, 0.05
            )
        stray = answered & ~response.isin(accumulators)
        way_on = f"The accumulators are {some(accumulators, 8)}."
        yield Fault("a response that is no accumulator's", stray, way_on, response, 0.25)


def _keep_hint(rows: Rows, unusable: pd.Series) -> str:
    """Point to a column that sets the unusable rows apart, as jsPsych's `task` often does."""
    outcomes = rows.read_from("rt", "response", "correct", "correct_response", "subject")
    for name in rows.text_columns():
        usual = rows.table[name][~unusable].unique()
        if name in outcomes or len(usual) != 1 or pd.isna(usual[0]):
            continue
        if not (rows.table[name][unusable] == usual[0]).any():
            column = name if name.isidentifier() else f"`{name}`"
            return f" If they are not trials, give {option('keep', f'{column} == {usual[0]!r}')}."
    return ""
