"""Does emphasis change the threshold or the rate? python examples/compare_models.py

The data are simulated, with an effect on the threshold alone.
"""

import rtstan
from rtstan.resources import DATA  # the folder of bundled data, wherever rtstan is installed

MODELS = {
    "threshold": rtstan.Race(rate="match * difficulty", threshold="emphasis"),
    "rate": rtstan.Race(rate="match * (difficulty + emphasis)"),
}

if __name__ == "__main__":
    trials = rtstan.read_trials(
        DATA / "simulated_demo.csv",
        subject="subject",
        response="response",
        correct_response="stimulus",
    )
    fits = {name: model.fit(trials, seed=1) for name, model in MODELS.items()}
    for name, fit in fits.items():
        failed = fit.checks().query("not passed")["check"]
        print(f"{name}: {fit.verdict()} Failed checks: {', '.join(failed) or 'none'}.")

    print(rtstan.compare(fits)[["model", "elpd_diff", "margin", "verdict"]].round(1))
    effect = fits["threshold"].contrast("threshold", {"emphasis": ("accuracy", "speed")})
    print(effect[["contrast", "measure", "mean", "lower", "upper"]].round(2))
