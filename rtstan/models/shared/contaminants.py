"""The contaminants' parameters for one set of trials (stan/functions/contaminants.stan)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln, ndtr

from rtstan.arrays import Floats, Ints
from rtstan.design import Normal, Pooled, Prior
from rtstan.models.shared.constants import of_normals
from rtstan.models.shared.mixture import ACCURACY, LAPSE, OMISSION_SHARE, SHARES_PRIOR, Mixture
from rtstan.models.shared.softplus import inverse_softplus
from rtstan.structure import Draws, Quantities
from rtstan.trials import Trials

LEAST_KEPT = 0.02  # a kind that is trimmed more than this fades out
LEAST = 1e-150  # a draw can round to its lower limit, which has no unconstrained value


class Contaminants:
    """A mixture with its priors, as it applies to the fitted trials.

    Its parameters are the last `n_columns` of theta. First come the `coefficients`, which all
    subjects share: the log of each pooled share's median odds, and the lapses' accuracy. Then come
    the `n_free` that are each subject's own: the shares, unconstrained, and log a and log b. Among
    draws they are the last of `beta`, `share` and `lapse`.
    """

    def __init__(self, mixture: Mixture, trials: Trials, priors: Mapping[str, Prior]) -> None:
        self.mixture, self._trials = mixture, trials
        self.shares = mixture.shares(trials)
        self.learns_accuracy = mixture.learns_accuracy(trials)
        self.learns_lapses = mixture.slow == "learned"
        self._is_bounded = self.learns_accuracy and mixture.above_chance

        prior = priors.get(SHARES_PRIOR)
        self.coefficients: dict[str, Prior] = {}
        if isinstance(prior, Pooled):
            median = Normal(math.log(prior.odds), prior.sd)
            self.coefficients = {f"median {name} (log odds)": median for name in self.shares}
            prior = mixture.dirichlet(trials)  # only for starting values and the shares' scale
        self.pooled = bool(self.coefficients)
        if self.learns_accuracy:
            self.coefficients[ACCURACY] = priors[ACCURACY]
        self.n_free = len(self.shares) + 2 * self.learns_lapses
        self.n_columns = len(self.coefficients) + self.n_free
        self._concentration = np.array(prior.arguments if prior else [1.0])
        self._share_trials = np.bincount(trials.subject) + 1 + self._concentration.sum()
        lapse = [priors[name].arguments if self.learns_lapses else (0, 1) for name in LAPSE]
        self._lapse_mean, self._lapse_sd = np.array(lapse, dtype=float).T

    def labels(self) -> dict[str, Sequence[Any]]:
        return {"component": self.shares, "lapse_parameter": ["a", "b"] * self.learns_lapses}

    def stan_data(self) -> dict[str, Any]:
        kinds = {self.mixture.fast_name: 0, self.mixture.slow_name: 1, OMISSION_SHARE: 3}
        return {
            "learn_accuracy": self.learns_accuracy,
            "bound_accuracy": self._is_bounded,
            "pooled": self.pooled,
            "shares": len(self.shares),
            "learn_lapses": self.learns_lapses,
            "share_kind": np.eye(4)[[kinds[name] for name in self.shares]],
            "share_trials": self._share_trials,
            "concentration": self._concentration[: 0 if self.pooled else None],
            "lapse_prior_mean": self._lapse_mean,
            "lapse_prior_sd": self._lapse_sd,
        }

    def log_constant(self) -> float:
        """What the priors in contaminants.stan leave out, and the bound on the lapses' accuracy."""
        each = len(self.shares) * math.log(2)  # of the Jacobian of share_log_odds
        if self.pooled:
            each -= len(self.shares) * math.log(2)  # a beta prime(1/2, 1)'s
        else:
            each += gammaln(self._concentration.sum()) - gammaln(self._concentration).sum()
        each += self.learns_lapses * of_normals(self._lapse_sd)
        total = self._trials.n_subjects * each
        if self._is_bounded:
            total -= stats.norm.logsf(self._chance_logit(), *self.coefficients[ACCURACY].arguments)
        return float(total)

    def uniform_limit(self, trials: Trials, subject: Ints) -> Floats:
        """Where each trial's uniform lapse ends. `subject` numbers new ones after the fitted ones.

        It is the subject's last deadline, or else their slowest RT; for a new one, the median.
        """
        fitted = self._trials
        limit = np.zeros(fitted.n_subjects)
        np.fmax.at(limit, fitted.subject, fitted.rt if fitted.deadline is None else fitted.deadline)
        return np.r_[limit, np.median(limit)][np.minimum(subject, len(limit))]

    def kept(self, trials: Trials) -> Floats:
        """Trials by shares: what each one's odds are divided by, to count its removed trials too.

        Pooled shares of guesses and lapses are those among the trials that trimming kept. Nothing
        is seen of the others, so a share of all the trials would be an extrapolation.
        """
        mixture, kept = self.mixture, np.ones((len(trials), len(self.shares)))
        if self.pooled and trials.truncated and mixture.fast and mixture.slow == "lognormal":
            for k, lognormal in enumerate([mixture.fast, mixture.slow_lognormal]):
                kept[:, k] = lognormal_between(*trials.bounds, *lognormal).clip(LEAST_KEPT)
        return kept

    def start(self) -> Floats:
        """Rough values of their columns of theta, for each subject."""
        shares = self._concentration[1:] / self._concentration.sum()
        raw = np.sqrt(np.outer(self._share_trials, shares) / 2)
        lapse = np.tile(self._lapse_mean[: 2 * self.learns_lapses], (len(raw), 1))
        shared = np.r_[np.log(shares / 2) if self.pooled else [], [0] * self.learns_accuracy]
        return np.hstack([np.tile(shared, (len(raw), 1)), raw, lapse])

    def reported_beta(self, beta: Floats) -> Floats:
        """The Stan program's beta, with the lapses' accuracy as a logit."""
        if not self._is_bounded:
            return beta
        logit = self._chance_logit() + np.logaddexp(0, beta[..., -1:])
        return np.concatenate([beta[..., :-1], logit], axis=-1)

    def within_bounds(self, beta: Floats, rng: np.random.Generator) -> Floats:
        """Prior draws of beta, with the lapses' accuracy drawn again from above chance."""
        if not self._is_bounded:
            return beta
        mean, sd = self.coefficients[ACCURACY].arguments
        above = stats.truncnorm((self._chance_logit() - mean) / sd, np.inf, mean, sd)
        return np.column_stack([beta[:, :-1], above.rvs(len(beta), rng)])

    def from_theta(self, theta: Floats) -> Draws:
        """`share`, `mean_share` and `lapse`, from draws of theta with any leading axes."""
        free = theta[..., theta.shape[-1] - self.n_free :]
        raw, log_lapse = np.split(free, [len(self.shares)], axis=-1)
        odds = np.logaddexp(0, raw) ** 2 / self._share_trials[:, None]
        return _named(_shares(odds), np.exp(log_lapse))

    def to_theta(self, draws: Draws) -> Floats:
        """Their columns of theta: draws by subjects by columns."""
        share = draws["share"]
        odds = share / (1 - share.sum(axis=2, keepdims=True))
        columns = [_unconstrained(np.sqrt(odds * self._share_trials[:, None]))]
        if self.coefficients:
            shared = draws["beta"][:, None, -len(self.coefficients) :].repeat(odds.shape[1], axis=1)
            if self._is_bounded:
                shared[..., -1] = _unconstrained(shared[..., -1] - self._chance_logit())
            columns.insert(0, shared)
        if self.learns_lapses:
            columns.append(np.log(draws["lapse"]))
        return np.dstack(columns)

    def prior_draws(self, n: int, rng: np.random.Generator, beta: Floats | None = None) -> Draws:
        """`share`, `mean_share` and `lapse`. Pooled shares need the draws of `beta`."""
        size, kept = (n, self._trials.n_subjects), 2 * self.learns_lapses
        if self.pooled and beta is not None:
            median = np.exp(beta[:, None, -len(self.coefficients) :][..., : len(self.shares)])
            shape = *size, len(self.shares)
            odds = 3 * median * rng.gamma(0.5, size=shape) / rng.exponential(size=shape)
            share = _shares(odds)
        else:
            share = rng.dirichlet(self._concentration, size)[..., 1:]
        lapse = rng.lognormal(self._lapse_mean[:kept], self._lapse_sd[:kept], (*size, kept))
        return _named(share, lapse)

    def natural(self, draws: Draws) -> list[Quantities]:
        """Each subject's shares, with their mean, and a and b, with their medians."""
        trials, parts = self._trials, []
        for k, name in enumerate(self.shares):
            share = draws["share"][..., k]
            parts.append(Quantities.by_subject(name, "proportion", share.mean(1), share, trials))
        for k, name in enumerate(self.labels()["lapse_parameter"]):
            lapse = draws["lapse"][..., k]
            parts.append(Quantities.by_subject(name, "log ms", np.median(lapse, 1), lapse, trials))
        return parts

    def describe(self) -> str:
        mixture, lines = self.mixture, []
        if mixture.fast:
            location, scale = mixture.fast
            lines.append(
                f"fast guesses: log-normal(log {1000 * math.exp(location):.0f} ms, {scale}), "
                "choosing at random"
            )
        if mixture.slow:
            location, scale = mixture.slow_lognormal
            time = {
                "lognormal": f"log-normal(log {math.exp(location):g} s, {scale})",
                "uniform": "uniform up to the deadline, or else the subject's slowest RT",
                "learned": "log-normal(a, b) in ms, with each subject's own a and b",
            }[mixture.slow]
            choice = "with one learned accuracy" if self.learns_accuracy else "choosing at random"
            choice += ", at chance or above" * self._is_bounded
            lines.append(f"slow lapses: {time}, {choice}")
        if (self.kept(self._trials) < 1).any():
            lines.append("their shares are of the trials that trimming kept")
        if OMISSION_SHARE in self.shares:
            lines.append("omissions: trials that the subject never started")
        if not lines:
            return "Contaminants: none"
        lines.append(f"each subject's {SHARES_PRIOR}: {', '.join(['the model', *self.shares])}")
        if self.pooled:
            lines.append(
                "pooled: each kind's median odds are learned, and a subject's may be far off"
            )
        return "\n  ".join(["Contaminants", *lines])

    def _chance_logit(self) -> float:
        return -math.log(len(self._trials.accumulators) - 1)


def lognormal_between(start: Floats, end: Floats, location: float, scale: float) -> Floats:
    """The probability of a log-normal time in each interval, which may start at zero."""
    with np.errstate(divide="ignore"):
        low, high = ((np.log(time) - location) / scale for time in (start, end))
    return np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))


def _shares(odds: Floats) -> Floats:
    return odds / (1 + odds.sum(axis=-1, keepdims=True))


def _unconstrained(y: Floats) -> Floats:
    return inverse_softplus(np.maximum(y, LEAST))


def _named(share: Floats, lapse: Floats) -> Draws:
    return {"mean_share": share.mean(axis=-2), "share": share, "lapse": lapse}
