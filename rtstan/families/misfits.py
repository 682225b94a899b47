"""The kinds of misfit that a failed check can show, and that a parameter can mend."""

FAST_ERRORS = "fast errors"
SLOW_ERRORS = "slow errors"
LEADING_EDGE = "the leading edge"
TAIL = "the tail"
