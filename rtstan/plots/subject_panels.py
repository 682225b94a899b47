"""Layouts that show a whole sample of subjects: a small panel each, or a row each."""

from collections.abc import Collection
from typing import Any

import plotnine as p9

from rtstan.fit import Fit
from rtstan.plots.figure import WIDTH, grid_shape, noted, pick_subjects, styled, which_subjects
from rtstan.plots.panels import Subjects, median_rts

MOST_SUBJECTS = 24


def shown_subjects(fit: Fit, subjects: Subjects) -> list[str]:
    return pick_subjects(fit.trials.subjects, subjects, median_rts(fit.trials), MOST_SUBJECTS)


def subjects_note(fit: Fit) -> str:
    n = fit.trials.n_subjects
    return which_subjects(min(n, MOST_SUBJECTS), n, "from the fastest to the slowest")


def of_subjects(fit: Fit, plot: p9.ggplot, picked: Collection[str]) -> p9.ggplot:
    """A styled plot, with a note if it has only some of the subjects."""
    return noted(plot, which_subjects(len(picked), fit.trials.n_subjects))


def by_subject(fit: Fit, plot: p9.ggplot, picked: list[str], scales: Any = "fixed") -> p9.ggplot:
    """The plot with a small panel for each subject."""
    rows, columns = grid_shape(len(picked), 3 if len(picked) <= 9 else 6)
    facets = p9.facet_wrap("subject", ncol=columns, scales=scales)
    height = 3.2 if rows == 1 else 0.8 + rows * (2 if columns <= 3 else 1.45)
    small = p9.theme(axis_text=p9.element_text(size=7), panel_spacing_x=0.012)
    return of_subjects(
        fit, styled(fit, plot + facets, height, 8 if columns > 1 else 5) + small, picked
    )


def down_subjects(
    fit: Fit, plot: p9.ggplot, picked: list[str], row: float = 0.17, width: float = WIDTH
) -> p9.ggplot:
    """The plot, whose x is `subject`, turned so that the subjects run down its side."""
    turned = plot + p9.scale_x_discrete(limits=picked[::-1]) + p9.coord_flip()
    look = p9.theme(panel_grid_major_y=p9.element_blank(), axis_text=p9.element_text(size=8))
    return of_subjects(
        fit, styled(fit, turned, 1.3 + row * max(len(picked), 6), width) + look, picked
    )
