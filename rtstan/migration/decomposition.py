"""`Decomposition` in format 1, which had no formulas and other names for the exact draws."""

import dataclasses

import numpy as np
import xarray as xr

from rtstan.design import LKJ, HalfNormal, Normal, Prior
from rtstan.engine.convergence import diagnose
from rtstan.migration import release
from rtstan.storage import Contents

_LATE = "RT past the deadline"
# In the order of format 2: each parameter's intercept with its prior, and its sd with that one's.
_PARAMETERS = {
    "decision_mean": ("log decision_mean", Normal(-1, 1), "mean_rt", 0.5),
    "sensorimotor_mean": ("log sensorimotor_mean", Normal(-1.5, 0.35), "ratio", 0.5),
    "decision_shape": ("log decision_shape", Normal(0.7, 1.5), "spread", 0.5),
    "sensorimotor_sd": ("sensorimotor_sd", HalfNormal(0.05), "sensorimotor_sd", 1.5),
}
_START = {
    "decision_mean": 500.0,
    "decision_shape": 10_000.0,
    "sensorimotor_mean": 200.0,
    "sensorimotor_sd": None,
    "noise_sd": 12.0,
    "outlier_share": 0.02,
}


def upgrade(contents: Contents) -> Contents:
    arguments, trials = contents.attributes["arguments"], release.trials_of(contents)
    has_late = bool((trials.set_aside["reason"] == _LATE).any())
    if arguments["method"] == "variational":
        return release.with_settings(
            contents,
            {},
            start=_START | arguments["start"],
            iterations=arguments["iterations"] or 1000,
            late_rts_removed=has_late,
        )

    old = contents.datasets["posterior"]
    names = [name for name in _PARAMETERS if name in old["parameter"].values]
    mixture, share_priors = release.mixture("uniform", contents)
    posterior = _renamed(old, names)
    tables = contents.tables["tables"] | {"diagnostics": diagnose(posterior)}
    contents = dataclasses.replace(
        contents,
        datasets=contents.datasets | {"posterior": posterior},
        tables=contents.tables | {"tables": tables},
    )
    return release.with_settings(
        contents,
        _priors(names, arguments["sensorimotor"], trials.n_subjects) | share_priors,
        formulas=dict.fromkeys(names, "1"),
        coding={name: {} for name in names},
        mixture=mixture,
        noise_sd=(arguments["noise_ms"] or 2) / 1000,
        # With no omissions beside them, the trials were saved as truncated at the deadline.
        late_rts_removed=has_late and mixture["omissions"],
    )


def _priors(names: list[str], family: str, n_subjects: int) -> dict[str, Prior]:
    rows = [_PARAMETERS[name] for name in names]
    priors: dict[str, Prior] = {intercept: prior for intercept, prior, _, _ in rows}
    if family == "exponential":
        priors["log sensorimotor_mean"] = Normal(-1.5, 0.7)
    if n_subjects > 1:
        priors |= {f"sd(subject) {name}": HalfNormal(scale) for _, _, name, scale in rows}
        priors["cor(subject)"] = LKJ(2)
    return priors


def _renamed(old: xr.Dataset, names: list[str]) -> xr.Dataset:
    """`centre` is now `beta`, and the log of `value` is `theta`. There are no lapses or items."""
    old = old.sel(parameter=names, coefficient=[_PARAMETERS[name][0] for name in names])
    new = old.rename(centre="beta", value="theta", parameter="column")
    new["theta"] = np.log(new["theta"])
    size, none = new["theta"].shape, np.array([], dtype=str)
    return new.assign(
        lapse=(("chain", "draw", "subject", "lapse_parameter"), np.zeros((*size[:3], 0))),
        w=(("chain", "draw", "item", "item_effect"), np.zeros((*size[:2], 0, 0))),
    ).assign_coords(
        {"column": np.array([f"{name}: Intercept" for name in names])}
        | dict.fromkeys(["lapse_parameter", "item", "item_effect"], none)
    )
