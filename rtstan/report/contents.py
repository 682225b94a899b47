"""Which figures and tables a fit's report has. A part that fails is noted, and the rest go on."""

import importlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pandas as pd

from rtstan import plots
from rtstan.checks import choices, distributions
from rtstan.checks.effects import Effect
from rtstan.checks.groups import By, as_names, conditions
from rtstan.checks.posterior import percent
from rtstan.errors import InputError
from rtstan.families import MODEL_NAMES
from rtstan.fit import Fit
from rtstan.plots.effects import shown_in_report
from rtstan.plots.figure import Figure, Table, warned, which_subjects
from rtstan.plots.sequence import SERIES_SUBJECTS

# For each model, the modules of `rtstan.plots` whose `figures(fit)` and `tables(fit)` are included.
MODEL_PLOTS: dict[str, list[str]] = {
    "CyclicRace": ["cyclic", "two_stage", "studies"],
    "Decomposition": ["decomposition"],
    **{name: ["two_stage", "studies"] for name in MODEL_NAMES.values()},
}

DPI = 130
MOST_EFFECT_FIGURES = 8


@dataclass(frozen=True)
class Image:
    """A figure, drawn. `width` is in inches."""

    figure: Figure
    png: bytes
    width: float


@dataclass
class Contents:
    """Images and tables by section: "effects", "model", "checks", "estimates" or "priors".

    `checks` is `Fit.checks`, or else `unchecked` says why there are none. `n_undrawn` counts the
    figures of `effects` that there was no room for.
    """

    images: dict[str, list[Image]] = field(default_factory=dict)
    tables: dict[str, list[Table]] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    n_undrawn: int = 0
    checks: pd.DataFrame | None = None
    unchecked: str = ""
    failures: list[str] = field(default_factory=list)


@contextmanager
def noting_failure(part: str, failures: list[str]) -> Iterator[None]:
    """Whatever goes wrong with one part of the output must not cost the user their fit."""
    try:
        yield
    except Exception as error:
        failures.append(f"{part} ({type(error).__name__}: {error})")


def gather(fit: Fit, level: float, by: By = None) -> Contents:
    """Make the default checks, and draw each figure once."""
    contents = Contents()
    by = as_names(by) or None
    with noting_failure("the predictive checks", contents.failures):
        try:
            fit.replicates()
        except InputError as reason:  # as for a variational fit
            contents.unchecked = str(reason)
        else:
            contents.checks = fit.checks(by)
            contents.tables["checks"] = list(_check_tables(fit, level, by))

    with noting_failure("the effects", contents.failures):
        contents.effects = fit.term_effects if fit.sampled else []
        _add_effects(contents, fit, level)

    wanted = {"estimates": _estimate_plots(fit, level), "priors": _prior_plots(fit, level)}
    if contents.checks is not None:
        wanted["checks"] = _check_plots(fit, level, by)
    for section, own in wanted.items():
        for name, title, caption, arguments in own:
            with noting_failure(f"the figure {name}", contents.failures):
                plot = getattr(plots, name)(fit, level=level, **arguments)
                _add(contents, section, fit, Figure(name, title, caption, plot))

    for name in MODEL_PLOTS.get(type(fit.model).__name__, []):
        with noting_failure(f"the {name} tables and figures", contents.failures):
            module = importlib.import_module(f"rtstan.plots.{name}")
            contents.tables.setdefault("model", []).extend(module.tables(fit))
            for figure in module.figures(fit):
                with noting_failure(f"the figure {figure.name}", contents.failures):
                    _add(contents, "model", fit, figure)
    return contents


def _add_effects(contents: Contents, fit: Fit, level: float) -> None:
    wanted = shown_in_report(fit) if contents.effects else []
    contents.n_undrawn = max(len(wanted) - MOST_EFFECT_FIGURES, 0)
    for number, (parameter, x, by) in enumerate(wanted[:MOST_EFFECT_FIGURES], 1):
        name = f"effect_{number}_{parameter}"  # a predictor's name may not suit a file
        with noting_failure(f"the figure {name}", contents.failures):
            plot = plots.effect(fit, parameter, x, by, level=level)
            title = f"{parameter} by {', '.join([x, *by])}"
            _add(contents, "effects", fit, Figure(name, title, "", plot))


def _add(contents: Contents, section: str, fit: Fit, figure: Figure) -> None:
    plot, png = warned(fit, figure.plot), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        plot.save(png, format="png", dpi=DPI, verbose=False, limitsize=False)
    width = int.from_bytes(png.getvalue()[16:20]) / DPI  # from the PNG's header
    contents.images.setdefault(section, []).append(Image(figure, png.getvalue(), width))


Wanted = Iterator[tuple[str, str, str, dict[str, object]]]


def _estimate_plots(fit: Fit, level: float) -> Wanted:
    yield (
        "estimates",
        "Estimates by subject",
        f"Posterior means and {percent(level)} intervals. The vertical line and band are the "
        "population's. estimates.csv has every condition."
        if fit.sampled
        else "Point estimates. The orange line is their mean.",
        {},
    )


def _prior_plots(fit: Fit, level: float) -> Wanted:
    if fit.sampled:
        yield (
            "prior_posterior",
            "Prior and posterior",
            f"{percent(level)} intervals of the prior (grey) and the posterior. An estimate whose "
            "interval is about its prior's says little about the data.",
            {},
        )


def _check_plots(fit: Fit, level: float, by: By) -> Wanted:
    trials, replicates, bands = fit.trials, fit.replicates(), f"{percent(level)} predictive"
    yield (
        "defective_cdf",
        "RT distributions",
        f"The share of trials that had ended in each way by each time. Lines are observed, and "
        f"bands are {bands} intervals.",
        {"by": by},
    )
    yield (
        "qq",
        "Quantile against quantile",
        f"From the 2% to the 98% quantile, as far as there are trials. Where the model fits, the "
        f"{bands} band holds the diagonal.",
        {"by": by},
    )
    if replicates.models_response:
        yield (
            "accuracy",
            "Accuracy" if replicates.has_accuracy else "Responses",
            f"Points are observed, and bars are {bands} intervals.",
            {"by": by},
        )
    if replicates.has_accuracy:
        yield (
            "conditional_accuracy",
            "Accuracy by RT",
            f"Are errors fast or slow? Points are observed, and bands are {bands} intervals. "
            "Fifths are taken within each subject.",
            {"by": by},
        )
    if trials.keeps_omissions:
        yield (
            "omissions",
            "Omissions by subject",
            f"Observed counts, with bars for the {bands} intervals.",
            {},
        )
    shown = min(SERIES_SUBJECTS, trials.n_subjects)
    yield (
        "rt_series",
        "RTs over the experiment",
        f"The line is the median of each block of trials, and the band its {bands} interval. "
        "Crosses are more likely contaminants than not."
        + which_subjects(shown, trials.n_subjects, "with the least and most contaminated"),
        {},
    )
    if len(fit.autocorrelation(lags=1)):
        yield (
            "autocorrelation",
            "Autocorrelation of residuals",
            "The model takes trials as independent given its parameters. Points outside the band "
            "are drift or dependence that it misses, which may make its intervals too narrow.",
            {},
        )


def _check_tables(fit: Fit, level: float, by: By) -> Iterator[Table]:
    replicates = fit.replicates()
    groups = conditions(fit.structure, fit.trials, by, binned=True)
    interval = f"Lower and upper bound the {percent(level)} predictive interval."
    if replicates.has_accuracy:
        frame = groups.beside(choices.accuracy(replicates, groups, level))
        yield Table("accuracy", "Accuracy", interval, frame)
    elif replicates.models_response:
        frame = groups.beside(choices.shares(replicates, groups, level))
        yield Table("shares", "Responses", interval, frame)
    frame = groups.beside(distributions.quantiles(replicates, groups, level))
    yield Table("quantiles", "RT quantiles", interval, frame)
    if fit.trials.keeps_omissions:
        yield Table("omissions", "Omissions by subject", interval, fit.omissions(level=level))
    yield Table(
        "coverage",
        "Coverage by subject",
        f"The share of RTs inside their {percent(level)} predictive intervals, below and above.",
        fit.coverage(level=level),
    )
