"""The settings that every model's `fit` takes."""

import secrets
import sys
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields
from typing import Any

from rtstan.engine.cache import announce
from rtstan.errors import InputError, suggest, whole_number


def _if_someone_is_watching() -> bool | None:
    return sys.stderr.isatty() or "ipykernel" in sys.modules or None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to sample.

    Attributes
    ----------
    seed
        The same seed, data and settings give the same draws. By default, a new one.
    chains, draws, warmup
        The number of chains, and each one's first number of draws and of warm-up iterations.
    quadrature
        Whether to sum over trials by quadrature, where that is shorter and proves accurate.
    executor
        Where to run the chains. By default, on this machine's cores.
    progress
        Whether to show progress bars: by default, in a terminal or a notebook. Elsewhere it is
        None, which logs a line at each restart and once a minute. False is silent.
    """

    seed: int = field(default_factory=lambda: secrets.randbelow(2**31))
    chains: int = 4
    draws: int = 500
    warmup: int = 120
    quadrature: bool = True
    executor: Executor | None = None
    progress: bool | None = field(default_factory=_if_someone_is_watching)

    def __post_init__(self) -> None:
        for name, least in {"seed": 0, "chains": 2, "draws": 20, "warmup": 60}.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """The options with these values, where None stands for the default."""
        known = [each.name for each in fields(cls)]
        for name in given.keys() - set(known):
            raise InputError(f"There is no option {name!r}. {suggest(name, known)}")
        return cls(**{name: value for name, value in given.items() if value is not None})

    def tell(self, message: str) -> None:
        """Say what is being done, to someone who is watching."""
        if self.progress:
            announce(message)

    def log(self, message: str) -> None:
        """Say why a fit will take longer, even to a log file."""
        if self.progress is not False:
            announce(message)
