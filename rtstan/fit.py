"""`Fit`: a fitted model, and the tables that users ask of it."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from rtstan import storage
from rtstan.checks import posterior as tables
from rtstan.errors import InputError
from rtstan.structure import Draws, Outcomes, Structure
from rtstan.trials import Trials

LEVEL = 0.9
PREDICTIVE_DRAWS = 300
PRIOR_DRAWS = 1000


class Specification(Protocol):
    """The part of a model that a fit uses."""

    def bind(self, trials: Trials, **learned: Any) -> Structure: ...

    def arguments(self) -> dict[str, Any]: ...


def thin(posterior: xr.Dataset, n: int | None = None) -> Draws:
    """All the draws, or `n` spread evenly over the chains; more than there are repeats some."""
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    picked = slice(None) if n is None else (np.arange(n) * total) // n
    return {
        str(name): variable.to_numpy().reshape(total, *variable.shape[2:])[picked]
        for name, variable in posterior.data_vars.items()
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A model fitted to trials.

    Attributes
    ----------
    posterior, sample_stats
        The draws, and the sampler's statistics, by chain and draw.
    run
        How the fit was made and whether it converged: what `run.json` holds.
    tables
        "diagnostics" of every quantity, "per_trial" probabilities, and any that the model adds.
    learned, stages
        For a model fitted in stages: the settings that the earlier ones gave, and their fits.
    """

    model: Specification
    trials: Trials
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    run: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    learned: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, "Fit"] = field(default_factory=dict)

    @cached_property
    def structure(self) -> Structure:
        return self.model.bind(self.trials, **self.learned)

    @property
    def converged(self) -> bool:
        return self.run["converged"]

    def verdict(self) -> str:
        """One or two sentences on convergence."""
        run = self.run
        if not self.converged:
            return (
                f"NOT CONVERGED: {'; '.join(run['problems'])}. Do not report these numbers: "
                "try more draws, a simpler model or narrower priors."
            )
        return (
            f"Converged: no divergences, population-level R-hat at most {run['max_r_hat']:.3f} "
            f"and bulk ESS at least {int(run['min_ess_bulk']):,}."
        )

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        size = f"{len(self.trials):,} trials from {self.trials.n_subjects:,} subject(s)"
        return "\n\n".join(
            [
                self.verdict(),
                f"{type(self.model).__name__} fitted to {size}, with seed {self.run['seed']}.",
                tables.headline(self.estimates(), self.summary()),
            ]
        )

    def draws(self, n: int | None = None) -> Draws:
        """The posterior's variables as arrays with one axis of draws: all, or `n` of them."""
        return thin(self.posterior, n)

    def summary(self, level: float = LEVEL) -> pd.DataFrame:
        """The population-level quantities on their link scales, with diagnostics.

        `prior_dominated` marks those that the data barely moved from their prior.
        """
        prior = self.structure.prior_draws(PRIOR_DRAWS, np.random.default_rng(0))
        return tables.summarise(self.posterior, prior, self.tables["diagnostics"], level)

    def estimates(self, level: float = LEVEL) -> pd.DataFrame:
        """The parameters on their natural scales, for the population and for each subject."""
        return tables.estimate(self.structure.natural(self.draws()), level)

    def contaminants(self) -> pd.DataFrame:
        """The fitted rows with their own columns, and each one's probability of being a contaminant."""
        table, added = self.trials.table, self.tables["per_trial"]
        return table.join(added, lsuffix="_data")

    def simulate(
        self, trials: Trials | None = None, draws: int = PREDICTIVE_DRAWS, seed: int | None = None
    ) -> Outcomes:
        """Posterior predictive replicates as arrays, in seconds. By default the fit's seed is used."""
        if draws < 1:
            raise InputError(f"draws must be 1 or more, not {draws}.")
        rng = np.random.default_rng([self.run["seed"] if seed is None else seed, 1])
        return self.structure.simulate(self.draws(draws), trials or self.trials, rng)

    def to_arviz(self) -> xr.DataTree:
        """The posterior, the sampler's statistics and the observed data, with named coordinates."""
        trials = self.trials
        observed = xr.Dataset(
            {"rt": ("row", trials.rt * trials.per_second), "response": ("row", trials.response)},
            {"row": np.arange(len(trials))},
            {"unit": trials.unit},
        )
        present = self.posterior.drop_dims([d for d, n in self.posterior.sizes.items() if not n])
        groups = {
            "posterior": present,
            "sample_stats": self.sample_stats,
            "observed_data": observed,
        }
        return xr.DataTree.from_dict(groups)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole fit to one netCDF file, which `rtstan.load` reads."""
        storage.write(self._contents(), path)

    def _contents(self) -> storage.Contents:
        trial_tables, trial_attributes = self.trials.to_tables()
        return storage.Contents(
            attributes={
                "model": type(self.model).__name__,
                "arguments": self.model.arguments(),
                "trials": trial_attributes,
                "run": self.run,
                "learned": self.learned,
            },
            datasets={"posterior": self.posterior, "sample_stats": self.sample_stats},
            tables={"trials": trial_tables, "tables": self.tables},
            stages={name: stage._contents() for name, stage in self.stages.items()},
        )
