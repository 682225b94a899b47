"""Seeing, without a model, that RTs were trimmed: their tail ends abruptly.

Take the gaps between the slowest RTs, X(1) > X(2) > ... In an exponential tail, which is near
enough that of RTs, the products k (X(k) - X(k + 1)) are independent and have one exponential
distribution (Rényi, 1953). If the m slowest were removed, each shrinks by k / (k + m). So the first
few are compared with the next ones: in each subject, for trimming by mean and sd, and in all
subjects' RTs together, for a fixed cut-off that only some of them reach.
"""

import math

import numpy as np
from scipy.special import betainc, gammaincc

from rtstan.arrays import Floats, Ints

SUBJECT_LEVEL, POOLED_LEVEL = 0.05, 0.01  # the two tests' false alarms
# Some whole tails are lighter than the exponential, which enough subjects would always show. Their
# first gaps are at least these shares of the next ones. RTs start more steeply than they end.
LIGHTEST_SLOW_TAIL, LIGHTEST_FAST_TAIL = 0.75, 0.5
FEWEST_GAPS, MOST_POOLED_GAPS = 8, 100
# Fast guesses and slow lapses may well end abruptly, and a cut-off among them alone does no harm.
SLOW_REACH = (
    5  # how far a harmful one may be past the median, in distances from it to the 9th decile
)
FAST_REACH = 1 / 3  # and how early, as a share of the median
CLEARANCE = 4  # in mean gaps: a known limit that is this far beyond a tail does not shape it


def slow_end_is_cut(rt: Floats, subject: Ints, limit: Floats) -> bool:
    """Whether the slowest RTs end abruptly, short of each trial's known `limit`."""
    step, odds = clock_step(rt), []
    for own in np.split(np.argsort(subject), np.cumsum(np.bincount(subject))[:-1]):
        n_first, n_gaps = max(3, len(own) // 100), max(FEWEST_GAPS, len(own) // 8)
        if len(own) >= 2 * n_gaps:
            odds.append(_gap_odds(rt[own], step, n_first, n_gaps, limit[own].min()))
    if shown := [each for each in odds if not math.isnan(each[0])]:
        # Fisher's method: in whole tails, each subject's -log p is exponential with a mean of 1.
        surprise, beside_lightest = (
            -np.log(_chance(*np.transpose(shown), lightness))
            for lightness in (1, LIGHTEST_SLOW_TAIL)
        )
        if gammaincc(len(shown), surprise.sum()) < SUBJECT_LEVEL and beside_lightest.mean() > 1:
            return True
    if not _has_cut_off(rt, step, limit.min(initial=np.inf), LIGHTEST_SLOW_TAIL):
        return False
    median, decile = np.quantile(rt, [0.5, 0.9])
    return bool(rt.max() < median + SLOW_REACH * (decile - median))


def fast_end_is_cut(rt: Floats) -> bool:
    """Whether the fastest RTs start abruptly, at one time for all subjects."""
    is_cut = _has_cut_off(-rt, clock_step(rt), np.inf, LIGHTEST_FAST_TAIL)
    return is_cut and bool(rt.min() > FAST_REACH * np.median(rt))


def clock_step(rt: Floats) -> float:
    """The usual distance between neighbouring RTs that differ: the step of a coarse clock."""
    steps = np.diff(np.unique(rt))
    return float(np.median(steps)) if len(steps) else 0.0


def _has_cut_off(values: Floats, step: float, limit: float, lightness: float) -> bool:
    n_gaps = min(MOST_POOLED_GAPS, len(values) // 8)
    if n_gaps < FEWEST_GAPS:
        return False
    odds = _gap_odds(values, step, max(3, n_gaps // 8), n_gaps, limit)
    return bool(_chance(*np.array(odds), lightness) < POOLED_LEVEL)


def _gap_odds(
    values: Floats, step: float, n_first: int, n_gaps: int, limit: float
) -> tuple[float, int, int]:
    """The first gaps' sum over the rest's, or NaN if the tail cannot tell; and how many of each."""
    largest = _untied(values, step)[::-1][: n_gaps + 1]
    first, rest = np.split(-np.diff(largest) * np.arange(1, n_gaps + 1), [n_first])
    can_tell = first.any() and rest.any() and largest[n_first] + CLEARANCE * rest.mean() < limit
    return first.sum() / rest.sum() if can_tell else math.nan, len(first), len(rest)


def _chance(odds: Floats, n_first: Floats, n_rest: Floats, lightness: float) -> Floats:
    """The probability of odds this low, in a whole tail of this `lightness`."""
    return betainc(n_first, n_rest, odds / (odds + lightness))


def _untied(values: Floats, step: float) -> Floats:
    """The values in order, with each run of equal ones spread evenly over a step of the clock."""
    distinct, n = np.unique(values, return_counts=True)
    place = (np.arange(len(values)) - (n.cumsum() - n).repeat(n) + 1) / (n.repeat(n) + 1)
    return np.sort(distinct.repeat(n) + step * (place - 0.5))
