"""A fit's posterior, unnormalised, in the coordinates that were sampled."""

import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from rtstan.arrays import Floats
from rtstan.engine.pools import cores
from rtstan.engine.program import Program, Variables, encode, open_program
from rtstan.engine.workers import Workers

CHUNK = 500_000  # coordinates x points at a time
REJECTED = "Error during log_prob calculation"  # what CmdStan says of a point that it rejects


class WhitenedPosterior:
    """The likelihood times the prior, each with all its constants, as a density in the Stan
    program's own parameters. Its integral is the marginal likelihood, per second of each RT.

    A point is a column of coordinates. `draws` has the fit's, chain after chain.
    """

    def __init__(
        self,
        structure: Any,
        likelihood: Any,
        unconstrained: xr.Dataset,
        whitening: xr.Dataset,
        workers: Workers,
    ) -> None:
        change_of_variables = {str(name): x.to_numpy() for name, x in whitening.items()}
        self._constant = structure.log_constant(change_of_variables)
        self._evaluate = partial(
            _evaluate,
            likelihood.program,
            encode(likelihood.data | {"sampling": 1} | change_of_variables),
        )
        self._workers = workers
        self._shapes = {str(name): x.shape[2:] for name, x in unconstrained.items()}
        self._order = _order(self._shapes)
        self.draws = self._as_columns(
            {str(name): x.to_numpy().reshape(-1, *x.shape[2:]) for name, x in unconstrained.items()}
        )

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The log density at each point, and its gradient."""
        n_chunks = min(max(cores(), math.ceil(points.size / CHUNK)), points.shape[1])
        chunks = [self._as_variables(part) for part in np.array_split(points, n_chunks, axis=1)]
        values, gradients = _joined(self._workers.map(self._evaluate, chunks))
        values = np.where(np.isnan(values), -np.inf, values)
        return values + self._constant, self._as_columns(gradients)

    def _as_columns(self, variables: Variables) -> Floats:
        return np.vstack([x.reshape(len(x), -1).T for x in variables.values()])[self._order]

    def _as_variables(self, points: Floats) -> Variables:
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        blocks = np.vsplit(points[np.argsort(self._order)], ends[:-1])
        return {
            name: block.T.reshape(-1, *shape)
            for (name, shape), block in zip(self._shapes.items(), blocks, strict=True)
        }


def _order(shapes: dict[str, tuple[int, ...]]) -> np.ndarray:
    """The coordinates as a proposal wants them. A matrix has a row for each subject, and is taken
    backwards, since a whitened effect moves those before it in its row."""
    order, first = [], 0
    for shape in shapes.values():
        order.append(first + np.arange(math.prod(shape))[:: -1 if len(shape) > 1 else 1])
        first += math.prod(shape)
    return np.concatenate(order)


def _evaluate(name: str, data: bytes, points: Variables) -> tuple[Floats, Variables]:
    with open_program(name, data) as program:
        return _gradients(program, points)


def _gradients(program: Program, points: Variables) -> tuple[Floats, Variables]:
    """A point that Stan rejects has no density, as in sampling. It stops a run, which is halved."""
    try:
        return program.gradients(points)
    except RuntimeError as error:
        if REJECTED not in str(error):
            raise
    n = len(next(iter(points.values())))
    if n == 1:
        return np.full(1, -np.inf), {name: np.nan * x for name, x in points.items()}
    halves = ({name: x[part] for name, x in points.items()} for part in np.s_[: n // 2, n // 2 :])
    return _joined([_gradients(program, half) for half in halves])


def _joined(parts: list[tuple[Floats, Variables]]) -> tuple[Floats, Variables]:
    values, gradients = zip(*parts, strict=True)
    joined = {name: np.concatenate([part[name] for part in gradients]) for name in gradients[0]}
    return np.concatenate(values), joined
