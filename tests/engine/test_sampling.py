"""The convergence rule, and what the sampler does about it, with made-up chains."""

import numpy as np
import pytest
import xarray as xr
from scipy import signal

from rtstan import InputError
from rtstan.engine.chains import Chain
from rtstan.engine.convergence import Verdict, diagnose
from rtstan.engine.options import Options
from rtstan.engine.sampling import Target, sample


class MadeUpChains:
    """Stands in for the workers: AR(1) draws, of which one diverges below a target acceptance."""

    def __init__(self, correlation=0.0, safe_acceptance=0.0, apart=0.0, diverging=99, path=(1, 1)):
        self.correlation, self.safe_acceptance, self.apart = correlation, safe_acceptance, apart
        self.diverging, self.path = diverging, path
        self.depths = []

    def run(self, tasks):
        self.depths.append(tasks[0].depth)
        return [self.chain(task) for task in tasks]

    def chain(self, task):
        noise = np.random.default_rng([task.seed, task.number]).standard_normal(task.draws)
        x = signal.lfilter([1], [1, -self.correlation], noise) + self.apart * task.number
        is_unsafe = task.acceptance < self.safe_acceptance
        diverging = (np.arange(task.draws) == self.diverging) & is_unsafe
        step_size, n_steps = np.outer(self.path, np.ones(task.draws))
        statistics = {"diverging": diverging, "step_size": step_size, "n_steps": n_steps}
        return Chain({"x": x[:, None]}, statistics, {"x": -x[:, None]})


def sampled(workers):
    def name_draws(variables):
        return xr.Dataset({"x": (("chain", "draw"), variables["x"][..., 0])})

    target = Target("race", {}, {"x": np.zeros(1)}, {"x": np.ones(1)}, name_draws)
    result = sample(target, Options(progress=False), workers, np.random.default_rng(0))
    return result, [attempt["action"] for attempt in result.attempts]


def test_good_chains_are_left_alone():
    result, actions = sampled(MadeUpChains())
    assert result.verdict.converged
    assert actions == ["start"]
    assert dict(result.posterior.sizes) == {"chain": 4, "draw": Options().draws}


def test_slow_chains_are_extended_until_they_pass():
    result, actions = sampled(MadeUpChains(correlation=0.8))
    assert result.verdict.converged
    assert set(actions[1:]) == {"extend"}
    assert result.attempts[0]["min_ess_bulk"] < 400 <= result.verdict.min_ess_bulk


def test_chains_that_disagree_stop_at_the_cap_and_say_so():
    result, _ = sampled(MadeUpChains(apart=1))
    assert result.posterior.sizes["draw"] == 8 * Options().draws
    assert "population-level R-hat" in result.verdict.problems()[0]


@pytest.mark.parametrize(("safe", "restarts", "converged"), [(0.94, 1, True), (1, 2, False)])
def test_divergences_restart_the_chains_at_most_twice(safe, restarts, converged):
    result, actions = sampled(MadeUpChains(safe_acceptance=safe))
    assert actions == ["start"] + ["restart"] * restarts
    assert result.verdict.converged == converged
    assert result.attempts[0]["divergences"] == 4


def test_a_divergence_in_warm_up_spares_the_attempt_that_would_diverge():
    result, actions = sampled(MadeUpChains(safe_acceptance=0.94, diverging=0))
    assert (actions, result.verdict.converged) == (["start"], True)


@pytest.mark.parametrize(("path", "depth"), [((0.19, 31), 4), ((0.15, 31), 10), ((0.19, 63), 10)])
def test_trajectories_are_cut_only_where_15_steps_all_but_suffice(path, depth):
    sampled(workers := MadeUpChains(path=path))
    assert workers.depths == [10, depth]


def test_trajectories_are_not_cut_after_a_restart_or_while_mixing_stays_slow():
    sampled(restarted := MadeUpChains(path=(0.19, 31), safe_acceptance=0.94))
    assert restarted.depths == [10, 4, 10]
    sampled(extended := MadeUpChains(path=(0.19, 31), apart=1))
    assert extended.depths[:5] == [10, 4, 4, 10, 10]


@pytest.mark.parametrize(
    ("worst", "converged"),
    [
        ((0, 1.01, 400, 1.05, 100), True),
        ((1, 1.0, 999, 1.0, 999), False),
        ((0, 1.0101, 999, 1.0, 999), False),
        ((0, 1.0, 399.9, 1.0, 999), False),
        ((0, 1.0, 999, 1.0501, 999), False),
        ((0, 1.0, 999, 1.0, 99.9), False),
    ],
)
def test_the_rule(worst, converged):
    assert Verdict(*worst).converged == converged


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_quantity_that_never_moved_fails():
    moving = np.random.default_rng(0).standard_normal((4, 500))
    posterior = xr.Dataset(
        {
            "x": (("chain", "draw"), moving),
            "y": (("chain", "draw", "subject"), np.ones((4, 500, 1))),
        }
    )
    assert "subject-level R-hat" in Verdict.of(diagnose(posterior), 0).problems()[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [({"sead": 1}, "Did you mean 'seed'"), ({"chains": 1}, "2 or more"), ({"seed": 1.5}, "whole")],
)
def test_bad_options(given, message):
    with pytest.raises(InputError, match=message):
        Options.of(**given)
