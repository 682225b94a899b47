"""Putting each fitted quantity beside its true value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.posterior import population_names, population_values
from rtstan.fit import Fit
from rtstan.structure import Draws, Quantities
from rtstan.trials.labels import label

LINK = "link scale"  # the unit of a population-level variable as `summary` reports it
KEYS = ["subject", "parameter", "unit"]


@dataclass(frozen=True)
class Paired:
    """Quantities, with a `truth` for each; NaN where the simulating model has none."""

    quantities: Quantities
    truth: Floats

    @classmethod
    def join(cls, parts: "list[Paired]") -> "Paired":
        joined = Quantities.join([part.quantities for part in parts])
        return cls(joined, np.hstack([part.truth for part in parts]))


def on_natural_scale(fitted: Quantities, true: Quantities) -> Paired:
    """Pair the rows of one subject and parameter that agree on the predictors that both have.

    So a constant is paired with each value of a parameter that varies in the other model.
    """
    parts = []
    for parameter in fitted.rows["parameter"].unique():
        left, right = _own_rows(fitted, parameter), _own_rows(true, parameter)
        shared = [name for name in left if name in right]
        left_keys, right_keys = (
            rows[shared].map(_key).astype(str).set_axis(range(len(shared)), axis=1)
            for rows in (left, right)
        )
        pairs = left_keys.assign(fitted=left.index).merge(
            right_keys.assign(true=right.index), how="left", on=list(left_keys.columns)
        )
        other = pairs["true"].fillna(-1).to_numpy(dtype=int)
        rows = pd.concat(
            [
                left.loc[pairs["fitted"]].reset_index(drop=True),
                right.drop(columns=shared).reindex(other).reset_index(drop=True),
            ],
            axis=1,
        )
        values = fitted.values[:, pairs["fitted"]]
        parts.append(Paired(Quantities(rows, values), np.append(true.values[0], np.nan)[other]))
    return Paired.join(parts)


def on_link_scale(fit: Fit, draws: Draws, true: Draws, natural: Paired) -> list[Paired]:
    """The population-level variables, which both models must have, but for any in `natural`."""
    names = population_names(fit.posterior, fit.tables["diagnostics"])
    paired = set(natural.quantities.rows["parameter"])
    # Which shares a model has may depend on the outcomes, so the truth's may be others.
    names = {variable: own for variable, own in names.items() if not paired.issuperset(own)}
    if not names:
        return []
    labels = pd.Index([name for own in names.values() for name in own])
    new = ~labels.isin(paired)
    rows = pd.DataFrame({"subject": None, "parameter": labels[new], "unit": LINK})
    values, truth = (population_values(own, names)[:, new] for own in (draws, true))
    return [Paired(Quantities(rows, values), truth[0])]


def quantity_names(rows: pd.DataFrame) -> list[str]:
    """Each row in words, without its subject, such as `threshold (emphasis speed)`."""
    words = [
        ", ".join(f"{name} {label(value)}" for name, value in cell.items() if not pd.isna(value))
        for _, cell in rows.drop(columns=KEYS).iterrows()
    ]
    return [
        f"{parameter} ({text})" if text else parameter
        for parameter, text in zip(rows["parameter"], words, strict=True)
    ]


def _own_rows(quantities: Quantities, parameter: str) -> pd.DataFrame:
    """A parameter's rows, without the predictors that it does not depend on."""
    rows = quantities.rows[quantities.rows["parameter"] == parameter].astype(object)
    return rows[[name for name in rows if name in KEYS or rows[name].notna().any()]]


def _key(value: object) -> str:
    return "" if pd.isna(value) else f"={label(value)}"
