"""Save a small fit of each model to simulated data, in the current format, beside the older ones.

The chains are far too short to converge: these fits only show that later versions open them.
"""

from pathlib import Path

import rtstan
from rtstan.resources import DATA
from rtstan.storage import FORMAT

CHOICES = {"subject": "subject", "response": "response"}


def cases():
    race = rtstan.read_trials(
        DATA / "simulated_demo.csv", correct_response="stimulus", deadline=60, **CHOICES
    )
    formulas = {"rate": "match * difficulty", "threshold": "emphasis + bs(trial, df=4)"}
    yield "race", rtstan.Race(**formulas), race.take((race.subject < 3) & (race.trial <= 120))

    table = rtstan.simulate_cyclic(subjects=2, trials=128, seed=1)
    cyclic = rtstan.read_trials(table, correct_response="side", **CHOICES)
    yield "cyclic", rtstan.CyclicRace(factor="intensity", periods=[8], knots=1), cyclic

    truth = {"decision_mean": [200, 260], "decision_shape": 800, "sensorimotor_mean": 240}
    table = rtstan.Decomposition().simulate(
        150, 3000, seed=1, sensorimotor_sd=30, outlier_share=0.02, **truth
    )
    times = rtstan.read_trials(table, subject="subject", deadline=3000)
    for method in ("exact", "variational"):
        yield f"decomposition-{method}", rtstan.Decomposition(method=method), times


if __name__ == "__main__":
    for name, model, trials in cases():
        path = Path(__file__).with_name(f"{name}-format{FORMAT}.nc")
        if not path.exists():
            fit = model.fit(trials, seed=1, chains=2, draws=20)
            fit.save(path)
            fit.estimates()[["parameter", "mean"]].to_csv(path.with_suffix(".csv"), index=False)
