"""Breaks and labels for axes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

Limits = tuple[float, float]


def percent(breaks: Iterable[Any]) -> list[str]:
    return [f"{100 * value:.4g}%" for value in breaks]


def log_axis(breaks: Callable[[Limits], list[float]] | None = None) -> dict[str, Any]:
    """The arguments of a log scale that is labelled with plain, round numbers."""
    return {
        "breaks": breaks or log_breaks,
        "minor_breaks": [],
        "labels": lambda values: [f"{value:g}" for value in values],
    }


def few_breaks(limits: Limits, most_steps: int = 3) -> list[float]:
    """Round numbers for a linear scale in a small panel."""
    ticks = MaxNLocator(most_steps, steps=[1, 2, 5, 10]).tick_values(*limits)
    return [round(float(value), 12) for value in ticks if limits[0] <= value <= limits[1]]


def at_most_two(breaks: list[float]) -> list[float]:
    """Times are too long for a small panel to hold more labels side by side."""
    return breaks if len(breaks) < 3 else breaks[(len(breaks) - 3) // 2 :][:3:2]


def log_breaks(limits: Limits) -> list[float]:
    """Round numbers for a log scale, however wide or narrow it is."""
    low, high = limits
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for steps in [1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 4, 6, 8]:
        breaks = [value for value in np.outer(powers, steps).ravel() if low <= value <= high]
        if len(breaks) >= 3:
            break
    return breaks or [float(f"{np.sqrt(low * high):.2g}")]
