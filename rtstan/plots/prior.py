"""What a model predicts before it has seen any RTs."""

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.checks.groups import Groups
from rtstan.checks.replicates import Array, Batch, Replicates, affordable_draws, row_quantiles
from rtstan.errors import whole_number
from rtstan.fit import Specification
from rtstan.plots.axes import log_axis, percent
from rtstan.plots.figure import BLUE, INK, theme
from rtstan.trials import Trials

PROBABILITIES = np.linspace(0.02, 0.98, 25)


def prior_predictive(
    model: Specification, trials: Trials, draws: int = 100, seed: int = 0
) -> p9.ggplot:
    """The RT distributions of data sets simulated from the priors, and the observed one in black.

    Where some response is right, a second panel has the errors, and each curve rises to its
    outcome's share: so the plot shows the accuracies that the priors allow too.
    """
    trials = trials.without_varying_bounds()
    structure = model.bind(trials)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    n = affordable_draws(len(trials), whole_number("draws", draws, 1))
    simulated = structure.simulate(structure.prior_draws(n, rng), trials, rng)
    replicates = Replicates(trials, simulated, structure.models_response)
    outcomes = replicates.outcomes

    def curves(batch: Batch) -> Array:
        rts = batch.rts_by_outcome(len(outcomes))
        times = [row_quantiles(rt, PROBABILITIES) * trials.per_second for rt in rts]
        return np.hstack(times + [np.outer(np.isfinite(rt).mean(1), PROBABILITIES) for rt in rts])

    def table(values: Array) -> pd.DataFrame:
        rt, share = np.hsplit(values, 2)
        outcome = np.tile(np.repeat(outcomes, len(PROBABILITIES)), len(rt))
        columns = {
            "rt": rt.ravel(),
            "share": share.ravel(),
            "outcome": pd.Categorical(outcome, outcomes),
        }
        return pd.DataFrame({"draw": np.arange(len(rt)).repeat(rt.shape[1]), **columns}).query(
            "rt > 0"
        )

    compared = replicates.compare(Groups.of(trials, ()).members(), curves)
    return (
        p9.ggplot(table(compared.replicated[:, 0]), p9.aes("rt", "share", group="draw"))
        + p9.geom_line(color=BLUE, alpha=0.25, size=0.4)
        + p9.geom_line(data=table(compared.observed), color=INK, size=1)
        + p9.facet_wrap("outcome", ncol=min(len(outcomes), 4))
        + p9.scale_x_log10(**log_axis())
        + p9.scale_y_continuous(limits=(0, 1), labels=percent)
        + p9.labs(x=f"RT ({trials.unit})", y="Share of trials")
        + theme()
    )
