"""The cyclic race's parameters for one design: their priors, names and natural scales."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from rtstan.arrays import Floats, Ints
from rtstan.design import Prior, resolve_priors
from rtstan.engine.program import Variables
from rtstan.errors import InputError
from rtstan.models.cyclic import hierarchy
from rtstan.models.cyclic.design import PROCESSES, CyclicDesign
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.mixture import LAPSE, SHARES_PRIOR, Mixture
from rtstan.structure import Draws, Quantities
from rtstan.trials import Trials

POPULATION = {
    **dict.fromkeys(["mu", "delta", "gamma", "gamma_correct", "gamma_incorrect"], ()),
    "beta": ("wave",),
    **dict.fromkeys(["mu_phi", *hierarchy.SCALES, "rho_phi"], ()),
}
OWN = {
    "baseline": ("subject", "factor_level", "process"),
    "harmonic": ("subject", "wave"),
    "phi": ("subject", "process", "spline"),
    "mu_js": ("subject", "process"),
    "tau_mu_js": ("subject", "process"),
    **dict.fromkeys(["mu_j", "tau_mu_j", "mu_phi_j"], ("subject",)),
    "share": ("subject", "component"),
    "lapse": ("subject", "lapse_parameter"),
}
SHARES = ("eta_g", "eta_h")
REPORTED_TRIALS = 17  # at which `natural` gives the thresholds


class CyclicParameters:
    """The posterior's variables are those of `POPULATION` and `OWN`, named as in the paper.

    `baseline` is its mu_juc^s and `harmonic` its beta_ju^s. `share` holds each subject's eta_G and
    eta_H, and `lapse` their a and b; without the mixture both are empty.
    """

    def __init__(
        self,
        design: CyclicDesign,
        mixture: Mixture,
        priors: Mapping[str, Prior | str],
        trials: Trials,
    ) -> None:
        self.design, self.trials = design, trials
        self.contaminants = Contaminants(mixture, trials)
        self.mixed = self.contaminants.learns_lapses
        if priors and not self.mixed:
            raise InputError(
                "Without the mixture CyclicRace has no priors to replace: its hierarchy is the "
                "paper's. Race has a prior for every coefficient."
            )
        self.priors = resolve_priors(self.contaminants.default_priors(), priors)
        self.concentration = np.array(
            self.priors[SHARES_PRIOR].arguments if self.mixed else [1] * 3
        )
        self.lapse_prior = np.array(
            [self.priors[n].arguments if self.mixed else (0, 1) for n in LAPSE]
        )
        self.share_trials = np.bincount(trials.subject) + 1 + self.concentration.sum()

    def name_draws(self, variables: Variables) -> xr.Dataset:
        """The posterior, from the variables of the Stan program."""
        design, theta = self.design, variables["theta"]
        size = theta.shape[:3]
        odds = variables["eta_odds"] if self.mixed else np.zeros((*size, 0))
        values = variables | {
            "gamma_correct": variables["gamma_s"][..., 0],
            "gamma_incorrect": variables["gamma_s"][..., 1],
            "baseline": theta[..., :4].reshape(*size, 2, 2),
            "harmonic": theta[..., design.harmonic],
            "phi": theta[..., design.spline].reshape(*size, 2, -1),
            "share": odds / (1 + odds.sum(axis=-1, keepdims=True)),
            "lapse": np.exp(theta[..., design.n_columns + 2 :]),
        }
        labels = {
            "subject": design.subjects,
            "factor_level": design.levels,
            "process": PROCESSES,
            "wave": [f"beta[{wave}, period {period:g}]" for wave, period in design.waves],
            "spline": range(1, design.n_splines + 1),
            "component": SHARES * self.mixed,
            "lapse_parameter": ("a", "b") * self.mixed,
        }
        return xr.Dataset(
            {n: (("chain", "draw", *dims), values[n]) for n, dims in (POPULATION | OWN).items()},
            {name: np.array(own, dtype=str) for name, own in labels.items()},
        )

    def theta(self, draws: Draws) -> Floats:
        """The program's theta, with log odds in the columns of eta."""
        share, size = draws["share"], draws["share"].shape[:2]
        log_odds = np.log(np.maximum(share, 1e-300)) - np.log1p(-share.sum(axis=2, keepdims=True))
        own = [draws[name].reshape(*size, -1) for name in ("baseline", "harmonic", "phi")]
        return np.dstack([*own, log_odds, np.log(draws["lapse"])])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        population = hierarchy.draw_population(self.design, n, rng)
        return population | self.draw_subjects(population, self.trials.n_subjects, rng)

    def draw_subjects(self, population: Draws, n: int, rng: np.random.Generator) -> Draws:
        """The variables of `OWN` for `n` new subjects."""
        size, kept = (len(population["mu"]), n), slice(2 * self.mixed)
        mean, sd = self.lapse_prior.T
        return hierarchy.draw_subjects(self.design, population, n, rng) | {
            "share": rng.dirichlet(self.concentration, size)[..., 1:][..., kept],
            "lapse": rng.lognormal(mean, sd, (*size, 2))[..., kept],
        }

    def rate_coefficients(self, draws: Draws, subject: int | None) -> Floats:
        """The baselines and harmonics of a subject, or the population's means of them."""
        if subject is None:
            names = ["mu", "delta", "gamma_correct", "gamma_incorrect"]
            baseline = np.column_stack([draws[name] for name in names]) @ hierarchy.BASELINES.T
            harmonic = draws["beta"]
        else:
            baseline = draws["baseline"][:, subject].reshape(-1, 4)
            harmonic = draws["harmonic"][:, subject]
        return np.hstack([baseline, harmonic])

    def log_rates(self, draws: Draws, subject: int | None, trial: Floats, level: Ints) -> Floats:
        """log nu of a subject, or of the population's median: processes x draws x trials."""
        return self.rate_coefficients(draws, subject) @ self.design.rate_rows(trial, level).mT

    def log_thresholds(self, draws: Draws, subject: int, trial: Floats) -> Floats:
        """log alpha of a subject: processes x draws x trials."""
        return draws["phi"][:, subject].swapaxes(0, 1) @ self.design.basis(trial).T

    def natural(self, draws: Draws) -> Quantities:
        trials, subjects = self.trials, range(self.trials.n_subjects)
        median = pd.DataFrame({"subject": [None], "parameter": "alpha", "unit": "ms"})
        parts = [
            *(self._rates(draws, subject) for subject in [None, *subjects]),
            Quantities(median, np.exp(draws["mu_phi"])[:, None]),
            *(self._thresholds(draws, subject) for subject in subjects),
        ]
        for name, own in zip(SHARES, np.moveaxis(draws["share"], 2, 0), strict=False):
            parts.append(Quantities.by_subject(name, "proportion", own.mean(axis=1), own, trials))
        for name, own in zip("ab", np.moveaxis(draws["lapse"], 2, 0), strict=False):
            parts.append(Quantities.by_subject(name, "log ms", np.median(own, 1), own, trials))
        return Quantities.join(parts)

    def _rates(self, draws: Draws, subject: int | None) -> Quantities:
        """The correct process's at the first trial with each place in the cycle and level, and the
        incorrect process's at each level."""
        design, trials = self.design, self.trials
        own = (
            np.arange(len(trials)) if subject is None else np.flatnonzero(trials.subject == subject)
        )
        own = own[np.argsort(trials.trial[own], kind="stable")]
        trial, level = trials.trial[own], design.level(trials)[own]
        first = np.sort(np.unique(2 * (trial % design.cycle) + level, return_index=True)[1])
        picked = np.r_[first, np.unique(level, return_index=True)[1]]
        match = np.arange(len(picked)) < len(first)
        rows = self._rows(
            subject, "nu", "no unit", match, np.where(match, trial[picked], np.array(None))
        )
        factor = trials.predictors(design.factor)[design.factor].to_numpy(dtype=object)
        name = design.factor + "_data" * (design.factor in rows)
        correct, incorrect = self.log_rates(draws, subject, trial[picked], level[picked])
        values = np.exp(np.where(match, correct, incorrect))
        return Quantities(rows.assign(**{name: factor[own[picked]]}), values)

    def _thresholds(self, draws: Draws, subject: int) -> Quantities:
        """At evenly spread trial numbers, as far as the subject got."""
        numbers, own = (
            np.unique(self.trials.trial),
            self.trials.trial[self.trials.subject == subject],
        )
        spread = numbers[np.linspace(0, len(numbers) - 1, REPORTED_TRIALS).round().astype(int)]
        trial = np.unique(np.clip(spread, own.min(), own.max()))
        match = np.repeat([True, False], len(trial))
        rows = self._rows(subject, "alpha", "ms", match, np.tile(trial, 2))
        return Quantities(rows, np.exp(np.hstack(list(self.log_thresholds(draws, subject, trial)))))

    def _rows(
        self, subject: int | None, parameter: str, unit: str, match: np.ndarray, trial: np.ndarray
    ) -> pd.DataFrame:
        label = None if subject is None else self.design.subjects[subject]
        predictors = pd.DataFrame({"match": match, "trial": trial}, dtype=object)
        return predictors.assign(subject=label, parameter=parameter, unit=unit)
