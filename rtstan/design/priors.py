"""Prior distributions, their text form, and replacing them by name."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from types import MappingProxyType
from typing import ClassVar

from rtstan.errors import InputError, suggest

_MOST_LISTED = 40
# A level's brackets end an atom, unlike those of `periods=[4, 8]`. The level may hold brackets.
_LEVEL = re.compile(r"(?<![=,(])\[(?:[^\[\]]|\[[^\[\]]*\])*\](?=:|$)")


class Prior:
    """A distribution that prints as text which `parse_prior` reads back exactly."""

    family: ClassVar[str]

    @property
    def arguments(self) -> tuple[float, ...]:
        return tuple(vars(self).values())

    def __str__(self) -> str:
        return f"{self.family}({', '.join(repr(x).removesuffix('.0') for x in self.arguments)})"

    def _checked(self, name: str, value: object, positive: bool = True) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"The {name} of a {self.family} prior is a number, not {value!r}.")
        if positive and value <= 0:
            raise InputError(f"The {name} of a {self.family} prior is above 0, not {value}.")
        return float(value)


@dataclass(frozen=True)
class Normal(Prior):
    """For a coefficient, on its link scale."""

    family = "normal"
    mean: float
    sd: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", self._checked("mean", self.mean, positive=False))
        object.__setattr__(self, "sd", self._checked("sd", self.sd))


@dataclass(frozen=True)
class StudentT(Prior):
    """For a coefficient, on its link scale: like a normal, but a large value is not held back."""

    family = "student_t"
    df: float
    mean: float
    scale: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "df", self._checked("df", self.df))
        object.__setattr__(self, "mean", self._checked("mean", self.mean, positive=False))
        object.__setattr__(self, "scale", self._checked("scale", self.scale))


@dataclass(frozen=True)
class HalfNormal(Prior):
    """For a group-level sd: the positive half of a normal with mean 0 and this `sd`."""

    family = "half_normal"
    sd: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "sd", self._checked("sd", self.sd))


@dataclass(frozen=True)
class LKJ(Prior):
    """For a correlation matrix: uniform at `eta` = 1, and nearer the identity above that."""

    family = "lkj"
    eta: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "eta", self._checked("eta", self.eta))


@dataclass(frozen=True)
class FisherNormal(Prior):
    """For a correlation matrix. Between two effects, Fisher's z is normal with this `sd`.

    Among more, the correlations are those of the exponential of a symmetric matrix of such values.
    Unlike an LKJ prior, that leaves each about as free among many effects as among two.
    """

    family = "fisher_normal"
    sd: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "sd", self._checked("sd", self.sd))
        if self.sd > 1:  # a wider one is mostly at -1 and 1, where the matrix has no inverse
            raise InputError(f"The sd of a {self.family} prior is at most 1, not {self.sd:g}.")


@dataclass(frozen=True)
class Pooled(Prior):
    """For contaminants' shares that are learned from all the subjects together.

    The median subject's odds of each kind are log-normal: around `odds`, with this `sd` of the log.
    """

    family = "pooled"
    odds: float
    sd: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "odds", self._checked("odds", self.odds))
        object.__setattr__(self, "sd", self._checked("sd", self.sd))


@dataclass(frozen=True, init=False)
class Dirichlet(Prior):
    """For shares that sum to one, and that are learned for each subject apart."""

    family = "dirichlet"
    concentrations: tuple[float, ...]

    def __init__(self, *concentrations: float) -> None:
        if len(concentrations) < 2:
            raise InputError("A dirichlet prior has two or more numbers: Dirichlet(30, 1.5, 2).")
        checked = tuple(self._checked("concentration", x) for x in concentrations)
        object.__setattr__(self, "concentrations", checked)

    @property
    def arguments(self) -> tuple[float, ...]:
        return self.concentrations


_FAMILIES = {family.__name__.lower(): family for family in Prior.__subclasses__()}


def parse_prior(text: str) -> Prior:
    """Read text such as `normal(0, 0.5)`. Case, and `_` or `-` in the name, do not matter."""
    found = re.fullmatch(r"([\w -]+)\((.*)\)", text.strip())
    if found and (family := _FAMILIES.get(re.sub(r"[ _-]", "", found[1]).lower())):
        try:
            return family(*map(float, found[2].split(",")))
        except InputError:
            raise
        except (TypeError, ValueError):
            pass
    raise InputError(
        f"Cannot read the prior {text!r}. Write normal(mean, sd), student_t(df, mean, scale), "
        "half_normal(sd), fisher_normal(sd), lkj(eta), pooled(odds, sd) or dirichlet(a, b, ...), "
        "with numbers."
    )


def resolve_priors(
    defaults: dict[str, Prior],
    given: Mapping[str, Prior | str],
    alternatives: Mapping[str, Prior] = MappingProxyType({}),
) -> dict[str, Prior]:
    """The defaults, with those that `given` names replaced, each by a prior of the same family.

    A name with an example among the `alternatives` takes that family too.

    A key is an exact name, a term (all its columns) or a pattern with `*`. Exact beats term, term
    beats pattern, and a longer pattern beats a shorter, so the order of `given` never matters.
    """
    if not isinstance(given, Mapping):
        raise InputError("Give priors as a dict, such as {'rate: match': 'normal(1, 0.5)'}.")
    claims: dict[str, list[tuple[tuple[int, int], str, Prior]]] = {}
    for key, value in given.items():
        prior = parse_prior(value) if isinstance(value, str) else value
        if not isinstance(prior, Prior):
            raise InputError(
                f"The prior for {key!r} must be such as Normal(0, 0.5) or 'normal(0, 0.5)', "
                f"not {value!r}."
            )
        rank, names = _targets(str(key), defaults)
        for name in names:
            claims.setdefault(name, []).append((rank, key, prior))

    resolved = dict(defaults)
    examples = {name: [prior] for name, prior in defaults.items()}
    for name in alternatives.keys() & defaults.keys():
        examples[name].append(alternatives[name])
    for name, rivals in claims.items():
        rank, key, prior = max(rivals, key=lambda claim: claim[0])
        for other_rank, other_key, other in rivals:
            if other_rank == rank and other != prior:
                raise InputError(
                    f"Both {key!r} and {other_key!r} set the prior for {name!r}. Give it by name."
                )
        if _shape(prior) not in map(_shape, examples[name]):
            suited = [n for n in defaults if _shape(prior) in map(_shape, examples[n])]
            raise InputError(
                f"{key!r} gives {prior} to {name!r}, which takes a prior like "
                f"{' or '.join(map(str, examples[name]))}. "
                + (f"{prior} would suit {_listed(suited)}." if suited else "")
            )
        resolved[name] = prior
    return resolved


def _shape(prior: Prior) -> tuple[str, int]:
    return prior.family, len(prior.arguments)


def _targets(key: str, names: Collection[str]) -> tuple[tuple[int, int], list[str]]:
    """How specific a key is, and the names that it covers."""
    if key in names:
        return (3, 0), [key]
    tight = _tight(key)
    if found := [name for name in names if _tight(name) == tight]:
        return (3, 0), found
    if found := [name for name in names if tight in _terms(_tight(name))]:
        return (2, len(tight)), found
    if found := [name for name in names if _fits(tight, _tight(name))]:
        return (1, len(tight.replace("*", ""))), found
    near = suggest(key, names)
    raise InputError(
        f"No prior is named {key!r}. {near + ' ' if near.endswith('?') else ''}"
        f"The names are {_listed(list(names))}."
    )


def _tight(text: str) -> str:
    return "".join(text.split())


def _terms(name: str) -> tuple[str, str]:
    """A name without its levels; and also without the `[match]` or `[mismatch]` of an sd."""
    term = _LEVEL.sub("", name)
    side = re.match(r".*?\[(mis)?match\](?=:)", name) if name.startswith("sd(") else None
    return (side[0] + _LEVEL.sub("", name[side.end() :]) if side else term), term


def _fits(pattern: str, name: str) -> bool:
    """Whether a name fits a pattern in which only `*` is special."""
    first, *rest = pattern.split("*")
    if not rest or not name.startswith(first):
        return False
    position = len(first)
    for piece in rest[:-1]:
        if (position := name.find(piece, position)) < 0:
            return False
        position += len(piece)
    return name[position:].endswith(rest[-1])


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(map(repr, names[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")
