"""A fit's marginal likelihood, and the Bayes factor between two fits."""

import math
import weakref
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from rtstan.checks.comparison import obstacle
from rtstan.engine.workers import Workers, open_workers
from rtstan.errors import InputError, whole_number
from rtstan.evidence.bridge import LogEstimate, log_normaliser
from rtstan.evidence.posterior import WhitenedPosterior
from rtstan.evidence.quadrature import Corrected
from rtstan.trials import Trials
from rtstan.trials.request import OBSERVED
from rtstan.trials.wording import option

SOME_DRAWS = 200  # at which the exact likelihood is computed
ONLY_BOUNDS = (
    "The draws cannot support a number, only these bounds. More draws narrow them: fit again with "
    "a larger draws=."
)


@dataclass(frozen=True, repr=False)
class MarginalLikelihood(LogEstimate):
    """The log density of the trials under a model and its priors, per second of each RT.

    `caveats` says what to know before reporting it, in sentences.
    """

    caveats: tuple[str, ...] = ()

    def __repr__(self) -> str:
        numbers = f"Log marginal likelihood, per second of RT: {self.log_in_words()}."
        return "\n".join([numbers, *[ONLY_BOUNDS] * self.is_bound, *self.caveats])


@dataclass(frozen=True, repr=False)
class BayesFactor(LogEstimate):
    """The log of one fit's marginal likelihood over another's: above zero favours the first."""

    caveats: tuple[str, ...] = ()

    @property
    def value(self) -> float:
        """The Bayes factor itself. Past 1e308 it is infinite."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    def __repr__(self) -> str:
        numbers = f"Log Bayes factor of the first fit over the second: {self.log_in_words()}."
        return "\n".join([numbers, self._reading(), *[ONLY_BOUNDS] * self.is_bound, *self.caveats])

    def _reading(self) -> str:
        if self.lower <= 0 <= self.upper:
            return "Within the Monte Carlo error, either model could be the favoured one."
        favoured = "first" if self.lower > 0 else "second"
        log = min(abs(self.lower), abs(self.upper)) if self.is_bound else abs(self.log)
        times = f"{math.exp(log):.3g}" if log < math.log(999) else f"{Decimal(log).exp():.1e}"
        return (
            f"The trials are {'at least ' * self.is_bound}{times} times as likely under the "
            f"{favoured} model as under the other."
        )


_KNOWN: weakref.WeakKeyDictionary[Any, dict[int, MarginalLikelihood]] = weakref.WeakKeyDictionary()


def marginal_likelihood(
    fit: Any, seed: int | None = None, executor: Executor | None = None
) -> MarginalLikelihood:
    """See `Fit.marginal_likelihood`. It is computed once for each fit and seed."""
    seed = whole_number("seed", fit.run["seed"] if seed is None else seed, 0)
    if reason := _refusal(fit):
        raise InputError(f"This fit has no marginal likelihood: {reason}")
    known = _KNOWN.setdefault(fit, {})
    if seed not in known:
        with open_workers(executor) as workers:
            found = _estimate(fit, workers, np.random.default_rng([seed, 6]))
        known[seed] = MarginalLikelihood(**vars(found), caveats=_caveats(fit))
    return known[seed]


def bayes_factor(
    one: Any, other: Any, *, seed: int | None = None, executor: Executor | None = None
) -> BayesFactor:
    """How much more likely the trials are under one fit's model and priors than under another's.

    The fits may be of different families, but must be of the same trials. The result has the
    natural `log`, its Monte Carlo `error`, and the factor itself as `value`. Where the draws cannot
    support a number those are NaN, and `lower` and `upper` bound the log. `seed` and `executor`
    are those of `Fit.marginal_likelihood`.
    """
    for name, fit in {"first": one, "second": other}.items():
        if not hasattr(fit, "unconstrained"):
            raise InputError(
                f"bayes_factor takes two fits, not a {type(fit).__name__}: call model.fit(trials) "
                "or rtstan.load(path) first."
            )
        if reason := _refusal(fit):
            raise InputError(f"The {name} fit has no marginal likelihood: {reason}")
    if reason := obstacle(one.structure, other.structure):
        raise InputError(f"The two fits have no Bayes factor: {reason}")
    a, b = (marginal_likelihood(fit, seed, executor) for fit in (one, other))
    found = BayesFactor.within(a.log - b.log, math.hypot(a.error, b.error))
    if found.is_bound:
        found = replace(found, lower=a.lower - b.upper, upper=a.upper - b.lower)
    return replace(found, caveats=tuple(dict.fromkeys(a.caveats + b.caveats)))


def _estimate(fit: Any, workers: Workers, rng: np.random.Generator) -> LogEstimate:
    structure = fit.structure
    corrected = Corrected.of(structure, fit.draws(SOME_DRAWS))
    posterior = WhitenedPosterior(
        structure, corrected.likelihood, fit.unconstrained, fit.whitening, workers
    )
    sampled = fit.sample_stats["lp"].to_numpy()
    return corrected.applied_to(log_normaliser(posterior, posterior.draws, sampled, rng))


def _refusal(fit: Any) -> str:
    """Why a fit has no marginal likelihood, and the way on; empty if it has one."""
    if not fit.sampled:
        return "it is variational, and has no posterior draws. Fit it with method='exact'."
    if fit.stages or fit.learned:
        return (
            "its lapses' priors were learned from these same trials, which would count them twice. "
            "Fit it with other contaminants, or give priors for 'log a' and 'log b' that were "
            "chosen without these data."
        )
    if not fit.unconstrained:
        return (
            "it was saved in format 1, which did not keep the draws as they were sampled. Fit the "
            "model again."
        )
    if not fit.converged:
        return f"it has NOT CONVERGED ({'; '.join(fit.run['problems'])}). Fit it with more draws."
    if fit.structure.contaminants.mixture.slow == "uniform" and _limit_saw_the_rts(fit.trials):
        return (
            "its uniform contaminants end at each subject's slowest RT, so they were fitted to "
            f"these same trials. Read the trials with the task's real {option('deadline')}, or "
            f"with truncated=(None, {OBSERVED!r}), which conditions on that RT."
        )
    return ""


def _limit_saw_the_rts(trials: Trials) -> bool:
    """Whether a uniform contaminant's end is set by an RT that the likelihood also counts."""
    if trials.deadline is not None and trials.arguments.get("deadline") != OBSERVED:
        return False
    is_slowest = trials.rt == pd.Series(trials.rt).groupby(trials.subject).transform("max")
    given = trials.subject[is_slowest & ~trials.is_modelled]
    return bool(np.setdiff1d(trials.subject[is_slowest], given).size)


def _caveats(fit: Any) -> tuple[str, ...]:
    scale = fit.trials.time_scale
    if scale == 1 or fit.trials.arguments.get("time_scale") is not None:
        return ()
    return (
        f"Default priors follow the time scale, and its value of {scale:g} was read from these "
        f"RTs. To settle it beforehand, give {option('time_scale')}.",
    )
