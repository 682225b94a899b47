"""Running chains until they have converged, or until the stated caps are reached."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rtstan.arrays import Floats
from rtstan.engine.chains import DEEPEST, Chain, ChainTask
from rtstan.engine.convergence import Verdict, diagnose
from rtstan.engine.options import Options
from rtstan.engine.program import Data, Variables, encode
from rtstan.engine.workers import Workers

ACCEPTANCE = [0.8, 0.95, 0.998]  # the usual target, and those that divergences call for
FARTHEST_Z = 3  # a whitened effect with a larger root mean square calls for a refit
MANY_DIVERGENCES = 0.012  # and so does this share of divergences in warm-up
LONG_STEP = 0.23
EXPLORING_DEPTH = 6
MOST_DRAWS = 8  # chains are extended to at most this many times the draws asked for


@dataclass(frozen=True)
class Target:
    """A posterior to sample.

    Attributes
    ----------
    centre, spread
        A rough mean and sd of each parameter, in the program's order. All are unconstrained.
        A vector belongs to the population, unless its name ends in `z`, as whitened effects' do.
    name_draws
        Turns the program's variables, with chain and draw axes in front, into the posterior.
    refit
        Makes the same posterior, better whitened, from rough draws of the program's variables.
        It is called, up to `most_refits` times, if the whitened parameters `z` or `beta_raw` are
        far from standard normal in warm-up, or if it often diverges.
    acceptance
        The least target acceptance rate, for a posterior that often diverges at the usual one.
    whitening
        The further data that set the change of variables from the parameters to the model's own.
    """

    program: str
    data: Data
    centre: Variables
    spread: Variables
    name_draws: Callable[[Variables], xr.Dataset]
    refit: Callable[[Variables], "Target"] | None = None
    most_refits: int = 1
    acceptance: float = ACCEPTANCE[0]
    whitening: Data = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """The draws of the last attempt, their diagnostics, and a record of every attempt.

    `unconstrained` has the same draws of the program's own parameters, and `whitening` the data
    that turn those into the model's: together they give the sampled density at any point.
    """

    posterior: xr.Dataset
    unconstrained: xr.Dataset
    whitening: xr.Dataset
    statistics: xr.Dataset
    diagnostics: pd.DataFrame
    verdict: Verdict
    attempts: list[dict[str, Any]]


def sample(
    target: Target,
    options: Options,
    workers: Workers,
    rng: np.random.Generator,
    final_data: Callable[[xr.Dataset], Data] | None = None,
) -> Sample:
    """Sample; restart with a smaller step after divergences, and extend chains that mix slowly.

    If the target's data are only good enough for the first part of warm-up, `final_data` gives
    better ones from the draws of that part.
    """
    seeds = _seeds(rng)
    target, tasks, first = _warmed_up(target, options, workers, rng, seeds)
    if final_data:
        data = encode({**final_data(target.name_draws(_stacked(first))), **target.whitening})
        tasks = [dataclasses.replace(task, data=data) for task in tasks]
    chains = first
    attempts: list[dict[str, Any]] = []
    draws, action = options.draws, "start"
    level = int(any(chain.statistics["diverging"].any() for chain in first))  # of ACCEPTANCE
    while True:
        acceptance = max(target.acceptance, ACCEPTANCE[level])
        if action == "extend":
            more = min(draws // 2, MOST_DRAWS * options.draws - draws)
            tasks = _continued(
                tasks, chains, seed=next(seeds), warmup=0, draws=more, gradients=False
            )
            if len(attempts) > 1:  # slow mixing, and not just an unlucky R-hat
                tasks = [dataclasses.replace(task, depth=DEEPEST) for task in tasks]
            chains = [a.then(b) for a, b in zip(chains, workers.run(tasks), strict=True)]
            draws += more
        else:
            tasks = _continued(
                tasks,
                chains,
                seed=next(seeds),
                variance=_metric(target, chains, chains if chains[0].gradients else first),
                # If these chains diverge too, their gradients will show where the walls are.
                gradients=level == 1,
                acceptance=acceptance,
                warmup=options.warmup // (3 if action == "start" else 2),
                draws=draws,
                depth=_depth(first) if acceptance == ACCEPTANCE[0] else DEEPEST,
                progress=bool(options.progress),
            )
            if level == len(ACCEPTANCE) - 1:  # a short warm-up ends near where its step starts
                tasks = [dataclasses.replace(t, step_size=t.step_size / 8) for t in tasks]
            chains = workers.run(tasks)
        result = _judged(target, chains, attempts, action, acceptance)
        if result.verdict.divergences and level < len(ACCEPTANCE) - 1:
            action, level = "restart", level + 1
        elif not result.verdict.mixed and draws < MOST_DRAWS * options.draws:
            action = "extend"
        else:
            return result
        say = options.log if action == "restart" else options.tell
        say(f"{'; '.join(result.verdict.problems())}: the chains {action}")


def _warmed_up(
    target: Target,
    options: Options,
    workers: Workers,
    rng: np.random.Generator,
    seeds: Iterator[int],
) -> tuple[Target, list[ChainTask], list[Chain]]:
    """The first short chains, run again after a refit if they show that the whitening is poor."""
    for refits_left in reversed(range(target.most_refits + 1)):
        tasks = _first_tasks(target, options, rng, next(seeds))
        first = workers.run(tasks)
        rough = functools.reduce(Chain.then, first)
        if not (refits_left and target.refit and _is_poorly_whitened(rough)):
            break
        target = target.refit(rough.variables)
    return target, tasks, first


def _is_poorly_whitened(rough: Chain) -> bool:
    """Effects that are merely far from zero do no harm as long as the step is long."""
    if "z" not in rough.variables:
        return False
    z, step = rough.variables["z"], rough.statistics["step_size"].mean()
    population = np.mean(rough.variables.get("beta_raw", 0 * z) ** 2, axis=0).max()
    is_far = np.mean(z**2, axis=0).max() > FARTHEST_Z**2
    is_wide = z.std(axis=0).max() > FARTHEST_Z or population > FARTHEST_Z**2
    diverges = rough.statistics["diverging"].mean() > MANY_DIVERGENCES
    return bool(is_wide or diverges or (is_far and step < LONG_STEP))


def explore(
    target: Target, options: Options, workers: Workers, rng: np.random.Generator
) -> Variables:
    """The draws of the first short chains alone, joined: rough ones, to improve a pilot with."""
    tasks = _first_tasks(target, options, rng, next(_seeds(rng)))
    chains = workers.run([dataclasses.replace(task, depth=EXPLORING_DEPTH) for task in tasks])
    return functools.reduce(Chain.then, chains).variables


def _seeds(rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield int(rng.integers(2**31))


def _first_tasks(
    target: Target, options: Options, rng: np.random.Generator, seed: int
) -> list[ChainTask]:
    """Short chains from scattered starts, whose draws and gradients refine the metric."""
    data = encode({**target.data, **target.whitening})
    return [
        ChainTask(
            program=target.program,
            data=data,
            start={
                name: centre + target.spread[name] * rng.uniform(-1, 1, centre.shape)
                for name, centre in target.centre.items()
            },
            variance=_flat(target.spread) ** 2,
            seed=seed,
            number=number + 1,
            step_size=0.2,
            acceptance=ACCEPTANCE[0],
            warmup=options.warmup // 4,
            draws=options.warmup - options.warmup // 4 - options.warmup // 3,
            gradients=True,
        )
        for number in range(options.chains)
    ]


def _continued(tasks: list[ChainTask], chains: list[Chain], **changes: Any) -> list[ChainTask]:
    return [task.after(chain, **changes) for task, chain in zip(tasks, chains, strict=True)]


def _flat(variables: Variables) -> Floats:
    """In the order of Stan's unconstrained vector."""
    return np.concatenate([values.ravel(order="F") for values in variables.values()])


def _metric(target: Target, chains: list[Chain], first: list[Chain]) -> Floats:
    """The geometric mean of each parameter's variance and the inverse of its gradient's.

    The two agree for a Gaussian. Beside a steep side the second is smaller, and heeding
    it allows a longer step in every other direction. It also slows that parameter, so it is heeded
    less for the population's, the fewer they are among all: they then cost the step little.
    """
    spreads = {name: spread for name, spread in target.spread.items() if spread.size}
    population = [name for name, x in spreads.items() if x.ndim == 1 and not name.endswith("z")]
    share = sum(spreads[name].size for name in population) / len(_flat(spreads))
    metric = {}
    for name, spread in spreads.items():
        variance = _pooled([chain.variables[name] for chain in chains], spread**2)
        stiffness = _pooled([chain.gradients[name] for chain in first], spread**-2.0)
        relief = np.clip(3 * share**0.5, 0.5, 1) if name in population else 1
        metric[name] = variance / (relief * np.fmin(variance * stiffness, 100) ** 0.5).clip(1)
    return _flat(metric)


def _depth(first: list[Chain]) -> int:
    """Four doublings, if their 15 steps all but cross a well-whitened posterior.

    NUTS turns after a length of pi in a standard normal. Just short of that it doubles once more,
    which costs twice as much and gives only a fifth more effective draws.
    """
    statistics = functools.reduce(Chain.then, first).statistics
    is_enough = 15 * statistics["step_size"].mean() > 2.5 and statistics["n_steps"].mean() <= 31
    return 4 if is_enough else DEEPEST


def _pooled(runs: list[Floats], guess: Floats) -> Floats:
    """The variance over all the runs, drawn a little toward the pilot's guess."""
    values = np.concatenate(runs)
    return (len(values) * values.var(axis=0) + 30 * guess) / (len(values) + 30)


def _stacked(chains: list[Chain]) -> Variables:
    names = chains[0].variables
    return {name: np.stack([chain.variables[name] for chain in chains]) for name in names}


def _judged(
    target: Target,
    chains: list[Chain],
    attempts: list[dict[str, Any]],
    action: str,
    acceptance: float,
) -> Sample:
    """Diagnose the chains, and add the attempt to the record."""
    variables = _stacked(chains)
    posterior = target.name_draws(variables)
    statistics = xr.Dataset(
        {
            name: (("chain", "draw"), np.stack([chain.statistics[name] for chain in chains]))
            for name in chains[0].statistics
        }
    )
    statistics["diverging"] = statistics["diverging"].astype(bool)
    index = {name: np.arange(size) for name, size in statistics.sizes.items()}
    diagnostics = diagnose(posterior)
    verdict = Verdict.of(diagnostics, int(statistics["diverging"].sum()))
    attempts.append(
        {
            "action": action,
            "draws": statistics.sizes["draw"],
            "target_acceptance": acceptance,
            "step_size": float(statistics["step_size"].mean()),
            "leapfrog_steps": float(statistics["n_steps"].mean()),
            **dataclasses.asdict(verdict),
        }
    )
    return Sample(
        posterior.assign_coords(index),
        _dataset({n: variables[n] for n in target.centre if n in variables}, "chain", "draw"),
        _dataset(target.whitening),
        statistics.assign_coords(index),
        diagnostics,
        verdict,
        attempts,
    )


def _dataset(arrays: Data, *leading: str) -> xr.Dataset:
    """The arrays that are not empty. Axes after the `leading` ones are named for their array."""
    return xr.Dataset(
        {
            name: ([*leading, *(f"{name}_{k}" for k in range(np.ndim(x) - len(leading)))], x)
            for name, x in arrays.items()
            if np.size(x)
        }
    )
