"""Sampling with quadrature over trials, and proving on each fit that it changed nothing."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.options import Options
from rtstan.engine.program import Variables
from rtstan.engine.sampling import Sample
from rtstan.fit import thin
from rtstan.structure import Draws

WIDTHS = (1.1, 0.9, 0.7, 0.5, 0.25)  # of the bins, coarsest first
TOLERANCE = 0.05  # for the sd, over draws, of the error in the total log likelihood
ROUGH_TOLERANCE = 0.03  # the same at the pilot's draws, which are few
CHECKED_DRAWS = 200


class Rows(Protocol):
    """A likelihood as a weighted sum over rows."""

    def __len__(self) -> int: ...

    def evaluate(self, draws: Draws) -> Variables:
        """The program's generated quantities, among them each draw's total `log_likelihood`."""


def sample_with_proof(
    rows: Callable[[float], Any],
    exact: Rows,
    rough: Draws,
    run: Callable[[Any], Sample],
    options: Options,
) -> tuple[Sample, Variables, list[dict[str, float]]]:
    """Sample with the fewest rows that match the exact likelihood at the posterior's own draws.

    `rows` makes the rows for a width of bin, and `run` samples with them. Rows that already fail at
    the pilot's `rough` draws are not tried. Returns the sample, the exact likelihood's generated
    quantities at its draws, and a record of each set of rows that was sampled with.
    """
    record = []
    truth: Floats | None = None
    for width in WIDTHS if options.quadrature else ():
        nodes = rows(width)
        if len(nodes) > 0.8 * len(exact):
            break
        truth = exact.evaluate(rough)["log_likelihood"] if truth is None else truth
        error = nodes.evaluate(rough)["log_likelihood"] - truth
        # A robust sd, because a Gaussian draw may fall where the likelihood is zero.
        if not 1.5 * np.median(np.abs(error - np.median(error))) < ROUGH_TOLERANCE:
            continue
        sample = run(nodes)
        draws = thin(sample.posterior, CHECKED_DRAWS)
        values = exact.evaluate(draws)
        error_sd = float(np.std(nodes.evaluate(draws)["log_likelihood"] - values["log_likelihood"]))
        record.append({"width": width, "rows": len(nodes), "error_sd": error_sd})
        if error_sd <= TOLERANCE:
            return sample, values, record
        options.tell(
            f"the quadrature's error had an sd of {error_sd:.2g}: sampling with finer rows"
        )
    sample = run(exact)
    record.append({"width": 0, "rows": len(exact), "error_sd": 0})
    return sample, exact.evaluate(thin(sample.posterior, CHECKED_DRAWS)), record
