"""The predictor values at which a parameter's estimates are reported."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.design.covariates import between_subjects, is_number
from rtstan.design.distinct import distinct
from rtstan.design.encoders import Harmonic
from rtstan.design.levels import level_codes, levels_of
from rtstan.design.predictor import LinearPredictor

MAX_DISCRETE = 12  # a number with more distinct values is reported at only a few of them
MAX_CYCLE = 64
MAX_COMBINATIONS = 100_000  # over all subjects


@dataclass(frozen=True)
class Where:
    """How a grid is to differ from the usual one.

    Attributes
    ----------
    at
        Values of covariates, each of which meets every combination of the other predictors. Where
        a covariate is between subjects, a subject keeps their own value.
    subjects
        Whether to have the subjects' rows as well as the population's.
    nested
        Columns. If one is a grouping factor within subjects, as `session` is in
        `(1 | subject:session)`, each subject has rows for each of their levels of it.
    """

    at: Mapping[str, Sequence[float]] = field(default_factory=dict)
    subjects: bool = True
    nested: tuple[str, ...] = ()


USUAL = Where()


def reporting_grid(parameter: LinearPredictor, subject: Ints, where: Where = USUAL) -> pd.DataFrame:
    """`subject` (-1 for the population) and the predictors. The argument is each trial's code."""
    frame, index = parameter.patterns.frame, parameter.patterns.index
    names, between = list(parameter.variables), between_subjects(parameter, subject)
    n_subjects = int(subject.max()) + 1
    continuous = [name for name in names if name in where.at or _is_continuous(parameter, name)]
    discrete = [name for name in names if name not in continuous]
    observed = frame[discrete].iloc[distinct((frame[name] for name in discrete), len(frame))[0]]

    parts = [_join(observed.assign(subject=-1), _points(parameter, continuous, where))]
    if where.subjects:
        # Past the limit, subjects are not given the combinations that only others met.
        own = between if len(observed) * n_subjects <= MAX_COMBINATIONS else [*between, *discrete]
        met = frame[list(dict.fromkeys(own))].iloc[index.ravel()]
        met = met.assign(subject=np.repeat(subject, index.shape[1]))
        subjects = _join(met.iloc[distinct((met[name] for name in met), len(met))[0]], observed)
        within = [name for name in continuous if name not in between]
        parts.append(_join(subjects, _points(parameter, within, where)))

    grid = pd.concat(parts, ignore_index=True)[["subject", *names]]
    # Values that never occurred together may lie outside an expression of several columns.
    for atom, encoder in parameter.encoders.items():
        grid = grid[encoder.covers(atom.values(within_range(parameter, grid, where)))]
    order = np.lexsort([_sortable(grid[name]) for name in reversed(grid.columns)])
    return grid.iloc[order].reset_index(drop=True)


def within_range(parameter: LinearPredictor, grid: pd.DataFrame, where: Where) -> pd.DataFrame:
    """The grid, with any rounded end of a covariate's range as that end itself."""
    frame = parameter.patterns.frame
    given = [name for name in where.at if name in parameter.variables]
    ends = {name: (float(frame[name].min()), float(frame[name].max())) for name in given}
    return grid.assign(**{name: grid[name].clip(*ends[name]) for name in given})


def _is_continuous(parameter: LinearPredictor, name: str) -> bool:
    return is_number(parameter, name) and parameter.patterns.frame[name].nunique() > MAX_DISCRETE


def _points(parameter: LinearPredictor, names: list[str], where: Where) -> pd.DataFrame:
    """The values that were given, by observed values of the other continuous predictors: 9 of one,
    5 by 5 of two, else each in turn."""
    count = 9 if sum(_is_continuous(parameter, name) for name in names) == 1 else 5
    values = {name: _values(parameter, name, count) for name in names if name not in where.at}
    points = pd.DataFrame(index=[0])
    if len(values) <= 2:
        for each in values.values():
            points = _join(points, each.to_frame())
    else:
        middle = {name: each.iloc[len(each) // 2] for name, each in values.items()}
        points = pd.concat(pd.DataFrame(middle | {n: values[n]}) for n in values).drop_duplicates()
    for name in (name for name in names if name in where.at):
        points = _join(points, pd.DataFrame({name: np.unique(np.array(where.at[name], float))}))
    return points


def _values(parameter: LinearPredictor, name: str, count: int) -> pd.Series:
    frame = parameter.patterns.frame
    values = frame[name].drop_duplicates().sort_values()
    users = [e for atom, e in parameter.encoders.items() if name in atom.variables]
    cyclic = [e for e in users if isinstance(e, Harmonic) and e.atom.expression is None]
    if len(cyclic) == len(users):
        cycle = _cycle([period for encoder in cyclic for period in encoder.periods])
        values, count = values[values < values.iloc[0] + cycle], MAX_CYCLE
    picked = values.iloc[np.linspace(0, len(values) - 1, count).round().astype(int)]
    for encoder in users:
        if encoder.kind == "factor" and encoder.atom.variables == (name,):
            # A factor made from this number, such as I(trial > 20), shows each of its levels.
            levels = encoder.atom.values(frame)
            unseen = ~levels.isin(levels[picked.index])
            picked = pd.concat([picked, frame[name][unseen].groupby(levels[unseen]).head(1)])
    return picked.drop_duplicates().sort_values().reset_index(drop=True)


def _cycle(periods: list[float]) -> float:
    """The length after which all the periods repeat if that is short, or else the longest."""
    if all(period.is_integer() for period in periods):
        common = math.lcm(*map(int, periods))
        if common <= MAX_CYCLE:
            return common
    return max(periods)


def _join(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Every pair of rows that agree on the columns that the tables share."""
    if right.columns.empty:
        return left
    shared = [name for name in left if name in right]
    return left.merge(right, on=shared) if shared else left.merge(right, how="cross")


def _sortable(values: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=float)
    return level_codes(values, levels_of(values))
