"""The defaults that the models shared in the release that wrote format 1."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rtstan.design import Design, Dirichlet, Normal, Prior, resolve_priors
from rtstan.storage import Contents
from rtstan.structure import Settings
from rtstan.trials import Trials

# For each value of `contaminants`: the shares' concentrations, the fast guesses, and the lapses.
_MIXTURES: dict[str | None, tuple[tuple[float, ...], tuple[float, float] | None, str | None]] = {
    "default": ((10, 0.5, 0.5), (math.log(0.1), 0.8), "lognormal"),
    "uniform": ((10, 0.5), None, "uniform"),
    "fast": ((450, 22.5), (math.log(0.15), 0.25), None),
    "two-stage": ((450, 22.5, 30), (math.log(0.15), 0.25), "learned"),
    None: ((10,), None, None),
}


def trials_of(contents: Contents) -> Trials:
    return Trials.from_tables(contents.tables["trials"], contents.attributes["trials"])


def mixture(kind: str | None, contents: Contents) -> tuple[dict[str, Any], dict[str, Prior]]:
    """The settings and the default priors of a value of `contaminants`."""
    concentration, fast, slow = _MIXTURES[kind]
    labels = contents.datasets["posterior"].coords
    omissions = "omission_share" in labels["component"].values
    priors: dict[str, Prior] = {}
    if slow == "lognormal" and "correct_response" in contents.tables["trials"]["arrays"]:
        priors["slow_accuracy (logit)"] = Normal(1, 1.5)
    if fast or slow or omissions:
        priors["shares"] = Dirichlet(*concentration, *[0.5] * omissions)
    if slow == "learned":  # with no first stage, both priors are among the arguments
        for name in ("log a", "log b"):
            priors[name] = Normal(
                *contents.attributes["learned"].get(name.replace(" ", "_"), (0, 1))
            )
    settings = {"fast": fast, "slow": slow, "slow_lognormal": (0.0, 1.5), "omissions": omissions}
    return settings, priors


def coding(design: Design) -> dict[str, Any]:
    """The design's coding with sum contrasts, and with halves for `match` and `matches()`.

    Its centres and knots are the release's too: means and quantiles over the trials.
    """
    found = design.coding()
    for atoms in found.values():
        for name, learned in atoms.items():
            if "contrasts" in learned:
                identity = np.eye(len(learned["levels"]))
                size = 0.5 if name == "match" or name.startswith("matches(") else 1
                learned["contrasts"] = (size * (identity[:, 1:] - identity[:, :1])).tolist()
            if "level_correlation" in learned:
                learned["level_correlation"] = 0.0
    return found


def with_settings(contents: Contents, defaults: Mapping[str, Prior], **more: Any) -> Contents:
    """The contents with settings: these default priors, any that the arguments gave, and `more`."""
    priors = resolve_priors(dict(defaults), contents.attributes["arguments"]["priors"])
    settings: Settings = {"priors": {name: str(prior) for name, prior in priors.items()}, **more}
    return dataclasses.replace(contents, attributes=contents.attributes | {"settings": settings})
