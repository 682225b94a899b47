import numpy as np
import pandas as pd
import pytest

import rtstan
from rtstan import CyclicRace, InputError


def test_defaults_are_the_papers(read):
    trials = read(rtstan.simulate_cyclic(subjects=1, seed=1))
    structure = CyclicRace("intensity").bind(trials)
    assert structure.design.knots.round(1).tolist() == [86.2, 171.3, 256.5, 341.7, 426.8]
    assert structure.design.wave_scale.tolist() == [1, 2, 2, 4, 4, 8, 8]
    assert structure.priors["shares"] == rtstan.Dirichlet(450, 22.5, 30)
    assert "learned from a first fit" in CyclicRace("intensity").describe(trials)


def test_leaving_out_practice_does_not_shift_the_cycle(table, read):
    numbered = table.drop(columns="trial").assign(practice=table["trial"] <= 5)
    whole, kept = read(numbered), read(numbered, keep="practice == False")
    rows = []
    for trials in whole, kept:
        design = CyclicRace("intensity").bind(trials).design
        rows.append(design.rate_rows(trials.trial, design.level(trials))[0])
    np.testing.assert_array_equal(rows[0][whole.trial > 5], rows[1])


def test_seconds_give_the_program_the_same_numbers(table, read, model):
    both = read(table), read(table.assign(rt=table["rt"] / 1000))
    in_ms, in_s = (model.bind(t).likelihood(t).data for t in both)
    assert [t.unit for t in both] == ["ms", "s"]
    np.testing.assert_equal(in_ms, in_s)
    np.testing.assert_allclose(np.sort(in_s["row_time"][: in_s["N"]]), np.sort(table["rt"]) / 1000)


def test_simulated_subjects_start_at_different_places():
    table = rtstan.simulate_cyclic(subjects=8, trials=64, contaminants=False, seed=1)
    pd.testing.assert_frame_equal(table, rtstan.simulate_cyclic(8, 64, False, seed=1))
    assert table.query("trial == 1")["position"].nunique() > 1
    assert (table.groupby("position")[["intensity", "distance"]].nunique() == 1).all(axis=None)
    expected = table["true_alpha_correct"] / table["true_nu_correct"]
    assert (table["rt"] / expected).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factor": "distance"}, "exactly two levels, but 'distance' has 4"),
        ({"factor": "intensty"}, "Did you mean 'intensity'"),
        ({"factor": "response"}, "is an outcome"),
        ({"factor": ["intensity"]}, "name of one column"),
        ({"periods": [0.125]}, "period must be 2 or more"),
        ({"periods": []}, "one or more different periods"),
        ({"periods": "8"}, "numbers of trials"),
        ({"periods": [500]}, "longer than the experiment"),
        ({"knots": -1}, "whole number of 0 or more"),
        ({"knots": 70}, "Too few trials for the basis.*subject '4' has"),
        ({"position": "trial"}, "too many for a place in the cycle"),
        ({"contaminants": "uniform"}, "'two-stage' or None"),
        ({"priors": {"mu": "normal(0, 1)"}}, "No prior is named 'mu'"),
        ({"contaminants": None, "priors": {"log a": "normal(2, 1)"}}, "no priors to replace"),
    ],
)
def test_bad_arguments_are_refused(table, read, arguments, message):
    with pytest.raises(InputError, match=message):
        CyclicRace(**{"factor": "intensity"} | arguments).fit(read(table))


@pytest.mark.parametrize(
    ("change", "reading", "message"),
    [
        (
            lambda t: t.assign(rt=t["rt"].where(t["response"] == "left")),
            {"deadline": 20_000, "nogo": "right"},
            "not go/no-go",
        ),
        (None, {"correct_response": None}, "must know which response was right"),
        (None, {"keep": "subject != 2 or intensity == 'gray'"}, "subject '2' has only one level"),
        (None, {"keep": "trial <= 20 or trial > 150 or subject == 4 and trial > 500"}, "Too few"),
        (lambda t: t.assign(intensity=t["intensity"].where(t.index != 3)), {}, "blank on 1 trial"),
        (lambda t: t.assign(trial=t["trial"] + 40), {}, "could follow either"),
        (lambda t: t.assign(trial=t.index), {"trial": "trial"}, "different ranges"),
        (
            lambda t: t.assign(trial=t["trial"] % 100, day=t["trial"] // 100),
            {"trial": "trial", "session": "day"},
            "start again",
        ),
        (
            lambda t: t.assign(trial=t["trial"] + 5000 * (t["trial"] > 80)),
            {"trial": "trial"},
            "fall in gaps",
        ),
    ],
)
def test_unsuitable_trials_are_refused(table, read, change, reading, message):
    trials = read(change(table) if change else table, **reading)
    with pytest.raises(InputError, match=message):
        CyclicRace("intensity").fit(trials)


def test_rts_that_do_not_vary_are_refused(trials, model):
    tied = (trials.subject == 2) & (trials.trial % 3 > 0)
    with pytest.raises(InputError, match="subject '3' has the same RT on most trials"):
        model.fit(trials.with_outcomes(np.where(tied, 1e-6, trials.rt), trials.response))
