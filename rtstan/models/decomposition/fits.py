"""The fits of a decomposition, which say what their numbers rest on."""

import warnings
from abc import abstractmethod
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from rtstan.checks import posterior
from rtstan.fit import LEVEL, Fit, NotConvergedWarning, thin
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.parameters import PARAMETERS
from rtstan.models.decomposition.published import VariationalStructure, refuse_draws
from rtstan.structure import Draws
from rtstan.text import Text
from rtstan.trials.wording import count

LEAST_SHAPE = 0.05  # seconds: below it, the quadrature in stan/functions/convolution.stan is rough
LEAST_DECISION_SD = 0.005  # seconds: the same, with a gamma or exponential sensorimotor time
FAMILY_MEANS = (
    "Under each family, sensorimotor_mean and sensorimotor_sd are means of these subjects' "
    "estimates. They differ from the population's, which are those of its central subject."
)


class DecompositionFit(Fit):
    """What the fits of both methods have."""

    def families(self) -> pd.DataFrame:
        """The paper's Table 2: this sensorimotor family and those it was compared with, best first.

        The score is the LOO `elpd` (higher is better) or the `free_energy` (lower is better).
        `outliers` and the sensorimotor mean and sd are means over subjects, and over the
        conditions of any formula.
        """
        self._warn_unless_converged()
        return self.tables["families"]

    def reconstruction(self) -> pd.DataFrame:
        """Each subject's labelled outliers, and mean absolute reconstruction error without them."""
        trials, table = self.trials, self.tables["per_trial"]
        error = table["reconstruction_error"].abs().where(~table["outlier"])
        return pd.DataFrame(
            {
                "subject": trials.subjects,
                "n": np.bincount(trials.subject),
                "n_outliers": table["outlier"].groupby(trials.subject).sum(),
                "reconstruction_error": error.groupby(trials.subject).mean(),
                "unit": trials.unit,
            }
        )

    def notes(self) -> list[str]:
        """How outliers and any missing trials were treated, in sentences."""
        return cast(ExactStructure | VariationalStructure, self.structure).notes()

    @abstractmethod
    def trial_parameters(self) -> pd.DataFrame:
        """A point estimate of each trial's parameters, in the data's unit."""

    def _context(self) -> str:
        labelled = self.tables["per_trial"]["outlier"]
        lines = [*self.notes(), f"{labelled.sum():,} trials are labelled as outliers."]
        if len(table := self.tables["families"]) > 1:
            shown = table.drop(columns="caveats", errors="ignore")
            lines += ["", "Sensorimotor families, best first:", _text(shown)]
            lines += [FAMILY_MEANS] * self.sampled
            caveats = zip(table["family"], table.get("caveats", ()), strict=False)
            lines += [f"{family}: {text}" for family, text in caveats if text]
        return "\n".join(lines)


class ExactFit(DecompositionFit):
    """A decomposition sampled by Markov chains."""

    def prior_influence(self, level: float = LEVEL) -> pd.DataFrame:
        """How far the data moved the prior of each population parameter, on its natural scale.

        `sd_over_prior_sd` is on the scale of the prior itself: near 1, the estimate is the prior.
        It is that of the parameter's intercept; `summary` has those of a formula's effects.
        """
        moved = self.summary(level)[["name", "sd_over_prior_sd", "prior_dominated"]]
        names = moved.pop("name").str.removeprefix("log ")
        before = posterior.estimate(self.structure.natural(self.prior_draws()), level)
        after = posterior.without_fixed(self.estimates(level), self.structure)
        table = after[["parameter"]].assign(
            prior_lower=before["lower"], prior_upper=before["upper"]
        )
        table = table.join(after.drop(columns=["subject", "parameter"]))[after["subject"].isna()]
        return table.merge(moved.assign(parameter=names), on="parameter")

    def notes(self) -> list[str]:
        """How outliers and missing trials were treated, and where the density is rough."""
        values = self.trial_parameters()[["decision_mean", "decision_shape"]]
        mean, shape = values.to_numpy().T / self.trials.per_second
        is_skewed = cast(ExactStructure, self.structure).family in ("gamma", "exponential")
        error = "10% or more" if is_skewed else "about 1%"
        limits = {
            f"shape is under {1000 * LEAST_SHAPE:g} ms": shape < LEAST_SHAPE,
            f"time's sd is under {1000 * LEAST_DECISION_SD:g} ms": is_skewed
            & (np.sqrt(mean**3 / shape) < LEAST_DECISION_SD),
        }
        rough = [
            f"For {count(len(np.unique(self.trials.subject[past])), 'subject')} the decision "
            f"{limit}, so the density of their fastest RTs may be off by {error}."
            for limit, past in limits.items()
            if past.any()
        ]
        return [*super().notes(), *rough]

    def trial_parameters(self) -> pd.DataFrame:
        """At the posterior means of their logs."""
        structure = cast(ExactStructure, self.structure)
        mean = {name: values.mean(axis=0, keepdims=True) for name, values in self.draws().items()}
        values = structure.cell_values(structure.table, mean)[0] * self.trials.per_second
        return pd.DataFrame({n: values[cell[:, 0]] for n, cell in structure.table.index.items()})

    def headline(self, level: float = LEVEL) -> Text:
        with warnings.catch_warnings(action="ignore", category=NotConvergedWarning):
            moved = self.prior_influence(level).drop_duplicates("parameter")
        kept = zip(moved["parameter"], moved["sd_over_prior_sd"], strict=True)
        listed = ", ".join(f"{name} {share:.0%}" for name, share in kept)
        influence = (
            f"Posterior sd as a share of the prior's: {listed}. These are not estimates: near "
            "100%, the data said nothing of a parameter."
        )
        return Text(f"{super().headline(level)}\n\n{influence}\n{self._context()}")


class PointFit(DecompositionFit):
    """Where the variational EM stopped. It has no intervals, and `converged` is None."""

    def verdict(self) -> str:
        structure = cast(VariationalStructure, self.structure)
        return (
            "Variational EM on a fixed schedule: it has no resting point, and gives no intervals. "
            f"{structure.caveat()}"
        )

    def estimates(self, level: float = LEVEL, **choices: Any) -> pd.DataFrame:
        """Each subject's point estimates, as `mean`, and their means; the bounds are missing."""
        if choices:
            refuse_draws()
        table = posterior.estimate(self.structure.natural(thin(self.posterior)), level)
        return table.assign(lower=np.nan, upper=np.nan, level=np.nan)

    def summary(self, level: float = LEVEL) -> pd.DataFrame:
        """The means over subjects, in the columns of a sampled fit's summary."""
        population = self._population(level).rename(columns={"parameter": "name"})
        missing = ["sd", "lower", "upper", "level", "r_hat", "ess_bulk", "sd_over_prior_sd"]
        table = population[["name", "mean"]].reindex(columns=["name", "mean", *missing])
        return table.assign(prior_dominated=False)

    def headline(self, level: float = LEVEL) -> Text:
        table = self._population(level)[["parameter", "mean", "unit"]]
        energy = f"Free energy: {self.run['free_energy']:,.2f}, for densities per ms."
        return Text(f"Means over subjects:\n{_text(table)}\n\n{energy}\n{self._context()}")

    def trial_parameters(self) -> pd.DataFrame:
        values = self.posterior["value"].sel(parameter=list(PARAMETERS)).to_numpy()[0, 0]
        by_trial = values[self.trials.subject] * self.trials.per_second
        return pd.DataFrame(by_trial, columns=list(PARAMETERS))

    def draws(self, n: int | None = None) -> Draws:
        refuse_draws()

    def to_arviz(self, *_: Any, **__: Any) -> NoReturn:
        refuse_draws()

    def _population(self, level: float) -> pd.DataFrame:
        table = self.estimates(level)
        return table[table["subject"].isna()].reset_index(drop=True)


def _text(table: pd.DataFrame) -> str:
    return table.to_string(
        index=False, float_format=lambda x: f"{x:.1f}" if abs(x) >= 100 else f"{x:.3g}"
    )
