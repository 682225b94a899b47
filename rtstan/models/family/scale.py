"""The scale of evidence in a family with no noise to set it, such as the LBA.

Multiplying all of an accumulator's parameters by one number leaves its finishing time as it was.
One parameter `sets_scale`: it is 1 on average. That must leave no such multiplication possible.
"""

import numpy as np
from scipy.linalg import null_space

from rtstan.arrays import Floats
from rtstan.design.distinct import distinct
from rtstan.errors import InputError
from rtstan.families.base import LOG, TIME
from rtstan.models.shared.structure import HierarchicalStructure
from rtstan.trials import Trials


def scale_formula(given: str | float | None, trials: Trials) -> str | float:
    """That parameter's formula, or else its value. The intercept alone leaves it at 1."""
    if given is None:
        return 1.0 if trials.correct_response is None else "match"
    return 1.0 if isinstance(given, str) and given.strip() == "1" else given


def check_scale(structure: HierarchicalStructure) -> None:
    """Refuse formulas under which some conditions or accumulators could be rescaled alone."""
    evidence = [p for p in structure.parameters.values() if p.unit != TIME]
    is_pinned = any(
        x and structure.units[n] != structure.trials.unit for n, x in structure.fixed.items()
    )
    if is_pinned or not any(parameter.sets_scale for parameter in evidence):
        return
    design = structure.design
    cells = design.cells(structure.trials)
    index = [cells[p.name].index.ravel() for p in evidence]
    examples = distinct(index, len(index[0]))[0]

    # For each parameter, the logs of the factors that its coefficients could multiply it by.
    factors, rng = [], np.random.default_rng(0)
    for parameter, at in zip(evidence, index, strict=True):
        population = design.population[design.columns[parameter.name]]
        rows = cells[parameter.name].matrix[at[examples]] @ population[:, population.any(axis=0)]
        rows = rows / np.abs(rows).max(axis=0)
        if parameter.link is not LOG:  # at coefficients that are in no special relation
            rows = rows / (rows @ rng.uniform(1, 2, rows.shape[1]))[:, None]
        factors.append(rows)
    shared = factors[0]
    for rows in factors[1:]:
        shared = _common_span(shared, rows)
    if shared.shape[1]:
        names = [parameter.name for parameter in evidence]
        common = set.intersection(*(set(design.predictors[name]) for name in names))
        raise InputError(
            f"{', '.join(names[:-1])} and {names[-1]} all depend on "
            f"{' and '.join(sorted(common)) or 'the same differences'}, so they could all be "
            "multiplied by one number at one of its levels with no change in the RTs: the scale "
            "there is not identified. Leave it out of one of those formulas."
        )


def _common_span(one: Floats, other: Floats) -> Floats:
    """Columns that span the vectors which both sets of columns can make."""
    triangle = np.linalg.qr(np.hstack([one, other]), mode="r")
    return one @ null_space(triangle, rcond=1e-9)[: one.shape[1]]
