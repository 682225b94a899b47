"""Bayesian response-time modelling on Stan.

Each name is imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rtstan.families import MODEL_NAMES as _FAMILIES
from rtstan.lazy import submodules

if TYPE_CHECKING:
    from rtstan.checks.comparison import ComparisonWarning, compare
    from rtstan.design import LKJ, Dirichlet, FisherNormal, HalfNormal, Normal, Pooled, StudentT
    from rtstan.errors import InputError, RtstanError, SamplingError, ToolchainError
    from rtstan.evidence.marginal import bayes_factor
    from rtstan.fit import Fit, NotConvergedWarning
    from rtstan.loading import load
    from rtstan.models.cyclic.experiment import simulate_cyclic
    from rtstan.models.cyclic.model import CyclicRace
    from rtstan.models.decomposition.model import Decomposition
    from rtstan.models.two_stage.stages import TwoStage
    from rtstan.studies.calibration import calibrate
    from rtstan.studies.contamination import contamination_recovery
    from rtstan.studies.descriptive import descriptive_comparison
    from rtstan.studies.holdout import holdout
    from rtstan.studies.power import power
    from rtstan.studies.recovery import recover
    from rtstan.studies.sensitivity import knot_sensitivity, prior_sensitivity
    from rtstan.trials import Trials, read_trials
    from rtstan.trials.plan import plan

_HOMES = {
    "checks.comparison": ["ComparisonWarning", "compare"],
    "design": ["LKJ", "Dirichlet", "FisherNormal", "HalfNormal", "Normal", "Pooled", "StudentT"],
    "errors": ["InputError", "RtstanError", "SamplingError", "ToolchainError"],
    "evidence.marginal": ["bayes_factor"],
    "fit": ["Fit", "NotConvergedWarning"],
    "loading": ["load"],
    "models.cyclic.experiment": ["simulate_cyclic"],
    "models.cyclic.model": ["CyclicRace"],
    "models.decomposition.model": ["Decomposition"],
    "models.two_stage.stages": ["TwoStage"],
    "studies.calibration": ["calibrate"],
    "studies.contamination": ["contamination_recovery"],
    "studies.descriptive": ["descriptive_comparison"],
    "studies.holdout": ["holdout"],
    "studies.power": ["power"],
    "studies.recovery": ["recover"],
    "studies.sensitivity": ["knot_sensitivity", "prior_sensitivity"],
    "trials": ["Trials", "read_trials"],
    "trials.plan": ["plan"],
}
__all__ = [
    "LKJ",
    "ComparisonWarning",
    "CyclicRace",
    "Decomposition",
    "Dirichlet",
    "FisherNormal",
    "Fit",
    "HalfNormal",
    "InputError",
    "Normal",
    "NotConvergedWarning",
    "Pooled",
    "RtstanError",
    "SamplingError",
    "StudentT",
    "ToolchainError",
    "Trials",
    "TwoStage",
    "bayes_factor",
    "calibrate",
    "compare",
    "contamination_recovery",
    "descriptive_comparison",
    "holdout",
    "knot_sensitivity",
    "load",
    "plan",
    "power",
    "prior_sensitivity",
    "read_trials",
    "recover",
    "simulate_cyclic",
]
__all__ += _FAMILIES.values()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("rtstan")
    if name in _FAMILIES.values():
        return importlib.import_module("rtstan.models.family.model").FAMILY_MODELS[name]
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"rtstan.{module}"), name)
    return submodules(__name__)(name)


def __dir__() -> list[str]:
    return [*__all__, "plots"]
