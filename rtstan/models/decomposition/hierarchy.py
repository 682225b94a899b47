"""The decomposition's hierarchy, whose intercepts vary in the coordinates of coordinates.py."""

import dataclasses
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from rtstan.arrays import Bools, Floats
from rtstan.design import Design, Prior
from rtstan.engine.pilot import GaussianPrior
from rtstan.models.decomposition.coordinates import SD_UNIT, to_coordinates, to_logs
from rtstan.models.decomposition.design import intercept_name
from rtstan.models.decomposition.parameters import COORDINATES, MEANS
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.hierarchy import Hierarchy

Change = Callable[[Floats, Collection[str], str, float], Floats]
ROUGH_PRIOR_SDS = {"decision_shape": 1, "sensorimotor_sd": 2.5}  # of their coordinates


class DecompositionHierarchy(Hierarchy):
    """In Stan, the intercepts in beta and theta are coordinates. In a fit's draws they are logs,
    except that beta holds the sensorimotor sd itself, as its prior does.

    `fixed` has the values of the fixed parameters, in seconds.
    """

    def __init__(
        self,
        design: Design,
        contaminants: Contaminants,
        priors: Mapping[str, Prior],
        family: str,
        fixed: Mapping[str, float],
        time_scale: float,
    ) -> None:
        super().__init__(design, contaminants, priors)
        self._family, self._sd_unit = family, SD_UNIT * time_scale
        self._log_fixed = np.log([fixed.get(name, 1.0) for name in COORDINATES])
        self._is_estimated = np.array([name in design.formulas for name in COORDINATES])
        self._in_beta = {n: self.coefficients.index(intercept_name(n)) for n in design.formulas}
        self._in_theta = {n: design.column_names.index(f"{n}: Intercept") for n in design.formulas}
        self._is_sd = np.array(self.coefficients) == intercept_name("sensorimotor_sd")

    def stan_data(self) -> dict[str, Any]:
        places = [self._in_beta.get(name, -1) + 1 for name in COORDINATES]
        return super().stan_data() | {
            "intercept": places,
            "log_fixed": self._log_fixed,
            "sd_unit": self._sd_unit,
        }

    def log_constant(self, n_subjects: int) -> float:
        """With what log_jacobian_of_intercepts leaves out. The sd's prior is half of a normal."""
        factors = {"decision_shape": 2, "sensorimotor_sd": 2 * self._sd_unit}
        own = sum(math.log(factor) for name, factor in factors.items() if name in self._in_beta)
        return super().log_constant(n_subjects) + own

    def to_link_scale(self, theta: Floats) -> Floats:
        return self._changed(theta, self._in_theta, to_logs)

    def from_link_scale(self, theta: Floats) -> Floats:
        return self._changed(theta, self._in_theta, to_coordinates)

    def reported_beta(self, beta: Floats) -> Floats:
        logs = self._changed(beta, self._in_beta, to_logs)
        return np.exp(logs, out=logs, where=self._is_sd)

    def sampled_beta(self, reported: Floats) -> Floats:
        return self._changed(self.beta_on_link_scale(reported), self._in_beta, to_coordinates)

    def is_additive(self, names: Iterable[str]) -> Bools:
        coordinates = {*COORDINATES, *COORDINATES.values(), *map(intercept_name, COORDINATES)}
        return np.array([name not in coordinates for name in names], dtype=bool)

    def beta_on_link_scale(self, reported: Floats) -> Floats:
        return np.log(reported, out=reported.copy(), where=self._is_sd)

    def draw_population(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        draws = super().draw_population(n, rng)
        return draws | {"beta": np.where(self._is_sd, np.abs(draws["beta"]), draws["beta"])}

    def draw_members(
        self,
        population: Mapping[str, Floats],
        n_subjects: int,
        n_items: int,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        centre = {**population, "beta": self.sampled_beta(population["beta"])}
        theta, w = super().draw_members(centre, n_subjects, n_items, rng)
        return self.to_link_scale(theta), w

    def pilot_prior(self, start: Floats) -> GaussianPrior:
        """The priors, with the intercepts' as independent Gaussians in the coordinates.

        The data fix the mean and spread of RT, so those have wide priors around the `start`, and
        the ratio takes all of the sensorimotor mean's prior.
        """
        mean, sd = self.beta_prior.mean.copy(), self.beta_prior.scale.copy()
        at, centre = self._in_beta, start.mean(axis=0)
        for name in at.keys() & ROUGH_PRIOR_SDS.keys():
            mean[at[name]], sd[at[name]] = centre[self._in_theta[name]], ROUGH_PRIOR_SDS[name]
        if at.keys() >= set(MEANS):
            mean_rt, ratio = (at[name] for name in MEANS)
            mean[mean_rt], sd[mean_rt] = centre[self._in_theta["decision_mean"]], 1
            part = np.clip(np.exp(mean[ratio] - mean[mean_rt]), 0.1, 0.7)  # of the mean RT
            mean[ratio], sd[ratio] = np.log(part / (1 - part)), sd[ratio] / (1 - part)
        return dataclasses.replace(self.for_pilot(), beta_mean=mean, beta_sd=sd)

    def _changed(self, values: Floats, intercepts: Mapping[str, int], change: Change) -> Floats:
        """A copy, with a change of coordinates made to the columns that are `intercepts`."""
        columns = list(intercepts.values())
        four = np.tile(self._log_fixed, (*values.shape[:-1], 1))
        four[..., self._is_estimated] = values[..., columns]
        changed = values.copy()
        four = change(four, intercepts, self._family, self._sd_unit)
        changed[..., columns] = four[..., self._is_estimated]
        return changed
