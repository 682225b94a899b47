"""Simulated data in the design of Kunkel et al. (2019), with the values that made them."""

import numpy as np
import pandas as pd

from rtstan.errors import whole_number
from rtstan.models.cyclic.design import PROCESSES, CyclicDesign
from rtstan.models.cyclic.model import CyclicRace
from rtstan.models.cyclic.parameters import log_rates, log_thresholds
from rtstan.structure import Draws
from rtstan.trials import read_trials

DISTANCES = np.array([80, 30, 10, 3] * 2)  # pixels from the centre, over one cycle
INTENSITIES = np.repeat(["black", "gray"], 4)
SIDES = np.array(["left", "right"])


def simulate_cyclic(
    subjects: int = 21, trials: int = 512, contaminants: bool = True, seed: int | None = None
) -> pd.DataFrame:
    """A simulated experiment whose stimuli repeat every eight trials, with RTs in ms.

    Each subject starts at a random `position` in the cycle. The stimulus's `side` is the right
    `response`. Columns that start with `true_` hold each trial's rates and thresholds.
    """
    n, length = whole_number("subjects", subjects, 1), whole_number("trials", trials, 1)
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    subject, trial = np.divmod(np.arange(n * length), length)
    start = rng.integers(len(DISTANCES), size=n)
    place = (trial + start[subject]) % len(DISTANCES)
    side = rng.choice(SIDES, len(trial))
    table = pd.DataFrame(
        {
            "subject": subject + 1,
            "trial": trial + 1,
            "position": place + 1,
            "intensity": INTENSITIES[place],
            "distance": DISTANCES[place],
            "side": side,
            "response": side,  # this and the RT only stand in until they are simulated
            "rt": rng.uniform(300, 900, len(trial)),
        }
    )
    blank = read_trials(
        table,
        subject="subject",
        rt="rt",
        response="response",
        correct_response="side",
        truncated=False,
    )
    structure = CyclicRace("intensity").bind(blank)
    truth = _truth(structure.design, start, contaminants, rng)
    simulated = structure.simulate(truth, blank, rng)
    table["response"] = np.array(blank.accumulators)[simulated.response[0]]
    table["rt"] = (1000 * simulated.rt[0].astype(float)).round(1)

    design, level = structure.design, structure.design.level(blank).reshape(n, length)
    numbers = blank.trial[:length]
    logs = {
        "nu": [log_rates(design, truth, j, numbers, level[j]) for j in range(n)],
        "alpha": [log_thresholds(design, truth, j, numbers) for j in range(n)],
    }
    for name, by_subject in logs.items():
        for process, values in zip(PROCESSES, np.exp(np.dstack(by_subject)), strict=True):
            table[f"true_{name}_{process}"] = values[0]
    return table


def _truth(
    design: CyclicDesign, start: np.ndarray, contaminants: bool, rng: np.random.Generator
) -> Draws:
    """One draw of values that give RTs near 450 ms, and faster ones for black, distant squares."""
    n = len(start)
    steadiness, speed = rng.normal(0, 0.25, n), rng.normal(0, 0.1, n)
    rate = np.log([19, 9]) + (steadiness + speed)[:, None] + rng.normal(0, 0.05, (n, 2))
    effect = rng.normal([0.15, 0], [0.06, 0.02], (n, 2))

    numbers = np.arange(1, design.cycle + 1)
    nearness = np.log(DISTANCES / DISTANCES.max())[(numbers - 1 + start[:, None]) % len(DISTANCES)]
    footprint = rng.normal(0.04, 0.015, (n, 1)) * (nearness - nearness.mean())
    waves = design.rate_rows(numbers.astype(float), 0 * numbers)[0, :, design.harmonic]
    harmonic = np.linalg.lstsq(waves, footprint.T)[0].T

    drift = rng.normal(0, 0.08, (n, 1, design.n_splines))
    phi = np.log(8500) + steadiness[:, None, None] + drift
    truth = {
        "baseline": np.stack([rate + effect / 2, rate - effect / 2], axis=1),
        "harmonic": harmonic + rng.normal(0, 0.01, harmonic.shape),
        "phi": phi + rng.normal(0, 0.03, (n, 2, design.n_splines)),
        "share": rng.dirichlet([450, 22.5, 30], n)[:, 1:] * contaminants,
        "lapse": rng.lognormal(np.log([6.6, 0.5]), [0.03, 0.15], (n, 2)),
    }
    return {name: values[None] for name, values in truth.items()}
