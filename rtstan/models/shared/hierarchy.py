"""The hierarchy: its priors as Stan data, as the pilot's Gaussians and as random draws."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from rtstan.arrays import Bools, Floats, Ints
from rtstan.design import Design, Prior
from rtstan.engine.pilot import GaussianPrior
from rtstan.models.shared.cells import item_shape
from rtstan.models.shared.coefficients import CoefficientPrior
from rtstan.models.shared.constants import of_normals
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.groups import Group

FIRM_SD = 0.35  # an sd is far from zero if its draws vary by less than this share of their mean


class Hierarchy:
    """theta = from_population @ beta + from_subject @ u, with the contaminants' columns last."""

    def __init__(self, design: Design, contaminants: Contaminants, priors: Mapping[str, Prior]):
        self._contaminants = contaminants
        stated = {name: priors[name] for name in design.coefficients["name"]}
        stated |= contaminants.coefficients
        self.coefficients = list(stated)
        terms = design.coefficients["parameter"] + ": " + design.coefficients["term"]
        shared = len(contaminants.coefficients)
        self.beta_prior = CoefficientPrior(
            list(stated.values()),
            [*terms, *contaminants.coefficients],
            block_diag(design.level_correlations["population"], np.eye(shared)),
        )
        self.sds = list(design.sds["name"])
        sd_priors = [priors[name] for name in self.sds]
        self.sd_scale = np.array([prior.arguments[0] for prior in sd_priors])

        by_subject, levels = design.effects[design.effects["slot"] < 0], design.level_correlations
        self.subjects = Group(
            "subject", by_subject, design.n_correlated, levels["subject"], sd_priors, priors
        )
        self.second = Group("", by_subject[:0], 0, np.eye(0), sd_priors, priors)
        self.sessions = 0
        if second := design.second:
            self.second = Group(
                second.name,
                second.effects,
                second.n_correlated,
                levels["second"],
                sd_priors,
                priors,
            )
            self.sessions = second.n_slots
        self._groups = {"subject": self.subjects, "second": self.second}
        self.sampled_sds = np.unique(np.r_[self.subjects.sampled_sd, self.second.sampled_sd])
        self.n_items = item_shape(design)[0]
        self.n_free = contaminants.n_free

        placed = np.eye(contaminants.n_columns)
        self.from_population = block_diag(design.population, placed[:, :shared])
        self.from_subject = block_diag(design.subject, placed[:, shared:])

    def stan_data(self) -> dict[str, Any]:
        data = self.beta_prior.stan_data() | {
            "C": len(self.from_population),
            "K": len(self.coefficients),
            "P": self.from_subject.shape[1],
            "G": len(self.subjects),
            "I": self.n_items,
            "Q": len(self.second),
            "sessions": self.sessions,
            "from_population": self.from_population,
            "from_subject": self.from_subject,
            "sds": len(self.sampled_sds),
            "sd_prior_sd": self.sd_scale[self.sampled_sds],
            "traded": 0,
            "scores": 0,
        }
        for name, group in self._groups.items():
            data[f"{name}_sd"] = self._among_sampled(group) + 1
            data[f"{name}_levels"] = np.linalg.cholesky(group.levels)
            data[f"{name}_unequal"] = group.unequal
            data[f"{name}_raw_prior"] = group.raw_prior
        groups = self._groups.values()
        return data | {
            "correlated": [group.correlated for group in groups],
            "unequal": [group.unequal.shape[1] for group in groups],
            "is_lkj": [int(group.is_lkj) for group in groups],
        }

    def log_constant(self, n_subjects: int) -> float:
        """What the program's target leaves out of all the priors."""
        # An sd is its half-normal prior's scale times softplus(sd_raw), so that scale cancels.
        of_sds = len(self.sampled_sds) * (math.log(2) + of_normals(1))
        return (
            self.beta_prior.log_constant()
            + of_sds
            + self.subjects.log_constant(n_subjects)
            + self.second.log_constant(self.n_items + n_subjects * self.sessions)
            + self._contaminants.log_constant()
        )

    def variation(self, sampled_sd: Floats, factors: Mapping[str, Floats]) -> dict[str, Floats]:
        """`sd` and `correlation`, from draws of the sampled sds and of each group's factor."""
        sd, correlations = np.empty((*sampled_sd.shape[:-1], len(self.sds))), []
        for name, group in self._groups.items():
            ratio, correlation = group.from_factor(factors[name])
            sd[..., group.sd] = ratio * sampled_sd[..., self._among_sampled(group)]
            correlations.append(correlation)
        return {"sd": sd, "correlation": np.concatenate(correlations, axis=-1)}

    def theta(self, beta: Floats, u: Floats) -> Floats:
        """Each subject's coefficients, from draws of beta and u with any leading axes."""
        return u @ self.from_subject.T + (beta @ self.from_population.T)[..., None, :]

    def subject_effects(self, draws: Mapping[str, Floats]) -> Floats:
        """Each subject's own effects in u, from a fit's draws: draws by subjects by effects."""
        n_columns = draws["theta"].shape[-1]
        centre = self.sampled_beta(draws["beta"]) @ self.from_population[:n_columns].T
        to_effects = np.linalg.pinv(self.from_subject[:n_columns])[: len(self.subjects)]
        return (self.from_link_scale(draws["theta"]) - centre[:, None]) @ to_effects.T

    def is_additive(self, names: Iterable[str]) -> Bools:
        """Which of these coefficients or effects simply add to a parameter's linear predictor."""
        return np.array([True for _ in names], dtype=bool)

    def sampled_beta(self, reported: Floats) -> Floats:
        """A fit's beta, with the design's coefficients as the Stan program has them."""
        return reported

    def to_link_scale(self, theta: Floats) -> Floats:
        """The Stan program's theta, with the design's columns on their parameters' link scales.

        They are so already, unless a subclass samples them in other coordinates.
        """
        return theta

    def from_link_scale(self, theta: Floats) -> Floats:
        """The inverse of `to_link_scale`."""
        return theta

    def reported_beta(self, beta: Floats) -> Floats:
        """The Stan program's beta, on the scales of its priors."""
        return self._contaminants.reported_beta(beta)

    def for_pilot(self) -> GaussianPrior:
        beta = self.beta_prior
        return GaussianPrior(
            self.from_population,
            self.from_subject,
            beta.mean,
            beta.scale,
            self._precision,
            beta.precision,
        )

    def firm_effects(self, sampled_sd: Floats) -> Bools:
        """Which of a subject's own effects have an sd that, by these draws, is far from zero."""
        variation = sampled_sd.std(axis=0) / sampled_sd.mean(axis=0)
        return variation[self._among_sampled(self.subjects)] < FIRM_SD

    def split(self, matrices: Floats) -> tuple[Floats, Floats]:
        """From a matrix over u for each subject: those over the own effects, and each session's."""
        g, q = len(self.subjects), len(self.second)
        blocks = [slice(g + s * q, g + (s + 1) * q) for s in range(self.sessions)]
        sessions = [matrices[:, block, block] for block in blocks]
        return matrices[:, :g, :g], np.concatenate(sessions or [np.zeros((0, q, q))])

    def draw_population(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Prior draws of beta, the sds and the correlations."""
        beta = self._contaminants.within_bounds(self.beta_prior.draw(n, rng), rng)
        sd = np.abs(rng.normal(0, self.sd_scale[self.sampled_sds], (n, len(self.sampled_sds))))
        factors = {name: group.draw_factor(n, rng) for name, group in self._groups.items()}
        return {"beta": beta} | self.variation(sd, factors)

    def draw_members(
        self,
        population: Mapping[str, Floats],
        n_subjects: int,
        n_items: int,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        """New subjects' theta (zero in their own contaminant columns) and new items' effects."""
        n = len(population["beta"])
        correlations = np.hsplit(population["correlation"], [len(self.subjects.pairs)])
        by_subject, second = (
            np.linalg.cholesky(group.covariance(population["sd"], correlation)).mT
            for group, correlation in zip((self.subjects, self.second), correlations, strict=True)
        )
        u = [
            rng.standard_normal((n, n_subjects, factor.shape[1])) @ factor
            for factor in [by_subject, *[second] * self.sessions]
        ]
        theta = self.theta(
            population["beta"], np.dstack([*u, np.zeros((n, n_subjects, self.n_free))])
        )
        return theta, rng.standard_normal((n, n_items, len(self.second))) @ second

    def _among_sampled(self, group: Group) -> Ints:
        return np.searchsorted(self.sampled_sds, group.sampled_sd)

    def _precision(self, moments: Floats | None) -> Floats:
        by_subject, sessions = (None, None) if moments is None else self.split(moments)
        blocks = [np.linalg.inv(self.subjects.estimate(by_subject, self.sd_scale))]
        if self.sessions:
            blocks += [np.linalg.inv(self.second.estimate(sessions, self.sd_scale))] * self.sessions
        return block_diag(*blocks, np.zeros((self.n_free, self.n_free)))
