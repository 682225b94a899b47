"""Simulation-based calibration: whether a fit is the posterior of the model that it simulates.

Talts et al. (2018), arXiv:1804.06788.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rtstan.checks.posterior import percent
from rtstan.engine.options import Options
from rtstan.errors import InputError, whole_number
from rtstan.fit import Fit
from rtstan.models.base import Model
from rtstan.structure import Draws, Quantities
from rtstan.studies import pairing, uniformity
from rtstan.studies.simulation import Scorer, Simulation
from rtstan.studies.truth import Alteration, Truth
from rtstan.trials import Trials

REPLICATIONS = 200
LEVEL = 0.99
TOP_RANK = 99  # the number of thinned draws
FEWEST_DRAWS = 400
FEW_REPLICATIONS = 100
LOG_LIKELIHOOD = "log likelihood"


class Calibration(Simulation):
    """The result of `calibrate`.

    The bands are simultaneous over the ranks and, by Bonferroni's rule, over the quantities: a
    right model has any quantity outside them with a probability of at most `1 - level`.
    """

    @property
    def ranks(self) -> pd.DataFrame:
        """By `replication` and `quantity`, how many of 99 thinned draws are below the truth."""
        return self.tables["ranks"]

    @property
    def passed(self) -> bool:
        """Whether every quantity is inside the bands, and no replication failed."""
        return bool(self._summary["inside"].all()) and not self.n_failed

    def summary(self) -> pd.DataFrame:
        """For each quantity: its own `p_value`, that times the number of quantities, and whether
        it is `inside` the bands. A `mean_rank` above 0.5 means that estimates are too low."""
        return self._summary.copy()

    def ecdf(self) -> pd.DataFrame:
        """At each fractional `rank`, the share of ranks up to there less the uniform share.

        `lower` and `upper` are the bands; `own_lower` and `own_upper` those for one quantity alone.
        """
        points, parts = uniformity.points(TOP_RANK), []
        n = self.ranks["replication"].nunique()
        shared = uniformity.band(n, TOP_RANK, 1 - (1 - self.level) / len(self._by_quantity))
        single = uniformity.band(n, TOP_RANK, self.level)
        names = ["lower", "upper", "own_lower", "own_upper"]
        limits = dict(zip(names, shared + single, strict=True))
        for name, ranks in self._by_quantity.items():
            columns = {"difference": uniformity.counts(ranks, TOP_RANK), **limits}
            shares = {column: count / n - points for column, count in columns.items()}
            parts.append(pd.DataFrame({"quantity": name, "rank": points, **shares}))
        return pd.concat(parts, ignore_index=True)

    def verdict(self) -> str:
        summary = self._summary.sort_values("p_value", kind="stable")
        worst, n_outside = summary.iloc[0], (~summary["inside"]).sum()
        head = "Passed" if self.passed else "NOT CALIBRATED" if n_outside else "INCOMPLETE"
        return (
            f"{head}: {n_outside} of {len(summary)} quantities have ranks outside bands that are "
            f"simultaneous at {percent(self.level)} over all ranks and quantities. The smallest "
            f"p-value is {worst['p_value']:.2g}, or {worst['adjusted_p']:.2g} adjusted, for "
            f"{worst['quantity']}."
        )

    def __str__(self) -> str:
        few = f"Fewer than {FEW_REPLICATIONS} replications can show only gross faults."
        return "\n".join(
            [self.verdict(), self.account(), *[few] * (len(self.runs) < FEW_REPLICATIONS)]
        )

    @cached_property
    def _by_quantity(self) -> dict[str, np.ndarray]:
        groups = self.ranks.groupby("quantity", sort=False)["rank"]
        return {str(name): ranks.to_numpy() for name, ranks in groups}

    @cached_property
    def _summary(self) -> pd.DataFrame:
        quantities = self._by_quantity.values()
        p = np.array([uniformity.p_value(ranks, TOP_RANK) for ranks in quantities])
        return pd.DataFrame(
            {
                "quantity": list(self._by_quantity),
                "replications": [len(ranks) for ranks in quantities],
                "mean_rank": [ranks.mean() / TOP_RANK for ranks in quantities],
                "p_value": p,
                "adjusted_p": np.minimum(1, p * len(p)),
                "inside": p * len(p) > 1 - self.level,
            }
        )


def calibrate(
    model: Model,
    trials: Trials,
    *,
    replications: int = REPLICATIONS,
    level: float = LEVEL,
    truth: Model | None = None,
    alter: Alteration | None = None,
    **options: Any,
) -> Calibration:
    """Simulate from the prior with the design of `trials`, fit, and test the truths' ranks.

    `truth` and `alter`, which are those of `recover`, make the simulator wrong on purpose, to show
    what the test can detect. The options are those of `Model.fit`.
    """
    whole_number("replications", replications, 2)
    settings = Options.of(**options)
    if settings.chains * settings.draws < FEWEST_DRAWS:
        raise InputError(
            f"Ranks are taken among {TOP_RANK} thinned draws, which needs chains x draws of "
            f"{FEWEST_DRAWS} or more."
        )
    if isinstance(truth, Fit):
        raise InputError(
            "Ranks are uniform only for parameters drawn from the prior. To simulate from a fit, "
            "use recover."
        )
    if getattr(model, "learns_priors", False):
        raise InputError(
            "A two-stage model learns its prior from the data, so it has no prior to be calibrated "
            "against. Fix the priors of 'log a' and 'log b' to calibrate its second stage, or use "
            "recover."
        )
    scorers: dict[str, Scorer] = {"ranks": _ranks}
    return Calibration.run(model, trials, scorers, replications, level, settings, truth, alter)


def _ranks(fit: Fit, truth: Truth) -> pd.DataFrame:
    """Of the population, the log likelihood and one subject, since subjects are not independent."""
    draws = fit.draws(TOP_RANK)
    paired = pairing.pair(fit, draws, truth)
    coefficients = fit.structure.labels().get("coefficient", ())
    if truth.draw is not None and list(truth.coefficients) == list(coefficients):
        paired = Quantities.join([paired, _log_likelihood(fit, draws, truth.draw)])
    subject, first = paired.rows["subject"], fit.trials.subjects[0]
    kept = (subject.isna() | (subject == first)).to_numpy() & ~np.isnan(paired.values[0])
    if not kept.any():
        raise InputError("The simulating and the fitted model have no parameter in common.")
    true, values = paired.values[0, kept], paired.values[1:, kept]
    ties = np.random.default_rng(fit.run["seed"]).integers((values == true).sum(axis=0) + 1)

    rows = paired.rows[kept]
    names = pd.Series(pairing.quantity_names(rows), rows.index)
    names = names.where(rows["subject"].isna(), names + f" of subject {first}")
    return pd.DataFrame({"quantity": names, "rank": (values < true).sum(axis=0) + ties})


def _log_likelihood(fit: Fit, draws: Draws, true: Draws) -> Quantities:
    """It depends on the data, so it also catches a fit that ignores them."""
    both = {name: np.concatenate([true[name], values]) for name, values in draws.items()}
    total = fit.structure.log_likelihood(both, fit.trials).sum(axis=1)
    rows = pd.DataFrame({"subject": [None], "parameter": LOG_LIKELIHOOD, "unit": ""})
    return Quantities(rows, total[:, None])
