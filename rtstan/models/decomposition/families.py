"""Comparing sensorimotor families: the paper's Table 2, and the subjects behind it."""

import warnings
from concurrent.futures import Executor

import pandas as pd

from rtstan.checks.comparison import ComparisonWarning, compare
from rtstan.fit import Fit, NotConvergedWarning

SENSORIMOTOR = ["sensorimotor_mean", "sensorimotor_sd"]
SCORES = ["elpd", "elpd_diff", "se_diff", "se_diff_subjects", "margin", "verdict"]


def family_tables(fits: dict[str, Fit], executor: Executor | None) -> dict[str, pd.DataFrame]:
    """The tables "families", best first, and "family_subjects", with a row for each subject too.

    Sampled fits are scored by LOO, and only if there are several.
    """
    with warnings.catch_warnings():  # the table's own columns say all that these would
        warnings.simplefilter("ignore", NotConvergedWarning)
        warnings.simplefilter("ignore", ComparisonWarning)
        first = next(iter(fits.values()))
        ranking = pd.DataFrame({"family": list(fits)})
        by_family = {family: _by_subject(fit) for family, fit in fits.items()}
        if not first.sampled:
            for family, fit in fits.items():
                by_family[family]["free_energy"] = fit.tables["free_energy"][
                    "free_energy"
                ].to_numpy()
            energy = pd.Series([table["free_energy"].sum() for table in by_family.values()])
            ranking = ranking.assign(free_energy=energy, free_energy_diff=energy - energy.min())
            ranking = ranking.sort_values("free_energy")
        elif len(fits) > 1:
            ranking = compare(fits, executor=executor).rename(columns={"model": "family"})
            ranking = ranking[["family", *SCORES, "caveats"]]
            ranking["converged"] = [fits[name].converged for name in ranking["family"]]
            for family, fit in fits.items():
                elpd = fit.loo().pointwise.groupby("subject")["elpd"].sum()
                by_family[family]["elpd"] = elpd
    subjects = pd.concat(by_family, names=["family", "subject"]).reset_index()
    means = subjects.groupby("family")[["outliers", *SENSORIMOTOR]].mean()
    table = ranking.join(means, on="family").assign(unit=first.trials.unit)
    order = sorted(table.columns, key=lambda name: name == "caveats")
    return {"families": table[order].reset_index(drop=True), "family_subjects": subjects}


def _by_subject(fit: Fit) -> pd.DataFrame:
    """Each subject's mean outlier probability over their RTs, and their sensorimotor time.

    With a formula, that is the mean over the conditions in `Fit.estimates`.
    """
    trials, per_trial = fit.trials, fit.tables["per_trial"]
    means = fit.estimates().dropna(subset="subject").pivot_table("mean", "subject", "parameter")
    table = means.reindex(index=trials.subjects, columns=SENSORIMOTOR, fill_value=0.0)
    table = table.assign(**{n: x for n, x in fit.structure.fixed.items() if n in SENSORIMOTOR})
    p_outlier = per_trial["p_outlier"].where(pd.notna(trials.rt))
    table.insert(0, "outliers", p_outlier.groupby(trials.subject).mean().to_numpy())
    return table.rename_axis(columns=None)
