"""The rule that says whether a fit has converged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

GROUP_DIMENSIONS = {"subject", "item"}
# The largest R-hat and the smallest bulk ESS that pass, for each level.
LIMITS = {"population": (1.01, 400), "subject": (1.05, 100)}


def diagnose(posterior: xr.Dataset) -> pd.DataFrame:
    """R-hat and bulk ESS of every quantity, in order, with its `variable` and `level`.

    A variable with a subject or item dimension is subject-level.
    """
    tables = []
    for name, variable in posterior.data_vars.items():
        draws = variable.to_numpy().reshape(*variable.shape[:2], -1)
        if draws.size:
            level = "subject" if GROUP_DIMENSIONS & set(variable.dims) else "population"
            r_hat = array_stats.rhat(draws, chain_axis=0, draw_axis=1)
            ess = array_stats.ess(draws, chain_axis=0, draw_axis=1)
            tables.append(
                pd.DataFrame({"variable": name, "level": level, "r_hat": r_hat, "ess_bulk": ess})
            )
    return pd.concat(tables, ignore_index=True)


@dataclass(frozen=True)
class Verdict:
    """The worst diagnostics of a set of chains."""

    divergences: int
    max_r_hat: float
    min_ess_bulk: float
    subject_max_r_hat: float
    subject_min_ess_bulk: float

    @classmethod
    def of(cls, diagnostics: pd.DataFrame, divergences: int) -> "Verdict":
        """A quantity whose diagnostics are undefined, as when a chain never moved, fails."""
        worst = []
        for level in LIMITS:
            own = diagnostics[diagnostics["level"] == level]
            own = own if len(own) else diagnostics
            r_hat = np.nan_to_num(own["r_hat"], nan=99, posinf=99)
            worst += [float(r_hat.max()), float(own["ess_bulk"].fillna(0).min())]
        return cls(divergences, *worst)

    @property
    def mixed(self) -> bool:
        return not self._mixing_problems()

    @property
    def converged(self) -> bool:
        return not self.problems()

    def problems(self) -> list[str]:
        """Each way in which the rule is not met."""
        found = [f"{self.divergences:,} divergent transitions"] if self.divergences else []
        return found + self._mixing_problems()

    def _mixing_problems(self) -> list[str]:
        measured = {
            "population": (self.max_r_hat, self.min_ess_bulk),
            "subject": (self.subject_max_r_hat, self.subject_min_ess_bulk),
        }
        found = []
        for level, (r_hat, ess) in measured.items():
            most, least = LIMITS[level]
            if r_hat > most:
                found.append(f"a {level}-level R-hat of {r_hat:.4f} (at most {most})")
            if ess < least:
                found.append(f"a {level}-level bulk ESS of {int(ess)} (at least {least})")
        return found
