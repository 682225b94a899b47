"""The pilot for a crossed factor's items, which are independent given the subjects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.pilot import Quadratics, approximate
from rtstan.engine.program import Program
from rtstan.models.shared.structure import HierarchicalStructure

PASSES = 3
LONGEST_STEP = 0.5  # on the log scale


@dataclass(frozen=True)
class ItemPilot:
    """Each item's approximate likelihood and posterior, and the effects' prior covariance."""

    quadratics: Quadratics
    w: Floats
    w_covariance: Floats
    covariance: Floats


def pilot_items(program: Program, structure: HierarchicalStructure, theta: Floats) -> ItemPilot:
    """Newton steps on the items' effects, and EM on their covariance, with theta held."""
    hierarchy = structure.hierarchy
    group = hierarchy.second

    def likelihood(w: Floats) -> tuple[Floats, Floats]:
        held = np.broadcast_to(theta, (len(w), *theta.shape))
        points = {"pilot_theta": held, "pilot_w": w, "probe": np.zeros(held.shape[:2])}
        return np.zeros(w.shape[:2]), program.gradients(points)[1]["pilot_w"]

    covariance = group.estimate(None, hierarchy.sd_scale)
    w = np.zeros((hierarchy.n_items, len(group)))
    w_covariance = np.tile(covariance / 1000, (len(w), 1, 1))
    for _ in range(PASSES):
        quadratics = approximate(likelihood, w, w_covariance)
        for _ in range(20):
            w_covariance = np.linalg.inv(quadratics.curvature + np.linalg.inv(covariance))
            mean = np.matvec(w_covariance, quadratics.shift)
            moments = w_covariance + mean[:, :, None] * mean[:, None]
            covariance = group.estimate(moments, hierarchy.sd_scale)
        w += np.clip(mean - w, -LONGEST_STEP, LONGEST_STEP)
    return ItemPilot(quadratics, w, w_covariance, covariance)


def item_data(items: ItemPilot, structure: HierarchicalStructure) -> dict[str, Any]:
    """The items' whitening, and the directions in which their effects only trade against beta.

    Adding a constant to every item and taking it from the intercept leaves the likelihood as it
    was, and so it is for any predictor that is a property of the item. Along those directions the
    posterior is as wide as the prior, so beta absorbs the move and z is stretched to that width.
    """
    n_items, n_effects = items.w.shape
    columns, directions = _traded(structure)
    trade = np.zeros((len(structure.hierarchy.coefficients), items.w.size))
    precision = np.linalg.inv(items.covariance)
    flat = directions.transpose(1, 0, 2).reshape(items.w.size, -1)
    weighted = (precision @ directions).transpose(1, 0, 2).reshape(flat.shape)
    width = np.linalg.pinv(flat.T @ weighted)
    trade[columns] = width @ weighted.T
    factor = np.linalg.cholesky(items.quadratics.curvature + precision)
    in_z = (factor.mT @ directions).transpose(1, 0, 2).reshape(flat.shape)
    spread, basis = np.linalg.eigh(width)
    out, stretch, _ = np.linalg.svd(in_z @ basis * np.sqrt(np.abs(spread)), full_matrices=False)
    return {
        "item_curvature": items.quadratics.stored(),
        "item_shift": items.quadratics.shift.reshape(n_items, n_effects),
        "traded": len(columns),
        "item_trade": trade,
        "stretch_out": out * (np.maximum(stretch, 1) - 1),
        "stretch_in": out.T,
    }


def _traded(structure: HierarchicalStructure) -> tuple[list[int], Floats]:
    """The coefficients that item effects can mimic, and those effects: items x Q x columns."""
    design, n_items = structure.design, structure.hierarchy.n_items
    columns, directions = [], []
    for name, cells in design.cells(structure.trials).items():
        if cells.item is None or cells.item_matrix is None:
            continue
        W = cells.item_matrix
        gram = np.zeros((n_items, W.shape[1], W.shape[1]))
        np.add.at(gram, cells.item, W[:, :, None] * W[:, None])
        inverse = np.linalg.pinv(gram)
        for k in np.flatnonzero(design.coefficients["parameter"] == name):
            x = cells.matrix @ design.population[design.columns[name], k]
            product = np.zeros(gram.shape[:2])
            np.add.at(product, cells.item, W * x[:, None])
            effects = np.matvec(inverse, product)
            if np.allclose(np.vecdot(W, effects[cells.item]), x):
                columns.append(int(k))
                directions.append(effects)
    return columns, np.dstack(
        directions or [np.zeros((n_items, len(structure.hierarchy.second), 0))]
    )
