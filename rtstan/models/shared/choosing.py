"""Choosing the quadrature, over trials and within rows, at some draws of the posterior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rtstan.arrays import Floats
from rtstan.models.shared.likelihood import Likelihood, error_sd
from rtstan.structure import Draws

WIDTHS = (2.4, 1.6, 1.1, 0.8, 0.55, 0.35, 0.2)  # of the bins, coarsest first
UNBINNED = 1e-9  # a width that leaves every RT as it is
AIMS = (0.02, 0.005)  # for the sd of the total's error: at first, and after a failed check
# Of an aim, where there are both. Integrals get less, as their errors come from a few rare draws.
BINS_SHARE, INTEGRALS_SHARE = 0.75, 0.4
CHOOSING_DRAWS = 48

# From some draws, and a width of bin for each subject, to the likelihood with bins placed for them.
Binned = Callable[[Draws, Floats], Likelihood]


@dataclass(frozen=True)
class Choice:
    """A likelihood to sample, and the median width of its bins, which is zero if it has none."""

    likelihood: Likelihood
    width: float = 0


def choose_quadrature(exact: Likelihood, binned: Binned | None, draws: Draws, aim: float) -> Choice:
    """The fewest points that keep the error's sd over these draws to the aim; zero is exact."""
    if not aim:
        return Choice(exact.refined(draws))
    has_integrals = exact.rough() is not exact
    of_bins, of_integrals = aim * (BINS_SHARE if has_integrals else 1), aim * INTEGRALS_SHARE
    widths = None if binned is None else _widths(exact, binned, draws, of_bins)
    if binned is None or widths is None:
        return Choice(exact.economical(draws, of_integrals))
    return Choice(binned(draws, widths).economical(draws, of_integrals), float(np.median(widths)))


def _widths(exact: Likelihood, binned: Binned, draws: Draws, aim: float) -> Floats | None:
    """Each subject's width of bin, or None if bins would save little."""
    n_subjects = exact.data["J"]
    widths, rows, variances, truth = [], [], [], None
    for width in WIDTHS:
        likelihood = binned(draws, np.full(n_subjects, width))
        if likelihood.data["N"] >= 0.8 * exact.data["N"]:
            break
        truth = exact.by_subject(draws) if truth is None else truth
        widths.append(width)
        rows.append(np.bincount(likelihood.data["row_subject"] - 1))
        variances.append(error_sd(likelihood.by_subject(draws), truth) ** 2)
        if variances[-1].sum() < aim**2 / 4:
            break
    if not widths:
        return None
    rows.append(np.bincount(exact.data["row_subject"] - 1))
    # A width that happens to do better than a finer one is not trusted.
    variance = np.maximum.accumulate([np.zeros(n_subjects), *variances[::-1]])[::-1]
    for price in np.geomspace(1, 1e7, 60) / aim**2:  # of variance, in rows
        best = np.argmin(np.array(rows) + price * variance, axis=0)
        if variance[best, np.arange(n_subjects)].sum() <= aim**2:
            return np.array([*widths, UNBINNED])[best]
    return None
