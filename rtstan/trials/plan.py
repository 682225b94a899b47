"""`Plan`: the design of an experiment that has not been run, and so has no outcomes."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from rtstan.errors import InputError, suggest, whole_number
from rtstan.trials.labels import label, natural_order
from rtstan.trials.reader import read_trials
from rtstan.trials.request import Request
from rtstan.trials.trials import PER_SECOND, Kind, Trials, Unit
from rtstan.trials.wording import count, some

RIGHT = "correct_response"
RESERVED = ("subject", "trial", "rt", "response", RIGHT, "match", "accumulator")
MOST_RESPONSES = 100
Factors = Mapping[str, Iterable[Any]]


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan:
    """Who meets which conditions. Make one with `plan`, whose arguments it holds."""

    subjects: int
    trials: int
    within: dict[str, list[Any]]
    between: dict[str, list[Any]]
    responses: tuple[str, ...]
    correct: bool
    deadline: float | None
    nogo: str | None
    unit: str

    def __post_init__(self) -> None:
        for name, cells in {"subjects": self.between, "trials": self._crossed()}.items():
            n = whole_number(name, getattr(self, name), 1)
            if n < (needed := math.prod(map(len, cells.values()))):
                raise InputError(
                    f"{name}={n} is too few to fill the {needed:,} combinations of "
                    f"{' and '.join(cells)}. Plan at least that many."
                )

    def __repr__(self) -> str:
        size = f"{count(self.subjects, 'subject')} with {count(self.trials, 'trial')} each"
        lines = [f"A plan for {size}, with times in {self.unit}"]
        for where, factors in {"Within": self.within, "Between": self.between}.items():
            lines += [f"{where} subjects: {name} ({some(x)})" for name, x in factors.items()]
        right = ", each right equally often" * self.correct
        lines.append(f"Responses: {some(self.responses)}{right}")
        lines += [f"Deadline: {self.deadline:g} {self.unit}"] if self.deadline else []
        return "\n".join(lines + [f"No-go: {self.nogo}"] * bool(self.nogo))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each planned trial: `subject`, `trial`, the factors and any right response."""
        subject, trial = np.divmod(np.arange(self.subjects * self.trials), self.trials)
        numbers = pd.DataFrame({"subject": subject + 1, "trial": trial + 1})
        # Each subject of a group goes on where the last stopped, so that the group is balanced.
        n_groups = math.prod(map(len, self.between.values()))
        turn = subject // n_groups * self.trials + trial
        parts = [numbers, _in_turn(self.between, subject), _in_turn(self._crossed(), turn)]
        return pd.concat(parts, axis=1)

    def as_trials(self) -> Trials:
        """The planned trials, as the reader would give them, with every outcome missing."""
        table, is_choice = self.table, len(self.responses) > 1
        outcomes = {"rt": np.nan} | ({"response": None} if is_choice else {})
        roles = [*outcomes, *[RIGHT] * self.correct]
        arguments = {role: role for role in ["subject", "trial", *roles]}
        kind: Kind = "choice" if self.correct else "response" if is_choice else "simple"
        deadline = self.deadline and round(self.deadline / PER_SECOND[self.unit], 6)
        return Trials(
            table=table.assign(**outcomes),
            subject=table["subject"].to_numpy() - 1,
            subjects=tuple(str(j + 1) for j in range(self.subjects)),
            rt=np.full(len(table), np.nan),
            accumulators=self.responses,
            response=np.full(len(table), -1),
            correct_response=pd.Index(self.responses).get_indexer(pd.Index(table[RIGHT]))
            if self.correct
            else None,
            kind=kind,
            trial=table["trial"].to_numpy(),
            unit=cast(Unit, self.unit),
            deadline=np.full(len(table), deadline) if deadline else None,
            nogo=None if self.nogo is None else self.responses.index(self.nogo),
            arguments=_request(self.unit, self.deadline, self.nogo).given | arguments,
            sources={role: [role] for role in roles},
            declared_columns=tuple(arguments),
        )

    def _crossed(self) -> dict[str, list[Any]]:
        return ({RIGHT: list(self.responses)} if self.correct else {}) | self.within


def plan(
    subjects: int,
    trials: int,
    *,
    within: Factors | None = None,
    between: Factors | None = None,
    responses: int | Sequence[Any] = 2,
    correct: bool = True,
    deadline: float | None = None,
    nogo: str | None = None,
    unit: str = "s",
) -> Plan:
    """A balanced design, for `model.simulate` and `power`.

    Parameters
    ----------
    subjects, trials
        How many subjects there are in all, and how many trials each has in all.
    within, between
        Each predictor's levels or values, by name. Trials go through every combination of those
        `within` subjects in turn, and subjects through every combination of those `between`.
    responses
        Their number, or their labels. One is a simple RT task.
    correct
        Whether one response is right on each trial. Each then is equally often in each condition.
    deadline, nogo, unit
        As in `read_trials`. The unit is that of the simulated RTs, and of any time that is given.
    """
    request = _request(unit, deadline, nogo)
    if request.has_deadline and request.deadline is None:
        raise InputError(f"A plan's deadline is a time in {unit}, not {deadline!r}.")
    labels = _responses(responses)
    if request.nogo is not None and (request.nogo not in labels or len(labels) == 1):
        raise InputError(
            f"nogo={nogo!r} must be one of two or more responses, as in responses=['go', 'nogo']. "
            f"{suggest(request.nogo, labels)}"
        )
    within, between = _factors("within", within), _factors("between", between)
    for name in within.keys() & between.keys():
        raise InputError(f"{name!r} is both within and between subjects. Leave it out of one.")
    return Plan(
        subjects=subjects,
        trials=trials,
        within=within,
        between=between,
        responses=labels,
        correct=bool(correct) and len(labels) > 1,
        deadline=request.deadline,
        nogo=request.nogo,
        unit=str(request.unit),
    )


def _request(unit: str, deadline: float | None, nogo: str | None) -> Request:
    """The arguments that would read such trials, checked by the reader's rules."""
    given = {"subject": "subject", "unit": str(unit), "deadline": deadline, "nogo": nogo}
    return Request.of(**(read_trials.__kwdefaults__ or {}) | given | {"truncated": False})


def _responses(given: Any) -> tuple[str, ...]:
    if isinstance(given, Iterable):
        labels = [label(value) for value in _levels("responses", given, 1)]
    else:
        n = min(whole_number("responses", given, 1), MOST_RESPONSES + 1)
        labels = [str(k + 1) for k in range(n)] if n > 1 else ["response"]
    if len(labels) > MOST_RESPONSES:
        raise InputError(f"A plan has at most {MOST_RESPONSES} responses.")
    return natural_order(labels)


def _factors(where: str, given: Any) -> dict[str, list[Any]]:
    factors = {} if given is None else given
    if not isinstance(factors, Mapping) or not all(isinstance(name, str) for name in factors):
        raise InputError(
            f"Give {where} as a dict of levels by name, such as "
            "{'emphasis': ['speed', 'accuracy']}."
        )
    for name in factors.keys() & RESERVED:
        raise InputError(f"A plan has its own {name!r}. Give that predictor another name.")
    return {name: _levels(name, levels, 2) for name, levels in factors.items()}


def _levels(name: str, given: Any, least: int) -> list[Any]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | set | Mapping)
    levels = list(given) if is_list else []
    usable = {label(x) for x in levels if pd.api.types.is_scalar(x) and not pd.isna(x)} - {""}
    if len(usable) < max(len(levels), least):
        raise InputError(
            f"{name} needs a list of {least} or more different labels or numbers, not "
            f"{str(given)[:60]}."
        )
    return levels


def _in_turn(factors: dict[str, list[Any]], turn: np.ndarray) -> pd.DataFrame:
    """For each turn, the next combination of the factors' levels. The last factor is fastest."""
    cells = pd.DataFrame(itertools.product(*factors.values()), columns=list(factors))
    return cells.iloc[turn % len(cells)].reset_index(drop=True)
