"""What every study does: simulate data sets, fit each one, and account for them all."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from rtstan.checks.groups import By, as_names
from rtstan.engine.options import Options
from rtstan.engine.workers import open_workers
from rtstan.errors import InputError, SamplingError, whole_number
from rtstan.fit import Fit
from rtstan.models.base import Model, check_trials
from rtstan.structure import Outcomes
from rtstan.studies.replication import (
    CONVERGED,
    FAILED,
    UNCONVERGED,
    Plan,
    Record,
    Replication,
    Scorer,
    Truth,
)
from rtstan.studies.truth import Alteration, Source, altered
from rtstan.trials import Trials


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study:
    """Many simulated data sets, each fitted.

    Attributes
    ----------
    runs
        A row for every `replication`: its fit's `seed`, its `status` ("converged", "not converged",
        "failed" or "point estimates"), diagnostics, use of `quadrature`, and any `problems`.
    tables
        What was measured on each fit, stacked, with `replication` first.
    source
        Where the true parameters came from, in words.
    """

    model: Model
    trials: Trials
    seed: int
    source: str
    runs: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    outcomes: dict[int, Outcomes]

    @property
    def n_failed(self) -> int:
        return int((self.runs["status"] == FAILED).sum())

    @property
    def n_unconverged(self) -> int:
        return int((self.runs["status"] == UNCONVERGED).sum())

    def account(self) -> str:
        """What was run, and how many replications did not converge or failed."""
        text = (
            f"{len(self.runs):,} data sets of {len(self.trials):,} trials, simulated from "
            f"{self.source} with seed {self.seed}, were fitted with {type(self.model).__name__}."
        )
        if (self.runs["status"] == CONVERGED).all():
            return f"{text} Every fit converged."
        return f"{text} {self.shortfall()}".strip()

    def shortfall(self) -> str:
        """A sentence or two on the replications that did not end well; empty if all did."""
        unconverged = f"{self.n_unconverged:,} did NOT CONVERGE, and are included."
        failed = f"{self.n_failed:,} FAILED, and have no numbers: see runs."
        return " ".join([unconverged] * bool(self.n_unconverged) + [failed] * bool(self.n_failed))

    def data(self, replication: int) -> Trials:
        """One simulated data set. Fitting it with its seed in `runs` repeats the replication."""
        if replication not in self.outcomes:
            raise InputError(f"There are no data for replication {replication!r}: see runs.")
        own = self.outcomes[replication]
        return self.trials.with_outcomes(own.rt, own.response)

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return self.account()


def run_study(
    model: Model,
    trials: Trials,
    scorers: dict[str, Scorer],
    replications: int,
    options: Options,
    truth: Model | Fit | None = None,
    alter: Alteration | None = None,
    columns: By = None,
) -> Study:
    """Replication k depends on the seed and on k, not on the executor or on how many there are."""
    source = _checked_source(model, trials, truth)
    n = whole_number("replications", replications, 1)
    inner = dataclasses.replace(options, executor=None, progress=False)
    for_workers = trials.with_columns(model.bind(trials).columns, as_names(columns))
    plan = Plan(model, for_workers, inner, scorers)

    tasks: dict[int, Replication] = {}
    records: dict[int, Record] = {}
    seeds = []
    for k, rng in enumerate(np.random.default_rng(options.seed).spawn(n)):
        seeds.append(int(rng.integers(2**31)))
        draw = source.draw(rng)
        try:
            outcomes = source.simulate(draw, rng)
        except InputError as error:
            records[k] = Record.of_failure(error)
            continue
        outcomes = altered(outcomes, trials, alter, rng) if alter else outcomes
        true = Truth(source.natural(draw), draw if source.is_alike else None)
        tasks[k] = Replication(plan, seeds[k], outcomes, true)

    with (
        open_workers(options.executor, processes=True, most=n) as workers,
        tqdm(total=len(tasks), unit="fit", disable=not options.progress) as bar,
    ):
        finished = workers.run(list(tasks.values()), bar.update, Record.has_tables)
    records = dict(sorted((records | dict(zip(tasks, finished, strict=True))).items()))
    if not any(record.has_tables() for record in records.values()):
        raise SamplingError(f"Every replication failed. The first: {records[0].run['problems']}")

    runs = [{"replication": k, "seed": seeds[k], **record.run} for k, record in records.items()]
    return Study(
        model=model,
        trials=trials,
        seed=options.seed,
        source=source.description + " (then altered)" * bool(alter),
        runs=pd.DataFrame(runs),
        tables={name: _stacked(records, name) for name in scorers},
        outcomes={k: task.outcomes for k, task in tasks.items()},
    )


def _checked_source(model: Any, trials: Trials, truth: Model | Fit | None) -> Source:
    if not isinstance(model, Model):
        raise InputError(
            f"A study takes a model, such as rtstan.Race(), not a {type(model).__name__}. "
            "To simulate from a fit, pass its model first and the fit as truth=."
        )
    check_trials(trials)
    fitted = model.bind(trials)  # which refuses bad formulas and priors before any work
    source = Source.of(model if truth is None else truth, model, trials)
    if fitted.models_response and not source.structure.models_response:
        raise InputError(
            "The simulating model gives RTs alone, but the fitted one needs responses too. "
            "Read the trials with no response columns."
        )
    return source


def _stacked(records: dict[int, Record], name: str) -> pd.DataFrame:
    own = {k: record.tables[name] for k, record in records.items() if record.has_tables()}
    table = pd.concat(own.values(), ignore_index=True)
    numbers = np.repeat(list(own), [len(part) for part in own.values()])
    table = table.rename(columns={"replication": "replication_data"})
    return pd.DataFrame({"replication": numbers}).join(table)
