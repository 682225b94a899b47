"""Formulas, bases and priors: from trials to design matrices, in NumPy and pandas."""

from rtstan.design.cells import Cells
from rtstan.design.design import Design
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
    "Cells",
    "Design",
    "Dirichlet",
    "FisherNormal",
    "HalfNormal",
    "Normal",
    "Pooled",
    "Prior",
    "StudentT",
    "parse_prior",
    "resolve_priors",
]
