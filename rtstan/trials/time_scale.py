"""A task's time scale: how many times slower it is than one that takes about half a second.

Default priors and contaminants are written for a time scale of 1, and move with it. It comes in
steps of a doubling, so a prior learns next to nothing from the data that it is then used on.
"""

import math
from numbers import Real

import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.errors import InputError
from rtstan.trials.wording import option

ORDINARY_RT = 0.8  # seconds: a typical RT within a factor of two of this has a time scale of 1
MOST_MISMATCH = 16  # how many times larger or smaller than the rule's a given time scale may be
RULE = (
    f"By default it is 1 where the median subject's upper quartile of RT is {ORDINARY_RT / 2:g} to "
    f"{ORDINARY_RT * 2:g} s, and otherwise that time over {ORDINARY_RT:g} s, to the nearest "
    "power of 2."
)


def find_time_scale(rt: Floats, subject: Ints, given: object = None) -> float:
    """The time scale of these RTs, in seconds, by `RULE`; or the `given` one, if it is plausible.

    The upper quartile stays among real decisions unless three trials in four are fast guesses.
    """
    typical = pd.Series(rt).groupby(subject).quantile(0.75).median()
    doublings = math.log2(typical / ORDINARY_RT) if 0 < typical < math.inf else 0
    found = 2.0 ** round(doublings) if abs(doublings) > 1 else 1.0
    if given is None:
        return found
    if isinstance(given, Real) and not isinstance(given, bool):
        scale = float(given)
        if scale == 1 or found / MOST_MISMATCH <= scale <= found * MOST_MISMATCH:
            return scale
    raise InputError(
        f"{option('time_scale')} is how many times slower the task is than one that takes about "
        f"half a second, whatever the unit of the RTs. These suggest {found:g}, not {given!r}."
    )
