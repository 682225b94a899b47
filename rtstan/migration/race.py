"""`Race` in format 1. Its arguments and the names of its draws are unchanged."""

from rtstan.design import LKJ, Design, HalfNormal, Normal, Prior
from rtstan.families import get_family
from rtstan.migration import release
from rtstan.storage import Contents

_INTERCEPTS = {"rate": Normal(0.7, 1), "threshold": Normal(0, 1), "nondecision": Normal(-1.5, 0.7)}
_EFFECT_SDS = {"rate": 0.5, "threshold": 0.5, "nondecision": 0.25}


def upgrade(contents: Contents) -> Contents:
    arguments, trials = contents.attributes["arguments"], release.trials_of(contents)
    formulas = {name: arguments[name] for name in _INTERCEPTS}
    if formulas["rate"] is None:
        formulas["rate"] = {"simple": "1", "response": "accumulator"}.get(trials.kind, "match")
    table = get_family("race").parameters
    coding = release.coding(Design.build(table, formulas, trials))
    mixture, mixture_priors = release.mixture(arguments["contaminants"], contents)
    priors = _priors(Design.build(table, formulas, trials, coding)) | mixture_priors
    return release.with_settings(
        contents, priors, formulas=formulas, coding=coding, mixture=mixture
    )


def _priors(design: Design) -> dict[str, Prior]:
    priors: dict[str, Prior] = {}
    for row in design.coefficients.itertuples():
        priors[row.name] = Normal(0, float(f"{_EFFECT_SDS[row.parameter] * row.scale:.4g}"))
        if row.match_effect and row.parameter == "rate":
            priors[row.name] = Normal(1, 1)
        if row.intercept:
            priors[row.name] = _INTERCEPTS[row.parameter]
    for row in design.sds.itertuples():
        priors[row.name] = HalfNormal(0.5 if row.intercept else float(f"{0.3 * row.scale:.4g}"))
    return priors | {name: LKJ(2) for name in design.default_priors() if name.startswith("cor(")}
