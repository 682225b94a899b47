import dataclasses
import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtstan
from rtstan.models.cyclic import results
from rtstan.plots import cyclic, two_stage


def test_both_stages_converge(fit):
    first = fit.stages["first"]
    assert fit.converged and first.converged
    assert first.model.contaminants is None
    assert "rho_phi" in set(fit.summary()["name"])
    assert set(fit.estimates()["parameter"]) == {"nu", "alpha", "eta_g", "eta_h", "a", "b"}


@pytest.mark.parametrize("parameter", ["nu", "alpha"])
def test_mixture_recovers_the_truth_and_the_first_stage_does_not(fit, table, log_errors, parameter):
    found, first = (log_errors(each, table, parameter) for each in (fit, fit.stages["first"]))
    # A subject's errors move together, so four subjects are too few to count the intervals' misses.
    assert (found["error"].abs() < 3 * found["sd"]).all()
    assert found["error"].abs().mean() < first["error"].abs().mean() / 2


def test_second_stage_uses_the_learned_priors(fit):
    hats = fit.tables["elbows"].query("used")
    for name, diffuse_sd in ("a", 0.15), ("b", 0.6):
        spread, _, median = stats.lognorm.fit(hats[f"{name}_hat"], floc=0)
        sd = np.sqrt((diffuse_sd**2 + (len(hats) + 1) * spread**2) / len(hats))
        assert fit.structure.priors[f"log {name}"].arguments == pytest.approx((np.log(median), sd))


def test_estimates_stop_where_a_subject_did(fit):
    last = fit.estimates().query("parameter == 'alpha'").groupby("subject")["trial"].max()
    assert last.tolist() == [168, 168, 168, 136]


def test_a_saved_fit_keeps_every_step(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = rtstan.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model and loaded.structure.priors == fit.structure.priors
    pd.testing.assert_frame_equal(loaded.estimates(), fit.estimates())
    pd.testing.assert_frame_equal(loaded.stages["first"].summary(), fit.stages["first"].summary())
    for name in "quantiles", "weights", "elbows", "lapse_priors":
        pd.testing.assert_frame_equal(loaded.tables[name], fit.tables[name], check_dtype=False)


def test_prediction_of_new_rows(fit):
    rows = pd.DataFrame({"subject": ["1", "new"], "trial": 50, "intensity": "gray"})
    spread = np.log(fit.predict(rows, draws=500).set_index("row")["rt"]).groupby("row").std()
    assert spread[1] > spread[0]
    with pytest.raises(rtstan.InputError, match="fitted on trials 9 to 168"):
        fit.predict(rows.assign(trial=400))
    with pytest.raises(rtstan.InputError, match="knows only 'black', 'gray'"):
        fit.predict(rows.assign(intensity="red"))


def test_rates_are_aligned_on_the_position(fit):
    rates = results.cycle_rates(fit).query("process == 'correct' and subject == '2'")
    assert rates["factor_level"].tolist() == ["black"] * 4 + ["gray"] * 4
    p = {name: values[:, 1].mean(axis=0) for name, values in fit.draws().items() if values.ndim > 2}
    t = fit.trials.table.query("subject == subject.unique()[1] and position == 6")["trial"].iloc[0]
    angles = 2 * np.pi * t / np.array([2, 4, 4, 8, 8])
    waves = np.where([1, 1, 0, 1, 0], np.cos(angles), np.sin(angles))
    assert rates["mean"].iloc[5] == pytest.approx(p["baseline"][1, 0] + p["harmonic"] @ waves)


def test_phase_is_circular(fit):
    """Draws that straddle a phase of zero, where an ordinary mean would give pi."""
    posterior = fit.posterior.copy(deep=True)
    angle = np.resize([-0.3, 0.1], posterior.sizes["draw"])[:, None]
    posterior["harmonic"][..., 3:] = 2 * np.dstack([np.cos(angle), np.sin(angle)])
    posterior["harmonic"][..., 0] = -0.5
    table = results.amplitudes(dataclasses.replace(fit, posterior=posterior))
    own = table.query("subject == '1'").set_index(["period", "quantity"])[
        ["mean", "lower", "upper"]
    ]
    np.testing.assert_allclose(own.loc[8, "phase"], 2 * np.pi + np.array([-0.1, -0.3, 0.1]))
    np.testing.assert_allclose(own.loc[8, "amplitude"], 2)
    np.testing.assert_allclose(own.loc[2, "amplitude"], 0.5)
    np.testing.assert_allclose(own.loc[2, "phase"], np.pi)


def test_coverage_table_has_one_interval_for_each_subject_and_condition(fit):
    table = results.cycle_coverage(fit)
    rows = fit.trials.table.reset_index(drop=True)
    predicted = fit.predict().groupby("row")["rt"].agg(list)
    direct = [
        cell["rt"].between(*np.quantile(predicted[cell.index].sum(), [0.05, 0.95])).mean()
        for _, cell in rows.groupby(["subject", "position"])
    ]
    np.testing.assert_allclose(table.iloc[:, 1:-1], np.reshape(direct, (4, 8)))
    np.testing.assert_allclose(table["mean"], np.reshape(direct, (4, 8)).mean(axis=1))
    assert table["mean"].mean() == pytest.approx(0.9, abs=0.04)


def test_factor_effect_is_first_level_less_second(fit):
    effects = results.factor_effects(fit).query("process == 'incorrect'")
    baseline = fit.posterior["baseline"].sel(process="incorrect").mean(["chain", "draw"])
    expected = baseline.sel(factor_level="black") - baseline.sel(factor_level="gray")
    np.testing.assert_allclose(effects["mean"], expected)


@pytest.mark.filterwarnings("error")
def test_figures_draw(fit):
    figures = cyclic.figures(fit) + two_stage.figures(fit)
    assert len(figures) == 12
    for figure in figures:
        png = io.BytesIO()
        figure.plot.save(png, format="png", dpi=40, verbose=False)
        assert png.getvalue().startswith(b"\x89PNG")
    assert two_stage.figures(fit.stages["first"]) == []
    with pytest.raises(rtstan.InputError, match="TwoStage"):
        rtstan.plots.elbows(fit.stages["first"])


def test_command_on_one_subject(table, run_command):
    """Chains this short cannot converge, which the status and the first stage's record must say."""
    options = "--knots 0 --study priors --study descriptive"
    status, out, run = run_command(table.query("subject == 1"), options)
    assert status == 3 and run["not_written"] == []
    assert "prior_sensitivity" in run["unconverged_studies"]
    assert any("in the first stage" in problem for problem in run["problems"])
    assert pd.read_csv(out / "lapse_priors.csv")["sd_of_log"].tolist() == [0.15, 0.6]
    for name in "figures/prior_sensitivity.png", "descriptive_comparison.csv", "mixture.csv":
        assert (out / name).exists()


def test_converges_where_nobody_errs(table, read):
    """Only the prior then bounds the incorrect rates from below, and they all move together."""
    right = table.query("subject <= 3 and trial <= 100").assign(response=lambda t: t["side"])
    priors = {"log a": "normal(1.86, 0.02)", "log b": "normal(-0.9, 0.2)"}
    fit = rtstan.CyclicRace("intensity", periods=[8], knots=0, priors=priors).fit(
        read(right), seed=1
    )
    assert fit.converged and not fit.stages
    assert fit.posterior["delta"].quantile(0.95) > 6  # its prior has an sd of 4.5
