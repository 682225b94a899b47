"""Plots of recovery and calibration studies."""

import textwrap
from collections.abc import Iterable

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.checks.groups import as_names
from rtstan.errors import InputError, suggest
from rtstan.plots.figure import BLUE, GREY, INK, ORANGE, RED, grid_shape, noted, theme
from rtstan.studies.calibration import Calibration
from rtstan.studies.pairing import LINK
from rtstan.studies.recovery import Recovery
from rtstan.studies.simulation import Simulation
from rtstan.studies.study import UNCONVERGED

MOST_PANELS = 16
MOST_POINTS = 2000  # in a panel
Names = str | Iterable[str] | None


def recovery(study: Recovery, quantities: Names = None, subjects: bool = False) -> p9.ggplot:
    """Estimates and their intervals against the truth, for the population or the `subjects`.

    Intervals that miss the truth are orange, and unconverged fits are crosses. Unless named, the
    quantities are those on the natural scale, at most 16 spread over them all.
    """
    table = study.estimates.dropna(subset="truth")
    table = table[table["subject"].notna() == subjects]
    if table.empty:
        raise InputError("The simulating and the fitted model have no parameter in common.")
    usual = table.loc[table["unit"] != LINK, "quantity"].unique()
    spread = np.unique(np.linspace(0, len(usual) - 1, MOST_PANELS).round().astype(int))
    names = _named(quantities, table) or list(usual[spread])
    data = table[table["quantity"].isin(names)]
    data = data.sample(frac=1, random_state=0).groupby("quantity").head(MOST_POINTS)
    units = data.groupby("quantity")["unit"].first()
    missed = (data["truth"] < data["lower"]) | (data["truth"] > data["upper"])
    unconverged = study.runs.loc[study.runs["status"] == UNCONVERGED, "replication"]
    data = data.assign(
        panel=_panel_titles(data, {name: f"\n{units[name]}" for name in names}),
        colour=np.where(missed, ORANGE, BLUE),
        mark=np.where(data["replication"].isin(unconverged), "x", "o"),
    )
    plot = p9.ggplot(data, p9.aes("truth", "mean", color="colour")) + p9.geom_abline(color=GREY)
    if data["lower"].notna().all():
        plot += p9.geom_linerange(p9.aes(ymin="lower", ymax="upper"), alpha=0.3, size=0.4)
    plot = (
        plot
        + p9.geom_point(p9.aes(shape="mark"), size=0.9)
        + p9.scale_color_identity()
        + p9.scale_shape_identity()
        + p9.labs(x="True value", y="Estimate")
    )
    notes = [
        f"Shown: {len(names)} of {len(usual)} quantities."
        * (not quantities and len(names) < len(usual)),
        f"A panel has at most {MOST_POINTS:,} points."
        * bool(len(data) < table["quantity"].isin(names).sum()),
    ]
    return noted(_in_panels(study, plot, len(names), "free"), *notes)


def calibration(study: Calibration, quantities: Names = None) -> p9.ggplot:
    """How far each quantity's ranks are from uniform. A line that leaves the light band is red.

    The light band is simultaneous over all quantities, and the dark one is for each alone. A hump
    means that estimates are too high, a dip too low, and a wave that intervals have the wrong
    width. Unless named, the quantities are the 16 with the smallest p-values.
    """
    summary = study.summary()
    worst = summary.nsmallest(MOST_PANELS, "p_value").sort_index()
    names = _named(quantities, summary) or list(worst["quantity"])
    data = study.ecdf().merge(summary[["quantity", "inside"]])
    data = data[data["quantity"].isin(names)]
    data = data.assign(
        panel=_panel_titles(data, dict.fromkeys(names, "")),
        colour=np.where(data["inside"], INK, RED),
    )
    plot = (
        p9.ggplot(data, p9.aes("rank", "difference"))
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper"), fill=BLUE, alpha=0.12)
        + p9.geom_ribbon(p9.aes(ymin="own_lower", ymax="own_upper"), fill=BLUE, alpha=0.15)
        + p9.geom_line(p9.aes(color="colour"))
        + p9.scale_color_identity()
        + p9.scale_x_continuous(breaks=[0, 0.5, 1], labels=["0", "0.5", "1"])
        + p9.labs(x="Fractional rank of the truth", y="Cumulative share, less uniform")
    )
    if quantities is None and len(names) < len(summary):
        plot += p9.labs(caption=f"The {len(names)} least uniform of {len(summary)} quantities.")
    return _in_panels(study, plot, len(names), "fixed")


def _named(quantities: Names, table: pd.DataFrame) -> list[str]:
    known = list(table["quantity"].unique())
    for name in as_names(quantities):
        if name not in known:
            raise InputError(f"There is no quantity {name!r}. {suggest(name, known)}")
    return as_names(quantities)


def _panel_titles(data: pd.DataFrame, suffixes: dict[str, str]) -> pd.Categorical:
    """Each row's quantity, wrapped and with its suffix, in the order of `suffixes`."""
    titles = {name: textwrap.fill(name, 30) + suffix for name, suffix in suffixes.items()}
    return pd.Categorical(data["quantity"].map(titles), list(dict.fromkeys(titles.values())))


def _in_panels(study: Simulation, plot: p9.ggplot, n: int, scales: str) -> p9.ggplot:
    """Headed by a warning if any replication failed or did not converge."""
    rows, columns = grid_shape(n)
    facets = p9.facet_wrap("panel", ncol=columns, scales=scales)  # type: ignore[arg-type]
    small = p9.element_text(size=7.5)
    plot = plot + facets + theme(0.8 + 1.9 * rows) + p9.theme(strip_text=small, axis_text=small)
    if shortfall := study.shortfall():
        plot += p9.labs(title=f"Of {len(study.runs):,} fits, {shortfall}")
        plot += p9.theme(plot_title=p9.element_text(color=RED, size=9))
    return plot
