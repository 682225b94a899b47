"""A fit as ArviZ's groups."""

import math

import numpy as np
import xarray as xr

from rtstan.arrays import Floats
from rtstan.checks.loo import CHUNK
from rtstan.checks.replicates import MOST_VALUES
from rtstan.errors import InputError
from rtstan.structure import Draws, Structure


def as_tree(
    structure: Structure,
    posterior: xr.Dataset,
    sample_stats: xr.Dataset,
    draws: Draws,
    log_likelihood: bool,
    rng: np.random.Generator | None,
) -> xr.DataTree:
    """`draws` are the posterior's. Given a generator, each makes a replicate of the trials."""
    trials, size = structure.trials, (posterior.sizes["chain"], posterior.sizes["draw"])
    n_values = math.prod(size) * len(trials)
    if (log_likelihood or rng) and n_values > MOST_VALUES:
        raise InputError(
            f"{math.prod(size):,} draws of {len(trials):,} trials would take too much memory. "
            f"Keep fewer draws with thin=, at least {math.ceil(n_values / MOST_VALUES)} times as "
            "large. fit.loo() needs no such table."
        )
    rows = {"row": np.arange(len(trials))}

    def by_row(**arrays: np.ndarray) -> xr.Dataset:
        return xr.Dataset({name: ("row", x) for name, x in arrays.items()}, rows)

    def by_draw(**arrays: np.ndarray) -> xr.Dataset:
        variables = {n: (("chain", "draw", "row"), x.reshape(*size, -1)) for n, x in arrays.items()}
        return xr.Dataset(variables, {name: posterior[name] for name in ("chain", "draw")} | rows)

    observed = by_row(rt=trials.rt * trials.per_second, response=trials.response)
    groups = {
        "posterior": posterior.drop_dims([name for name, n in posterior.sizes.items() if not n]),
        "sample_stats": sample_stats,
        "observed_data": observed.assign_attrs(unit=trials.unit),
        "constant_data": by_row(subject_of_row=np.array(trials.subjects)[trials.subject]),
    }
    if log_likelihood:
        groups["log_likelihood"] = by_draw(rt=_pointwise(structure, draws, n_values))
    if rng:
        simulated = structure.simulate(draws, trials, rng)
        predicted = by_draw(rt=simulated.rt * trials.per_second, response=simulated.response)
        groups["posterior_predictive"] = predicted.assign_attrs(unit=trials.unit)
    return xr.DataTree.from_dict(groups)


def _pointwise(structure: Structure, draws: Draws, n_values: int) -> Floats:
    """In the chunks that LOO uses, which bound what Stan writes at a time."""
    trials = structure.trials
    chunks = np.array_split(np.arange(len(trials)), min(len(trials), math.ceil(n_values / CHUNK)))
    return np.hstack([structure.log_likelihood(draws, trials.take(rows)) for rows in chunks])
