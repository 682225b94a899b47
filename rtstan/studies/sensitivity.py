"""How much a fit depends on its mixture's priors, and on the number of its spline's knots."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from rtstan.checks.differences import VERDICTS, from_best
from rtstan.checks.posterior import check_level
from rtstan.design import Dirichlet, Normal, Prior
from rtstan.design.bases import DEGREE
from rtstan.errors import InputError, whole_number
from rtstan.fit import LEVEL, Fit
from rtstan.models.family.model import FamilyModel
from rtstan.models.shared.mixture import LAPSE, SHARES_PRIOR
from rtstan.models.two_stage.lapses import DIFFUSE
from rtstan.models.two_stage.results import check_lapses, mixture_parameters
from rtstan.models.two_stage.stages import StagedModel
from rtstan.studies.scores import prediction_scores
from rtstan.studies.study import Job, Validation, fit_all, refit_options, stacked, staged_model

DIFFUSE_SHARES = (30, 1.5, 2)
KNOTS = (3, 5, 7, 9)
_DF = re.compile(r"(\bbs\((?:[^(),]|\([^()]*\))*,\s*(?:df\s*=\s*)?)\d+")


def prior_sensitivity(fit: Fit, level: float = LEVEL, **options: Any) -> Validation:
    """Refit a two-stage fit's mixture under Kunkel et al.'s Priors 2 and 3.

    Prior 1 is the fit's own. Prior 2 keeps its medians of a and b, and sets the sds of their logs
    to 0.15 and 0.6. Prior 3 is Dirichlet(30, 1.5, 2) on the shares. The table has each subject's
    mixture parameters under each; `rtstan.plots.prior_sensitivity` draws it. The options are those
    of `fit`.
    """
    model = _with_learned_priors(fit)
    check_lapses(fit)
    check_level(level)
    used = fit.structure.priors
    wide = {
        name: Normal(used[name].arguments[0], prior.sd)
        for name, prior in zip(LAPSE, DIFFUSE, strict=True)
    }
    shares = Dirichlet(*DIFFUSE_SHARES, *used[SHARES_PRIOR].arguments[3:])
    changes: dict[str, Mapping[str, Prior]] = {"Prior 2": wide, "Prior 3": {SHARES_PRIOR: shares}}
    jobs = {
        name: Job(model.replace(priors={**model.priors, **priors}), fit.trials)
        for name, priors in changes.items()
    }
    fits = {"Prior 1": fit} | fit_all(jobs, refit_options(fit, options))
    table = stacked(
        {k: mixture_parameters(f, level).assign(converged=f.converged) for k, f in fits.items()},
        "prior",
    )
    means = table.pivot_table("mean", "prior", "parameter", sort=False)
    return Validation(
        description="The mixture's parameters, averaged over subjects, under the fit's own priors "
        "(1), wide priors on a and b (2), and a wide prior on the shares (3).",
        summary=means.reset_index().rename_axis(columns=None),
        table=table,
        fits=fits,
    )


def knot_sensitivity(
    fit: Fit, knots: Iterable[int] = KNOTS, level: float = LEVEL, **options: Any
) -> Validation:
    """Refit with other numbers of interior knots, and compare the predictions.

    In a model with formulas, every `bs(x, df=...)` changes. Priors that a first stage learned
    are kept. In-sample scores favour more knots; the summary's leave-one-out `elpd` does not. The
    options are those of `fit`.
    """
    check_level(level)
    model = _with_learned_priors(fit)
    given = knots if isinstance(knots, Iterable) else [knots]
    models = {
        n: _with_knots(model, n) for n in sorted({whole_number("knots", n, 0) for n in given})
    }
    if not models:
        raise InputError("Give one or more numbers of knots, such as knots=[3, 5, 7].")
    jobs = {f"{n} knots": Job(other, fit.trials) for n, other in models.items() if other != model}
    refits = fit_all(jobs, refit_options(fit, options))
    fits = {n: refits.get(f"{n} knots", fit) for n in models}
    loos = [each.loo(options.get("executor")) for each in fits.values()]
    replicates = {n: each.replicates() for n, each in fits.items()}
    summary, table = prediction_scores(replicates, level, "knots")
    summary["elpd"] = [loo.elpd for loo in loos]
    summary = summary.join(from_best([loo.pointwise for loo in loos]))
    summary["unreliable"] = [loo.n_unreliable for loo in loos]
    summary["converged"] = [each.converged for each in fits.values()]
    return Validation(
        description="Predictions of the fitted trials with each number of interior knots. "
        "The elpd is leave-one-out, and `unreliable` counts the trials on which it is in doubt. "
        + VERDICTS,
        summary=summary,
        table=table,
        fits={f"{n} knots": each for n, each in fits.items()},
    )


def _with_learned_priors(fit: Fit) -> StagedModel:
    """The fit's model, with what its first stage learned as given priors: it fits in one stage."""
    model, used = staged_model(fit), fit.structure.priors
    return model.replace(priors={**model.priors, **{n: used[n] for n in LAPSE if n in used}})


def _with_knots(model: StagedModel, n: int) -> StagedModel:
    if not isinstance(model, FamilyModel):
        return model.replace(knots=n)

    def changed(text: str) -> str:
        return _DF.sub(rf"\g<1>{n + DEGREE}", text)

    texts = {name: text for name, text in model.formulas().items() if _DF.search(text)}
    if not texts:
        raise InputError("The model has no knots to vary: none of its formulas has bs(x, df=...).")
    priors = {changed(name): prior for name, prior in model.priors.items()}
    return model.replace(priors=priors, **{name: changed(text) for name, text in texts.items()})
