"""The hierarchy of section 3.2 and Table 1: as random draws, and as the pilot's Gaussians."""

import math

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from rtstan.arrays import Floats
from rtstan.engine.pilot import GaussianPrior
from rtstan.models.cyclic.design import CyclicDesign
from rtstan.models.shared.constants import of_normals
from rtstan.structure import Draws

MEANS = ("mu", "delta", "gamma", "mu_phi")
SCALES = ("tau_mu", "tau_gamma", "tau_beta", "tau_phi", "tau_mu_phi")  # in the program's order
MEAN_VARIANCE = 20
BETA_VARIANCE = 6  # times D
SUBJECT_PRECISION = (8, 2)  # the shape and rate of a subject's precisions
SIGN = np.array([1, -1])  # of delta for the two processes, and of gamma for the two levels
# The means of the four baselines, from mu, delta and both gamma_s.
BASELINES = np.column_stack([np.ones(4), np.tile(SIGN, 2), np.kron(SIGN[:, None], np.eye(2))])

DESCRIPTION = """\
Hierarchy (time in ms; N(mean, variance); G(shape, rate); s is a process, j a subject)
  baseline log rate ~ N(mu_js + gamma_s, tau_mu_js^2) at the first level, - gamma_s at the second
  mu_js ~ N(mu_j + delta, tau_mu_j^2) for the correct process, - delta for the incorrect
  mu_j ~ N(mu, tau_mu^2);  gamma_s ~ N(gamma, tau_gamma^2)
  harmonic coefficient ~ N(beta, tau_beta^2 period / 2);  beta ~ N(0, 6 period / 2)
  spline coefficient ~ N(mu_phi_j, tau_phi^2), with correlation rho_phi between the processes
  mu_phi_j ~ N(mu_phi, tau_mu_phi^2);  rho_phi ~ uniform(0, 1)
  mu, delta, gamma, mu_phi ~ N(0, 20)
  1 / tau_mu_js^2, 1 / tau_mu_j^2 ~ G(8, 2);  every other 1 / tau^2 ~ G(1, 1)"""


def log_constant(design: CyclicDesign, n_subjects: int) -> float:
    """What the program's sampling statements leave out, and the Jacobian of rho_phi does."""
    shape, rate = SUBJECT_PRECISION
    # A subject has its coefficients, both mu_js, mu_j and mu_phi_j, and three precisions.
    each = (design.n_columns + 4) * of_normals(1) + 3 * (
        shape * math.log(rate) - math.lgamma(shape)
    )
    variances = np.r_[[MEAN_VARIANCE] * len(MEANS), BETA_VARIANCE * design.wave_scale]
    population = of_normals(np.sqrt(variances)) + 2 * of_normals(1)  # the two are gamma_s
    return n_subjects * each + population + math.log(2 / (n_subjects * design.n_splines))


def draw_population(design: CyclicDesign, n: int, rng: np.random.Generator) -> Draws:
    draws = {name: rng.normal(0, np.sqrt(MEAN_VARIANCE), n) for name in MEANS}
    draws |= {name: rng.gamma(1, 1, n) ** -0.5 for name in SCALES}
    beta_sd = np.sqrt(BETA_VARIANCE * design.wave_scale)
    return draws | {
        "gamma_correct": rng.normal(draws["gamma"], draws["tau_gamma"]),
        "gamma_incorrect": rng.normal(draws["gamma"], draws["tau_gamma"]),
        "beta": rng.normal(0, beta_sd, (n, len(beta_sd))),
        "rho_phi": rng.random(n),
    }


def draw_subjects(
    design: CyclicDesign, population: Draws, n_subjects: int, rng: np.random.Generator
) -> Draws:
    """New subjects, for each draw of the population."""
    size = len(population["mu"]), n_subjects

    def shared(name: str, extra_axes: int = 0) -> Floats:
        return population[name].reshape(-1, 1, *[1] * extra_axes)

    def around(mean: Floats, sd: Floats, *shape: int) -> Floats:
        return mean + sd * rng.standard_normal((*size, *shape))

    shape, rate = SUBJECT_PRECISION
    tau_mu_j = rng.gamma(shape, 1 / rate, size) ** -0.5
    tau_mu_js = rng.gamma(shape, 1 / rate, (*size, 2)) ** -0.5
    mu_j = around(shared("mu"), shared("tau_mu"))
    mu_js = around(mu_j[..., None] + SIGN * shared("delta", 1), tau_mu_j[..., None], 2)
    gamma_s = np.dstack([shared("gamma_correct"), shared("gamma_incorrect")])
    baseline = mu_js[:, :, None] + SIGN[:, None] * gamma_s[:, :, None]
    beta_sd = shared("tau_beta", 1) * np.sqrt(design.wave_scale)

    mu_phi_j = around(shared("mu_phi"), shared("tau_mu_phi"))
    tau, rho = shared("tau_phi", 2), shared("rho_phi", 2)
    common = around(mu_phi_j[..., None, None], tau * np.sqrt(rho), 1, design.n_splines)
    return {
        "mu_j": mu_j,
        "mu_js": mu_js,
        "tau_mu_j": tau_mu_j,
        "tau_mu_js": tau_mu_js,
        "mu_phi_j": mu_phi_j,
        "baseline": around(baseline, tau_mu_js[:, :, None], 2, 2),
        "harmonic": around(population["beta"][:, None], beta_sd, len(design.waves)),
        "phi": around(common, tau * np.sqrt(1 - rho), 2, design.n_splines),
    }


def for_pilot(design: CyclicDesign, n_free: int) -> GaussianPrior:
    """The subjects' coefficients around mu, delta, both gamma_s, beta and mu_phi.

    The means between are integrated out. The last `n_free` columns are the contaminants'.
    """
    splines = np.ones((2 * design.n_splines, 1))
    placed = block_diag(BASELINES, np.eye(len(design.waves)), splines)
    variance = np.r_[[MEAN_VARIANCE] * 4, BETA_VARIANCE * design.wave_scale, MEAN_VARIANCE]

    def precision(moments: Floats | None) -> Floats:
        covariance = _covariance(design, rough_scales(design, moments))
        return block_diag(np.linalg.inv(covariance), np.zeros((n_free, n_free)))

    return GaussianPrior(
        from_population=np.pad(placed, [(0, n_free), (0, 0)]),
        from_subject=np.eye(design.n_columns + n_free),
        beta_mean=np.zeros(len(variance)),
        beta_sd=np.sqrt(variance),
        precision=precision,
    )


def threshold_gaps(design: CyclicDesign) -> Floats:
    """Unit rows that take the incorrect process's spline coefficients from the correct one's."""
    return np.kron(SIGN, np.eye(design.n_splines)) / np.sqrt(2)


def rough_scales(design: CyclicDesign, moments: Floats | None) -> dict[str, float]:
    """Each tau and rho_phi, from the expected outer product of each subject's deviations."""
    if moments is None:
        return dict(zip(SCALES, [0.5, 1, 0.15, 0.15, 0.5], strict=True)) | {"rho_phi": 0.8}
    n, total, k = len(moments), moments.sum(axis=0), design.n_splines

    def sd(squares: Floats | float, terms: int) -> Floats:
        return np.sqrt((squares + 2) / (terms + 2))  # the twos are the G(1, 1) prior's

    phi, gaps = total[design.spline, design.spline], threshold_gaps(design)
    apart = np.trace(gaps @ phi @ gaps.T)
    together = np.trace(phi) - apart - phi.sum() / (2 * k)
    rho = expit(np.linspace(-4, 6, 200))
    terms = n * (2 * k - 1)
    tau = sd(together / (1 + rho) + apart / (1 - rho), terms)
    log_density = -(terms + 2) * np.log(tau) + np.log(rho * (1 - rho))
    log_density -= n * ((k - 1) * np.log1p(rho) + k * np.log1p(-rho)) / 2
    waves = np.diag(total)[design.harmonic] / design.wave_scale
    return {
        "tau_mu": float(sd(total[:4, :4].mean(), n)),
        "tau_gamma": 1,
        "tau_beta": float(sd(waves.sum(), n * len(waves))),
        "tau_phi": tau[log_density.argmax()],
        "tau_mu_phi": float(sd(phi.mean(), n)),
        "rho_phi": rho[log_density.argmax()],
    }


def _covariance(design: CyclicDesign, scales: dict[str, float]) -> Floats:
    shape, rate = SUBJECT_PRECISION
    baselines = rate / (shape - 1) * (np.eye(4) + np.tile(np.eye(2), (2, 2)))
    rho = scales["rho_phi"]
    pair = scales["tau_phi"] ** 2 * np.array([[1, rho], [rho, 1]])
    return block_diag(
        baselines + scales["tau_mu"] ** 2,
        np.diag(scales["tau_beta"] ** 2 * design.wave_scale),
        np.kron(pair, np.eye(design.n_splines)) + scales["tau_mu_phi"] ** 2,
    )
