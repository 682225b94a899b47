"""`Rows`: the rows still in play while the reader works, and why each of the others left."""

import dataclasses
import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype

from rtstan import expressions
from rtstan.arrays import Floats
from rtstan.errors import InputError, suggest
from rtstan.trials.cells import as_numbers, clean
from rtstan.trials.decimals import with_decimal_points
from rtstan.trials.labels import case_variants, plain_spaces, relabel
from rtstan.trials.request import SIDES, Request
from rtstan.trials.sources import Raw
from rtstan.trials.wording import in_expression, option, some

OUTCOMES = ("rt", "response", "correct", "correct_response")
POSITION = "trial_position"


class Rows:
    """The user's columns in `table`, and what the reader has worked out in `found`.

    Both are indexed by position in the raw cells, and lose rows together.
    """

    def __init__(self, raw: Raw, request: Request) -> None:
        self.raw = raw
        self.request = request
        self.notes: list[str] = []
        self.column_notes: dict[str, str] = {}
        self.keys: set[str] = set()  # response keys that look like missing values
        self.specs = {
            role: [name for spec in specs for name in self._as_in_file(spec)]
            for role, specs in request.columns.items()
            if (role, specs) != ("trial", [POSITION]) or POSITION in raw.cells
        }
        self.sources = {
            role: [name for spec in specs for name in self._columns_in(role, spec)]
            for role, specs in self.specs.items()
        }
        self._read_decimals()
        if any(sheet.encoding_is_assumed for sheet in raw.sheets):
            advice = f"If labels look garbled, give {option('encoding')}."
            self.note("Text that is not UTF-8 was read as Windows-1252.", advice)
        self.table = self.raw.cells.copy(deep=False)
        self.found = pd.DataFrame(index=self.table.index)
        self._reasons = np.full(len(self.table), "", dtype=object)
        for position, why in raw.not_trials.items():
            self._reasons[position] = why
        self._keep(self._reasons == "")
        for name in self.table:
            self.clean_column(name)

    def __len__(self) -> int:
        return len(self.table)

    def has(self, role: str) -> bool:
        return role in self.specs

    def read_from(self, *roles: str) -> list[str]:
        """The columns that these roles use."""
        return list(dict.fromkeys(name for role in roles for name in self.sources.get(role, [])))

    def column(self, role: str, part: int = 0) -> pd.Series:
        """The values of a declared column or expression."""
        spec = self.specs[role][part]
        return self.table[spec] if spec in self.table else expressions.evaluate(spec, self.table)

    def operand(self, role: str, part: int = 0) -> str:
        """A declared column or expression, as it can stand inside another expression."""
        spec = self.specs[role][part]
        return in_expression(spec) if spec in self.table else f"({spec})"

    def numbers(self, role: str) -> Floats:
        return as_numbers(self.column(role))

    def outcome_sources(self, role: str) -> list[str]:
        """A role's columns, less the design's: in `correct="key == side"`, `side` is no outcome."""
        columns, responses = self.read_from(role), self.read_from("response")
        if role == "correct" and set(columns) & set(responses):
            return [name for name in columns if name in responses]
        return columns

    def design_columns(self) -> list[str]:
        """The files' own columns that hold neither outcomes nor ids."""
        others = {*self.read_from(*OUTCOMES, "subject"), *self.raw.from_path}
        return [name for name in self.table if name not in others]

    def files(self) -> pd.Series:
        """The index of each row's file."""
        return pd.Series(self.raw.file[self.table.index], index=self.table.index)

    def note(self, fact: str, advice: str = "", column: str | None = None) -> None:
        """Record what was inferred, for a paper's methods; and below it any advice, for the user.

        A note that quotes an undeclared `column` is written out only with that column.
        """
        text = f"{fact}\n{advice}".rstrip()
        if column is None or column in self.read_from(*self.specs):
            self.notes.append(text)
        elif column in self.column_notes:
            first, _, rest = self.column_notes[column].partition("\n")
            self.column_notes[column] = f"{first} {fact}\n{rest} {advice}".rstrip()
        else:
            self.column_notes[column] = text

    def clean_column(self, name: str) -> None:
        """Type a column from its raw cells, judging by the rows still in play."""
        self.table[name] = self._clean(name, self.raw.cells[name].iloc[self.table.index])

    def retype(self) -> None:
        """Type text columns again, since their words may have left, and merge labels by case."""
        for name in self.text_columns():
            self.clean_column(name)
        never_merged = {*self.read_from("subject"), *self.raw.from_path}
        for name in [] if self.request.case_sensitive else self.text_columns():
            if name not in never_merged and (variants := case_variants(self.table[name])):
                self._merge_case(name, variants)

    def settle_types(self) -> None:
        """Make numeric any column whose only words were in rows that have been set aside."""
        for name in self.table:
            self.table[name] = self._clean(name, self.table[name])

    def text_columns(self) -> list[str]:
        return [name for name, values in self.table.items() if not is_numeric_dtype(values)]

    def set_aside(self, mask: ArrayLike, reason: str | pd.Series) -> None:
        leaving = np.asarray(mask, dtype=bool)
        why = reason if isinstance(reason, str) else reason[leaving]
        self._reasons[self.table.index[leaving]] = why
        self._keep(~leaving)

    def ledger(self) -> pd.DataFrame:
        """The file, row and reason of everything set aside."""
        gone = np.flatnonzero(self._reasons != "")
        files = np.array(self.raw.names, dtype=object)[self.raw.file[gone]]
        return pd.DataFrame(
            {"file": files, "row": self.raw.row[gone], "reason": self._reasons[gone]}
        )

    def where(self, mask: ArrayLike, most: int = 5) -> str:
        """The first few of these rows, as the user would find them."""
        positions = self.table.index[np.asarray(mask, dtype=bool)]
        by_file: dict[str, list[str]] = {}
        for position in positions[:most]:
            name = self.raw.sheets[self.raw.file[position]].name
            by_file.setdefault(name, []).append(str(self.raw.row[position]))
        places = [
            f"row{'s' * (len(rows) > 1)} {', '.join(rows)} of {name}"
            for name, rows in by_file.items()
        ]
        return "; ".join(places) + (
            f" and {len(positions) - most:,} more" * (len(positions) > most)
        )

    def _read_decimals(self) -> None:
        declared = self.request.decimal
        cells, ungrouped, had_commas = with_decimal_points(self.raw, self.read_from("rt"), declared)
        self.raw = dataclasses.replace(self.raw, cells=cells)
        if declared:
            return
        advice = f"{option('decimal')} sets the decimal mark."
        if had_commas:
            self.note("The comma was taken to be the decimal mark.", advice)
        for name in dict.fromkeys(ungrouped):
            self.note(f"In {name!r}, a mark was read as setting off thousands.", advice, name)

    def _merge_case(self, name: str, variants: dict[str, str]) -> None:
        unsure = [pair for pair in variants.items() if not "".join(pair).isascii()]
        if unsure and any(sheet.encoding_is_assumed for sheet in self.raw.sheets):
            raise InputError(
                f"Read as Windows-1252, {name!r} has labels that differ only in case "
                f"({some(unsure[0])}), as different words of another script may. Name the "
                f"encoding, as in {option('encoding', 'cp1252')} or 'shift_jis'."
            )
        self.table[name] = relabel(self.table[name], lambda text: variants.get(text, text))
        self.note(
            f"In {name!r}, {some(variants)} differed from other labels only in case, and were "
            "merged with them.",
            f"{option('case_sensitive', True)} keeps them apart.",
            name,
        )

    def _clean(self, name: str, cells: pd.Series) -> pd.Series:
        return clean(
            cells,
            declared=name in self.read_from(*OUTCOMES, "subject", "trial", "deadline", *SIDES),
            identifies=name in self.read_from("subject", "session"),
            file=self.raw.file[cells.index],
            keys=self.keys if name in self.read_from("response", "correct_response") else (),
        )

    def _keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            self.table, self.found = self.table[mask].copy(), self.found[mask].copy()

    def _as_in_file(self, spec: str) -> list[str]:
        """The columns that `spec` names ('group,id' is two), or else `spec` as an expression.

        A name in lower case also finds the one column that differs from it only in case.
        """
        known = list(self.raw.cells)
        for parts in [spec], spec.split(","):
            names = [plain_spaces(part.strip(" `")) for part in parts]
            matches = [[x] if x in known else [y for y in known if y.lower() == x] for x in names]
            if all(len(match) == 1 for match in matches):
                return [match[0] for match in matches]
        return [spec]

    def _columns_in(self, role: str, spec: str) -> list[str]:
        known = list(self.raw.cells)
        argument = "truncated" if role in SIDES else role
        if len(self.specs[role]) > 1 and role not in {"subject", "session"}:
            raise InputError(f"{option(argument)} takes one column, not {some(self.specs[role])}.")
        if spec in known:
            return [spec]
        if re.fullmatch(r"[\w.]+", spec) or (
            re.fullmatch(r"[\w. ]+", spec) and not re.search(r"\b(and|or|not)\b", spec)
        ):
            names = {spec}
        else:
            quoted = expressions.quote_columns(spec, known)
            try:
                names = expressions.validate(quoted, expressions.COLUMN_FUNCTIONS)
            except InputError as error:
                raise InputError(
                    f"{option(argument)} is neither a column nor an expression. {error} "
                    f"For a column: {suggest(spec, known)}"
                ) from None
        for name in sorted(names - set(known)):
            place = self.raw.names[0] if len(self.raw.sheets) == 1 else "the files"
            quotes = f" If it is a label, quote it: '{name}'." * (name != spec)
            raise InputError(
                f"There is no column {name!r} in {place}, for {option(argument)}. "
                f"{suggest(name, known)}{quotes}"
            )
        if not names:
            raise InputError(f"{option(argument, spec)} uses no column. {suggest(spec, known)}")
        return sorted(names)
