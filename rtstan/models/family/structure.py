"""A family applied to one set of trials, and its data for stan/hierarchical.stan."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design import Prior
from rtstan.design.distinct import distinct
from rtstan.engine.program import Data
from rtstan.errors import InputError
from rtstan.families.base import NONDECISION, NONDECISION_RANGE, Family
from rtstan.models.family.ended import EndedTrials
from rtstan.models.family.remedies import remedy
from rtstan.models.family.scale import check_scale, scale_formula
from rtstan.models.shared.cells import CellTable
from rtstan.models.shared.fixed import check_any_estimated
from rtstan.models.shared.integrals import IntegratedLikelihood, Ranges, no_integrals
from rtstan.models.shared.likelihood import Likelihood
from rtstan.models.shared.mixture import GUESS_TIME_POWER, Mixture
from rtstan.models.shared.rows import Bins, CellOf, Rows
from rtstan.models.shared.simulator import Process, Sampler
from rtstan.models.shared.structure import HierarchicalStructure
from rtstan.structure import Draws, Settings
from rtstan.trials import Trials

GUESSES_END = 0.2  # seconds, at a time scale of 1: most fast guesses are over by then
FARTHEST_OFF = 50  # how many times too fast or slow fixed values may make a decision


class FamilyStructure(HierarchicalStructure):
    """RT is the family's decision time plus a nondecision time, which may have a uniform range.

    `given` has a formula, a fixed number or None for each of the family's parameters.
    """

    def __init__(
        self,
        family: Family,
        program: str,
        given: Mapping[str, str | float | None],
        mixture: Mixture,
        priors: Mapping[str, Prior | str],
        trials: Trials,
        settings: Settings | None = None,
    ) -> None:
        self.family, self.program = family, program
        self.models_response = trials.kind != "simple"
        usual = {"simple": "1", "response": "accumulator"}.get(trials.kind, "match")
        saved = settings["formulas"] if settings else {}
        formulas = {n: saved.get(n, usual) if x is None else x for n, x in given.items()}
        for name in (parameter.name for parameter in family.parameters if parameter.sets_scale):
            formulas[name] = scale_formula(given[name], trials)
        check_any_estimated(formulas.values())
        self.ranges = Ranges(
            formulas[NONDECISION_RANGE.name] != 0, formulas.get(family.own_range or "", 0) != 0
        )
        self._can_stall = formulas.get(family.stalls_with or "", 0) != 0
        # A race has no row in any table for a variability that nobody asked for.
        unasked = [p.name for p in family.parameters if p.default == formulas[p.name] == 0]
        self._absent = [] if family.has_boundaries else unasked
        formulas = {name: x for name, x in formulas.items() if name not in self._absent}
        table = [parameter for parameter in family.parameters if parameter.name in formulas]
        self._decision = [parameter.name for parameter in family.decision_parameters]
        if family.plain and set(self._decision[family.plain :]) <= set(self._absent):
            self._decision = self._decision[: family.plain]
        super().__init__(table, formulas, mixture, priors, trials, settings)
        self.acceptance = max(self.acceptance, family.acceptance)
        self.explores = not self.parameters.keys().isdisjoint(family.ridged_by)
        self._fixed_nondecision = self.fixed_in_seconds.get(NONDECISION.name)
        if self._fixed_nondecision is not None:
            self._check_nondecision(self._fixed_nondecision)
        if not settings:
            self._check_decision_time()
            check_scale(self)

    def describe(self) -> str:
        responses = f"Responses: {', '.join(self.trials.accumulators)}"
        lines = [f"{self.family.summary} {responses}", self.responses_in_words()]
        return "\n".join(filter(None, lines)) + f"\n\n{super().describe()}"

    def responses_in_words(self) -> str:
        """A sentence on what the responses stand for in the model, if that needs saying."""
        return ""

    def family_in_words(self) -> Iterator[str]:
        """Sentences for the methods, on what was left out and on what follows from the rest."""
        if absent := [name for name in self._absent if name != NONDECISION_RANGE.name]:
            yield f"The model had no {' or '.join(absent)}."
        if self._can_stall:
            fate = "conditioned away" if self.trials.deadline is None else "an omission"
            yield f"A decision that never ends, as one with negative rates may not, was {fate}."
        for name in (name for name, parameter in self.parameters.items() if parameter.sets_scale):
            whose = "The" if self.trials.correct is None else "A mismatching accumulator's"
            yield f"{whose} {name} was 1 (a geometric mean over conditions), to set the scale."

    def remedy(self, misfit: str) -> str:
        return remedy(self, self.family, misfit)

    def start(self) -> dict[str, Floats]:
        """Values that give about the right RTs, whatever the contaminants."""
        trials, rt = self.trials, pd.Series(self.trials.rt)
        guesses_end = GUESSES_END * max(trials.time_scale**power for power in GUESS_TIME_POWER)
        plausible = rt.where(rt > min(guesses_end, rt.quantile(0.5)))  # half may be guesses
        quantiles = plausible.groupby(trials.subject).quantile([0.05, 0.5, 0.8]).unstack()
        quantiles = quantiles.fillna(quantiles.median()).fillna(0.5 * trials.time_scale)
        early, middle, late = quantiles.to_numpy().T
        nondecision = 0.7 * early
        if self._fixed_nondecision is not None:
            nondecision = np.minimum(self._fixed_nondecision, middle)
        elif not self.contaminants.mixture.fast:
            nondecision = np.fmin(nondecision, 0.7 * rt.groupby(trials.subject).min().to_numpy())
        spread = np.minimum(self.fixed_in_seconds.get(NONDECISION_RANGE.name, np.inf), 0.3 * early)
        mean = 1.1 * middle - nondecision
        mean = np.maximum(mean - self.ranges.nondecision * spread / 2, mean / 2)
        sd = np.maximum(late - middle, 0.15 * mean)
        times = {NONDECISION.name: nondecision, NONDECISION_RANGE.name: spread}
        return self.family.start(mean, sd) | times

    def bins(self, values: Floats, width: Floats | float) -> Bins:
        # Bins are even as far from the onset as it may move. A fixed one cannot, so they need not.
        unit = self.trials.time_scale * (1 if self._fixed_nondecision is None else 0.5)
        spread = values[_range(self.table)] if self.ranges.nondecision else None
        return Bins(values[_nondecision(self.table)], width, unit, spread)

    def ridge_span(self) -> Floats:
        """The mean linear predictor of each parameter but the first, which is the rate."""
        if not self.explores:
            return super().ridge_span()
        names = [name for name in self.parameters if name != self._decision[0]]
        span = np.zeros((len(names), len(self.hierarchy.from_population)))
        cells = self.design.cells(self.trials)
        for row, name in zip(span, names, strict=True):
            row[self.design.columns[name]] = cells[name].matrix.mean(axis=0)
        return span

    def cell_of(self, table: CellTable) -> CellOf:
        return lambda trial, response: self._row_cells(table, trial, response)

    def cell_data(self, table: CellTable, rows: Rows, bins: Bins | None) -> Data:
        cells = self._row_cells(table, rows.trial, rows.response)
        return no_integrals(len(rows.weight)) | {
            "accumulators": (len(cells) - 2) // len(self._decision),
            "row_parameters": len(cells),
            "cell": cells + 1,
        }

    def as_modelled(self, trials: Trials) -> Trials:
        return EndedTrials.of(trials) if self._can_stall else trials

    def likelihood(self, trials: Trials, bins: Bins | None = None) -> Likelihood:
        plain = super().likelihood(trials, bins)
        if self.ranges.nondecision or self.ranges.own or trials.nogo is not None:
            return IntegratedLikelihood(plain, self.ranges)
        return plain

    def process(self, table: CellTable) -> Process:
        index = {name: table.index[name].T.copy() for name in self._decision}

        def at_draws(draws: Draws) -> Sampler:
            values = self.cell_values(table, draws)

            def sampler(draw: Ints, trial: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
                first = draw * values.shape[1]
                used = {n: values.take(first + at.take(trial, axis=1)) for n, at in index.items()}
                time, response = self.family.simulate(used, rng)
                if self.ranges.nondecision:
                    time += rng.random(len(time)) * values.take(first + _range(table)[trial])
                return time + values.take(first + _nondecision(table)[trial]), response

            return sampler

        return at_draws

    def _make_table(self, trials: Trials) -> CellTable:
        return super()._make_table(trials).with_zeros(self._absent)

    def _row_cells(self, table: CellTable, trial: Ints, response: Ints) -> Ints:
        """Columns of Stan's p, by trials: the two for nondecision, and then each accumulator's."""
        of_accumulators = self._accumulator_cells(table, trial, response)
        return np.vstack([_nondecision(table)[trial], _range(table)[trial], *of_accumulators])

    def _accumulator_cells(self, table: CellTable, trial: Ints, response: Ints) -> Ints:
        """Accumulators by parameters by trials. The response's comes first, and the others follow
        in the order of their cells, so that trials which differ only in labels get equal rows."""
        cells = np.array([table.index[name][trial] for name in self._decision])
        rank = distinct((x.ravel() for x in cells), cells[0].size)[1].reshape(cells[0].shape)
        rank[np.arange(len(trial)), response] = -1
        return np.take_along_axis(cells, np.argsort(rank, axis=1)[None], axis=2).transpose(2, 0, 1)

    def _check_nondecision(self, seconds: float) -> None:
        """Only a contaminant can come before the nondecision time, and they are the exception."""
        trials, mixture = self.trials, self.contaminants.mixture
        early, n = int((trials.rt <= seconds).sum()), int(np.isfinite(trials.rt).sum())
        explained = mixture.fast or mixture.slow
        if early > (n / 2 if explained else 0):
            advice = "Give a shorter time" if explained else "Give a shorter time, add contaminants"
            raise InputError(
                f"{NONDECISION.name} is fixed at {seconds * trials.per_second:g} {trials.unit}, "
                f"and {early:,} of the {n:,} RTs are no longer than that, which the model cannot "
                f"give. {advice}, or estimate it."
            )

    def _check_decision_time(self) -> None:
        """Refuse fixed values that no estimate of the others could make up for."""
        names = self._decision
        # Zero is in no wrong unit.
        fixed = {name: x for name, x in self.fixed_in_seconds.items() if name in names and x}
        if not fixed or np.isnan(self.trials.rt).all():  # a plan has no RTs to be far from
            return
        rough = {name: float(np.median(x)) for name, x in self.start().items()}

        def decision_time(values: Mapping[str, float]) -> float:
            size = len(self.trials.accumulators), 201
            arrays = {name: np.full(size, values[name]) for name in names}
            return float(np.median(self.family.simulate(arrays, np.random.default_rng(0))[0]))

        with np.errstate(all="ignore"):
            usual, implied = decision_time(rough), decision_time(rough | fixed)
        if not usual / FARTHEST_OFF < implied < usual * FARTHEST_OFF:
            given = " and ".join(f"{n} at {self.fixed[n]:g} ({self.units[n]})" for n in fixed)
            near = " and ".join(f"{name} near {rough[name]:.2g}" for name in fixed)
            raise InputError(
                f"With {given}, decisions would take about {implied:.2g} s, far from these RTs, "
                f"which suggest {near}. Check the unit, or estimate it."
            )


def _nondecision(table: CellTable) -> Ints:
    """Each trial's cell."""
    return table.index[NONDECISION.name][:, 0]


def _range(table: CellTable) -> Ints:
    """Each trial's cell for the range of nondecision times."""
    return table.index[NONDECISION_RANGE.name][:, 0]
