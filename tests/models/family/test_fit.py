"""Whole fits to small simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtstan
from rtstan import InputError, Race
from rtstan.engine import sampling
from rtstan.models.shared import choosing, driver

COLUMNS = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
QUICK = {"seed": 1, "chains": 2, "draws": 400}


def population(fit):
    return fit.estimates(level=0.99).query("subject.isna()")


def test_the_population_is_recovered(small_fit):
    assert small_fit.converged
    found = population(small_fit).query("unit != 'proportion'")
    truth = [1.2, 3.5, 1.2, 0.85, 0.25]  # as tests/conftest.py simulates them
    assert list(found["parameter"]) == ["rate"] * 2 + ["threshold"] * 2 + ["nondecision"]
    assert ((found["lower"] < truth) & (truth < found["upper"])).all()
    assert found["mean"].to_numpy() == pytest.approx(truth, rel=0.3)
    assert population(small_fit).query("unit == 'proportion'")["mean"].sum() < 0.03


def test_milliseconds_and_interleaved_rows_give_the_same_draws(small_fit):
    table = small_fit.trials.table
    mixed = table.iloc[np.argsort(table.groupby("subject").cumcount(), kind="stable")]
    trials = rtstan.read_trials(mixed.assign(rt=mixed["rt"] * 1000), **COLUMNS)
    fit = small_fit.model.fit(trials, seed=1)
    assert fit.posterior.equals(small_fit.posterior)
    ms, s = (population(f).query("parameter == 'nondecision'").iloc[0] for f in (fit, small_fit))
    assert (ms["unit"], s["unit"]) == ("ms", "s")
    assert ms["mean"] == pytest.approx(1000 * s["mean"])


def test_quadrature_agrees_with_the_raw_trials(small_fit):
    (used,) = small_fit.run["quadrature"]
    assert used["rows"] < len(small_fit.trials) / 2
    assert 0 < used["error_sd"] <= 0.05
    raw = small_fit.model.fit(small_fit.trials, seed=2, quadrature=False)
    assert raw.run["quadrature"][0]["width"] == 0
    a, b = small_fit.summary(), raw.summary()
    error = np.sqrt(a["sd"] ** 2 / a["ess_bulk"] + b["sd"] ** 2 / b["ess_bulk"])
    assert ((a["mean"] - b["mean"]) / error).abs().max() < 4


def test_rows_that_fail_at_the_posterior_are_replaced(small_trials, monkeypatch):
    monkeypatch.setattr(choosing, "WIDTHS", (30,))
    monkeypatch.setattr(driver, "AIMS", (1e9,))
    coarse, exact = Race(threshold="emphasis").fit(small_trials, **QUICK).run["quadrature"]
    assert coarse["error_sd"] > 0.05
    assert exact["width"] == 0


def test_a_refitted_pilot_leaves_the_posterior_with_items_as_it_was(small_trials, monkeypatch):
    table = small_trials.table
    trials = rtstan.read_trials(table.assign(item=np.arange(len(table)) // 2 % 20), **COLUMNS)
    model = Race(rate="match + (1 | item)", threshold="emphasis")
    usual = model.fit(trials, **QUICK)
    monkeypatch.setattr(sampling, "FARTHEST_Z", 0)
    a, b = usual.summary(), model.fit(trials, **QUICK).summary()
    error = np.sqrt(a["sd"] ** 2 / a["ess_bulk"] + b["sd"] ** 2 / b["ess_bulk"])
    assert 0 < ((a["mean"] - b["mean"]) / error).abs().max() < 4


def test_wild_trials_are_flagged_and_do_not_pin_the_nondecision_time(small_trials):
    table = small_trials.table.copy()
    table.loc[[3, 200], "rt"] = [0.012, 128.0]
    fit = Race(threshold="emphasis").fit(rtstan.read_trials(table, **COLUMNS), **QUICK)
    rows = fit.contaminants()
    assert rows.loc[3, "p_fast"] + rows.loc[3, "p_slow"] == pytest.approx(1)
    assert rows.loc[200, "p_slow"] == pytest.approx(1)
    assert (rows["p_fast"] + rows["p_slow"]).median() < 0.02
    assert fit.estimates().query("parameter == 'nondecision'")["lower"].min() > 0.1


def test_a_prior_is_used_and_marked_where_it_dominates(small_trials):
    priors = {"nondecision: Intercept": "normal(-1.45, 0.001)"}
    fit = Race(contaminants="uniform", priors=priors).fit(small_trials, **QUICK)
    summary = fit.summary().set_index("name")
    assert summary.loc["nondecision: Intercept", "mean"] == pytest.approx(-1.45, abs=0.001)
    marked = summary.loc[["nondecision: Intercept", "rate: match"], "prior_dominated"]
    assert list(marked) == [True, False]


def one_subject(table):
    return table.query("subject == 's1'"), COLUMNS, {"threshold": "emphasis", "contaminants": None}


def ragged(table):
    """One subject has no errors, one an empty cell and one three trials."""
    wrong = table["response"] != table["stimulus"]
    subject = table["subject"]
    gone = (subject == "s1") & wrong | (subject == "s2") & (table["emphasis"] == "speed")
    gone |= (subject == "s3") & (table.groupby("subject").cumcount() > 2)
    return table[~gone], COLUMNS, {"threshold": "emphasis"}


def simple_rt(table):
    return table, {"subject": "subject"}, {}


def response_bias(table):
    columns = {"subject": "subject", "response": "response"}
    return table, columns, {"rate": "matches(stimulus)", "threshold": "accumulator"}


def between_subjects(table):
    number = table["subject"].str[1].astype(int)
    table = table.assign(group=np.where(number % 2, "old", "young"), age=20 + 7 * number)
    return table, COLUMNS, {"rate": "match * group", "nondecision": "age"}


@pytest.mark.parametrize("case", [one_subject, ragged, simple_rt, response_bias, between_subjects])
def test_other_designs_converge_and_predict_their_data(case, small_trials):
    table, columns, arguments = case(small_trials.table)
    fit = Race(**arguments).fit(rtstan.read_trials(table, **columns), seed=1)
    assert fit.converged
    assert fit.coverage(by=[])["coverage"].item() == pytest.approx(0.9, abs=0.05)


def test_new_subjects_vary_as_the_population_does(small_fit):
    rows = pd.DataFrame({"subject": np.repeat(["s1", "new", "newer"], 200), "emphasis": "speed"})
    means = small_fit.predict(rows, draws=300).groupby(["draw", "subject"])["rt"].median().unstack()
    assert means["new"].std() > 2 * means["s1"].std()
    assert means["new"].corr(means["newer"], method="spearman") < 0.5


def test_prior_draws_follow_the_stated_priors(small_trials):
    priors = {"cor(subject)": "lkj(3)", "shares": "dirichlet(10, 0.5, 0.5)"}
    structure = Race(threshold="emphasis", priors=priors).bind(small_trials)
    draws = structure.prior_draws(4000, np.random.default_rng(0))
    shape = 3 - 1 + 5 / 2  # of each correlation among five effects
    deviation = draws["theta"][:, 0, -1] - draws["beta"][:, -2]
    cases = [
        *((column, stats.beta(shape, shape, -1, 2)) for column in draws["correlation"].T),
        (draws["beta"][:, 1], stats.norm(1, 1)),
        (draws["sd"][:, 0], stats.halfnorm(0, 0.5)),
        (draws["share"][:, 0, 0], stats.beta(0.5, 10.5)),
        (deviation / draws["sd"][:, -1], stats.norm()),
    ]
    assert min(stats.kstest(values, expected.cdf).pvalue for values, expected in cases) > 1e-4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rate": "match * emphasys"}, "Did you mean 'emphasis'"),
        ({"priors": {"rate: emphasis": "normal(0, 1)"}}, "rate: match"),
        ({"priors": {"shares": "dirichlet(1, 1)"}}, r"or dirichlet\(10, 0.5, 0.5\)"),
        ({"contaminants": "some"}, "'uniform'"),
    ],
)
def test_bad_models_are_refused_before_stan_runs(small_trials, monkeypatch, arguments, message):
    monkeypatch.delattr("rtstan.engine.program.Program")
    with pytest.raises(InputError, match=message):
        Race(**arguments).fit(small_trials)


def test_a_table_is_refused_with_the_way_on(small_trials):
    with pytest.raises(InputError, match="read_trials"):
        Race().fit(small_trials.table)


def test_arviz_has_named_coordinates(small_fit):
    tree = small_fit.to_arviz()
    assert list(tree["posterior"]["subject"].values) == list(small_fit.trials.subjects)
    beta = tree["posterior"]["beta"].sel(coefficient="rate: match")
    assert float(beta.mean()) == pytest.approx(small_fit.summary()["mean"][1])
    assert not tree["sample_stats"]["diverging"].any()
