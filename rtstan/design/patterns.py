"""The distinct combinations of predictor values that the trials' accumulators take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rtstan.arrays import Bools, Ints
from rtstan.design.atoms import matched_column
from rtstan.design.distinct import distinct
from rtstan.errors import InputError
from rtstan.trials import Trials
from rtstan.trials.labels import label


@dataclass(frozen=True, eq=False)
class Patterns:
    """A row of `frame` for each combination; `index` is trials by accumulators, and points to it.

    Where no predictor tells accumulators apart, `index` has one column.
    """

    frame: pd.DataFrame
    index: Ints

    @cached_property
    def counts(self) -> Ints:
        """How often each row occurs."""
        return np.bincount(self.index.ravel(), minlength=len(self.frame))

    def count_trials(self, rows: Bools) -> int:
        """How many trials use any of the marked rows."""
        return int(rows[self.index].any(axis=1).sum())


def is_of_accumulator(variable: str) -> bool:
    """Whether a variable tells a trial's accumulators apart."""
    return variable in ("match", "accumulator") or matched_column(variable) is not None


def columns_behind(variables: Iterable[str]) -> list[str]:
    """The data's columns that variables read. `match` and `accumulator` are never the data's."""
    names = list(variables)
    plain = [name for name in names if not is_of_accumulator(name)]
    return list(dict.fromkeys([*plain, *filter(None, map(matched_column, names))]))


def find_patterns(variables: Sequence[str], trials: Trials) -> Patterns:
    special = [name for name in variables if is_of_accumulator(name)]
    for name in special:
        _check_available(name, trials)
    table = read_columns(columns_behind(variables), trials)
    keys = [table[name] for name in table]
    if "match" in special:
        keys.append(trials.correct_response)
    examples, of_trial = distinct(keys, len(trials))
    if not special:
        return Patterns(table.iloc[examples].reset_index(drop=True), of_trial[:, None])

    n_accumulators = len(trials.accumulators)
    trial = np.repeat(examples, n_accumulators)
    accumulator = np.tile(np.arange(n_accumulators), len(examples))
    frame = table.iloc[trial].reset_index(drop=True)
    for name in special:
        if column := matched_column(name):
            frame[name] = _named_accumulator(frame[column], trials.accumulators) == accumulator
        elif name == "accumulator":
            frame[name] = np.array(trials.accumulators, dtype=object)[accumulator]
        elif trials.correct_response is not None:
            frame[name] = trials.correct_response[trial] == accumulator
    examples, of_row = distinct((frame[name] for name in variables), len(frame))
    frame = frame[list(variables)].iloc[examples].reset_index(drop=True)
    return Patterns(frame, of_row.reshape(-1, n_accumulators)[of_trial])


def read_columns(names: Sequence[str], trials: Trials) -> pd.DataFrame:
    """Columns that a formula may use, each with a value on every trial."""
    for name in names:
        if name not in trials.names:
            raise trials.no_column(name, [*trials.names, *_special_names(trials)])
        if name in trials.outcome_columns:
            raise InputError(
                f"The column {name!r} holds an outcome (RT, response or correctness), which the "
                "model explains, so it cannot be a predictor. Use match or accumulator to tell "
                "the responses' accumulators apart."
            )
    table = trials.predictors(names)
    for name in names:
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            table[name] = table[name].astype(object)
        missing = int(table[name].isna().sum())
        floats = pd.api.types.is_float_dtype(table[name])
        infinite = int(np.isinf(table[name]).sum()) if floats else 0
        if missing or infinite:
            faults = (("missing", missing), ("infinite", infinite))
            raise InputError(
                f"{name!r} is {' and '.join(f'{what} on {n:,}' for what, n in faults if n)} of "
                f"the {len(trials):,} trials. No trial is dropped unasked: fill in the values, "
                "or select trials with keep= (--keep)."
            )
    return table


def _special_names(trials: Trials) -> tuple[str, ...]:
    return {
        "choice": ("match", "accumulator"),
        "accuracy": ("match",),
        "response": ("accumulator",),
        "simple": (),
    }[trials.kind]


def _check_available(variable: str, trials: Trials) -> None:
    if ("match" if variable == "match" else "accumulator") in _special_names(trials):
        return
    if variable == "match":
        need = "which response was right: read the trials with correct_response= or correct="
    else:
        need = "which response was given: read the trials with response="
    rename = f" To use your column {variable!r}, rename it." if variable in trials.names else ""
    raise InputError(f"{variable} needs to know {need}.{rename}")


def _named_accumulator(values: pd.Series, accumulators: Sequence[str]) -> Ints:
    """The accumulator that each value names, or -1.

    An exact label comes first; failing that, case, outer spaces and `1.0` for `1` are overlooked.
    """

    def loosely(text: str) -> str:
        text = text.strip().casefold()
        return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text

    exact = {name: code for code, name in enumerate(accumulators)}
    loose = {loosely(name): code for name, code in exact.items()}
    codes, uniques = pd.factorize(values)
    named = [exact.get(text, loose.get(loosely(text), -1)) for text in map(label, uniques)]
    return np.array(named, dtype=np.int64)[codes]
