"""Bayes factors against exact densities, and sizes against the contrasts that they name."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from validate_effects import normal_hierarchy

import rtstan
from rtstan.checks.density import Density
from rtstan.checks.savage_dickey import savage_dickey
from rtstan.structure import Coefficients

SAVED = Path(__file__).parents[1] / "saved"


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1, 2, 4]), st.floats(0, 2.5))
def test_the_density_is_a_normal_hierarchy_s(seed, size, distance):
    exact, density = normal_hierarchy(14, size, 0.05, distance, np.random.default_rng(seed))
    found = density.at(np.zeros(size))
    assert abs(found.value - exact) < 4 * found.error < 0.6


def test_the_stated_error_is_the_spread_of_autocorrelated_chains():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        draws = rng.normal(1, 1, (500, 1)).repeat(4, axis=0)
        found.append(Density(draws, np.zeros((2000, 1, 1))).at(np.zeros(1)))
    values, errors = np.array([(each.value, each.error) for each in found]).T
    assert values.mean() == pytest.approx(stats.norm.logpdf(1), abs=0.03)
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


def conjugate(estimate, error, n=4000):
    """A normal(0, 1) prior and one normal observation: the term, and its exact Bayes factors."""
    kept = 1 / (1 + error**2)
    draws = np.random.default_rng(0).normal(kept * estimate, error * np.sqrt(kept), (n, 1))
    term = Coefficients(
        draws, draws, np.zeros((n, 1, 1)), lambda x, width: stats.norm.logpdf(x[:, 0], 0, width)
    )
    sds = np.hypot([1, 0.5, 2], error)
    return term, stats.norm.pdf(estimate, 0, sds) / stats.norm.pdf(estimate, 0, error)


def test_the_bayes_factor_and_its_sensitivity_are_the_conjugate_ones():
    term, exact = conjugate(0.5, 0.3)
    found = savage_dickey(term)
    assert not found.is_bound
    np.testing.assert_allclose([found.bf10, found.narrower, found.wider], exact, 3 * found.error)


@pytest.mark.parametrize(("distance", "least"), [(5, 10), (30, 1000)])
def test_a_far_null_gets_a_bound_that_holds(distance, least):
    term, exact = conjugate(0.02 * distance, 0.02)
    found = savage_dickey(term)
    assert found.is_bound and np.isnan(found.error)
    assert least <= found.bf10 < exact[0]


@pytest.mark.parametrize(("error", "n"), [(0.3, 40), (1e-30, 4000)])
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_too_few_draws_or_stuck_chains_give_nothing(error, n):
    found = savage_dickey(conjugate(0.5, error, n)[0])
    assert np.isnan(found.bf10) and "more draws" in found.note


MODELS = {
    "within and between": rtstan.Race(rate="match * cue", threshold="C(load) * group + age"),
    "no subject effect": rtstan.Race(threshold="theta + C(load) + (1 | subject)"),
    "sessions": rtstan.Race(threshold="cue + bs(theta, df=3) + (1 | subject:session)"),
    "mixed priors": rtstan.Race(
        threshold="C(load)", priors={"threshold: C(load)[1]": "normal(0.2, 0.4)"}
    ),
    "diffusion": rtstan.Diffusion(drift="C(load)", bias="cue", boundary="group"),
    "lba": rtstan.LBA(rate="match + cue", rate_sd="match * group"),
    "decomposition": rtstan.Decomposition(decision_mean="cue + group", sensorimotor_sd="theta"),
}


@pytest.mark.parametrize("name", MODELS)
def test_draws_from_the_prior_give_no_evidence(prior_fit, name):
    """The prior's density, each conditional distribution and the reweighting must all agree."""
    table = prior_fit(MODELS[name], 4000).effects()
    assert len(table) and not table["bf10_is_bound"].any()
    assert (np.abs(np.log(table["bf10"])) < 4 * table["bf10_error"] + 0.03).all()
    np.testing.assert_allclose(table["bf10_half_width"], table["bf10"], rtol=0.1)


def test_the_conditional_distributions_hold_the_draws(prior_fit):
    fit = prior_fit(MODELS["within and between"], 2000)
    for term in fit.structure.terms(fit.draws()):
        own = term.coefficients
        unmix = np.linalg.inv(np.linalg.cholesky(own.covariances))
        standard = np.matvec(unmix, own.values - own.means)
        assert stats.kstest(standard[:, -1], "norm").pvalue > 0.001, term.name


def test_a_term_s_prior_is_a_multivariate_t_over_exchangeable_levels(prior_fit):
    fit = prior_fit(rtstan.Race(threshold="C(load)"), 20)
    own = fit.structure.terms(fit.draws())[-1].coefficients
    expected = stats.multivariate_t(shape=[[1, -0.5], [-0.5, 1]], df=4).logpdf(own.values)
    np.testing.assert_allclose(own.log_prior(own.values, 2), expected)


def test_sizes_are_the_contrasts_that_they_name(prior_fit):
    fit = prior_fit(rtstan.Race(rate="cue * match", threshold="C(load) * cue", nondecision="age"))
    table = fit.effects().set_index(["parameter", "term"])

    def log_ratio(parameter, between, **choices):
        drawn = fit.contrast(parameter, between, draws=True, **choices).query("measure == 'ratio'")
        return np.log(drawn["value"]).groupby(drawn["draw"]).mean()

    pairs = [(1, 0), (2, 0), (2, 1)]
    sizes = [log_ratio("threshold", {"load": p, "cue": ("valid", "invalid")}) for p in pairs]
    k = np.argmax([abs(size.mean()) for size in sizes])
    row = table.loc["threshold", "C(load):cue"]
    assert "load: {} vs {} by cue: valid vs invalid".format(*pairs[k]) in row["contrast"]
    assert [row["mean"], row["lower"]] == pytest.approx([sizes[k].mean(), sizes[k].quantile(0.05)])

    row, per_year = table.loc["nondecision", "age"], log_ratio("nondecision", {"age": (31, 30)})
    assert row["mean"] == pytest.approx(per_year.mean())
    assert f"10 units of age; ratio = {np.exp(10 * per_year.mean()):.2f}" in row["sentence"]
    matching = log_ratio("rate", {"cue": ("valid", "invalid")}, at={"match": True})
    np.testing.assert_allclose(fit.term_effects[0].term.if_matching.size, matching)
    assert "For match = True alone: cue: valid vs" in table.loc[("rate", "cue"), "sentence"]


def test_cell_means_have_a_size_and_no_bayes_factor(prior_fit):
    row = prior_fit(rtstan.Race(threshold="0 + cue")).effects().iloc[-1]
    assert row["contrast"] == "cue: valid vs invalid"
    assert np.isnan(row["bf10"]) and "with its intercept" in row["note"]


def test_a_fit_finds_the_simulated_effect_and_leads_with_it(small_fit):
    row = small_fit.effects(0.99).set_index("term").loc["emphasis"]
    assert row["lower"] < np.log(0.85 / 1.2) < row["upper"] and row["bf10"] > 3
    assert "threshold was lower for emphasis = speed than for accuracy" in row["sentence"]
    text = str(small_fit)
    assert text.index("Converged") < text.index("BF10") < text.index("Population estimates")


@pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")
@pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda path: path.stem)
def test_every_saved_fit_prints_and_a_learned_prior_is_refused(path):
    fit = rtstan.load(path)
    assert repr(fit.headline()) == fit.headline()
    assert repr(text := fit.model.describe(fit.trials)) == text
    if fit.stages:
        table = fit.effects()
        assert table["bf10"].isna().all() and table["mean"].notna().all()
        assert table["note"].str.contains("has no Bayes factors").all()


@pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")
def test_a_covariate_is_printed_as_its_slope():
    text = rtstan.load(SAVED / "race-items-format3.nc").headline()
    assert "slope per sd of load" in text
    _, estimates = rtstan.load(SAVED / "race-format3.nc").headline().split("trial at its mean")
    assert estimates.count(" threshold ") == 2 and "nondecision" in estimates


@pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")
def test_a_cyclic_race_prints_its_factor_s_effect_and_its_symbols():
    fit = rtstan.load(SAVED / "cyclic-format3.nc")
    drawn = fit.contrast("nu", {"intensity": ("black", "gray")}, at={"match": False}, draws=True)
    expected = np.log(drawn.query("measure == 'ratio'")["value"]).mean()
    assert fit.effects()["mean"][1] == pytest.approx(expected)
    assert "intensity: black vs gray" in fit.headline()
    assert "eta_g: the share of trials that are fast guesses" in fit.headline()
