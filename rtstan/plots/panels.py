"""A check's table, made ready to plot with a panel or a colour for each group."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import plotnine as p9

from rtstan.checks.groups import MOST_GROUPS, By, Groups, as_names, conditions
from rtstan.checks.replicates import Replicates
from rtstan.errors import InputError
from rtstan.fit import Fit
from rtstan.plots.figure import WIDTH, colours, noted, panels, pick_subjects, styled, which_subjects
from rtstan.trials import Trials
from rtstan.trials.labels import rounded_label
from rtstan.trials.wording import count

Subjects = Iterable[object] | str | None


@dataclass(frozen=True)
class Shown:
    """The groups that a plot shows: `names` has a label for each of those among `groups`."""

    fit: Fit
    replicates: Replicates
    groups: Groups
    names: dict[int, str]

    @classmethod
    def of(cls, fit: Fit, by: By, subjects: Subjects = None, most: int = MOST_GROUPS) -> Self:
        """Naming `subjects` groups by subject too. Many subjects are thinned unless named."""
        by = by if subjects is None else ["subject", *as_names(by)]
        groups = conditions(fit.structure, fit.trials, by, binned=True)
        kept = groups.keys.index
        if "subject" in groups.keys:
            each = -(-len(groups) // fit.trials.n_subjects)
            room = max(1, most // 2 // each)
            picked = pick_subjects(fit.trials.subjects, subjects, median_rts(fit.trials), room)
            kept = kept[groups.keys["subject"].isin(picked)]
        if subjects is None and len(kept) > most:
            raise InputError(
                f"Grouping by {', '.join(groups.keys)} gives {len(kept):,} groups, and this plot "
                f"can show {most}. Choose columns with fewer levels."
            )
        labels = unique_labels(groups.labels(), groups.labels(named=True))
        return cls(fit, fit.replicates(), groups, {k: labels[k] for k in kept})

    def ready(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of the groups shown, with `group` and any `outcome` as ordered labels."""
        rows = table[table["group"].isin(self.names)]
        labels = pd.Categorical(rows["group"].map(self.names), list(self.names.values()))
        rows = rows.assign(group=labels.remove_unused_categories())
        if "outcome" in rows:
            rows["outcome"] = pd.Categorical(rows["outcome"], self.replicates.outcomes)
        return rows

    def in_panels(self, plot: p9.ggplot) -> p9.ggplot:
        n = plot.data["group"].nunique()  # type: ignore[index]
        facets, height = panels("group", n)
        return self.styled(plot + facets, height, width=8 if n > 1 else 5)

    def styled(
        self, plot: p9.ggplot, height: float, width: float = WIDTH, n_implied: int = 0
    ) -> p9.ggplot:
        """The plot of `ready` rows in rtstan's theme, with a note on any groups that it lacks.

        `n_implied` groups have no rows because the others are measured from them.
        """
        drawn = set(plot.data["group"])  # type: ignore[index]
        notes = []
        if "subject" in self.groups.keys:
            n = self.groups.keys["subject"].iloc[list(self.names)].nunique()
            notes.append(which_subjects(n, self.fit.trials.n_subjects))
        if (missing := len(self.names) - len(drawn) - n_implied) > 0:
            notes.append(f"Left out: {count(missing, 'group')} with too few trials.")
        return noted(styled(self.fit, plot, height, width), *notes)

    def by_outcome(self) -> list[Any]:
        return coloured(self.replicates.outcomes)

    def by_group(self) -> list[Any]:
        return coloured(self.names.values())


def coloured(names: Iterable[str], title: str = " ") -> list[Any]:
    """One colour and fill for each name, with a legend if there are several."""
    labels = list(names)
    values = dict(zip(labels, colours(len(labels)), strict=True))
    legend = p9.guide_legend(ncol=min(len(labels), 4)) if len(labels) > 1 else "none"
    return [
        p9.scale_color_manual(values=values, name=title),
        p9.scale_fill_manual(values=values, guide=None),
        p9.guides(color=legend),  # type: ignore[arg-type]
    ]


def predictor_value(name: object, value: object) -> str:
    """A predictor's value as tables spell it, after any `name` unless the value is a word."""
    text = "any" if pd.isna(value) else rounded_label(value)
    is_word = isinstance(value, str) and value[:1].isalpha()
    return text if name is None or is_word else f"{name} {text}"


def unique_labels(plain: list[str], named: list[str], width: int = 26) -> list[str]:
    """Labels wrapped to fit a panel, and numbered if they would not tell the groups apart."""
    for labels in plain, named:
        wrapped = [textwrap.fill(text, width, max_lines=3, placeholder=" …") for text in labels]
        if len(set(wrapped)) == len(wrapped):
            return wrapped
    return [f"{k + 1}: {text}" for k, text in enumerate(wrapped)]


def median_rts(trials: Trials) -> pd.Series:
    return pd.Series(trials.rt).groupby(trials.subject).median()


def time_span(trials: Trials, *seen: pd.Series) -> tuple[float, float]:
    """The range of these times, in the data's unit, cut where a few outliers would fill it."""
    values = np.concatenate(seen)
    values = values[np.isfinite(values)]
    cap = 3 * np.nanquantile(trials.rt, 0.95, method="lower") * trials.per_second
    low, high = values.min(), max(min(values.max(), cap), np.median(values))
    return float(low), float(high if high > low else low * 1.1)
