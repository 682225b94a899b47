"""Default priors, contaminants and numerical rules move with the trials' time scale."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rtstan
from rtstan import Decomposition, InputError, Race
from rtstan.families import MODEL_NAMES, get_family
from rtstan.models.decomposition.tails import EXACT_STEP, tails_of
from rtstan.models.shared.mixture import MIXTURES
from rtstan.models.two_stage.lapses import learn_lapse_priors
from rtstan.report.contents import Contents
from rtstan.report.methods import methods
from rtstan.report.page import render

COLUMNS = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
SAVED = Path(__file__).parents[1] / "saved"
SHORT = {"seed": 1, "chains": 2, "draws": 20, "warmup": 60, "progress": False}
doublings = st.sampled_from([-2, -1, 1, 2, 3, 4, 5])

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")


def slowed(trials, factor, unit="s", **arguments):
    """The trials, read again with every RT `factor` times as long."""
    rt = trials.table["rt"] * factor * (1000 if unit == "ms" else 1)
    return rtstan.read_trials(trials.table.assign(rt=rt), **COLUMNS, unit=unit, **arguments)


def at(trials, time_scale):
    return dataclasses.replace(trials, rt=trials.rt * time_scale, time_scale=time_scale)


@pytest.mark.parametrize("name", MODEL_NAMES)
@given(k=doublings)
def test_a_family_s_priors_give_the_same_decisions_on_another_clock(name, k):
    """A wrong `time_power` in any row of a family's table changes the accuracy or the times."""
    family = get_family(name)

    def decisions(time_scale):
        values = {}
        for parameter in family.decision_parameters:
            moved = parameter.at_time_scale(time_scale)
            match = moved.match[0] * np.array([[0.5], [-0.5]]) if moved.match else np.zeros((2, 1))
            linked = moved.intercept[0] + moved.intercept[1] / 2 + match + np.zeros(2000)
            values[parameter.name] = parameter.link.inverse(linked)
        time, response = family.simulate(values, np.random.default_rng(0))
        return np.quantile(time / time_scale, [0.1, 0.5, 0.9]), response.mean()

    (usual, errors), (found, found_errors) = decisions(1), decisions(2.0**k)
    assert found == pytest.approx(usual, rel=0.04)
    assert found_errors == pytest.approx(errors, abs=0.02)


@pytest.mark.parametrize("model", [*MODEL_NAMES.values(), "Decomposition"])
@pytest.mark.parametrize("factor", [0.25, 1, 10, 40])
def test_the_task_s_median_rt_is_in_the_prior_s_central_95_percent(model, factor, small_trials):
    def rank(time_scale):
        trials = slowed(small_trials, factor, time_scale=time_scale).take(range(60))
        structure, rng = getattr(rtstan, model)().bind(trials), np.random.default_rng(0)
        rt = structure.simulate(structure.prior_draws(1000, rng), trials, rng).rt
        return (np.median(rt, axis=1) < np.median(trials.rt)).mean()

    assert 0.025 < rank(None) < 0.975
    assert factor < 40 or rank(1) > 0.975


def test_describe_shows_the_rule_and_the_documented_defaults(small_trials):
    text = " ".join(Race().describe(slowed(small_trials, 12)).split())
    for part in (
        "Time scale: 8 By default it is 1 where",
        "rate -0.5, threshold 0.5, nondecision 0 to 1, fast guesses 0.75 to 1, slow lapses 1",
        "rate: Intercept ~ normal(-0.34, 1)",
        "threshold: Intercept ~ normal(1.04, 1)",
        "nondecision: Intercept ~ normal(-0.46, 0.92)",
        "log-normal(log 620 ms, 0.81)",
        "log-normal(log 8 s, 1.5)",
    ):
        assert part in text
    text = Decomposition().describe(slowed(small_trials, 12))
    for part in "Time scale: 8", "decision_mean ~ normal(1.08, 1)", "sd ~ half_normal(0.4)":
        assert part in text


@pytest.mark.parametrize("model", [Race(), Race(contaminants="two-stage"), Decomposition()])
def test_a_time_scale_of_one_gives_a_half_second_task_s_defaults(model, small_trials):
    usual, slow = model.bind(small_trials), model.bind(slowed(small_trials, 12, time_scale=1))
    assert slow.priors == usual.priors
    assert slow.contaminants.mixture == usual.contaminants.mixture
    assert "Time scale: 1 (these RTs alone give 8)" in slow.describe()


@pytest.mark.parametrize("time_scale", [0.25, 1, 8, 32])
def test_a_guess_is_told_from_a_lapse_whether_or_not_it_slows_with_the_task(time_scale):
    mixture = MIXTURES["default"].at_time_scale(time_scale)
    log_rt = np.log([0.15 * min(time_scale, 1), 0.15 * time_scale])
    fast, slow = (stats.norm(*each).pdf(log_rt) for each in (mixture.fast, mixture.slow_lognormal))
    assert (fast > slow).all()


def test_a_given_prior_is_never_moved(small_trials):
    priors = {"threshold: Intercept": rtstan.Normal(0, 1)}
    assert Race(priors=priors).bind(at(small_trials, 16)).priors.items() >= priors.items()


def test_the_cyclic_race_keeps_the_paper_s_priors(small_trials):
    model = rtstan.CyclicRace("emphasis", periods=[4])
    assert model.describe(at(small_trials, 16)) == model.describe(small_trials)


def test_the_two_stage_lapses_stand_in_prior_moves(small_trials):
    trials = at(small_trials, 16)
    log_a = Race(contaminants="two-stage").bind(trials).priors["log a"]
    assert math.exp(math.exp(log_a.mean)) == pytest.approx(16 * math.exp(6.34), rel=1e-3)
    cut_off = dataclasses.replace(trials, deadline=np.full(len(trials), 16.0))
    predicted = np.random.default_rng(0).lognormal(math.log(8), 0.2, (50, len(trials)))
    assert learn_lapse_priors(cut_off, predicted, 16).log_a.mean == pytest.approx(log_a.mean)


@pytest.mark.parametrize("model", [Race(), Decomposition()])
@pytest.mark.parametrize("k", [2, 5])
def test_starting_values_stretch_with_clean_rts(model, k, small_trials):
    usual, moved = model.bind(small_trials).start(), model.bind(at(small_trials, 2.0**k)).start()
    for name, values in usual.items():
        power = {"rate": -0.5, "rate_sd": -0.5, "threshold": 0.5, "start_range": 0.5}.get(name, 1)
        assert moved[name] == pytest.approx(values * 2.0 ** (k * power), rel=0.15)


def test_a_slow_task_s_time_fixed_in_seconds_among_ms_is_refused(small_trials):
    trials = slowed(small_trials, 40, "ms")
    for model in Race(nondecision=9), Decomposition(decision_mean=15):
        with pytest.raises(InputError, match="Give it in the unit of the RTs, which is ms"):
            model.bind(trials)
    for model in Race(nondecision=200), Race(nondecision=0), Decomposition(sensorimotor_sd=20):
        assert len(model.bind(trials).fixed) == 1


@pytest.mark.parametrize("time_scale", [None, 1])
def test_a_slow_decomposition_s_tails_are_whole(time_scale, small_trials):
    trials = slowed(small_trials, 40, truncated=(8, 100), time_scale=time_scale)
    data = Decomposition().bind(trials).likelihood(trials)
    rows, time = data.rows, stats.invgauss(22 / 40, scale=40)
    tails = tails_of(rows, EXACT_STEP, 32)
    assert np.array_equal(data.data["time"][len(rows.rt) :], tails.time)
    slow, fast = np.split(tails.weight @ time.pdf(tails.time), 2)
    assert slow == pytest.approx(time.sf(rows.edge_time), abs=1e-6)
    assert fast == pytest.approx(time.cdf(rows.edge_time) * tails.is_lower_bound, abs=1e-6)


def test_the_variational_method_starts_below_a_saccade_s_rt(small_trials):
    trials = at(small_trials, 0.25)
    start = Decomposition(method="variational").bind(trials).start
    assert (start.decision_mean, start.sensorimotor_mean) == (125, 100)
    given = Decomposition(method="variational", start={"sensorimotor_mean": 60}).bind(trials).start
    assert (given.decision_mean, given.sensorimotor_mean) == (125, 60)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*-format[12].nc")), ids=lambda p: p.stem)
def test_an_earlier_release_s_fit_has_a_time_scale_of_one_whatever_its_rts(path, monkeypatch):
    monkeypatch.setattr("rtstan.trials.time_scale.ORDINARY_RT", 0.05)
    fit = rtstan.load(path)
    assert fit.trials.time_scale == 1 and fit.settings.get("tail_scale", 1) == 1
    assert "time scale" not in methods(fit).paragraph
    text = fit.structure.describe()
    assert "Time scale" not in text or "Time scale: 1 (these RTs alone give" in text


@pytest.fixture(scope="module")
def slow_fit(small_trials):
    trials = slowed(small_trials, 12)
    return Race().fit(trials.take(trials.subject < 2), **SHORT)


def test_a_fit_keeps_and_reports_its_time_scale(slow_fit, tmp_path):
    slow_fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    assert loaded.structure.describe() == slow_fit.structure.describe()
    assert "defaults for a time scale of 8" in methods(loaded).paragraph
    assert "Very fast is under 1200 ms" in render(loaded, Contents(), 0.9)


def test_studies_fit_under_the_original_s_priors(slow_fit, small_trials):
    def refits(study):
        return [Race().bind(study.data(k)) for k in study.jobs]

    def much_faster(trials, rng):
        return trials.with_outcomes(trials.rt / 10, trials.response)

    trials, placeholder = slow_fit.trials, small_trials.take(small_trials.subject < 2)
    structures = [
        rtstan.holdout(Race(), trials, **SHORT).fit.structure,
        *refits(rtstan.recover(Race(), trials, replications=1, alter=much_faster, **SHORT)),
        *refits(rtstan.recover(Race(), placeholder, truth=slow_fit, replications=1, **SHORT)),
    ]
    assert len(structures) == 3
    for structure in structures:
        assert structure.priors == slow_fit.structure.priors
        assert structure.contaminants.mixture == slow_fit.structure.contaminants.mixture
