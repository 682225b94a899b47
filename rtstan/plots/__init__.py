"""Plots of a fit, each a plotnine object. plotnine is imported when the first one is asked for."""

import importlib
from typing import Any

# Each module, and the plots that it defines. No plot has the name of a module.
_HOMES = {
    "distributions": ["qq", "subject_qq", "defective_cdf", "quantile_probability", "delta"],
    "responses": ["accuracy", "conditional_accuracy", "omissions"],
    "sequence": ["rt_series", "observed_series", "autocorrelation"],
    "parameters": ["estimates", "prior_posterior"],
    "effects": ["effect"],
    "chains": ["trace"],
    "prior": ["prior_predictive"],
    "simulation": ["recovery", "calibration"],
    "cyclic": [
        *("spline_basis", "cycle_rates", "baseline_rates"),
        *("amplitudes", "phases", "factor_effects", "threshold_trends"),
    ],
    "two_stage": ["elbows", "lapse_weights", "mixture_priors", "prior_sensitivity"],
    "decomposition": ["families", "outliers", "sensorimotor_times", "decision_times"],
}

__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
