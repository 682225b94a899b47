"""The kinds of trial that do not come from the race, and their priors."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtstan.arrays import Floats
from rtstan.design import Dirichlet, Normal, Prior
from rtstan.trials import Trials

SHARES = ("fast_share", "slow_share", "omission_share")
SHARES_PRIOR = "shares"
ACCURACY = "slow_accuracy (logit)"
LAPSE = ("log a", "log b")
SLOW_LOGNORMAL = (math.log(1.0), 1.5)
OMISSION_CONCENTRATION = 0.5


@dataclass(frozen=True)
class Mixture:
    """Fast guesses and slow lapses; either may be absent.

    Attributes
    ----------
    concentration
        Of the Dirichlet prior on each subject's shares: the race's, then each present kind's.
    fast
        The mean and sd of a fast guess's log RT in seconds.
    slow
        A lapse's RT is "lognormal" (`SLOW_LOGNORMAL`, with one learned accuracy), "uniform", or
        "learned": log-normal(a, b) in ms, with each subject's own a and b.
    lapse_priors
        For "learned": the priors of log a and log b.
    """

    concentration: tuple[float, ...]
    fast: tuple[float, float] | None = None
    slow: Literal["lognormal", "uniform", "learned"] | None = None
    lapse_priors: tuple[Normal, Normal] | None = None


MIXTURES: dict[str | None, Mixture] = {
    "default": Mixture((10, 0.5, 0.5), fast=(math.log(0.1), 0.8), slow="lognormal"),
    "uniform": Mixture((10, 0.5), slow="uniform"),
    None: Mixture((10,)),
}


class Contaminants:
    """A mixture as it applies to one set of trials. Omissions add trials that never start."""

    def __init__(self, mixture: Mixture, trials: Trials) -> None:
        self.mixture = mixture
        present = (mixture.fast, mixture.slow, trials.keeps_omissions)
        self.shares = [name for name, part in zip(SHARES, present, strict=True) if part]
        self.learns_accuracy = mixture.slow == "lognormal" and trials.correct_response is not None
        self.learns_lapses = mixture.slow == "learned"
        # A uniform lapse ends by the subject's last deadline, or else by their slowest RT.
        ends = trials.rt if trials.deadline is None else trials.deadline
        self.uniform_limit: Floats = np.zeros(trials.n_subjects)
        np.fmax.at(self.uniform_limit, trials.subject, ends)

    @property
    def n_columns(self) -> int:
        """How many columns of theta are theirs: the accuracy, the shares, then log a and log b."""
        return self.learns_accuracy + self.n_free

    @property
    def n_free(self) -> int:
        """How many of those are each subject's own."""
        return len(self.shares) + 2 * self.learns_lapses

    def default_priors(self) -> dict[str, Prior]:
        priors: dict[str, Prior] = {ACCURACY: Normal(1, 1.5)} if self.learns_accuracy else {}
        if self.shares:
            omissions = [OMISSION_CONCENTRATION] * ("omission_share" in self.shares)
            priors[SHARES_PRIOR] = Dirichlet(*self.mixture.concentration, *omissions)
        if self.mixture.lapse_priors:
            priors |= dict(zip(LAPSE, self.mixture.lapse_priors, strict=True))
        return priors

    def describe(self) -> str:
        lines = []
        if self.mixture.fast:
            location, scale = self.mixture.fast
            lines.append(
                f"fast guesses: log-normal(log {1000 * math.exp(location):.0f} ms, {scale}), "
                "choosing at random"
            )
        if self.mixture.slow:
            location, scale = SLOW_LOGNORMAL
            time = {
                "lognormal": f"log-normal(log {math.exp(location):g} s, {scale})",
                "uniform": "uniform up to the deadline, or else the subject's slowest RT",
                "learned": "log-normal(a, b) in ms, with each subject's own a and b",
            }[self.mixture.slow]
            choice = "with one learned accuracy" if self.learns_accuracy else "choosing at random"
            lines.append(f"slow lapses: {time}, {choice}")
        if "omission_share" in self.shares:
            lines.append("omissions: trials that the subject never started")
        if not lines:
            return "Contaminants: none"
        lines.append(f"each subject's {SHARES_PRIOR}: {', '.join(['race', *self.shares])}")
        return "\n  ".join(["Contaminants", *lines])
