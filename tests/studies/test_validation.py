"""The studies' bookkeeping, on chains too short to converge."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtstan
from rtstan import InputError
from rtstan.checks.replicates import Replicates
from rtstan.engine import sampling
from rtstan.structure import Outcomes
from rtstan.studies.scores import scores

SHORT = {"seed": 1, "chains": 2, "draws": 40, "warmup": 60}
MODELS = {
    "cyclic": rtstan.CyclicRace("intensity", periods=[8], knots=1),
    "race": rtstan.Race(
        rate="match + intensity", threshold="bs(trial, df=4)", contaminants="two-stage"
    ),
    "lognormal": rtstan.LogNormalRace(
        meanlog="match + intensity + bs(trial, df=4)", sdlog=0.4, contaminants="two-stage"
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")


@pytest.fixture(scope="module", autouse=True)
def few_attempts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "MOST_DRAWS", 1)
        patch.setattr(sampling, "ACCEPTANCE", sampling.ACCEPTANCE[:1] * 2)
        yield


@pytest.fixture(scope="module")
def trials():
    table = rtstan.simulate_cyclic(subjects=2, trials=100, seed=3)
    return rtstan.read_trials(
        table, subject="subject", rt="rt", response="response", correct_response="side"
    )


@pytest.fixture(scope="module", params=MODELS)
def split(request, trials):
    return rtstan.holdout(MODELS[request.param], trials, **SHORT)


def test_no_stage_sees_the_held_out_trials(split, trials):
    def keys(own):
        return set(zip(own.subject, own.trial, own.rt, strict=True))

    hidden = keys(split.held_out)
    assert np.bincount(split.held_out.subject).tolist() == [17, 17]
    for stage in split.fit, split.fit.stages["first"]:
        assert keys(stage.trials) == keys(trials) - hidden
    direct = split.fit.coverage(trials=split.held_out)["coverage"]
    np.testing.assert_allclose(split.table.query("trials == 'held out'")["coverage"], direct)
    assert str(split).startswith("NOT CONVERGED")


def test_priors_2_and_3_are_the_papers(split):
    study = rtstan.prior_sensitivity(split.fit, **SHORT)
    one, two, three = (fit.structure.priors for fit in study.fits.values())
    assert two == one | {
        "log a": rtstan.Normal(one["log a"].mean, 0.15),
        "log b": rtstan.Normal(one["log b"].mean, 0.6),
    }
    assert three == one | {"shares": rtstan.Dirichlet(30, 1.5, 2)}
    sd = study.table.query("parameter == 'eta_h'").groupby("prior")["sd"].mean()
    assert sd["Prior 3"] > 2 * sd["Prior 1"]


def test_knots_change_and_the_fit_is_reused(split):
    study = rtstan.knot_sensitivity(split.fit, knots=[1, 2], **SHORT)
    assert study.fits["1 knots"] is split.fit
    name = "phi" if "phi" in split.fit.posterior else "theta"
    one, two = (fit.posterior[name].shape[-1] for fit in study.fits.values())
    assert two == one + 1
    assert study.summary["elpd"].iloc[0] == split.fit.loo().elpd
    gap = study.summary["elpd"] - study.summary["elpd"].max()
    np.testing.assert_allclose(study.summary["elpd_diff"], gap, atol=1e-9)
    assert study.summary["verdict"][gap.idxmax()] == "best"


def test_recovery_crosses_the_data_with_the_models(split):
    study = rtstan.contamination_recovery(split.fit, **SHORT)
    for data in "clean", "contaminated":
        plain, mixed = study.fits[f"{data}, no mixture"], study.fits[f"{data}, mixture"]
        assert plain.model.contaminants is None and mixed.model == split.fit.model
        np.testing.assert_array_equal(plain.trials.rt, mixed.trials.rt)
    spread = {name: np.log(fit.trials.rt).std() for name, fit in study.fits.items()}
    assert spread["clean, mixture"] < spread["contaminated, mixture"]
    rmse = study.summary.groupby(["simulated", "model"])["rmse"].mean()["contaminated"]
    assert rmse["mixture"] < rmse["no mixture"]

    scored = {
        "Race": ["rate", "threshold", "nondecision"],
        "LogNormalRace": ["meanlog", "nondecision"],
    }
    names = scored.get(type(split.fit.model).__name__, ["nu", "alpha"])
    assert list(study.summary["parameter"].unique()) == names
    rows = (
        "simulated == 'clean' and model == 'mixture' and match == True and parameter == @names[0]"
    )
    mean, truth = study.table.query(rows)[["mean", "truth"]].to_numpy().T
    error = mean - truth if names[0] == "meanlog" else np.log(mean / truth)
    assert study.summary.query(rows)["bias"].item() == pytest.approx(error.mean())


def test_additive_model_is_least_squares(split):
    fit = split.fit
    study = rtstan.descriptive_comparison(fit)
    rows = fit.trials.table[fit.trials.subject == 0]
    t, y = rows["trial"].to_numpy(), np.log(rows["rt"])
    knot = 50.5 if isinstance(fit.model, rtstan.CyclicRace) else np.median(fit.trials.trial)
    columns = [t**0, t, t**2, t**3, (t - knot).clip(0) ** 3, rows["intensity"] == "gray"]
    if isinstance(fit.model, rtstan.CyclicRace):
        columns += [np.cos(np.pi * t / 4), np.sin(np.pi * t / 4)]
    rmse = np.sqrt(np.linalg.lstsq(np.column_stack(columns), y)[1][0] / len(y))
    own = study.table.query("model == 'additive'").iloc[0]
    assert own["rmse"] == pytest.approx(rmse, rel=0.02)
    assert own["width"] == pytest.approx(2 * 1.645 * rmse, rel=0.15)
    assert rtstan.descriptive_comparison(fit, split.held_out).summary["n"].tolist() == [34, 34]


def test_fast_guesses_below_a_fixed_nondecision_time_need_the_mixture(trials):
    model = MODELS["race"].replace(nondecision=200, contaminants="fast")
    with pytest.raises(InputError, match=r"with no mixture.*fixed at 200 ms"):
        rtstan.contamination_recovery(model.fit(trials, **SHORT), **SHORT)


def test_scores_of_a_known_forecast(trials):
    forecast = stats.norm(np.log(0.45), 0.2)
    rt = np.exp(forecast.ppf((np.arange(2000) + 0.5) / 2000))[:, None].repeat(len(trials), 1)
    own = scores(Replicates(trials, Outcomes(rt, np.zeros(rt.shape, int))), 0.8, None).iloc[0]
    y, (lower, upper) = pd.Series(np.log(trials.rt)), forecast.interval(0.8)
    missed = (lower - y).clip(0) + (y - upper).clip(0)
    assert own["interval_score"] == pytest.approx(upper - lower + 10 * missed.mean(), rel=0.002)
    assert own["coverage"] == pytest.approx(y.between(lower, upper).mean(), abs=0.005)
    assert own["rmse"] == pytest.approx(np.sqrt(((y - forecast.mean()) ** 2).mean()))


def test_studies_refuse_what_they_cannot_do(trials, small_fit):
    with pytest.raises(InputError, match="between 0 and 1"):
        rtstan.holdout(MODELS["race"], trials, share=17)
    with pytest.raises(InputError, match="holds out none"):
        rtstan.holdout(MODELS["race"], trials, share=0.001)
    with pytest.raises(InputError, match="TwoStage"):
        rtstan.prior_sensitivity(small_fit)
    with pytest.raises(InputError, match="no knots to vary"):
        rtstan.knot_sensitivity(small_fit)
    with pytest.raises(InputError, match="takes a fit"):
        rtstan.contamination_recovery(MODELS["race"])
