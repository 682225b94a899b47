"""What all plots share: the theme, the warning on an unconverged fit, and panels for subjects."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import plotnine as p9
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.font_manager import get_font_names

from rtstan.errors import InputError, suggest
from rtstan.fit import Fit
from rtstan.trials.labels import label

WIDTH = 8.0  # inches
INK, BLUE, ORANGE, GREY, RED = "#222222", "#0072B2", "#D55E00", "#999999", "#B00020"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK, GREY)
WARNING = "NOT CONVERGED: do not report this figure"
MOST_SUBJECTS = 12  # a panel costs about 50 ms to draw
MOST_NAMED = 30  # labels along one axis

_MANY = colormaps["turbo"]
# For letters that matplotlib's own font lacks.
_SPARE_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


@dataclass(frozen=True)
class Figure:
    """A plot for the report, which is also saved as `figures/<name>.png`."""

    name: str
    title: str
    caption: str
    plot: p9.ggplot


@dataclass(frozen=True)
class Table:
    """A table for the report, which is also saved as `<name>.csv`."""

    name: str
    title: str
    caption: str
    frame: pd.DataFrame


class _Theme(p9.theme_bw):
    def __init__(self) -> None:
        super().__init__(base_size=10)
        self._rcParams["text.parse_math"] = False  # a label such as "$5 or $10" is not TeX
        self += p9.theme(
            text=p9.element_text(family=_fonts()),
            axis_text=p9.element_text(color="#444444"),
            axis_ticks_minor=p9.element_blank(),
            panel_grid_minor=p9.element_blank(),
            panel_border=p9.element_rect(color="#bbbbbb"),
            strip_background=p9.element_rect(fill="#f0f0f0", color="#bbbbbb"),
            legend_key=p9.element_blank(),
            legend_position="top",
            legend_box_spacing=0.005,
            panel_spacing_x=0.018,
            plot_title=p9.element_text(ha="left", size=11),
            plot_caption=p9.element_text(ha="left", size=8, color="#555555"),
        )


def theme(height: float = 3.2, width: float = WIDTH) -> p9.theme:
    """rtstan's look, at a size in inches."""
    return _Theme() + p9.theme(figure_size=(width, height))


def styled(fit: Fit, plot: p9.ggplot, height: float = 3.2, width: float = WIDTH) -> p9.ggplot:
    """The plot in rtstan's theme, headed by a warning if the fit has not converged."""
    return warned(fit, plot + theme(height, width))


def warned(fit: Fit, plot: p9.ggplot) -> p9.ggplot:
    """The plot, headed by one warning if the fit has not converged."""
    title = plot.labels.get("title", "")
    if fit.converged is not False or title.startswith(WARNING):
        return plot
    look = p9.theme(plot_title=p9.element_text(color=RED, weight="bold"))
    return plot + p9.labs(title=f"{WARNING}\n{title}".strip()) + look


def noted(plot: p9.ggplot, *notes: str) -> p9.ggplot:
    """A styled plot with sentences beneath it, which say what it leaves out wherever it goes."""
    earlier = (plot.labels.get("caption", "") or "").replace("\n", " ")
    if not (text := " ".join(filter(None, map(str.strip, [earlier, *notes])))):
        return plot
    width, _ = plot.theme.getp("figure_size")
    return plot + p9.labs(caption=textwrap.fill(text, int(14 * width)))


def colours(n: int) -> list[str]:
    """`n` different colours. Colour-blind readers can tell up to eight apart."""
    return (
        list(PALETTE[:n])
        if n <= len(PALETTE)
        else [to_hex(c) for c in _MANY(np.linspace(0.05, 0.95, n))]
    )


def grid_shape(n_panels: int, most_columns: int = 4) -> tuple[int, int]:
    """The rows and columns of a grid that leaves few panels empty."""
    rows = max(1, math.ceil(n_panels / most_columns))
    return rows, max(1, math.ceil(n_panels / rows))


def panels(
    column: str, n_panels: int, scales: str = "fixed", most_columns: int = 4
) -> tuple[p9.facet_wrap, float]:
    """A panel for each value of `column`, and the height in inches that suits them."""
    rows, columns = grid_shape(n_panels, most_columns)
    height = 3.2 if rows == 1 else 0.9 + 1.7 * rows
    return p9.facet_wrap(column, ncol=columns, scales=scales), height  # type: ignore[arg-type]


def pick_subjects(
    subjects: Sequence[str],
    wanted: Iterable[object] | str | None = None,
    score: Iterable[float] | None = None,
    most: int = MOST_SUBJECTS,
) -> list[str]:
    """The subjects to give a panel each, in their own order.

    Those `wanted`, which may be "all"; else all if they are few; else `most` of them spread evenly
    over the ranks of `score`, so that both extremes are shown.
    """
    if wanted is None:
        order = np.arange(len(subjects)) if score is None else np.argsort(list(score))
        ranks = np.linspace(0, len(subjects) - 1, min(most, len(subjects))).round().astype(int)
        return [subjects[k] for k in sorted(order[ranks])]
    if isinstance(wanted, str) and wanted == "all" and wanted not in subjects:
        return list(subjects)
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    names = {label(name) for name in (wanted if several else [wanted])}
    for name in sorted(names.difference(subjects)):
        raise InputError(f"There is no subject {name!r}. {suggest(name, subjects)}")
    if not names:
        raise InputError("Name at least one subject.")
    return [name for name in subjects if name in names]


def only_subjects(frame: pd.DataFrame, picked: Sequence[str]) -> pd.DataFrame:
    """The rows of these subjects, with `subject` ordered so that the panels are."""
    rows = frame[frame["subject"].isin(picked)]
    return rows.assign(subject=pd.Categorical(rows["subject"], picked))


def which_subjects(n_shown: int, n_subjects: int, how: str = "") -> str:
    """A sentence for a caption, or nothing if every subject is shown."""
    return (
        ""
        if n_shown == n_subjects
        else f" Shown: {n_shown} of {n_subjects} subjects{f', {how}' * bool(how)}."
    )


@cache
def _fonts() -> list[str]:
    return ["DejaVu Sans", *(name for name in _SPARE_FONTS if name in get_font_names())]
