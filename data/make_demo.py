"""Simulate the demo's data, and write the values that made them: python data/make_demo.py"""

from pathlib import Path

import numpy as np
import pandas as pd

import rtstan
from rtstan.cli.demo import COLUMNS, FORMULAS

SEED = 2019
N_SUBJECTS, N_BLOCKS, BLOCK = 12, 8, 40

# Each coefficient is pinned to its value by a prior with no spread to speak of.
COEFFICIENTS = {
    "rate: Intercept": np.log(2.0),
    "rate: match": 1.1,
    "rate: difficulty": 0.0,
    "rate: match:difficulty": -0.3,
    "threshold: Intercept": np.log(1.1),
    "threshold: emphasis": -0.15,
    "nondecision: Intercept": np.log(0.25),
    "slow_accuracy (logit)": 1.0,
}
PRIORS = {name: rtstan.Normal(value, 1e-9) for name, value in COEFFICIENTS.items()} | {
    "sd(subject)*": rtstan.HalfNormal(0.12),
    "shares": rtstan.Dirichlet(97, 1.5, 1.5),
}


def design(rng: np.random.Generator) -> pd.DataFrame:
    """Blocks alternate in emphasis; difficulty and stimulus are balanced within each."""
    cell = np.concatenate([rng.permutation(BLOCK) % 4 for _ in range(N_SUBJECTS * N_BLOCKS)])
    subject, trial = np.divmod(np.arange(len(cell)), N_BLOCKS * BLOCK)
    stimulus = np.array(["left", "right"])[cell % 2]
    return pd.DataFrame(
        {
            "subject": [f"s{j + 1:02}" for j in subject],
            "trial": trial + 1,
            "emphasis": np.array(["accuracy", "speed"])[(trial // BLOCK + subject) % 2],
            "difficulty": np.array(["easy", "hard"])[cell // 2],
            "stimulus": stimulus,
            "response": stimulus,  # this and the RT only stand in until they are simulated
            "rt": rng.uniform(0.3, 0.9, len(cell)),
        }
    )


def main(folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    trials = rtstan.read_trials(design(rng), **COLUMNS, truncated=False)
    structure = rtstan.Race(**FORMULAS, priors=PRIORS).bind(trials)
    truth = structure.prior_draws(1, rng)
    simulated = structure.simulate(truth, trials, rng)
    table = trials.with_outcomes(simulated.rt[0], simulated.response[0]).table
    table.to_csv(folder / "simulated_demo.csv", index=False, float_format="%.3f")
    natural = structure.natural(truth)
    values = natural.rows.assign(value=natural.values[0])
    values.to_csv(folder / "simulated_demo_truth.csv", index=False, float_format="%.4g")


if __name__ == "__main__":
    main(Path(__file__).parent)
