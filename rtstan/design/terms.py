"""The terms of a formula, and the one contrast that gives each a size."""

from dataclasses import dataclass
from itertools import combinations, groupby

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design.atoms import Atom
from rtstan.design.encoders import Covariate, Encoder, Factor, Harmonic
from rtstan.design.formula import term_name
from rtstan.design.predictor import LinearPredictor

BASIS_POINTS = 17  # among which a curve's highest and lowest are sought


@dataclass(frozen=True)
class Comparison:
    """One way to read an atom's coefficients: weights for them, and the same in words.

    A slope's weights are for one unit. Its `step` is a round number of units, near their sd.
    `claims` are what a negative and a positive value say. One level on its own is no difference.
    """

    weights: Floats
    words: str
    claims: tuple[str, ...] = ()
    step: float = 1
    words_for_step: str = ""
    is_difference: bool = True


@dataclass(frozen=True)
class FormulaTerm:
    """`coefficients` indexes beta. They are the product of its atoms' columns, in order."""

    parameter: str
    atoms: tuple[Atom, ...]
    coefficients: Ints
    is_cell_means: bool
    comparisons: list[list[Comparison]]  # for each atom

    @property
    def name(self) -> str:
        return term_name(self.atoms)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for atom in self.atoms for name in atom.variables))

    def largest(self, beta: Floats) -> list[Comparison]:
        """The comparison for each atom whose product is largest, at one value of beta."""
        sizes = beta[self.coefficients].reshape([len(c[0].weights) for c in self.comparisons])
        for options in self.comparisons:
            sizes = np.tensordot(sizes, np.array([each.weights for each in options]), (0, 1))
        chosen = np.unravel_index(np.abs(sizes).argmax(), sizes.shape)
        return [options[k] for options, k in zip(self.comparisons, chosen, strict=True)]


def formula_terms(parameter: LinearPredictor, first: int) -> list[FormulaTerm]:
    """Every term but the intercept. `first` is where the parameter's coefficients start in beta."""
    terms = []
    for atoms, group in groupby(enumerate(parameter.population, first), lambda pair: pair[1].term):
        places, columns = zip(*group, strict=True)
        if not atoms:
            continue
        is_full, is_cell_means = dict(columns[0].atoms), columns[0].is_intercept
        compared = [
            _comparisons(parameter, atom, is_full[atom], is_cell_means and atom is atoms[0])
            for atom in atoms
        ]
        terms.append(FormulaTerm(parameter.name, atoms, np.array(places), is_cell_means, compared))
    return terms


def _comparisons(
    parameter: LinearPredictor, atom: Atom, is_full: bool, must_differ: bool
) -> list[Comparison]:
    """A slope, or every pair of levels or points. A factor with a column for each level has each
    level on its own, unless it `must_differ`."""
    encoder, patterns = parameter.encoders[atom], parameter.patterns
    name = atom.variables[0] if atom.expression is None else atom.expression.replace("`", "")
    if isinstance(encoder, Covariate):
        claims = f"fell with {name}", f"rose with {name}"
        if atom.function == "scale":
            return [Comparison(np.ones(1), f"slope per sd of {name}", claims)]
        x = encoder.matrix(patterns.frame, full=False)[:, 0]
        step = 10.0 ** round(np.log10(np.average(x**2, weights=patterns.counts)) / 2)
        for_step = f"slope per {step:g} units of {name}" * (step != 1)
        return [Comparison(np.ones(1), f"slope per unit of {name}", claims, step, for_step)]

    if isinstance(encoder, Factor):
        labels = list(encoder.levels)
        rows = encoder.encode(pd.Series(labels), is_full)
    else:
        values = _points(encoder, atom.values(patterns.frame))
        labels, rows = [f"{value:.4g}" for value in values], encoder.encode(values, is_full)
    if is_full and not must_differ:
        return [
            Comparison(row, f"{name}: {level}", is_difference=False)
            for level, row in zip(labels, rows, strict=True)
        ]
    return [
        Comparison(
            rows[later] - rows[earlier],
            f"{name}: {labels[later]} vs {labels[earlier]}",
            tuple(
                f"was {way} for {name} = {labels[later]} than for {labels[earlier]}"
                for way in ("lower", "higher")
            ),
        )
        for earlier, later in combinations(range(len(labels)), 2)
    ]


def _points(basis: Encoder, values: pd.Series) -> pd.Series:
    """Observed values spread over a spline's range, or over the longest of some periods."""
    values = values.drop_duplicates().sort_values()
    if isinstance(basis, Harmonic):
        first_cycle = values[values < values.iloc[0] + max(basis.periods)]
        values = first_cycle if len(first_cycle) > 1 else values
    return values.iloc[np.unique(np.linspace(0, len(values) - 1, BASIS_POINTS).astype(int))]
