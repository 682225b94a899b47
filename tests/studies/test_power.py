"""Power, on experiments small enough to be quick."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import rtstan
from rtstan import InputError, LogNormalRace, plan, power
from rtstan.studies.power import _judged

MODEL = LogNormalRace(meanlog="speed + load", nondecision=0.2, contaminants=None)
PLAN = plan(1, 60, within={"speed": ["fast", "slow"], "load": list("abc")}, responses=1)
VALUES = {"meanlog": {"speed": {"fast": -1.1, "slow": -0.9}}, "sdlog": 0.5}
QUICK = {"chains": 2, "seed": 1, "progress": False}


def is_slower(fit):
    [lower] = fit.contrast("meanlog", {"speed": ("slow", "fast")}, average=True)["lower"]
    return {"slower": lower > 0}


@pytest.fixture(scope="module")
def study():
    with ThreadPoolExecutor(1) as executor:
        sizes = {"trials": [30, 600], "replications": 5}
        return power(MODEL, PLAN, VALUES, decide=is_slower, executor=executor, **sizes, **QUICK)


def test_each_decision_is_that_of_least_squares_on_the_same_log_rts(study):
    """With 600 trials the posterior of a log-normal's mean is all but the t distribution."""
    decisions = study.decisions.query("trials == 600 and term == 'speed'")
    for row in decisions.itertuples():
        table = study.simulations[1, 600].data(row.replication).table
        fast, slow = (np.log(rt - 0.2) for _, rt in table.groupby("speed")["rt"])
        bounds = np.array(stats.ttest_ind(slow, fast).confidence_interval(0.9)) / 2
        assert [row.lower, row.upper] == pytest.approx(bounds, abs=0.006)
        assert row.detected == (bounds[0] > 0)
    assert decisions["mean"].nunique() == 5


def test_a_replication_is_repeated_by_fitting_its_data(study, tmp_path):
    seed = study.runs.query("trials == 30 and replication == 2")["seed"].item()
    fit = MODEL.fit(study.simulations[1, 30].data(2), **QUICK | {"seed": seed})
    row = study.decisions.query("trials == 30 and replication == 2").set_index("term")
    assert fit.draws()["beta"][:, 1].mean() == pytest.approx(row.loc["speed", "mean"])
    assert is_slower(fit)["slower"] == row.loc["slower", "detected"]
    fit.save(tmp_path / "fit.nc")
    assert "simulated" in str(rtstan.load(tmp_path / "fit.nc"))


def test_the_summary_counts_detections_and_marks_null_terms(study):
    summary = study.summary().set_index(["term", "trials"])
    assert summary.loc[("speed", 30), "power"] < summary.loc[("speed", 600), "power"] == 1
    assert summary.loc[("speed", 600), "lower"] == pytest.approx(5 / (5 + 1.6449**2), abs=1e-4)
    assert summary.loc["speed", "truth"].to_numpy() == pytest.approx(0.1)
    assert summary.loc["load", "null"].all()
    assert not summary.loc["speed", "null"].any()
    assert "false alarms" in str(study)

    flipped = study.decisions.assign(mean=-study.decisions["mean"])
    runs = study.runs.assign(status="not converged")
    changed = dataclasses.replace(study, decisions=flipped, runs=runs).summary()
    assert changed.loc[1, ["wrong_sign", "unconverged"]].tolist() == [1, 5]
    assert summary.loc[("speed", 600), "wrong_sign"] == 0


def test_a_term_of_several_coefficients_is_detected_outside_its_ellipsoid():
    covariance, direction = np.array([[1, 0.8], [0.8, 1]]), np.array([1, -1])
    edge = np.sqrt(stats.chi2.ppf(0.9, 2) / (direction @ np.linalg.solve(covariance, direction)))
    draws = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 20_000)
    assert _judged(draws + 1.05 * edge * direction, 0.9)["detected"]
    assert not _judged(draws + 0.95 * edge * direction, 0.9)["detected"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"subjects": [2, 0]}, "subjects must be a whole number"),
        ({"subjects": []}, "subjects must be a whole number"),
        ({"trials": [60, 5]}, "too few"),
        ({"replications": 0}, "replications must be"),
        ({"level": 90}, "level"),
        ({"decide": True}, "decide is a function"),
        ({"decide": lambda fit: 0.3, "replications": 1}, "must give True or False"),
        ({"model": "race"}, "takes a model"),
        ({"model": rtstan.Decomposition()}, "but not for Decomposition"),
        ({"plan": MODEL.simulate(PLAN, VALUES), "subjects": 9}, "Real trials have their own"),
        (
            {"model": MODEL.replace(meanlog="1"), "values": {"meanlog": -1, "sdlog": 0.5}},
            "no effect to detect",
        ),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        power(**{"model": MODEL, "plan": PLAN, "values": VALUES} | QUICK | changes)
