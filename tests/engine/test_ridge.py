"""Straightening a ridge changes the coordinates, and not the posterior."""

import numpy as np
import pytest

import rtstan
from rtstan.engine.pilot import GaussianPrior
from rtstan.engine.program import open_program
from rtstan.engine.ridge import learn_ridge
from rtstan.models.shared import driver


def test_a_banana_is_straightened():
    """Two subjects, whose second coefficient is 0.3 times the square of the first, give or take."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 200, 2))
    theta = np.dstack([x, 0.3 * x**2 + 0.01 * noise])

    def likelihood(theta):
        off = (theta[..., 1] - 0.3 * theta[..., 0] ** 2) / 0.01
        return -(off**2) / 2, np.dstack([60 * off * theta[..., 0], -100 * off])

    prior = GaussianPrior(np.eye(2), np.eye(2), np.zeros(2), np.ones(2), lambda _: np.eye(2))
    span = np.diag([1, 1e-3])
    ridge = learn_ridge(prior, theta, likelihood(theta)[1], span, np.ones(2, dtype=bool))
    straight = prior.theta(*ridge.straightened(np.zeros((200, 2)), theta))
    for first, second in straight.transpose(1, 2, 0):
        assert np.std(second - np.polyval(np.polyfit(first, second, 1), first)) < 0.012

    value, gradient = ridge.along(likelihood)(straight)
    assert value == pytest.approx(likelihood(theta)[0], abs=1e-6)
    step = 1e-7 * np.array([1, 0])
    up, down = (ridge.along(likelihood)(straight + each)[0] for each in (step, -step))
    assert gradient[..., 0] == pytest.approx((up - down) / 2e-7, abs=1e-3)


class Captured(Exception):
    pass


def test_the_program_bends_with_a_jacobian_of_one(small_trials, monkeypatch):
    def capture(target, *_):
        raise Captured(target)

    monkeypatch.setattr(driver, "sample", capture)
    monkeypatch.setattr("rtstan.models.shared.hierarchy.FIRM_SD", np.inf)
    with pytest.raises(Captured) as caught:
        rtstan.LBA(contaminants=None).fit(small_trials.take(small_trials.subject < 2), seed=1)
    target, rng = caught.value.args[0], np.random.default_rng(0)
    point = {n: x + 0.3 * rng.normal(size=x.shape) for n, x in target.centre.items() if x.size}

    def model_parameters(data, moved):
        """beta and u, from a chain that cannot leave its start."""
        with open_program(target.program, data) as program:
            still = {"step_size": 1e-300, "max_treedepth": 1, "adapt_engaged": False}
            result = program.sample(
                inits=point | moved, iter_warmup=0, iter_sampling=1, sig_figs=17, **still
            )
            return np.r_[result.stan_variable("beta")[0], result.stan_variable("u").ravel()]

    def jacobian(data):
        base, columns = model_parameters(data, {}), []
        for name in ("beta_raw", "z"):
            for step in 1e-6 * np.eye(point[name].size):
                moved = {name: point[name] + step.reshape(point[name].shape)}
                columns.append((model_parameters(data, moved) - base) / 1e-6)
        return np.array(columns)

    bent = {**target.data, **target.whitening}
    with_bend, without = jacobian(bent), jacobian(bent | {"bend": 0 * bent["bend"]})
    assert np.abs(with_bend - without).max() > 0.01
    assert np.linalg.slogdet(with_bend)[1] == pytest.approx(np.linalg.slogdet(without)[1], abs=1e-3)
