"""The diffusion's arguments, messages and simulator, and a fit."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtstan
from rtstan import Diffusion, InputError, Race
from rtstan.cli import main
from rtstan.report.methods import methods

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")


def reread(trials, **columns):
    table = trials.table.assign(right=trials.correct)
    return rtstan.read_trials(table, subject="subject", **columns)


def simulated(n, **values):
    values = {"drift_sd": 0, "start_range": 0} | values
    arrays = {name: np.full((2, n), float(x)) for name, x in values.items()}
    return Diffusion.family.simulate(arrays, np.random.default_rng(0))


@settings(max_examples=25)
@given(
    drift=st.floats(0.01, 8) | st.floats(-8, -0.01),
    boundary=st.floats(0.3, 4),
    bias=st.floats(0.05, 0.95),
)
def test_the_simulator_has_the_known_choices_and_mean_time(drift, boundary, bias):
    n = 40_000
    time, response = simulated(n, drift=drift, boundary=boundary, bias=bias)
    first = np.expm1(-2 * drift * boundary * bias) / np.expm1(-2 * drift * boundary)
    error = np.sqrt(first * (1 - first) / n) + 1 / n
    assert np.mean(response == 0) == pytest.approx(first, abs=4.5 * error)
    mean = boundary * (first - bias) / drift  # by Wald's identity
    assert time.mean() == pytest.approx(mean, abs=4.5 * time.std() / n**0.5)


def test_the_simulator_takes_no_drift_and_starts_that_touch_a_boundary():
    time, response = simulated(200_000, drift=0, boundary=2, bias=0.3, start_range=0.9)
    assert np.mean(response == 0) == pytest.approx(0.3, abs=0.004)
    assert time.mean() == pytest.approx(4 * (0.3 - 0.3**2 - 0.6**2 / 12), rel=0.01)


def test_defaults(small_trials):
    structure = Diffusion().bind(small_trials)
    assert structure.fixed == {"start_range": 0}
    assert structure.units["bias"] == "proportion toward right"
    varying = set(structure.design.effects["parameter"])
    assert varying == {"drift", "boundary", "bias", "nondecision"}
    asked = Diffusion(drift_sd="1 + (1 | subject)").bind(small_trials)
    assert set(asked.design.effects["parameter"]) == varying | {"drift_sd"}
    assert "upper boundary stands for the response 'right'" in structure.describe()
    assert "response 'left'" in Diffusion(upper="left").describe(small_trials)


def test_with_no_right_response_the_priors_favour_neither(small_trials):
    structure = Diffusion(upper="left").bind(reread(small_trials, response="response"))
    assert structure.priors["drift: Intercept"].mean == 0
    assert structure.units["drift"] == "evidence/s toward left"


def test_a_number_names_a_response(small_trials):
    table = small_trials.table.assign(key=small_trials.response + 1)
    trials = rtstan.read_trials(table, subject="subject", response="key")
    assert Diffusion(upper=1.0).bind(trials).upper == "1"


def test_accuracy_alone_has_no_bias(small_trials):
    trials = reread(small_trials, correct="right")
    assert Diffusion().bind(trials).fixed["bias"] == Diffusion(bias=0.5).bind(trials).fixed["bias"]
    with pytest.raises(InputError, match="Every parameter is fixed"):
        Diffusion(1, 1, nondecision=0.2, drift_sd=0, nondecision_range=0).bind(trials)
    for name, value in [("bias", "1"), ("bias", 0.6), ("upper", "correct")]:
        with pytest.raises(InputError, match=f"Leave out {name}, .* or read the trials with resp"):
            Diffusion(**{name: value}).bind(trials)


def test_refusals_name_the_way_on(small_trials, bare_trials):
    with pytest.raises(
        InputError, match=r"have 3. Use Race, LogNormalRace or LBA, or .* correct= "
    ):
        Diffusion().fit(bare_trials([0.4, 0.5], [0, 2], n=3))
    with pytest.raises(InputError, match=r"have 1. Use Race, LogNormalRace or LBA, or .* nogo="):
        Diffusion().fit(reread(small_trials))
    with pytest.raises(InputError, match=r"upper='rigth' is not one of the responses.*'right'"):
        Diffusion(upper="rigth").fit(small_trials)
    with pytest.raises(InputError, match=r"would pass a boundary. Give at most 0.4"):
        Diffusion(bias=0.8, start_range=0.5).fit(small_trials)
    with pytest.raises(InputError, match="one value of drift"):
        Diffusion(drift="match").fit(small_trials)
    with pytest.raises(InputError, match=r"For drift, use Diffusion \(--model diffusion\)"):
        Race(drift="1")
    with pytest.raises(InputError, match="For upper, use Diffusion"):
        Race(upper="left")


def test_item_effects_point_toward_the_right_response_too(small_trials):
    table = small_trials.table.assign(item=np.arange(len(small_trials)) % 7)
    trials = dataclasses.replace(small_trials, table=table)
    structure = Diffusion(drift="emphasis + (1 | item)", bias="emphasis").bind(trials)
    draws = structure.prior_draws(1, np.random.default_rng(0))
    values = structure.cell_values(structure.table, draws)[0]
    drift, bias = (values[structure.table.index[name]] for name in ("drift", "bias"))
    theta = draws["theta"][0][trials.subject]
    linear = {
        name: np.vecdot(
            structure.design.rows(name, table), theta[:, structure.design.columns[name]]
        )
        for name in ("drift", "bias")
    }
    toward_right = drift[np.arange(len(trials)), trials.correct_response]
    assert toward_right == pytest.approx(linear["drift"] + draws["w"][0, table["item"], 0])
    assert bias[:, 1] == pytest.approx(1 / (1 + np.exp(-linear["bias"])))
    assert drift.sum(axis=1) == pytest.approx(0)
    assert bias.sum(axis=1) == pytest.approx(1)


def walked(drift, boundary, rng, step=2e-4):
    """Choices and decision times of a fine random walk, which shares nothing with the simulator."""
    x, time, left = np.zeros(len(drift)), np.zeros(len(drift)), np.arange(len(drift))
    while len(left):
        x[left] += drift[left] * step + rng.normal(0, step**0.5, len(left))
        time[left] += step
        left = left[np.abs(x[left]) < boundary / 2 - 0.5826 * step**0.5]  # less the mean overshoot
    return x > 0, time


def test_the_command_line_recovers_a_value_based_choice(tmp_path):
    rng = np.random.default_rng(1)
    value = rng.choice([-1.0, -0.5, 0, 0.5, 1], 1500)
    accepted, time = walked(0.3 + 2 * value, 1.4, rng)
    rt = 1000 * (time + rng.uniform(0.25, 0.35, len(time)))
    choice = np.where(accepted, "accept", "reject")
    pd.DataFrame({"value": value, "choice": choice, "rt": rt}).to_csv(tmp_path / "data.csv")
    options = "--one-subject --response choice --model diffusion --drift value --fix drift_sd=0"
    options += f" --upper accept --seed 1 --out {tmp_path / 'out'}"
    assert main(["fit", str(tmp_path / "data.csv"), *options.split()]) == 0

    fit = rtstan.load(tmp_path / "out" / "fit.nc")
    assert fit.model == Diffusion(drift="value", drift_sd=0, upper="accept")
    population = fit.estimates(level=0.999).query("subject.isna()")
    truth = {"value == 1": 2.3, "value == -1": -1.7, "parameter == 'boundary'": 1.4}
    truth |= {"parameter == 'bias'": 0.5, "parameter == 'nondecision'": 250}
    for row, expected in (truth | {"parameter == 'nondecision_range'": 100}).items():
        lower, upper = population.query(row)[["lower", "upper"]].iloc[0]
        assert lower < expected < upper < lower + abs(expected) * 1.5
    assert 0 < fit.run["quadrature"][-1]["error_sd"] < 0.05
    paragraph = methods(fit).paragraph
    assert "uniform over trials. The upper boundary stands for the response 'accept'" in paragraph
