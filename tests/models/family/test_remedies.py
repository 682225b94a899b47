"""A failed check names the next model, as text that can be pasted."""

import shlex

import numpy as np
import pytest

import rtstan
from rtstan import LBA, Diffusion, LogNormalRace, Race
from rtstan.checks.verdict import in_words
from rtstan.cli import main
from rtstan.families.misfits import FAST_ERRORS, LEADING_EDGE, SLOW_ERRORS, TAIL


@pytest.mark.parametrize(
    ("model", "misfit", "argument"),
    [
        (Race(), FAST_ERRORS, 'start_range="1"'),
        (Race(), SLOW_ERRORS, 'rate_sd="1"'),
        (Race(), LEADING_EDGE, 'nondecision_range="1"'),
        (Race(), TAIL, 'rate_sd="1"'),
        (Race(contaminants=None), TAIL, 'contaminants="default"'),
        (Race(rate_sd="match"), SLOW_ERRORS, 'rate_sd="match + (1 | subject)"'),
        (Race(rate_sd="1 + (1 | subject)"), SLOW_ERRORS, "LBA()"),
        (LBA(rate_sd=1), SLOW_ERRORS, 'rate_sd="match"'),
        (LBA(), FAST_ERRORS, 'Diffusion(start_range="1")'),
        (Diffusion(drift_sd=0), SLOW_ERRORS, 'drift_sd="1"'),
        (LogNormalRace(), FAST_ERRORS, "LBA()"),
    ],
)
def test_the_remedy_is_the_smallest_change(model, misfit, argument, small_trials):
    assert model.bind(small_trials).remedy(misfit).startswith(f"{argument} (--")


def test_the_option_can_be_pasted(small_trials, tmp_path, monkeypatch):
    remedy = Race(rate_sd="match").bind(small_trials).remedy(SLOW_ERRORS)
    options = shlex.split(remedy[remedy.index("(--") + 1 : -1])
    small_trials.table.to_csv(tmp_path / "trials.csv")
    columns = "--subject subject --response response --correct-response stimulus"
    out = ["--out", str(tmp_path / "out")]

    def stop(model, *_, **__):
        raise LookupError(model)

    monkeypatch.setattr(Race, "fit_with", stop)
    with pytest.raises(LookupError) as stopped:
        main(["fit", str(tmp_path / "trials.csv"), *columns.split(), *options, *out])
    assert stopped.value.args[0] == Race(rate_sd="match + (1 | subject)")


@pytest.mark.parametrize(
    ("errors_first", "advice"),
    [(True, 'For fast errors, try start_range="1"'), (False, 'For slow errors, try rate_sd="1"')],
)
def test_errors_at_the_wrong_end_name_their_variability(errors_first, advice, small_fit):
    trials = small_fit.trials
    cell = trials.subject * 2 + (trials.table["emphasis"] == "speed")
    rt = np.empty(len(trials))
    place = np.lexsort([trials.correct == errors_first, cell])
    rt[place] = trials.rt[np.lexsort([trials.rt, cell])]
    checks = small_fit.checks(trials=trials.with_outcomes(rt, trials.response))
    assert checks.set_index("check").loc["accuracy by RT", "advice"].startswith(advice)
    assert advice in in_words(checks)
    assert not checks.query("passed")["advice"].any()


def test_a_comparison_shows_failed_checks_across_families(small_fit):
    stiff = LogNormalRace(sdlog=0.15, contaminants=None, nondecision=0)
    fits = {"race": small_fit, "stiff": stiff.fit(small_fit.trials, seed=1)}
    table = rtstan.compare(fits).set_index("model")
    assert list(table.index) == ["race", "stiff"]
    assert table.loc["race", "failed_checks"] == ""
    assert "coverage (" in table.loc["stiff", "failed_checks"]
