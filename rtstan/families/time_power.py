"""How a default moves with the task's time scale (rtstan/trials/time_scale.py)."""

import math

# A quantity goes as the time scale to this power, or to some power in this range.
TimePower = float | tuple[float, float]
# Encoding and movement may take as long as ever, or grow in step with the task.
UP_TO_PROPORTIONAL = (0.0, 1.0)


def log_at_time_scale(
    normal: tuple[float, float], power: TimePower, time_scale: float
) -> tuple[float, float]:
    """The mean and sd of a quantity's log, from those at a time scale of 1.

    A range of powers is taken as uniform, which adds its variance to the log's.
    """
    mean, sd = normal
    low, high = power if isinstance(power, tuple) else (power, power)
    shift = math.log(time_scale)
    return mean + shift * (low + high) / 2, math.hypot(sd, shift * (high - low) / math.sqrt(12))


def power_in_words(power: TimePower) -> str:
    return f"{power[0]:g} to {power[1]:g}" if isinstance(power, tuple) else f"{power:g}"
