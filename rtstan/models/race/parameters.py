"""The race's parameters for one design: their priors, names and natural scales."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rtstan.arrays import Floats
from rtstan.design import Design, Prior, resolve_priors
from rtstan.engine.program import Variables
from rtstan.models.race.hierarchy import RaceHierarchy
from rtstan.models.race.mixture import LAPSE, SHARES_PRIOR, Contaminants, Mixture
from rtstan.structure import Draws, Quantities
from rtstan.trials import Trials

DIMENSIONS = {
    "beta": ["coefficient"],
    "sd": ["varying"],
    "correlation": ["pair"],
    "mean_share": ["component"],
    "theta": ["subject", "column"],
    "share": ["subject", "component"],
    "lapse": ["subject", "lapse_parameter"],
    "w": ["item", "item_effect"],
}


class RaceParameters:
    """The posterior's variables are those of `DIMENSIONS`; one that a model lacks is empty.

    `theta` holds each subject's coefficients for the design's columns, `share` their contaminant
    shares, `lapse` their a and b, and `w` the crossed items' effects.
    """

    def __init__(
        self,
        formulas: Mapping[str, str],
        mixture: Mixture,
        priors: Mapping[str, Prior | str],
        trials: Trials,
    ) -> None:
        self.trials = trials
        self.design = Design.build(formulas, trials)
        self.contaminants = Contaminants(mixture, trials)
        defaults = self.design.default_priors() | self.contaminants.default_priors()
        self.priors = resolve_priors(defaults, priors)
        self.hierarchy = RaceHierarchy(self.design, self.contaminants, self.priors)
        shares = ["race", *self.contaminants.shares]
        self.concentration = np.array(self.priors[SHARES_PRIOR].arguments if shares[1:] else [1.0])
        self.share_trials = np.bincount(trials.subject) + 1 + self.concentration.sum()

    def labels(self) -> dict[str, Sequence[Any]]:
        """What the entries along each of the posterior's dimensions are."""
        hierarchy = self.hierarchy
        return {
            "coefficient": hierarchy.coefficients,
            "varying": hierarchy.sds,
            "pair": hierarchy.own.pairs + hierarchy.second.pairs,
            "component": self.contaminants.shares,
            "subject": self.trials.subjects,
            "column": self.design.column_names,
            "lapse_parameter": ["a", "b"] * self.contaminants.learns_lapses,
            "item": self.design.second.levels if self.design.second and hierarchy.n_items else [],
            "item_effect": hierarchy.second.effects,
        }

    def name_draws(self, variables: Variables) -> xr.Dataset:
        """The posterior, from the variables of the Stan program."""
        hierarchy, n_subjects = self.hierarchy, self.trials.n_subjects
        size = variables["beta"].shape[:2]

        def get(name: str, *shape: int) -> Floats:
            return variables.get(name, np.zeros((*size, *shape)))

        theta = get("u", n_subjects, 0) @ hierarchy.from_subject.T
        theta += (variables["beta"] @ hierarchy.from_population.T)[..., None, :]
        factors = [get(name, 0, 0) for name in ("subject_correlation", "second_correlation")]
        upper = hierarchy.own.upper, hierarchy.second.upper
        odds = get("share_odds", n_subjects, 0)
        share = odds / (1 + odds.sum(axis=-1, keepdims=True))
        values = {
            "beta": variables["beta"],
            "sd": get("sd", 0),
            "correlation": np.dstack(
                [(L @ L.mT)[..., *at] for L, at in zip(factors, upper, strict=True)]
            ),
            "mean_share": share.mean(axis=-2),
            "theta": theta[..., : self.design.n_columns],
            "share": share,
            "lapse": np.exp(theta[..., theta.shape[-1] - 2 * self.contaminants.learns_lapses :]),
            "w": get("w", 0, len(hierarchy.second)),
        }
        return xr.Dataset(
            {name: (["chain", "draw", *DIMENSIONS[name]], x) for name, x in values.items()},
            {name: np.array(own, dtype=str) for name, own in self.labels().items()},
        )

    def full_theta(self, draws: Draws) -> Floats:
        """theta with the contaminants' columns too, and log odds for their shares."""
        theta, share = draws["theta"], draws["share"]
        accuracy = draws["beta"][:, None, len(self.design.coefficients) :]
        log_odds = np.log(np.maximum(share, 1e-300)) - np.log1p(-share.sum(axis=2, keepdims=True))
        return np.dstack(
            [theta, accuracy.repeat(theta.shape[1], 1), log_odds, np.log(draws["lapse"])]
        )

    def from_full_theta(self, theta: Floats, beta: Floats, w: Floats) -> Draws:
        """Draws from the pilot's theta, whose shares are on the scale of `share_log_odds`."""
        first = theta.shape[2] - self.contaminants.n_free
        raw, lapse = np.dsplit(theta[..., first:], [len(self.contaminants.shares)])
        odds = np.logaddexp(0, raw) ** 2 / self.share_trials[:, None]
        return {
            "beta": np.tile(beta, (len(theta), 1)),
            "theta": theta[..., : self.design.n_columns],
            "share": odds / (1 + odds.sum(axis=2, keepdims=True)),
            "lapse": np.exp(lapse),
            "w": np.tile(w, (len(theta), 1, 1)),
        }

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        n_subjects = self.trials.n_subjects
        draws = self.hierarchy.draw_population(n, rng)
        theta, w = self.hierarchy.draw_members(draws, n_subjects, self.hierarchy.n_items, rng)
        share = rng.dirichlet(self.concentration, (n, n_subjects))[..., 1:]
        lapse = np.array([self.priors[name].arguments for name in LAPSE if name in self.priors])
        mean, sd = lapse.reshape(-1, 2).T
        return draws | {
            "mean_share": share.mean(axis=1),
            "theta": theta[..., : self.design.n_columns],
            "share": share,
            "lapse": rng.lognormal(mean, sd, (n, n_subjects, len(mean))),
            "w": w,
        }

    def natural(self, draws: Draws) -> Quantities:
        trials = self.trials
        parts = [self._linked(name, draws) for name in self.design.columns]
        for k, name in enumerate(self.contaminants.shares):
            own = draws["share"][..., k]
            parts.append(Quantities.by_subject(name, "proportion", own.mean(axis=1), own, trials))
        for k in range(draws["lapse"].shape[2]):
            own = draws["lapse"][..., k]
            parts.append(Quantities.by_subject("ab"[k], "log ms", np.median(own, 1), own, trials))
        return Quantities.join(parts)

    def _linked(self, parameter: str, draws: Draws) -> Quantities:
        """A log-linked parameter on its reporting grid, with no session or item effect."""
        rows, matrix = self.design.grid(parameter)
        population = draws["beta"][:, : len(self.design.coefficients)] @ self.design.population.T
        theta = np.concatenate([draws["theta"], population[:, None]], axis=1)  # at subject -1
        values = np.empty((len(theta), len(rows)))
        for subject, own in rows.groupby("subject").indices.items():
            values[:, own] = theta[:, subject, self.design.columns[parameter]] @ matrix[own].T
        unit = {"rate": "evidence/s", "threshold": "evidence"}.get(parameter, self.trials.unit)
        scale = self.trials.per_second if parameter == "nondecision" else 1
        labels = pd.Series([*self.trials.subjects, None]).iloc[rows["subject"]].to_numpy()
        rows = rows.rename(columns={name: f"{name}_data" for name in ("parameter", "unit")})
        rows = rows.astype(object).assign(subject=labels, parameter=parameter, unit=unit)
        return Quantities(rows, scale * np.exp(values))
