"""The variational method, applied to one set of trials."""

from dataclasses import asdict
from typing import NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from rtstan.arrays import Floats
from rtstan.errors import InputError
from rtstan.models.decomposition.late import LATE_RTS_REMOVED
from rtstan.models.decomposition.outliers import (
    check_decomposable,
    outlier_limit,
    outliers_in_words,
)
from rtstan.models.decomposition.parameters import PARAMETERS
from rtstan.models.decomposition.per_trial import per_trial_table
from rtstan.models.decomposition.variational import Start, fit_variational
from rtstan.structure import Draws, Outcomes, Quantities, Settings, Structure
from rtstan.trials import Trials
from rtstan.trials.wording import option

TIMES = (*PARAMETERS, "noise_sd")
USE_EXACT = "method='exact' (--method exact)"


def refuse_draws() -> NoReturn:
    raise InputError(
        "The variational method gives point estimates, so it has no priors, draws, predictions or "
        f"predictive checks. For those, use {USE_EXACT}."
    )


class VariationalStructure(Structure):
    """Its one "draw" is where the EM stopped: `value` has each subject's `TIMES`, in seconds."""

    models_response = False

    def __init__(
        self,
        family: str,
        start: Start,
        iterations: int,
        trials: Trials,
        settings: Settings | None = None,
    ) -> None:
        check_decomposable(trials)
        if settings:
            start, iterations = Start(**settings["start"]), settings["iterations"]
        self.trials, self.family, self.start, self.iterations = trials, family, start, iterations
        self.priors = {}
        self._lacks_late_rts = bool(settings and settings.get(LATE_RTS_REMOVED))
        limit = pd.Series(outlier_limit(trials)).groupby(trials.subject)
        self._limit = limit.max().to_numpy()
        _check(trials, varies=bool((limit.nunique() > 1).any()))

    def estimate(self) -> tuple[xr.Dataset, dict[str, pd.DataFrame]]:
        """Where the EM stops; and the "per_trial" table, and each subject's "free_energy"."""
        trials = self.trials
        found = fit_variational(
            1000 * trials.rt,
            trials.subject,
            1000 * self._limit,
            self.family,
            start=self.start,
            iterations=self.iterations,
        )
        value = np.column_stack([getattr(found, name) for name in TIMES]) / 1000
        point = xr.Dataset(
            {
                "value": (("subject", "parameter"), value),
                "outlier_share": ("subject", found.outlier_share),
            },
            {"subject": np.array(trials.subjects, dtype=str), "parameter": np.array(TIMES)},
        )
        times = np.column_stack([found.decision_time, found.sensorimotor_time]) / 1000
        return point.expand_dims(["chain", "draw"]), {
            "per_trial": per_trial_table(trials, found.p_outlier, times),
            "free_energy": pd.DataFrame(
                {"subject": trials.subjects, "free_energy": found.free_energy[-1]}
            ),
        }

    def caveat(self) -> str:
        return (
            f"The sensorimotor mean reflects its starting value ({self.start.sensorimotor_mean:g} "
            f"ms), and the sensorimotor sd the number of iterations ({self.iterations:,}): it "
            f"falls toward zero whatever the truth. To estimate either, use {USE_EXACT}."
        )

    def notes(self) -> list[str]:
        """How outliers and missing trials are treated, in sentences."""
        late = (  # in format 1, whose reader could drop them
            "No allowance is made for the trials set aside as past the deadline, so the fitted "
            "slow tail is too light."
        )
        trimmed = (
            "The variational method makes NO ALLOWANCE for the truncation bounds, so if the RTs "
            f"were trimmed, the fitted tails are too light. To allow for them, use {USE_EXACT}."
        )
        applies = {late: self._lacks_late_rts, trimmed: self.trials.trimming_was_detected}
        return [outliers_in_words(self.trials), *(text for text in applies if applies[text])]

    def settings(self) -> Settings:
        start = {name: x and float(x) for name, x in asdict(self.start).items()}
        return super().settings() | {"start": start, "iterations": self.iterations}

    def describe(self) -> str:
        start = asdict(self.start) | {"sensorimotor_sd": self.start.sd(self.family)}
        return "\n".join(
            [
                f"RT = inverse Gaussian decision time + {self.family} sensorimotor time + Gaussian "
                "noise, fitted to each subject alone by variational EM (Meibodi et al., 2022).",
                *self.notes(),
                self.caveat(),
                "",
                f"Starting values (time in ms; the time scale is {self.trials.time_scale:g})",
                *(f"  {name} = {value:g}" for name, value in start.items()),
            ]
        )

    def natural(self, draws: Draws) -> Quantities:
        """The population's values are the means over subjects, as in the paper's Table 2."""
        trials = self.trials
        times = np.moveaxis(draws["value"], 2, 0) * trials.per_second
        columns = [
            *((name, trials.unit, x) for name, x in zip(TIMES, times, strict=True)),
            ("outlier_share", "proportion", draws["outlier_share"]),
        ]
        return Quantities.join(
            [Quantities.by_subject(n, unit, x.mean(axis=1), x, trials) for n, unit, x in columns]
        )

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        refuse_draws()

    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        refuse_draws()

    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        refuse_draws()


def _check(trials: Trials, varies: bool) -> None:
    n_omitted = int(np.isnan(trials.rt).sum())
    beyond = {
        f"omissions, of which these data have {n_omitted:,}": n_omitted > 0,
        f"trimmed RTs, as {option('truncated')} declares": trials.arguments.get("truncated"),
        "a deadline that varies within a subject": varies,
    }
    for what in (what for what, found in beyond.items() if found):
        raise InputError(f"The variational method has no account of {what}. Use {USE_EXACT}.")
