"""How the cost of a default fit grows, in G. The exit status is 1 if a figure is out of bounds.

python benchmarks/scaling.py [STEP ...]
"""

from datasets import SIMULATED, public, race, read
from measuring import Unit, measured
from validating import check, run_steps
from workloads import race_table

import rtstan
from rtstan import Trials
from rtstan.engine.compiler import setup
from rtstan.models.base import Model


def cost_of(label: str, model: Model, trials: Trials) -> tuple[float, int]:
    unit = Unit()
    with measured() as cost:
        fit = model.fit(trials, seed=1)
    g = cost.cpu / unit.since_last()
    steps = " + ".join(attempt["action"] for attempt in fit.run["attempts"])
    print(f"{label}: {g:,.0f} G, {cost.wall:.0f} s, {cost.memory / 1e6:,.0f} MB ({steps})")
    check("  converged", bool(fit.converged), 1, 1)
    return g, cost.memory


def factorial(subjects: int, trials: int) -> tuple[float, int]:
    data = rtstan.read_trials(race_table(subjects, trials), **SIMULATED)
    return cost_of(f"{subjects} x {trials:,}", rtstan.Race(threshold="emphasis"), data)


def growth() -> None:
    usual = factorial(20, 400)[0]
    check("ten times the trials, over the usual cost", factorial(20, 4000)[0] / usual, 0, 2)
    check("ten times the subjects, over the usual cost", factorial(200, 400)[0] / usual, 0, 20)


def million() -> None:
    g, memory = factorial(500, 2000)
    check("G", g, 0, 80_000)
    check("GB", memory / 1e9, 0, 4)


def spline() -> None:
    name = "schumacher2024_color.csv"
    check("G", cost_of(name, race(name), read(name))[0], 0, 15_000)


def cyclic() -> None:
    columns = SIMULATED | {"correct_response": "side", "trial": "trial"}
    trials = rtstan.read_trials(public("simulated/cyclic.csv"), **columns)
    check("G", cost_of("cyclic.csv", rtstan.CyclicRace(factor="intensity"), trials)[0], 0, 20_000)


if __name__ == "__main__":
    setup()
    run_steps([growth, million, spline, cyclic])
