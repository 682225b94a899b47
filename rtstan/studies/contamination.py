"""Recovery from data with and without contaminants, by models with and without the mixture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rtstan.checks.posterior import check_level
from rtstan.errors import InputError
from rtstan.families.base import Parameter
from rtstan.fit import LEVEL, Fit
from rtstan.models.two_stage.stages import FIRST, share_names
from rtstan.studies.pairing import estimates_beside_truth
from rtstan.studies.study import Job, Validation, fit_all, refit_options, stacked, staged_model
from rtstan.studies.truth import Source, Truth

MIXTURE, PLAIN = "mixture", "no mixture"


def contamination_recovery(fit: Fit, level: float = LEVEL, **options: Any) -> Validation:
    """Simulate the fit's design from one posterior draw, with and without its contaminants; fit
    each data set with and without the mixture; and compare the subjects' estimates with the truth.

    In the summary, `bias` and `rmse` are of the posterior mean, taken to the parameter's link
    scale, and `coverage` is the share of true values inside their intervals. The options are
    those of `fit`.
    """
    model, trials = staged_model(fit), fit.trials
    if model.contaminants is None:
        raise InputError("This study simulates a fit's contaminants, so it needs a fit with some.")
    check_level(level)
    settings = refit_options(fit, options)
    source, rng = Source.of(fit, model, trials), np.random.default_rng([settings.seed, 3])
    truth = source.draw(rng)
    omissions = [name == "omission_share" for name in share_names(fit.structure)]
    truths = {"clean": truth | {"share": truth["share"] * omissions}, "contaminated": truth}

    simulated = {data: Job(model, trials, source.simulate(x, rng)) for data, x in truths.items()}
    try:
        plain = model.with_fewer_contaminants(None, simulated["contaminated"].data())
    except InputError as error:
        raise InputError(
            "This study also fits simulated, contaminated data with no mixture, which this model "
            f"cannot do: {error}"
        ) from error
    plain_is_first_stage = model.learns_priors and model.first_contaminants is None
    jobs = {}
    for data, job in simulated.items():
        jobs[f"{data}, {MIXTURE}"] = job
        if not plain_is_first_stage:
            jobs[f"{data}, {PLAIN}"] = Job(plain, trials, job.outcomes)
    fits = fit_all(jobs, settings)
    if plain_is_first_stage:
        fits |= {f"{data}, {PLAIN}": fits[f"{data}, {MIXTURE}"].stages[FIRST] for data in truths}

    parameters = fit.structure.parameters

    def compared(refit: Fit) -> pd.DataFrame:
        table = estimates_beside_truth(refit, Truth(fit.structure.natural(truth)), level)
        kept = table["subject"].notna() & table["parameter"].isin(list(parameters))
        return table[kept].drop(columns="quantity").assign(converged=refit.converged)

    tables = {
        data: stacked({m: compared(fits[f"{data}, {m}"]) for m in (PLAIN, MIXTURE)}, "model")
        for data in truths
    }
    table = stacked(tables, "simulated")
    links = ", ".join(f"{name}: {parameter.link.name}" for name, parameter in parameters.items())
    return Validation(
        description=f"Recovery of the subjects' parameters from one draw of {source.description}, "
        f"with seed {settings.seed}. Bias and rmse are on each parameter's link scale ({links}).",
        summary=_summary(table, parameters),
        table=table,
        fits=fits,
    )


def _summary(table: pd.DataFrame, parameters: Mapping[str, Parameter]) -> pd.DataFrame:
    error = pd.Series(np.nan, table.index)
    for name, parameter in parameters.items():
        rows = table["parameter"] == name
        mean, truth = parameter.link.forward(table.loc[rows, ["mean", "truth"]].to_numpy().T)
        error[rows] = mean - truth
    inside = table["truth"].between(table["lower"], table["upper"])
    keys = [table[name] for name in ("simulated", "model", "parameter", "match") if name in table]
    each = pd.DataFrame({"bias": error, "rmse": error**2, "coverage": inside})
    means = each.groupby(keys, sort=False, dropna=False).mean()
    return means.assign(rmse=np.sqrt(means["rmse"])).reset_index()
