"""What a family's table gives its model: arguments, links, fixed values and refusals."""

import dataclasses
import pickle

import numpy as np
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import rtstan
from rtstan import InputError, LogNormalRace, Race
from rtstan.cli import main
from rtstan.families.base import LINKS, LOGIT
from rtstan.models.family.model import model_class
from rtstan.report import methods

COLUMNS = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
OPTIONS = ["--subject", "subject", "--response", "response", "--correct-response", "stimulus"]


@pytest.fixture
def data(small_trials, tmp_path):
    small_trials.table.to_csv(tmp_path / "data.csv", index=False)
    return str(tmp_path / "data.csv")


@pytest.fixture(scope="module")
def bounded():
    """The log-normal race with one sdlog for each trial, between 0 and 1, for two responses."""
    meanlog, sdlog = LogNormalRace.family.decision_parameters
    table = (meanlog, dataclasses.replace(sdlog, link=LOGIT, per_accumulator=False))
    family = dataclasses.replace(LogNormalRace.family, decision_parameters=table, n_responses=2)
    return model_class("Bounded", family, "lognormal")


@given(link=st.sampled_from(LINKS), linear=st.floats(-15, 15))
def test_a_link_maps_its_range_to_the_line_and_back(link, linear):
    value = link.inverse(np.array(linear))
    assert link.limits[0] < value < link.limits[1]
    assert link.forward(value) == pytest.approx(linear, abs=1e-8)


def test_arguments_go_by_position_too_and_a_model_survives_pickling():
    model = Race("match", "emphasis", 0.25, None, {"rate: match": "normal(1, 2)"})
    assert (model.threshold, model.nondecision, model.contaminants) == ("emphasis", 0.25, None)
    assert pickle.loads(pickle.dumps(model)) == model
    assert type(model)(**model.arguments()) == model
    assert Race(nondecision=np.int64(250)).arguments()["nondecision"] == 250.0


def test_all_three_links_and_a_fixed_value_reach_stan(bounded, bare_trials):
    trials = bare_trials([0.4, 0.7], [0, 1])
    for nondecision, extra in ("1", [np.log(0.2)]), (0.2, []):
        structure = bounded(nondecision=nondecision, contaminants=None).bind(trials)
        draws = structure.prior_draws(1, np.random.default_rng(0))
        draws["theta"][:] = [-0.8, -1.0, 0.3, *extra]
        right, wrong = (stats.lognorm(special.expit(0.3), 0.2, np.exp(m)) for m in (-1.3, -0.3))
        expected = np.log([right.pdf(0.4) * wrong.sf(0.4), wrong.pdf(0.7) * right.sf(0.7)])
        assert structure.log_likelihood(draws, trials)[0] == pytest.approx(expected, abs=1e-6)
    natural = structure.natural(draws)
    values = natural.values[0, natural.rows["subject"].notna()]
    assert values == pytest.approx([-0.3, -1.3, special.expit(0.3)])


def test_a_table_s_limits_are_kept(bounded, bare_trials):
    with pytest.raises(InputError, match="needs 2 responses, and these data have 3"):
        bounded().bind(bare_trials([0.4], [0], n=3))
    with pytest.raises(InputError, match="one value of sdlog"):
        bounded(sdlog="match").bind(bare_trials([0.4], [0]))
    with pytest.raises(InputError, match="above 0 and below 1"):
        bounded(sdlog=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": 0}, "threshold cannot be fixed at 0. Give a finite number above 0,"),
        ({"nondecision": -0.1}, "of 0 or more"),
        ({"rate": float("nan")}, "cannot be fixed at nan"),
        ({"rate": True}, "formula as text"),
        ({"rate": [1, 2]}, "one number"),
        ({"nondecision": "0.25"}, "--fix nondecision=0.25"),
        ({"nondecision": 250}, "fixed at 250 s, and 960 of the 960 RTs"),
        ({"nondecision": 0.35, "contaminants": None}, "add contaminants"),
        ({"rate": 1, "threshold": 1, "nondecision": 0.2}, "Every parameter is fixed"),
        ({"sdlog": "1"}, r"Race has no parameter 'sdlog'.* use LogNormalRace \(--model lognormal"),
        ({"treshold": "1"}, "Did you mean 'threshold'"),
        ({"drift_sd": 0}, "Race has no parameter 'drift_sd'"),
        (
            {"threshold": 1, "priors": {"threshold: Intercept": "normal(0, 1)"}},
            "so it has no prior",
        ),
    ],
)
def test_bad_arguments_are_refused_before_stan_runs(small_trials, monkeypatch, arguments, message):
    monkeypatch.delattr("rtstan.engine.program.Program")
    with pytest.raises(InputError, match=message):
        Race(**arguments).fit(small_trials)


def test_seconds_given_for_data_in_ms_are_refused(small_trials):
    trials = rtstan.read_trials(small_trials.table.eval("rt = 1000 * rt"), **COLUMNS)
    with pytest.raises(InputError, match="under 1 ms"):
        Race(nondecision=0.25).describe(trials)
    assert "nondecision = 250 ms" in Race(nondecision=250).describe(trials)


def test_a_fixed_value_is_used_and_reported_everywhere(data, tmp_path, capsys):
    out = tmp_path / "out"
    options = ["--threshold", "emphasis", "--fix", "nondecision=0.25", "--seed", "1"]
    assert main(["fit", data, *OPTIONS, *options, "--out", str(out)]) == 0
    assert "Fixed, not estimated: nondecision = 0.25 s." in capsys.readouterr().out

    fit = rtstan.load(out / "fit.nc")
    assert fit.model == Race(threshold="emphasis", nondecision=0.25)
    assert not fit.summary()["name"].str.contains("nondecision").any()
    estimates = fit.estimates(level=0.99).query("subject.isna() and unit != 'proportion'")
    assert estimates.query("fixed")[["parameter", "mean"]].values.tolist() == [
        ["nondecision", 0.25]
    ]
    found, truth = estimates.query("not fixed"), [1.2, 3.5, 1.2, 0.85]  # of tests/conftest.py
    assert ((found["lower"] < truth) & (truth < found["upper"])).all()
    assert "We fixed nondecision = 0.25 s." in methods(fit).paragraph
    assert (
        "nondecision = 0.25 s"
        in BeautifulSoup((out / "report.html").read_text(), "html.parser").text
    )


def test_the_log_normal_race_has_the_two_stage_prior_and_a_whole_report(data, tmp_path):
    out = tmp_path / "out"
    options = ["--model", "lognormal", "--meanlog", "match + emphasis", "--seed", "1"]
    assert (
        main(["fit", data, *OPTIONS, *options, "--contaminants", "two-stage", "--out", str(out)])
        == 0
    )
    fit = rtstan.load(out / "fit.nc")
    assert isinstance(fit.stages["first"].model, LogNormalRace)
    assert (out / "figures" / "elbows.png").exists()
    assert fit.contrast("meanlog", {"emphasis": ("accuracy", "speed")})["lower"].min() > 0
    text = methods(fit)
    assert "On the identity scale, we estimated meanlog ~ 1 + match + emphasis" in text.paragraph
    assert sum(reference.startswith("Rouder") for reference in text.references) == 1
    assert "Tillman" not in str(text)


@pytest.mark.parametrize("command", ["fit", "recover", "calibrate"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "lognormal", "--rate", "match"], "use Race (--model race)"),
        (["--fix", "sdlog=1"], "use LogNormalRace"),
        (["--fix", "priors=1"], "priors is not one"),
        (["--fix", "threshold=emphasis"], "For a formula, use --threshold"),
        (["--fix", "threshold"], "--fix takes NAME=VALUE"),
        (["--fix", "threshold=-1"], "cannot be fixed at -1"),
        (["--fix", "threshold=1", "--fix", "threshold=2"], "two values"),
        (["--fix", "threshold=1", "--threshold", "1"], "both --threshold and --fix"),
        (["--nondecision", "0.2"], "--fix nondecision=0.2"),
    ],
)
def test_the_command_line_refuses_in_one_line(command, options, message, data, tmp_path, capsys):
    assert main([command, data, *OPTIONS, *options, "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
