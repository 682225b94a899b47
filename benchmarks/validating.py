"""What the validation scripts share: printing a figure beside its bounds, and running steps."""

import argparse
import sys
from collections.abc import Callable, Sequence

_passed: list[bool] = []


def check(label: str, value: float, low: float, high: float) -> None:
    _passed.append(bool(low <= value <= high))
    outcome = "ok    " if _passed[-1] else "FAILED"
    print(f"{outcome} {label}: {value:.4g}  [{low:.4g}, {high:.4g}]", flush=True)


def run_steps(steps: Sequence[Callable[[], None]]) -> None:
    """Run the steps that the command line names, or all, and exit with 1 if any check failed."""
    known = {step.__name__: step for step in steps}
    parser = argparse.ArgumentParser()
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(known))
    wanted = parser.parse_args().steps or list(known)
    for name in set(wanted) - set(known):
        parser.error(f"there is no step {name!r}: choose from {', '.join(known)}")
    for name in wanted:
        print(f"== {name}", flush=True)
        known[name]()
    sys.exit(not all(_passed))
