"""A study of many simulated data sets. Each is fitted on a worker, which returns only tables."""

import dataclasses
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import cloudpickle
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from rtstan.checks.groups import By, as_names
from rtstan.checks.posterior import check_level
from rtstan.engine.options import Options
from rtstan.engine.pools import ONE_BLAS_THREAD
from rtstan.engine.sources import programs, read_sources
from rtstan.engine.workers import Workers, open_workers
from rtstan.errors import InputError, SamplingError, ToolchainError, whole_number
from rtstan.fit import Fit
from rtstan.models.base import Model
from rtstan.studies.study import FAILED, Job, Study, check_model, run_row, stacked
from rtstan.studies.truth import Alteration, Source, Truth, altered
from rtstan.trials import Trials

Scorer = Callable[[Fit, Truth], pd.DataFrame]  # makes one table from a replication's fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Study):
    """`tables` has each scorer's tables, stacked by `replication`. `source` says in words where
    the true parameters came from."""

    model: Model
    trials: Trials
    seed: int
    source: str
    level: float
    tables: dict[str, pd.DataFrame]
    jobs: dict[int, Job]

    @classmethod
    def run(
        cls,
        model: Model,
        trials: Trials,
        scorers: dict[str, Scorer],
        replications: int,
        level: float,
        options: Options,
        truth: Model | Fit | Source | None,
        alter: Alteration | None,
        columns: By = None,
    ) -> Self:
        """Replication k depends only on the seed and k: not on the executor, or on the others."""
        check_model(model, trials)
        check_level(level)
        if isinstance(truth, Fit) and trials.arguments.get("time_scale") is None:
            # The RTs will be like the fit's, whatever those of `trials` are.
            trials = dataclasses.replace(trials, time_scale=truth.trials.time_scale)
        if not (isinstance(truth, Fit) and np.array_equal(truth.trials.rt, trials.rt, True)):
            trials = trials.without_varying_bounds()
        truth = model if truth is None else truth
        source = truth if isinstance(truth, Source) else Source.of(truth, model, trials)
        n = whole_number("replications", replications, 1)
        on_worker = dataclasses.replace(options, seed=0, executor=None, progress=False)
        sent_trials = trials.with_columns(model.bind(trials).columns, as_names(columns))
        study_hash = _study_hash(model, sent_trials, on_worker, scorers)

        jobs, tasks, records = {}, {}, {}
        for k, rng in enumerate(np.random.default_rng(options.seed).spawn(n)):
            seeded = dataclasses.replace(on_worker, seed=int(rng.integers(2**31)))
            draw = source.draw(rng)
            try:
                outcomes = source.simulate(draw, rng)
            except InputError as error:
                records[k] = _failure(seeded.seed, error)
                continue
            outcomes = altered(outcomes, trials, alter, rng) if alter else outcomes
            jobs[k], job = Job(model, trials, outcomes), Job(model, sent_trials, outcomes)
            tasks[k] = Replication(job, seeded, source.truth(draw), scorers, study_hash)

        with (
            open_workers(options.executor, processes=True, most=n) as workers,
            tqdm(total=len(tasks), unit="fit", disable=not options.progress) as bar,
        ):
            finished = workers.run(list(tasks.values()), bar.update, Record.has_tables)
        records |= zip(tasks, finished, strict=True)
        scored = {k: records[k].tables for k in tasks if records[k].has_tables()}
        if not scored:
            problem = records[0].run["problems"]
            raise SamplingError(f"Every replication failed. The first: {problem}")

        origin = source.description + " (then altered)" * bool(alter)
        return cls(
            description=f"{n:,} data sets of {len(trials):,} trials, simulated from {origin} with "
            f"seed {options.seed}, were fitted with {type(model).__name__}.",
            runs=pd.DataFrame([{"replication": k, **records[k].run} for k in range(n)]),
            model=model,
            trials=trials,
            seed=options.seed,
            source=origin,
            level=level,
            tables={
                name: stacked({k: tables[name] for k, tables in scored.items()}, "replication")
                for name in scorers
            },
            jobs=jobs,
        )

    def account(self) -> str:
        """What was run, and how many replications did not converge or failed."""
        outcome = "Every fit converged." if self.converged else self.shortfall()
        return f"{self.description} {outcome}".strip()

    def shortfall(self) -> str:
        """A sentence or two on the replications that did not end well; empty if all did."""
        unconverged = f"{self.n_unconverged:,} did NOT CONVERGE, and are included."
        failed = f"{self.n_failed:,} FAILED, and have no numbers: see runs."
        return " ".join([unconverged] * bool(self.n_unconverged) + [failed] * bool(self.n_failed))

    def data(self, replication: int) -> Trials:
        """One simulated data set. Fitting it with its seed in `runs` repeats the replication."""
        if replication not in self.jobs:
            raise InputError(f"There are no data for replication {replication!r}: see runs.")
        return self.jobs[replication].data()


class Record(NamedTuple):
    """A replication's row in `runs`, and its tables. One that failed has no tables."""

    run: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    def has_tables(self) -> bool:
        return bool(self.tables)


@dataclass(frozen=True)
class Replication:
    """The task of fitting one data set, with its chains run in turn, and scoring the fit."""

    job: Job
    options: Options
    truth: Truth
    scorers: dict[str, Scorer]
    study_hash: bytes

    def identity(self) -> bytes:
        assert self.job.outcomes is not None
        arrays = [self.job.outcomes.rt, self.job.outcomes.response, self.truth.natural.values]
        arrays += (self.truth.draw or {}).values()
        text = f"{self.options.seed} {self.truth.natural.rows.to_csv()}"
        return b"".join([self.study_hash, text.encode(), *(array.tobytes() for array in arrays)])

    def run(self, tag: str) -> Record:
        attempt = partial(self.job.fit, self.options, Workers(tag))
        with ONE_BLAS_THREAD:
            try:
                try:
                    fit = attempt()
                except SamplingError:  # if Stan was killed, a second try gives the same draws
                    fit = attempt()
            except Exception as error:
                faults = ToolchainError, MemoryError, OSError
                if isinstance(error, faults) or isinstance(error.__cause__, faults):
                    raise  # a fault of the machine would fail every replication
                return _failure(self.options.seed, error)
            tables = {name: score(fit, self.truth) for name, score in self.scorers.items()}
        return Record(run_row(fit), tables)


def _failure(seed: int, error: Exception) -> Record:
    problem = f"{type(error).__name__}: {error}"
    return Record({"seed": seed, "status": FAILED, "problems": problem}, {})


def _study_hash(
    model: Model, trials: Trials, options: Options, scorers: dict[str, Scorer]
) -> bytes:
    """Of all that the replications share, so that only the same study can resume from them."""
    tables, attributes = trials.to_tables()
    parts = [
        type(model).__name__,
        model.arguments(),
        attributes,
        [table.to_csv() for table in tables.values()],
        options,
        [read_sources(name).label for name in programs()],
    ]
    return hashlib.sha256(ascii(parts).encode() + cloudpickle.dumps(scorers)).digest()
