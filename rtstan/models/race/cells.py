"""One table of every distinct rate, threshold and nondecision time, and who uses which."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rtstan.arrays import Floats, Ints
from rtstan.design import Design
from rtstan.trials import Trials


@dataclass(frozen=True)
class CellTable:
    """The table is `exp(matrix @ [theta, w])`, with theta and w flattened column after column.

    `rate` and `threshold` point into it for each trial and accumulator, and `nondecision` for each
    trial. `subject` is each trial's row of theta. Subjects and items that the design has not seen
    have rows after its own, and are counted in `n_subjects` and `n_items`.
    """

    matrix: sparse.csr_array
    rate: Ints
    threshold: Ints
    nondecision: Ints
    subject: Ints
    n_subjects: int
    n_items: int


def item_shape(design: Design) -> tuple[int, int]:
    """The number of crossed items, and of effects that an item or a nested session has."""
    second = design.second
    if second is None:
        return 0, 0
    return 0 if second.nested else len(second.levels), len(second.effects)


def cell_table(design: Design, trials: Trials, n_columns: int) -> CellTable:
    """`n_columns` is the width of theta, whose first columns are the design's."""
    cells = design.cells(trials)
    subject = cells["nondecision"].subject[cells["nondecision"].index[:, 0]]
    n_subjects = max(len(design.subjects), int(subject.max()) + 1)
    n_items, n_effects = item_shape(design)
    n_items = max([n_items, *(int(c.item.max()) + 1 for c in cells.values() if c.item is not None)])

    blocks, index, start = [], {}, 0
    for name, own in cells.items():
        block = _spread(own.matrix, own.subject, n_subjects, design.columns[name].start, n_columns)
        if own.item is None or own.item_matrix is None:
            items = sparse.coo_array((len(own.matrix), n_items * n_effects))
        else:
            items = _spread(own.item_matrix, own.item, n_items, 0, n_effects)
        blocks.append([block, items])
        index[name] = own.index + start
        start += len(own.matrix)
    matrix = sparse.block_array(blocks, format="csr")
    nondecision = index["nondecision"][:, 0]
    return CellTable(
        matrix, index["rate"], index["threshold"], nondecision, subject, n_subjects, n_items
    )


def _spread(matrix: Floats, group: Ints, n_groups: int, first: int, width: int) -> sparse.coo_array:
    """Rows that multiply columns `first:` of their group's row in a flattened groups x width."""
    row, column = np.nonzero(matrix)
    position = (first + column) * n_groups + group[row]
    return sparse.coo_array((matrix[row, column], (row, position)), (len(matrix), n_groups * width))
