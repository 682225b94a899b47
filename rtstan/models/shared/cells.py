"""One table of every distinct value of every parameter, and which trial uses which."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from rtstan.arrays import Bools, Floats, Ints
from rtstan.design import Design
from rtstan.families.base import LINKS, LOGIT, Parameter
from rtstan.trials import Trials


@dataclass(frozen=True)
class CellTable:
    """The table of `cell_values` in stan/functions/effects.stan.

    Attributes
    ----------
    matrix, linked
        The linear predictors are `matrix @ [theta, w]`, with theta and w flattened column after
        column. `linked` says how many of them, in turn, have each of the `LINKS`.
    fixed
        The values that follow them in the table, with times in seconds.
    index
        For each parameter, trials by accumulators: where its value is in the table.
    subject, n_subjects, n_items
        Each trial's row of theta. Subjects and items that the design has not seen have rows after
        its own, and are counted here.
    """

    matrix: sparse.csr_array
    linked: list[int]
    fixed: Floats
    index: dict[str, Ints]
    subject: Ints
    n_subjects: int
    n_items: int

    def values(self, theta: Floats, w: Floats) -> Floats:
        """The table for each draw of theta and w: draws by cells."""
        flat = np.hstack([x.mT.reshape(len(x), x[0].size) for x in (theta, w)])
        parts = np.hsplit((self.matrix @ flat.T).T, np.cumsum(self.linked)[:-1])
        values = [link.inverse(part) for link, part in zip(LINKS, parts, strict=True)]
        return np.ascontiguousarray(np.hstack([*values, np.tile(self.fixed, (len(theta), 1))]))

    def with_zeros(self, names: Iterable[str]) -> Self:
        """The table with these further parameters, which are zero."""
        shape = next(iter(self.index.values())).shape
        zero = np.broadcast_to(self.matrix.shape[0] + len(self.fixed), shape)
        index = self.index | dict.fromkeys(names, zero)
        return replace(self, fixed=np.r_[self.fixed, 0], index=index)

    def mirrored(self, parameter: Parameter, where: Bools) -> Self:
        """The table with a parameter's linear predictor negated for some trials' accumulators."""
        name, n_rows = parameter.name, self.matrix.shape[0]
        cells, place = np.unique(self.index[name], return_inverse=True)
        if cells[0] >= n_rows:
            value = self.fixed[cells[0] - n_rows]
            opposite = (parameter.link is LOGIT) - value
            own = np.where(where & (opposite != value), n_rows + len(self.fixed), cells[0])
            return replace(self, fixed=np.r_[self.fixed, opposite], index=self.index | {name: own})
        link = LINKS.index(parameter.link)
        end = sum(self.linked[: link + 1])
        blocks = [self.matrix[:end], -self.matrix[cells], self.matrix[end:]]
        index = {each: at + len(cells) * (at >= end) for each, at in self.index.items()}
        index[name] = np.where(where, end + place.reshape(where.shape), index[name])
        linked = [n + len(cells) * (k == link) for k, n in enumerate(self.linked)]
        return replace(self, matrix=sparse.vstack(blocks, format="csr"), linked=linked, index=index)

    def stan_data(self) -> dict[str, Any]:
        return {
            "V": self.matrix.shape[0] + len(self.fixed),
            "n_fixed": len(self.fixed),
            "fixed_value": self.fixed,
            "linked": self.linked[:-1],
            "design_size": self.matrix.nnz,
            "design": self.matrix.data,
            "design_column": self.matrix.indices + 1,
            "design_start": self.matrix.indptr + 1,
        }


def item_shape(design: Design) -> tuple[int, int]:
    """The number of crossed items, and of effects that an item or a nested session has."""
    second = design.second
    if second is None:
        return 0, 0
    return 0 if second.nested else len(second.levels), len(second.effects)


def cell_table(
    design: Design, fixed: Mapping[str, float], trials: Trials, n_columns: int
) -> CellTable:
    """The table for the design's own trials, or for others.

    Its theta is `n_columns` wide: the design's columns come first, and then the contaminants'.
    """
    cells = design.cells(trials)
    first = next(iter(cells.values()))
    subject = first.subject[first.index[:, 0]]
    n_subjects = max(len(design.subjects), int(subject.max()) + 1)
    n_items, n_effects = item_shape(design)
    n_items = max([n_items, *(int(c.item.max()) + 1 for c in cells.values() if c.item is not None)])

    blocks, index, linked = [], {}, [0] * len(LINKS)
    for name in sorted(cells, key=lambda name: LINKS.index(design.parameters[name].link)):
        of_name, start = cells[name], design.columns[name].start
        block = _spread(of_name.matrix, of_name.subject, n_subjects, start, n_columns)
        if of_name.item is None or of_name.item_matrix is None:
            items = sparse.coo_array((len(of_name.matrix), n_items * n_effects))
        else:
            items = _spread(of_name.item_matrix, of_name.item, n_items, 0, n_effects)
        blocks.append([block, items])
        index[name] = of_name.index + sum(linked)
        linked[LINKS.index(design.parameters[name].link)] += len(of_name.matrix)
    for place, name in enumerate(fixed, start=sum(linked)):
        index[name] = np.broadcast_to(place, first.index.shape)
    matrix = sparse.block_array(blocks, format="csr")
    values = np.array(list(fixed.values()), dtype=float)
    return CellTable(matrix, linked, values, index, subject, n_subjects, n_items)


def _spread(matrix: Floats, group: Ints, n_groups: int, first: int, width: int) -> sparse.coo_array:
    """Rows that multiply columns `first:` of their group's row in a flattened groups x width."""
    row, column = np.nonzero(matrix)
    position = (first + column) * n_groups + group[row]
    return sparse.coo_array((matrix[row, column], (row, position)), (len(matrix), n_groups * width))
