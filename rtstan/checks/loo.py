"""Leave-one-trial-out cross-validation by Pareto-smoothed importance sampling (PSIS).

Vehtari, Gelman and Gabry (2017), Statistics and Computing 27, 1413-1432.
"""

import math
import weakref
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from rtstan.arrays import Floats
from rtstan.checks.differences import se_over_subjects, se_over_trials
from rtstan.engine.workers import open_workers
from rtstan.errors import InputError
from rtstan.structure import Draws, Structure
from rtstan.trials import Trials

CHUNK = 2_000_000  # trials x draws at a time
MOST_AT_ONCE = 4  # chunks, so that memory does not grow with the number of cores either
FLAT = 0.01  # a log likelihood with a smaller range over the draws needs no smoothing

SAW_THE_DATA = (
    "The prior of this two-stage fit was estimated from the same trials, so it saw each trial that "
    "LOO leaves out: the elpd is optimistic beside that of a model with a fixed prior."
)
APPROXIMATE = (
    "The draws come from an approximation to the posterior, whose error the elpd shares and "
    "Pareto k does not show."
)
NOT_CONVERGED = "NOT CONVERGED: do not report this elpd."


class Fitted(Protocol):
    """The part of a `Fit` that LOO uses."""

    @property
    def structure(self) -> Structure: ...
    @property
    def posterior(self) -> xr.Dataset: ...
    @property
    def learned(self) -> dict[str, Any]: ...
    @property
    def stages(self) -> dict[str, Any]: ...
    @property
    def converged(self) -> bool | None: ...
    @property
    def sampled(self) -> bool: ...
    def draws(self) -> Draws: ...
    def with_columns(self) -> "Fitted": ...


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """The expected log predictive density (elpd) of left-out trials, per second of RT.

    Attributes
    ----------
    pointwise
        A row for each fitted trial: `subject`, `trial`, `elpd`, `p_loo`, `pareto_k` and `reliable`.
    good_k
        The largest Pareto k that this many draws can be trusted with.
    caveats
        What to know before reporting the elpd, in sentences.
    """

    pointwise: pd.DataFrame
    n_draws: int
    good_k: float
    caveats: tuple[str, ...]

    @property
    def elpd(self) -> float:
        return float(self.pointwise["elpd"].sum())

    @property
    def se(self) -> float:
        """The elpd's standard error over trials, as if they were independent."""
        return se_over_trials(self.pointwise["elpd"].to_numpy())

    @property
    def se_subjects(self) -> float:
        """Its standard error over subjects; NaN if there is only one."""
        return se_over_subjects(self.pointwise["elpd"].to_numpy(), self.pointwise["subject"])

    @property
    def p_loo(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p_loo"].sum())

    @property
    def n_unreliable(self) -> int:
        return int((~self.pointwise["reliable"]).sum())

    def __repr__(self) -> str:
        errors = f"{self.se:,.1f} over trials"
        if not math.isnan(self.se_subjects):
            errors += f", {self.se_subjects:,.1f} over subjects"
        numbers = (
            f"elpd {self.elpd:,.1f} (SE {errors}) per second of RT, p_loo {self.p_loo:,.1f}, "
            f"from {len(self.pointwise):,} trials and {self.n_draws:,} draws. "
            f"The largest Pareto k is {self.pointwise['pareto_k'].max():.2f}."
        )
        return "\n".join([*self.caveats, numbers])


_KNOWN: weakref.WeakKeyDictionary[Fitted, Loo] = weakref.WeakKeyDictionary()


def leave_one_out(fit: Fitted, executor: Executor | None = None) -> Loo:
    """LOO from the exact likelihood, in chunks of trials. It is computed once for each fit."""
    if fit not in _KNOWN:
        _KNOWN[fit] = _compute(fit, executor)
    return _KNOWN[fit]


def relative_efficiency(posterior: xr.Dataset) -> float:
    """As in ArviZ: the mean over all quantities of the ESS of their mean, for each draw."""
    size = posterior.sizes["chain"], posterior.sizes["draw"]
    values = [x.to_numpy().reshape(*size, -1) for x in posterior.data_vars.values() if x.size]
    ess = [array_stats.ess(x, chain_axis=0, draw_axis=1, method="mean") for x in values]
    return float(np.nanmean(np.hstack(ess))) / math.prod(size)


def psis(log_likelihood: Floats, r_eff: float) -> pd.DataFrame:
    """`elpd`, `p_loo`, `pareto_k` and whether it is `flat`, for each trial of draws by trials."""
    by_trial = np.ascontiguousarray(log_likelihood.T)
    with np.errstate(all="ignore"):
        log_weights, pareto_k = _smoothed(by_trial, r_eff)
    elpd = logsumexp(by_trial + log_weights, axis=1)
    p_loo = logsumexp(by_trial, axis=1) - math.log(by_trial.shape[1]) - elpd
    flat = np.ptp(by_trial, axis=1) < FLAT
    return pd.DataFrame({"elpd": elpd, "p_loo": p_loo, "pareto_k": pareto_k, "flat": flat})


def _smoothed(by_trial: Floats, r_eff: float) -> tuple[Floats, Floats]:
    """ArviZ's log weights and k. Where ties leave no tail to fit, the raw weights and NaN."""
    try:
        log_weights, pareto_k = array_stats.psislw(by_trial, r_eff=r_eff)
    except ValueError:
        if len(by_trial) > 1:
            halves = [_smoothed(half, r_eff) for half in np.array_split(by_trial, 2)]
            return np.vstack([w for w, _ in halves]), np.hstack([k for _, k in halves])
        log_weights, pareto_k = np.full_like(by_trial, np.nan), np.full(1, np.nan)
    failed = np.isnan(log_weights).any(axis=1)
    if failed.any():
        log_weights[failed] = -by_trial[failed] - logsumexp(
            -by_trial[failed], axis=1, keepdims=True
        )
    return log_weights, np.where(failed, np.nan, pareto_k)


def _compute(fit: Fitted, executor: Executor | None) -> Loo:
    structure = fit.with_columns().structure  # which goes to the workers, with its trials
    trials = structure.trials
    n_draws = fit.posterior.sizes["chain"] * fit.posterior.sizes["draw"]
    r_eff = relative_efficiency(fit.posterior) if fit.sampled else 1.0
    n_chunks = min(len(trials), math.ceil(len(trials) * n_draws / CHUNK))
    chunks = [trials.take(rows) for rows in np.array_split(np.arange(len(trials)), n_chunks)]
    with open_workers(executor, most=MOST_AT_ONCE) as workers:
        parts = workers.map(partial(_score, structure, fit.draws(), r_eff), chunks)
    table = pd.concat(parts, ignore_index=True)
    good_k = min(1 - 1 / math.log10(n_draws), 0.7)
    table["reliable"] = table.pop("flat") | (table["pareto_k"] <= good_k)
    table.insert(0, "subject", np.array(trials.subjects, dtype=object)[trials.subject])
    table.insert(1, "trial", trials.trial)
    return Loo(table, n_draws, good_k, _caveats(fit, table, good_k))


def _score(structure: Structure, draws: Draws, r_eff: float, trials: Trials) -> pd.DataFrame:
    log_likelihood = structure.log_likelihood(draws, trials)
    for row in np.flatnonzero(~np.isfinite(log_likelihood).all(axis=0)):
        raise InputError(
            f"LOO cannot be estimated: trial {trials.trial[row]} of subject "
            f"{trials.subjects[trials.subject[row]]!r} is impossible under some posterior draws. "
            "Fit a model with contaminants, under which every RT is possible."
        )
    return psis(log_likelihood, r_eff)


def _caveats(fit: Fitted, table: pd.DataFrame, good_k: float) -> tuple[str, ...]:
    n_unreliable = (~table["reliable"]).sum()
    high_k = (
        f"{n_unreliable:,} of {len(table):,} trials have a Pareto k above {good_k:.2f}, or none: "
        "their elpd is unreliable, and usually too high. The pointwise table shows which."
    )
    applies = {
        NOT_CONVERGED: not fit.converged,
        SAW_THE_DATA: fit.stages or fit.learned,
        APPROXIMATE: not fit.sampled,
        high_k: n_unreliable,
    }
    return tuple(text for text, holds in applies.items() if holds)
