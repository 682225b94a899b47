from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from rtstan.errors import InputError
from rtstan.models.decomposition import free_energy as em
from rtstan.models.decomposition.divergences import Moments
from rtstan.models.decomposition.updates import DECISION, SENSORIMOTOR, Weights, descend
from rtstan.models.decomposition.variational import (
    ITERATION,
    OPENING,
    Start,
    fit_variational,
    initial_state,
)

FAMILIES = {"inverse gaussian": DECISION, **SENSORIMOTOR}
WINDOW = 3000.0


def simulate(n, sd=20.0, seed=0):
    """One subject's RTs, and which are outliers; the sensorimotor mean is 260 ms."""
    rng = np.random.default_rng(seed)
    rt = rng.wald(280, 900, n) + rng.normal(260, sd, n) + rng.normal(0, 2, n)
    outlier = rng.random(n) < 0.04
    return np.where(outlier, rng.uniform(0, WINDOW, n), rt), outlier


def fit_one(rt, family="gaussian", **options):
    return fit_variational(rt, np.zeros(len(rt), int), WINDOW, family, **options)


def moments(mean, sd):
    return Moments(np.array([mean], float), np.array([sd], float) ** 2)


def distribution(family, mean, sd):
    match family:
        case "gaussian":
            return stats.norm(mean, sd)
        case "laplace":
            return stats.laplace(mean, sd / np.sqrt(2))
        case "gamma":
            return stats.gamma((mean / sd) ** 2, scale=sd**2 / mean)
    return stats.invgauss((sd / mean) ** 2, scale=mean**3 / sd**2)


def check_divergence(family, q, p):
    """Compare with the integral of q log(q / p), for (mean, sd) pairs q and p."""
    first, second = distribution(family, *q), distribution(family, *p)
    low, high = max(first.support()[0], q[0] - 60 * q[1]), q[0] + 200 * q[1]
    breaks = np.unique(np.clip([low, q[0] - q[1], q[0], q[0] + 5 * q[1], p[0], high], low, high))

    def integrand(x):
        log_q = first.logpdf(x)
        with np.errstate(invalid="ignore"):
            log_p = second.logpdf(x)
            if family == "laplace":  # SciPy takes the log of a density that has underflowed
                log_p = second.logpdf(p[0]) - np.sqrt(2) * np.abs(x - p[0]) / p[1]
            return np.where(log_q > -600, np.exp(log_q) * (log_q - log_p), 0)

    pieces = integrate.tanhsinh(integrand, breaks[:-1], breaks[1:], atol=1e-9, minlevel=5)
    closed = FAMILIES[family].divergence(moments(*q), moments(*p))
    assert closed[0] == pytest.approx(pieces.integral.sum(), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("q", "p"),
    [
        ((200, 10), (200, 10)),
        ((190, 6), (200, 10)),
        ((200.1, 0.3), (200, 0.37)),
        ((900, 2), (500, 112)),
        ((100, 120), (300, 40)),
        ((200, 28), (200, 29)),
    ],
)
def test_divergence_matches_integration(family, q, p):
    check_divergence(family, q, p)


members = st.tuples(st.floats(20, 1000), st.floats(0.005, 1.2)).map(lambda x: (x[0], x[0] * x[1]))


@pytest.mark.parametrize("family", FAMILIES)
@given(q=members, p=members)
def test_divergence_matches_integration_anywhere(family, q, p):
    check_divergence(family, q, p)


def nudged(member):
    for factor in (0.999, 1.001):
        yield replace(member, mean=member.mean + (factor - 1) * np.sqrt(member.variance))
        yield replace(member, variance=member.variance * factor)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("sd", [4, 90])
def test_factor_steps_reach_a_minimum(name, sd):
    family, target, noise = FAMILIES[name], np.array([-50.0, 150, 204, 900]), np.full(4, 144.0)
    factor = prior = moments(200, sd).take(np.zeros(4, int))

    def objective(q):
        return ((target - q.mean) ** 2 + q.variance) / (2 * noise) + family.divergence(q, prior)

    for _ in range(200):
        factor = family.factor_step(factor, prior, target, noise)
    for other in nudged(factor):
        assert (objective(other) > objective(factor)).all()


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("sd", [4, 90])
def test_prior_steps_reach_a_minimum(name, sd):
    family, prior = FAMILIES[name], moments(200, 10)
    factor = Moments(300 + sd * np.array([-1, 0, 0.5, 3]), (sd * np.array([0.5, 1, 0.7, 2])) ** 2)
    weights = Weights(np.zeros(4, int), np.array([0.1, 0.4, 0.3, 0.2]))

    def objective(p):
        return weights.average(family.divergence(factor, p.take(weights.subject)))

    for _ in range(200):
        prior = family.prior_step(factor, prior, weights)
    for other in nudged(prior):
        assert objective(other) > objective(prior)


def test_descend_shortens_a_step_that_overshoots_and_refuses_one_that_climbs():
    moved = descend(lambda x: (x - 1.1) ** 2, np.ones(2), np.array([1.0, -1.0]))
    assert 1 < moved[0] < 1.2
    assert moved[1] == 1


@pytest.mark.parametrize("family", SENSORIMOTOR)
@pytest.mark.parametrize(
    "start",
    [Start(), Start(100, 200, 400, 300, noise_sd=2), Start(2000, 1e6, 20, 0.1, 200, 0.9)],
    ids=["paper", "wide", "far"],
)
def test_no_step_raises_the_free_energy(family, start):
    guesses = np.random.default_rng(1).uniform(10, 200, 60)
    subjects = [
        np.r_[simulate(150)[0], 0.001, 3, WINDOW],
        np.r_[simulate(60, sd=60, seed=2)[0], guesses],
        guesses,
        np.full(10, 500.0),
    ]
    subject = np.repeat(np.arange(4), [len(rt) for rt in subjects])
    state = initial_state(np.concatenate(subjects), subject, WINDOW, family, start)
    before = first = em.free_energy(state)
    for step in OPENING + ITERATION * 60:
        state = step(state)
        after = em.free_energy(state)
        assert (after <= before + 1e-11 * np.abs(before)).all(), step.__name__
        before = after
    assert (after < first).all()


def exact_energy(density, rt, family, *parameters, share):
    response = np.array([density(r, family, *parameters) for r in rt])
    return -np.log((1 - share) * response + share / WINDOW).sum()


@pytest.mark.parametrize("family", SENSORIMOTOR)
@pytest.mark.parametrize("iterations", [1, 200])
def test_free_energy_is_not_below_the_exact_negative_log_likelihood(
    exact_density, family, iterations
):
    rt = np.r_[simulate(20)[0], 40, 2900]
    fit = fit_one(rt, family, iterations=iterations)
    parameters = np.r_[
        fit.decision_mean,
        fit.decision_shape,
        fit.sensorimotor_mean,
        fit.sensorimotor_sd,
        fit.noise_sd,
    ].tolist()
    exact = exact_energy(exact_density, rt, family, *parameters, share=fit.outlier_share[0])
    assert fit.free_energy[-1, 0] >= exact


@pytest.mark.parametrize(
    ("family", "sd"), [("gaussian", 60), ("gamma", 5), *((f, 0.1) for f in SENSORIMOTOR)]
)
def test_the_bound_charges_for_sensorimotor_spread_and_little_else(exact_density, family, sd):
    rt = np.linspace(550, 900, 10)
    start = Start(sensorimotor_sd=sd, noise_sd=2)
    state = initial_state(rt, np.zeros(10, int), WINDOW, family, start)
    state = replace(state, outlier_share=np.array([1e-12]))
    for _ in range(1500 if sd > 10 else 100):
        state = em.update_sensorimotors(em.update_decisions(state))
    exact = exact_energy(exact_density, rt, family, 500, 1e4, 200, sd, 2, share=1e-12)
    charge = (em.free_energy(state)[0] - exact) / len(rt)
    # The decision time's own spread repays a little of it.
    repaid = np.log1p(sd**2 / np.mean((rt - 200) ** 3 / 1e4)) / 2
    assert charge > 0
    assert charge == pytest.approx(np.log1p(sd**2 / 4) / 2 - repaid, rel=0.02, abs=1e-4)


@pytest.mark.parametrize("family", SENSORIMOTOR)
def test_subjects_are_fitted_as_if_alone_in_any_order(family):
    parts, windows = [simulate(90)[0], simulate(40, seed=1)[0]], [WINDOW, 8000]
    order = np.random.default_rng(2).permutation(130)
    rt, subject = np.concatenate(parts)[order], np.repeat([0, 1], [90, 40])[order]
    together = fit_variational(rt, subject, windows, family, iterations=30)
    for j, window in enumerate(windows):
        own = subject == j
        alone = fit_variational(rt[own], subject[own] - j, window, family, iterations=30)
        assert together.free_energy[:, j] == pytest.approx(alone.free_energy[:, 0])
        assert together.p_outlier[own] == pytest.approx(alone.p_outlier)
        assert together.decision_time[own] == pytest.approx(alone.decision_time)


def test_recovers_decision_time_and_outliers_from_the_true_sensorimotor_mean():
    rt, outlier = simulate(4000, sd=3)
    fit = fit_one(rt, start=Start(sensorimotor_mean=260, sensorimotor_sd=3), iterations=200)
    assert fit.decision_mean[0] == pytest.approx(280, rel=0.05)
    assert fit.decision_shape[0] == pytest.approx(900, rel=0.1)
    assert fit.outlier_share[0] == pytest.approx(outlier.mean(), abs=0.01)
    assert (fit.p_outlier[(rt < 200) | (rt > 2200)] > 0.6).all()
    assert (fit.p_outlier[~outlier] > 0.6).mean() < 0.005


@pytest.mark.parametrize("family", SENSORIMOTOR)
def test_the_sensorimotor_sd_reflects_the_iterations_and_not_the_truth(family):
    rt = simulate(400, sd=60)[0]
    early, late = (fit_one(rt, family, iterations=n).sensorimotor_sd[0] for n in (100, 400))
    assert late < 5
    assert late < 0.7 * early


@pytest.mark.parametrize("mean", [150, 200, 250])
def test_the_sensorimotor_mean_reflects_its_start(mean):
    fit = fit_one(simulate(400, sd=3)[0], start=Start(sensorimotor_mean=mean), iterations=300)
    assert fit.sensorimotor_mean[0] == pytest.approx(mean, abs=15)


def test_the_noise_stops_at_its_floor():
    fit = fit_one(np.full(20, 500.0), iterations=100)
    assert fit.noise_sd[0] == 2
    assert fit.free_energy.shape == (101, 1)


@pytest.mark.parametrize("family", SENSORIMOTOR)
def test_runs_on_raw_response_times(public_data, family):
    trials = pd.read_csv(public_data("rouder2005_digits.csv")).query("0 < rt <= 5000")
    fit = fit_variational(trials.rt, pd.factorize(trials["sub"])[0], 5000, family, iterations=50)
    assert all(np.isfinite(values).all() for values in vars(fit).values())
    assert (np.diff(fit.free_energy, axis=0) < 0).all()
    assert 0 < fit.outlier_share.mean() < 0.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"family": "exponential"}, "no family 'exponential'"),
        ({"rt": [500] * 19}, "equally long"),
        ({"rt": [500] * 17 + [0, np.nan, 3001]}, "3 response times"),
        ({"subject": [0] * 17 + [1] * 3}, "Subject number 1 has 3 trials"),
        ({"subject": ["a"] * 20}, "integers"),
        ({"window": [3000, 3000]}, "window"),
        ({"window": np.inf}, "window"),
        ({"iterations": 0}, "at least one iteration"),
    ],
)
def test_refuses_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        fit_variational(**{"rt": [500] * 20, "subject": [0] * 20, "window": WINDOW, **change})


@pytest.mark.parametrize(
    "change",
    [{"sensorimotor_sd": 0}, {"decision_mean": np.nan}, {"noise_sd": 1}, {"outlier_share": 1}],
)
def test_refuses_bad_starts(change):
    with pytest.raises(InputError, match=next(iter(change))):
        Start(**change)
