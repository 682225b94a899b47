"""What was read, in numbers and in words: all that `rtstan check` prints."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from rtstan.errors import InputError
from rtstan.trials.labels import label, natural_order
from rtstan.trials.trials import Trials
from rtstan.trials.truncation_text import truncation_lines
from rtstan.trials.wording import count

VERY_FAST = 0.15  # seconds, at a time scale of 1
LEAST_VERY_FAST = 0.075  # seconds: even a saccade takes longer
QUANTILES = {"rt_10": 0.1, "rt_50": 0.5, "rt_90": 0.9}
_MEASURES = ("n", *QUANTILES, "accuracy", "very_fast", "omissions", "flag")
_KINDS = {
    "choice": "responses, one right on each trial",
    "accuracy": "accuracy only",
    "response": "responses, none right",
    "simple": "simple RT",
}


def overview(trials: Trials) -> dict[str, Any]:
    """The main facts, ready for JSON. Times are in the data's unit."""
    each = _per_trial(trials)
    subjects = by_subject(trials)
    flagged = subjects[subjects["flag"] != ""]
    deadlines = [] if trials.deadline is None else [trials.deadline.min(), trials.deadline.max()]

    def in_unit(seconds: Iterable[float]) -> list[float | None] | None:
        return [_number(value * trials.per_second) for value in seconds] or None

    return {
        "n_trials": len(trials),
        "n_subjects": trials.n_subjects,
        "unit": trials.unit,
        "time_scale": trials.time_scale,
        "kind": trials.kind,
        "accumulators": list(trials.accumulators),
        "accuracy": _number(each["accuracy"].mean()),
        "median_rt": _number(each["rt"].median()),
        "very_fast_under": _number(_very_fast_limit(trials) * trials.per_second),
        "n_very_fast": int((each["very_fast"] == 1).sum()),
        "n_omissions": int(trials.omitted.sum()),
        "n_withheld": int((trials.response < 0).sum() - trials.omitted.sum()),
        "deadline_range": in_unit(deadlines),
        "truncated": [
            side if isinstance(side, str) else _number(side * trials.per_second)
            for side in trials.truncated or ()
        ]
        or None,
        "n_conditioned": int((~trials.is_modelled).sum()),
        "nogo": None if trials.nogo is None else trials.accumulators[trials.nogo],
        "n_set_aside": len(trials.set_aside),
        "set_aside": {why: int(n) for why, n in trials.set_aside["reason"].value_counts().items()},
        "flagged_subjects": dict(zip(flagged["subject"], flagged["flag"], strict=True)),
        "notes": _notes(trials),
    }


def by_subject(trials: Trials, by: str | Iterable[str] = ()) -> pd.DataFrame:
    """One row per subject, and per level of `by`.

    `rt_10`, `rt_50` and `rt_90` are quantiles in the data's unit. `accuracy` and `very_fast`
    (under 150 ms times the time scale, but at least 75 ms) are shares of the responses; in
    go/no-go, withholding counts towards accuracy. `omissions` is a count. `flag` says what stands
    out, and is empty for most rows.
    """
    names = [
        name for name in dict.fromkeys([by] if isinstance(by, str) else by) if name != "subject"
    ]
    if clash := set(names) & set(_MEASURES):
        raise InputError(f"Cannot group by {clash.pop()!r}: the table has a column of that name.")
    conditions = trials.predictors(names)
    keys = [pd.Series(trials.subject, name="subject"), *(conditions[name] for name in names)]
    groups = _per_trial(trials).groupby(keys, dropna=False)
    table = pd.DataFrame(
        {
            "n": groups.size(),
            **{name: groups["rt"].quantile(q) for name, q in QUANTILES.items()},
            "accuracy": groups["accuracy"].mean(),
            "very_fast": groups["very_fast"].mean(),
            "omissions": groups["omissions"].sum(),
        }
    )
    table["flag"] = _flags(trials, table, groups, names)
    table = table.reset_index()
    table["subject"] = np.array(trials.subjects, dtype=object)[table["subject"]]
    return table


def account(trials: Trials) -> str:
    """A few lines on what was read."""
    facts = overview(trials)
    unit = trials.unit
    lines = [
        f"{count(len(trials), 'trial')} from {count(trials.n_subjects, 'subject')}",
        f"Unit: {unit}" + (f" (median RT {facts['median_rt']:.4g})" if facts["median_rt"] else ""),
        f"Accumulators: {', '.join(trials.accumulators)} ({_KINDS[trials.kind]})",
    ]
    if trials.time_scale != 1:
        lines.insert(2, f"Time scale: {trials.time_scale:g} (a task of about half a second has 1)")
    if facts["accuracy"] is not None:
        lines.append(f"Accuracy: {facts['accuracy']:.1%}")
    if facts["deadline_range"]:
        span = " to ".join(dict.fromkeys(map(label, facts["deadline_range"])))
        lines.append(f"Deadline: {span} {unit}, with {count(facts['n_omissions'], 'omission')}")
    if facts["nogo"] is not None:
        lines.append(
            f"No-go: {facts['nogo']}, rightly withheld {count(facts['n_withheld'], 'time')}"
        )
    lines += truncation_lines(trials)
    lines += [] if len(trials.set_aside) else ["Set aside: 0 rows"]
    return "\n".join([*lines, inferences(trials)]).rstrip()


def inferences(trials: Trials) -> str:
    """What the reader set aside, inferred or changed, if anything."""
    reasons = trials.set_aside["reason"].value_counts()
    lines = [f"Set aside: {count(len(trials.set_aside), 'row')}"] if len(reasons) else []
    lines += [f"  {n:,}: {reason}" for reason, n in reasons.items()]
    return "\n".join([*lines, *(f"Note: {note}" for note in _notes(trials))])


def inferred_facts(trials: Trials) -> list[str]:
    """The notes without their advice."""
    notes = (*trials.notes, *trials.column_notes.values())
    return [fact for note in notes if (fact := note.partition("\n")[0].strip())]


def check_text(trials: Trials, by: str | Iterable[str] = ()) -> str:
    """The account, every row set aside, and the table by subject."""
    parts = [account(trials)]
    if len(trials.set_aside):
        groups = trials.set_aside.groupby(["reason", "file"], sort=False)["row"]
        lines = [f"  {file}, {reason}: {_runs(rows)}" for (reason, file), rows in groups]
        parts.append("\n".join(["Rows set aside", *lines]))

    table = by_subject(trials, by)
    flagged = natural_order(table["subject"][table["flag"] != ""])
    unused = ["accuracy"] * (trials.correct is None) + ["omissions"] * (trials.deadline is None)
    time = "{:.3f}" if trials.unit == "s" else "{:.0f}"
    width = max(table["flag"].str.len().max(), len("flag"))
    formats = dict.fromkeys(QUANTILES, time.format)
    formats |= dict.fromkeys(["accuracy", "very_fast"], "{:.1%}".format)
    formats["flag"] = f"{{:<{width}}}".format
    shown = table.drop(columns=unused).rename(columns={"flag": "flag".ljust(width)})
    formats["flag".ljust(width)] = formats["flag"]
    text = shown.to_string(index=False, formatters=formats, na_rep="-")
    title = f"By subject (RT quantiles in {trials.unit}; very fast is under {very_fast(trials)})"
    parts.append("\n".join([title, *(line.rstrip() for line in text.splitlines())]))
    parts.append(f"Worth a look: {', '.join(flagged)}" if flagged else "No subject stands out.")
    return "\n\n".join(parts)


def very_fast(trials: Trials) -> str:
    """The time under which a response counts as very fast."""
    return f"{_very_fast_limit(trials) * 1000:g} ms"


def _notes(trials: Trials) -> list[str]:
    return [" ".join(note.split()) for note in (*trials.notes, *trials.column_notes.values())]


def _very_fast_limit(trials: Trials) -> float:
    """In seconds."""
    return max(VERY_FAST * trials.time_scale, LEAST_VERY_FAST)


def _per_trial(trials: Trials) -> pd.DataFrame:
    answered = trials.response >= 0
    scored = answered | (trials.nogo is not None)
    correct = trials.correct
    return pd.DataFrame(
        {
            "rt": np.round(trials.rt * trials.per_second, 6),
            "accuracy": np.nan if correct is None else np.where(scored, correct, np.nan),
            "very_fast": np.where(answered, trials.rt < _very_fast_limit(trials), np.nan),
            "omissions": trials.omitted,
            "response": np.where(scored, trials.response, np.nan),
        }
    )


def _flags(trials: Trials, table: pd.DataFrame, groups: Any, by: list[str]) -> list[str]:
    """What sets each row apart, from chance or from other subjects in the same condition."""

    def typical(values: pd.Series) -> Any:
        return values.groupby(level=by, dropna=False).transform("median") if by else values.median()

    chance = 1 / len(trials.accumulators)
    accuracy, n_scored = table["accuracy"], groups["accuracy"].count()
    error = np.sqrt(chance * (1 - chance) / n_scored)
    usual = typical(accuracy)
    below = accuracy < chance - 3 * error
    guessing = ~below & (accuracy < chance + np.maximum(2 * error, 0.05))
    guessing &= (usual > chance + 4 * error) | (trials.n_subjects == 1) & (n_scored >= 30)
    spread = np.maximum(1.48 * typical((accuracy - usual).abs()), error)
    omitted = table["omissions"] / table["n"]
    speed = table["rt_50"] / typical(table["rt_50"])
    one_key = (groups["response"].nunique() == 1) & (groups["response"].count() >= 20)
    signs = {
        "below chance": below,
        "at chance": guessing,
        "low accuracy": ~below & ~guessing & (accuracy < usual - np.maximum(3 * spread, 0.15)),
        "one response only": one_key & (not by and trials.kind in {"choice", "response"}),
        "many very fast": table["very_fast"] > 0.1,
        "many omissions": omitted > np.maximum(0.2, 2 * typical(omitted)),
        "fast": speed < 0.5,
        "slow": speed > 2,
        "few trials": table["n"] < 0.5 * typical(table["n"]),
    }
    names = np.array(list(signs))
    return [", ".join(names[row]) for row in np.column_stack(list(signs.values()))]


def _runs(rows: pd.Series) -> str:
    """Row numbers as `2-5, 9`."""
    numbers = rows.to_numpy()
    breaks = np.flatnonzero(np.diff(numbers) != 1)
    spans = zip(numbers[np.r_[0, breaks + 1]], numbers[np.r_[breaks, -1]], strict=True)
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def _number(value: float) -> float | None:
    return round(float(value), 9) if np.isfinite(value) else None
