"""The exact decomposition with formulas and fixed values."""

import json

import numpy as np
import pandas as pd
import pytest

import rtstan
from rtstan import Decomposition
from rtstan.cli import main
from rtstan.report.methods import methods

DECISION_MEAN = {"easy": 220, "hard": 300}


@pytest.fixture(scope="module")
def table():
    """Simulated with NumPy, in ms: 3 subjects x 2 conditions x 200 trials."""
    rng = np.random.default_rng(7)
    table = pd.DataFrame(
        {"subject": np.repeat([1, 2, 3], 400), "condition": [*DECISION_MEAN] * 600}
    )
    decision = rng.wald(table["condition"].map(DECISION_MEAN), 900)
    return table.assign(rt=decision + rng.normal(240, np.hypot(30, 2), len(table)))


@pytest.fixture(scope="module")
def conditions(table):
    return rtstan.read_trials(table, subject="subject", deadline=3000)


@pytest.fixture(scope="module")
def fit(conditions):
    return Decomposition(decision_mean="condition").fit(conditions, seed=1)


def test_one_fit_finds_the_difference_between_conditions(fit):
    assert fit.converged
    found = fit.contrast(
        "decision_mean", {"condition": ("hard", "easy")}, subjects=True, level=0.99
    )
    difference = found.query("measure == 'difference'")
    assert len(difference) == 4
    assert ((difference["lower"] < 80) & (difference["upper"] > 80)).all()
    assert (difference["lower"][1:] > 40).all()
    with pytest.raises(rtstan.InputError, match="does not depend on 'condition'"):
        fit.contrast("sensorimotor_mean", "condition")


def test_a_condition_moves_only_the_parameter_whose_formula_has_it(fit):
    by_subject = fit.trial_parameters().groupby(fit.trials.subject).nunique()
    assert by_subject.pop("decision_mean").to_list() == [2, 2, 2]
    assert (by_subject == 1).all(axis=None)


def test_a_fit_with_a_formula_is_checked_drawn_and_described(fit):
    assert fit.checks()["passed"].all()
    assert set(fit.quantiles()["condition"]) == set(DECISION_MEAN)
    assert fit.prior_influence().query("parameter == 'decision_mean'")["condition"].nunique() == 2
    assert "decision_mean ~ 1 + condition + (1 + condition | subject)" in methods(fit).paragraph

    curve = rtstan.plots.decision_times(fit, "2").layers[1].geom.data
    curve = curve.query("kind == 'decision time'")
    assert np.average(curve["time"], weights=curve["density"]) == pytest.approx(260, rel=0.15)


def test_a_fit_with_a_formula_saves_and_predicts_new_subjects(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    assert (loaded.model, str(loaded)) == (fit.model, str(fit))
    rows = pd.DataFrame({"subject": "new", "condition": [*DECISION_MEAN] * 50})
    medians = loaded.predict(rows).groupby("condition", observed=True)["rt"].median()
    assert medians["hard"] - medians["easy"] == pytest.approx(64, abs=25)


def test_prior_names_are_kept_beside_those_of_the_effects(conditions):
    given = {"decision_mean: condition": "normal(0, 0.1)", "shares": "dirichlet(30, 2)"}
    priors = Decomposition(decision_mean="condition", priors=given).bind(conditions).priors
    assert {name: str(prior) for name, prior in priors.items()} == {
        "log decision_mean": "normal(-1, 1)",
        "decision_mean: condition[hard]": "normal(0, 0.1)",
        "log decision_shape": "normal(0.7, 1.5)",
        "log sensorimotor_mean": "normal(-1.5, 0.35)",
        "sensorimotor_sd": "half_normal(0.05)",
        "sd(subject) mean_rt": "half_normal(0.5)",
        "sd(subject) decision_mean: condition[hard]": "half_normal(0.3)",
        "sd(subject) ratio": "half_normal(0.5)",
        "sd(subject) spread": "half_normal(0.5)",
        "sd(subject) sensorimotor_sd": "half_normal(1.5)",
        "cor(subject)": "fisher_normal(0.6)",
        "shares": "dirichlet(30, 2, 0.5)",
    }


def test_the_command_takes_formulas_and_fixed_values(table, tmp_path):
    table.to_csv(tmp_path / "trials.csv", index=False)
    data = [str(tmp_path / "trials.csv"), "--subject", "subject", "--seed", "1"]
    model = ["--decision-mean", "condition + (1 | subject)", "--fix", "sensorimotor_mean=240"]
    assert main(["decompose", *data, *model, "--out", str(tmp_path / "out")]) == 0
    assert json.loads((tmp_path / "out" / "run.json").read_text())["not_written"] == []
    fit = rtstan.load(tmp_path / "out" / "fit.nc")
    population = fit.estimates(0.99).query("subject.isna()").set_index("parameter")
    assert population.loc["sensorimotor_mean", ["mean", "fixed"]].to_list() == [240, True]
    assert fit.families()["sensorimotor_mean"].item() == 240
    assert fit.trial_parameters()["decision_mean"][:2].to_list() == pytest.approx(
        [220, 300], abs=15
    )
    assert "sd(subject) decision_mean" in fit.structure.priors
