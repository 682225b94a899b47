"""The hierarchy: its priors as Stan data, as the pilot's Gaussians and as random draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from rtstan.arrays import Floats
from rtstan.design import Design, Prior
from rtstan.engine.pilot import GaussianPrior
from rtstan.models.shared.cells import item_shape
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.groups import Group
from rtstan.models.shared.mixture import ACCURACY


class Hierarchy:
    """theta = from_population @ beta + from_subject @ u, with the contaminants' columns last."""

    def __init__(self, design: Design, contaminants: Contaminants, priors: Mapping[str, Prior]):
        self.coefficients = [
            *design.coefficients["name"],
            *[ACCURACY] * contaminants.learns_accuracy,
        ]
        self.sds = list(design.sds["name"])
        # A half-normal prior gives only its sd.
        normals = [(0, *priors[name].arguments)[-2:] for name in self.coefficients]
        self.beta_mean, self.beta_sd = np.array(normals).T
        self.sd_scale = np.array([priors[name].arguments[0] for name in self.sds])

        by_subject = design.effects[design.effects["slot"] < 0]
        self.subjects = Group(
            "subject",
            list(by_subject["name"]),
            by_subject["sd"].to_numpy(),
            design.n_correlated,
            priors,
        )
        self.second = Group("", [], np.zeros(0, dtype=np.int64), 0, priors)
        self.sessions = 0
        if second := design.second:
            names, sd = list(second.effects["name"]), second.effects["sd"].to_numpy()
            self.second = Group(second.name, names, sd, second.n_correlated, priors)
            self.sessions = second.n_slots
        self.n_items = item_shape(design)[0]
        self.n_free = contaminants.n_free

        placed = np.eye(contaminants.n_columns)
        self.from_population = block_diag(
            design.population, placed[:, : contaminants.learns_accuracy]
        )
        self.from_subject = block_diag(design.subject, placed[:, contaminants.learns_accuracy :])

    def stan_data(self) -> dict[str, Any]:
        return {
            "C": len(self.from_population),
            "K": len(self.coefficients),
            "P": self.from_subject.shape[1],
            "G": len(self.subjects),
            "I": self.n_items,
            "Q": len(self.second),
            "sessions": self.sessions,
            "from_population": self.from_population,
            "from_subject": self.from_subject,
            "beta_prior_mean": self.beta_mean,
            "beta_prior_sd": self.beta_sd,
            "sds": len(self.sds),
            "sd_prior_sd": self.sd_scale,
            "subject_sd": self.subjects.sd + 1,
            "second_sd": self.second.sd + 1,
            "correlated": [self.subjects.correlated, self.second.correlated],
            "traded": 0,
            "lkj_eta": [self.subjects.eta, self.second.eta],
        }

    def theta(self, beta: Floats, u: Floats) -> Floats:
        """Each subject's coefficients, from draws of beta and u with any leading axes."""
        return u @ self.from_subject.T + (beta @ self.from_population.T)[..., None, :]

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
        return beta

    def for_pilot(self) -> GaussianPrior:
        return GaussianPrior(
            self.from_population, self.from_subject, self.beta_mean, self.beta_sd, self._precision
        )

    def split(self, matrices: Floats) -> tuple[Floats, Floats]:
        """From a matrix over u for each subject: those over the own effects, and each session's."""
        g, q = len(self.subjects), len(self.second)
        blocks = [slice(g + s * q, g + (s + 1) * q) for s in range(self.sessions)]
        sessions = [matrices[:, block, block] for block in blocks]
        return matrices[:, :g, :g], np.concatenate(sessions or [np.zeros((0, q, q))])

    def draw_population(self, n: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Prior draws of beta, the sds and the correlations."""
        return {
            "beta": rng.normal(self.beta_mean, self.beta_sd, (n, len(self.beta_mean))),
            "sd": np.abs(rng.normal(0, self.sd_scale, (n, len(self.sds)))),
            "correlation": np.hstack(
                [g.draw_correlations(n, rng) for g in (self.subjects, self.second)]
            ),
        }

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

    def _precision(self, moments: Floats | None) -> Floats:
        by_subject, sessions = (None, None) if moments is None else self.split(moments)
        blocks = [np.linalg.inv(self.subjects.estimate(by_subject, self.sd_scale))]
        if self.sessions:
            blocks += [np.linalg.inv(self.second.estimate(sessions, self.sd_scale))] * self.sessions
        return block_diag(*blocks, np.zeros((self.n_free, self.n_free)))
