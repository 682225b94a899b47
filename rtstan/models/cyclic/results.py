"""The numbers behind Figures 3 and 6 to 9, and Table 3, of Kunkel et al. (2019).

In each table `mean`, `lower` and `upper` are the posterior mean and central `level` interval.
"""

import numpy as np
import pandas as pd

from rtstan.arrays import Floats
from rtstan.checks.coverage import pooled_coverage
from rtstan.checks.groups import Groups
from rtstan.checks.posterior import interval
from rtstan.design.levels import level_codes, levels_of
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.models.cyclic.design import PROCESSES
from rtstan.models.cyclic.parameters import log_thresholds, rate_coefficients
from rtstan.models.cyclic.structure import CyclicStructure

CURVE_POINTS = 65


def structure_of(fit: Fit) -> CyclicStructure:
    if not isinstance(fit.structure, CyclicStructure):
        raise InputError(f"This needs a fit of CyclicRace, not of {type(fit.model).__name__}.")
    return fit.structure


def basis(fit: Fit) -> pd.DataFrame:
    """The `value` of each B-`spline` along the trials."""
    design = structure_of(fit).design
    trial = np.linspace(*design.bounds, 4 * CURVE_POINTS)
    wide = pd.DataFrame(design.basis(trial), pd.Index(trial, name="trial"))
    return (
        wide.rename(columns=lambda k: k + 1)
        .melt(var_name="spline", ignore_index=False)
        .reset_index()
    )


def cycle_rates(fit: Fit, level: float = LEVEL) -> pd.DataFrame:
    """Each subject's log rates, averaged over their trials at each position and factor level."""
    structure, trials, draws = structure_of(fit), fit.trials, fit.draws()
    factor, cells = structure.design.level(trials), _cells(fit)
    parts = []
    for subject, label in enumerate(trials.subjects):
        is_theirs = trials.subject == subject
        present, code = np.unique(cells.codes[is_theirs], return_inverse=True)
        rows = structure.design.rate_rows(trials.trial[is_theirs], factor[is_theirs])
        averaged = np.eye(len(present))[code].T / np.bincount(code)[:, None] @ rows
        values = rate_coefficients(draws, subject) @ averaged.mT
        parts += _by_process(label, cells.keys.iloc[present], values, level)
    return pd.concat(parts, ignore_index=True)


def amplitudes(fit: Fit, level: float = LEVEL) -> pd.DataFrame:
    """The amplitude A and phase w of each subject's harmonics, A cos(2 pi t / period - w).

    The phase's `mean` is circular and in [0, 2 pi). Its interval is taken around that mean, and
    so may pass 0 or 2 pi. At period 2 the phase is 0 or pi.
    """
    design, harmonic = structure_of(fit).design, fit.draws()["harmonic"]
    parts = []
    for period in design.periods:
        wave = sum(
            harmonic[..., k] * (1 if name == "cos" else 1j)
            for k, (name, length) in enumerate(design.waves)
            if length == period
        )
        direction = np.angle(np.exp(1j * np.angle(wave)).mean(axis=0)).round(12) % (2 * np.pi)
        phase = direction + np.angle(wave * np.exp(-1j * direction))
        rows = pd.DataFrame({"subject": design.subjects, "period": period})
        parts += [
            _summarised(rows.assign(quantity="amplitude"), np.abs(wave), level),
            _summarised(rows.assign(quantity="phase"), phase, level).assign(mean=direction),
        ]
    return pd.concat(parts, ignore_index=True)


def factor_effects(fit: Fit, level: float = LEVEL) -> pd.DataFrame:
    """Each subject's baseline log rate at the factor's first level, less that at its second."""
    design, baseline = structure_of(fit).design, fit.draws()["baseline"]
    effect = baseline[:, :, 0] - baseline[:, :, 1]
    rows = pd.DataFrame({"subject": design.subjects, "effect": " - ".join(design.levels)})
    return pd.concat(
        [
            _summarised(rows.assign(process=process), effect[..., k], level)
            for k, process in enumerate(PROCESSES)
        ],
        ignore_index=True,
    )


def threshold_trends(fit: Fit, level: float = LEVEL) -> pd.DataFrame:
    """Each subject's log thresholds (alpha in ms) along their trials."""
    design, trials, draws = structure_of(fit).design, fit.trials, fit.draws()
    parts = []
    for subject, label in enumerate(trials.subjects):
        reached = trials.trial[trials.subject == subject]
        trial = np.unique(np.linspace(reached.min(), reached.max(), CURVE_POINTS).round())
        values = log_thresholds(design, draws, subject, trial)
        parts += _by_process(label, pd.DataFrame({"trial": trial.astype(int)}), values, level)
    return pd.concat(parts, ignore_index=True)


def cycle_coverage(fit: Fit, level: float = LEVEL) -> pd.DataFrame:
    """Table 3: each subject's predictive coverage in each condition, and its `mean` over them.

    A condition is a position and a level. As in the paper, a subject's trials in it share one
    interval, where `Fit.coverage` gives each trial its own.
    """
    trials, cells = fit.trials, _cells(fit)
    pairs = Groups(
        pd.DataFrame(index=range(trials.n_subjects * len(cells))),
        trials.subject * len(cells) + cells.codes,
    )
    shares = pooled_coverage(fit.replicates(), pairs, level).reshape(trials.n_subjects, -1)
    table = pd.DataFrame(
        shares, columns=[f"{place} {name}" for place, name in cells.keys.to_numpy()]
    )
    table["mean"] = table.mean(axis=1)
    table.insert(0, "subject", trials.subjects)
    return table


def _cells(fit: Fit) -> Groups:
    """The trials by their `position` in the cycle and `factor_level`."""
    design = structure_of(fit).design
    position = design.positions(fit.trials)
    names = levels_of(position)
    present, codes = np.unique(
        2 * level_codes(position, names) + design.level(fit.trials), return_inverse=True
    )
    keys = {
        "position": pd.Categorical.from_codes(present // 2, pd.Index(names)),
        "factor_level": pd.Categorical.from_codes(present % 2, pd.Index(design.levels)),
    }
    return Groups(pd.DataFrame(keys), codes)


def _by_process(
    subject: str, rows: pd.DataFrame, values: Floats, level: float
) -> list[pd.DataFrame]:
    columns = ["subject", "process", *rows]
    return [
        _summarised(rows.assign(subject=subject, process=process)[columns], draws, level)
        for process, draws in zip(PROCESSES, values, strict=True)
    ]


def _summarised(rows: pd.DataFrame, values: Floats, level: float) -> pd.DataFrame:
    lower, upper = interval(values, level)
    return rows.assign(mean=values.mean(axis=0), lower=lower, upper=upper, level=level)
