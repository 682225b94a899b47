"""`Fit`: a fitted model, and the tables that users ask of it."""

import math
import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import xarray as xr

from rtstan import storage
from rtstan.answers import LEVEL, Answers
from rtstan.checks import choices, distributions, predictions, sequence, verdict
from rtstan.checks import posterior as tables
from rtstan.checks.arviz_tree import as_tree
from rtstan.checks.coverage import coverage
from rtstan.checks.groups import By, Groups, as_names, check_groups, conditions
from rtstan.checks.headline import headline
from rtstan.checks.loo import Loo, leave_one_out
from rtstan.checks.new_rows import comparable, mostly_among
from rtstan.checks.replicates import SETS_AT_A_DRAW, USUAL_DRAWS, Replicates, affordable_draws
from rtstan.errors import whole_number
from rtstan.evidence.marginal import MarginalLikelihood, marginal_likelihood
from rtstan.structure import Draws, Outcomes, Settings, Structure
from rtstan.text import Text
from rtstan.trials import Trials
from rtstan.trials.overview import inferences
from rtstan.trials.wording import count

PRIOR_DRAWS = 1000
DATASETS = ("posterior", "sample_stats", "unconstrained", "whitening")


class NotConvergedWarning(UserWarning):
    """Estimates were asked of a fit that has not converged."""


class Specification(Protocol):
    """The part of a model that a fit uses."""

    def bind(
        self, trials: Trials, settings: Settings | None = None, **learned: Any
    ) -> Structure: ...

    def arguments(self) -> dict[str, Any]: ...


def thin(posterior: xr.Dataset, n: int | None = None) -> Draws:
    """All the draws, or `n` spread evenly over the chains; more than there are repeats some."""
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    picked = slice(None) if n is None else (np.arange(n) * total) // n
    return {
        str(name): variable.to_numpy().reshape(total, *variable.shape[2:])[picked]
        for name, variable in posterior.data_vars.items()
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Answers):
    """A model fitted to trials. `Answers` has the methods for its estimates and effects.

    Attributes
    ----------
    posterior, sample_stats
        The draws, and the sampler's statistics, by chain and draw.
    unconstrained, whitening
        The draws as the sampler made them, and the change of variables that gives the posterior's.
        Both are empty for a variational fit, and for one that was saved in format 1.
    settings
        The priors, coding and contaminants that were used, defaults included.
    run
        How the fit was made and whether it converged: what `run.json` holds.
    tables
        "diagnostics" of every quantity, "per_trial" probabilities, and any that the model adds.
    learned, stages
        For a model fitted in stages: the settings that the earlier ones gave, and their fits.
    """

    model: Specification
    trials: Trials
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    unconstrained: xr.Dataset = field(default_factory=xr.Dataset)
    whitening: xr.Dataset = field(default_factory=xr.Dataset)
    settings: Settings = field(default_factory=dict)
    run: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    learned: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, "Fit"] = field(default_factory=dict)

    @cached_property
    def structure(self) -> Structure:
        return self.model.bind(self.trials, self.settings or None, **self.learned)

    @property
    def converged(self) -> bool | None:
        """Whether the chains met the rule. A variational fit has no chains, and gives None."""
        return self.run["converged"]

    @property
    def sampled(self) -> bool:
        """Whether the draws come from Markov chains, and not from an approximation."""
        return bool(self.run.get("attempts"))

    @property
    def prior_saw_data(self) -> bool:
        """Whether a prior was learned from the fitted trials, as in a two-stage fit."""
        return bool(self.stages or self.learned)

    def verdict(self) -> str:
        """One or two sentences on convergence."""
        run = self.run
        if not self.converged:
            return (
                f"NOT CONVERGED: {'; '.join(run['problems'])}. Do not report these numbers: "
                "try more draws, a simpler model or narrower priors."
            )
        r_hat, ess = tables.rounded_up(run["max_r_hat"]), int(run["min_ess_bulk"])
        return (
            f"Converged: no divergences, population-level R-hat at most {r_hat} "
            f"and bulk ESS at least {ess:,}."
        )

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        size = f"{len(self.trials):,} trials from {count(self.trials.n_subjects, 'subject')}"
        parts = [
            self.verdict(),
            f"{type(self.model).__name__} fitted to {size}, with seed {self.run['seed']}.",
            self.headline(),
            inferences(self.trials.with_columns(self.structure.columns)),
        ]
        return "\n\n".join(filter(None, parts))

    def headline(self, level: float = LEVEL) -> Text:
        """The effects, and then the population's estimates, as text."""
        with warnings.catch_warnings(action="ignore", category=NotConvergedWarning):
            summary = self.summary(level)
        return Text(headline(self.structure, self.draws(), self.term_effects, summary, level))

    def draws(self, n: int | None = None) -> Draws:
        """The posterior's variables as arrays with one axis of draws: all, or `n` of them."""
        return thin(self.posterior, n)

    def prior_draws(self) -> Draws:
        """The same variables drawn from the prior; the same ones on every call."""
        return self.structure.prior_draws(PRIOR_DRAWS, np.random.default_rng(0))

    def summary(self, level: float = LEVEL) -> pd.DataFrame:
        """The population-level quantities on their link scales, with diagnostics.

        `prior_dominated` marks those that the data barely moved from their prior.
        """
        self._warn_unless_converged()
        diagnostics = self.tables["diagnostics"]
        return tables.summarise(self.posterior, self.prior_draws(), diagnostics, level)

    def contaminants(self) -> pd.DataFrame:
        """The fitted rows with their own columns, and their probabilities of being contaminants."""
        return tables.side_by_side(self.trials.table, self.tables["per_trial"])

    def simulate(
        self, trials: Trials | None = None, draws: int | None = None, seed: int | None = None
    ) -> Outcomes:
        """Posterior predictive replicates as arrays, in seconds; by default from the fit's seed."""
        trials = self.trials if trials is None else comparable(self.trials, trials)
        n = affordable_draws(len(trials)) if draws is None else draws
        n = whole_number("draws", n, 1)
        return self.structure.simulate(self.draws(n), trials, self._rng(seed))

    def predict(
        self,
        trials: Trials | pd.DataFrame | None = None,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Simulated trials, one row for each posterior draw and each trial.

        Parameters
        ----------
        trials
            By default the fitted ones. A DataFrame needs only a subject column and the model's
            predictors; a subject that the fit has not seen is drawn from the population.
        draws
            By default 200, or fewer where the table would pass 20 million rows.
        seed
            By default the fit's, so that the same call gives the same table.

        Returns
        -------
        `draw`, `row` (the position in the DataFrame, or in `trials.table`), `subject`, the
        predictors, `rt` in the data's unit and, as far as the model has them, `response`,
        `correct_response` and `correct`. With no response, `rt` and `response` are missing.
        """
        rows = self.trials if trials is None else trials
        if not isinstance(rows, pd.DataFrame):
            comparable(self.trials, rows)
        n = predictions.table_draws(draws, len(rows))
        if trials is None and seed is None and n == affordable_draws(len(rows)):
            return predictions.as_table(self.structure, self.trials, self.replicates().simulated)
        return predictions.predict(self.structure, self.draws(n), rows, self._rng(seed))

    def replicates(self, trials: Trials | None = None, at_least: int = 0) -> Replicates:
        """The simulated data sets that checks compare with. The fitted trials' are made once."""
        enough = affordable_draws(len(self.trials), at_least) <= USUAL_DRAWS
        if enough and (trials is None or trials is self.trials):
            return self._replicates
        return self._replicate(self.trials if trials is None else trials, at_least)

    def coverage(
        self, by: By = "subject", level: float = LEVEL, trials: Trials | None = None
    ) -> pd.DataFrame:
        """The share of RTs inside their central predictive intervals, and `below` and `above` them.

        `n` counts the trials with an RT. `by` is any columns; `trials` may be held-out ones.
        """
        tables.check_level(level)
        replicates = self.replicates(trials, at_least=math.ceil(2 / (1 - level) - 1.001))
        groups = Groups.of(replicates.trials, by)
        return groups.beside(coverage(replicates, groups, level))

    def quantiles(
        self,
        by: By = None,
        probabilities: Sequence[float] = distributions.PROBABILITIES,
        level: float = LEVEL,
        trials: Trials | None = None,
        split: bool = True,
    ) -> pd.DataFrame:
        """Observed and predicted RT quantiles of each group's pooled trials, in the data's unit.

        `by` is by default the model's conditions. With `split`, each `outcome` has its own:
        correct and error, or each response where none is right.
        """
        replicates, groups = self._grouped(trials, by)
        return groups.beside(
            distributions.quantiles(replicates, groups, level, probabilities, split)
        )

    def accuracy(
        self, by: By = None, level: float = LEVEL, trials: Trials | None = None
    ) -> pd.DataFrame:
        """Observed and predicted accuracy among responses; in go/no-go, among all trials."""
        replicates, groups = self._grouped(trials, by)
        return groups.beside(choices.accuracy(replicates, groups, level))

    def shares(
        self, by: By = None, level: float = LEVEL, trials: Trials | None = None
    ) -> pd.DataFrame:
        """Each outcome's share: correct and error, or each response where none is right."""
        replicates, groups = self._grouped(trials, by)
        return groups.beside(choices.shares(replicates, groups, level))

    def omissions(
        self, by: By = "subject", level: float = LEVEL, trials: Trials | None = None
    ) -> pd.DataFrame:
        """Observed and predicted counts of omissions, out of `n` trials."""
        replicates, groups = self._grouped(trials, by)
        return groups.beside(choices.omissions(replicates, groups, level))

    def autocorrelation(self, lags: int = 20, level: float = LEVEL) -> pd.DataFrame:
        """The correlation of RT residuals some trials apart, beside what independence gives."""
        return sequence.autocorrelation(self.replicates(), lags, level)

    def checks(self, by: By = None, trials: Trials | None = None) -> pd.DataFrame:
        """The default predictive checks: whether each `passed`, and its `worst` comparison.

        They are made in the model's conditions, and also in the groups that `by` names.
        """
        replicates = self.replicates(trials)
        groups = check_groups(self.structure, replicates.trials, by)
        were_fitted = trials is None or mostly_among(trials, self.trials)
        at_draws = self._at_single_draws(replicates.trials) if were_fitted else []
        return verdict.judge(replicates, groups, at_draws, self.structure.remedy)

    def loo(self, executor: Executor | None = None) -> Loo:
        """How well the model predicts each trial when it is left out, by PSIS; per second of RT."""
        self._warn_unless_converged()
        return leave_one_out(self, executor)

    def marginal_likelihood(
        self, seed: int | None = None, executor: Executor | None = None
    ) -> MarginalLikelihood:
        """The `log` density of the trials under the model and its priors, and its `error`.

        It is per second of RT, by bridge sampling, and by default from the fit's seed. Where the
        draws cannot support a number both are NaN, and `lower` and `upper` bound the log.
        """
        return marginal_likelihood(self, seed, executor)

    def to_arviz(
        self, log_likelihood: bool = False, predictions: bool = False, thin: int = 1
    ) -> xr.DataTree:
        """The posterior, the sampler's statistics and the observed data, with named coordinates.

        `log_likelihood` adds each trial's, per second of RT, and `predictions` a replicate of the
        trials for each draw. `thin` keeps one draw in that many.
        """
        kept = {"draw": slice(None, None, whole_number("thin", thin, 1))}
        fit = replace(self, posterior=self.posterior.isel(kept))
        groups = fit.posterior, self.sample_stats.isel(kept), fit.draws()
        return as_tree(
            self.structure, *groups, log_likelihood, self._rng(None) if predictions else None
        )

    def with_columns(self, columns: By = None, by: By = None) -> Self:
        """The fit as it leaves this process, with only the declared and modelled columns.

        It also keeps `columns`, and whatever checks that are grouped `by` these names need.
        """
        predictors = [*self.structure.columns, *as_names(by)]
        trials = self.trials.with_columns(predictors, as_names(columns))
        stages = {name: stage.with_columns(columns, by) for name, stage in self.stages.items()}
        return replace(self, trials=trials, stages=stages)

    def save(self, path: str | PathLike[str], columns: By = None) -> None:
        """Write the fit to one netCDF file, which `rtstan.load` reads.

        Of the data, it holds the declared and the modelled columns, and any further `columns`.
        """
        storage.write(self.with_columns(columns)._contents(), path)

    @cached_property
    def _replicates(self) -> Replicates:
        return self._replicate(self.trials, 0)

    def _replicate(self, trials: Trials, at_least: int) -> Replicates:
        n = affordable_draws(len(comparable(self.trials, trials)), max(USUAL_DRAWS, at_least))
        return Replicates(trials, self.simulate(trials, n), self.structure.models_response)

    def _at_single_draws(self, trials: Trials) -> list[Replicates]:
        """As many data sets again as `replicates` has, in lots that each come from one draw."""
        n_lots = max(affordable_draws(len(trials)) // SETS_AT_A_DRAW, 1)
        draws, rng = self.draws(n_lots), np.random.default_rng([self.run["seed"], 5])
        lots = ({name: x[[k] * SETS_AT_A_DRAW] for name, x in draws.items()} for k in range(n_lots))
        simulate, models_response = self.structure.simulate, self.structure.models_response
        return [Replicates(trials, simulate(lot, trials, rng), models_response) for lot in lots]

    def _grouped(self, trials: Trials | None, by: By) -> tuple[Replicates, Groups]:
        replicates = self.replicates(trials)
        return replicates, conditions(self.structure, replicates.trials, by)

    def _warn_unless_converged(self) -> None:
        if self.converged is False:
            warnings.warn(self.verdict(), NotConvergedWarning, stacklevel=3)

    def _rng(self, seed: int | None) -> np.random.Generator:
        own = self.run["seed"] if seed is None else predictions.whole_number("seed", seed, 0)
        return np.random.default_rng([own, 1])

    def _contents(self) -> storage.Contents:
        trial_tables, trial_attributes = self.trials.to_tables()
        return storage.Contents(
            attributes={
                "model": type(self.model).__name__,
                "arguments": self.model.arguments(),
                "trials": trial_attributes,
                "run": self.run,
                "learned": self.learned,
                "settings": self.settings,
            },
            datasets={name: getattr(self, name) for name in DATASETS},
            tables={"trials": trial_tables, "tables": self.tables},
            stages={name: stage._contents() for name, stage in self.stages.items()},
        )
