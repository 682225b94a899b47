"""Reading files of trials and checking their rows."""

from rtstan.lazy import submodules
from rtstan.trials.reader import read_trials
from rtstan.trials.trials import Trials

__all__ = ["Trials", "read_trials"]
__getattr__ = submodules(__name__)
