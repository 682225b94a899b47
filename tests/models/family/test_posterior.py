"""The density that is sampled is the stated model's, whatever the pilot found."""

import numpy as np
import pytest
from scipy import linalg, special, stats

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


@pytest.fixture
def table(small_trials):
    """Two subjects' trials."""
    table = small_trials.table.groupby("subject").head(24).head(48)
    return table.assign(item=np.arange(48) // 2 % 3, day=np.arange(48) // 12 % 2)


@pytest.fixture
def target_of(table, monkeypatch):
    """What a race with these arguments hands to the sampler."""

    def capture(target, *_):
        raise Captured(target)

    def find(**arguments):
        columns = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
        trials = rtstan.read_trials(table, **columns)
        with pytest.raises(Captured) as caught:
            rtstan.Race(nondecision="1 + (0 | subject)", **arguments).fit(
                trials, seed=1, quadrature=False
            )
        return caught.value.args[0]

    monkeypatch.setattr(driver, "sample", capture)
    return find


def unpack(target, x):
    sizes = np.cumsum([values.size for values in target.centre.values()])
    parts = zip(target.centre.items(), np.split(x, sizes[:-1], axis=-1), strict=True)
    return {n: p.reshape(*x.shape[:-1], *c.shape) for (n, c), p in parts if c.size}


def natural(program, target, x):
    """The model's parameters at a point, as a fit reports them; and the Gaussian effects."""
    point = unpack(target, x)
    found = program.sample(
        inits=point, fixed_param=True, adapt_engaged=False, iter_sampling=1, sig_figs=17
    ).stan_variables()
    draws = target.name_draws({name: x[None] for name, x in found.items()}).isel(chain=0, draw=0)
    values = {name: draws[name].to_numpy() for name in ("beta", "sd", "correlation", "share", "w")}
    return values | {"u": found["u"][0, :, :-2], "raw": point["subject_correlation_raw"]}


def log_likelihood(table, log_rates, log_threshold, log_nondecision, accuracy, share):
    """Written from docs/race.md, with SciPy. The first arguments have a value for each trial."""
    threshold = np.exp(log_threshold)
    right, wrong = (
        stats.invgauss(1 / (threshold * np.exp(log_rate)), np.exp(log_nondecision), threshold**2)
        for log_rate in log_rates
    )
    rt, correct = table["rt"], table["response"] == table["stimulus"]
    shares = np.column_stack([1 - share.sum(axis=1), share])
    densities = [
        np.where(correct, right.pdf(rt) * wrong.sf(rt), wrong.pdf(rt) * right.sf(rt)),
        stats.lognorm.pdf(rt, 0.8, scale=0.1) / 2,
        stats.lognorm.pdf(rt, 1.5) * special.expit(np.where(correct, accuracy, -accuracy)),
    ]
    return np.log((shares[subject_of(table)] * np.transpose(densities)).sum(axis=1)).sum()


def subject_of(table):
    return (table["subject"] == "s2").to_numpy(dtype=int)


def assert_density_is(target, coordinates, stated):
    """`stated` is a log density in the `coordinates`. Both are functions of `natural`'s values."""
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
            flat = np.array([np.concatenate(coordinates(**i), axis=None) for i in images])
            log_jacobian = np.linalg.slogdet((flat[1:] - flat[0]) / 1e-6)[1]
            gaps.append(value[0] - log_jacobian - stated(**images[0]))
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-3)


@pytest.mark.parametrize("second", SECOND)
def test_density_and_gradient_under_given_priors(second, table, target_of):
    given = {
        "threshold: emphasis": "normal(-0.1, 0.2)",
        "cor(subject)": "lkj(3)",
        "shares": "dirichlet(10, 0.5, 0.5)",
    }
    target = target_of(threshold=f"emphasis + (1 || subject) {SECOND[second]}", priors=given)

    def stated(beta, sd, correlation, u, share, w, raw):
        j, w = subject_of(table), w.ravel()
        extra = w[table["item"]] if second == "crossed" else 0
        extra = u[j, 3 + table["day"]] if second == "nested" else extra
        threshold = beta[2] + np.where(table["emphasis"] == "speed", 1, -1) * beta[3] + u[j, 2]
        rates = beta[0] + beta[1] / 2 + u[j, 0], beta[0] - beta[1] / 2 + u[j, 1]
        covariance = np.outer(sd[:2], sd[:2]) * [[1, correlation[0]], [correlation[0], 1]]
        return (
            log_likelihood(table, rates, threshold + extra, beta[4], beta[5], share)
            + stats.norm.logpdf(beta, [0.7, 1, 0, -0.1, -1.5, 1], [1, 1, 1, 0.2, 0.7, 1.5]).sum()
            + stats.halfnorm.logpdf(sd, scale=0.5).sum()
            + stats.beta.logpdf((correlation[0] + 1) / 2, 3, 3)
            + stats.multivariate_normal.logpdf(u[:, :2], cov=covariance).sum()
            + stats.norm.logpdf(u[:, 2], scale=sd[2]).sum()
            + stats.norm.logpdf(np.r_[u[:, 3:].ravel(), w], scale=sd[-1]).sum()
            + stats.dirichlet.logpdf(np.c_[1 - share.sum(axis=1), share].T, [10, 0.5, 0.5]).sum()
        )

    assert_density_is(target, lambda raw, **values: list(values.values()), stated)


def test_density_and_gradient_under_the_default_priors(table, target_of):
    """Written from docs/formulas.md. The threshold depends on a factor with three levels."""
    target = target_of(threshold="C(item)")
    levels = np.array([[1, -0.5], [-0.5, 1]])

    def covariance(sd, correlation):
        matrix = np.eye(5)
        matrix[np.triu_indices(5, 1)] = matrix.T[np.triu_indices(5, 1)] = correlation
        return matrix * np.outer(sd, sd)

    def sampled_sds(sd, correlation):
        """The factor's is the root mean square of all three levels' sds."""
        of_levels = covariance(sd, correlation)[3:, 3:]
        return np.r_[sd[:3], np.sqrt((np.trace(of_levels) + of_levels.sum()) / 3)]

    def odds(share):
        return share / (1 - share.sum(axis=1, keepdims=True))

    def stated(beta, sd, correlation, u, share, w, raw):
        z = np.zeros((5, 5))
        z[np.tril_indices(5, -1)] = raw[:10]
        z += z.T + np.diag(np.sqrt(2) * raw[10] * target.data["subject_unequal"][:, 0])
        exponential = linalg.expm(z)
        variance = np.r_[np.diag(exponential)[:3], [np.diag(exponential)[3:].mean()] * 2]
        scale = sampled_sds(sd, correlation)[[0, 1, 2, 3, 3]] / np.sqrt(variance)
        factor = linalg.block_diag(np.eye(3), np.linalg.cholesky(levels)) * scale
        assert covariance(sd, correlation) == pytest.approx(factor @ exponential @ factor.T)

        j = subject_of(table)
        effects = (beta[3:5] + u[:, 3:]) @ [[-1, 1, 0], [-1, 0, 1]]
        threshold = beta[2] + u[j, 2] + effects[j, table["item"]]
        rates = beta[0] + beta[1] / 2 + u[j, 0], beta[0] - beta[1] / 2 + u[j, 1]
        means, sds = [0.7, 1, 0, -1.5, *np.log([0.003, 0.003]), 1], [1, 1, 1, 0.7, 1.5, 1.5, 1.5]
        return (
            log_likelihood(table, rates, threshold, beta[5], beta[8], share)
            + stats.norm.logpdf(np.delete(beta, [3, 4]), means, sds).sum()
            + stats.multivariate_t.logpdf(beta[3:5], shape=0.5**2 * levels, df=4)
            + stats.halfnorm.logpdf(sampled_sds(sd, correlation), scale=[0.5, 0.5, 0.5, 0.3]).sum()
            + stats.norm.logpdf(raw, scale=0.6).sum()
            + stats.multivariate_normal.logpdf(u, cov=covariance(sd, correlation)).sum()
            + stats.betaprime.logpdf(odds(share), 0.5, 1, scale=3 * np.exp(beta[6:8])).sum()
        )

    def coordinates(beta, sd, correlation, u, share, w, raw):
        return [beta, sampled_sds(sd, correlation), raw, u, odds(share)]

    assert_density_is(target, coordinates, stated)
