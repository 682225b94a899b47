"""A saved fit gives the numbers that it gave, whatever has happened to the defaults since."""

import dataclasses
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import rtstan
from rtstan import LKJ, Race
from rtstan.design import bases, defaults, encoders
from rtstan.engine.program import open_program
from rtstan.families import base, get_family
from rtstan.models.decomposition import parameters as decomposition
from rtstan.models.family import model as family_model
from rtstan.models.shared import mixture
from rtstan.models.two_stage import stages

pytestmark = pytest.mark.filterwarnings("ignore::rtstan.NotConvergedWarning")

SAVED = Path(__file__).parent / "saved"
each_saved_fit = pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda p: p.stem)
results = runpy.run_path(str(SAVED / "make.py"))["results"]
# Its release checked the integrals at too few draws. These have them checked at every draw.
CORRECTED = {"diffusion-format3": {"loo": [-3.376275, 18.521828, 15.819007]}}


def as_saved(path):
    return json.loads(path.with_suffix(".json").read_text()) | CORRECTED.get(path.stem, {})


def assert_same(found, expected):
    def numbers(values):
        return np.array(values, dtype=float)

    assert found["priors"] == expected["priors"]
    np.testing.assert_allclose(numbers(found["estimates"]), numbers(expected["estimates"]), 1e-7)
    assert found["contrasts"].keys() >= expected["contrasts"].keys()
    for name, values in expected["contrasts"].items():
        np.testing.assert_allclose(found["contrasts"][name], values, rtol=1e-6)
    np.testing.assert_allclose(found.get("loo", []), expected.get("loo", []), rtol=0, atol=1e-3)


def change_the_defaults(monkeypatch):
    """Other priors, contaminants and contrasts, as a later release might have."""

    def wider(parameter):
        return dataclasses.replace(parameter, intercept=(1, 9), effect_sd=9, subject_sds=(9, 9))

    def treatment_coded(self, *arguments, learn=encoders.Factor.__init__):
        learn(self, *arguments)
        self.contrasts = np.eye(len(self.levels))[:, 1:]

    table = tuple(map(wider, get_family("race").decision_parameters))
    monkeypatch.setattr(Race, "family", dataclasses.replace(Race.family, decision_parameters=table))
    monkeypatch.setattr("rtstan.families.race.FAMILY", Race.family)
    monkeypatch.setattr(base, "NONDECISION", wider(base.NONDECISION))
    monkeypatch.setattr(defaults, "CORRELATION", LKJ(1))
    monkeypatch.setattr(mixture, "OMISSION_CONCENTRATION", 3)
    monkeypatch.setattr(stages, "FAST", (-1, 1))
    monkeypatch.setattr(stages, "CONCENTRATION", (5, 5, 5))
    other = mixture.Mixture((3, 1, 1), fast=(-1, 0.3), slow="lognormal", slow_lognormal=(1, 0.5))
    monkeypatch.setitem(family_model.ONE_STAGE, "default", other)
    monkeypatch.setattr(encoders.Factor, "__init__", treatment_coded)
    monkeypatch.setattr(decomposition, "TABLE", tuple(map(wider, decomposition.TABLE)))
    monkeypatch.setattr("rtstan.models.decomposition.model.NOISE_MS", 3)


@each_saved_fit
def test_a_fit_gives_what_the_release_that_saved_it_gave(path):
    assert_same(results(rtstan.load(path)), as_saved(path))


@each_saved_fit
def test_later_defaults_do_not_alter_an_earlier_release_s_fit(path, monkeypatch):
    change_the_defaults(monkeypatch)
    assert_same(results(rtstan.load(path)), as_saved(path))


@each_saved_fit
def test_an_earlier_release_s_fit_can_be_saved_again(path, tmp_path):
    fit = rtstan.load(path)
    fit.save(tmp_path / "again.nc")
    again = rtstan.load(tmp_path / "again.nc")
    assert again.estimates().equals(fit.estimates())
    assert again.stages.keys() == fit.stages.keys()
    assert again.settings == json.loads(json.dumps(fit.settings))


def test_later_defaults_do_not_alter_a_fit_saved_now(small_trials, tmp_path, monkeypatch):
    model = Race(threshold="emphasis + bs(trial, df=4)", nondecision="scale(trial)")
    trials = small_trials.take(small_trials.subject < 2)
    fit = model.fit(trials, seed=1, chains=2, draws=20, warmup=60)
    fit.save(tmp_path / "fit.nc")
    before, predicted = results(fit), fit.predict(draws=3)

    def uncentred(self, *arguments, learn=encoders.Covariate.__init__):
        learn(self, *arguments)
        self.centre, self.unit = 0, 1

    change_the_defaults(monkeypatch)
    monkeypatch.setattr(encoders.Covariate, "__init__", uncentred)
    monkeypatch.setattr(bases, "spline_knots", lambda x, df: [np.quantile(x, 0.3)])
    assert model.describe(trials) != fit.structure.describe()
    loaded = rtstan.load(tmp_path / "fit.nc")
    assert_same(results(loaded), before)
    assert loaded.structure.describe() == fit.structure.describe()
    assert loaded.predict(draws=3).equals(predicted)


def test_a_saved_fit_can_give_its_sampled_density_again(small_trials, tmp_path):
    table = small_trials.table.head(320).assign(item=np.arange(320) // 2 % 4)
    columns = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
    model = Race(rate="match + (1 | item)")
    options = {"seed": 1, "chains": 2, "draws": 20, "warmup": 60, "quadrature": False}
    model.fit(rtstan.read_trials(table, **columns), **options).save(tmp_path / "fit.nc")

    fit = rtstan.load(tmp_path / "fit.nc")
    data = fit.structure.likelihood(fit.trials).data | {"sampling": 1}
    data |= {name: values.to_numpy() for name, values in fit.whitening.items()}
    with open_program("race", data) as program:
        found, _ = program.gradients({n: x.to_numpy()[0] for n, x in fit.unconstrained.items()})
    assert found == pytest.approx(fit.sample_stats["lp"][0].to_numpy(), abs=1e-3)


def test_an_earlier_release_s_fit_is_a_truth_to_recover():
    old = rtstan.load(SAVED / "race-format1.nc")
    study = rtstan.recover(old.model, truth=old, replications=1, seed=1, chains=2, draws=20)
    truth = study.estimates.set_index("quantity")["truth"]
    assert truth["rate: match"] in old.posterior["beta"].sel(coefficient="rate: match").to_numpy()
    assert np.isnan(truth["median fast_share (log odds)"])
