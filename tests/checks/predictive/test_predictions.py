import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import rtstan
from rtstan.checks.predictions import prior_predictive


def test_predictions_follow_the_race_in_the_datas_unit(known):
    fit = known(scale=1000)
    own = fit.estimates().query("subject == 's3'")
    value = own.groupby("parameter")["mean"].apply(list)
    (wrong, right), (_, threshold) = value["rate"], value["threshold"]
    first, second = (
        stats.invgauss(1 / (threshold * v), scale=threshold**2) for v in (right, wrong)
    )
    by_500_ms = 0.5 - value["nondecision"][0] / 1000
    expected = integrate.quad(lambda t: first.pdf(t) * second.sf(t), 0, by_500_ms)[0]
    contaminants = value["fast_share"][0] + value["slow_share"][0]

    table = fit.predict(pd.DataFrame({"subject": "s3", "emphasis": ["speed"] * 200}))
    found = ((table["rt"] < 500) & table["correct"]).mean()
    assert found == pytest.approx(expected, abs=0.01 + contaminants / 2)
    assert set(table["response"]) == {"left", "right"}


def test_rows_keep_their_order_and_their_right_responses(fit):
    rows = pd.DataFrame(
        {
            "subject": ["s8", "new", "s1", "s8"],
            "emphasis": ["speed", "speed", "accuracy", "accuracy"],
            "stimulus": ["right", "left", "left", "right"],
        },
        index=[9, 3, 3, 0],
    )
    table = fit.predict(rows, draws=50)
    last = table.query("draw == 49")
    assert list(last["row"]) == [0, 1, 2, 3]
    assert (
        last[["subject", "emphasis", "correct_response"]].to_numpy().tolist()
        == rows.to_numpy().tolist()
    )
    assert list(last["new_subject"]) == [False, True, False, False]
    assert (table["correct"] == (table["response"] == table["correct_response"])).all()


def test_a_missing_right_response_is_as_likely_as_it_was_in_that_condition(fit):
    table = fit.trials.table
    lopsided = fit.trials.take((table["emphasis"] == "accuracy") | (table["stimulus"] == "left"))
    fit = dataclasses.replace(fit, trials=lopsided)
    predicted = fit.predict(pd.DataFrame({"subject": "s1", "emphasis": ["speed", "accuracy"] * 20}))
    left = (
        (predicted["correct_response"] == "left")
        .groupby(predicted["emphasis"], observed=True)
        .mean()
    )
    assert left["speed"] == 1
    assert left["accuracy"] == pytest.approx(0.5, abs=0.07)


def test_new_rows_are_under_the_experiments_rules(known, experiment):
    fit = known(**experiment)
    table = fit.predict(pd.DataFrame({"subject": "s2", "emphasis": ["accuracy"] * 30}))
    lower, upper = experiment.get("truncated", (0, experiment.get("deadline", np.inf)))
    assert table["rt"].dropna().between(lower - 1e-6, upper + 1e-6).all()
    assert table["rt"].isna().any() == ("deadline" in experiment)
    assert (table["rt"].isna() == table["response"].isna()).all()


def test_the_seed_decides_the_predictions(fit):
    assert fit.predict(draws=2).equals(fit.predict(draws=2))
    assert not fit.predict(draws=2).equals(fit.predict(draws=2, seed=5))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"emphasis": ["speed"]}, "need a column 'subject'"),
        ({"subject": ["s1"]}, "depends on 'emphasis'"),
        ({"subject": [None], "emphasis": ["speed"]}, "no subject"),
        ({"subject": ["s1"], "emphasis": ["haste"]}, "haste"),
        ({"subject": ["s1"], "emphasis": ["speed"], "stimulus": ["lefft"]}, "Did you mean 'left'"),
        ({"subject": []}, "no rows"),
    ],
)
def test_bad_rows_are_refused(fit, columns, message):
    with pytest.raises(rtstan.InputError, match=message):
        fit.predict(pd.DataFrame(columns))


def test_prior_predictions_follow_the_prior(small_trials):
    priors = {"nondecision: Intercept": "normal(1, 0.001)", "sd(subject)*": "half_normal(0.001)"}
    structure = rtstan.Race(contaminants=None, priors=priors).bind(small_trials)
    table = prior_predictive(structure, draws=30, seed=1)
    assert len(table) == 30 * len(small_trials)
    assert table["rt"].min() == pytest.approx(np.e, rel=0.02)
