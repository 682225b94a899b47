"""Fixed values that cannot be meant are refused before sampling."""

import pytest

from rtstan import Decomposition, InputError, LogNormalRace, Race


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LogNormalRace(meanlog=6.2), r"meanlog at 6\.2 \(log s\).*Check the unit"),
        (lambda: Race(threshold=1e300), "far from these RTs"),
        (lambda: Race(rate=3000), "far from these RTs"),
        (lambda: Race(rate="0"), "cannot be fixed at 0"),
        (lambda: Race(nondecision="2.5e-1"), r"--fix nondecision=2\.5e-1"),
        (
            lambda: Race(nondecision=0.2, priors={"nondecision: Intercept": "normal(0, 1)"}),
            "nondecision is fixed, so it has no prior",
        ),
        (lambda: Decomposition(sensorimotor_sd=20), "whole RT has an sd"),
        (lambda: Decomposition(decision_mean=0.45, sensorimotor_mean=0.45), "add up to 0.9 s"),
        (lambda: Decomposition(nondecision=0.2), "no parameter 'nondecision'.*use Race"),
    ],
)
def test_impossible_values_are_refused(make, message, small_trials):
    with pytest.raises(InputError, match=message):
        make().describe(small_trials)


@pytest.mark.parametrize("model", [Race(threshold=5), Race(rate=1), LogNormalRace(sdlog=0.1)])
def test_unlikely_values_are_the_users_to_try(model, small_trials):
    assert len(model.bind(small_trials).fixed) == 1
