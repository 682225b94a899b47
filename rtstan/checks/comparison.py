"""Comparing fits to the same trials by their leave-one-out predictions."""

import warnings
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from rtstan.checks.differences import from_best
from rtstan.checks.loo import leave_one_out
from rtstan.errors import InputError
from rtstan.structure import Structure
from rtstan.trials import Trials


class ComparisonWarning(UserWarning):
    """A compared fit's elpd has a caveat."""


def compare(*fits: Any, executor: Executor | None = None, **named: Any) -> pd.DataFrame:
    """Rank fits by PSIS-LOO, best first. Give them by name, in a dict, or as they are.

    Returns
    -------
    `model`; `elpd` per second of RT, with `se` over trials and `se_subjects`; `elpd_diff` from the
    best, with `se_diff` over trials and `se_diff_subjects`; its 95% `margin`, which is over
    subjects if there are five or more, and the `verdict` from that; `p_loo`; `max_pareto_k`;
    `n_unreliable` trials; `failed_checks`, with how many of their comparisons failed; and any
    `caveats`, each of which is also a warning.
    """
    models = _by_name(fits, named)
    (first, reference), *others = models.items()
    for name, fit in others:
        if reason := obstacle(reference.structure, fit.structure):
            raise InputError(f"{first!r} and {name!r} cannot be compared: {reason}")
    loos = {name: leave_one_out(fit, executor) for name, fit in models.items()}
    ranked = sorted(loos.items(), key=lambda item: -item[1].elpd)
    differences = from_best([loo.pointwise for _, loo in ranked])
    rows = []
    for place, (name, loo) in enumerate(ranked):
        rows.append(
            {
                "model": name,
                "elpd": loo.elpd,
                "se": loo.se,
                "se_subjects": loo.se_subjects,
                **differences.iloc[place],
                "p_loo": loo.p_loo,
                "max_pareto_k": loo.pointwise["pareto_k"].max(),
                "n_unreliable": loo.n_unreliable,
                "failed_checks": _failed_checks(models[name].checks()),
                "caveats": " ".join(loo.caveats),
            }
        )
        for caveat in loo.caveats:
            warnings.warn(f"{name}: {caveat}", ComparisonWarning, stacklevel=2)
    return pd.DataFrame(rows)


def _failed_checks(checks: pd.DataFrame) -> str:
    failed = checks[checks["failed"] > 0].itertuples()
    return ", ".join(f"{row.check} ({row.failed} of {row.comparisons})" for row in failed)


def obstacle(one: Structure, other: Structure) -> str:
    """Why two likelihoods are not of the same observations; empty if they are."""
    a, b = one.trials, other.trials
    again = "Fit both to the same Trials."
    if len(a) != len(b):
        return f"they are fits to different trials, {len(a):,} and {len(b):,} of them. {again}"
    differs = (_subjects(a) != _subjects(b)) | ~np.isclose(a.rt, b.rt, 0, 1.5e-6, equal_nan=True)
    if differs.any():
        return (
            f"they are fits to different trials: {differs.sum():,} differ in subject or RT, or "
            f"are in another order. {again}"
        )
    if not np.allclose(_deadlines(a), _deadlines(b), 0, 1e-9):
        return f"their deadlines differ, so their densities are of different events. {again}"
    if not np.allclose(a.bounds, b.bounds, 0, 1e-9) or (a.is_modelled != b.is_modelled).any():
        return f"their truncation differs, so their densities cover different ranges. {again}"
    if one.models_response != other.models_response:
        return (
            "only one models the response, so its density is of the choice and the RT, and the "
            "other's of the RT alone. To compare on RTs, read the trials with no response columns."
        )
    if one.models_response and not _same_responses(a, b):
        return f"their responses differ, or are coded into different alternatives. {again}"
    return ""


def _subjects(trials: Trials) -> np.ndarray:
    return np.array(trials.subjects, dtype=object)[trials.subject]


def _deadlines(trials: Trials) -> np.ndarray | float:
    return np.inf if trials.deadline is None else trials.deadline


def _same_responses(a: Trials, b: Trials) -> bool:
    """With two alternatives, knowing whether a response was right is knowing which it was."""
    if len(a.accumulators) != len(b.accumulators) or (a.nogo is None) != (b.nogo is None):
        return False
    if "accuracy" in (a.kind, b.kind) and a.correct is not None and b.correct is not None:
        return np.array_equal(a.correct, b.correct)
    one, other = (np.array([*t.accumulators, None], dtype=object)[t.response] for t in (a, b))
    return np.array_equal(one, other)


def _by_name(fits: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    for fit in [*(given.values() if isinstance(given, Mapping) else given), *named.values()]:
        if not hasattr(fit, "structure"):
            raise InputError(
                f"compare takes fits, not a {type(fit).__name__}: call model.fit(trials) or "
                "rtstan.load(path) first."
            )
    if isinstance(given, Mapping):
        pairs = [(str(name), fit) for name, fit in given.items()]
    else:
        pairs = [(f"{k + 1}: {type(fit.model).__name__}", fit) for k, fit in enumerate(given)]
    pairs += named.items()
    if len(pairs) < 2:
        raise InputError("compare needs two fits or more. For one, use fit.loo().")
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise InputError(f"Two of the fits are named {name!r}.")
    return dict(pairs)
