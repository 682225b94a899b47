"""`Trials`: a checked table of trials, in the form that every model takes."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rtstan.arrays import Bools, Floats, Ints
from rtstan.errors import InputError, suggest
from rtstan.trials.extremes import FURTHER_TAKEN, NOTES, observed_bound, sets_bound
from rtstan.trials.request import OBSERVED, OPEN, SIDES, Bound, times_of

Kind = Literal["choice", "accuracy", "response", "simple"]
Unit = Literal["s", "ms"]

PER_SECOND = {"s": 1.0, "ms": 1000.0}
SET_ASIDE_COLUMNS = ["file", "row", "reason"]

_ARRAYS = (
    *("subject", "rt", "response", "correct_response", "trial", "session", "deadline"),
    *(*SIDES, "conditioned"),
)
_TUPLES = ("subjects", "accumulators", "truncated", "notes", "declared_columns")
_SCALARS = (
    *("kind", "unit", "nogo", "arguments", "sources", "trial_is_ambiguous"),
    *("column_notes", "lacks_columns"),
)
_LEFT_OUT = (
    "Columns that were not declared or modelled were left out of these trials, as they are from "
    "every saved fit and study. Ask for one with columns= in save or recover (--save-column), or "
    "read the data again and pass them as trials=."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trials:
    """The trials to be fitted, sorted by subject and otherwise in the order of the file.

    Make one with `read_trials`. Every array has one entry per row of `table`.

    Attributes
    ----------
    table
        The fitted rows, with the user's own columns.
    subject, subjects
        Each row's index into the subjects' labels, and those labels.
    rt
        Seconds, rounded to 1 µs; NaN where there was no response.
    accumulators, response, correct_response
        The accumulators' labels; the index of the one chosen (-1 for no response); and the index
        of the right one (None where no response is right).
    kind
        What is known of each response: "choice" (which was given and which was right),
        "accuracy" (only whether it was right), "response" (only which was given) or "simple".
    trial, session
        The declared trial numbers, or else positions from 1; the declared sessions' labels.
    unit
        The unit of the user's RTs, in which results are reported.
    time_scale
        How many times slower the task is than one that takes about half a second. The reader sets
        it, and `take` and `with_outcomes` keep it, so that a study's fits all have the same priors.
    deadline, nogo
        Each row's deadline, in seconds; the index of the accumulator whose win is unseen.
    truncated, lower_bound, upper_bound
        The bounds of earlier trimming. Each is a time in seconds; or else "observed" or a column,
        and then that side's array has each row's bound, in seconds.
    conditioned
        Where bounds come from the RTs: whether each trial is given rather than modelled, as those
        that set a bound are. It adds nothing to a likelihood, and a replicate repeats it.
    set_aside
        The file, row and reason of every row that was not kept.
    arguments, notes
        The arguments of `read_trials`, and what the reader inferred or changed. A note's second
        line is advice.
    sources
        The columns that "rt", "response", "correct" and "correct_response" were read from.
    trial_is_ambiguous
        Whether an undeclared column named `trial` differs from the position.
    column_notes
        By column, the notes that quote an undeclared one. They are left out with it.
    declared_columns, lacks_columns
        The columns that any argument of `read_trials` read; whether `with_columns` left others out.
    """

    table: pd.DataFrame
    subject: Ints
    subjects: tuple[str, ...]
    rt: Floats
    accumulators: tuple[str, ...]
    response: Ints
    correct_response: Ints | None
    kind: Kind
    trial: NDArray[Any]
    unit: Unit
    time_scale: float = 1.0
    session: NDArray[Any] | None = None
    deadline: Floats | None = None
    truncated: tuple[Bound, Bound] | None = None
    lower_bound: Floats | None = None
    upper_bound: Floats | None = None
    conditioned: Bools | None = None
    nogo: int | None = None
    set_aside: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=SET_ASIDE_COLUMNS))
    arguments: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    sources: dict[str, list[str]] = field(default_factory=dict)
    trial_is_ambiguous: bool = False
    column_notes: dict[str, str] = field(default_factory=dict)
    declared_columns: tuple[str, ...] = ()
    lacks_columns: bool = False

    def __len__(self) -> int:
        return len(self.rt)

    def __repr__(self) -> str:
        return f"<Trials: {len(self):,} from {self.n_subjects:,} subjects, in {self.unit}>"

    def __str__(self) -> str:
        from rtstan.trials.overview import account  # which imports this module

        return account(self)

    @property
    def n_subjects(self) -> int:
        return len(self.subjects)

    @property
    def per_second(self) -> float:
        """How many of the data's unit make a second."""
        return PER_SECOND[self.unit]

    @property
    def correct(self) -> Bools | None:
        """Whether each trial was right. No response is right only on a no-go trial."""
        if self.correct_response is None:
            return None
        return self._chosen() == self.correct_response

    @property
    def omitted(self) -> Bools:
        """Whether each trial had no response, leaving out those rightly withheld."""
        silent = self.response < 0
        return silent if self.correct is None else silent & ~self.correct

    @property
    def keeps_omissions(self) -> bool:
        """Whether a trial with no response is modelled. An upper bound trims those too."""
        return self.deadline is not None and (self.truncated or OPEN)[1] == np.inf

    @property
    def trimming_was_detected(self) -> bool:
        """Whether the reader took the bounds from the look of the RTs, with none declared."""
        return self.conditioned is not None and self.arguments.get("truncated") is None

    @property
    def is_modelled(self) -> Bools:
        """Whether each trial counts in a likelihood, as all do that are not `conditioned` on."""
        return np.ones(len(self), dtype=bool) if self.conditioned is None else ~self.conditioned

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """For each trial, the fastest and slowest RT that could have been in the data, in seconds.

        They are 0 and infinity unless the data were truncated. An upper bound trims omissions too,
        so it is never past the deadline.
        """
        lower, upper = (
            np.full(len(self), time) if own is None else own
            for time, own in zip(times_of(self.truncated), self._own_bounds(), strict=True)
        )
        if self.deadline is None or self.keeps_omissions:
            return lower, upper
        return lower, np.minimum(upper, self.deadline)

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that `predictors` knows."""
        declared = ["subject", "trial"] + ([] if self.session is None else ["session"])
        declared += ["trial_position"] if self.trial_is_ambiguous else []
        return tuple(dict.fromkeys([*self.table.columns, *declared]))

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """The columns that RT, response and correctness were read from."""
        read = [
            name for role in ("rt", "response", "correct") for name in self.sources.get(role, [])
        ]
        return tuple(dict.fromkeys(read))

    def predictors(self, names: Iterable[str]) -> pd.DataFrame:
        """The named columns, with `subject`, `trial` and `session` as the reader took them."""
        wanted = [names] if isinstance(names, str) else names
        return pd.DataFrame({name: self._predictor(name) for name in wanted}, self.table.index)

    def no_column(self, name: str, known: Iterable[str]) -> InputError:
        """The error for a name that is not among the `known` ones."""
        message = f"There is no column {name!r}. {suggest(name, known)}"
        return InputError(f"{message} {_LEFT_OUT}" if self.lacks_columns else message)

    def with_columns(self, predictors: Iterable[str], columns: Iterable[str] = ()) -> Self:
        """The trials as they may be written or sent elsewhere, since data often identify people.

        They keep the declared columns, those that `predictors` read, and `columns`. Of the others
        nothing is left: no name, note or file path.
        """
        kept = set(self.declared_columns)
        # These predictors are the reader's, and a column of the same name may hold anything.
        computed = {"subject", *(role for role in ("trial", "session") if self.arguments.get(role))}
        kept |= set(predictors) - computed
        for name in columns:
            if name not in self.table:
                raise self.no_column(name, self.table.columns)
            kept.add(name)
        table = self.table[[name for name in self.table if name in kept]]
        table.attrs = {}  # which Parquet would store
        return dataclasses.replace(
            self,
            table=table,
            set_aside=self.set_aside.assign(file=_without_paths(self.set_aside["file"], kept)),
            column_notes={name: note for name, note in self.column_notes.items() if name in kept},
            lacks_columns=self.lacks_columns or table.shape != self.table.shape,
        )

    def take(self, rows: ArrayLike) -> Self:
        """The trials picked by a mask or by indices, still sorted by subject and not renumbered."""
        picked = np.asarray(rows)
        index = np.arange(len(self))[picked if picked.size else []]
        index = index[np.argsort(self.subject[index], kind="stable")]
        arrays: dict[str, Any] = {name: values[index] for name, values in self._arrays().items()}
        present, arrays["subject"] = np.unique(arrays["subject"], return_inverse=True)
        changes: dict[str, Any] = {
            "table": self.table.iloc[index].reset_index(drop=True),
            "subjects": tuple(self.subjects[code] for code in present),
        }
        return dataclasses.replace(self, **changes | arrays)

    def with_outcomes(self, rt: ArrayLike, response: ArrayLike) -> Self:
        """The same design with other outcomes: seconds and accumulators, or NaN and -1.

        Outcome columns that were named directly are rewritten. Those that an expression read
        cannot be, so they are blanked. "observed" bounds are taken from the new RTs.
        """
        seconds = np.asarray(rt, dtype=np.float64).round(6)
        chosen = np.array(response, dtype=np.int64)
        if seconds.shape != (len(self),) or chosen.shape != (len(self),):
            raise InputError(f"Give one RT and one response for each of the {len(self):,} trials.")
        if ((chosen < -1) | (chosen >= len(self.accumulators))).any():
            raise InputError(f"A response is -1 or an index into {self.accumulators}.")
        if (np.isnan(seconds) != (chosen < 0)).any():
            raise InputError("A trial with no response has both an RT of NaN and a response of -1.")
        new = dataclasses.replace(self, rt=seconds, response=chosen)
        new = new.conditioned_on_extremes()
        return dataclasses.replace(new, table=new._table_with_own_outcomes())

    def conditioned_on_extremes(self) -> Self:
        """The trials with "observed" bounds taken from their own RTs, and `conditioned` marked.

        A column may hold each cell's extreme RTs, so there too a trial that is exactly at its
        bound is given. An omission is slower than any bound, and so tells nothing beside one.
        """
        bounds: dict[str, Any] = {}
        given = []
        for name, side, own in zip(SIDES, self.truncated or OPEN, self._own_bounds(), strict=True):
            if side == OBSERVED:
                bounds[name], is_extreme = observed_bound(self.rt, self.subject, name == SIDES[1])
                given.append(is_extreme)
            elif own is not None:
                given.append(sets_bound(self.rt, self.subject, own))
        if not given:
            return self
        given.append((self.response < 0) & (not self.keeps_omissions))
        return dataclasses.replace(self, **bounds, conditioned=np.any(given, axis=0))

    def without_varying_bounds(self) -> Self:
        """The trials with only the bounds that all of them share.

        The others follow each subject's own RTs, so they do not suit RTs from other parameters.
        """
        if self.conditioned is None:
            return self
        times = times_of(self.truncated)
        if FURTHER_TAKEN in self.notes and (declared := self.arguments["truncated"][1]):
            times = times[0], declared / self.per_second
        return dataclasses.replace(
            self,
            truncated=None if times == OPEN else times,
            lower_bound=None,
            upper_bound=None,
            conditioned=None,
            notes=tuple(note for note in self.notes if note not in NOTES),
        )

    def to_tables(self) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
        """Plain tables and JSON-able attributes, from which `from_tables` rebuilds the trials."""
        tables = {
            "table": self.table,
            "arrays": pd.DataFrame(self._arrays()),
            "set_aside": self.set_aside,
        }
        attributes = {name: getattr(self, name) for name in _SCALARS}
        attributes["time_scale"] = self.time_scale
        attributes |= {name: list(getattr(self, name) or ()) for name in _TUPLES}
        attributes["truncated"] = [None if x == np.inf else x for x in self.truncated or ()]
        return tables, attributes

    @classmethod
    def from_tables(cls, tables: dict[str, pd.DataFrame], attributes: dict[str, Any]) -> Self:
        """The inverse of `to_tables`."""
        arrays = tables["arrays"]
        fields: dict[str, Any] = {
            name: arrays[name].to_numpy() if name in arrays else None for name in _ARRAYS
        }
        fields |= {name: attributes[name] for name in _SCALARS}
        fields["time_scale"] = attributes.get("time_scale", 1.0)  # as it was in formats 1 and 2
        fields |= {name: tuple(attributes[name]) for name in _TUPLES}
        fields["truncated"] = tuple(np.inf if x is None else x for x in fields["truncated"]) or None
        return cls(table=tables["table"], set_aside=tables["set_aside"], **fields)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}

    def _own_bounds(self) -> tuple[Floats | None, Floats | None]:
        return self.lower_bound, self.upper_bound

    def _chosen(self) -> Ints:
        """The responses, with no response counted as the no-go accumulator's where there is one."""
        if self.nogo is None:
            return self.response
        return np.where(self.response < 0, self.nogo, self.response)

    def _predictor(self, name: str) -> Any:
        if name == "subject":
            return np.array(self.subjects, dtype=object)[self.subject]
        if name == "trial":
            if self.trial_is_ambiguous:
                raise InputError(
                    "'trial' could mean two things: the data have a column 'trial' that differs "
                    "from each trial's position in its subject's sequence. For the column, declare "
                    "it with trial='trial' (--trial trial), adding session= (--session) if it "
                    "restarts. For the position, write trial_position instead."
                )
            return self.trial
        if name == "trial_position" and self.trial_is_ambiguous and name not in self.table:
            return self.trial
        if name == "session" and self.session is not None:
            return self.session
        if name not in self.table:
            raise self.no_column(name, self.names)
        return self.table[name]

    def _table_with_own_outcomes(self) -> pd.DataFrame:
        labels = pd.Series(np.array([*self.accumulators, np.nan], dtype=object)[self.response])
        fresh: dict[str, Any] = {"rt": np.round(self.rt * self.per_second, 6), "response": labels}
        if self.correct is not None:
            fresh["correct"] = self.correct.astype(np.int64)
        table = self.table.copy()
        for name in self.outcome_columns:
            table[name] = np.nan
        for role, values in fresh.items():
            for name in self.sources.get(role, []):
                if name.lower() == self.arguments.get(role, "").strip(" `").lower():
                    table[name] = values
                    if role == "response" and self.table[name].dtype.kind in "if":
                        table[name] = pd.to_numeric(values, errors="coerce")
        return table


def _without_paths(files: pd.Series, kept: set[str]) -> pd.Series:
    """Each file's number, or its bare name if `file_name` is kept and tells the files apart."""
    paths = files.unique()
    names = [PureWindowsPath(path).name for path in paths]  # which splits at either slash
    if "file_name" not in kept or len(set(names)) < len(names):
        names = [f"file {number + 1}" for number in range(len(paths))]
    return files.map(dict(zip(paths, names, strict=True))).astype(files.dtype)
