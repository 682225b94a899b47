"""Group-level effects: their names, their sds, and the columns that each one moves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rtstan.arrays import Floats
from rtstan.design.columns import MATCH_PART, Column
from rtstan.design.exchangeable import level_correlation
from rtstan.design.formula import term_name
from rtstan.design.predictor import Varying


@dataclass(frozen=True)
class Effect:
    """A zero-mean effect, which adds `loadings` times itself to some columns' coefficients."""

    name: str
    parameter: str
    group: str
    column: Column
    loadings: dict[Column, float]
    correlated: bool
    side: str  # "[match]", "[mismatch]" or ""

    @property
    def sd_name(self) -> str:
        """The coefficients of a basis share one sd."""
        shared = f"{self.parameter}: {term_name(self.column.term)}"
        return f"sd({self.group}) {shared if self.column.has_basis else self.name}"


def group_effects(group: str, varying: Mapping[str, Varying]) -> list[Effect]:
    """The effects of one grouping factor on every parameter, the correlated ones first."""
    effects = []
    for parameter, terms in varying.items():
        pairs = _match_pairs(terms.correlated) if group == "subject" else {}
        for column in terms.columns:
            if column in pairs:
                # A column's coefficient is the mean of the two, and its interaction's their gap.
                sides = {
                    "[match]": {column: 0.5, pairs[column]: 1.0},
                    "[mismatch]": {column: 0.5, pairs[column]: -1.0},
                }
            else:
                sides = {} if column in pairs.values() else {"": {column: 1.0}}
            for side, loadings in sides.items():
                name = f"{parameter}{side}: {column.name}"
                correlated = column in terms.correlated
                effects.append(Effect(name, parameter, group, column, loadings, correlated, side))
    return sorted(effects, key=lambda effect: not effect.correlated)


def effect_correlation(effects: Sequence[Effect]) -> Floats:
    """The prior correlations that make the effects of a factor's levels exchangeable."""
    owners = [(effect.parameter, effect.side) for effect in effects]
    return level_correlation([effect.column for effect in effects], owners)


def sd_table(
    effects: Iterable[Effect], scales: Mapping[str, Mapping[Column, float]]
) -> pd.DataFrame:
    """A row for each sd that the effects use."""
    sharing: dict[str, list[Effect]] = {}
    for effect in effects:
        sharing.setdefault(effect.sd_name, []).append(effect)
    rows = []
    for name, users in sharing.items():
        first = users[0]
        scale = sum(scales[first.parameter][user.column] for user in users) / len(users)
        rows.append((name, first.group, first.parameter, scale, first.column.is_intercept))
    table = pd.DataFrame(rows, columns=["name", "group", "parameter", "scale", "intercept"])
    return table.astype({"scale": float, "intercept": bool})


def effect_table(
    effects: Sequence[Effect], sds: pd.DataFrame, slots: Sequence[int] | None = None
) -> pd.DataFrame:
    """A row for each effect. `slots` marks the copies of a nested factor's, and is -1 elsewhere.

    Effects of one `kind` are the same but for their `cell`, or their level within it.
    """
    position = {name: k for k, name in enumerate(sds["name"])}
    rows = [
        (
            effect.name if slot < 0 else f"{effect.name} ({effect.group} {slot + 1})",
            effect.parameter,
            position[effect.sd_name],
            effect.group,
            slot,
            (effect.parameter, effect.side, effect.column.atoms),
            effect.column.cell,
        )
        for effect, slot in zip(effects, slots or [-1] * len(effects), strict=True)
    ]
    table = pd.DataFrame(rows, columns=["name", "parameter", "sd", "group", "slot", "kind", "cell"])
    return table.astype({"sd": "int64", "slot": "int64"})


def _match_pairs(columns: Sequence[Column]) -> dict[Column, Column]:
    """Each column whose interaction with `match` is also there, and that interaction."""
    crossed = {c.parts - {MATCH_PART}: c for c in columns if MATCH_PART in c.parts}
    return {column: crossed[column.parts] for column in columns if column.parts in crossed}
