"""The exact decomposition's parameters: their priors, names and natural scales."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import block_diag

from rtstan.arrays import Floats
from rtstan.design import LKJ, Dirichlet, HalfNormal, Normal, Prior, resolve_priors
from rtstan.engine.program import Variables
from rtstan.errors import InputError
from rtstan.models.decomposition.coordinates import (
    COORDINATES,
    PARAMETERS,
    n_free,
    to_coordinates,
    to_values,
)
from rtstan.models.shared.groups import Group
from rtstan.structure import Draws, Quantities
from rtstan.trials import Trials

CENTRE_PRIORS: dict[str, Prior] = {
    "log decision_mean": Normal(-1, 1),
    "log decision_shape": Normal(0.7, 1.5),
    "log sensorimotor_mean": Normal(-1.5, 0.35),
    "sensorimotor_sd": HalfNormal(0.05),
}
EXPONENTIAL_MEAN_PRIOR = Normal(-1.5, 0.7)  # that mean is also the sd, and no simple RT
SD_PRIORS = (HalfNormal(0.5), HalfNormal(0.5), HalfNormal(0.5), HalfNormal(1.5))
DIMENSIONS = {
    "centre": ["coefficient"],
    "sd": ["varying"],
    "correlation": ["pair"],
    "mean_share": ["component"],
    "value": ["subject", "parameter"],
    "share": ["subject", "component"],
}


class Parameters:
    """The posterior's variables are those of `DIMENSIONS`.

    `centre` holds the central subject's parameters as `CENTRE_PRIORS` names them, `sd` and
    `correlation` how subjects vary in the coordinates, and `value` each subject's free parameters
    in seconds.
    """

    def __init__(self, family: str, priors: Mapping[str, Prior | str], trials: Trials) -> None:
        self.family, self.trials, self.n_free = family, trials, n_free(family)
        self.coefficients = list(CENTRE_PRIORS)[: self.n_free]
        effects = list(COORDINATES[: self.n_free]) if trials.n_subjects > 1 else []
        self.sds = [f"sd(subject) {name}" for name in effects]
        self.shares = ["outlier_share"] + ["omission_share"] * bool(np.isnan(trials.rt).any())

        defaults = {name: CENTRE_PRIORS[name] for name in self.coefficients}
        if family == "exponential":
            defaults["log sensorimotor_mean"] = EXPONENTIAL_MEAN_PRIOR
        defaults |= dict(zip(self.sds, SD_PRIORS, strict=False))
        defaults |= {"cor(subject)": LKJ(2)} if effects else {}
        defaults["shares"] = Dirichlet(10, *[0.5] * len(self.shares))
        self.priors = resolve_priors(defaults, priors)

        self.group = Group("subject", effects, np.arange(len(effects)), len(effects), self.priors)
        self.log_mean, self.log_sd = np.array(
            [self.priors[name].arguments for name in self.coefficients[:3]]
        ).T
        self.sensorimotor_sd_scale = self._scales(self.coefficients[3:])
        self.sd_scale = self._scales(self.sds)
        self.concentration = np.array(self.priors["shares"].arguments)
        self.share_trials = np.bincount(trials.subject) + 1 + self.concentration.sum()
        self.from_population = np.eye(self.n_free + len(self.shares), self.n_free)
        self.from_subject = block_diag(np.eye(self.n_free, len(effects)), np.eye(len(self.shares)))

    def stan_data(self) -> dict[str, Any]:
        return {
            "J": self.trials.n_subjects,
            "shares": len(self.shares),
            "share_trials": self.share_trials,
            "concentration": self.concentration,
            "K": self.n_free,
            "G": len(self.group),
            "from_population": self.from_population,
            "from_subject": self.from_subject,
            "log_prior_mean": self.log_mean,
            "log_prior_sd": self.log_sd,
            "sensorimotor_sd_prior_sd": self.sensorimotor_sd_scale,
            "sd_prior_sd": self.sd_scale,
            "lkj_eta": self.group.eta,
        }

    def name_draws(self, variables: Variables) -> xr.Dataset:
        """The posterior, from the variables of the Stan program."""
        beta, size = variables["beta"], variables["beta"].shape[:2]
        factor = variables.get("correlation", np.zeros((*size, 0, 0)))
        values = self.from_theta(self.theta(variables))
        values |= {
            "centre": to_centre(to_values(beta, self.family)),
            "sd": variables.get("sd", np.zeros((*size, 0))),
            "correlation": (factor @ factor.mT)[..., *self.group.upper],
            "mean_share": values["share"].mean(axis=-2),
        }
        labels = {
            "coefficient": self.coefficients,
            "varying": self.sds,
            "pair": self.group.pairs,
            "component": self.shares,
            "subject": self.trials.subjects,
            "parameter": PARAMETERS[: self.n_free],
        }
        return xr.Dataset(
            {name: (["chain", "draw", *dims], values[name]) for name, dims in DIMENSIONS.items()},
            {name: np.array(own, dtype=str) for name, own in labels.items()},
        )

    def theta(self, variables: Variables) -> Floats:
        """Each subject's coordinates and raw shares, from the variables of the Stan program."""
        shared = variables["beta"] @ self.from_population.T
        return variables["u"] @ self.from_subject.T + shared[..., None, :]

    def from_theta(self, theta: Floats) -> Draws:
        """`value` and `share`, from rows of the Stan program's theta."""
        odds = np.logaddexp(0, theta[..., self.n_free :]) ** 2 / self.share_trials[:, None]
        return {
            "value": to_values(theta[..., : self.n_free], self.family),
            "share": odds / (1 + odds.sum(axis=-1, keepdims=True)),
        }

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        def half_normal(scale: Floats) -> Floats:
            return np.abs(rng.normal(0, scale, (n, len(scale))))

        logs = rng.normal(self.log_mean, self.log_sd, (n, 3))
        draws = {
            "centre": np.hstack([logs, half_normal(self.sensorimotor_sd_scale)]),
            "sd": half_normal(self.sd_scale),
            "correlation": self.group.draw_correlations(n, rng),
            "share": rng.dirichlet(self.concentration, (n, self.trials.n_subjects))[..., 1:],
        }
        return draws | {
            "mean_share": draws["share"].mean(axis=1),
            "value": self._draw_subjects(draws, self.trials.n_subjects, rng),
        }

    def with_newcomers(self, draws: Draws, n_new: int, rng: np.random.Generator) -> Draws:
        """Add subjects from the population, each with the shares of a fitted one at random."""
        n_draws, n_subjects = draws["value"].shape[:2]
        if n_new and n_subjects == 1:
            raise InputError(
                "A fit to one subject knows nothing of how subjects differ, so it cannot predict "
                f"another. Label the rows {self.trials.subjects[0]!r}."
            )
        like = np.arange(n_draws)[:, None], rng.integers(n_subjects, size=(n_draws, n_new))
        new = {"value": self._draw_subjects(draws, n_new, rng), "share": draws["share"][like]}
        return draws | {name: np.concatenate([draws[name], x], axis=1) for name, x in new.items()}

    def natural(self, draws: Draws) -> Quantities:
        trials = self.trials
        centre, own = from_centre(draws["centre"]), draws["value"]
        columns = dict(zip(PARAMETERS, range(self.n_free), strict=False))
        if self.family == "exponential":
            columns["sensorimotor_sd"] = columns["sensorimotor_mean"]
        scale = trials.per_second
        times = [
            Quantities.by_subject(n, trials.unit, scale * centre[:, k], scale * own[..., k], trials)
            for n, k in columns.items()
        ]
        shares = [
            Quantities.by_subject(name, "proportion", share.mean(axis=1), share, trials)
            for name, share in zip(self.shares, np.moveaxis(draws["share"], 2, 0), strict=True)
        ]
        return Quantities.join(times + shares)

    def _draw_subjects(self, population: Draws, n: int, rng: np.random.Generator) -> Floats:
        covariance = self.group.covariance(population["sd"], population["correlation"])
        z = rng.standard_normal((len(covariance), n, len(self.group)))
        effects = z @ np.linalg.cholesky(covariance).mT @ np.eye(len(self.group), self.n_free)
        centre = to_coordinates(from_centre(population["centre"]), self.family)
        return to_values(centre[:, None] + effects, self.family)

    def _scales(self, names: list[str]) -> Floats:
        return np.array([self.priors[name].arguments[0] for name in names])


def to_centre(values: Floats) -> Floats:
    """Free values on the scales of their priors."""
    return np.concatenate([np.log(values[..., :3]), values[..., 3:]], axis=-1)


def from_centre(centre: Floats) -> Floats:
    return np.concatenate([np.exp(centre[..., :3]), centre[..., 3:]], axis=-1)
