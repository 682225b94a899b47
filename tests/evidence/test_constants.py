"""Every normalising constant: with a likelihood of one, the marginal likelihood must be one.

The trials are simulated, and are all conditioned on. So each fit samples its prior through the
usual whitening, and a missing constant shows as a log that is not zero.
"""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtstan
from rtstan import CyclicRace, Decomposition, LogNormalRace, Race
from rtstan.engine.program import open_program
from rtstan.models.cyclic.hierarchy import SCALES
from rtstan.models.cyclic.posterior import whitened_target

ONLY_THRESHOLD = {"rate": 3, "nondecision": 0.1, "contaminants": None}
SESSIONS = "1 + (1 | subject) + (1 + x | subject:session)"
MODELS = {
    "normal, half-normal": Race(**ONLY_THRESHOLD),
    "t terms, fisher_normal among levels": Race(threshold="level", **ONLY_THRESHOLD),
    "unequal priors in a term": Race(
        threshold="level + x + (1 + x || subject)",
        priors={"threshold: level[b]": "normal(0.2, 0.1)", "threshold: x": "student_t(9, 1, 3)"},
        **ONLY_THRESHOLD,
    ),
    "lkj(1)": Race(threshold="level", priors={"cor(subject)": "lkj(1)"}, **ONLY_THRESHOLD),
    "lkj(1), of even size": Race(priors={"cor(subject)": "lkj(1)"}, contaminants=None),
    "lkj(3)": Race(threshold="level", priors={"cor(subject)": "lkj(3)"}, **ONLY_THRESHOLD),
    "items": Race(threshold="1 + (1 + x | item)", **ONLY_THRESHOLD),
    "sessions": Race(threshold=SESSIONS, **ONLY_THRESHOLD),
    "pooled shares, bounded accuracy": LogNormalRace(
        meanlog="1", sdlog=0.5, nondecision=0.1, priors={"slow_accuracy (logit)": "normal(-1, 1)"}
    ),
    "pooled uniform lapses and omissions": Race(rate=3, nondecision=0.1, contaminants="uniform"),
    "dirichlet shares with omissions, a and b": Race(
        rate=3,
        nondecision=0.1,
        contaminants="two-stage",
        priors={"log a": "normal(1.9, 0.1)", "log b": "normal(-1, 0.2)"},
    ),
    "decomposition": Decomposition(
        priors={"shares": "dirichlet(20, 2)", "sd(subject)*": "half_normal(0.1)"}
    ),
}


@pytest.fixture(scope="module")
def given_trials():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "subject": np.repeat([1, 2], 48),
            "level": np.resize(list("abc"), 96),
            "item": np.resize(list("wxyz"), 96),
            "session": np.resize(np.repeat(["one", "two"], 24), 96),
            "x": rng.normal(size=96),
            "stimulus": rng.choice(["left", "right"], 96),
            "rt": 0.2 + rng.wald(0.3, 1, 96),
        }
    )
    table["response"] = table["stimulus"].where(rng.random(96) < 0.7, "left")
    return rtstan.read_trials(
        table, subject="subject", response="response", correct_response="stimulus", truncated=False
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_prior_alone_integrates_to_one(name, given_trials):
    trials = dataclasses.replace(given_trials, conditioned=np.ones(96, dtype=bool))
    if "omissions" in name:
        trials = dataclasses.replace(trials, deadline=np.full(96, 5.0))
    fit = MODELS[name].fit(trials, seed=1, chains=2, progress=False)
    found = dataclasses.replace(fit, run=fit.run | {"converged": True}).marginal_likelihood()
    assert found.error < 0.04
    assert abs(found.log) < 4 * found.error


def cyclic_log_prior(x):
    """Table 1 of Kunkel et al. (2019), with one period of 4, as a density in `cyclic_variables`."""
    normal, theta, rho = stats.norm.logpdf, x["theta"], x["rho_phi"]
    side, mu_js = np.array([1, -1]), x["mu_js"]
    pair = x["tau_phi"] ** 2 * np.array([[1, rho], [rho, 1]])
    phi = theta[:, 6:].reshape(2, 2, 4).mT - x["mu_phi_j"][:, None, None]
    terms = [
        normal(theta[:, :2], mu_js + x["gamma_s"], x["tau_mu_js"]),
        normal(theta[:, 2:4], mu_js - x["gamma_s"], x["tau_mu_js"]),
        normal(mu_js, x["mu_j"][:, None] + side * x["delta"], x["tau_mu_j"][:, None]),
        normal(x["mu_j"], x["mu"], x["tau_mu"]),
        normal(x["gamma_s"], x["gamma"], x["tau_gamma"]),
        normal(theta[:, 4:6], x["beta"], x["tau_beta"] * np.sqrt(2)),
        normal(x["beta"], 0, np.sqrt(12)),
        stats.multivariate_normal(cov=pair).logpdf(phi),
        normal(x["mu_phi_j"], x["mu_phi"], x["tau_mu_phi"]),
        *(normal(x[name], 0, np.sqrt(20)) for name in ("mu", "delta", "gamma", "mu_phi")),
        *(stats.gamma.logpdf(x[name] ** -2, 8, scale=1 / 2) for name in ("tau_mu_js", "tau_mu_j")),
        *(stats.expon.logpdf(x[name] ** -2) for name in SCALES),
    ]
    return sum(np.sum(term) for term in terms)


def cyclic_variables(x):
    means = "theta mu_js mu_j mu_phi_j gamma_s beta mu delta gamma mu_phi rho_phi"
    precisions = [x[name] ** -2 for name in ("tau_mu_js", "tau_mu_j", *SCALES)]
    return np.concatenate([np.ravel(each) for each in [*map(x.get, means.split()), *precisions]])


def test_the_cyclic_target_is_the_papers_prior_times_a_numerical_jacobian(given_trials):
    """Its prior alone is too slow to sample, so the density is checked at a point."""
    model = CyclicRace("session", periods=[4], knots=0, contaminants=None)
    structure = model.bind(given_trials)
    target = whitened_target(structure, structure.likelihood(given_trials))
    unseen = dataclasses.replace(given_trials, conditioned=np.ones(96, dtype=bool))
    data = structure.likelihood(unseen).data | {"sampling": 1} | target.whitening
    rng = np.random.default_rng(0)
    point = {name: x + rng.normal(0, 0.3, x.shape) for name, x in target.centre.items()}
    with open_program(target.program, data) as program:

        def variables(at):
            one = program.sample(inits=at, fixed_param=True, iter_sampling=1, sig_figs=17)
            return {name: x[0] for name, x in one.stan_variables().items()}

        centre, moved = variables(point), []
        for name, x in point.items():
            for step in 1e-7 * np.eye(x.size).reshape(-1, *x.shape):
                moved.append(cyclic_variables(variables(point | {name: x + step})))
        [value], _ = program.gradients({name: x[None] for name, x in point.items()})
    log_jacobian = np.linalg.slogdet((moved - cyclic_variables(centre)) / 1e-7)[1]
    expected = cyclic_log_prior(centre) + log_jacobian
    assert value + structure.log_constant(target.whitening) == pytest.approx(expected, abs=1e-3)
