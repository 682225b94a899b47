"""A fit's answer as text: its effects, and then the population's estimates."""

import textwrap
from collections.abc import Sequence

import pandas as pd

from rtstan.checks import effects as wording
from rtstan.checks.effects import Effect
from rtstan.checks.estimates import at_means
from rtstan.checks.posterior import estimate, percent
from rtstan.structure import Draws, Structure
from rtstan.trials.wording import count

MOST_ROWS = 12  # of one parameter's estimates
MOST_SENTENCES = 4
WIDTH = 100


def headline(
    structure: Structure,
    draws: Draws,
    effects: Sequence[Effect],
    summary: pd.DataFrame,
    level: float,
) -> str:
    parts = [
        *(_effects(effects, level) if effects else []),
        _estimates(structure, draws, level),
        structure.legend(),
        _mostly_prior(summary),
    ]
    return "\n\n".join(filter(None, parts))


def population_table(structure: Structure, draws: Draws, level: float) -> tuple[pd.DataFrame, str]:
    """The population's estimates with covariates at their means, and a clause that says so."""
    quantities, means = at_means(structure, draws)
    held = " and ".join(f"{name} at its mean of {mean:.4g}" for name, mean in means.items())
    return estimate(quantities, level).drop(columns=["subject", "level"]), held


def _effects(effects: Sequence[Effect], level: float) -> list[str]:
    table = wording.for_reading(effects, level)
    cells = [[name, *column] for name, column in table.items()]
    padded = [[str(text).ljust(max(len(str(x)) for x in own)) for text in own] for own in cells]
    lines = [
        f"Effects, with {percent(level)} intervals:",
        *("  ".join(row).rstrip() for row in zip(*padded, strict=True)),
        *(textwrap.fill(note, WIDTH) for note in wording.notes(effects)),
    ]
    sentences = [effect.sentence(level) for effect in effects if not effect.is_of_match]
    if len(sentences) > MOST_SENTENCES:
        sentences = ["effects() and effects.csv have a sentence on each, for a paper."]
    in_words = [textwrap.fill(text, WIDTH, subsequent_indent="  ") for text in sentences]
    return ["\n".join(lines), "\n".join(in_words)]


def _estimates(structure: Structure, draws: Draws, level: float) -> str:
    table, held = population_table(structure, draws, level)
    shown = table.groupby("parameter", sort=False).head(MOST_ROWS)
    lines = [
        f"Population estimates, with {percent(level)} intervals{f' and {held}' * bool(held)}:",
        shown.fillna("").to_string(index=False, float_format="{:.4g}".format),
    ]
    for name, n in table.drop(shown.index)["parameter"].value_counts(sort=False).items():
        lines.append(f"... and {n} more of {name} in estimates().")
    if structure.fixed:
        lines.append(f"Fixed, not estimated: {'; '.join(structure.fixed_in_words())}.")
    return "\n".join(lines)


def _mostly_prior(summary: pd.DataFrame) -> str:
    marked = summary.loc[summary["prior_dominated"], "name"]
    correlations = marked.str.startswith("cor(")
    names = [
        *marked[~correlations],
        *([count(correlations.sum(), "correlation")] * bool(correlations.any())),
    ]
    return f"Barely moved from the prior by the data: {'; '.join(names)}." if names else ""
