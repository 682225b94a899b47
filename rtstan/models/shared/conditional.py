"""The distribution of the population's coefficients, given everything that the likelihood sees.

Where each subject has their own effect of a term, or the term is a predictor between subjects, a
change d in its coefficients is undone by a change -D_j d in subject j's effects u_j. The likelihood
is the same all along that line, so there the posterior is

    prior(beta + d) * product over j of N(u_j - D_j d; 0, covariance).

That is normal in d, given the scale that makes each t prior a normal one.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rtstan.arrays import Bools, Floats, Ints
from rtstan.design import Design
from rtstan.models.shared.hierarchy import Hierarchy
from rtstan.structure import Draws
from rtstan.trials import Trials

EXACT = 1e-8  # relative: a smaller residual is rounding error
AT_ONCE = 250  # draws


def conditionals(
    design: Design, hierarchy: Hierarchy, trials: Trials, draws: Draws, terms: Sequence[Ints]
) -> list[tuple[Floats, Floats]]:
    """For each term's coefficients, their conditional mean and covariance at each draw.

    A coefficient that no subject effects can stand in for has its own draw, and no variance.
    """
    beta = draws["beta"]
    means, covariances = beta.copy(), [np.zeros((len(beta), len(at), len(at))) for at in terms]
    shifts, is_undone = _shifts(design, hierarchy, trials)
    free = np.flatnonzero(is_undone)
    moves = _moves(hierarchy, draws, shifts[..., free], free) if len(free) else ()
    for rows, step, covariance in moves:
        means[rows, free] += step
        for at, of_term in zip(terms, covariances, strict=True):
            placed = (at[:, None] == free).astype(float)
            of_term[rows] = placed @ covariance @ placed.T
    return [(means[:, at], of_term) for at, of_term in zip(terms, covariances, strict=True)]


def _shifts(design: Design, hierarchy: Hierarchy, trials: Trials) -> tuple[Floats, Bools]:
    """Each D_j (subjects by effects by coefficients), and the coefficients that they undo."""
    n_effects = len(hierarchy.subjects)
    shifts = np.zeros((trials.n_subjects, n_effects, len(design.coefficients)))
    is_undone = hierarchy.is_additive(design.coefficients["name"])
    usable = hierarchy.is_additive(hierarchy.subjects.effects)
    for name, cells in design.cells(trials).items():
        of_effects = cells.matrix @ (design.subject[design.columns[name], :n_effects] * usable)
        of_beta = cells.matrix @ design.population[design.columns[name]]
        size = np.abs(of_beta).max(axis=0)
        for subject in range(trials.n_subjects):
            own = cells.subject == subject
            shift = np.linalg.lstsq(of_effects[own], of_beta[own])[0] * (size > 0)
            residual = np.abs(of_effects[own] @ shift - of_beta[own]).max(axis=0, initial=0)
            is_undone &= residual <= EXACT * size
            shifts[subject] += shift
    return shifts, is_undone


def _moves(
    hierarchy: Hierarchy, draws: Draws, shifts: Floats, free: Ints
) -> Iterator[tuple[slice, Floats, Floats]]:
    """For some draws at a time: the mean and covariance of d, for the `free` coefficients."""
    prior, group, rng = hierarchy.beta_prior, hierarchy.subjects, np.random.default_rng(0)
    # Most subjects have the same D_j, so a few singular vectors give the sum over them all.
    _, sizes, vectors = np.linalg.svd(shifts.reshape(len(shifts), -1), full_matrices=False)
    distinct = (sizes[:, None] * vectors)[sizes > 1e-12 * sizes[0]].reshape(-1, *shifts.shape[1:])
    for start in range(0, len(draws["beta"]), AT_ONCE):
        rows = slice(start, start + AT_ONCE)
        some = {name: values[rows] for name, values in draws.items()}
        covariance = group.covariance(some["sd"], some["correlation"][:, : len(group.pairs)])
        of_effects, of_beta = np.linalg.inv(covariance), prior.draw_precision(some["beta"], rng)
        precision = of_beta[:, free[:, None], free] + sum(d.T @ of_effects @ d for d in distinct)
        gradient = np.tensordot(hierarchy.subject_effects(some) @ of_effects, shifts, 2)
        gradient -= np.matvec(of_beta, some["beta"] - prior.mean)[:, free]
        of_step = np.linalg.inv(precision)
        yield rows, np.matvec(of_step, gradient), of_step
