"""The density that is sampled is the stated model's, whatever the pilot found."""

import numpy as np
import pytest
from scipy import special, stats

import rtstan
from rtstan.engine.program import open_program
from rtstan.models.shared import driver

SECOND = {
    "none": "",
    "crossed": "+ (1 | item)",
    "nested": "+ (1 | subject:day)",
}


class Captured(Exception):
    pass


@pytest.fixture(params=SECOND)
def case(request, small_trials, monkeypatch):
    """Two subjects' table, the model's structure, and what it hands to the sampler."""
    table = small_trials.table.groupby("subject").head(24).head(48)
    table = table.assign(item=np.arange(48) // 2 % 3, day=np.arange(48) // 12 % 2)
    trials = rtstan.read_trials(
        table, subject="subject", response="response", correct_response="stimulus"
    )
    model = rtstan.Race(
        threshold=f"emphasis + (1 || subject) {SECOND[request.param]}",
        nondecision="1 + (0 | subject)",
        priors={"threshold: emphasis": "normal(-0.1, 0.2)", "cor(subject)": "lkj(3)"},
    )

    def capture(target, *_):
        raise Captured(target)

    monkeypatch.setattr(driver, "sample", capture)
    with pytest.raises(Captured) as caught:
        model.fit(trials, seed=1, quadrature=False)
    return request.param, table, caught.value.args[0]


def unpack(target, x):
    sizes = np.cumsum([values.size for values in target.centre.values()])
    parts = zip(target.centre.items(), np.split(x, sizes[:-1], axis=-1), strict=True)
    return {n: p.reshape(*x.shape[:-1], *c.shape) for (n, c), p in parts if c.size}


def natural(program, target, x):
    """beta, sds, the correlation, Gaussian effects, shares and item effects at a point."""
    found = program.sample(
        inits=unpack(target, x), fixed_param=True, adapt_engaged=False, iter_sampling=1, sig_figs=17
    ).stan_variables()
    odds = np.logaddexp(0, found["u"][0, :, -2:]) ** 2 / target.data["share_trials"][:, None]
    return [
        found["beta"][0],
        found["sd"][0],
        found["subject_correlation"][0, 1, :1],
        found["u"][0, :, :-2],
        odds / (1 + odds.sum(axis=1, keepdims=True)),
        found["w"][0, :, 0] if "w" in found else np.zeros(0),
    ]


def stated_log_posterior(second, table, beta, sd, correlation, u, share, w):
    """Written from docs/race.md and docs/formulas.md, with SciPy."""
    j = (table["subject"] == "s2").to_numpy(dtype=int)
    extra = {"none": 0, "crossed": w[table["item"]] if len(w) else 0}.get(second)
    extra = u[j, 3 + table["day"]] if second == "nested" else extra
    speed = np.where(table["emphasis"] == "speed", 1, -1)
    threshold = np.exp(beta[2] + beta[3] * speed + u[j, 2] + extra)
    right, wrong = (
        stats.invgauss(1 / (threshold * np.exp(log_rate)), np.exp(beta[4]), threshold**2)
        for log_rate in (beta[0] + beta[1] / 2 + u[j, 0], beta[0] - beta[1] / 2 + u[j, 1])
    )
    rt, correct = table["rt"], table["response"] == table["stimulus"]
    shares = np.column_stack([1 - share.sum(axis=1), share])
    densities = [
        np.where(correct, right.pdf(rt) * wrong.sf(rt), wrong.pdf(rt) * right.sf(rt)),
        stats.lognorm.pdf(rt, 0.8, scale=0.1) / 2,
        stats.lognorm.pdf(rt, 1.5) * special.expit(np.where(correct, beta[5], -beta[5])),
    ]
    rates = np.outer(sd[:2], sd[:2]) * [[1, correlation[0]], [correlation[0], 1]]
    return (
        np.log((shares[j] * np.transpose(densities)).sum(axis=1)).sum()
        + stats.norm.logpdf(beta, [0.7, 1, 0, -0.1, -1.5, 1], [1, 1, 1, 0.2, 0.7, 1.5]).sum()
        + stats.halfnorm.logpdf(sd, scale=0.5).sum()
        + stats.beta.logpdf((correlation[0] + 1) / 2, 3, 3)
        + stats.multivariate_normal.logpdf(u[:, :2], cov=rates).sum()
        + stats.norm.logpdf(u[:, 2], scale=sd[2]).sum()
        + stats.norm.logpdf(np.r_[u[:, 3:].ravel(), w], scale=sd[-1]).sum()
        + stats.dirichlet.logpdf(shares.T, [10, 0.5, 0.5]).sum()
    )


def test_sampled_density_is_the_stated_one_and_its_gradient_is_right(case):
    second, table, target = case
    centre = np.concatenate([values.ravel() for values in target.centre.values()])
    steps = 1e-6 * np.eye(len(centre))
    gaps = []
    with open_program("race", target.data | target.whitening) as program:
        for x in centre + np.random.default_rng(0).normal(0, 0.6, (2, len(centre))):
            points = np.vstack([x, x + steps])
            value, gradient = program.gradients(unpack(target, points))
            gradient = np.concatenate([values[0].ravel() for values in gradient.values()])
            assert gradient == pytest.approx((value[1:] - value[0]) / 1e-6, abs=1e-3)

            images = [natural(program, target, point) for point in points]
            flat = np.array([np.concatenate([part.ravel() for part in i]) for i in images])
            log_jacobian = np.linalg.slogdet((flat[1:] - flat[0]) / 1e-6)[1]
            gaps.append(value[0] - log_jacobian - stated_log_posterior(second, table, *images[0]))
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-3)
