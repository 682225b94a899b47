"""What the cyclic race needs of the trials, and their harmonics and spline (Eq. 3.5 and 3.6)."""

import math

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design.bases import DEGREE, bspline, harmonics, waves
from rtstan.design.levels import level_codes, levels_of
from rtstan.errors import InputError
from rtstan.trials import Trials
from rtstan.trials.wording import count, option, some

PROCESSES = ("correct", "incorrect")
MOST_POSITIONS = 64
FEW_RESPONSES = 20  # among fewer, half may be equal by chance
MOST_EXTRAPOLATION = 0.05  # of the range of the fitted trial numbers
USE_RACE = "Use Race, whose formulas take harmonic(trial, periods=[...]) and bs(trial, df=...)."


class CyclicDesign:
    """The columns of a subject's coefficients, for one set of trials.

    They are four baselines (both processes at the factor's first level, then at its second), the
    harmonics, the correct process's spline, and the incorrect process's.
    """

    def __init__(
        self,
        factor: str,
        periods: tuple[float, ...],
        n_knots: int,
        position: str | None,
        trials: Trials,
    ) -> None:
        check_experiment(trials)
        _check_numbering(trials)
        self.factor, self.periods, self.position = factor, periods, position
        self.subjects = trials.subjects
        self.levels = _two_levels(factor, trials)
        self.waves = waves(periods)
        self.cycle = math.ceil(max(periods))
        self.bounds = float(trials.trial.min()), float(trials.trial.max())
        self.n_splines = n_knots + DEGREE + 1
        self.harmonic = slice(4, 4 + len(self.waves))
        self.spline = slice(self.harmonic.stop, self.harmonic.stop + 2 * self.n_splines)
        self._check_size(trials)
        self.knots = np.linspace(*self.bounds, n_knots + 2)[1:-1]
        self._check_rank(trials)
        self.positions(trials)

    @property
    def n_columns(self) -> int:
        return self.spline.stop

    @property
    def wave_scale(self) -> Floats:
        """The diagonal of the paper's D: 1 / (2 f) for each sine and cosine."""
        return np.array([period / 2 for _, period in self.waves])

    def level(self, trials: Trials) -> Ints:
        """Whether each trial has the factor's first level (0) or its second (1)."""
        values = trials.predictors(self.factor)[self.factor]
        codes = level_codes(values, self.levels)
        if (codes < 0).any():
            raise InputError(
                f"{self.factor!r} is {some(values[codes < 0].unique())} on some trials, but the "
                f"fit knows only {some(self.levels)}."
            )
        return codes

    def rate_rows(self, trial: Floats, level: Ints) -> Floats:
        """The log rates' design, over the baselines and harmonics: processes x trials x columns."""
        rows = np.zeros((2, len(trial), self.harmonic.stop))
        for process in range(2):
            rows[process, np.arange(len(trial)), 2 * level + process] = 1
        rows[0, :, self.harmonic] = harmonics(trial, self.periods)
        return rows

    def basis(self, trial: Floats) -> Floats:
        """The B-splines at these trial numbers."""
        first, last = self.bounds
        slack = MOST_EXTRAPOLATION * (last - first)
        if trial.min() < first - slack or trial.max() > last + slack:
            raise InputError(
                f"The thresholds' trend was fitted on trials {first:g} to {last:g}, and says "
                f"nothing of trials {trial.min():g} to {trial.max():g}. Keep to the fitted range."
            )
        return bspline(trial, None, intercept=True, bounds=self.bounds, knots=self.knots)

    def positions(self, trials: Trials) -> pd.Series:
        """Each trial's place in the cycle: the `position` column, or else from its number."""
        if self.position is None:
            return pd.Series((trials.trial.astype(np.int64) - 1) % self.cycle + 1, name="position")
        values = _complete_column(self.position, "position", trials)
        if values.nunique() > MOST_POSITIONS:
            raise InputError(
                f"{self.position!r} has {values.nunique():,} values, too many for a place in the "
                f"cycle (at most {MOST_POSITIONS}). Name a column that repeats with the stimuli."
            )
        return values

    def _check_size(self, trials: Trials) -> None:
        n = np.bincount(trials.subject)
        if (n < self.n_columns).any():
            raise InputError(
                f"Too few trials for the basis: {len(self.waves)} harmonics and {self.n_splines} "
                f"B-splines give each subject {self.n_columns} coefficients, but "
                f"{_named(trials, n < self.n_columns)} as few as {count(n.min(), 'trial')}. Use "
                f"fewer knots or periods, or leave them out with {option('keep')}."
            )

    def _check_rank(self, trials: Trials) -> None:
        numbers = np.unique(trials.trial)
        if self.cycle > np.ptp(numbers) + 1:
            raise InputError(
                f"A period of {max(self.periods):g} is longer than the experiment's "
                f"{np.ptp(numbers) + 1:g} trials. Use shorter periods: slow drift is the spline's."
            )
        if np.linalg.matrix_rank(self.basis(numbers)) < self.n_splines:
            raise InputError(
                f"Too few trials for the basis: some of its {self.n_splines} B-splines fall in "
                "gaps between the trial numbers. Use fewer knots."
            )


def check_experiment(trials: Trials) -> None:
    """Refuse what the likelihood has no term for."""
    if trials.correct_response is None:
        raise InputError(
            "CyclicRace has a correct and an incorrect process, so it must know which response was "
            f"right. Give {option('correct_response')} or {option('correct')}."
        )
    if len(trials.accumulators) != 2:
        raise InputError(
            f"CyclicRace is for two responses, not {some(trials.accumulators)}. {USE_RACE}"
        )
    if trials.nogo is not None:
        raise InputError(
            f"CyclicRace is for tasks in which both responses are seen, not go/no-go. {USE_RACE}"
        )


def check_spread(trials: Trials) -> None:
    """Refuse RTs that are mostly equal, whose likelihood grows without limit as nu does."""
    by_subject = pd.Series(trials.rt).groupby(trials.subject)
    most_tied = by_subject.agg(lambda rt: rt.value_counts().max())
    is_tied = (most_tied > by_subject.count().clip(lower=FEW_RESPONSES) / 2).to_numpy()
    if is_tied.any():
        raise InputError(
            f"The race needs RTs that vary, but {_named(trials, is_tied)} the same RT on most "
            f"trials. Leave them out with {option('keep')}. If these data were simulated from the "
            "paper's prior, which gives such RTs, simulate from a fit: recover(..., truth=fit)."
        )


def _check_numbering(trials: Trials) -> None:
    by_position = "leave trial= (--trial) out and drop or rename any column called 'trial'"
    if trials.trial_is_ambiguous:
        raise InputError(
            "The data have a column 'trial' that differs from each trial's position in its "
            f"subject's sequence, and the cycle could follow either. Give "
            f"{option('trial', 'trial')} for the column. For the position, {by_position}."
        )
    numbers = pd.Series(trials.trial).groupby(trials.subject)
    if (trials.trial % 1 != 0).any():
        problem = "are not whole numbers"
    elif (numbers.nunique() < numbers.size()).any():
        problem = "start again within a subject"
    elif numbers.min().max() > numbers.max().min():
        problem = "cover different ranges for different subjects, as if they ran on across them"
    else:
        return
    raise InputError(
        f"CyclicRace needs each subject's trials numbered in one sequence, but the numbers "
        f"{problem}. To number the trials by their order in the file, {by_position}."
    )


def _two_levels(factor: str, trials: Trials) -> tuple[str, ...]:
    values = _complete_column(factor, "factor", trials)
    levels = levels_of(values)
    if len(levels) != 2:
        raise InputError(
            f"The factor must have exactly two levels, but {factor!r} has {len(levels):,}: "
            f"{some(levels)}. Name another column, or recode this one. For more levels: {USE_RACE}"
        )
    one = values.groupby(trials.subject).nunique().to_numpy() < 2
    if one.any():
        raise InputError(
            f"The factor must vary within each subject, but {_named(trials, one)} only one level "
            f"of {factor!r}. Leave them out with {option('keep')}. For groups: {USE_RACE}"
        )
    return levels


def _complete_column(name: str, role: str, trials: Trials) -> pd.Series:
    if name in trials.outcome_columns:
        raise InputError(f"{name!r} is an outcome of the trials, so it cannot be the {role}.")
    values = trials.predictors(name)[name]
    if blank := int(values.isna().sum()):
        raise InputError(
            f"The {role} {name!r} is blank on {count(blank, 'trial')}. Fill it in, or leave those "
            f"trials out with {option('keep')}."
        )
    return values


def _named(trials: Trials, picked: np.ndarray) -> str:
    names = some(np.array(trials.subjects)[picked])
    return f"subject {names} has" if picked.sum() == 1 else f"subjects {names} have"
