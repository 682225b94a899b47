"""A model whose parameters follow formulas, applied to one set of trials."""

import textwrap
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rtstan.arrays import Floats
from rtstan.design import USUAL, Design, Prior, Where
from rtstan.design.defaults import alternative_priors
from rtstan.design.patterns import columns_behind
from rtstan.engine.pilot import GaussianPrior
from rtstan.engine.program import Data, Variables
from rtstan.engine.sampling import ACCEPTANCE
from rtstan.errors import InputError
from rtstan.families.base import TIME, Parameter
from rtstan.families.time_power import power_in_words
from rtstan.models.shared.cells import CellTable, cell_table
from rtstan.models.shared.choosing import AIMS, CHOOSING_DRAWS, choose_quadrature
from rtstan.models.shared.constants import log_determinant
from rtstan.models.shared.contaminants import Contaminants
from rtstan.models.shared.fixed import in_seconds
from rtstan.models.shared.hierarchy import Hierarchy
from rtstan.models.shared.likelihood import POINTWISE_REFINING_DRAWS, Likelihood
from rtstan.models.shared.mixture import GUESS_TIME_POWER, LAPSE_TIME_POWER, Mixture
from rtstan.models.shared.rows import Bins, CellOf, Rows, lay_out
from rtstan.models.shared.simulator import Process, Rules, simulate, with_new_subjects
from rtstan.models.shared.terms import terms_in
from rtstan.structure import (
    Draws,
    Outcomes,
    Predictors,
    Quantities,
    Settings,
    Structure,
    Term,
    chosen_priors,
)
from rtstan.trials import Trials
from rtstan.trials.time_scale import RULE, find_time_scale
from rtstan.trials.truncation_text import truncation_lines

DIMENSIONS = {
    "beta": ["coefficient"],
    "sd": ["varying"],
    "correlation": ["pair"],
    "mean_share": ["component"],
    "theta": ["subject", "column"],
    "share": ["subject", "component"],
    "lapse": ["subject", "lapse_parameter"],
    "w": ["item", "item_effect"],
}


class HierarchicalStructure(Structure):
    """The posterior's variables are those of `DIMENSIONS`; one that a model lacks is empty.

    `theta` holds each subject's coefficients for the design's columns, `share` their contaminant
    shares, `lapse` their a and b, and `w` the crossed items' effects. `formulas` has a formula or
    a fixed number for each parameter.

    Attributes
    ----------
    program
        The name of its Stan program.
    acceptance
        The least target acceptance rate.
    explores
        Whether the pilot is refitted to two short chains before sampling, as it must be where the
        curvature at a mode says little about that over the posterior.
    contaminants_type, rules
        The classes of its contaminants, and of the rules under which its trials are simulated.
    """

    program: str
    acceptance: float = ACCEPTANCE[0]
    explores: bool = False
    contaminants_type: type[Contaminants] = Contaminants
    rules: type[Rules] = Rules

    def __init__(
        self,
        parameters: Sequence[Parameter],
        formulas: Mapping[str, str | float],
        mixture: Mixture,
        priors: Mapping[str, Prior | str],
        trials: Trials,
        settings: Settings | None = None,
    ) -> None:
        self.trials = trials
        parameters = [parameter.at_time_scale(trials.time_scale) for parameter in parameters]
        free = {name: text for name, text in formulas.items() if isinstance(text, str)}
        self.parameters = {p.name: p for p in parameters if p.name in free}
        self.fixed = {name: x for name, x in formulas.items() if not isinstance(x, str)}
        self.units = {p.name: trials.unit if p.unit == TIME else p.unit for p in parameters}
        self.fixed_in_seconds = {
            p.name: in_seconds(p, self.fixed[p.name], trials)
            for p in parameters
            if p.name not in free
        }
        for name in (name for name in self.fixed if any(f"{name}:" in key for key in priors)):
            raise InputError(f"{name} is fixed, so it has no prior. Leave out one or the other.")
        coding = settings["coding"] if settings else None
        self.design = self.make_design(parameters, free, coding)
        mixture = mixture.at_time_scale(trials.time_scale).restored(settings)
        defaults = self.default_priors()
        alternatives = alternative_priors(defaults) | mixture.alternative_priors(trials)
        defaults |= mixture.default_priors(trials)
        priors = mixture.given_priors(priors, trials)
        self.priors = chosen_priors(defaults, priors, settings, alternatives)
        self.contaminants = self.contaminants_type(mixture, trials, self.priors)
        self.hierarchy = self.make_hierarchy()
        used = (name for names in self.design.predictors.values() for name in names)
        self.conditions = tuple(columns_behind(used))

    @abstractmethod
    def start(self) -> Mapping[str, Floats]:
        """Rough values of each parameter for each subject, with times in seconds."""

    @abstractmethod
    def bins(self, values: Floats, width: Floats | float) -> Bins:
        """The fitted trials' bins of these widths, given rough values of the cells of `table`."""

    @abstractmethod
    def cell_of(self, table: CellTable) -> CellOf:
        """What tells the trials' likelihoods apart."""

    @abstractmethod
    def cell_data(self, table: CellTable, rows: Rows, bins: Bins | None) -> Data:
        """The data that are this program's own, such as where each row finds its parameters."""

    @abstractmethod
    def process(self, table: CellTable) -> Process:
        """The simulator of the trials that are not contaminants."""

    def make_design(
        self,
        parameters: Sequence[Parameter],
        formulas: Mapping[str, str],
        coding: Mapping[str, Any] | None,
    ) -> Design:
        return Design.build(parameters, formulas, self.trials, coding)

    def default_priors(self) -> dict[str, Prior]:
        """Those of the design's coefficients, sds and correlations."""
        return self.design.default_priors()

    def make_hierarchy(self) -> Hierarchy:
        return Hierarchy(self.design, self.contaminants, self.priors)

    def as_modelled(self, trials: Trials) -> Trials:
        """The trials with their outcomes as the likelihood and the simulator take them."""
        return trials

    def ridge_span(self) -> Floats:
        """Combinations of theta along which the likelihood has a curved ridge, as rows."""
        return np.zeros((0, len(self.hierarchy.from_population)))

    @cached_property
    def table(self) -> CellTable:
        """The fitted trials' cells."""
        return self._make_table(self.trials)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.conditions, *self.design.grouping_columns)

    def settings(self) -> Settings:
        return super().settings() | {
            "formulas": self.design.formulas,
            "coding": self.design.coding(),
            "mixture": self.contaminants.mixture.settings(),
        }

    def labels(self) -> dict[str, Sequence[Any]]:
        hierarchy = self.hierarchy
        return self.contaminants.labels() | {
            "coefficient": hierarchy.coefficients,
            "varying": hierarchy.sds,
            "pair": hierarchy.subjects.pairs + hierarchy.second.pairs,
            "subject": self.trials.subjects,
            "column": self.design.column_names,
            "item": self.design.second.levels if self.design.second and hierarchy.n_items else [],
            "item_effect": hierarchy.second.effects,
        }

    def describe(self) -> str:
        priors = [f"  {name} ~ {prior}" for name, prior in self.priors.items()]
        return "\n\n".join(
            [
                self.describe_formulas(),
                self.describe_time_scale(),
                *truncation_lines(self.trials),
                self.contaminants.describe(),
                "\n".join(["Priors (link scales, with time in seconds)", *priors]),
            ]
        )

    def describe_time_scale(self) -> str:
        """The time scale, its rule, and how each default that depends on it does so."""
        mixture = self.contaminants.mixture
        powers = {name: p.time_power for name, p in self.parameters.items() if p.time_power}
        powers |= {"fast guesses": GUESS_TIME_POWER} if mixture.fast else {}
        powers |= (
            {"slow lapses": LAPSE_TIME_POWER} if mixture.slow in ("lognormal", "learned") else {}
        )
        listed = ", ".join(f"{name} {power_in_words(power)}" for name, power in powers.items())
        text = RULE + f" The defaults go as these powers of it: {listed}." * bool(powers)
        used, by_rule = self.trials.time_scale, find_time_scale(self.trials.rt, self.trials.subject)
        title = f"Time scale: {used:g}" + f" (these RTs alone give {by_rule:g})" * (used != by_rule)
        return "\n  ".join([title, *textwrap.wrap(text, 96)])

    def describe_formulas(self) -> str:
        fixed = [f"  {text}" for text in self.fixed_in_words()]
        return "\n".join([self.design.describe(), *["Fixed:"] * bool(fixed), *fixed])

    def pilot_prior(self, start: Floats) -> GaussianPrior:
        """The priors as the pilot takes them. One that is not normal may depend on its `start`."""
        return self.hierarchy.for_pilot()

    def log_constant(self, whitening: Data) -> float:
        """What the program's target leaves out: of the priors, and of the whitening's Jacobian."""
        total = self.hierarchy.log_constant(self.trials.n_subjects)
        total += log_determinant(whitening["beta_scale"])
        if "stretch_in" in whitening:
            stretch = whitening["stretch_in"] @ whitening["stretch_out"]
            total += log_determinant(np.eye(len(stretch)) + stretch)
        return total

    def name_draws(self, variables: Variables) -> xr.Dataset:
        """The posterior, from the variables of the Stan program."""
        hierarchy, size = self.hierarchy, variables["beta"].shape[:2]

        def get(name: str, *shape: int) -> Floats:
            return variables.get(name, np.zeros((*size, *shape)))

        theta = hierarchy.theta(variables["beta"], get("u", self.trials.n_subjects, 0))
        factors = {name: get(f"{name}_factor", 0, 0) for name in ("subject", "second")}
        values = self.from_theta(theta) | hierarchy.variation(get("sd", 0), factors)
        values["beta"] = hierarchy.reported_beta(variables["beta"])
        values["w"] = get("w", 0, len(hierarchy.second))
        return xr.Dataset(
            {name: (["chain", "draw", *dims], values[name]) for name, dims in DIMENSIONS.items()},
            {name: np.array(labels, dtype=str) for name, labels in self.labels().items()},
        )

    def from_theta(self, theta: Floats) -> Draws:
        """The subjects' variables, from the Stan program's theta."""
        coefficients = self.hierarchy.to_link_scale(theta)[..., : self.design.n_columns]
        return self.contaminants.from_theta(theta) | {"theta": coefficients}

    def to_theta(self, draws: Draws) -> Floats:
        """The Stan program's theta, which has the contaminants' columns too."""
        coefficients = self.hierarchy.from_link_scale(draws["theta"])
        return np.dstack([coefficients, self.contaminants.to_theta(draws)])

    def prior_draws(self, n: int, rng: np.random.Generator) -> Draws:
        hierarchy = self.hierarchy
        draws = hierarchy.draw_population(n, rng)
        theta, w = hierarchy.draw_members(draws, self.trials.n_subjects, hierarchy.n_items, rng)
        members = {"theta": theta[..., : self.design.n_columns], "w": w}
        return draws | members | self.contaminants.prior_draws(n, rng, draws["beta"])

    def natural(self, draws: Draws) -> Quantities:
        return self.natural_at(draws, dict.fromkeys(self.parameters, USUAL))

    def natural_at(self, draws: Draws, wanted: Mapping[str, Where]) -> Quantities:
        parts = [
            self.on_grid(p, draws, wanted[n]) for n, p in self.parameters.items() if n in wanted
        ]
        return Quantities.join(parts + self.contaminants.natural(draws))

    def predictors(self, parameter: str) -> Predictors:
        design = self.design
        if parameter not in design.formulas:
            return Predictors()
        return Predictors(
            tuple(map(_in_rows, design.predictors[parameter])),
            {_in_rows(name): each for name, each in design.covariates(parameter).items()},
            tuple(map(_in_rows, design.between_subjects(parameter))),
            design.has_correlated_effects(parameter),
        )

    def terms(self, draws: Draws) -> list[Term]:
        terms = terms_in(self.design, self.hierarchy, self.trials, draws)
        return [replace(term, variables=tuple(map(_in_rows, term.variables))) for term in terms]

    def on_grid(self, parameter: Parameter, draws: Draws, where: Where = USUAL) -> Quantities:
        """A parameter on its reporting grid, with no item effect."""
        names = self.design.predictors[parameter.name]
        at = {name: where.at[_in_rows(name)] for name in names if _in_rows(name) in where.at}
        rows, matrix = self.design.grid(parameter.name, replace(where, at=at))
        population = draws["beta"][:, : len(self.design.coefficients)] @ self.design.population.T
        theta = np.concatenate([draws["theta"], population[:, None]], axis=1)  # at subject -1
        linear = np.empty((len(theta), len(rows)))
        for subject, at in rows.groupby("subject").indices.items():
            linear[:, at] = theta[:, subject, self.design.columns[parameter.name]] @ matrix[at].T
        labels = pd.Series([*self.trials.subjects, None]).iloc[rows["subject"]].to_numpy()
        rows = rows.rename(columns=_in_rows)
        rows = rows.astype(object).assign(
            subject=labels, parameter=parameter.name, unit=self.units[parameter.name]
        )
        scale = self.trials.per_second if parameter.unit == TIME else 1
        return Quantities(rows, scale * parameter.link.inverse(linear))

    def cell_values(self, table: CellTable, draws: Draws) -> Floats:
        """The table's values, draws by cells, with times in seconds."""
        unused = np.zeros((*draws["theta"].shape[:2], self.contaminants.n_columns))
        return table.values(np.dstack([draws["theta"], unused]), draws["w"])

    def simulate(self, draws: Draws, trials: Trials, rng: np.random.Generator) -> Outcomes:
        """Subjects and items that the fit has not seen are drawn from the population."""
        table = self._table_of(trials)

        def draw_subjects(n: int) -> Draws:
            theta, _ = self.hierarchy.draw_members(draws, n, 0, rng)
            return {"theta": theta[..., : self.design.n_columns]}

        n_new = table.n_subjects - self.trials.n_subjects
        draws = with_new_subjects(draws, self.trials, n_new, draw_subjects, rng)
        if n_items := table.n_items - draws["w"].shape[1]:
            _, w = self.hierarchy.draw_members(draws, 0, n_items, rng)
            draws = draws | {"w": np.concatenate([draws["w"], w], axis=1)}
        process, trials = self.process(table), self.as_modelled(trials)
        return simulate(process, self.contaminants, draws, trials, table.subject, rng, self.rules)

    def log_likelihood(self, draws: Draws, trials: Trials) -> Floats:
        return self.likelihood(trials).refined(draws, POINTWISE_REFINING_DRAWS).pointwise(draws)

    def likelihood(self, trials: Trials, bins: Bins | None = None) -> Likelihood:
        """Exact by default; given `bins`, by quadrature over trials."""
        table = self._table_of(trials)
        trials = self.as_modelled(trials)
        rows = lay_out(trials, table.subject, self.cell_of(table), self.contaminants, bins)
        data = {**self.hierarchy.stan_data(), **table.stan_data()}
        return Likelihood(
            self.program, rows, data | {**self.cell_data(table, rows, bins)}, self._draw_data
        )

    def binned_likelihood(self, draws: Draws, widths: Floats) -> Likelihood:
        """The fitted trials', with bins placed for these draws, and a width for each subject."""
        means = {name: draws[name].mean(axis=0, keepdims=True) for name in ("theta", "w")}
        bins = self.bins(self.cell_values(self.table, means)[0], widths[self.trials.subject])
        return self.likelihood(self.trials, bins)

    def quadratures(self, draws: Draws) -> Iterator[Likelihood]:
        few = {name: x[:: max(len(x) // CHOOSING_DRAWS, 1)] for name, x in draws.items()}
        exact = self.likelihood(self.trials)
        for aim in AIMS:
            yield choose_quadrature(exact, self.binned_likelihood, few, aim).likelihood

    def _draw_data(self, draws: Draws) -> Data:
        return {"theta_draws": self.to_theta(draws), "w_draws": draws["w"]}

    def _table_of(self, trials: Trials) -> CellTable:
        return self.table if trials is self.trials else self._make_table(trials)

    def _make_table(self, trials: Trials) -> CellTable:
        n_columns = len(self.hierarchy.from_population)
        return cell_table(self.design, self.fixed_in_seconds, trials, n_columns)


def _in_rows(predictor: str) -> str:
    """Its name among `Quantities.rows`, which have columns of their own."""
    return f"{predictor}_data" if predictor in ("parameter", "unit") else predictor
