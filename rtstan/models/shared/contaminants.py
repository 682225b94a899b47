"""The contaminants' parameters for one set of trials (stan/functions/contaminants.stan)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rtstan.arrays import Floats, Ints
from rtstan.design import Prior
from rtstan.models.shared.mixture import LAPSE, OMISSION_SHARE, SHARES_PRIOR, Mixture
from rtstan.structure import Draws, Quantities
from rtstan.trials import Trials

LEAST_ODDS = 1e-300  # a prior draw of a share can round to zero, which has no unconstrained value


class Contaminants:
    """A mixture with its priors, as it applies to the fitted trials.

    Its parameters are the last `n_columns` of theta: the logit of the lapses' accuracy, which all
    subjects share, and then the `n_free` that are each subject's own: the shares, unconstrained,
    and log a and log b. Among draws they are the last of `beta`, `share` and `lapse`.
    """

    def __init__(self, mixture: Mixture, trials: Trials, priors: Mapping[str, Prior]) -> None:
        self.mixture, self._trials = mixture, trials
        self.shares = mixture.shares(trials)
        self.learns_accuracy = mixture.learns_accuracy(trials)
        self.learns_lapses = mixture.slow == "learned"
        self.n_free = len(self.shares) + 2 * self.learns_lapses
        self.n_columns = self.learns_accuracy + self.n_free
        self._concentration = np.array(priors[SHARES_PRIOR].arguments if self.shares else [1.0])
        self._share_trials = np.bincount(trials.subject) + 1 + self._concentration.sum()
        lapse = [priors[name].arguments if self.learns_lapses else (0, 1) for name in LAPSE]
        self._lapse_mean, self._lapse_sd = np.array(lapse, dtype=float).T

    def labels(self) -> dict[str, Sequence[Any]]:
        return {"component": self.shares, "lapse_parameter": ["a", "b"] * self.learns_lapses}

    def stan_data(self) -> dict[str, Any]:
        kinds = {self.mixture.fast_name: 0, self.mixture.slow_name: 1, OMISSION_SHARE: 3}
        return {
            "learn_accuracy": self.learns_accuracy,
            "shares": len(self.shares),
            "learn_lapses": self.learns_lapses,
            "share_kind": np.eye(4)[[kinds[name] for name in self.shares]],
            "share_trials": self._share_trials,
            "concentration": self._concentration,
            "lapse_prior_mean": self._lapse_mean,
            "lapse_prior_sd": self._lapse_sd,
        }

    def uniform_limit(self, trials: Trials, subject: Ints) -> Floats:
        """Where each trial's uniform lapse ends. `subject` numbers new ones after the fitted ones.

        It is the subject's last deadline, or else their slowest RT; for a new one, the median.
        """
        fitted = self._trials
        limit = np.zeros(fitted.n_subjects)
        np.fmax.at(limit, fitted.subject, fitted.rt if fitted.deadline is None else fitted.deadline)
        return np.r_[limit, np.median(limit)][np.minimum(subject, len(limit))]

    def start(self) -> Floats:
        """Rough values of their columns of theta, for each subject."""
        shares = self._concentration[1:] / self._concentration.sum()
        raw = np.sqrt(np.outer(self._share_trials, shares) / 2)
        lapse = np.tile(self._lapse_mean[: 2 * self.learns_lapses], (len(raw), 1))
        return np.hstack([np.zeros((len(raw), int(self.learns_accuracy))), raw, lapse])

    def from_theta(self, theta: Floats) -> Draws:
        """`share`, `mean_share` and `lapse`, from draws of theta with any leading axes."""
        free = theta[..., theta.shape[-1] - self.n_free :]
        raw, log_lapse = np.split(free, [len(self.shares)], axis=-1)
        odds = np.logaddexp(0, raw) ** 2 / self._share_trials[:, None]
        return _named(odds / (1 + odds.sum(axis=-1, keepdims=True)), np.exp(log_lapse))

    def to_theta(self, draws: Draws) -> Floats:
        """Their columns of theta: draws by subjects by columns."""
        share = draws["share"]
        odds = np.maximum(share / (1 - share.sum(axis=2, keepdims=True)), LEAST_ODDS)
        softplus = np.sqrt(odds * self._share_trials[:, None])
        columns = [softplus + np.log(-np.expm1(-softplus))]
        if self.learns_accuracy:
            columns.insert(0, draws["beta"][:, None, -1:].repeat(share.shape[1], axis=1))
        if self.learns_lapses:
            columns.append(np.log(draws["lapse"]))
        return np.dstack(columns)

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        """`share`, `mean_share` and `lapse`."""
        size, kept = (n, self._trials.n_subjects), 2 * self.learns_lapses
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
            lines.append(f"slow lapses: {time}, {choice}")
        if OMISSION_SHARE in self.shares:
            lines.append("omissions: trials that the subject never started")
        if not lines:
            return "Contaminants: none"
        lines.append(f"each subject's {SHARES_PRIOR}: {', '.join(['the model', *self.shares])}")
        return "\n  ".join(["Contaminants", *lines])


def _named(share: Floats, lapse: Floats) -> Draws:
    return {"mean_share": share.mean(axis=-2), "share": share, "lapse": lapse}
