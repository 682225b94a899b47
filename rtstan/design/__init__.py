"""Formulas, bases and priors: from trials to design matrices, in NumPy and pandas."""

from rtstan.design.cells import Cells
from rtstan.design.covariates import Covariate
from rtstan.design.design import Design
from rtstan.design.grid import USUAL, Where
from rtstan.design.priors import (
    LKJ,
    Dirichlet,
    FisherNormal,
    HalfNormal,
    Normal,
    Pooled,
    Prior,
    StudentT,
    parse_prior,
    resolve_priors,
)

__all__ = [
    "LKJ",
    "USUAL",
    "Cells",
    "Covariate",
    "Design",
    "Dirichlet",
    "FisherNormal",
    "HalfNormal",
    "Normal",
    "Pooled",
    "Prior",
    "StudentT",
    "Where",
    "parse_prior",
    "resolve_priors",
]
