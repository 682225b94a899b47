"""The accumulators: which there are, which one won each trial, and which should have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.arrays import Bools, Ints
from rtstan.errors import InputError, suggest
from rtstan.trials.labels import natural_order
from rtstan.trials.limits import MAX_ACCUMULATORS, STRAY_SHARE
from rtstan.trials.rows import Rows
from rtstan.trials.trials import Kind
from rtstan.trials.wording import count, option, some


@dataclass(frozen=True)
class Choices:
    kind: Kind
    accumulators: tuple[str, ...]
    response: Ints
    correct_response: Ints | None
    nogo: int | None = None


def find_accumulators(rows: Rows) -> tuple[str, ...]:
    """The accumulators' labels, judged from the rows in play."""
    found, nogo = rows.found, rows.request.nogo
    timed = found["rt"] > 0
    if rows.has("correct_response"):
        role, labels = "correct_response", _right_responses(rows)
    elif rows.has("response"):
        counts = found["response"][timed].value_counts().drop([nogo], errors="ignore")
        role, labels = "response", list(counts.index)
        if rows.has("correct"):
            labels = _two_responses(rows, counts)
        labels += [nogo] if nogo else []
    elif nogo:
        return natural_order(["go" if nogo != "go" else "response", nogo])
    else:
        return ("correct", "error") if rows.has("correct") else ("response",)
    name = rows.specs[role][0]
    if len(labels) < 2:
        raise InputError(
            f"{option(role, name)} has {count(len(labels), 'label')} ({some(labels)}), and a "
            f"choice needs two. For simple RT leave it out; for go/no-go give {option('nogo')}; "
            f"for accuracy only, give {option('correct')} alone."
        )
    if len(labels) > MAX_ACCUMULATORS:
        raise InputError(
            f"{option(role, name)} has {len(labels):,} labels ({some(labels)}), past the limit of "
            f"{MAX_ACCUMULATORS} accumulators. Is it the right column? For open-ended responses, "
            f"give {option('correct')} alone."
        )
    return natural_order(labels)


def encode(rows: Rows, accumulators: tuple[str, ...]) -> Choices:
    """Responses as indices, for rows that are all usable."""
    found = rows.found
    unanswered = found["unanswered"].to_numpy()
    nogo = None if rows.request.nogo is None else accumulators.index(rows.request.nogo)
    scored = found["correct"].to_numpy() == 1 if rows.has("correct") else None
    index = pd.Index(accumulators)

    right = None
    if rows.has("correct_response"):
        right = index.get_indexer(found["correct_response"])
        if nogo is not None:
            right[right < 0] = nogo
        elif (unknown := right < 0).any():
            right[unknown] = _right_when_unanswered(rows, right, unknown, len(accumulators))

    if rows.has("response"):
        chosen = index.get_indexer(found["response"])
    elif nogo is not None:
        chosen = np.full(len(rows), 1 - nogo)
    elif scored is None:
        return Choices("simple", accumulators, np.where(unanswered, -1, 0), None)
    elif right is None:
        response = np.where(unanswered, -1, np.where(scored, 0, 1))
        return Choices("accuracy", accumulators, response, np.zeros(len(rows), dtype=np.int64))
    else:
        chosen = np.where(scored, right, 1 - right)

    if right is None and scored is not None:
        given = chosen if nogo is None else np.where(unanswered, nogo, chosen)
        right = np.where(scored, given, 1 - given)
        if nogo is None and unanswered.any():
            right[unanswered] = _right_when_unanswered(rows, right, unanswered, 2)
    kind: Kind = "response" if right is None else "choice"
    return Choices(kind, accumulators, np.where(unanswered, -1, chosen), right, nogo)


def _right_responses(rows: Rows) -> list[str]:
    right, nogo = rows.found["correct_response"], rows.request.nogo
    labels = list(right.dropna().unique())
    if nogo and nogo not in labels:
        if not right.hasnans:
            raise InputError(
                f"nogo={nogo!r} is not a label of {rows.specs['correct_response'][0]!r}, which "
                f"is never blank either. {suggest(nogo, labels)}"
            )
        labels.append(nogo)
        rows.note(f"Trials with no right response were read as {nogo!r} trials.")
    if not rows.has("response") and not (len(labels) == 2 and (nogo or rows.has("correct"))):
        raise InputError(
            f"{option('correct_response')} needs {option('response')} too, to say what was "
            f"chosen. If only accuracy was logged, give {option('correct')} alone."
        )
    return labels


def _two_responses(rows: Rows, counts: pd.Series) -> list[str]:
    """The responses between which `correct` decides. Others must be rare, and never right."""
    wanted = 1 if rows.request.nogo else 2
    others = rows.found["response"].isin(counts.index[wanted:]) & (rows.found["rt"] > 0)
    scores = rows.found["correct"][others].dropna()
    if (scores == 1).any() or len(scores) > STRAY_SHARE * counts.sum():
        raise InputError(
            f"With responses {some(counts.index)}, {option('correct')} does not say which was "
            f"right after an error. Give {option('correct_response')}; or leave out "
            f"{option('response')} to model correct against error."
        )
    return list(counts.index[:wanted])


def _right_when_unanswered(rows: Rows, right: Ints, unknown: Bools, n_accumulators: int) -> Ints:
    """The right responses that were not logged on omissions, from a column that fixes them."""
    known = pd.Series(right[~unknown])
    design = rows.table.drop(columns=rows.read_from("rt", "response"))
    for name in design.nunique().sort_values(kind="stable").index:
        codes = pd.factorize(design[name])[0]
        if codes.max() >= len(known) / 10 or (codes < 0).any():
            continue
        by_value = known.groupby(codes[~unknown])
        inferred = by_value.first().reindex(codes[unknown])
        if (by_value.nunique() == 1).all() and not inferred.hasnans:
            rows.note(
                f"The right response on omissions was taken from {name!r}, which fixes it on "
                "every other trial."
            )
            return inferred.to_numpy(dtype=np.int64)
    rows.note(
        f"The right response on {count(unknown.sum(), 'omission')} is unknown, so each was "
        "assigned in turn.",
        "That changes nothing unless a formula uses both `match` and `accumulator` or `matches`, "
        "or a diffusion has a bias; "
        f"in that case give {option('correct_response')}, filled in on every trial.",
    )
    return (rows.found[unknown].groupby("subject").cumcount() % n_accumulators).to_numpy()
