"""Seeing, without a model, that RTs were trimmed: their tail ends abruptly.

Take the gaps between the slowest RTs, X(1) > X(2) > ... In an exponential tail, which is near
enough that of RTs, the products k (X(k) - X(k + 1)) are independent and have one exponential
distribution (Rényi, 1953). If the m slowest were removed, each shrinks by k / (k + m). So the first
few are compared with the next ones: in each subject, for trimming by mean and sd, and in all
subjects' RTs together, for a fixed cut-off that only some of them reach.
"""

import math
from typing import NamedTuple

import numpy as np

from rtstan.arrays import Floats, Ints

SUBJECT_LEVEL, POOLED_LEVEL = 0.04, 0.01  # the two tests' false alarms
# Some whole tails are lighter than the exponential, which enough subjects would always show. Their
# first gaps are at least these shares of the next ones. RTs start more steeply than they end.
LIGHTEST_SLOW_TAIL, LIGHTEST_FAST_TAIL = 0.72, 0.5
FEWEST_RTS, FEWEST_GAPS, MOST_POOLED_GAPS = 100, 8, 100
# Fast guesses and slow lapses may well end abruptly, and a cut-off among them alone does no harm.
SLOW_REACH = 5  # how late a harmful one is, at most: in distances from the median to the 9th decile
FAST_REACH = 1 / 3  # and how early, as a share of the median
CLEARANCE = 4  # in mean gaps: a known limit that is this far beyond a tail does not shape it


class _Gaps(NamedTuple):
    """`odds` is the sum of a tail's first gaps over that of the rest; NaN if it cannot tell."""

    odds: float
    n_first: int
    n_rest: int

    def chance(self, lightness: float = 1) -> float:
        """The probability of odds this low, in a whole tail of this `lightness`.

        It is a beta probability, taken as a binomial sum so that reading needs no SciPy.
        """
        n, odds = self.n_first + self.n_rest - 1, self.odds / lightness
        k = np.arange(1, n + 1)
        log_terms = np.cumsum(np.log(odds * (n + 1 - k) / k)) - n * math.log1p(odds)
        return float(np.exp(log_terms[self.n_first - 1 :]).sum() + np.finfo(float).tiny)


def slow_end_is_cut(rt: Floats, subject: Ints, limit: Floats) -> bool:
    """Whether the slowest RTs end abruptly, short of each trial's known `limit`."""
    if len(rt) < FEWEST_RTS:
        return False
    step = clock_step(rt)
    if _reach(rt) < SLOW_REACH and _has_cut_off(rt, step, limit.min(), LIGHTEST_SLOW_TAIL):
        return True
    return _subjects_are_cut(rt, subject, step, limit)


def ends_at_deadline(rt: Floats, deadline: Floats) -> bool:
    """Whether RTs run up to deadlines that vary, so that some trials must have missed them."""
    if len(rt) < FEWEST_RTS or np.ptp(deadline) == 0:
        return False
    past = (rt - deadline).round(6)
    n_gaps = min(MOST_POOLED_GAPS, len(rt) // 8)
    is_close = -past.max() < np.ptp(np.sort(past)[-n_gaps:])
    return bool(is_close) and _has_cut_off(past, clock_step(past), np.inf, LIGHTEST_SLOW_TAIL)


def fast_end_is_cut(rt: Floats) -> bool:
    """Whether the fastest RTs start abruptly, at one time for all subjects."""
    if len(rt) < FEWEST_RTS or rt.min() < FAST_REACH * np.median(rt):
        return False
    return _has_cut_off(-rt, clock_step(rt), np.inf, LIGHTEST_FAST_TAIL)


def clock_step(rt: Floats) -> float:
    """The usual distance between neighbouring RTs that differ: the step of a coarse clock."""
    steps = np.diff(np.unique(rt))
    return float(np.median(steps)) if len(steps) else 0.0


def _subjects_are_cut(rt: Floats, subject: Ints, step: float, limit: Floats) -> bool:
    """By Fisher's method: in whole tails, each subject's -log p is exponential with a mean of 1."""
    members = np.split(np.argsort(subject), np.cumsum(np.bincount(subject))[:-1])
    members = [own for own in members if len(own) >= 2 * FEWEST_GAPS]
    if not members or np.median([_reach(rt[own]) for own in members]) >= SLOW_REACH:
        return False
    tails = [
        _gaps(rt[own], step, len(own) // 100, max(FEWEST_GAPS, len(own) // 8), limit[own].min())
        for own in members
    ]
    if not (tails := [tail for tail in tails if not math.isnan(tail.odds)]):
        return False
    surprise = -np.log([tail.chance() for tail in tails]).sum()
    in_lightest = -np.log([tail.chance(LIGHTEST_SLOW_TAIL) for tail in tails])
    return bool(in_lightest.mean() > 1 and _gamma_survival(surprise, len(tails)) < SUBJECT_LEVEL)


def _reach(rt: Floats) -> float:
    """How far the slowest RT is past the median, in distances from there to the 9th decile."""
    median, decile = np.quantile(rt, [0.5, 0.9])
    return float((rt.max() - median) / (decile - median)) if decile > median else math.inf


def _gamma_survival(total: float, n: int) -> float:
    """The probability that `n` standard exponentials sum to more than `total`: a Poisson sum."""
    log_terms = np.r_[0, np.cumsum(np.log(total / np.arange(1, n)))] - total
    return float(np.exp(log_terms).sum())


def _has_cut_off(values: Floats, step: float, limit: float, lightness: float) -> bool:
    n_gaps = min(MOST_POOLED_GAPS, len(values) // 8)
    return _gaps(values, step, n_gaps // 8, n_gaps, limit).chance(lightness) < POOLED_LEVEL


def _gaps(values: Floats, step: float, n_first: int, n_gaps: int, limit: float) -> _Gaps:
    largest = _untied(values, step)[::-1][: n_gaps + 1]
    first, rest = np.split(-np.diff(largest) * np.arange(1, n_gaps + 1), [max(n_first, 3)])
    can_tell = first.any() and rest.any() and largest[len(first)] + CLEARANCE * rest.mean() < limit
    return _Gaps(first.sum() / rest.sum() if can_tell else math.nan, len(first), len(rest))


def _untied(values: Floats, step: float) -> Floats:
    """The values in order, with each run of equal ones spread evenly over a step of the clock."""
    distinct, n = np.unique(values, return_counts=True)
    place = (np.arange(len(values)) - (n.cumsum() - n).repeat(n) + 1) / (n.repeat(n) + 1)
    return np.sort(distinct.repeat(n) + step * (place - 0.5))
