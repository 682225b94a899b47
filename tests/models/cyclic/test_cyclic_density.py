"""The Stan program against the reference densities, and against the paper's equations in SciPy."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from cmdstanpy import CmdStanModel
from scipy import stats
from scipy.interpolate import BSpline

import rtstan
from rtstan.engine.compiler import executable, memory_patterns
from rtstan.engine.program import encode, open_program
from rtstan.models.cyclic.posterior import whitened_target
from rtstan.models.cyclic.structure import PROGRAM

LEARNED = {"log_a": [1.86, 0.04], "log_b": [-0.8, 0.3]}
M = (450, 22.5, 30)


def normal(x, mean, variance):
    return stats.norm.logpdf(x, mean, np.sqrt(variance)).sum()


def precision_prior(tau, shape, rate):
    return stats.gamma.logpdf(tau**-2.0, shape, scale=1 / rate).sum()


def paper_log_density(rows, p, j, periods, knots):
    """Eq. 3.1 to 3.7 for one subject's rows, per ms. Index 0 is the correct process, or black."""
    t, y, c = rows["trial"].to_numpy(), rows["rt"].to_numpy(), (rows["intensity"] == "gray") * 1
    waves = [f(2 * np.pi * t / n) for n in periods for f in (np.cos, np.sin)[: 1 + (n > 2)]]
    nu = np.exp([p["baseline"][j, c, 0] + p["harmonic"][j] @ waves, p["baseline"][j, c, 1]])
    alpha = np.exp([BSpline(knots, phi, 3)(t) for phi in p["phi"][j]])
    passage = stats.invgauss(1 / nu, scale=alpha)  # with mean alpha / nu, and shape alpha
    f, survival = passage.pdf(y), passage.sf(y)
    race = np.where(rows["response"] == rows["side"], f[0] * survival[1], f[1] * survival[0])
    if not p["share"].size:
        return np.log(race), None
    (eta_g, eta_h), (a, b) = p["share"][j], p["lapse"][j]
    g = eta_g * stats.lognorm.pdf(y, 0.25, scale=150) / 2
    h = eta_h * stats.lognorm.pdf(y, b, scale=np.exp(a)) / 2
    total = (1 - eta_g - eta_h) * race + g + h
    return np.log(total), np.column_stack([g, h]) / total[:, None]


def knot_vector(table, n):
    trial = np.unique(table["trial"])
    return np.r_[[trial[0]] * 3, np.quantile(trial, np.linspace(0, 1, n + 2)), [trial[-1]] * 3]


def paper_log_posterior(table, p, model):
    """Section 3.2, Table 1 and section 3.3.1, as a density in the precisions, eta, a and b."""
    D = np.array([n / 2 for n in model.periods for _ in range(1 + (n > 2))])
    gamma_s = np.array([p["gamma_correct"], p["gamma_incorrect"]])
    total = normal([p["mu"], p["delta"], p["gamma"], p["mu_phi"]], 0, 20)
    total += normal(gamma_s, p["gamma"], p["tau_gamma"] ** 2) + normal(p["beta"], 0, 6 * D)
    for name in "tau_mu", "tau_gamma", "tau_beta", "tau_phi", "tau_mu_phi":
        total += precision_prior(p[name], 1, 1)
    covariance = p["tau_phi"] ** 2 * ((1 - p["rho_phi"]) * np.eye(2) + p["rho_phi"])
    knots = knot_vector(table, model.knots)
    for j, (_, rows) in enumerate(table.groupby("subject")):
        total += normal(p["mu_j"][j], p["mu"], p["tau_mu"] ** 2)
        means = p["mu_j"][j] + np.array([p["delta"], -p["delta"]])
        total += normal(p["mu_js"][j], means, p["tau_mu_j"][j] ** 2)
        total += normal(p["baseline"][j, 0], p["mu_js"][j] + gamma_s, p["tau_mu_js"][j] ** 2)
        total += normal(p["baseline"][j, 1], p["mu_js"][j] - gamma_s, p["tau_mu_js"][j] ** 2)
        total += precision_prior(np.r_[p["tau_mu_j"][j], p["tau_mu_js"][j]], 8, 2)
        total += normal(p["harmonic"][j], p["beta"], p["tau_beta"] ** 2 * D)
        total += normal(p["mu_phi_j"][j], p["mu_phi"], p["tau_mu_phi"] ** 2)
        pair = stats.multivariate_normal([p["mu_phi_j"][j]] * 2, covariance)
        total += pair.logpdf(p["phi"][j].T).sum()
        if p["share"].size:
            total += stats.dirichlet.logpdf([1 - p["share"][j].sum(), *p["share"][j]], M)
            for value, (mean, sd) in zip(p["lapse"][j], LEARNED.values(), strict=True):
                total += stats.lognorm.logpdf(value, sd, scale=np.exp(mean))
        total += paper_log_density(rows, p, j, model.periods, knots)[0].sum()
    return total


def target_of(model, trials):
    structure = model.bind(trials, **LEARNED)
    target = whitened_target(structure, structure.likelihood(trials))
    return dataclasses.replace(target, data=target.data | target.whitening)


def random_points(target, n, seed):
    rng = np.random.default_rng(seed)
    return {
        name: centre + target.spread[name] * rng.standard_normal((n, *centre.shape))
        for name, centre in target.centre.items()
    }


def flat(points):
    return np.hstack([values.reshape(len(values), -1) for values in points.values()])


def nudged(point, steps):
    """A point for each row of `steps`, whose columns are those of `flat`."""
    blocks = np.hsplit(steps, np.cumsum([values.size for values in point.values()])[:-1])
    return {
        name: values + block.reshape(-1, *values.shape)
        for (name, values), block in zip(point.items(), blocks, strict=True)
    }


def paper_values(program, target, points):
    """The paper's quantities at each point, as the program works them out."""
    for k in range(len(flat(points))):
        inits = {name: values[k] for name, values in points.items()}
        run = program.sample(
            fixed_param=True, adapt_engaged=False, iter_sampling=1, sig_figs=17, inits=inits
        )
        variables = {name: values[None] for name, values in run.stan_variables().items()}
        named = target.name_draws(variables)
        yield {name: values.to_numpy()[0, 0] for name, values in named.items()}, variables


@pytest.mark.parametrize("contaminants", ["two-stage", None])
def test_density_meets_the_reference(reference, table, read, contaminants):
    """Each row is one draw of the parameters, for a trial with that RT and a correct response."""
    rows = pd.read_csv(reference / "cyclic_density.csv")
    trials = read(table.query("subject == 1"))
    structure = rtstan.CyclicRace("intensity", contaminants=contaminants).bind(trials)
    one, found = trials.take([5]), []
    for row in rows.itertuples():
        draw = structure.prior_draws(1, np.random.default_rng(0))
        draw["harmonic"][:] = 0
        draw["baseline"][:] = np.log([row.nu_winner, row.nu_loser])
        draw["phi"][:] = np.log([[row.alpha_winner], [row.alpha_loser]])
        if contaminants:
            draw["share"][:], draw["lapse"][:] = (row.eta_g, row.eta_h), (row.a, row.b)
        trial = dataclasses.replace(
            one, rt=np.array([row.rt_ms / 1000]), response=one.correct_response
        )
        found.append(structure.likelihood(trial).evaluate(draw)["log_likelihood"].item())
    expected = rows["log_mixture" if contaminants else "log_cognitive"]
    np.testing.assert_allclose(np.array(found) - np.log(1000), expected, rtol=1e-9)


@pytest.mark.parametrize("contaminants", ["two-stage", None])
def test_log_posterior_is_the_papers(table, read, contaminants, tmp_path):
    model = rtstan.CyclicRace("intensity", contaminants=contaminants)
    target = target_of(model, read(table))
    points = random_points(target, 5, seed=1)
    (tmp_path / "data.json").write_bytes(encode(target.data))
    stan = CmdStanModel(exe_file=executable(PROGRAM))
    differences = []
    with open_program(PROGRAM, target.data) as program:
        for k, (p, variables) in enumerate(paper_values(program, target, points)):
            point = {name: values[k] for name, values in points.items()}
            found = stan.log_prob(point, str(tmp_path / "data.json"), jacobian=False, sig_figs=17)
            expected = paper_log_posterior(table, p, model)
            # These four are sampled as x, log a and log b, with odds = softplus(x)^2.
            if contaminants:
                x, eta = variables["theta"][0, 0, :, -4:-2], p["share"]
                expected += np.log(stats.logistic.cdf(x) / np.logaddexp(0, x)).sum()
                expected += (
                    np.log(eta).sum() + np.log1p(-eta.sum(1)).sum() + np.log(p["lapse"]).sum()
                )
            differences.append(found["lp__"].iloc[0] - expected)
    assert np.ptp(differences) < 1e-8


@pytest.fixture(scope="module")
def tiny(table, read):
    model = rtstan.CyclicRace("intensity", periods=[2], knots=0)
    rows = table.query("subject <= 2 and trial <= 80")
    return model, rows, target_of(model, read(rows))


def test_change_of_variables_is_exact(tiny):
    """The sampled density is the paper's, times a Jacobian taken by finite differences."""
    model, rows, target = tiny
    points = random_points(target, 2, seed=2)
    size, step = flat(points).shape[1], 1e-6

    def coordinates(p):
        return np.hstack([np.ravel(x**-2.0 if n.startswith("tau") else x) for n, x in p.items()])

    differences = []
    with open_program(PROGRAM, target.data) as program:
        for k, value in enumerate(program.gradients(points)[0]):
            point = {name: values[k] for name, values in points.items()}
            around = nudged(point, step * np.eye(size + 1, size, -1))
            p, *others = (own for own, _ in paper_values(program, target, around))
            slopes = (np.array([coordinates(own) for own in others]) - coordinates(p)) / step
            expected = paper_log_posterior(rows, p, model) + np.linalg.slogdet(slopes)[1]
            differences.append(value - expected)
    assert np.ptp(differences) < 1e-4


def test_gradient_is_that_of_the_density(tiny):
    target = tiny[2]
    point = {name: values[0] for name, values in random_points(target, 1, seed=3).items()}
    steps = 1e-5 * np.eye(sum(values.size for values in point.values()))
    with open_program(PROGRAM, target.data) as program:
        values, gradient = program.gradients(
            nudged(point, np.vstack([steps, -steps, 0 * steps[:1]]))
        )
    up, down = np.split(values[:-1], 2)
    np.testing.assert_allclose(flat(gradient)[-1], (up - down) / 2e-5, rtol=1e-5, atol=1e-5)


def test_pointwise_values_are_the_papers(fit):
    table, model, knots = fit.trials.table, fit.model, knot_vector(fit.trials.table, 1)
    draws = fit.draws(200)
    rows = table[table["subject"].astype(int) == 2]
    each = [{name: values[d] for name, values in draws.items()} for d in range(200)]
    logs, shares = zip(
        *(paper_log_density(rows, p, 1, model.periods, knots) for p in each), strict=True
    )
    own = fit.structure.log_likelihood(draws, fit.trials.take(rows.index))
    np.testing.assert_allclose(own, np.array(logs) + np.log(1000), atol=1e-4)
    found = fit.contaminants().loc[rows.index, ["p_fast", "p_slow"]]
    np.testing.assert_allclose(found, np.mean(shares, axis=0), atol=1e-8)


def test_simulator_follows_the_density(fit):
    """For one draw and trial: each response's simulated RTs against the integrated density."""
    draws = {name: values.repeat(100_000, axis=0) for name, values in fit.draws(1).items()}
    one = fit.trials.take([203])
    simulated = fit.structure.simulate(draws, one, np.random.default_rng(1))
    grid = np.arange(2, 3000, 4) / 1000
    for response in 0, 1:
        probes = dataclasses.replace(
            one.take([0] * len(grid)), rt=grid, response=np.full(len(grid), response)
        )
        mass = np.exp(fit.structure.log_likelihood(fit.draws(1), probes)[0]).cumsum() * 0.004
        rt = np.sort(simulated.rt[simulated.response == response])
        assert np.abs(np.searchsorted(rt, grid + 0.002) / 100_000 - mass).max() < 0.006


def test_prior_draws_follow_the_hierarchy(model, trials):
    p = model.bind(trials, **LEARNED).prior_draws(4000, np.random.default_rng(1))
    phi = (p["phi"][:, 0, :, 2] - p["mu_phi_j"][:, :1]) / p["tau_phi"][:, None]
    standard = [
        p["mu"] / np.sqrt(20),
        p["beta"][:, -1] / np.sqrt(6 * 4),
        (p["gamma_incorrect"] - p["gamma"]) / p["tau_gamma"],
        (p["mu_j"][:, 0] - p["mu"]) / p["tau_mu"],
        (p["mu_js"][:, 0, 1] - p["mu_j"][:, 0] + p["delta"]) / p["tau_mu_j"][:, 0],
        (p["baseline"][:, 0, 1, 0] - p["mu_js"][:, 0, 0] + p["gamma_correct"])
        / p["tau_mu_js"][:, 0, 0],
        (p["harmonic"][:, 0, -1] - p["beta"][:, -1]) / (2 * p["tau_beta"]),
        (p["mu_phi_j"][:, 0] - p["mu_phi"]) / p["tau_mu_phi"],
        phi[:, 0],
        (phi[:, 1] - p["rho_phi"] * phi[:, 0]) / np.sqrt(1 - p["rho_phi"] ** 2),
        (np.log(p["lapse"][:, 0, 1]) + 0.8) / 0.3,
        stats.norm.ppf(stats.gamma.cdf(p["tau_mu_j"][:, 0] ** -2, 8, scale=0.5)),
        stats.norm.ppf(stats.expon.cdf(p["tau_beta"] ** -2)),
        stats.norm.ppf(stats.beta.cdf(p["share"][:, 0, 1], 30, 472.5)),
    ]
    assert min(stats.kstest(x, "norm").pvalue for x in standard) > 1e-4


def test_per_trial_vectors_are_struct_of_arrays():
    report = memory_patterns(PROGRAM)
    likelihood = re.findall(
        r"^(.*): (SoA|AoS)$", report[report.index("matrix[J, C] coefficients:") :], re.M
    )
    assert "vector[zero] value" in dict(likelihood)
    assert [name for name, storage in likelihood if storage == "AoS"] == []
