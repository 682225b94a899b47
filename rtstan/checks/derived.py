"""Quantities that are worked out in each draw, as a table of summaries or of tidy draws."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.posterior import interval, side_by_side
from rtstan.checks.predictions import MOST_ROWS
from rtstan.errors import InputError

AFTER_THE_NUMBERS = ("unit", "n_averaged", "n_subjects")


@dataclass(frozen=True)
class Derived:
    """`values` is draws by rows. `keys` has the user's columns, and `labels` ours.

    `null` is each row's value when there is no effect, if that has a meaning.
    """

    keys: pd.DataFrame
    labels: pd.DataFrame
    values: Floats
    null: Floats | float | None = None

    def table(self, level: float, draws: bool = False) -> pd.DataFrame:
        if not isinstance(draws, bool):
            raise InputError(f"Here draws is True, for every draw, or False; not {draws!r}.")
        numbers = self._draws() if draws else self._summaries(level)
        labels = self.labels.iloc[numbers.index].reset_index(drop=True)
        last = [name for name in labels if name in AFTER_THE_NUMBERS]
        parts = [labels.drop(columns=last), numbers.reset_index(drop=True), labels[last]]
        return side_by_side(self.keys.iloc[numbers.index], pd.concat(parts, axis=1))

    def _summaries(self, level: float) -> pd.DataFrame:
        lower, upper = interval(self.values, level)
        mean = self.values.mean(axis=0)
        table = pd.DataFrame({"mean": mean, "lower": lower, "upper": upper, "level": level})
        if self.null is None:
            return table
        above, below = (self.values > self.null).mean(0), (self.values < self.null).mean(0)
        above[above + below == 0] = np.nan
        return table.assign(p_greater=above, p_direction=np.maximum(above, below))

    def _draws(self) -> pd.DataFrame:
        n_draws, n_rows = self.values.shape
        if self.values.size > MOST_ROWS:
            raise InputError(
                f"That is {n_draws:,} draws of {n_rows:,} quantities, over {MOST_ROWS:,} rows. "
                "Ask for fewer with at=, average= or subjects=False."
            )
        columns = {"draw": np.tile(np.arange(n_draws), n_rows), "value": self.values.T.ravel()}
        return pd.DataFrame(columns, np.arange(n_rows).repeat(n_draws))
