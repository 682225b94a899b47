"""Recovery from data with and without contaminants, by models with and without the mixture."""

from typing import Any

import numpy as np
import pandas as pd

from rtstan.checks.posterior import check_level
from rtstan.errors import InputError
from rtstan.fit import LEVEL, Fit
from rtstan.models.two_stage.stages import FIRST, share_names
from rtstan.studies.pairing import estimates_beside_truth
from rtstan.studies.study import Job, Validation, fit_all, race_model, refit_options, stacked
from rtstan.studies.truth import Source, Truth

COGNITIVE = ("nu", "alpha", "rate", "threshold", "nondecision")
MIXTURE, PLAIN = "mixture", "no mixture"


def contamination_recovery(fit: Fit, level: float = LEVEL, **options: Any) -> Validation:
    """Simulate the fit's design from one posterior draw, with and without its contaminants; fit
    each data set with and without the mixture; and compare the subjects' estimates with the truth.

    In the summary, `bias` and `rmse` are of the log of the posterior mean, and `coverage` is the
    share of true values inside their intervals. The options are those of `fit`.
    """
    model, trials = race_model(fit), fit.trials
    if model.contaminants is None:
        raise InputError("This study simulates a fit's contaminants, so it needs a fit with some.")
    check_level(level)
    settings = refit_options(fit, options)
    source, rng = Source.of(fit, model, trials), np.random.default_rng([settings.seed, 3])
    truth = source.draw(rng)
    omissions = [name == "omission_share" for name in share_names(fit.structure)]
    truths = {"clean": truth | {"share": truth["share"] * omissions}, "contaminated": truth}

    plain = model.with_fewer_contaminants(None, trials)
    plain_is_first_stage = model.learns_priors and model.first_contaminants is None
    jobs = {}
    for data, values in truths.items():
        outcomes = source.simulate(values, rng)
        jobs[f"{data}, {MIXTURE}"] = Job(model, trials, outcomes)
        if not plain_is_first_stage:
            jobs[f"{data}, {PLAIN}"] = Job(plain, trials, outcomes)
    fits = fit_all(jobs, settings)
    if plain_is_first_stage:
        fits |= {f"{data}, {PLAIN}": fits[f"{data}, {MIXTURE}"].stages[FIRST] for data in truths}

    def compared(refit: Fit) -> pd.DataFrame:
        table = estimates_beside_truth(refit, Truth(fit.structure.natural(truth)), level)
        kept = table["subject"].notna() & table["parameter"].isin(COGNITIVE)
        return table[kept].drop(columns="quantity").assign(converged=refit.converged)

    tables = {
        data: stacked({m: compared(fits[f"{data}, {m}"]) for m in (PLAIN, MIXTURE)}, "model")
        for data in truths
    }
    table = stacked(tables, "simulated")
    return Validation(
        description=f"Recovery of the subjects' parameters from one draw of {source.description}, "
        f"with seed {settings.seed}. Bias and rmse are on the log scale.",
        summary=_summary(table),
        table=table,
        fits=fits,
    )


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    error = np.log(table["mean"] / table["truth"])
    inside = table["truth"].between(table["lower"], table["upper"])
    keys = [table[name] for name in ("simulated", "model", "parameter", "match") if name in table]
    each = pd.DataFrame({"bias": error, "rmse": error**2, "coverage": inside})
    means = each.groupby(keys, sort=False, dropna=False).mean()
    return means.assign(rmse=np.sqrt(means["rmse"])).reset_index()
