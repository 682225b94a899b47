"""One table of every distinct rate, threshold and nondecision time, and who uses which."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rtstan.arrays import Ints
from rtstan.design import Cells, Design
from rtstan.errors import InputError
from rtstan.trials import Trials


@dataclass(frozen=True)
class CellTable:
    """The table is `exp(matrix @ [theta, w])`, with theta and w each flattened column after column.

    `rate` and `threshold` point into it for each trial and accumulator, and `nondecision` for each
    trial. `subject` is each trial's index among the design's subjects.
    """

    matrix: sparse.csr_array
    rate: Ints
    threshold: Ints
    nondecision: Ints
    subject: Ints


def item_shape(design: Design) -> tuple[int, int]:
    """The number of crossed items, and of effects that an item or a nested session has."""
    second = design.second
    if second is None:
        return 0, 0
    return 0 if second.nested else len(second.levels), len(second.effects)


def cell_table(design: Design, trials: Trials, n_columns: int) -> CellTable:
    """`n_columns` is the width of theta, whose first columns are the design's."""
    cells = design.cells(trials)
    if any(
        (c.subject < 0).any() or (c.item is not None and (c.item < 0).any()) for c in cells.values()
    ):
        raise InputError("These trials have a subject or an item that the fit has not seen.")
    blocks = [_block(design, name, own, n_columns) for name, own in cells.items()]
    starts = np.cumsum([0, *(block.shape[0] for block in blocks)])
    index = {
        name: own.index + start for (name, own), start in zip(cells.items(), starts, strict=False)
    }
    nondecision = cells["nondecision"]
    return CellTable(
        sparse.vstack(blocks, format="csr"),
        index["rate"],
        index["threshold"],
        index["nondecision"][:, 0],
        nondecision.subject[nondecision.index[:, 0]],
    )


def _block(design: Design, parameter: str, cells: Cells, n_columns: int) -> sparse.coo_array:
    n_subjects = len(design.subjects)
    n_items, n_effects = item_shape(design)
    row, column = np.nonzero(cells.matrix)
    value = cells.matrix[row, column]
    column = (design.columns[parameter].start + column) * n_subjects + cells.subject[row]
    if cells.item is not None and cells.item_matrix is not None:
        item_row, effect = np.nonzero(cells.item_matrix)
        row, value = np.r_[row, item_row], np.r_[value, cells.item_matrix[item_row, effect]]
        column = np.r_[column, n_subjects * n_columns + effect * n_items + cells.item[item_row]]
    shape = (len(cells.matrix), n_subjects * n_columns + n_items * n_effects)
    return sparse.coo_array((value, (row, column)), shape=shape)
