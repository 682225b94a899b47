"""The exact decomposition applied to one set of trials, and its data for decomposition.stan."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design import USUAL, Design, HalfNormal, Prior, Where
from rtstan.engine.pilot import GaussianPrior
from rtstan.engine.program import Data
from rtstan.engine.quadrature import NEAR
from rtstan.errors import InputError
from rtstan.families.base import Parameter
from rtstan.models.decomposition.design import SD_PRIOR_SCALE, build_design
from rtstan.models.decomposition.hierarchy import DecompositionHierarchy
from rtstan.models.decomposition.outliers import (
    MIXTURE,
    Outliers,
    check_decomposable,
    outliers_in_words,
    with_omission_prior,
)
from rtstan.models.decomposition.parameters import (
    COORDINATES,
    FAMILIES,
    MEANS,
    TABLE,
    table_of,
)
from rtstan.models.decomposition.simulate import components
from rtstan.models.decomposition.tails import EXACT_STEP, tails_of
from rtstan.models.shared.cells import CellTable
from rtstan.models.shared.mixture import OMISSION_SHARE
from rtstan.models.shared.rows import Bins, CellOf, Rows
from rtstan.models.shared.simulator import Process, Sampler
from rtstan.models.shared.structure import HierarchicalStructure
from rtstan.structure import Draws, Predictors, Quantities, Settings
from rtstan.trials import Trials
from rtstan.trials.time_scale import find_time_scale
from rtstan.trials.truncation_text import truncation_lines


class ExactStructure(HierarchicalStructure):
    """`formulas` has a formula or a fixed number for each of the family's parameters.

    `noise_sd` is in seconds, and so is the `starting_mean` of sensorimotor time, if one is given.
    """

    program = "decomposition"
    acceptance = 0.9  # at 0.8, a stray divergence often costs a restart
    explores = True  # the sensorimotor sd is often barely identified
    models_response = False
    contaminants_type = Outliers
    hierarchy: DecompositionHierarchy

    def __init__(
        self,
        family: str,
        noise_sd: float,
        starting_mean: float | None,
        formulas: Mapping[str, str | float],
        priors: Mapping[str, Prior | str],
        trials: Trials,
        settings: Settings | None = None,
    ) -> None:
        check_decomposable(trials)
        self.family, self._starting_mean = family, starting_mean
        self.noise_sd: float = settings["noise_sd"] if settings else noise_sd
        # The RTs' own time scale: one that was given for the priors must not cut a tail short.
        of_rts = max(find_time_scale(trials.rt, trials.subject), 1.0)
        self._tail_scale: float = settings["tail_scale"] if settings else of_rts
        priors = with_omission_prior(priors, trials)
        super().__init__(table_of(family), formulas, MIXTURE, priors, trials, settings)
        self._check_fixed_times()
        if family == "exponential":  # whose sd is reported, and is its mean
            self.units = {**self.units, "sensorimotor_sd": trials.unit}
            if "sensorimotor_mean" in self.fixed:
                self.fixed = {**self.fixed, "sensorimotor_sd": self.fixed["sensorimotor_mean"]}
            else:
                self.parameters = {**self.parameters, "sensorimotor_sd": TABLE[-1]}

    def make_design(
        self,
        parameters: Sequence[Parameter],
        formulas: Mapping[str, str],
        coding: Mapping[str, Any] | None,
    ) -> Design:
        return build_design(parameters, formulas, self.trials, coding)

    def default_priors(self) -> dict[str, Prior]:
        priors = super().default_priors()
        if "sensorimotor_sd" in priors:
            priors["sensorimotor_sd"] = HalfNormal(SD_PRIOR_SCALE * self.trials.time_scale)
        return priors

    def make_hierarchy(self) -> DecompositionHierarchy:
        return DecompositionHierarchy(
            self.design,
            self.contaminants,
            self.priors,
            self.family,
            self.fixed_in_seconds,
            self.trials.time_scale,
        )

    def as_modelled(self, trials: Trials) -> Trials:
        """As simple RTs: which response was given is not modelled."""
        return dataclasses.replace(
            trials,
            kind="simple",
            accumulators=trials.accumulators[:1],
            response=np.minimum(trials.response, 0),
            correct_response=None,
        )

    def settings(self) -> Settings:
        return super().settings() | {"noise_sd": self.noise_sd, "tail_scale": self._tail_scale}

    def notes(self) -> list[str]:
        """How outliers and missing trials are treated, in sentences."""
        notes = [outliers_in_words(self.trials)]
        if OMISSION_SHARE in self.contaminants.shares:
            notes.append(
                "An omission is a trial that was too slow for the deadline, or never started "
                f"({OMISSION_SHARE})."
            )
        return notes

    def describe(self) -> str:
        model = [
            f"RT = inverse Gaussian decision time + {self.family} sensorimotor time + Gaussian "
            f"noise with an sd of {1000 * self.noise_sd:g} ms, integrated exactly.",
            *self.notes(),
            *truncation_lines(self.trials),
        ]
        shares = ", ".join(["the rest", *self.contaminants.shares])
        priors = [
            f"Priors (time in seconds; effects on the log scale; a subject's shares are {shares})",
            *(f"  {name} ~ {prior}" for name, prior in self.priors.items()),
        ]
        middle = self.describe_formulas(), self.describe_time_scale()
        return "\n\n".join(["\n".join(model), *middle, "\n".join(priors)])

    def start(self) -> dict[str, Floats]:
        """Values that give about the right RTs, whatever the outliers."""
        by_subject = pd.Series(self.trials.rt).groupby(self.trials.subject)
        early, middle, late = by_subject.quantile([0.16, 0.5, 0.84]).unstack().to_numpy().T
        mean_rt = (early + middle + late) / 3
        sd = np.maximum((late - early) / 2, 0.05 * middle)
        is_exponential = self.family == "exponential"
        sensorimotor = 0.8 * sd if is_exponential else np.maximum(early - 1.5 * sd, 0.4 * early)
        if given := self.fixed_in_seconds.get("sensorimotor_mean", self._starting_mean):
            sensorimotor = np.full(len(sd), given)
        sensorimotor = np.minimum(sensorimotor, 0.8 * mean_rt)
        decision = mean_rt - sensorimotor
        if given := self.fixed_in_seconds.get("decision_mean"):
            decision = np.full(len(sd), given)
            sensorimotor = np.maximum(mean_rt - decision, 0.1 * mean_rt)
        return {
            "decision_mean": decision,
            "decision_shape": decision**3 / (sd**2 / (3 if is_exponential else 1)),
            "sensorimotor_mean": sensorimotor,
            "sensorimotor_sd": np.full(len(sd), 0.02 * self.trials.time_scale),
        }

    def pilot_prior(self, start: Floats) -> GaussianPrior:
        return self.hierarchy.pilot_prior(start)

    def bins(self, values: Floats, width: Floats | float) -> Bins:
        """Bins that are even in RT over each trial's leading edge and peak, and widen beyond."""
        decision, sensorimotor, shape, sd = values[_cells(self.table)]
        k = 1.5 * decision / shape
        mode = decision / (k + np.sqrt(1 + k**2))
        foot = decision / (1 + 3 * k + np.sqrt(3 * k * (3 * k + 2)))  # as at a normal's -3 sd
        if self.family == "exponential":  # whose own mode is at zero
            sensorimotor, sd = sensorimotor / 2, sd / 6
        even_span = 1.5 * np.hypot(mode - foot, 3 * sd * (self.family != "constant"))
        return Bins(mode + sensorimotor, width, unit=even_span / NEAR)

    def cell_of(self, table: CellTable) -> CellOf:
        cells = _cells(table)
        return lambda trial, _: list(cells[:, trial])

    def cell_data(self, table: CellTable, rows: Rows, bins: Bins | None) -> Data:
        tails = tails_of(
            rows, max(float(np.min(bins.width)) if bins else 0, EXACT_STEP), self._tail_scale
        )
        trial = np.r_[rows.rt_trial, rows.edge_trial[tails.edge]]
        return {
            "family": FAMILIES.index(self.family) + 1,
            "noise_sd": self.noise_sd,
            "expecting": 0,
            "M": len(trial),
            "time": np.r_[rows.rt, tails.time],
            "time_cell": _cells(table)[:, trial] + 1,
            "tail_constant": tails.constant,
            "is_lower_bound": tails.is_lower_bound.astype(float),
            "tail_weight": tails.weight.data,
            "tail_column": len(rows.rt) + tails.weight.indices + 1,
            "tail_start": tails.weight.indptr + 1,
        }

    def process(self, table: CellTable) -> Process:
        def at_draws(draws: Draws) -> Sampler:
            values = self.cell_values(table, draws)

            def sampler(draw: Ints, trial: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
                used = {name: values[draw, cell[trial, 0]] for name, cell in table.index.items()}
                parts = components(used, self.family, self.noise_sd, rng)
                return np.sum(parts, axis=0), np.zeros(len(trial), dtype=np.int64)

            return sampler

        return at_draws

    def on_grid(self, parameter: Parameter, draws: Draws, where: Where = USUAL) -> Quantities:
        logs = draws | {"beta": self.hierarchy.beta_on_link_scale(draws["beta"])}
        if parameter.name in self.design.formulas:
            return super().on_grid(parameter, logs, where)
        # An exponential's sd is its mean.
        mean = super().on_grid(self.parameters["sensorimotor_mean"], logs, where)
        return Quantities(mean.rows.assign(parameter=parameter.name), mean.values)

    def predictors(self, parameter: str) -> Predictors:
        is_mean = self.family == "exponential" and parameter == "sensorimotor_sd"
        return super().predictors("sensorimotor_mean" if is_mean else parameter)

    def expected_times(self, draws: Draws, trials: Trials) -> Floats:
        """Each trial's expected decision and sensorimotor times in seconds, if it is no outlier.

        They are NaN for an omission, and where no draw's density is above 1e-200.
        """
        likelihood, is_answered = self.likelihood(trials), np.isfinite(trials.rt)
        sums = np.zeros((len(trials), 3))
        by_row = likelihood.evaluate(draws, expecting=1)["expected"]
        sums[is_answered] = by_row[likelihood.rows.row[is_answered]]
        return sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], np.nan)

    def _check_fixed_times(self) -> None:
        """Each is only a part of the RT's mean or sd."""
        unit, rt = self.trials.unit, self.trials.rt * self.trials.per_second
        wholes = dict.fromkeys(MEANS, ("a mean", np.nanmean(rt)))
        wholes["sensorimotor_sd"] = "an sd", np.nanstd(rt)
        for name, (what, whole) in wholes.items():
            if self.fixed.get(name, 0) >= whole:
                raise InputError(
                    f"{name} is fixed at {self.fixed[name]:g} {unit}, but the whole RT has {what} "
                    f"of {whole:.3g} {unit}. Give a shorter time, in that unit, or estimate it."
                )
        if (total := sum(self.fixed.get(name, 0) for name in MEANS)) > 1.25 * np.nanmean(rt):
            raise InputError(
                f"The two fixed means add up to {total:g} {unit}, but the whole RT has a mean of "
                f"{np.nanmean(rt):.3g} {unit}. Give shorter times, or estimate one of them."
            )


def _cells(table: CellTable) -> Ints:
    """The four parameters of `COORDINATES` by trials. A family with no sd has its mean there."""
    mean = table.index["sensorimotor_mean"]
    return np.array([table.index.get(name, mean)[:, 0] for name in COORDINATES])
