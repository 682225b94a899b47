"""From a first stage's predictions to the priors P_a and P_b (section 3.3.1). Times are in ms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.replicates import Array
from rtstan.design import Normal
from rtstan.errors import InputError
from rtstan.models.two_stage.elbow import best_segments, slow_weights
from rtstan.trials import Trials

# The paper's Prior 2, for log a and log b: what stands in where the data give no estimate.
DIFFUSE = (Normal(math.log(6.34), 0.15), Normal(math.log(0.45), 0.6))
PLAIN_KNOTS = (0.8, 0.95)  # the quantiles that stand in for a subject with no elbow
NO_SPREAD = 1e-6
WHOLE_TAIL = 3  # lapses were seen whole if RTs could be this many b above a, in logs


@dataclass(frozen=True)
class LapsePriors:
    """The priors of log a and log b, and each step on the way to them.

    `tables` has "quantiles" (Figure 4), "weights" (a row for each trial), "elbows" (a row for each
    subject) and "lapse_priors".
    """

    log_a: Normal
    log_b: Normal
    tables: dict[str, pd.DataFrame]


def diffuse_priors(time_scale: float) -> tuple[Normal, Normal]:
    """Prior 2, for lapses that are `time_scale` times as slow as the paper's."""
    log_a, log_b = DIFFUSE
    shift = math.log1p(math.log(time_scale) / math.exp(log_a.mean))  # a is itself a log RT
    return Normal(log_a.mean + shift, log_a.sd), log_b


def learn_lapse_priors(trials: Trials, predicted: Array, time_scale: float = 1) -> LapsePriors:
    """`predicted` holds replicates of the trials' RTs, in seconds: draws by trials."""
    rt = 1000 * trials.rt
    if np.isnan(rt).all():
        raise InputError(
            "No trial has a response, so there are no RTs to learn the priors of 'log a' and "
            "'log b' from. Check the deadline, or give both priors."
        )
    weight = np.full(len(trials), np.nan)
    quantiles, elbows = [], []
    for code, subject in enumerate(trials.subjects):
        is_theirs = trials.subject == code
        answered = is_theirs & ~np.isnan(rt)
        row: dict[str, Any] = {"subject": subject, "n": answered.sum(), "elbow": False}
        if answered.any():
            table, found = _find_elbow(
                np.sort(rt[answered]), 1000 * predicted[:, is_theirs].astype(float)
            )
            weight[answered] = slow_weights(rt[answered], found["knot_1_ms"], found["knot_2_ms"])
            a, b = lognormal_estimates(rt[answered], weight[answered])
            row |= found | {"weight": weight[answered].sum(), "a_hat": a, "b_hat": b}
            quantiles.append(table.assign(subject=subject)[["subject", *table]])
        elbows.append(row)

    by_subject = pd.DataFrame(elbows)
    used = (by_subject["a_hat"] > 0) & (by_subject["b_hat"] > NO_SPREAD)
    if (used & by_subject["elbow"]).any():  # the others have no RTs that the race cannot explain
        used &= by_subject["elbow"]
    is_cut_off = used.any() and _is_cut_off(trials, by_subject[used])
    used &= not is_cut_off
    by_subject["used"], usable = used, by_subject[used]
    have_elbows = bool(usable["elbow"].any())
    priors = pd.DataFrame(
        {"parameter": name, **prior_from(usable[f"{name}_hat"].to_numpy(), diffuse, have_elbows)}
        for name, diffuse in zip("ab", diffuse_priors(time_scale), strict=True)
    )
    if is_cut_off:
        priors["source"] = "the deadline or truncation cuts off the lapses: the paper's Prior 2"
    log_a, log_b = (Normal(*row) for row in priors[["mean_of_log", "sd_of_log"]].to_numpy())
    tables = {
        "quantiles": pd.concat(quantiles, ignore_index=True),
        "weights": trials.predictors("subject").assign(trial=trials.trial, rt_ms=rt, weight=weight),
        "elbows": by_subject,
        "lapse_priors": priors,
    }
    return LapsePriors(log_a, log_b, tables)


def lognormal_estimates(values: Floats, weight: Floats) -> tuple[float, float]:
    """The mean and sd of the logs that maximise the weighted log-normal likelihood."""
    logs = np.log(values)
    mean = np.average(logs, weights=weight)
    return float(mean), float(np.sqrt(np.average((logs - mean) ** 2, weights=weight)))


def _is_cut_off(trials: Trials, estimates: pd.DataFrame) -> bool:
    """Whether a deadline or an upper bound lies among the typical subject's lapses.

    The weighted RTs are then a thin slice below it, and b is far too small. A prior from that would
    let the lapses take over part of the race's own tail, and bias its parameters.
    """
    limit = np.minimum(trials.bounds[1], np.inf if trials.deadline is None else trials.deadline)
    log_limit = np.log([1000 * np.median(limit[trials.subject == j]) for j in estimates.index])
    return bool(np.median((log_limit - estimates["a_hat"]) / estimates["b_hat"]) < WHOLE_TAIL)


def _find_elbow(observed: Floats, predicted: Floats) -> tuple[pd.DataFrame, dict[str, Any]]:
    """One subject's quantiles with the fit of Eq. 3.8, and the knots that the weights are to use.

    Regressing the replicates' mean gives the same fit as regressing them all.
    """
    sets = _quantile_sets(predicted, len(observed))
    mean, variance = sets.mean(axis=0), sets.var(axis=0, ddof=1)
    segments = best_segments(observed, mean, 1 / variance)
    elbow = bool(segments and segments.slopes[2] < 1 and segments.knots[1] > np.median(observed))
    plain = np.quantile(observed, PLAIN_KNOTS, method="inverted_cdf")
    knots = segments.knots if segments and elbow else plain
    slopes = segments.slopes if segments else np.full(3, np.nan)
    table = pd.DataFrame(
        {
            "rank": np.arange(1, len(observed) + 1),
            "observed_ms": observed,
            "predicted_ms": mean,
            "predicted_sd_ms": np.sqrt(variance),
            "fitted_ms": segments.fitted if segments else np.nan,
        }
    )
    found = {
        "elbow": elbow,
        **{f"q{k}": np.searchsorted(observed, x, "right") for k, x in enumerate(knots, 1)},
        **{f"knot_{k}_ms": x for k, x in enumerate(knots, 1)},
        **{f"slope_{k}": x for k, x in enumerate(slopes, 1)},
    }
    return table, found


def _quantile_sets(predicted: Floats, n: int) -> Floats:
    """The 1/n, 2/n, ..., n/n quantiles of each replicate's RTs, which omissions may make fewer."""
    answered = (~np.isnan(predicted)).sum(axis=1, keepdims=True)
    place = (np.arange(1, n + 1) * answered - 1) // n
    return np.take_along_axis(np.sort(predicted, axis=1), place, axis=1)[answered[:, 0] > 0]


def prior_from(estimates: Floats, diffuse: Normal, have_elbows: bool) -> dict[str, Any]:
    """The log-normal prior that the subjects' estimates give, allowing for how few they are.

    The paper takes the maximum-likelihood mean and sd of their logs. A few estimates can lie close
    together by chance, and that sd would then pin every subject to them. So the variance here is a
    weighted mean of `diffuse`'s, with weight 1, and of that of a new estimate about the mean of
    these n, with weight n - 1. It is `diffuse`'s for one estimate, and tends to the paper's.

    Estimates from subjects with no elbow describe the race's own tail. They say roughly where
    lapses would begin, but not how much lapses vary.
    """
    n = len(estimates)
    mean, sd, spread = diffuse.mean, diffuse.sd, math.nan
    source = "no estimates: the paper's Prior 2"
    if n:
        mean, spread = lognormal_estimates(estimates, np.ones(n))
        if not have_elbows:
            source = "no elbows: the slowest RTs' median, with the spread of the paper's Prior 2"
        elif spread <= NO_SPREAD:
            source = "the estimates' median, with the spread of the paper's Prior 2"
        else:
            sd = math.sqrt((diffuse.sd**2 + (n + 1) * spread**2) / n)
            source = "the subjects' estimates, with a spread that allows for their number"
    return {
        "median": math.exp(mean),
        "mean_of_log": mean,
        "sd_of_log": sd,
        "sd_of_log_estimates": spread,
        "n_subjects": n,
        "source": source,
    }
