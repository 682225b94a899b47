"""One run of one NUTS chain, as a task that any worker can do."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from rtstan.arrays import Floats
from rtstan.engine.program import Variables, encode, open_program
from rtstan.engine.sources import read_sources

DEEPEST = 10  # Stan's own limit on the doublings of a trajectory
STATISTICS = {  # CmdStan's names, and ArviZ's
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


@dataclass(frozen=True)
class Chain:
    """A chain's variables, statistics and any gradients, each with a leading axis over draws."""

    variables: Variables
    statistics: Variables
    gradients: Variables = field(default_factory=dict)

    def then(self, later: "Chain") -> "Chain":
        return Chain(
            {
                name: np.concatenate([x, later.variables[name]])
                for name, x in self.variables.items()
            },
            {name: np.r_[x, later.statistics[name]] for name, x in self.statistics.items()},
        )


@dataclass(frozen=True, kw_only=True)
class ChainTask:
    """Warm-up tunes the step size only: the metric, `variance`, is given."""

    program: str
    data: bytes = field(repr=False)
    start: Variables = field(repr=False)
    variance: Floats = field(repr=False)
    seed: int
    number: int
    step_size: float
    acceptance: float
    warmup: int
    draws: int
    depth: int = DEEPEST
    gradients: bool = False
    progress: bool = field(default=False, repr=False)

    def identity(self) -> bytes:
        settings = f"{read_sources(self.program).label} {self!r}".encode()
        return settings + self.data + encode(self.start) + self.variance.tobytes()

    def run(self, tag: str) -> Chain:
        adaptation = {
            "adapt_delta": self.acceptance,
            "adapt_init_phase": 0,
            "adapt_metric_window": 0,
            "adapt_step_size": self.warmup,
        }
        with open_program(self.program, self.data, tag) as program:
            result = program.sample(
                seed=self.seed,
                chain_ids=self.number,
                inits={name: values for name, values in self.start.items() if values.size},
                metric="diag_e",
                inv_metric=self.variance,
                step_size=self.step_size,
                max_treedepth=self.depth,
                iter_warmup=self.warmup,
                iter_sampling=self.draws,
                show_progress=self.progress,
                refresh=10 if self.progress else None,
                **(adaptation if self.warmup else {"adapt_engaged": False}),
            )
            variables, statistics = result.stan_variables(), result.method_variables()
            points = {name: variables[name] for name, start in self.start.items() if start.size}
            return Chain(
                variables,
                {ours: statistics[theirs][:, 0] for theirs, ours in STATISTICS.items()},
                program.gradients(points)[1] if self.gradients else {},
            )

    def after(self, chain: Chain, **changes: object) -> "ChainTask":
        """The task that goes on from the end of `chain`, with its step size."""
        start = {
            name: chain.variables[name][-1] if values.size else values
            for name, values in self.start.items()
        }
        step_size = float(chain.statistics["step_size"][-1])
        return dataclasses.replace(self, start=start, step_size=step_size, **changes)  # type: ignore[arg-type]
