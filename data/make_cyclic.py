"""Simulate a small experiment in Kunkel et al.'s design: python data/make_cyclic.py"""

from pathlib import Path

import rtstan

if __name__ == "__main__":
    table = rtstan.simulate_cyclic(subjects=6, trials=320, seed=2019)
    table.to_csv(Path(__file__).parent / "simulated_cyclic.csv", index=False, float_format="%.5g")
