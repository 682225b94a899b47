"""Putting each fitted quantity beside its true value.

Paired quantities have the truth as their first row of values, and the draws after it. The truth is
NaN where the simulating model has no such quantity.
"""

import numpy as np
import pandas as pd

from rtstan.checks.posterior import estimate, population_names, population_values
from rtstan.fit import Fit, thin
from rtstan.structure import Draws, Quantities
from rtstan.studies.truth import Truth
from rtstan.trials.labels import label

LINK = "link scale"  # the unit of a population-level variable as `summary` reports it
KEYS = ["subject", "parameter", "unit"]


def pair(fit: Fit, draws: Draws, truth: Truth) -> Quantities:
    """The quantities on their natural scales, then any that both models have on a link scale."""
    natural = _on_natural_scale(fit.structure.natural(draws), truth.natural)
    if truth.draw is None:
        return natural
    true = dict(truth.draw)
    if fitted := list(fit.structure.labels().get("coefficient", ())):
        beta = pd.DataFrame(true["beta"], columns=list(truth.coefficients))
        true["beta"] = beta.reindex(columns=fitted).to_numpy()
    return Quantities.join([natural, *_on_link_scale(fit, draws, true, natural)])


def estimates_beside_truth(fit: Fit, truth: Truth, level: float) -> pd.DataFrame:
    """`fit.estimates()`, with each `quantity`'s name and its `truth`."""
    paired = pair(fit, thin(fit.posterior), truth)
    table = estimate(Quantities(paired.rows, paired.values[1:]), level)
    if not fit.sampled:
        table = table.assign(lower=np.nan, upper=np.nan, level=np.nan)
    table = table.rename(columns={name: f"{name}_data" for name in ("quantity", "truth")})
    table.insert(0, "quantity", quantity_names(paired.rows))
    table.insert(list(table).index("mean"), "truth", paired.values[0])
    return table


def _on_natural_scale(fitted: Quantities, true: Quantities) -> Quantities:
    """Pair the rows of one subject and parameter that agree on the predictors that both have.

    So a constant is paired with each value of a parameter that varies in the other model.
    """
    parts = []
    for parameter in fitted.rows["parameter"].unique():
        left, right = _rows_of(fitted, parameter), _rows_of(true, parameter)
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
        truth = np.append(true.values[0], np.nan)[other]
        parts.append(Quantities(rows, np.vstack([truth, fitted.values[:, pairs["fitted"]]])))
    return Quantities.join(parts)


def _on_link_scale(fit: Fit, draws: Draws, true: Draws, natural: Quantities) -> list[Quantities]:
    """The population-level variables, which both models must have, but for any in `natural`."""
    names = population_names(fit.posterior, fit.tables["diagnostics"])
    paired = set(natural.rows["parameter"])
    # Which shares a model has may depend on the outcomes, so the truth's may be others.
    names = {name: labels for name, labels in names.items() if not paired.issuperset(labels)}
    if not names:
        return []
    labels = pd.Index([text for labels in names.values() for text in labels])
    new = ~labels.isin(paired)
    rows = pd.DataFrame({"subject": None, "parameter": labels[new], "unit": LINK})
    values = np.vstack([population_values(true, names), population_values(draws, names)])
    return [Quantities(rows, values[:, new])]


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


def _rows_of(quantities: Quantities, parameter: str) -> pd.DataFrame:
    """A parameter's rows, without the predictors that it does not depend on."""
    rows = quantities.rows[quantities.rows["parameter"] == parameter].astype(object)
    return rows[[name for name in rows if name in KEYS or rows[name].notna().any()]]


def _key(value: object) -> str:
    return "" if pd.isna(value) else f"={label(value)}"
