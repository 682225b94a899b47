"""From terms to the named columns of a design matrix."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.design import limits
from rtstan.design.atoms import MATCH, Atom
from rtstan.design.encoders import Encoder
from rtstan.design.formula import Term, term_name
from rtstan.errors import InputError

# One of an atom's columns: the atom, whether it has a column for every level, and which column.
Part = tuple[Atom, bool, int]
MATCH_PART: Part = (MATCH, False, 0)


@dataclass(frozen=True)
class Column:
    """The product of one column from each of some atoms. Equal parts make equal columns.

    `level_correlations` has the prior correlation of two levels' contrasts, for each factor or
    spline in the product that has several.
    """

    parts: frozenset[Part]
    name: str = field(compare=False)
    term: Term = field(compare=False)
    has_basis: bool = field(compare=False)
    has_number: bool = field(compare=False)
    level_correlations: Mapping[Atom, float] = field(compare=False)

    @property
    def is_intercept(self) -> bool:
        """Whether it is the intercept, or a cell mean that stands in for it."""
        return all(full for _, full, _ in self.parts)

    @property
    def is_match_effect(self) -> bool:
        """Whether it is the whole effect of `match`, overall or within one cell."""
        return [part for part in self.parts if not part[1]] == [MATCH_PART]

    @property
    def atoms(self) -> frozenset[tuple[Atom, bool]]:
        """Its parts, without which of its columns each is."""
        return frozenset(part[:2] for part in self.parts)

    @property
    def cell(self) -> frozenset[Part]:
        """Its levels of those factors that have a column for every level."""
        return frozenset(part for part in self.parts if part[1])

    def correlation(self, other: "Column") -> float:
        """The prior correlation of their coefficients: zero unless they differ only in levels."""
        if self.atoms != other.atoms:
            return 0
        differing = (atom for atom, _, _ in self.parts - other.parts)
        return math.prod(self.level_correlations.get(atom, 0) for atom in differing)


class Coder:
    """Gives each term in turn the columns for whatever earlier terms have not spanned.

    With an indicator for every level, the factors of a term span one set of contrasts for each of
    their subsets. The subsets that are new are gathered into as few blocks as possible: a block
    with a subset both with and without `f` has an indicator for each level of `f`.
    """

    def __init__(self, encoders: Mapping[Atom, Encoder]) -> None:
        self.encoders = encoders
        self.spanned: set[frozenset[Atom]] = set()
        self.width = 0

    def columns(self, term: Term) -> list[Column]:
        factors = [atom for atom in term if self.encoders[atom].kind == "factor"]
        numeric = frozenset(term) - frozenset(factors)
        blocks: list[dict[Atom, bool]] = []
        for size in range(len(factors) + 1):
            for subset in combinations(factors, size):
                if numeric.union(subset) not in self.spanned:
                    self.spanned.add(numeric.union(subset))
                    blocks.append(dict.fromkeys([*numeric, *subset], False))
        while _merge_two(blocks):
            pass
        ordered = [{atom: block[atom] for atom in term if atom in block} for block in blocks]
        return [column for block in ordered for column in self._block_columns(block)]

    def _block_columns(self, block: dict[Atom, bool]) -> list[Column]:
        suffixes = {atom: self.encoders[atom].suffixes(full) for atom, full in block.items()}
        self.width += (width := math.prod(map(len, suffixes.values())))
        if self.width > limits.MAX_COEFFICIENTS:
            raise InputError(
                f"{term_name(tuple(block))} has {width:,} columns, which takes the model past "
                f"the limit of {limits.MAX_COEFFICIENTS} coefficients. Drop interactions, or "
                "write a factor with many levels as a group, such as (1 | item)."
            )
        kinds = {self.encoders[atom].kind for atom in block}
        tied = {atom: self.encoders[atom].level_correlation for atom in block if not block[atom]}
        shared = "basis" in kinds, "number" in kinds, {atom: r for atom, r in tied.items() if r}
        columns = []
        for picks in product(*(range(len(names)) for names in suffixes.values())):
            parts = list(zip(block, block.values(), picks, strict=True))
            name = ":".join(atom.name + suffixes[atom][k] for atom, _, k in parts) or "Intercept"
            columns.append(Column(frozenset(parts), name, tuple(block), *shared))
        return columns


def _merge_two(blocks: list[dict[Atom, bool]]) -> bool:
    """Join the first two blocks that differ only by one factor's contrasts, if any do."""
    for (i, short), (_, long) in combinations(enumerate(blocks), 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            (extra,) = long.keys() - short.keys()
            if not long[extra]:
                long[extra] = True
                del blocks[i]
                return True
    return False


def design_matrix(
    columns: Sequence[Column], encoders: Mapping[Atom, Encoder], frame: pd.DataFrame
) -> Floats:
    """The columns' values on each row of a table of predictors."""
    limits.check_entries(len(frame), len(columns))
    coded: dict[tuple[Atom, bool], Floats] = {}
    matrix = np.ones((len(frame), len(columns)), order="F")
    for values, column in zip(matrix.T, columns, strict=True):
        for atom, full, k in _in_fixed_order(column.parts):
            if (atom, full) not in coded:
                coded[atom, full] = encoders[atom].matrix(frame, full)
            values *= coded[atom, full][:, k]
    matrix += 0.0  # turns -0.0 into 0.0
    return matrix


def _in_fixed_order(parts: Iterable[Part]) -> list[Part]:
    """A set's order varies from run to run, and with it the rounding of a product."""
    return sorted(parts, key=lambda part: part[0].name)
