"""Fit each model to a little simulated data: python examples/each_model.py"""

import sys

import rtstan
from rtstan.resources import DATA  # the folder of bundled data, wherever rtstan is installed

CHOICES = {"subject": "subject", "response": "response"}


def race():
    """Rates by difficulty, and thresholds by the emphasis on speed or accuracy."""
    trials = rtstan.read_trials(DATA / "simulated_demo.csv", correct_response="stimulus", **CHOICES)
    return rtstan.Race(rate="match * difficulty", threshold="emphasis").fit(trials, seed=1)


def lognormal_race():
    """The same data, with log-normal finishing times."""
    trials = rtstan.read_trials(DATA / "simulated_demo.csv", correct_response="stimulus", **CHOICES)
    return rtstan.LogNormalRace(meanlog="match * difficulty + emphasis").fit(trials, seed=1)


def cyclic_race():
    """Stimuli that repeat every eight trials. Without contaminants there is only one stage."""
    table = rtstan.simulate_cyclic(subjects=3, trials=160, contaminants=False, seed=1)
    trials = rtstan.read_trials(table, correct_response="side", trial="trial", **CHOICES)
    model = rtstan.CyclicRace(factor="intensity", periods=[4, 8], knots=1, contaminants=None)
    return model.fit(trials, seed=1)


def decomposition():
    """RTs alone, split into decision and sensorimotor time. All times are in ms."""
    model = rtstan.Decomposition(sensorimotor="gaussian")
    table = model.simulate(
        n_trials=400,
        window=3000,
        seed=1,
        decision_mean=[200, 230, 260],
        decision_shape=800,
        sensorimotor_mean=240,
        sensorimotor_sd=30,
        outlier_share=0.02,
    )
    return model.fit(rtstan.read_trials(table, subject="subject", deadline=3000), seed=1)


if __name__ == "__main__":
    converged = []
    for example in race, lognormal_race, cyclic_race, decomposition:
        fit = example()
        print(f"== {example.__name__}, on simulated data\n{fit}\n", flush=True)
        converged.append(fit.converged)
    sys.exit(0 if all(converged) else "A fit has not converged.")
