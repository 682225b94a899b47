"""Power: how often a planned experiment would show the effects that it is meant to find."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rtstan.arrays import Floats
from rtstan.checks.groups import By
from rtstan.checks.posterior import interval, percent
from rtstan.design import Design
from rtstan.engine.options import Options
from rtstan.engine.workers import keeping
from rtstan.errors import InputError, whole_number
from rtstan.fit import LEVEL, Fit, NotConvergedWarning
from rtstan.models.base import Model
from rtstan.models.chosen.population import SPREAD, Population, Spread, Values
from rtstan.studies.recovery import REPLICATIONS
from rtstan.studies.simulation import Scorer, Simulation
from rtstan.studies.study import UNCONVERGED, Study, check_is_model
from rtstan.studies.truth import Source, Truth
from rtstan.trials import Trials
from rtstan.trials.plan import Plan

SIZE = ["subjects", "trials"]
TERM = ["parameter", "term"]
OWN_RULE = "decide"  # in place of a parameter, for the user's own rules
Decide = Callable[[Fit], Any]
Sizes = int | Iterable[int] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Power(Study):
    """The result of `power`.

    Attributes
    ----------
    decisions
        For each size, `replication` and term: whether it was `detected`; and, if it has one
        coefficient, that one's `truth`, `mean`, `lower` and `upper`, on the link scale.
    simulations
        The study of each size, by its numbers of subjects and of trials. Each has `data`.
    """

    level: float
    decisions: pd.DataFrame
    simulations: dict[tuple[int, int], Simulation]

    def summary(self) -> pd.DataFrame:
        """The `power` for each term at each size, with its own interval over the replications.

        Where a term is `null`, that is its rate of false alarms. `wrong_sign` is the share of
        replications that detected an effect in the wrong direction, and they count in `power`.
        """
        table = self.decisions.merge(self.runs[[*SIZE, "replication", "status"]])
        rows = [
            dict(zip(TERM + SIZE, key, strict=True)) | self._scores(part)
            for _, of_term in table.groupby(TERM, sort=False)
            for key, part in of_term.groupby(TERM + SIZE, sort=False)
        ]
        return pd.DataFrame(rows)

    def __str__(self) -> str:
        summary = self.summary()
        is_null = summary["null"].fillna(False).to_numpy(dtype=bool)
        shown = summary[[*TERM, *SIZE, "power", "lower", "upper"]]
        if is_null.any():
            shown = shown.assign(note=np.where(is_null, "no effect: false alarms", ""))
        shortfalls = [
            f"With {subjects:,} subjects and {trials:,} trials: {text}"
            for (subjects, trials), each in self.simulations.items()
            if (text := each.shortfall())
        ]
        rule = (
            f"A term is detected if its {percent(self.level)} interval excludes zero. The bounds "
            "are those of the power, from so many replications."
        )
        account = " ".join([self.description, *(shortfalls or ["Every fit converged."])])
        return f"{account}\n\n{rule}\n{shown.to_string(index=False, float_format='{:.2f}'.format)}"

    def _scores(self, rows: pd.DataFrame) -> dict[str, Any]:
        detected, truth = rows["detected"], rows["truth"].iloc[0]
        bounds = stats.binomtest(detected.sum(), len(rows)).proportion_ci(self.level, "wilson")
        is_wrong = detected & (rows["mean"] * truth < 0)
        return {
            "power": detected.mean(),
            "lower": bounds.low,
            "upper": bounds.high,
            "null": rows["null"].iloc[0],
            "truth": truth,
            "wrong_sign": is_wrong.mean() if abs(truth) > 0 else np.nan,
            "width": (rows["upper"] - rows["lower"]).mean(),
            "replications": len(rows),
            "unconverged": int((rows["status"] == UNCONVERGED).sum()),
            "level": self.level,
        }


@dataclass(frozen=True)
class ChosenSource(Source):
    """Each data set has new subjects from one population."""

    population: Population

    def draw(self, rng: np.random.Generator) -> dict[str, Floats]:
        return self.population.draw(rng)


def power(
    model: Model,
    plan: Plan | Trials,
    values: Values,
    *,
    spread: Spread = SPREAD,
    subjects: Sizes = None,
    trials: Sizes = None,
    replications: int = REPLICATIONS,
    level: float = LEVEL,
    decide: Decide | None = None,
    columns: By = None,
    **options: Any,
) -> Power:
    """Simulate experiments from chosen values, fit each, and count those that show each effect.

    A term of a formula is detected if its central interval excludes zero. For a term of several
    coefficients, it is their ellipsoid of the same probability.

    Parameters
    ----------
    plan, values, spread
        As in `Model.simulate`. Every replication has new subjects.
    subjects, trials
        Numbers to try in place of the plan's, in every combination.
    decide
        Further rules: `decide(fit)` gives True or False, or a dict of those by name.
    columns
        Those that `decide` needs besides the declared and modelled ones.
    options
        Those of `Model.fit`, such as `seed`. The `executor` runs whole replications.
    """
    check_is_model(model)
    settings, n = Options.of(**options), whole_number("replications", replications, 1)
    if decide is not None and not callable(decide):
        raise InputError("decide is a function, which takes a fit and gives True or False.")
    populations = [
        Population.of(model, each, values, spread) for each in _sized(plan, subjects, trials)
    ]  # all made first, so that bad input is refused before any sampling
    if decide is None and not _terms(populations[0].structure.design):
        raise InputError(
            "This model has no effect to detect. Give a parameter a formula with a predictor, "
            "such as threshold='emphasis', or give decide= a rule of your own."
        )
    scorers: dict[str, Scorer] = {"decisions": partial(_decisions, level, decide)}
    simulations, runs, decisions = {}, [], []
    with keeping():  # so that an interrupted study resumes at any size
        for population in populations:
            blank = population.structure.trials
            size = blank.n_subjects, round(len(blank) / blank.n_subjects)
            settings.tell(f"{size[0]:,} subjects with {size[1]:,} trials each")
            source = ChosenSource(
                population.structure, None, blank, False, "chosen values", population
            )
            study = Simulation.run(model, blank, scorers, n, level, settings, source, None, columns)
            simulations[size] = study
            runs.append(_with_size(study.runs, size))
            scored = study.tables["decisions"].merge(_truths(population), how="left", on=TERM)
            decisions.append(_with_size(scored, size))
    return Power(
        description=f"{n:,} experiments of each size were simulated from chosen values, with a "
        f"spread of {spread} and seed {settings.seed}, and fitted with {type(model).__name__}.",
        runs=pd.concat(runs, ignore_index=True),
        level=level,
        decisions=pd.concat(decisions, ignore_index=True),
        simulations=simulations,
    )


def _sized(plan: Any, subjects: Sizes, trials: Sizes) -> list[Plan | Trials]:
    if not isinstance(plan, Plan):
        if isinstance(plan, Trials) and (subjects is not None or trials is not None):
            raise InputError(
                "Real trials have their own numbers of subjects and trials. To try others, "
                "describe the design with rtstan.plan."
            )
        return [plan]
    sizes = []
    for name, wanted in {"subjects": subjects, "trials": trials}.items():
        given: Any = getattr(plan, name) if wanted is None else wanted
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        listed = list(given) if is_several else []
        sizes.append(dict.fromkeys(whole_number(name, n, 1) for n in listed or [given]))
    return [dataclasses.replace(plan, subjects=j, trials=n) for j, n in itertools.product(*sizes)]


def _terms(design: Design) -> dict[Any, np.ndarray]:
    """Where each term's coefficients are in beta, by parameter and term. Intercepts are not."""
    effects = design.coefficients[~design.coefficients["intercept"]]
    return {key: rows.index.to_numpy() for key, rows in effects.groupby(TERM, sort=False)}


def _truths(population: Population) -> pd.DataFrame:
    beta = population.beta
    rows = [
        (*key, not beta[at].any(), beta[at[0]] if len(at) == 1 else np.nan)
        for key, at in _terms(population.structure.design).items()
    ]
    table = pd.DataFrame(rows, columns=[*TERM, "null", "truth"])
    return table.astype({"null": "boolean", "truth": float})


def _decisions(level: float, decide: Decide | None, fit: Any, _: Truth) -> pd.DataFrame:
    beta = fit.draws()["beta"]
    rows = [
        dict(zip(TERM, key, strict=True)) | _judged(beta[:, at], level)
        for key, at in _terms(fit.structure.design).items()
    ]
    for name, detected in (_own_decisions(decide, fit) if decide else {}).items():
        rows.append({"parameter": OWN_RULE, "term": str(name), "detected": bool(detected)})
    return pd.DataFrame(rows).reindex(columns=[*TERM, "detected", "mean", "lower", "upper"])


def _judged(draws: Floats, level: float) -> dict[str, Any]:
    """From draws by a term's coefficients."""
    if draws.shape[1] == 1:
        lower, upper = interval(draws[:, 0], level)
        detected = bool(lower > 0 or upper < 0)
        return {"detected": detected, "mean": draws.mean(), "lower": lower, "upper": upper}
    offsets = np.vstack([np.zeros(draws.shape[1]), draws]) - draws.mean(axis=0)
    distance = np.vecdot(offsets, np.linalg.solve(np.cov(draws.T), offsets.T).T)
    return {"detected": bool(distance[0] > np.quantile(distance[1:], level))}


def _own_decisions(decide: Decide, fit: Fit) -> dict[Any, Any]:
    with warnings.catch_warnings(action="ignore", category=NotConvergedWarning):
        given = decide(fit)
    decisions = dict(given) if isinstance(given, Mapping | pd.Series) else {"": given}
    if not decisions or not all(isinstance(each, bool | np.bool_) for each in decisions.values()):
        raise InputError(
            f"decide must give True or False, or a dict of those by name, not {str(given)[:60]!r}."
        )
    return decisions


def _with_size(table: pd.DataFrame, size: tuple[int, int]) -> pd.DataFrame:
    return table.assign(subjects=size[0], trials=size[1])[[*SIZE, *table]]
