"""A methods paragraph, built from what one fit did, and the works that it cites."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

import pandas as pd

from rtstan.checks.posterior import percent, rounded_up
from rtstan.fit import LEVEL, Fit
from rtstan.models.decomposition.exact import ExactStructure
from rtstan.models.decomposition.fits import DecompositionFit
from rtstan.models.family.model import FAMILY_MODELS
from rtstan.models.family.structure import FamilyStructure
from rtstan.models.shared.structure import HierarchicalStructure
from rtstan.models.two_stage.results import learned_from_subjects
from rtstan.trials import Trials
from rtstan.trials.overview import inferred_facts
from rtstan.trials.truncation_text import bounds_in_words, truncation_in_likelihood
from rtstan.trials.wording import count

REFERENCES = {
    "Carpenter et al., 2017": "Carpenter, B., Gelman, A., Hoffman, M. D., Lee, D., Goodrich, B., "
    "Betancourt, M., Brubaker, M., Guo, J., Li, P., & Riddell, A. (2017). Stan: A probabilistic "
    "programming language. Journal of Statistical Software, 76(1), 1–32.",
    "Hoffman & Gelman, 2014": "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn Sampler: "
    "Adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning "
    "Research, 15, 1593–1623.",
    "Kunkel et al., 2019": "Kunkel, D., Potter, K., Craigmile, P. F., Peruggia, M., & Van Zandt, "
    "T. (2019). A Bayesian race model for response times under cyclic stimulus discriminability. "
    "The Annals of Applied Statistics.",
    "Meibodi et al., 2022": "Meibodi, N., Schubö, A., & Endres, D. M. (2022). Sensorimotor "
    "processes are not a source of much noise: Sensory-motor and decision components of reaction "
    "times. Proceedings of the Annual Meeting of the Cognitive Science Society, 44.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, "
    "P.-C. (2021). Rank-normalization, folding, and localization: An improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis, 16(2), 667–718.",
}


@dataclass(frozen=True)
class Methods:
    paragraph: str
    references: list[str]

    def __str__(self) -> str:
        return "\n\n".join([self.paragraph, *self.references])


def methods(fit: Fit, level: float = LEVEL, checks: pd.DataFrame | None = None) -> Methods:
    """A paragraph for a paper. It reports the predictive `checks`, from `Fit.checks`, if given."""
    model = _MODELS.get(type(fit.model).__name__, _any_model)
    sentences = [
        *(["[THIS FIT DID NOT CONVERGE: DO NOT REPORT IT.]"] if fit.converged is False else []),
        *_data(fit.trials.with_columns(fit.structure.columns)),
        *model(fit),
        *_estimation(fit, level),
        *(_checks(fit, checks) if checks is not None and len(checks) else []),
    ]
    paragraph = " ".join(sentences)
    known = {**REFERENCES}
    for each in FAMILY_MODELS.values():
        known |= each.family.references
    return Methods(paragraph, [known[short] for short in sorted(known) if short in paragraph])


def _listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _time(trials: Trials, seconds: float) -> str:
    return f"{seconds * trials.per_second:g} {trials.unit}"


def _data(trials: Trials) -> Iterator[str]:
    people = count(trials.n_subjects, "participant")
    yield f"We analysed {count(len(trials), 'trial')} from {people}."
    if reasons := trials.set_aside["reason"].value_counts().to_dict():
        listed = "; ".join(f"{reason}: {n:,}" for reason, n in reasons.items())
        yield f"We set aside {count(len(trials.set_aside), 'row')} of the data ({listed})."
    if keep := trials.arguments.get("keep"):
        yield f"Trials were kept where {keep}."
    if trials.truncated and not trials.trimming_was_detected:
        yield f"Response times (RTs) {bounds_in_words(trials)} had been removed."
    elif reasons:
        yield "No other trials were excluded, whatever their response times (RTs)."
    else:
        yield "The analysis did not trim response times (RTs)."
    yield from inferred_facts(trials)


def _unobserved(trials: Trials) -> Iterator[str]:
    """How a model allows for RTs that were not seen."""
    yield from truncation_in_likelihood(trials)
    if trials.deadline is not None and trials.keeps_omissions:
        ends = (_time(trials, x) for x in (trials.deadline.min(), trials.deadline.max()))
        span = " to ".join(dict.fromkeys(ends))
        n = int((trials.response < 0).sum())
        yield f"Trials with no response by the deadline of {span} (n = {n:,}) were right-censored."
    if trials.nogo is not None:
        yield "Withholding a response could also be an unobserved decision for the no-go response."


def _family(fit: Fit) -> Iterator[str]:
    structure = cast(FamilyStructure, fit.structure)
    n = len(fit.trials.accumulators)
    what = f"RTs and choices among {n} responses as" if n > 1 else "RTs as the one-response case of"
    spread = " that was uniform over trials" * structure.ranges.nondecision
    yield f"We modelled {what} {structure.family.methods}, plus a nondecision time{spread}."
    yield from structure.family_in_words()
    yield from filter(None, [structure.responses_in_words()])
    yield from _formulas(structure)
    yield from _mixture_and_priors(fit)


def _mixture_and_priors(fit: Fit) -> Iterator[str]:
    yield _contaminants(fit)
    yield from _unobserved(fit.trials)
    if fit.trials.keeps_omissions:
        yield "Each participant also had a share of trials on which no decision started."
    yield _priors(fit)


def _formulas(structure: HierarchicalStructure, of_group_effects: str = "") -> Iterator[str]:
    """`of_group_effects` is a sentence for those that are not normal on the links' scales."""
    by_link = structure.design.formulas_by_link()
    for link, formulas in by_link.items():
        yield f"On the {link} scale, we estimated {'; '.join(formulas)}."
    if any("|" in formula for formulas in by_link.values() for formula in formulas):
        scales = "those scales" if len(by_link) > 1 else "that scale"
        yield of_group_effects or f"Group-level effects were normal on {scales}."
    if structure.fixed:
        yield f"We fixed {_listed(structure.fixed_in_words())}."


def _cyclic_race(fit: Fit) -> Iterator[str]:
    arguments = fit.model.arguments()
    periods = [f"{period:g}" for period in arguments["periods"]]
    yield (
        "We modelled RTs and accuracy with a hierarchical race of a correct and an incorrect "
        f"inverse Gaussian process (Kunkel et al., 2019). Rates depended on {arguments['factor']}, "
        "and thresholds followed a cubic spline over trials with "
        f"{count(arguments['knots'], 'interior knot')}."
    )
    if periods:
        yield f"The correct rate also had harmonics with periods of {_listed(periods)} trials."
    yield from _mixture_and_priors(fit)


def _contaminants(fit: Fit) -> str:
    kind, shares = fit.model.arguments()["contaminants"], "with each participant's share estimated"
    contaminants = cast(HierarchicalStructure, fit.structure).contaminants
    shares += " hierarchically" * contaminants.pooled
    if kind is None:
        return "The model had no contaminant component."
    if kind == "uniform":
        return f"Contaminants were a uniform mixture component, {shares}."
    if kind == "fast":
        return f"Fast guesses were a log-normal mixture component, {shares}."
    text = f"Fast guesses and slow lapses were log-normal mixture components, {shares}"
    if contaminants.learns_accuracy and contaminants.mixture.above_chance:
        text += "; the lapses' accuracy was estimated, at chance or above"
    if learned_from_subjects(fit):
        text += "; the lapses' priors came from a first fit to the same data (Kunkel et al., 2019)"
        if "sd_of_log_estimates" in fit.tables["lapse_priors"]:  # older fits had the paper's rule
            text += ", and were widened to allow for the number of participants behind them"
    elif fit.stages:
        text += "; the lapses had the diffuse Prior 2 of Kunkel et al. (2019)"
        text += ", moved to the task's time scale" * _follows_time_scale(fit)
    return f"{text}."


def _decomposition(fit: Fit) -> Iterator[str]:
    family = fit.model.arguments().get("sensorimotor")
    yield (
        "We modelled each RT as the sum of an inverse Gaussian decision time and a sensorimotor "
        f"time (family: {family}), with a mixture component for outliers (Meibodi et al., 2022). "
        "Responses were not modelled."
    )
    yield from cast(DecompositionFit, fit).notes()
    if isinstance(structure := fit.structure, ExactStructure):
        yield (
            "The components were integrated out numerically, with a known noise standard deviation "
            f"of {1000 * structure.noise_sd:g} ms."
        )
        yield from truncation_in_likelihood(fit.trials)
        yield from _formulas(
            structure,
            "Participants were pooled hierarchically: their effects were multivariate normal, with "
            "the intercepts in coordinates that separate the mean and spread of RT from their "
            "division between the components.",
        )
        yield _priors(fit)


def _any_model(fit: Fit) -> Iterator[str]:
    yield f"We fitted the model {type(fit.model).__name__}."


_MODELS = {
    **dict.fromkeys(FAMILY_MODELS, _family),
    "CyclicRace": _cyclic_race,
    "Decomposition": _decomposition,
}


def _follows_time_scale(fit: Fit) -> bool:
    """Whether its defaults differ from those of a half-second task."""
    return fit.trials.time_scale != 1 and isinstance(fit.structure, HierarchicalStructure)


def _priors(fit: Fit) -> str:
    text = "Priors were the software's defaults"
    if _follows_time_scale(fit):
        text += f" for a time scale of {fit.trials.time_scale:g} (a half-second task's is 1)"
    priors = fit.model.arguments().get("priors") or {}
    given = "; ".join(f"{name} ~ {prior}" for name, prior in priors.items())
    return f"{text}, except {given}." if given else f"{text}."


def _estimation(fit: Fit, level: float) -> Iterator[str]:
    software = f"rtstan {fit.run['versions']['rtstan']}"
    if fit.sampled:
        yield from _sampling(fit, software)
        yield f"We report posterior means with central {percent(level)} credible intervals."
        if any(effect.bf10() for effect in fit.term_effects):
            yield (
                "Each term's Bayes factor (BF10) is the Savage-Dickey density ratio for its "
                "population coefficients, with the other terms and the participants' own effects "
                "kept in both models."
            )
    else:
        yield (
            f"We report point estimates after {fit.run['iterations']:,} iterations of variational "
            f"EM on each participant, in {software}. With this method the sensorimotor mean "
            "reflects its starting value, and its standard deviation the number of iterations."
        )


def _sampling(fit: Fit, software: str) -> Iterator[str]:
    run, sizes = fit.run, fit.posterior.sizes
    yield (
        f"We sampled the posterior with {software}, using the No-U-Turn Sampler (Hoffman & "
        f"Gelman, 2014) in Stan (Carpenter et al., 2017): {sizes['chain']} chains of "
        f"{sizes['draw']:,} draws after warm-up, with seed {run['seed']}."
    )
    if restarts := [attempt for attempt in run["attempts"] if attempt["action"] == "restart"]:
        yield (
            "After divergent transitions, sampling was restarted with a target acceptance rate "
            f"of {restarts[-1]['target_acceptance']}."
        )
    if (rows := (run.get("quadrature") or [{}])[-1]).get("width") or rows.get("error_sd"):
        how = "summed over trials" if rows["width"] else "integrated"
        yield (
            f"The likelihood was {how} by quadrature; over posterior draws, its error "
            f"in the total log likelihood had a standard deviation of {rows['error_sd']:.1g}."
        )
    divergences = count(run["divergences"], "divergent transition")
    yield (
        f"The chains had {divergences if run['divergences'] else 'no divergent transitions'}, and "
        f"population-level quantities had R-hat of at most {rounded_up(run['max_r_hat'])} and bulk "
        f"effective sample sizes of at least {int(run['min_ess_bulk']):,} (Vehtari et al., 2021)."
    )


def _checks(fit: Fit, checks: pd.DataFrame) -> Iterator[str]:
    failed = checks.loc[~checks["passed"], "check"]
    found = f"misfit in {_listed(failed)}" if len(failed) else "no substantial misfit"
    yield (
        f"Posterior predictive checks with {len(fit.replicates())} simulated data sets compared "
        f"{_listed(checks['check'])}; they found {found}."
    )
