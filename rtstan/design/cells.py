"""Collapsing trials to the distinct cells on which a parameter is worked out."""

from dataclasses import dataclass

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.design.distinct import distinct


@dataclass(frozen=True, eq=False)
class Cells:
    """One parameter's distinct combinations of subject, design row and item, sorted by subject.

    Attributes
    ----------
    matrix
        Each cell's design row, over this parameter's columns.
    subject, item
        Codes; those that the design has not seen come after its own. `item` is None unless this
        parameter has crossed effects, or nested sessions that are unseen and so have no slot.
    item_matrix
        What multiplies each of an item's effects; zero for those of other parameters.
    index
        Trials by accumulators: the cell that each uses.
    """

    matrix: Floats
    subject: Ints
    item: Ints | None
    item_matrix: Floats | None
    index: Ints


def collapse(
    values: Floats, index: Ints, subject: Ints, level: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """Each cell's row of `values`, subject and level, and the cell for each entry of `index`.

    `index` points from trials and accumulators to `values`, whose equal rows are taken as one.
    """
    examples, codes = distinct(values.T, len(values))
    row, width = codes[index].ravel(), index.shape[1]
    cells, cell = distinct([np.repeat(subject, width), row, np.repeat(level, width)], len(row))
    trial = cells // width
    return examples[row[cells]], subject[trial], level[trial], cell.reshape(index.shape)
