"""Whether the model reproduces the data: the default checks, each passed or failed.

A comparison fails only if the gap is both too large to be chance and large enough to matter. With
thousands of trials every model is detectably wrong somewhere; with few, large gaps are chance.

Residuals from the whole posterior are not a sample from the model: with few trials behind each
parameter they are too small, and those that share one are negatively correlated. But if the model
is right, the fitted trials are a sample from any one posterior draw, just as they are from the
truth (Johnson, 2007, Bayesian Analysis 2, 719-734). So coverage and independence, which have no
simulated counterpart to be compared with, are tested at single draws.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtri, stdtrit

from rtstan.arrays import Bools, Floats
from rtstan.checks import choices, sequence
from rtstan.checks.coverage import compare_coverage, coverage
from rtstan.checks.distributions import compare_quantiles
from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Compared, Replicates
from rtstan.families.misfits import FAST_ERRORS, LEADING_EDGE, SLOW_ERRORS, TAIL
from rtstan.trials.wording import count

FALSE_ALARMS = 0.002  # for each check, over all of its comparisons
FEWEST_RTS = 50  # behind a quantile, or a subject's far tail
FAR_TAIL = 0.005  # of a trial's predictive distribution: 200 replicates resolve no less
FAR_TAIL_AT_A_DRAW = 0.02  # and nor do the 50 at a single draw
# If the whole posterior's intervals hold this much more of the RTs than single draws' do, then even
# the true model has a third too few RTs in its far tail.
OVERCOVERAGE = 0.01
# The smallest gaps that matter. That of a quantile is relative, and that of the far tail a log
# ratio; the others are differences.
TOLERANCES = {
    "accuracy by condition": 0.02,
    "accuracy by subject": 0.05,
    "accuracy by RT": 0.05,
    "responses by condition": 0.02,
    "responses by subject": 0.05,
    "omissions by subject": 0.02,
    "RT quantiles": 0.1,
    "coverage": 0.05,
    "far tail": np.log(2),
    "independence of trials": 0.3,
}
_PROBABILITIES = (0.1, 0.5, 0.9)
_LEVEL = 0.9
_INSIDE = f"RTs inside their {_LEVEL:.0%} intervals"


@dataclass(frozen=True)
class Gaps:
    """Comparisons: `z` is the gap in predictive sds, and `size` the gap itself.

    `extreme` says that no replicate was as far out as the data. Requiring that guards against
    skewed and long-tailed statistics, for which a few sds mean little. `misfits` repeats over the
    comparisons: it has what each would show if the data were below the prediction, and if above.
    """

    where: list[str]
    observed: Floats
    predicted: Floats
    z: Floats
    extreme: Bools
    size: Floats
    show: Callable[[float], str] = "{:.1%}".format
    misfits: Sequence[tuple[str, str]] = (("", ""),)

    def misfit(self, k: int) -> str:
        return self.misfits[k % len(self.misfits)][int(self.observed[k] > self.predicted[k])]


def judge(
    replicates: Replicates,
    conditions: list[Groups],
    at_draws: list[Replicates],
    remedy: Callable[[str], str] = lambda misfit: "",
) -> pd.DataFrame:
    """A row for each check that applies: how many `comparisons` it made, how many `failed`, the
    `worst`, and any `advice` from the model's `remedy`. `conditions` are the ways to group trials.

    `at_draws` are lots of replicates, each from one posterior draw. Held-out trials have none.
    """
    rows = []
    for check, parts in _checks(replicates, conditions, at_draws):
        z, extreme, size = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("z", "extreme", "size")
        )
        made = np.isfinite(z) & np.isfinite(size)
        if not made.any():
            continue
        limit = -stdtrit(max(len(replicates) - 1, 1), FALSE_ALARMS / (2 * made.sum()))
        failed: Bools = made & extreme & (z > limit) & (size > TOLERANCES[check])
        worst = np.argmax(np.where(failed, size, -1) if failed.any() else np.where(made, z, -1))
        places = [(part, k) for part in parts for k in range(len(part.where))]
        part, k = places[worst]
        seen, expected = part.show(part.observed[k]), part.show(part.predicted[k])
        text = f"{part.where[k]}: observed {seen}, predicted {expected}"
        largest_first = sorted(np.flatnonzero(failed), key=lambda i: -size[i])
        misfits = [Gaps.misfit(*places[i]) for i in largest_first]
        advice = _advice(misfits, remedy)
        rows.append((check, not failed.any(), made.sum(), failed.sum(), text, advice))
    columns = ["check", "passed", "comparisons", "failed", "worst", "advice"]
    return pd.DataFrame(rows, columns=columns)


def _advice(misfits: list[str], remedy: Callable[[str], str]) -> str:
    mended: dict[str, list[str]] = {}
    for misfit in filter(None, dict.fromkeys(misfits)):
        mended.setdefault(remedy(misfit), []).append(misfit)
    return " ".join(
        f"For {' and '.join(kinds)}, try {way}." for way, kinds in mended.items() if way
    )


def in_words(checks: pd.DataFrame) -> str:
    """One line if every check passed; else a headline and a line for each failure."""
    failed = checks[~checks["passed"].astype(bool)]
    if not len(checks):
        return "No predictive check could be made."
    if not len(failed):
        return f"Predictive checks passed: {', '.join(checks['check'])}."
    lines = [
        f"  {row.check}: {row.failed} of {count(row.comparisons, 'comparison')}. Worst: {row.worst}"
        + f"\n    {row.advice}" * bool(row.advice)
        for row in failed.itertuples()
    ]
    headline = "PREDICTIVE CHECKS FAILED: the model does not reproduce these features of the data."
    return "\n".join([headline, *lines])


def _checks(
    replicates: Replicates, conditions: list[Groups], at_draws: list[Replicates]
) -> Iterator[tuple[str, list[Gaps]]]:
    trials = replicates.trials
    whole, subjects = Groups.of(trials, ()), Groups.of(trials, "subject")
    every = [whole, *(groups for groups in conditions if len(groups) > 1)]
    if replicates.models_response:
        what = "accuracy" if replicates.has_accuracy else "responses"
        yield f"{what} by condition", [_shares(replicates, groups) for groups in every]
        yield f"{what} by subject", [_shares(replicates, subjects)]
    if replicates.has_accuracy:
        yield "accuracy by RT", [_accuracy_by_rt(replicates, groups) for groups in conditions]
    if trials.keeps_omissions:
        n = np.bincount(subjects.codes)[:, None].astype(float)
        omitted = choices.compare_omissions(replicates, subjects).apply(lambda x: x / n)
        yield "omissions by subject", [_proportions(subjects.labels(named=True), omitted, n)]
    yield "RT quantiles", [_quantiles(replicates, groups) for groups in conditions]
    if at_draws:
        yield "coverage", [_fitted_coverage(at_draws, groups) for groups in (whole, subjects)]
    else:
        yield "coverage", [_held_out_coverage(replicates, groups) for groups in (whole, subjects)]
    if np.median(np.bincount(trials.subject, trials.response >= 0)) >= FEWEST_RTS:
        lots, tail = [replicates], FAR_TAIL
        if at_draws and _inside([replicates], whole) - _inside(at_draws, whole) > OVERCOVERAGE:
            lots, tail = at_draws, FAR_TAIL_AT_A_DRAW
        yield "far tail", [_far_tail(lots, tail, groups) for groups in every]
    yield "independence of trials", [_dependence(replicates, at_draws)]


def _places(groups: Groups, values: list[str]) -> list[str]:
    return [f"{group}, {value}" for group in groups.labels(named=True) for value in values]


def _shares(replicates: Replicates, groups: Groups) -> Gaps:
    compared, n = choices.compare_shares(replicates, groups)
    if replicates.has_accuracy:
        return _proportions(groups.labels(named=True), compared[:1], n[:, None])
    where = _places(groups, [f"response {name}" for name in replicates.outcomes])
    return _proportions(where, compared, n[:, None])


def _accuracy_by_rt(replicates: Replicates, groups: Groups) -> Gaps:
    compared, n, _ = choices.compare_conditional_accuracy(replicates, groups)
    fifths = ["fastest", "second", "middle", "fourth", "slowest"]
    gaps = _proportions(_places(groups, [f"{name} fifth of RTs" for name in fifths]), compared, n)
    early, late = (FAST_ERRORS, SLOW_ERRORS), (SLOW_ERRORS, FAST_ERRORS)
    return replace(gaps, misfits=[early, early, ("", ""), late, late])


def _angle(share: Floats, n: Floats) -> Floats:
    """Anscombe's transform: a binomial share becomes near normal, with sd 1 / sqrt(4n + 2)."""
    return np.arcsin(np.sqrt(np.clip((share * n + 3 / 8) / (n + 3 / 4), 0, 1)))


def _binomial_z(share: Floats, n: Floats, expected: Floats | float) -> Floats:
    """The normal deviate of the exact chance of a share of `n` at least this far to one side."""
    hits, misses = share * n, (1 - share) * n
    fewer, more = betainc(misses, hits + 1, 1 - expected), betainc(hits, misses + 1, expected)
    chance = np.minimum(np.where(share < expected, fewer, more), 0.5)
    return np.where(share == expected, 0, -ndtri(np.maximum(chance, np.finfo(float).tiny)))


def _proportions(where: list[str], compared: Compared, n: Floats) -> Gaps:
    z, extreme = _distance(compared.apply(lambda share: _angle(share, n)), (4 * n + 2) ** -0.5)
    mean = np.ma.masked_invalid(compared.replicated).mean(axis=0).filled(np.nan)
    # Anscombe's transform overstates how rare a share near 0 or 1 is, such as no errors at all.
    z = np.minimum(z, _binomial_z(compared.observed, n, mean).ravel())
    predicted = compared.centre()
    size = np.abs(compared.observed - predicted)
    return Gaps(where, compared.observed.ravel(), predicted.ravel(), z, extreme, size.ravel())


def _quantiles(replicates: Replicates, groups: Groups) -> Gaps:
    compared, n = compare_quantiles(replicates, groups, _PROBABILITIES, split=True)
    names = [
        f"{p:.0%} quantile of {kind} RTs" for kind in replicates.outcomes for p in _PROBABILITIES
    ]
    z, extreme = _distance(compared.apply(np.log), 1e-9)
    z[n.ravel() < FEWEST_RTS] = np.nan
    observed, predicted = compared.observed.ravel(), compared.centre().ravel()
    size = np.abs(predicted / observed - 1)
    show = f"{{:.4g}} {replicates.trials.unit}".format
    of_any, of_errors = (
        [(LEADING_EDGE,) * 2, ("", ""), ("", TAIL)],
        [(FAST_ERRORS, SLOW_ERRORS)] * 3,
    )
    misfits = of_any + of_errors if replicates.has_accuracy else of_any
    return Gaps(_places(groups, names), observed, predicted, z, extreme, size, show, misfits)


def _held_out_coverage(replicates: Replicates, groups: Groups) -> Gaps:
    compared = compare_coverage(replicates, groups, _LEVEL)
    return _proportions(_places(groups, [_INSIDE]), compared, _n_rts(replicates, groups)[:, None])


def _mean_share(lots: list[Replicates], groups: Groups, level: float, where: str) -> Floats:
    """A column of `coverage`, averaged over lots of replicates."""
    return np.mean([coverage(each, groups, level)[where] for each in lots], axis=0).clip(0, 1)


def _inside(lots: list[Replicates], groups: Groups) -> Floats:
    return _mean_share(lots, groups, _LEVEL, "coverage")


def _n_rts(replicates: Replicates, groups: Groups) -> Floats:
    return np.bincount(groups.codes, ~np.isnan(replicates.trials.rt)).astype(float)


def _fitted_coverage(at_draws: list[Replicates], groups: Groups) -> Gaps:
    """The count inside one draw's intervals is binomial. Its mean over draws varies less."""
    observed, n = _inside(at_draws, groups), _n_rts(at_draws[0], groups)
    z, size = _binomial_z(observed, n, _LEVEL), np.abs(observed - _LEVEL)
    return Gaps(_places(groups, [_INSIDE]), observed, np.full(len(n), _LEVEL), z, n > 0, size)


def _far_tail(lots: list[Replicates], tail: float, groups: Groups) -> Gaps:
    """Trimmed data have too few RTs there, even after a model has bent to fit the rest of them."""
    observed, n = _mean_share(lots, groups, 1 - 2 * tail, "above"), _n_rts(lots[0], groups)
    size = np.abs(np.log(np.maximum(observed, np.finfo(float).tiny) / tail))
    where = _places(groups, [f"RTs beyond their {1 - tail:.1%} points"])
    z, predicted = _binomial_z(observed, n, tail), np.full(len(n), tail)
    return Gaps(where, observed, predicted, z, n > 0, size, "{:.2%}".format, [("", TAIL)])


def _dependence(replicates: Replicates, at_draws: list[Replicates]) -> Gaps:
    """The gap is the one that `Fit.autocorrelation` shows; single draws say if it is chance."""

    tables = [sequence.autocorrelation(each, 1, _LEVEL) for each in (replicates, *at_draws)]
    observed, predicted, n = tables[0][["observed", "predicted", "n"]].to_numpy(dtype=float).T
    tested = pd.concat(tables[1:] or tables)
    z = abs((tested["observed"] - tested["predicted"]).mean()) * np.sqrt(n)
    where = ["correlation of successive RT residuals"] * len(n)
    return Gaps(where, observed, predicted, z, n > 0, abs(observed - predicted), "{:z.2f}".format)


def _distance(compared: Compared, least_sd: Floats | float) -> tuple[Floats, Bools]:
    """The data's distance from the replicates' mean in their sds, and whether it is beyond all."""
    observed, replicated = compared.observed, np.ma.masked_invalid(compared.replicated)
    sd = np.maximum(replicated.std(axis=0, ddof=1), least_sd)
    z = np.abs(observed - replicated.mean(axis=0)) / sd
    extreme = (observed < replicated.min(axis=0)) | (observed > replicated.max(axis=0))
    return z.filled(np.nan).ravel(), extreme.filled(False).ravel()
