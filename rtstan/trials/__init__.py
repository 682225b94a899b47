"""Reading files of trials and checking their rows."""

from rtstan.trials.trials import Trials

__all__ = ["Trials"]
