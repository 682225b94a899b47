"""The Markov chains themselves."""

import textwrap
from collections.abc import Iterable

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.checks import posterior
from rtstan.checks.groups import as_names
from rtstan.errors import InputError, suggest
from rtstan.fit import Fit
from rtstan.plots.axes import few_breaks
from rtstan.plots.figure import INK, noted, panels, styled
from rtstan.plots.panels import coloured

MOST_PANELS = 9


def trace(fit: Fit, names: str | Iterable[str] | None = None) -> p9.ggplot:
    """Each chain's draws of population-level quantities, by their `names` in `fit.summary()`.

    By default they are the nine with the largest R-hat. Ticks mark divergent transitions.
    """
    draws, diagnostics = fit.draws(), fit.tables["diagnostics"]
    variables = posterior.population_names(fit.posterior, diagnostics)
    known = [name for labels in variables.values() for name in labels]
    r_hat = diagnostics.loc[diagnostics["level"] == "population", "r_hat"].fillna(np.inf).to_numpy()
    for name in (name for name in as_names(names) if name not in known):
        raise InputError(f"There is no quantity {name!r}. {suggest(str(name), known)}")
    shown = [known.index(name) for name in as_names(names)]
    shown = shown or sorted(np.argsort(-r_hat, kind="stable")[:MOST_PANELS])

    values = posterior.population_values(draws, variables)[:, shown]
    titles = [
        f"{textwrap.fill(known[k], 40)}\nR-hat {posterior.rounded_up(r_hat[k])}" for k in shown
    ]
    chain, draw = np.divmod(np.arange(len(values)), fit.posterior.sizes["draw"])
    chains = [f"chain {k + 1}" for k in range(chain.max() + 1)]
    data = pd.DataFrame(
        {
            "panel": pd.Categorical.from_codes(np.arange(len(shown)).repeat(len(draw)), titles),
            "chain": pd.Categorical.from_codes(np.tile(chain, len(shown)), chains),
            "draw": np.tile(draw + 1, len(shown)),
            "value": values.T.ravel(),
        }
    )
    facets, height = panels("panel", len(shown), "free_y", most_columns=3)
    plot = (
        p9.ggplot(data, p9.aes("draw", "value"))
        + p9.geom_line(p9.aes(color="chain"), size=0.25, alpha=0.7)
        + facets
        + coloured(chains)
        + p9.scale_x_continuous(breaks=few_breaks)
        + p9.labs(x="Draw", y="")
    )
    notes = []
    if (diverged := np.tile(fit.sample_stats["diverging"].to_numpy().ravel(), len(shown))).any():
        plot += p9.geom_rug(p9.aes("draw"), data[diverged.astype(bool)], sides="b", color=INK)
        notes.append("Ticks mark divergent transitions.")
    if not as_names(names) and len(shown) < len(known):
        notes.append(f"Shown: the {len(shown)} of {len(known)} quantities with the largest R-hat.")
    plot = styled(fit, plot, height + 0.6) + p9.theme(strip_text=p9.element_text(size=7.5))
    return noted(plot, *notes)
