"""Checking a fit of format 1, which has no checksum, against what it records of itself."""

import numpy as np
import xarray as xr

from rtstan.engine.convergence import diagnose
from rtstan.storage import Contents

_NEVER_ZERO = ("lp", "energy", "step_size", "n_steps")  # of the sampler's statistics


def is_consistent(contents: Contents) -> bool:
    """Whether the draws still give the diagnostics that were stored beside them, in every stage."""
    return _draws_are_whole(contents) and all(map(is_consistent, contents.stages.values()))


def _draws_are_whole(contents: Contents) -> bool:
    posterior, statistics = contents.datasets["posterior"], contents.datasets["sample_stats"]
    if not contents.attributes["run"].get("attempts"):  # a variational fit has no chains
        return True
    stored, found = contents.tables["tables"]["diagnostics"]["r_hat"], diagnose(posterior)["r_hat"]
    return (
        len(stored) == len(found)
        and np.allclose(stored, found, rtol=1e-9, atol=0, equal_nan=True)
        and _are_possible(statistics, contents.attributes["run"]["divergences"])
        and _is_numbered(posterior)
        and _is_numbered(statistics)
    )


def _are_possible(statistics: xr.Dataset, divergences: int) -> bool:
    """Whether NUTS could have given these statistics."""
    # Short of a divergence, a transition's acceptance rate underflows only very rarely.
    never_accepted = (statistics["acceptance_rate"] == 0) & ~statistics["diverging"]
    return bool(
        all(statistics[name].all() for name in _NEVER_ZERO)
        and (statistics["n_steps"] < 2 ** (statistics["tree_depth"] + 1)).all()
        and statistics["diverging"].sum() == divergences
        and never_accepted.sum() < 16 + divergences
    )


def _is_numbered(draws: xr.Dataset) -> bool:
    return all(np.array_equal(draws[n], np.arange(draws.sizes[n])) for n in ("chain", "draw"))
