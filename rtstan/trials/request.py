"""The arguments of `read_trials`, checked and brought to one form."""

import codecs
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rtstan.errors import InputError
from rtstan.trials.labels import label, plain_spaces
from rtstan.trials.wording import option

OBSERVED = "observed"  # a deadline or bound that is each subject's most extreme response
Bound = float | str  # of trimming: a time, OBSERVED or a column
OPEN = (0.0, math.inf)
SIDES = ("lower_bound", "upper_bound")  # the roles of bounds that are columns

_ONE_COLUMN = ("rt", "response", "correct_response", "correct", "trial", "keep")
_UNITS = {"s": "s", "sec": "s", "seconds": "s", "ms": "ms", "msec": "ms", "milliseconds": "ms"}


@dataclass(frozen=True)
class Request:
    """What the user asked for. Times are still in the data's unit."""

    columns: dict[str, list[str]]  # each declared role's column names or expressions
    unit: str | None
    drop_unusable: bool
    case_sensitive: bool
    deadline: float | None  # a deadline that is a column is in `columns`
    no_response: list[str]
    nogo: str | None
    truncated: tuple[Bound, Bound] | None
    encoding: str | None
    decimal: str | None
    names: list[str]
    given: dict[str, Any]

    @classmethod
    def of(cls, **given: Any) -> Self:
        given = {name: _plain(value) for name, value in given.items()}
        columns = {role: [given[role]] for role in _ONE_COLUMN if given[role] is not None}
        several = {role: _listed(given[role]) for role in ("subject", "session")}
        columns |= {role: specs for role, specs in several.items() if specs}
        deadline = _deadline(given["deadline"])
        if deadline is None and given["deadline"] not in (None, OBSERVED):
            columns["deadline"] = [given["deadline"]]
        for role, specs in (columns | {"rt": [given["rt"]]}).items():
            if not all(isinstance(spec, str) and spec.strip() for spec in specs):
                raise InputError(
                    f"{option(role)} takes a column's name or an expression, as text, "
                    f"not {str(given[role])[:60]!r}."
                )
        if given["unit"] is not None and str(given["unit"]).casefold() not in _UNITS:
            raise InputError(f"{option('unit')} is 's' or 'ms', not {given['unit']!r}.")
        if given["decimal"] not in (None, ".", ","):
            raise InputError(f"{option('decimal')} is '.' or ',', not {given['decimal']!r}.")
        if given["subject"] == []:
            raise InputError(f"{option('subject')} needs a column, or None for one person.")
        truncated = _bounds(given["truncated"])
        if truncated and given["truncated"] != OBSERVED:
            given["truncated"] = [truncated[0], None if truncated[1] == math.inf else truncated[1]]
        for role, bound in zip(SIDES, truncated or OPEN, strict=True):
            if isinstance(bound, str) and bound != OBSERVED:
                columns[role] = [bound]
        request = cls(
            columns=columns,
            unit=_UNITS.get(str(given["unit"]).casefold()),
            drop_unusable=bool(given["drop_unusable"]),
            case_sensitive=bool(given["case_sensitive"]),
            deadline=deadline,
            no_response=[label(code).strip() for code in _listed(given["no_response"])],
            nogo=None if given["nogo"] is None else label(given["nogo"]).strip(),
            truncated=truncated,
            encoding=_encoding(given["encoding"]),
            decimal=given["decimal"],
            names=_names(given["names"]),
            given=given,
        )
        request._check_together()
        return request

    @property
    def has_deadline(self) -> bool:
        return self.given["deadline"] is not None

    @cached_property
    def words(self) -> set[str]:
        """Everything in the arguments that may be a column's name: how a header is recognised."""
        return _words([spec for specs in self.columns.values() for spec in specs])

    @cached_property
    def rt_words(self) -> set[str]:
        return _words(self.columns["rt"])

    def _check_together(self) -> None:
        if self.nogo is not None and not (self.nogo and self.has_deadline):
            raise InputError(
                f"{option('nogo')} needs a label, such as 'nogo', and {option('deadline')}: "
                "how long a response could be made before the trial counted as withheld."
            )
        if self.nogo and self.truncated and self.truncated[1] != math.inf:
            raise InputError(
                "Go/no-go data cannot have an upper truncation bound, which would remove every "
                "withheld response. Leave that side of `truncated` open."
            )
        roles = [role for role in _ONE_COLUMN[:4] if role in self.columns]
        for i, role in enumerate(roles):
            for other in roles[:i]:
                if self.columns[role] == self.columns[other]:
                    raise InputError(
                        f"{option(other)} and {option(role)} are both {self.given[role]!r}: "
                        "each needs its own column."
                    )


def times_of(truncated: tuple[Bound, Bound] | None) -> tuple[float, float]:
    """The bounds that are the same for all trials. Any other side counts as open."""
    lower, upper = (
        if_open if isinstance(bound, str) else bound
        for bound, if_open in zip(truncated or OPEN, OPEN, strict=True)
    )
    return lower, upper


def _words(specs: list[str]) -> set[str]:
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", " ", " ".join(specs))
    tokens = re.findall(r"`[^`]*`|(?<![\w.])[^\W\d][\w.]*", unquoted)
    return {plain_spaces(word.strip("` ")).casefold() for word in specs + tokens} - {
        "true",
        "false",
    }


def _encoding(name: Any) -> str | None:
    try:
        return None if name is None else codecs.lookup(name).name
    except (LookupError, TypeError):
        raise InputError(
            f"{option('encoding')} is a name such as 'shift_jis' or 'cp1251', not {name!r}."
        ) from None


def _names(value: Any) -> list[str]:
    """From a list, or from one text with commas between the names."""
    listed = value.split(",") if isinstance(value, str) else _listed(value)
    names = [plain_spaces(str(name)) for name in listed]
    if len(set(names)) < len(names) or not all(names):
        raise InputError(
            f"{option('names')} needs a different name for each column, not {value!r}."
        )
    return names


def _plain(value: Any) -> Any:
    """The value in types that JSON can hold."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _deadline(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    if isinstance(value, bool) or not 0 < number < math.inf:
        raise InputError(
            f"{option('deadline')} is a positive time, a column or {OBSERVED!r}, not {value!r}."
        )
    return number


def _bounds(value: Any) -> tuple[Bound, Bound] | None:
    if value is None or value is False:
        return None
    try:
        lower, upper = map(_bound, [value] * 2 if value == OBSERVED else _listed(value), OPEN)
        low, high = times_of((lower, upper))
        if len(_listed(value)) <= 2 and 0 <= low < high and (lower != upper or lower == OBSERVED):
            return None if (lower, upper) == OPEN else (lower, upper)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{option('truncated')} is {OBSERVED!r}, False, or (lower, upper) with 0 <= lower < upper, "
        f"not {value!r}. A side is a time in the data's unit, a column, {OBSERVED!r}, or None if "
        "it is open."
    )


def _bound(value: Any, if_open: float) -> Bound:
    try:
        return if_open if value is None else float(value)
    except ValueError:
        return value.strip() or if_open
