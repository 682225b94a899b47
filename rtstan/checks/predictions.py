"""Simulated trials as a table, in the data's unit and labels."""

import numpy as np
import pandas as pd

from rtstan.arrays import Ints
from rtstan.checks.new_rows import comparable, new_rows
from rtstan.checks.replicates import Array, affordable_draws
from rtstan.errors import whole_number
from rtstan.structure import Draws, Outcomes, Structure
from rtstan.trials import Trials

MOST_ROWS = 20_000_000  # in a table of predictions, unless more draws are asked for


def table_draws(draws: int | None, n_rows: int) -> int:
    """How many draws go into a table of predictions."""
    if draws is None:
        return affordable_draws(n_rows, most=MOST_ROWS)
    return whole_number("draws", draws, 1)


def predict(
    structure: Structure, draws: Draws, rows: Trials | pd.DataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    """One replicate of the rows for each draw."""
    if not isinstance(rows, pd.DataFrame):
        trials = comparable(structure.trials, rows)
        return as_table(structure, trials, structure.simulate(draws, trials, rng))
    new = new_rows(structure, rows)
    simulated = structure.simulate(draws, new.trials, rng)
    luck = rng.random((len(simulated.rt), len(rows), 1))
    candidate = (luck >= new.chance.cumsum(axis=1)[:, :-1]).sum(axis=2)
    return as_table(structure, new.trials, simulated, new.place[np.arange(len(rows)), candidate])


def prior_predictive(
    structure: Structure, draws: int | None = None, seed: int | None = None
) -> pd.DataFrame:
    """Data sets simulated from the priors alone, in the form of `Fit.predict`."""
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    prior = structure.prior_draws(table_draws(draws, len(structure.trials)), rng)
    return predict(structure, prior, structure.trials, rng)


def as_table(
    structure: Structure, trials: Trials, simulated: Outcomes, picked: Ints | None = None
) -> pd.DataFrame:
    """A row for each draw and trial, or for each draw and the trials `picked` in it."""
    n_draws = len(simulated.rt)
    n_rows = len(trials) if picked is None else picked.shape[1]

    def of_draws(values: Array) -> Array:
        return (values if picked is None else np.take_along_axis(values, picked, 1)).ravel()

    def of_trials(values: Array) -> Array:
        return np.tile(values, n_draws) if picked is None else values[picked].ravel()

    def labelled(codes: Array, labels: tuple[str, ...]) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, pd.Index(labels))

    columns: dict[str, object] = {
        "draw": np.arange(n_draws, dtype=np.int32).repeat(n_rows),
        "row": np.tile(np.arange(n_rows, dtype=np.int32), n_draws),
        "subject": labelled(of_trials(trials.subject.astype(np.int32)), trials.subjects),
    }
    if (unseen := ~np.isin(trials.subjects, structure.trials.subjects)).any():
        columns["new_subject"] = of_trials(unseen[trials.subject])
    outcomes: dict[str, object] = {
        "rt": np.multiply(of_draws(simulated.rt), trials.per_second, dtype=float)
    }
    if structure.models_response:
        response = of_draws(simulated.response)
        outcomes["response"] = labelled(response, trials.accumulators)
        if trials.correct_response is not None:
            right = of_trials(trials.correct_response.astype(np.int8))
            if trials.kind == "choice":
                outcomes["correct_response"] = labelled(right, trials.accumulators)
            if trials.nogo is not None:
                response = np.where(response < 0, trials.nogo, response)
            outcomes["correct"] = response == right
    predictors = trials.predictors(name for name in structure.conditions if name != "subject")
    for name, values in predictors.items():
        key = f"{name}_data" if name in columns | outcomes else str(name)
        if pd.api.types.is_numeric_dtype(values):
            columns[key] = of_trials(values.to_numpy())
        else:
            factor = pd.Categorical(values)
            columns[key] = labelled(of_trials(factor.codes), tuple(factor.categories))
    return pd.DataFrame(columns | outcomes, copy=False)
