"""The kinds of trial that do not come from the modelled process, and their default priors."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from rtstan.design import Dirichlet, Normal, Pooled, Prior, parse_prior
from rtstan.families.time_power import TimePower, log_at_time_scale
from rtstan.structure import Settings
from rtstan.trials import Trials

OMISSION_SHARE = "omission_share"
SHARES_PRIOR = "shares"
ACCURACY = "slow_accuracy (logit)"
LAPSE = ("log a", "log b")
OMISSION_CONCENTRATION = 0.5
_SAVED = ("fast", "slow", "slow_lognormal", "omissions", "above_chance")
POOLED = Pooled(0.003, 1.5)
# A guess far faster than expected is still told from a lapse, but a far slower one is not.
GUESS_TIME_POWER, LAPSE_TIME_POWER = (0.75, 1.0), 1


@dataclass(frozen=True)
class Mixture:
    """Fast guesses, slow lapses and trials that never start; any may be absent.

    Attributes
    ----------
    concentration
        Of a Dirichlet prior on each subject's shares: the process's, then the guesses' and the
        lapses', where there are any.
    pooled
        Whether the shares are by default pooled over subjects, and take that prior only if given.
    fast, slow_lognormal
        The mean and sd of the log RT, in seconds, of a fast guess and of a "lognormal" lapse.
    slow
        A lapse's RT is "lognormal" (with one learned accuracy), "uniform", or "learned":
        log-normal(a, b) in ms, with each subject's own a and b.
    lapse_priors
        For "learned": the priors of log a and log b.
    fast_name, slow_name
        What the guesses' and the lapses' shares are called.
    omissions
        Whether data that keep omissions have a share of trials that never start.
    above_chance
        Whether a learned accuracy of lapses is at least that of a random choice.
    """

    concentration: tuple[float, ...]
    pooled: bool = False
    fast: tuple[float, float] | None = None
    slow: Literal["lognormal", "uniform", "learned"] | None = None
    lapse_priors: tuple[Normal, Normal] | None = None
    slow_lognormal: tuple[float, float] = (math.log(1.0), 1.5)
    fast_name: str = "fast_share"
    slow_name: str = "slow_share"
    omissions: bool = True
    above_chance: bool = True

    def shares(self, trials: Trials) -> list[str]:
        """The names of a subject's shares, in order."""
        present = {
            self.fast_name: self.fast,
            self.slow_name: self.slow,
            OMISSION_SHARE: self.omissions and trials.keeps_omissions,
        }
        return [name for name, part in present.items() if part]

    def learns_accuracy(self, trials: Trials) -> bool:
        return self.slow == "lognormal" and trials.correct_response is not None

    def default_priors(self, trials: Trials) -> dict[str, Prior]:
        priors: dict[str, Prior] = {}
        if self.learns_accuracy(trials):
            priors[ACCURACY] = Normal(1, 1.5)
        if self.shares(trials):
            priors[SHARES_PRIOR] = POOLED if self.pooled else self.dirichlet(trials)
        if self.lapse_priors:
            priors |= dict(zip(LAPSE, self.lapse_priors, strict=True))
        return priors

    def alternative_priors(self, trials: Trials) -> dict[str, Prior]:
        """An example of the other family that the shares' prior may have."""
        return {SHARES_PRIOR: self.dirichlet(trials)} if self.pooled and self.shares(trials) else {}

    def given_priors(
        self, priors: Mapping[str, Prior | str], trials: Trials
    ) -> Mapping[str, Prior | str]:
        """A Dirichlet prior may count omissions in data that turn out to be trimmed.

        Omissions are then conditioned on, and leaving out their number is its exact marginal.
        """
        prior = given_shares(priors)
        if isinstance(prior, Dirichlet) and trials.conditioned is not None:
            n = len(self.concentration)
            if not trials.keeps_omissions and len(prior.arguments) == n + 1 and n > 1:
                return {**priors, SHARES_PRIOR: Dirichlet(*prior.arguments[:n])}
        return priors

    def dirichlet(self, trials: Trials) -> Dirichlet:
        omissions = [OMISSION_CONCENTRATION] * (OMISSION_SHARE in self.shares(trials))
        return Dirichlet(*self.concentration, *omissions)

    def at_time_scale(self, time_scale: float) -> Self:
        """The mixture for a task with another time scale than 1, rounded as it is printed."""
        if time_scale == 1:
            return self

        def moved(lognormal: tuple[float, float], power: TimePower) -> tuple[float, float]:
            location, scale = log_at_time_scale(lognormal, power, time_scale)
            return math.log(float(f"{math.exp(location):.2g}")), round(scale, 2)

        return dataclasses.replace(
            self,
            fast=self.fast and moved(self.fast, GUESS_TIME_POWER),
            slow_lognormal=moved(self.slow_lognormal, LAPSE_TIME_POWER),
        )

    def settings(self) -> dict[str, Any]:
        """What a saved fit keeps of it, apart from its priors."""
        return {name: getattr(self, name) for name in _SAVED}

    def restored(self, settings: Settings | None) -> Self:
        """The mixture as a saved fit had it, if these are a saved fit's settings."""
        if not settings:
            return self
        return dataclasses.replace(self, **{name: settings["mixture"][name] for name in _SAVED})


def given_shares(priors: Mapping[str, Prior | str]) -> Prior | None:
    """The prior that was given for the shares, if any."""
    given = priors.get(SHARES_PRIOR) if isinstance(priors, Mapping) else None
    return parse_prior(given) if isinstance(given, str) else given


MIXTURES: dict[str | None, Mixture] = {
    "default": Mixture((10, 0.5, 0.5), pooled=True, fast=(math.log(0.1), 0.8), slow="lognormal"),
    "uniform": Mixture((10, 0.5), pooled=True, slow="uniform"),
    None: Mixture((10,), pooled=True),
}
