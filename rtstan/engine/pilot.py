"""The pilot: a Gaussian approximation to each subject's likelihood, from Stan's own gradients.

Subject j has coefficients `theta[j] = from_population @ beta + from_subject @ u[j]`. Subjects are
independent given theta, so one gradient serves all of them at once. The sampler uses the result
only to change variables (stan/functions/whitening.stan): a poor pilot costs speed, not accuracy.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.program import Program, Variables

MOST_PASSES = 40
RIDGE = 0.1  # the least curvature of a coefficient that has no Gaussian prior
STEPS = np.array([1, 0.5, 0.2, 0.05, 0])

# From points x groups x coefficients to each group's log likelihood and gradient at each point.
Likelihood = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class GaussianPrior:
    """The Gaussian prior on theta.

    `precision` gives the prior precision of u, for all subjects or for each, from each subject's
    expected `u u'`; None asks for a first guess. An effect whose prior is not Gaussian has that
    prior in the likelihood, and a precision of zero here. `beta_precision` does the same for
    (beta - beta_mean) / beta_sd, if its elements are not independent standard normals.
    """

    from_population: Floats
    from_subject: Floats
    beta_mean: Floats
    beta_sd: Floats
    precision: Callable[[Floats | None], Floats]
    beta_precision: Callable[[Floats | None], Floats] | None = None

    def theta(self, beta: Floats, u: Floats) -> Floats:
        """Each subject's coefficients, from draws of beta and u."""
        return (beta @ self.from_population.T)[:, None] + u @ self.from_subject.T

    def precision_of_beta(self, mean: Floats | None, covariance: Floats | float = 0.0) -> Floats:
        """Given beta's rough posterior; a `mean` of None asks for a first guess."""
        scales = np.outer(self.beta_sd, self.beta_sd)
        if self.beta_precision is None:
            return np.eye(len(scales)) / scales
        if mean is None:
            return self.beta_precision(None) / scales
        away = mean - self.beta_mean
        return self.beta_precision((covariance + np.outer(away, away)) / scales) / scales


@dataclass(frozen=True)
class Quadratics:
    """Each group's log likelihood as `shift' x - x' curvature x / 2`."""

    curvature: Floats
    shift: Floats

    def stored(self) -> Floats:
        """Each curvature's lower triangle, column after column."""
        columns, rows = np.triu_indices(self.curvature.shape[-1])
        return self.curvature[:, rows, columns]


@dataclass(frozen=True)
class Pilot:
    """The approximate posterior. u's likelihood is `of_u`, with `coupling @ beta` off its shift."""

    hierarchy: GaussianPrior
    of_u: Quadratics
    coupling: Floats
    precision: Floats
    beta: Floats
    beta_covariance: Floats
    u: Floats
    u_covariance: Floats
    theta_covariance: Floats

    @property
    def theta(self) -> Floats:
        return self.hierarchy.from_population @ self.beta + self.u @ self.hierarchy.from_subject.T

    @property
    def is_sound(self) -> bool:
        """Whether its covariances are still positive definite, despite rounding."""
        covariances = self.theta_covariance, self.beta_covariance
        try:
            return all(np.isfinite(np.linalg.cholesky(each)).all() for each in covariances)
        except np.linalg.LinAlgError:
            return False

    def stan_data(self) -> dict[str, Any]:
        """What the programs' whitening takes. Subjects vary fastest in `shift` and `coupling`."""
        return {
            "beta_centre": self.beta,
            "beta_scale": np.linalg.cholesky(self.beta_covariance),
            "curvature": self.of_u.stored(),
            "shift": self.of_u.shift.T.ravel(),
            "coupling": self.coupling.transpose(1, 0, 2).reshape(self.u.size, len(self.beta)),
        }


def subject_likelihood(program: Program, held: Variables | None = None) -> Likelihood:
    """For a program in pilot mode, with parameters `pilot_theta`, any `held` ones and `probe`.

    A held parameter is a matrix: one for all the points, or one for each.
    """

    def likelihood(theta: Floats) -> tuple[Floats, Floats]:
        fixed = {
            name: np.broadcast_to(x, (len(theta), *x.shape[-2:]))
            for name, x in (held or {}).items()
        }
        points = {"pilot_theta": theta, **fixed, "probe": np.zeros(theta.shape[:2])}
        gradient = program.gradients(points)[1]
        return gradient["probe"], gradient["pilot_theta"]

    return likelihood


def run_pilot(likelihood: Likelihood, hierarchy: GaussianPrior, start: Floats) -> Pilot:
    """Alternate Newton steps on every subject with EM on the population, until neither moves."""
    precision = hierarchy.precision(None)
    longest_step, free = _longest_steps(hierarchy, precision)
    theta = start
    covariance = np.tile(np.diag((0.003 * longest_step) ** 2), (len(start), 1, 1))
    for done in range(MOST_PASSES):
        local = approximate(likelihood, theta, covariance, ridge=RIDGE * free)
        with np.errstate(invalid="ignore"):
            found = _fit_population(local, hierarchy, precision)
        # A subject who is climbing a spike in their likelihood can leave no digits for the others.
        if done and not found.is_sound:
            break
        pilot = found
        precision, covariance = pilot.precision, pilot.theta_covariance
        step = pilot.theta - theta
        distance = np.einsum("jc,jc->j", step, np.linalg.solve(covariance, step[..., None])[..., 0])
        if distance.mean() < 0.3 and distance.max() < 2:
            break
        theta = _line_search(likelihood, pilot, theta, longest_step)
    return pilot


def refit_pilot(likelihood: Likelihood, hierarchy: GaussianPrior, beta: Floats, u: Floats) -> Pilot:
    """A pilot from rough posterior draws: each subject's regression of gradients on theta.

    It is the better one where a mode says little about the posterior around it, as where a
    likelihood is flat on one side or has a second mode. What the regression leaves unexplained
    marks a steep side or a curved ridge, and adds curvature there, given any shared coefficients.
    """
    theta = hierarchy.theta(beta, u)
    gradient = likelihood(theta)[1]
    centre, identity = theta.mean(axis=0), np.eye(theta.shape[2])
    away, score = (
        (x - x.mean(axis=0)).transpose(1, 0, 2) / len(x) ** 0.5 for x in (theta, gradient)
    )
    covariance = away.mT @ away
    # With the coefficients that all subjects share first, other axes are deviations given those.
    is_own = np.count_nonzero(hierarchy.from_subject, axis=1) > 0
    order = np.argsort(is_own, kind="stable")
    covariance = (covariance + 1e-9 * identity * (covariance + 1e-12))[:, order][:, :, order]
    factor = np.linalg.cholesky(covariance)[:, np.argsort(order)]
    white, score = np.linalg.solve(factor, away.mT), score @ factor
    slope = white @ score
    residual = (score - white.mT @ slope) * is_own[order]
    precision = hierarchy.precision(u.transpose(1, 2, 0) @ u.transpose(1, 0, 2) / len(u))
    curvature = _unwhitened(-slope, factor, lambda values: values.clip(0))
    curvature += _unwhitened(residual.mT @ residual, factor, lambda x: np.sqrt(1 + x.clip(0)) - 1)
    curvature += RIDGE * identity * _longest_steps(hierarchy, precision)[1]
    local = Quadratics(curvature, gradient.mean(axis=0) + np.matvec(curvature, centre))
    pilot = _fit_population(local, hierarchy, precision, beta.mean(axis=0), iterations=1)
    covariance = _widened(pilot.beta_covariance, beta)
    return dataclasses.replace(
        pilot, beta=beta.mean(axis=0), beta_covariance=covariance, u=u.mean(axis=0)
    )


def _widened(covariance: Floats, draws: Floats) -> Floats:
    """The covariance, stretched on any axis where the draws are wider than chance allows."""
    factor = np.linalg.cholesky(covariance)
    white = np.linalg.solve(factor, (draws - draws.mean(axis=0)).T)
    variances, axes = np.linalg.eigh(white @ white.T / len(draws))
    by_chance = (1 + np.sqrt(len(covariance) / len(draws))) ** 2
    root = factor @ axes * np.sqrt(np.where(variances > by_chance, variances, 1))
    return root @ root.T


def approximate(
    likelihood: Likelihood, centre: Floats, covariance: Floats, ridge: Floats | float = 0.0
) -> Quadratics:
    """Quadratics with the gradient at `centre`, and the mean curvature over one sd around it.

    Where the likelihood falls off a cliff within that sd, the curvature is taken closer in.
    """
    n = centre.shape[1]
    factor = np.linalg.cholesky(covariance).astype(float)
    for _ in range(8):
        offsets = factor.transpose(2, 0, 1)
        value, gradient = likelihood(centre + np.concatenate([offsets, -offsets, 0 * offsets[:1]]))
        bend = 2 * value[-1] - value[:n] - value[n:-1]
        cliff = ~(bend < 12).all(axis=0) | ~np.isfinite(gradient).all(axis=(0, 2))
        if not cliff.any():
            break
        factor[cliff] /= 4
    secant = np.nan_to_num(gradient[n:-1] - gradient[:n]).transpose(1, 0, 2) @ factor / 2
    curvature = _unwhitened(secant, factor, np.abs) + np.eye(n) * ridge
    return Quadratics(curvature, np.nan_to_num(gradient[-1]) + np.matvec(curvature, centre))


def _unwhitened(curvature: Floats, factor: Floats, positive: Callable[[Floats], Floats]) -> Floats:
    """From `factor' H factor` to a symmetric H, with its eigenvalues made `positive`."""
    values, vectors = np.linalg.eigh((curvature + curvature.mT) / 2)
    root = np.linalg.solve(factor.mT, vectors * np.sqrt(positive(values))[:, None])
    return root @ root.mT


def _longest_steps(hierarchy: GaussianPrior, precision: Floats) -> tuple[Floats, Floats]:
    """How far each coefficient may move in a pass, and which have no Gaussian prior."""
    diagonal = np.atleast_2d(np.diagonal(precision, axis1=-2, axis2=-1))[0]
    variance = np.divide(1, diagonal, out=np.full_like(diagonal, 25), where=diagonal > 0)
    total = (
        hierarchy.from_population**2 @ hierarchy.beta_sd**2 + hierarchy.from_subject**2 @ variance
    )
    free = np.minimum(np.abs(hierarchy.from_subject) @ (diagonal == 0), 1)
    return np.sqrt(total), free


def _fit_population(
    local: Quadratics,
    hierarchy: GaussianPrior,
    precision: Floats,
    rough_beta: Floats | None = None,
    iterations: int = 8,
) -> Pilot:
    """EM for the prior precisions, in the Gaussian model that the quadratics make."""
    F, R = hierarchy.from_population, hierarchy.from_subject
    of_u = Quadratics(R.T @ local.curvature @ R, local.shift @ R)
    coupling = R.T @ local.curvature @ F
    beta_precision = hierarchy.precision_of_beta(rough_beta)
    for _ in range(iterations):
        used = precision
        beta_curvature = F.T @ local.curvature.sum(axis=0) @ F + beta_precision
        beta_shift = local.shift.sum(axis=0) @ F + beta_precision @ hierarchy.beta_mean
        conditional = np.linalg.inv(of_u.curvature + precision)
        slope = conditional @ coupling
        beta_covariance = np.linalg.inv(beta_curvature - (coupling.mT @ slope).sum(axis=0))
        beta_covariance = (beta_covariance + beta_covariance.T) / 2
        beta = beta_covariance @ (beta_shift - np.vecmat(of_u.shift, slope).sum(axis=0))
        u = np.matvec(conditional, of_u.shift) - slope @ beta
        u_covariance = conditional + slope @ beta_covariance @ slope.mT
        precision = hierarchy.precision(u_covariance + u[:, :, None] * u[:, None])
        beta_precision = hierarchy.precision_of_beta(beta, beta_covariance)
    total = F - R @ slope
    covariance = R @ conditional @ R.T + total @ beta_covariance @ total.mT
    covariance += 1e-6 * np.eye(len(F)) * covariance
    return Pilot(
        hierarchy, of_u, coupling, used, beta, beta_covariance, u, u_covariance, covariance
    )


def _line_search(
    likelihood: Likelihood, pilot: Pilot, theta: Floats, longest_step: Floats
) -> Floats:
    """The best point for each subject on the way from `theta` to the pilot's estimate."""
    F, R = pilot.hierarchy.from_population, pilot.hierarchy.from_subject
    step = pilot.theta - theta
    longest = 1 / np.maximum(1, np.abs(step / longest_step).max(axis=1))
    fraction = (STEPS[:, None] * longest)[..., None]
    candidates = theta + fraction * step
    u = (candidates - F @ pilot.beta) @ np.linalg.pinv(R).T
    prior = -0.5 * np.vecdot(u, np.matvec(pilot.precision, u))
    # A coefficient that all subjects share follows the others' trials too, so no subject's own
    # likelihood may hold it back: count its expected loss as no loss.
    shared = (theta - F @ pilot.beta) - u[-1] @ R.T
    value, gradient = likelihood(candidates)
    gain = np.vecdot(np.nan_to_num(gradient), shared)
    score = np.nan_to_num(
        value + prior + fraction[..., 0] * np.where(value[0] > -1e20, gain, 0), nan=-np.inf
    )
    return candidates[score.argmax(axis=0), np.arange(len(theta))]
