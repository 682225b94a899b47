"""What the default priors promise: checked on their draws, and on fits to simulated data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rtstan
from rtstan import Pooled, Race

COLUMNS = {"subject": "subject", "response": "response", "correct_response": "stimulus"}


def with_levels(small_trials, n, **reading):
    table = small_trials.table
    table = table.assign(level=[f"l{row // 2 % n}" for row in range(len(table))])
    return rtstan.read_trials(table, **COLUMNS, **reading)


def prior(model, trials, n=4000):
    structure = model.bind(trials)
    return structure, structure.prior_draws(n, np.random.default_rng(0))


def alike(columns):
    """Whether independent parts of the columns' draws could all have one distribution."""
    parts = [np.abs(column[k :: len(columns)]) for k, column in enumerate(columns)]
    return stats.kruskal(*parts).pvalue > 1e-4


@settings(max_examples=8)
@given(n=st.integers(3, 6), bar=st.sampled_from(["|", "||"]))
def test_every_level_has_the_same_prior(small_trials, n, bar):
    model = Race(threshold=f"level + (level {bar} subject)")
    structure, draws = prior(model, with_levels(small_trials, n), 12000)
    values = structure.natural(draws)
    rows = values.rows.query("parameter == 'threshold'")
    population, own = (
        np.log(values.values[:, rows.index[chosen]])
        for chosen in (rows["subject"].isna(), rows["subject"] == "s1")
    )
    for logs in (population, own - population):
        assert logs.shape[1] == n
        assert alike((logs - logs.mean(axis=1, keepdims=True)).T)
        assert alike((logs - np.roll(logs, 1, axis=1)).T)


def test_each_level_of_an_interaction_has_the_stated_prior(small_trials):
    structure, draws = prior(Race(threshold="emphasis * level"), with_levels(small_trials, 4))
    names = pd.Series(structure.labels()["coefficient"])
    named = draws["beta"][:, names.str.contains("]:level", regex=False)]
    for column in (*named.T, -named.sum(axis=1)):
        assert stats.kstest(column, stats.t(4, 0, 0.5).cdf).pvalue > 1e-4


def test_a_spline_s_prior_is_the_same_from_either_end(small_trials):
    table = small_trials.table.assign(x=np.arange(len(small_trials)) % 5)
    model = Race(threshold="bs(x, df=4)")
    structure, draws = prior(model, rtstan.read_trials(table, **COLUMNS), 8000)
    values = structure.natural(draws)
    rows = values.rows.query("parameter == 'threshold' and subject == 's1'")
    curve = np.log(values.values[:, rows.index])
    assert alike([curve[:, 0] - curve[:, 2], curve[:, 4] - curve[:, 2]])


def test_a_prior_for_one_level_is_kept_as_given(small_trials):
    model = Race(threshold="level", priors={"threshold: level[l1]": "normal(0.3, 0.1)"})
    _, draws = prior(model, with_levels(small_trials, 3))
    assert stats.kstest(draws["beta"][:, 3], stats.norm(0.3, 0.1).cdf).pvalue > 1e-4
    assert stats.kstest(draws["beta"][:, 4], stats.t(4, 0, 0.5).cdf).pvalue > 1e-4


def test_a_correlation_s_prior_does_not_narrow_as_effects_are_added(small_trials):
    fixed = {"rate": "match + (0 | subject)", "nondecision": "1 + (0 | subject)"}
    sds = []
    for n in (2, 12, 40):
        _, draws = prior(Race(threshold="0 + level", **fixed), with_levels(small_trials, n), 500)
        assert draws["correlation"].shape[1] == n * (n - 1) / 2
        sds.append(draws["correlation"].std())
    assert min(sds) > 0.4


@pytest.mark.parametrize(("formula", "sd"), [("level", 0.6), ("0 + level", 1.2)])
def test_fisher_s_z_of_two_effects_is_normal(small_trials, formula, sd):
    model = Race(threshold=formula, rate="match + (0 | subject)", nondecision=0.2)
    z = np.arctanh(prior(model, with_levels(small_trials, 2))[1]["correlation"][:, 0])
    assert stats.kstest(z, stats.norm(0, sd).cdf).pvalue > 1e-4


def test_only_the_same_effect_in_another_cell_has_a_wider_prior(small_trials):
    model = Race(rate="0 + emphasis + emphasis:match", threshold="0 + level", nondecision=0.2)
    group = model.bind(with_levels(small_trials, 4)).hierarchy.subjects
    for i, j, sd in zip(*np.tril_indices(8, -1), group.raw_prior, strict=True):
        a, b = (group.effects[k].partition(":")[0] for k in (i, j))
        assert sd == pytest.approx(0.6 * (1 if a != b else 2**0.5 if a == "threshold" else 2))


def test_pooled_shares_follow_their_prior(small_trials):
    structure, draws = prior(Race(priors={"shares": Pooled(0.01, 0.5)}), small_trials)
    log_median = draws["beta"][
        :, structure.labels()["coefficient"].index("median slow_share (log odds)")
    ]
    share = draws["share"][:, 0]
    ratio = share[:, 1] / (1 - share.sum(axis=1)) / np.exp(log_median)
    assert stats.kstest(log_median, stats.norm(np.log(0.01), 0.5).cdf).pvalue > 1e-4
    assert stats.kstest(ratio, stats.betaprime(0.5, 1, scale=3).cdf).pvalue > 1e-4
    assert np.median(ratio) == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("responses", [2, 4])
def test_the_prior_keeps_lapses_at_chance_or_above(bare_trials, responses):
    trials = bare_trials(np.linspace(0.4, 0.9, 40), np.arange(40) % responses, responses)
    chance = -np.log(responses - 1)
    expected = stats.truncnorm((chance - 1) / 1.5, np.inf, 1, 1.5)
    assert stats.kstest(prior(Race(), trials)[1]["beta"][:, -1], expected.cdf).pvalue > 1e-4


@pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")
def test_slow_errors_do_not_make_lapses_worse_than_chance(small_trials):
    table = small_trials.table.head(320).copy()
    slow = table.index[::16]
    table.loc[slow, "rt"] = np.linspace(2, 4, len(slow))
    table.loc[slow, "response"] = np.where(table.loc[slow, "stimulus"] == "left", "right", "left")
    fit = Race().fit(rtstan.read_trials(table, **COLUMNS), seed=1, chains=2, draws=100)
    accuracy = fit.posterior["beta"].sel(coefficient="slow_accuracy (logit)")
    assert 0 <= accuracy.min() < accuracy.median() < 0.2


@pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")
def test_slow_decisions_past_a_deadline_are_not_taken_for_lapses(public_data):
    path = public_data("simulated/race_short_deadline.csv")
    trials = rtstan.read_trials(path, **COLUMNS, deadline=0.7)
    found = Race().fit(trials, seed=1, chains=2, draws=250).estimates().query("subject.isna()")
    found = found.query("match != False").set_index("parameter")["mean"]
    assert found["omission_share"] < 0.015
    assert found["rate"] == pytest.approx(3.03, rel=0.05)  # the true_ columns' geometric mean


def test_a_simpler_model_keeps_a_pooled_prior(small_trials):
    trials = with_levels(small_trials, 2, deadline=3)
    model = Race(priors={"shares": "pooled(0.02, 1)"}).with_fewer_contaminants(None, trials)
    assert model.bind(trials).priors["shares"] == Pooled(0.02, 1)


def test_shares_are_of_the_trials_that_trimming_kept(bare_trials):
    """Guesses choose at random, and the race all but never errs, so errors count the guesses."""
    trials = bare_trials(np.linspace(0.3, 2, 4000), np.zeros(4000, int), truncated=(0.25, np.inf))
    structure = Race().bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    draws["theta"][:], draws["share"][:] = np.log([0.5, 100, 4, 0.3]), [0.2, 0]
    simulated = structure.simulate(draws, trials, np.random.default_rng(1))
    assert 2 * (simulated.response == 1).mean() == pytest.approx(0.2, abs=0.03)

    guess = bare_trials([0.26, 0.28], [0, 1], truncated=(0.25, np.inf))
    guesses = stats.lognorm(0.8, scale=0.1)
    expected = 0.2 / 2 * guesses.pdf(guess.rt) / guesses.sf(0.25)
    assert np.exp(structure.log_likelihood(draws, guess)[0]) == pytest.approx(expected, rel=1e-4)


def test_a_dirichlet_prior_may_count_omissions_that_trimming_rules_out(small_trials):
    trials = with_levels(small_trials, 2, deadline=3, truncated="observed")
    structure = Race(priors={"shares": "dirichlet(20, 1, 2, 3)"}).bind(trials)
    assert structure.priors["shares"] == rtstan.Dirichlet(20, 1, 2)
