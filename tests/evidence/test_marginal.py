"""Marginal likelihoods and Bayes factors of fits to simulated trials."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rtstan
from rtstan import InputError, LogNormalRace, Race, bayes_factor
from rtstan.engine.workers import Workers
from rtstan.evidence.posterior import WhitenedPosterior
from rtstan.evidence.quadrature import Corrected

SAVED = Path(__file__).parents[1] / "saved"
PLAIN = {"nondecision": 0.2, "contaminants": None}
QUICK = {"seed": 1, "chains": 2, "progress": False}
RT = (0.2 + np.random.default_rng(5).wald(0.4, 1.44, 600)).round(4)


def read(rt=RT, **arguments):
    return rtstan.read_trials(pd.DataFrame({"rt": rt}), subject=None, **arguments)


@pytest.fixture(scope="module")
def wald():
    return Race(**PLAIN).fit(read(truncated=False), **QUICK)


@pytest.fixture(scope="module")
def lognormal():
    priors = {"meanlog: Intercept": "normal(-1, 1)", "sdlog: Intercept": "normal(-0.5, 0.5)"}
    return LogNormalRace(priors=priors, **PLAIN).fit(read(truncated=False), **QUICK)


def exact_posterior(fit):
    exact = fit.structure.likelihood(fit.trials).refined(fit.draws(8))
    return WhitenedPosterior(fit.structure, exact, fit.unconstrained, fit.whitening, Workers(""))


def integral(log_joint, centre):
    """Over a grid of two parameters that holds all of the posterior."""
    first, second = np.meshgrid(*(x + np.linspace(-0.3, 0.3, 61) for x in centre))
    values = log_joint(first, second)
    assert max(values[[0, -1]].max(), values[:, [0, -1]].max()) < values.max() - 12
    return special.logsumexp(values) + 2 * np.log(0.01)


def wald_joint(log_rate, log_threshold):
    rate, threshold = np.exp([log_rate, log_threshold])[..., None]
    trials = stats.invgauss.logpdf(RT - 0.2, 1 / (rate * threshold), scale=threshold**2)
    return trials.sum(axis=2) + stats.norm.logpdf(log_rate, 0.7) + stats.norm.logpdf(log_threshold)


def lognormal_joint(meanlog, log_sd):
    trials = stats.lognorm.logpdf(
        RT - 0.2, np.exp(log_sd)[..., None], scale=np.exp(meanlog)[..., None]
    )
    return (
        trials.sum(axis=2) + stats.norm.logpdf(meanlog, -1) + stats.norm.logpdf(log_sd, -0.5, 0.5)
    )


def test_two_families_agree_with_scipys_densities_on_a_grid(wald, lognormal):
    assert wald.run["quadrature"][-1]["width"] > 0
    first, second = integral(wald_joint, [1.1, 0.18]), integral(lognormal_joint, [-1.04, -0.7])
    assert wald.marginal_likelihood().log == pytest.approx(first, abs=0.01)
    assert lognormal.marginal_likelihood().log == pytest.approx(second, abs=0.01)
    factor = bayes_factor(wald, lognormal)
    assert factor.log == pytest.approx(first - second, abs=0.015)
    assert factor.value == pytest.approx(np.exp(first - second), rel=0.02)
    errors = [fit.marginal_likelihood().error for fit in (wald, lognormal)]
    assert factor.error == pytest.approx(np.hypot(*errors))
    assert bayes_factor(lognormal, wald).log == -factor.log


def test_the_unit_of_the_rts_makes_no_difference(wald):
    in_ms = Race(nondecision=200, contaminants=None).fit(read(1000 * RT, truncated=False), **QUICK)
    assert bayes_factor(in_ms, wald).log == pytest.approx(0, abs=0.01)


def test_a_saved_fit_gives_the_same_on_an_executor_and_another_seed_does_not(wald, tmp_path):
    wald.save(tmp_path / "fit.nc")
    with ThreadPoolExecutor(1) as executor:
        again = rtstan.load(tmp_path / "fit.nc").marginal_likelihood(executor=executor)
    assert again == wald.marginal_likelihood()
    assert wald.marginal_likelihood(seed=2).log != again.log
    with pytest.raises(InputError, match="seed must be a whole number"):
        wald.marginal_likelihood(seed=-1)


@pytest.mark.parametrize(("extra", "is_used"), [(0.3, True), (20, False)])
def test_a_wrong_quadrature_is_corrected_or_not_used(wald, monkeypatch, extra, is_used):
    """One of its rows is given the weight of some `extra` trials."""
    exact = dataclasses.replace(wald, run=wald.run | {"quadrature": [{"width": 0}]})
    expected = exact.marginal_likelihood().log
    binned = wald.structure.binned_likelihood(wald.draws(8), np.array([0.5]))
    monkeypatch.setattr(type(wald.structure), "binned_likelihood", lambda *_: binned)
    weight = binned.data["weight"].copy()
    weight[np.argmax(weight)] += extra
    monkeypatch.setitem(binned.data, "weight", weight)
    corrected = Corrected.of(wald.structure, wald.draws(200))
    assert (abs(corrected.log) > 0.1) == is_used
    found = dataclasses.replace(wald).marginal_likelihood()
    assert found.log == pytest.approx(expected, abs=0.01)


def test_an_offset_in_the_sampled_likelihood_is_not_carried_over(wald):
    shifted = wald.sample_stats.assign(lp=wald.sample_stats["lp"] + 3)
    found = dataclasses.replace(wald, sample_stats=shifted).marginal_likelihood()
    assert found.log == pytest.approx(wald.marginal_likelihood().log, abs=1e-6)


@pytest.mark.parametrize("name", ["race-format2", "race-items-format3", "diffusion-format3"])
def test_an_earlier_releases_fit_has_the_density_that_it_sampled(name):
    fit = rtstan.load(SAVED / f"{name}.nc")
    posterior = exact_posterior(fit)
    values, _ = posterior(posterior.draws[:, :20])
    assert np.std(values - fit.sample_stats["lp"].to_numpy()[0, :20]) < 0.1


def test_a_point_that_stan_rejects_has_no_density_and_spoils_no_other():
    fit = rtstan.load(SAVED / "race-format3.nc")
    posterior = exact_posterior(fit)
    points = posterior.draws[:, :8].copy()
    expected, _ = posterior(points)
    points[:, 2], expected[2] = 500, -np.inf
    assert posterior(points)[0] == pytest.approx(expected)


def test_a_bayes_factor_with_only_a_bound_for_one_fit_is_a_bound(wald, lognormal, monkeypatch):
    number = wald.marginal_likelihood()
    expected = lognormal.marginal_likelihood().log - number.log
    monkeypatch.setattr("rtstan.evidence.bridge.LEAST_OVERLAP", 10**6)
    factor = bayes_factor(dataclasses.replace(lognormal), wald)
    assert factor.is_bound
    assert np.isnan([factor.log, factor.error, factor.value]).all()
    assert expected - 5 < factor.lower < expected - 3 < expected + 3 < factor.upper < expected + 5


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"rt": RT[1:], "truncated": False}, "different trials, 600 and 599"),
        ({"rt": RT + 0.01, "truncated": False}, "different trials: 600 differ"),
        ({"deadline": 5, "truncated": False}, "deadlines differ"),
        ({"truncated": (0.21, None)}, "truncation differs"),
        ({"truncated": "observed"}, "truncation differs"),
    ],
)
def test_fits_of_different_trials_have_no_bayes_factor(wald, other, message):
    with pytest.raises(InputError, match=f"no Bayes factor: .*{message}.*the same Trials"):
        bayes_factor(wald, dataclasses.replace(wald, trials=read(**other)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("race-format1", "saved in format 1"),
        ("decomposition-variational-format3", "variational"),
        ("race-two-stage-format3", "learned from these same trials"),
        ("cyclic-format3", "learned from these same trials"),
        ("race-format3", "NOT CONVERGED"),
    ],
)
def test_a_fit_that_lacks_what_is_needed_says_so(wald, name, message):
    fit = rtstan.load(SAVED / f"{name}.nc")
    with pytest.raises(InputError, match=f"This fit has no marginal likelihood: .*{message}"):
        fit.marginal_likelihood()
    with pytest.raises(InputError, match=f"The second fit has no .*{message}"):
        bayes_factor(wald, fit)


def test_a_model_is_not_a_fit(wald):
    with pytest.raises(InputError, match="takes two fits, not a Race"):
        bayes_factor(wald, Race())


def test_uniform_lapses_must_not_end_at_an_rt_that_is_also_scored():
    model = Race(nondecision=0.2, contaminants="uniform")
    fit = model.fit(read(RT[:100], truncated=(None, "observed")), **QUICK)
    assert np.isfinite(fit.marginal_likelihood().log)
    for arguments in ({}, {"deadline": "observed"}):
        seen = read(RT[:100], truncated=False, **arguments)
        with pytest.raises(InputError, match="end at each subject's slowest RT"):
            dataclasses.replace(fit, trials=seen, settings={}).marginal_likelihood()


def test_a_time_scale_that_was_read_from_the_rts_is_a_caveat(wald):
    model = Race(nondecision=1.6, contaminants=None)
    fit = model.fit(read(8 * RT[:100], truncated=False, unit="s"), **QUICK)
    assert "its value of 8 was read from these RTs" in str(fit.marginal_likelihood())
    given = read(8 * RT[:100], truncated=False, unit="s", time_scale=8)
    assert dataclasses.replace(fit, trials=given).marginal_likelihood().caveats == ()
    assert wald.marginal_likelihood().caveats == ()
