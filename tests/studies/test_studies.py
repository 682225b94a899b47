"""Recovery and calibration, mostly of a model whose posterior is known exactly."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import rtstan
from rtstan.cli import main
from rtstan.engine.convergence import Verdict
from rtstan.engine.sampling import Sample
from rtstan.models.base import Model, Result
from rtstan.structure import Outcomes, Quantities, Structure

SHORT = {"chains": 2, "draws": 20, "warmup": 60}


class NormalStructure(Structure):
    """log RT ~ normal(mu, 1), with mu ~ normal(0, 1)."""

    models_response = False

    def __init__(self, trials):
        self.trials, self.priors = trials, {}

    def describe(self):
        return self.__doc__

    def prior_draws(self, n, rng):
        return {"mu": rng.normal(size=n)}

    def natural(self, draws):
        rows = pd.DataFrame({"subject": [None], "parameter": "mu", "unit": "log s"})
        return Quantities(rows, draws["mu"][:, None])

    def simulate(self, draws, trials, rng):
        rt = rng.lognormal(draws["mu"][:, None], 1, (len(draws["mu"]), len(trials)))
        return Outcomes(rt, np.zeros(rt.shape, dtype=int))

    def log_likelihood(self, draws, trials):
        return stats.norm.logpdf(np.log(trials.rt), draws["mu"][:, None])


@dataclasses.dataclass(frozen=True)
class Conjugate(Model):
    """Exact if each trial has a `weight` of 1. With `trouble`, that depends on the fit's seed."""

    weight: float = 1
    trouble: bool = False

    def bind(self, trials, settings=None):
        return NormalStructure(trials)

    def arguments(self):
        return dict(vars(self))

    def _estimate(self, trials, options, workers, rng):
        if self.trouble and options.seed % 3 == 0:
            raise np.linalg.LinAlgError("singular")
        precision = 1 + self.weight * len(trials)
        mean = self.weight * np.log(trials.rt).sum() / precision
        draws = rng.normal(mean, precision**-0.5, (options.chains, options.draws))
        posterior = xr.Dataset({"mu": (("chain", "draw"), draws)})
        diagnostics = pd.DataFrame({"variable": ["mu"], "level": "population"})
        verdict = Verdict(int(self.trouble and options.seed % 3 == 1), 1, 999, 1, 999)
        empty = xr.Dataset()
        return Result(Sample(posterior, empty, empty, empty, diagnostics, verdict, [{}]), {})


@pytest.fixture
def here():
    """The classes above exist only in this process."""
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor, "seed": 0}


@pytest.fixture(scope="module")
def eight(small_trials):
    return small_trials.take(np.arange(8))


def test_an_exact_posterior_is_calibrated(eight, here):
    study = rtstan.calibrate(Conjugate(), eight, replications=100, **here)
    summary = study.summary()
    assert study.passed
    assert str(study).startswith("Passed: 0 of 2 quantities")
    assert list(summary["adjusted_p"]) == list(np.minimum(1, 2 * summary["p_value"]))
    assert study.ecdf().eval("lower <= difference <= upper").all()

    rows = study.ranks.query("quantity == 'mu'").head(20)
    truth = rtstan.recover(Conjugate(), eight, replications=20, **here).estimates["truth"]
    mean = np.array([np.log(study.data(k).rt).sum() / 9 for k in range(20)])
    assert (stats.binom(99, stats.norm.cdf(truth, mean, 1 / 3)).pmf(rows["rank"]) > 1e-5).all()


def doubled(trials, rng):
    return trials.with_outcomes(2 * trials.rt, trials.response)


@pytest.mark.parametrize(
    ("model", "alter", "caught_by"),
    [
        (Conjugate(weight=16), None, "mu"),
        (Conjugate(weight=0), None, "log likelihood"),  # the prior itself has uniform ranks
        (Conjugate(), doubled, "mu"),
    ],
)
def test_a_wrong_posterior_or_simulator_is_caught(eight, here, model, alter, caught_by):
    study = rtstan.calibrate(model, eight, replications=40, alter=alter, **here)
    assert str(study).startswith("NOT CALIBRATED")
    assert not study.summary().set_index("quantity").loc[caught_by, "inside"]
    outside = study.ecdf().query("difference < lower or difference > upper")
    assert caught_by in set(outside["quantity"])


def test_recovery_has_the_known_error_and_coverage(eight, here):
    study = rtstan.recover(Conjugate(), eight, replications=150, level=0.8, **here)
    (row,) = study.summary().itertuples()
    assert row.rmse == pytest.approx(1 / 3, rel=0.2)
    assert row.bias_se == pytest.approx(1 / 3 / 150**0.5, rel=0.2)
    assert abs(row.bias) < 3.5 * row.bias_se
    assert row.correlation == pytest.approx((8 / 9) ** 0.5, abs=0.04)
    assert row.width == pytest.approx(2 * stats.norm.ppf(0.9) / 3, rel=0.02)
    assert row.coverage == pytest.approx(0.8, abs=0.11)


def test_every_replication_is_accounted_for(eight, here, tmp_path, monkeypatch):
    monkeypatch.setenv("RTSTAN_CACHE", str(tmp_path))
    study = rtstan.recover(Conjugate(trouble=True), eight, replications=12, **here)
    expected = np.array(["failed", "not converged", "converged"])[study.runs["seed"] % 3]
    n_failed, n_unconverged = (expected == "failed").sum(), (expected == "not converged").sum()
    assert list(study.runs["status"]) == list(expected)
    assert set(study.runs["problems"][expected == "failed"]) == {"LinAlgError: singular"}
    assert f"{n_unconverged} did NOT CONVERGE, and are included. {n_failed} FAILED" in str(study)
    assert study.summary()["replications"][0] == 12 - n_failed
    assert study.summary(converged_only=True)["replications"][0] == 12 - n_failed - n_unconverged
    assert "FAILED" in rtstan.plots.recovery(study).labels.title
    assert len(list(tmp_path.glob("unfinished/*"))) == 12 - n_failed

    checked = rtstan.calibrate(Conjugate(trouble=True), eight, replications=12, **here)
    assert not checked.passed
    assert str(checked).startswith("INCOMPLETE")


def test_a_study_started_again_does_only_what_is_missing(eight, here, monkeypatch):
    def run(**changes):
        return rtstan.recover(Conjugate(), eight, replications=6, **here | changes).estimates

    expected, seeds, estimate = run(), [], Conjugate._estimate

    def counted(self, trials, options, *rest):
        seeds.append(options.seed)
        if len(seeds) > 4 and is_broken:
            raise MemoryError
        return estimate(self, trials, options, *rest)

    monkeypatch.setattr(Conjugate, "_estimate", counted)
    is_broken = True
    with pytest.raises(MemoryError):
        run()
    is_broken, finished = False, set(seeds[:4])
    assert not run(level=0.5)["lower"].equals(expected["lower"])
    seeds.clear()
    pd.testing.assert_frame_equal(run(), expected, check_exact=True)
    assert len(seeds) == 2
    assert finished.isdisjoint(seeds)


def test_a_replication_is_an_ordinary_fit_to_the_posteriors_data(small_fit):
    def effect(fit):
        return fit.contrast("threshold", "emphasis")

    study = rtstan.recover(
        small_fit.model, truth=small_fit, replications=1, measure=effect, seed=0, **SHORT
    )
    again = small_fit.model.fit(study.data(0), seed=study.runs["seed"][0], **SHORT)
    with pytest.warns(UserWarning, match="NOT CONVERGED"):
        estimates, contrast = again.estimates(), effect(again)
    natural = study.estimates.query("unit != 'link scale'")
    np.testing.assert_allclose(natural["mean"], estimates["mean"], rtol=1e-13)
    np.testing.assert_array_equal(study.measured["mean"], contrast["mean"])

    truth = study.estimates.set_index("quantity")["truth"]
    beta = small_fit.draws()["beta"]
    picked = np.flatnonzero(beta[:, 0] == truth["rate: Intercept"])[0]
    expected = small_fit.structure.natural(small_fit.draws()).values[picked]
    np.testing.assert_allclose(natural["truth"], expected)
    assert len(rtstan.plots.recovery(study, subjects=True).draw().axes) == 7


def test_a_constant_is_held_against_each_true_value(small_fit):
    model = rtstan.Race(contaminants="uniform")
    study = rtstan.recover(model, truth=small_fit, replications=1, seed=0, **SHORT)
    table = study.estimates[study.estimates["subject"].isna()].set_index("quantity")
    speed, accuracy = (table.loc[f"threshold (emphasis {x})"] for x in ("speed", "accuracy"))
    assert speed["mean"] == accuracy["mean"]
    assert speed["truth"] < accuracy["truth"]
    assert "link scale" not in set(table["unit"])


def test_new_subjects_have_only_the_populations_truths(small_fit):
    table = small_fit.trials.table.head(480)
    columns = {"subject": "subject", "response": "response", "correct_response": "stimulus"}
    trials = rtstan.read_trials(table.assign(subject="new " + table["subject"]), rt="rt", **columns)
    study = rtstan.recover(
        small_fit.model, trials, truth=small_fit, replications=1, seed=0, **SHORT
    )
    known = study.estimates.dropna(subset="truth")
    assert known["subject"].isna().all()
    assert set(known["parameter"]) == {"rate", "threshold", "nondecision"}


def test_a_fixed_value_is_a_truth_but_never_an_estimate(small_fixed_fit):
    options = {"truth": small_fixed_fit, "replications": 1, "seed": 0, **SHORT}
    free = rtstan.recover(small_fixed_fit.model.replace(nondecision="1"), **options)
    assert list(free.estimates.query("parameter == 'nondecision'")["truth"]) == [0.2] * 7
    fixed = rtstan.recover(small_fixed_fit.model, **options)
    assert not fixed.estimates["quantity"].str.contains("nondecision").any()
    assert fixed.estimates["truth"].notna().all()
    assert (fixed.estimates.query("parameter == 'meanlog'")["truth"] < 0).any()
    assert len(rtstan.plots.recovery(fixed, subjects=True).draw().axes) == 4 + 1 + 2


def test_point_estimates_have_no_coverage(small_trials):
    trials = rtstan.read_trials(small_trials.table.head(320), subject="subject", rt="rt")
    model = rtstan.Decomposition(method="variational", iterations=20)
    study = rtstan.recover(model, trials, truth=rtstan.Decomposition(), replications=1, seed=0)
    assert list(study.runs["status"]) == ["point estimates"]
    assert study.summary()["coverage"].isna().all()
    assert study.summary()["bias"].notna().all()


def test_what_cannot_be_studied_is_refused(small_fit):
    model, trials = small_fit.model, small_fit.trials
    refusals = {
        "not a Fit": lambda: rtstan.recover(small_fit, trials),
        "Give the trials": lambda: rtstan.recover(model),
        "replications must be": lambda: rtstan.recover(model, trials, replications=0),
        "no option 'chain'": lambda: rtstan.recover(model, trials, chain=2),
        "RTs alone": lambda: rtstan.recover(model, trials, truth=Conjugate()),
        "alter must return": lambda: rtstan.recover(model, trials, alter=lambda t, _: t.rt),
        "get_executor": lambda: rtstan.recover(model, trials, replications=1, executor="dask"),
        "drawn from the prior": lambda: rtstan.calibrate(model, trials, truth=small_fit),
        "400 or more": lambda: rtstan.calibrate(model, trials, draws=50),
        "two-stage": lambda: rtstan.calibrate(rtstan.Race(contaminants="two-stage"), trials),
    }
    for words, call in refusals.items():
        with pytest.raises(rtstan.InputError, match=words):
            call()


@pytest.fixture
def saved(small_fit, tmp_path):
    small_fit.save(tmp_path / "fit.nc")
    return str(tmp_path / "fit.nc")


def test_the_recover_command(saved, tmp_path, capsys):
    command = ["recover", saved, "--replications", "1", "--seed", "0", "--out", f"{tmp_path}/out"]
    assert main([*command, "--threshold", "emphasis"]) == 2
    assert "leave out --threshold" in capsys.readouterr().err
    assert main(command + [f"--{name}={value}" for name, value in SHORT.items()]) == 3
    assert "1 did NOT CONVERGE" in capsys.readouterr().out
    assert {path.name for path in tmp_path.glob("out/[a-z]*")} == {
        *("estimates.csv", "summary.csv", "runs.csv", "run.json"),
        *("recovery_population.png", "recovery_subjects.png"),
    }
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert (record["unconverged"], record["source"]) == (1, "the posterior of a fit")


@pytest.mark.parametrize(("weight", "status"), [(1, 0), (100, 1)])
def test_the_calibrate_command(eight, tmp_path, monkeypatch, weight, status):
    monkeypatch.setattr("rtstan.cli.fit.model", lambda _: Conjugate(weight))
    monkeypatch.setattr("rtstan.engine.workers.cores", lambda: 1)
    eight.table.to_csv(tmp_path / "design.csv", index=False)
    options = ["--replications", "20", "--seed", "0", "--out", f"{tmp_path}/out"]
    assert main(["calibrate", f"{tmp_path}/design.csv", "--one-subject", *options]) == status
    assert json.loads((tmp_path / "out/run.json").read_text())["passed"] == (status == 0)
    assert len(pd.read_csv(tmp_path / "out/ranks.csv")) == 2 * 20
    assert (tmp_path / "out/calibration.png").read_bytes().startswith(b"\x89PNG")


def test_the_compare_command(saved, small_trials, tmp_path, capsys):
    constant = rtstan.Race().fit(small_trials, seed=1, **SHORT)
    constant.save(tmp_path / "constant.nc")
    assert main(["compare", saved, str(tmp_path)]) == 2
    assert main(["compare", f"{tmp_path}/constant.nc", saved, "--out", f"{tmp_path}/out"]) == 3
    assert "constant.nc: NOT CONVERGED" in capsys.readouterr().out
    best, other = pd.read_csv(tmp_path / "out/comparison.csv").itertuples()
    assert best.model == saved  # the model that the data were simulated from
    assert other.elpd_diff < -4 * other.se_diff
    assert (best.verdict, other.verdict) == ("best", "worse")
