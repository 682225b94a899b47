"""Validate the detection of trimmed RTs and the fits to them, on simulated data, as the docs quote.

    python benchmarks/validate_trimming.py [STEP ...]

With no step, all are run. `shared_file` reads $RTSTAN_DATA. The exit status is 1 if any figure is
outside its bounds.
"""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from datasets import SIMULATED
from scipy import stats
from simulators import POPULATION, subjects, with_outcomes
from validate_priors import SEEDS, briefly_fitted, check_recovered, fitted, recovered, shared
from validating import check, run_steps

import rtstan
from rtstan import Fit, Race

FITTED_SIZE = 10, 300  # subjects, and trials for each
READ_SIZES = [(1, 300), (3, 200), (10, 300), (20, 60), (100, 40)]
READ_SETS = 100
TAILS = {
    "usual": POPULATION,
    "light": POPULATION | {"rate_correct": 6.0, "rate_error": 2.5, "threshold": 2.4},
}


def within_sds(sds: float, by: str | list[str] = "subject") -> Callable[[pd.DataFrame], pd.Series]:
    def kept(table: pd.DataFrame) -> pd.Series:
        rt = table.groupby(by)["rt"]
        return (table["rt"] - rt.transform("mean")).abs() < sds * rt.transform("std")

    return kept


TRIMMINGS = {
    "2 sd": within_sds(2),
    "2.5 sd": within_sds(2.5),
    "3 sd": within_sds(3),
    "0.35 to 1.1 s": lambda table: table["rt"].between(0.35, 1.1),
}


def whole(seed: int, size: tuple[int, int] = FITTED_SIZE, tail: str = "usual") -> pd.DataFrame:
    rng = np.random.default_rng([seed, *size])
    return with_outcomes(subjects(*size, rng, TAILS[tail]), rng)


def far_tail_fails(fit: Fit) -> bool:
    return not fit.checks().set_index("check").loc["far tail", "passed"]


def detection() -> None:
    """No model is fitted. Only the false alarms have bounds: few trials cannot show trimming."""

    def is_detected(table: pd.DataFrame) -> bool:
        return rtstan.read_trials(table[["subject", "rt"]], subject="subject").trimming_was_detected

    for size in READ_SIZES:
        for tail in TAILS:
            share = np.mean([is_detected(whole(seed, size, tail)) for seed in range(READ_SETS)])
            check(f"{size}, whole {tail} tails: taken for trimmed", share, 0, 0.1)
        tables = [whole(seed, size) for seed in range(READ_SETS // 4)]
        for label, kept in TRIMMINGS.items():
            share = np.mean([is_detected(table[kept(table)]) for table in tables])
            print(f"       {size}, {label}: detected in {share:.0%}", flush=True)


def shared_file() -> None:
    table = shared("trimmed")
    fit = fitted(Race(), table, 1, **SIMULATED)
    check_recovered("file", recovered(fit))
    check("file: the far tail fails", far_tail_fails(fit), 0, 0)
    ignored = fitted(Race(), table, 1, **SIMULATED, truncated=False)
    check("file, truncated=False: the far tail fails", far_tail_fails(ignored), 1, 1)


def trimmed() -> None:
    for label, kept in TRIMMINGS.items():
        tables = {seed: whole(seed) for seed in SEEDS}
        fits = [briefly_fitted(Race(), t[kept(t)], seed, **SIMULATED) for seed, t in tables.items()]
        print(f"       {label}: {sum(fit.trials.trimming_was_detected for fit in fits)} detected")
        check_recovered(label, pd.concat(map(recovered, fits)))
        check(f"{label}: sets that fail the far tail", sum(map(far_tail_fails, fits)), 0, 0)


def by_cell() -> None:
    """Each condition is trimmed alone, and read with its subject's extremes or with its own."""
    rng = np.random.default_rng(1)
    table = subjects(24, 400, rng).assign(emphasis=["speed", "accuracy"] * 4800)
    table["true_threshold"] *= np.where(table["emphasis"] == "speed", 0.7, 1.2)
    cell = ["subject", "emphasis"]
    table = with_outcomes(table, rng)
    table = table[within_sds(2.5, cell)(table)]
    rt = table.groupby(cell)["rt"]
    table = table.assign(fastest=rt.transform("min"), slowest=rt.transform("max"))
    truth = stats.gmean(table.groupby("subject")["true_rate_correct"].first())
    for truncated, should_fail in [(None, 1), (("fastest", "slowest"), 0)]:
        fit = briefly_fitted(Race(threshold="emphasis"), table, 1, **SIMULATED, truncated=truncated)
        rate = fit.estimates().query("subject.isna() and match == True")["mean"].item()
        print(f"       truncated={truncated}: the matching rate's error is {rate / truth - 1:.1%}")
        check("  the far tail fails", far_tail_fails(fit), should_fail, should_fail)


def widening() -> None:
    """Whole data, as they are and as the reader takes them when it sees a cut slow end."""
    ratios, n_failed = [], 0
    for seed in SEEDS:
        plain, observed = (
            briefly_fitted(Race(), whole(seed), seed, **SIMULATED, truncated=truncated)
            for truncated in (False, (None, "observed"))
        )
        n_failed += far_tail_fails(plain)
        before, after = plain.estimates(), observed.estimates()
        ratio = (after["upper"] - after["lower"]) / (before["upper"] - before["lower"])
        ratios.append(before.assign(ratio=ratio, of_population=before["subject"].isna()))
    check("whole data: sets that fail the far tail", n_failed, 0, 0)
    table = pd.concat(ratios).query("unit != 'proportion'")
    groups = table.groupby(["of_population", "parameter", "match"], dropna=False, observed=True)
    for key, ratio in groups["ratio"].mean().items():
        check(f"{key}: width of intervals, over that with no bounds", ratio, 0, 1.15)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rtstan.NotConvergedWarning)
    run_steps([detection, shared_file, trimmed, by_cell, widening])
