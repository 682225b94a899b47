import numpy as np
import pytest

from rtstan.checks.verdict import in_words


def failed(fit, rt=None, response=None, by=None):
    trials = fit.trials
    rt, response = (
        trials.rt if rt is None else rt,
        trials.response if response is None else response,
    )
    checks = fit.checks(by, trials.with_outcomes(rt, response))
    return set(checks.loc[~checks["passed"], "check"]), in_words(checks)


def flipped(fit, chance):
    flip = np.random.default_rng(3).random(len(fit.trials)) < chance
    return np.where(flip, 1 - fit.trials.response, fit.trials.response)


@pytest.mark.parametrize(("n_subjects", "n"), [(20, 20), (3, 300)])
def test_data_from_the_model_rarely_fail(known, experiment, n_subjects, n):
    # About 1% of data sets fail, so two failures in six would happen under 0.4% of the time.
    fits = (known(seed, n_subjects, n, **experiment) for seed in range(6))
    assert sum(not fit.checks()["passed"].all() for fit in fits) <= 1


def test_right_rts_with_the_wrong_accuracy_fail_on_accuracy_alone(fit):
    names, words = failed(fit, response=flipped(fit, 0.12))
    assert "accuracy by condition" in names
    assert all(name.startswith("accuracy") for name in names)
    assert words.startswith("PREDICTIVE CHECKS FAILED")


def test_one_subject_with_the_keys_reversed_is_named(fit):
    names, words = failed(fit, response=flipped(fit, fit.trials.subject == 4))
    assert "accuracy by subject" in names
    assert "subject s5: observed" in words


def test_the_right_accuracy_at_the_wrong_rts_fails(fit):
    trials = fit.trials
    cell = trials.subject * 2 + (trials.table["emphasis"] == "speed")
    rt = np.empty(len(trials))
    rt[np.lexsort([trials.correct, cell])] = trials.rt[np.lexsort([trials.rt, cell])]  # fast errors
    names, _ = failed(fit, rt=rt)
    assert "accuracy by RT" in names
    assert "accuracy by condition" not in names


def test_slower_rts_fail(fit):
    assert {"RT quantiles", "coverage"} <= failed(fit, rt=fit.trials.rt * 1.4)[0]


def test_the_right_trials_in_a_drifting_order_fail_on_independence_alone(fit):
    trials = fit.trials
    cell = trials.subject * 2 + (trials.table["emphasis"] == "speed")
    source = np.empty(len(trials), dtype=int)
    source[np.argsort(cell.to_numpy(), kind="stable")] = np.lexsort([trials.rt, cell])
    right = trials.correct_response
    response = np.where(trials.correct[source], right, 1 - right)
    assert failed(fit, trials.rt[source], response)[0] == {"independence of trials"}


@pytest.mark.parametrize("cell", ["accuracy", "speed"])
def test_a_missing_far_tail_fails_in_its_own_condition(known, cell):
    fit = known(n=800)
    start, _ = fit.replicates().ranks
    kept = fit.trials.take((start < 0.985) | (fit.trials.table["emphasis"] != cell))
    checks = fit.checks(trials=kept).set_index("check")
    assert checks.index[~checks["passed"]].tolist() == ["far tail"]
    assert checks.loc["far tail", "worst"].startswith(f"emphasis {cell}, RTs beyond")


def test_too_many_very_slow_rts_fail_on_the_far_tail_alone(fit):
    rt = np.where(np.arange(len(fit.trials)) % 50, fit.trials.rt, 60)
    assert failed(fit, rt)[0] == {"far tail"}


def test_too_many_omissions_fail(known):
    fit = known(deadline=1.0)
    gone = (fit.trials.subject == 0) & (fit.trials.trial % 2 == 0)
    rt, response = np.where(gone, np.nan, fit.trials.rt), np.where(gone, -1, fit.trials.response)
    assert "omissions by subject" in failed(fit, rt, response)[0]


def test_a_column_outside_the_model_is_checked_when_named(fit):
    response = flipped(fit, 0.3 * (fit.trials.table["stimulus"] == "left"))
    assert "stimulus left" in failed(fit, response=response, by="stimulus")[1]


def test_a_certain_but_tiny_gap_passes(known):
    fit = known(n=6000)
    table = fit.quantiles(
        trials=fit.trials.with_outcomes(fit.trials.rt * 1.02, fit.trials.response)
    )
    assert (table["observed"] > table["upper"]).mean() > 0.5
    assert failed(fit, rt=fit.trials.rt * 1.02)[0] == set()
