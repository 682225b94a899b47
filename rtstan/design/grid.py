"""The predictor values at which a parameter's estimates are reported."""

import math

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.design.distinct import distinct, is_constant_within
from rtstan.design.encoders import Harmonic
from rtstan.design.levels import level_codes, levels_of
from rtstan.design.predictor import LinearPredictor

MAX_DISCRETE = 12  # a number with more distinct values is reported at only a few of them
MAX_CYCLE = 64
MAX_COMBINATIONS = 100_000  # over all subjects


def reporting_grid(parameter: LinearPredictor, subject: Ints) -> pd.DataFrame:
    """`subject` (-1 for the population) and the predictors. The argument is each trial's code."""
    frame, index = parameter.patterns.frame, parameter.patterns.index
    names = list(parameter.variables)
    n_subjects = int(subject.max()) + 1
    continuous = [name for name in names if _is_continuous(parameter, name)]
    discrete = [name for name in names if name not in continuous]
    between = [
        name
        for name in names
        if n_subjects > 1 and is_constant_within(pd.factorize(frame[name])[0][index], subject)
    ]
    observed = frame[discrete].iloc[distinct((frame[name] for name in discrete), len(frame))[0]]

    # Past the limit, subjects are not given the combinations that only others met.
    own = between if len(observed) * n_subjects <= MAX_COMBINATIONS else [*between, *discrete]
    met = frame[list(dict.fromkeys(own))].iloc[index.ravel()]
    met = met.assign(subject=np.repeat(subject, index.shape[1]))
    subjects = _join(met.iloc[distinct((met[name] for name in met), len(met))[0]], observed)
    subjects = _join(subjects, _points(parameter, [n for n in continuous if n not in between]))
    population = _join(observed.assign(subject=-1), _points(parameter, continuous))

    grid = pd.concat([population, subjects], ignore_index=True)[["subject", *names]]
    # Values that never occurred together may lie outside an expression of several columns.
    for atom, encoder in parameter.encoders.items():
        grid = grid[encoder.covers(atom.values(grid))]
    order = np.lexsort([_sortable(grid[name]) for name in reversed(grid.columns)])
    return grid.iloc[order].reset_index(drop=True)


def _is_continuous(parameter: LinearPredictor, name: str) -> bool:
    values = parameter.patterns.frame[name]
    is_factor = any(
        encoder.kind == "factor" and atom.expression is None and atom.variables == (name,)
        for atom, encoder in parameter.encoders.items()
    )
    numeric = pd.api.types.is_numeric_dtype(values)
    return numeric and not is_factor and values.nunique() > MAX_DISCRETE


def _points(parameter: LinearPredictor, names: list[str]) -> pd.DataFrame:
    """Observed values of continuous predictors: 9 of one, 5 by 5 of two, else each in turn."""
    values = {name: _values(parameter, name, 9 if len(names) == 1 else 5) for name in names}
    points = pd.DataFrame(index=[0])
    if len(names) <= 2:
        for name in names:
            points = _join(points, values[name].to_frame())
        return points
    middle = {name: values[name].iloc[len(values[name]) // 2] for name in names}
    return pd.concat(pd.DataFrame(middle | {n: values[n]}) for n in names).drop_duplicates()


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
