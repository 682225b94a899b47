"""`Decomposition`, by both methods, from trials to tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rtstan
from rtstan import Decomposition, InputError
from rtstan.models.decomposition.variational import fit_variational

KNOWN = {"decision_mean": 300, "decision_shape": 900, "sensorimotor_mean": 240}


def rows(fit, parameter, level=0.999):
    """The population's row, then each subject's."""
    return fit.estimates(level).query("parameter == @parameter")


def values_of(draws, subject):
    """The decision mean and shape and the sensorimotor mean and sd, in seconds."""
    return np.exp(draws["theta"][:, subject, [0, 2, 1, 3]])


def outlier_share_of_started(draws, subject):
    """With no omissions it has the posterior that a model with no omission share gives."""
    outlier, omission = draws["share"][:, subject].T
    return outlier / (1 - omission)


def holds(table, truth):
    return bool(((table["lower"] < truth) & (truth < table["upper"])).all())


def test_exact_fit_converges_on_the_truth(exact_fit, simulated):
    assert exact_fit.converged
    truth = simulated.groupby("subject").mean()
    for name in "decision_mean", "sensorimotor_mean":
        assert holds(rows(exact_fit, name)[1:], truth[f"true_{name}"].to_numpy())
    assert holds(rows(exact_fit, "decision_shape"), 600)
    assert holds(rows(exact_fit, "sensorimotor_sd"), 40)
    assert holds(rows(exact_fit, "outlier_share"), 0.03)


def test_one_subject_s_posterior_matches_importance_sampling(simulated):
    frame = simulated.query("subject == 'c'")[:250]
    fit = Decomposition().fit(rtstan.read_trials(frame, subject=None, deadline=4000), seed=1)
    draws = fit.draws()
    found = np.column_stack([values_of(draws, 0), outlier_share_of_started(draws, 0)])

    def unbounded(values):
        return np.column_stack([values[:, 0] + values[:, 2], np.log(values[:, 1:])])

    # The fit only places the proposal. The weights share no code with it.
    placed = unbounded(found)
    proposal = stats.multivariate_t(placed.mean(axis=0), 1.5 * np.cov(placed.T), df=4, seed=0)
    x = proposal.rvs(12_000)
    x = x[(x[:, 0] > np.exp(x[:, 2])) & (x[:, 4] < 0)]
    shape, delay, sd, share = np.exp(x[:, 1:]).T
    mean = x[:, 0] - delay
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    density = 0
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        t = (fit.trials.rt[:, None] - delay - node * np.hypot(sd, 0.002)).clip(1e-9)
        exponent = -shape * (t - mean) ** 2 / (2 * mean**2 * t)
        density += weight * np.sqrt(shape / (2 * np.pi * t**3)) * np.exp(exponent.clip(-700))
    log_weight = np.log((1 - share) * density + share / 4).sum(axis=0) - proposal.logpdf(x)
    log_weight += stats.lognorm.logpdf(mean, 1, scale=np.exp(-1))
    log_weight += stats.norm.logpdf(x[:, 1], 0.7, 1.5) + stats.norm.logpdf(x[:, 2], -1.5, 0.35)
    log_weight += stats.halfnorm.logpdf(sd, scale=0.05) + x[:, 3]
    odds, medians = share[:, None] / (1 - share[:, None]), 0.003 * np.exp(1.5 * nodes)
    of_odds = stats.betaprime.pdf(odds, 0.5, 1, scale=3 * medians) @ weights
    log_weight += np.log(of_odds) - 2 * np.log1p(-share) + x[:, 4]
    weight = special.softmax(log_weight)
    assert 1 / (weight**2).sum() > 1000

    values = np.column_stack([mean, shape, delay, sd, share])
    for sampled, other in zip(found.T, values.T, strict=True):
        below = weight @ (other[:, None] < np.quantile(sampled, [0.05, 0.5, 0.95]))
        assert (abs(below - [0.05, 0.5, 0.95]) < [0.03, 0.07, 0.03]).all()


def test_exact_fit_predicts_its_trials(exact_fit):
    assert exact_fit.coverage()["coverage"].to_numpy() == pytest.approx(0.9, abs=0.04)
    assert exact_fit.checks()["passed"].all()


def test_each_trial_is_split_as_the_posterior_says(exact_fit, exact_density):
    table = exact_fit.contaminants()
    draws = exact_fit.draws(100)
    of_b = table[table["subject"] == "b"]
    for row in of_b.iloc[(of_b["p_outlier"] - 0.5).abs().argsort()[:2]].itertuples():
        f = np.array([exact_density(row.rt, "gaussian", *1000 * v, 2) for v in values_of(draws, 1)])
        share = outlier_share_of_started(draws, 1)
        p_outlier = share / 4000 / (share / 4000 + (1 - share) * f)
        assert row.p_outlier == pytest.approx(p_outlier.mean(), abs=0.05)
    real = table[~table["true_outlier"]]
    error = real[["decision_time", "rt"]].sub(real["true_decision_time"], axis=0)
    split, as_if_constant = error.groupby(real["subject"]).std().mean()
    assert split < as_if_constant
    assert real["reconstruction_error"].abs().max() < 2


@pytest.mark.parametrize("name", ["exact_fit", "point_fit"])
def test_trials_are_labelled_and_rebuilt(request, name):
    fit = request.getfixturevalue(name)
    table = fit.contaminants()
    assert (table["outlier"] == (table["p_outlier"] > 0.6)).all()
    assert table.query("rt > 2800")["outlier"].all()
    assert table.query("outlier")["true_outlier"].mean() > 0.8
    kept = table[~table["outlier"]]
    parts = kept[["decision_time", "sensorimotor_time", "reconstruction_error"]].sum(axis=1)
    assert parts.to_numpy() == pytest.approx(kept["rt"].to_numpy())
    assert fit.reconstruction()["n_outliers"].sum() == table["outlier"].sum()


def test_loo_prefers_the_true_family_to_a_constant(exact_fit):
    table = exact_fit.families()
    assert list(table["family"]) == ["gaussian", "constant"]
    assert table["elpd_diff"][1] < 0 == table["sensorimotor_sd"][1]
    subjects = exact_fit.tables["family_subjects"].groupby("family")["elpd"].sum()
    assert subjects[table["family"]].to_numpy() == pytest.approx(table["elpd"].to_numpy())


def test_prior_influence_sets_each_prior_beside_its_posterior(exact_fit):
    table = exact_fit.prior_influence().set_index("parameter")
    ends = table.loc["sensorimotor_mean", ["prior_lower", "prior_upper"]].to_numpy(dtype=float)
    assert ends == pytest.approx(1000 * np.exp(stats.norm.interval(0.9, -1.5, 0.35)), rel=0.08)
    assert len(table) == 6
    assert not table["prior_dominated"].any()
    assert "share of the prior's" in str(exact_fit)


def test_one_subject_in_seconds_with_a_prior_that_decides(simulated):
    frame = simulated.query("subject == 'b'")[:60].assign(rt=lambda table: table["rt"] / 1000)
    model = Decomposition(priors={"log sensorimotor_mean": "normal(-1.6, 0.02)"})
    fit = model.fit(rtstan.read_trials(frame, subject=None), seed=1)
    assert fit.converged
    assert rows(fit, "sensorimotor_mean")["mean"].to_numpy() == pytest.approx(np.exp(-1.6), 0.01)
    assert "Barely moved from the prior by the data: log sensorimotor_mean" in str(fit)
    assert f"slowest RT ({frame['rt'].max():g} s)" in str(fit)
    with pytest.raises(InputError, match="one subject"):
        fit.predict(pd.DataFrame({"subject": ["other"]}))


def test_omissions_stay_in_the_fit(simulated):
    frame = simulated.query("subject == 'c'")
    frame = frame.assign(rt=frame["rt"].where((frame["rt"] < 900) & (frame.index % 10 > 0)))
    fit = Decomposition().fit(rtstan.read_trials(frame, subject=None, deadline=900), seed=1)
    assert fit.converged
    assert holds(rows(fit, "decision_mean"), 300)
    omissions = fit.omissions()
    assert holds(omissions, omissions["observed"])
    silent = fit.contaminants().query("rt.isna()")
    assert silent["decision_time"].isna().all()
    assert not silent["outlier"].any()
    assert np.isfinite(fit.loo().elpd)


def test_recovery_copes_with_omissions_that_the_design_lacks(simulated):
    frame = simulated.query("subject == 'c' and rt < 700")[:100]
    model = Decomposition("constant", priors={"log decision_mean": "normal(-0.9, 0.1)"})
    study = rtstan.recover(
        model, rtstan.read_trials(frame, subject=None, deadline=700), replications=2, seed=1
    )
    truth = study.estimates.groupby("parameter")["truth"].count()
    assert study.n_failed == 0
    assert truth["omission_share"] == truth["sensorimotor_mean"] > 0


def test_new_subjects_come_from_the_population(exact_fit):
    predicted = exact_fit.predict(pd.DataFrame({"subject": ["b", "new"] * 200}), draws=200)
    medians = predicted.groupby(["subject", "draw"], observed=True)["rt"].median()
    assert medians["new"].std() > 2 * medians["b"].std()
    assert medians["new"].median() == pytest.approx(1000 * np.median(exact_fit.trials.rt), rel=0.1)


def test_some_trials_have_the_log_likelihood_that_they_have_among_all(exact_fit, trials):
    structure, draws, picked = exact_fit.structure, exact_fit.draws(3), np.arange(1150, 1250)
    part = structure.log_likelihood(draws, trials.take(picked))
    assert part == pytest.approx(structure.log_likelihood(draws, trials)[:, picked])


def test_variational_fit_is_the_em_in_the_data_s_unit(point_fit, simulated):
    found = fit_variational(simulated["rt"], point_fit.trials.subject, 4000, iterations=60)
    frame = simulated.assign(rt=simulated["rt"] / 1000)
    in_seconds = Decomposition(method="variational", iterations=60).fit(
        rtstan.read_trials(frame, subject="subject", deadline=4)
    )
    for fit, unit in (point_fit, 1), (in_seconds, 1000):
        means = rows(fit, "decision_mean")["mean"].to_numpy() * unit
        assert means == pytest.approx([found.decision_mean.mean(), *found.decision_mean])
        assert fit.run["free_energy"] == pytest.approx(found.free_energy[-1].sum())
    table = point_fit.families().set_index("family")
    assert table["free_energy"].is_monotonic_increasing
    assert table.loc["gaussian", "free_energy"] == pytest.approx(point_fit.run["free_energy"])
    assert set(table.index) == {"gaussian", "laplace", "gamma"}


@pytest.mark.filterwarnings("error")
def test_variational_fit_claims_no_more_than_it_has(point_fit):
    assert point_fit.converged is None
    assert "onverged" not in str(point_fit)
    assert "starting value (200 ms)" in str(point_fit)
    assert "iterations (60)" in str(point_fit)
    assert point_fit.estimates()[["lower", "upper", "level"]].isna().all(axis=None)
    for name in "draws", "prior_draws", "predict", "coverage", "checks", "loo", "to_arviz":
        with pytest.raises(InputError, match="method='exact'"):
            getattr(point_fit, name)()


@pytest.mark.parametrize("name", ["exact_fit", "point_fit"])
def test_fits_save_and_load(request, name, tmp_path):
    fit = request.getfixturevalue(name).with_columns()
    fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    assert (loaded.model, str(loaded)) == (fit.model, str(fit))
    for table in "estimates", "contaminants", "families":
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(fit, table)())


@pytest.mark.parametrize(
    ("family", "variance", "excess_kurtosis"),
    [("gaussian", 60**2, 0), ("laplace", 60**2, 3), ("gamma", 60**2, 6 / 16)],
)
def test_simulated_components_have_their_moments(family, variance, excess_kurtosis):
    known = KNOWN | {"sensorimotor_sd": 60, "outlier_share": [0, 0.2]}
    table = Decomposition(family).simulate(100_000, 1000, seed=0, **known)
    assert table.groupby("subject")["true_outlier"].mean().to_list() == pytest.approx(
        [0, 0.2], abs=0.005
    )
    decision, sensorimotor = table["true_decision_time"], table["true_sensorimotor_time"]
    assert stats.kstest(decision.dropna(), stats.invgauss(1 / 3, scale=900).cdf).pvalue > 1e-4
    assert (sensorimotor.mean(), sensorimotor.var()) == pytest.approx((240, variance), rel=0.02)
    assert sensorimotor.kurt() == pytest.approx(excess_kurtosis, abs=0.3)
    assert (table["rt"] - decision - sensorimotor).std() == pytest.approx(2, rel=0.02)
    assert table["rt"].max() <= 1000 < (decision + sensorimotor)[table["rt"].isna()].median()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "varational"}, "Did you mean 'variational'"),
        ({"sensorimotor": "gausian"}, "Did you mean 'gaussian'"),
        ({"method": "variational", "compare": ["constant"]}, "no sensorimotor family 'constant'"),
        ({"method": "variational", "priors": {"shares": "lkj(1)"}}, "does not use priors"),
        ({"method": "variational", "noise_ms": 2}, "does not use noise_ms"),
        ({"method": "variational", "iterations": 0}, "whole number"),
        ({"iterations": 10}, "does not use iterations"),
        ({"start": {"decision_mean": 400}}, "no starting 'decision_mean'"),
        ({"start": {"sensorimotor_mean": -1}}, "positive"),
        ({"start": 150}, "dict"),
        ({"noise_ms": 0}, "noise_ms is from"),
        ({"noise_ms": 5, "compare": "gamma"}, "at most 3"),
        ({"priors": {"sensorimotor_sd": "half_normal(1)"}, "compare": "constant"}, "No prior"),
        ({"method": "variational", "decision_mean": "trial"}, "takes no formulas.*method='exact'"),
        ({"method": "variational", "sensorimotor_sd": 20}, "takes no formulas or fixed values"),
        ({"sensorimotor_sd": "trial", "compare": "all"}, "exponential family has no sensorimotor"),
        ({"decision_mean": "0 + I(trial > 9)"}, "needs an intercept"),
        ({"decision_mean": "1 + (0 | subject)"}, "intercepts all vary by subject"),
        ({"decision_mean": "trial + (trial || subject)"}, "intercepts all vary by subject"),
        ({"decision_mean": "1 + (1 | true_outlier)"}, "by subject only, not by true_outlier"),
        ({"decision_mean": "conditon"}, "In the decision_mean formula"),
        ({"sensorimotor_mean": 0.24}, "under 1 ms"),
        ({"sensorimotor_mean": 2400}, "whole RT has a mean of"),
        ({"sensorimotor_mean": 240, "start": {"sensorimotor_mean": 200}}, "has no start"),
        ({"sensorimotor_sd": 0}, "cannot be fixed at 0"),
        (KNOWN | {"sensorimotor": "constant"}, "Every parameter is fixed"),
    ],
)
def test_bad_settings_are_refused(trials, arguments, message):
    with pytest.raises(InputError, match=message):
        Decomposition(**arguments).fit(trials)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensorimotor_sd": 5}, "exactly these"),
        ({"outlier_share": 2}, "from 0 to 1"),
        ({"decision_mean": [1, 2], "decision_shape": [1, 2, 3]}, "one for each subject"),
    ],
)
def test_bad_simulations_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Decomposition("constant").simulate(10, 3000, **KNOWN | {"outlier_share": 0} | change)


@pytest.mark.parametrize("method", ["exact", "variational"])
def test_a_subject_with_too_few_trials_is_named(simulated, method):
    trials = rtstan.read_trials(simulated[591:], subject="subject")
    with pytest.raises(InputError, match=r"at least 10 trials.*'007' \(as few as 9\).*keep"):
        Decomposition(method=method).fit(trials)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rt": "omitting", "deadline": 4000}, "omissions, of which these data have 1"),
        ({"truncated": (0, 4000)}, "trimmed RTs"),
        ({"deadline": "varying"}, "varies within a subject"),
    ],
)
def test_variational_method_refuses_what_it_cannot_honour(simulated, arguments, message):
    frame = simulated.assign(omitting=simulated["rt"][1:], varying=4000 + simulated.index % 2)
    trials = rtstan.read_trials(frame, subject="subject", **arguments)
    with pytest.raises(InputError, match=f"{message}.*method='exact'"):
        Decomposition(method="variational").fit(trials)


def test_go_no_go_is_refused(simulated):
    go = simulated.index % 4 > 0
    frame = simulated.assign(rt=simulated["rt"].where(go), response=np.where(go, "go", "wait"))
    columns = {"subject": "subject", "response": "response"}
    trials = rtstan.read_trials(frame, **columns, nogo="wait", deadline=4000)
    with pytest.raises(InputError, match="withheld"):
        Decomposition().fit(trials)
