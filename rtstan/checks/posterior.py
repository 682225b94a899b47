"""Tables of the posterior itself."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from rtstan.arrays import Floats
from rtstan.errors import InputError
from rtstan.structure import Draws, Quantities, Structure

# The data have barely moved an estimate that keeps this much of its prior's sd, and whose mean is
# within this many prior sds of the prior's.
KEPT_SPREAD = 0.8
SMALL_SHIFT = 0.5


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level is a probability between 0 and 1, such as 0.9, not {level!r}.")


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def rounded_up(r_hat: float) -> str:
    """To three decimals, so that "at most" stays true and 1.0104 does not look like 1.01."""
    return f"{np.ceil(round(r_hat * 1000, 6)) / 1000:.3f}"


def decimals(lower: float, upper: float) -> int:
    """Enough to show two digits of the interval's width, and three of its ends up to 0.001."""
    if not math.isfinite(upper - lower) or (lower % 1 == upper % 1 == 0 and upper != 1):
        return 0 if math.isfinite(upper - lower) else 3
    size = max(abs(lower), abs(upper))
    for_width = 1 - math.floor(math.log10(upper - lower or size))
    return int(np.clip(max(for_width, min(3, 2 - math.floor(math.log10(size)))), 0, 12))


def interval(values: Floats, level: float) -> tuple[Floats, Floats]:
    """The central interval over the first axis, which holds draws."""
    check_level(level)
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return lower, upper


def side_by_side(theirs: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours. One of theirs with a name of ours gets the suffix `_data`."""
    renamed = theirs.rename(columns={name: f"{name}_data" for name in ours})
    return pd.concat([part.reset_index(drop=True) for part in (renamed, ours)], axis=1)


def estimate(quantities: Quantities, level: float) -> pd.DataFrame:
    lower, upper = interval(quantities.values, level)
    rows, mean = quantities.rows, quantities.values.mean(axis=0)
    numbers = pd.DataFrame({"mean": mean, "lower": lower, "upper": upper, "level": level})
    return side_by_side(rows.drop(columns="unit"), numbers.assign(unit=rows["unit"]))


def with_fixed(estimates: pd.DataFrame, structure: Structure) -> pd.DataFrame:
    """The estimates, then a row with no interval for each fixed parameter, if there are any."""
    if not structure.fixed:
        return estimates
    rows = [
        {"parameter": name, "mean": value, "unit": structure.units[name], "fixed": True}
        for name, value in structure.fixed.items()
    ]
    estimated = side_by_side(estimates, pd.DataFrame({"fixed": [False] * len(estimates)}))
    return pd.concat([estimated, pd.DataFrame(rows)], ignore_index=True)


def without_fixed(estimates: pd.DataFrame, structure: Structure) -> pd.DataFrame:
    """Undo `with_fixed`. Where nothing is fixed, a column `fixed` is one of the user's."""
    if not structure.fixed:
        return estimates
    return estimates[~estimates["fixed"]].drop(columns="fixed")


def check_estimated(structure: Structure, names: Iterable[object]) -> None:
    for name in names:
        if isinstance(name, str) and name in structure.fixed:
            raise InputError(
                f"{name} was fixed at {structure.fixed[name]:g} {structure.units[name]}, so it has "
                "no estimates. To estimate it, fit a model that gives it a formula."
            )


def population_names(posterior: xr.Dataset, diagnostics: pd.DataFrame) -> dict[str, list[str]]:
    """Each population-level variable's quantities: the labels of its one dimension, or its name."""
    variables = diagnostics.loc[diagnostics["level"] == "population", "variable"].unique()
    return {
        name: posterior[dims[0]].to_numpy().tolist()
        if (dims := posterior[name].dims[2:])
        else [name]
        for name in variables
    }


def population_values(draws: Draws, names: dict[str, list[str]]) -> Floats:
    """Draws by population-level quantities."""
    return np.hstack([draws[name].reshape(-1, len(labels)) for name, labels in names.items()])


def summarise(
    posterior: xr.Dataset, prior: Draws, diagnostics: pd.DataFrame, level: float
) -> pd.DataFrame:
    names = population_names(posterior, diagnostics)
    values = population_values({name: posterior[name].to_numpy() for name in names}, names)
    before = population_values(prior, names)
    lower, upper = interval(values, level)
    mean, sd, prior_sd = values.mean(axis=0), values.std(axis=0, ddof=1), before.std(axis=0)
    unmoved = np.abs(mean - before.mean(axis=0)) < SMALL_SHIFT * prior_sd
    population = diagnostics[diagnostics["level"] == "population"]
    return pd.DataFrame(
        {
            "name": [name for labels in names.values() for name in labels],
            "mean": mean,
            "sd": sd,
            "lower": lower,
            "upper": upper,
            "level": level,
            "r_hat": population["r_hat"].to_numpy(),
            "ess_bulk": population["ess_bulk"].to_numpy(),
            "sd_over_prior_sd": sd / prior_sd,
            "prior_dominated": unmoved & (sd > KEPT_SPREAD * prior_sd),
        }
    )
