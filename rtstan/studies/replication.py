"""Fitting one simulated data set, as a task that any worker can do."""

import dataclasses
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from rtstan.engine.options import Options
from rtstan.engine.pools import ONE_BLAS_THREAD
from rtstan.engine.sources import programs, read_sources
from rtstan.engine.workers import Workers
from rtstan.errors import SamplingError, ToolchainError
from rtstan.fit import Fit
from rtstan.models.base import Model
from rtstan.structure import Draws, Outcomes, Quantities
from rtstan.trials import Trials

CONVERGED, UNCONVERGED, FAILED = "converged", "not converged", "failed"
UNSAMPLED = "point estimates"  # of a method that has no rule of convergence


@dataclass(frozen=True)
class Truth:
    """A replication's true parameters. `draw` is None unless the fitted model shares them."""

    natural: Quantities
    draw: Draws | None


# Each makes one table from a replication's fit.
Scorer = Callable[[Fit, Truth], pd.DataFrame]


@dataclass(frozen=True)
class Plan:
    """What the replications of a study share."""

    model: Model
    trials: Trials
    options: Options
    scorers: dict[str, Scorer]

    @cached_property
    def identity(self) -> bytes:
        tables, attributes = self.trials.to_tables()
        parts = [
            type(self.model).__name__,
            self.model.arguments(),
            attributes,
            [table.to_csv() for table in tables.values()],
            dataclasses.replace(self.options, seed=0),
            [read_sources(name).label for name in programs()],
        ]
        return hashlib.sha256(ascii(parts).encode() + cloudpickle.dumps(self.scorers)).digest()


@dataclass(frozen=True)
class Record:
    """How a replication went, and its tables unless it failed."""

    run: dict[str, Any]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of_failure(cls, error: Exception) -> "Record":
        return cls({"status": FAILED, "problems": f"{type(error).__name__}: {error}"})

    def has_tables(self) -> bool:
        return self.run["status"] != FAILED


@dataclass(frozen=True)
class Replication:
    """The fit is the one that `model.fit(trials, seed=seed)` gives, with its chains run in turn."""

    plan: Plan
    seed: int
    outcomes: Outcomes
    truth: Truth

    def identity(self) -> bytes:
        arrays = [self.outcomes.rt, self.outcomes.response, self.truth.natural.values]
        arrays += (self.truth.draw or {}).values()
        own = b"".join(array.tobytes() for array in arrays)
        return self.plan.identity + f"{self.seed} {self.truth.natural.rows.to_csv()}".encode() + own

    def run(self, tag: str) -> Record:
        with ONE_BLAS_THREAD:
            try:
                fit = self._fit_with_retry(tag)
            except Exception as error:
                if _is_the_machines_fault(error):
                    raise
                return Record.of_failure(error)
            tables = {name: score(fit, self.truth) for name, score in self.plan.scorers.items()}
        return Record(_account(fit), tables)

    def _fit_with_retry(self, tag: str) -> Fit:
        """A program that was killed gives, on a second try, what it would have given."""
        try:
            return self._fit(tag)
        except SamplingError:
            return self._fit(tag)

    def _fit(self, tag: str) -> Fit:
        trials = self.plan.trials.with_outcomes(self.outcomes.rt, self.outcomes.response)
        options = dataclasses.replace(self.plan.options, seed=self.seed)
        rng = np.random.default_rng(self.seed)
        return self.plan.model.fit_with(trials, options, Workers(tag), rng)


def _is_the_machines_fault(error: Exception) -> bool:
    """Such a fault would fail every replication, so it stops the study."""
    faults = ToolchainError, MemoryError, OSError
    return isinstance(error, faults) or isinstance(error.__cause__, faults)


def _account(fit: Fit) -> dict[str, Any]:
    rows = fit.run.get("quadrature") or [{"width": 0}]
    return {
        "status": {True: CONVERGED, False: UNCONVERGED, None: UNSAMPLED}[fit.converged],
        **{name: fit.run.get(name) for name in ("divergences", "max_r_hat", "min_ess_bulk")},
        "quadrature": bool(rows[-1]["width"]),
        "problems": "; ".join(fit.run.get("problems", [])),
    }
