"""The trials' truncation in words: for the reader's account, a model's description and methods."""

import numpy as np

from rtstan.trials.request import OBSERVED, OPEN, Bound, times_of
from rtstan.trials.trials import Trials
from rtstan.trials.wording import count


def bounds_in_words(trials: Trials) -> str:
    """Where there are no RTs, as in "below 200 ms or above each subject's slowest RT"."""

    def named(bound: Bound, extreme: str) -> str:
        if bound == OBSERVED:
            return f"each subject's {extreme} RT"
        if isinstance(bound, str):
            return f"each trial's bound in {bound!r}"
        return f"{bound * trials.per_second:g} {trials.unit}"

    sides = zip(trials.truncated or OPEN, ("below", "above"), ("fastest", "slowest"), strict=True)
    return " or ".join(f"{way} {named(x, extreme)}" for x, way, extreme in sides if x not in OPEN)


def truncation_lines(trials: Trials) -> list[str]:
    """A line on the bounds, if there are any."""
    if not trials.truncated:
        return []
    if trials.conditioned is not None:
        given = count(int(trials.conditioned.sum()), "trial")
        how = " (detected)" * trials.trimming_was_detected
        return [f"Truncated{how}: {bounds_in_words(trials)}; conditional on {given}"]
    lower, upper = (time * trials.per_second for time in times_of(trials.truncated))
    if upper == np.inf:
        return [f"Truncated: {lower:g} {trials.unit} and above"]
    return [f"Truncated: {lower:g} to {upper:g} {trials.unit}"]


def truncation_in_likelihood(trials: Trials) -> list[str]:
    """A sentence on how a likelihood allows for the bounds, if there are any."""
    if not trials.truncated:
        return []
    text = "The likelihood was renormalised for the removed RTs"
    if n_given := int((~trials.is_modelled & (trials.response >= 0)).sum()):
        text += f", and was conditional on the {count(n_given, 'trial')} at the bounds"
    return [f"{text}."]
