"""Every term's size and Bayes factor: as a table, and in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rtstan.checks.posterior import check_level, decimals, interval, percent
from rtstan.checks.savage_dickey import TermEvidence, savage_dickey
from rtstan.structure import Draws, Structure, Term

SAW_THE_DATA = (
    "A two-stage fit has no Bayes factors: its lapses' priors were learned from these trials, and "
    "every term's evidence depends on them. Fit with the default contaminants, or give the priors "
    "'log a' and 'log b'."
)
STRENGTHS = {30: "very strong", 10: "strong", 3: "moderate"}
MEASURES = {"log": "ratio", "logit": "odds ratio", "identity": "difference"}
COLUMNS = (
    *("parameter", "term", "contrast", "mean", "lower", "upper", "level", "unit", "bf10"),
    *("bf10_is_bound", "bf10_error", "bf10_half_width", "bf10_double_width", "note", "sentence"),
)


@dataclass(frozen=True)
class Effect:
    """A term and its evidence, with its parameter's `link` and `unit`."""

    term: Term
    evidence: TermEvidence
    link: str
    unit: str

    @property
    def is_of_match(self) -> bool:
        """Whether it says only that people do better than chance, which is no study's question."""
        return self.term.name == "match"

    def measure(self) -> str:
        """What `size` gives. An interaction compares one of them with another."""
        measure = MEASURES[self.link]
        return f"{measure.split()[-1]} of {measure}s" if self.term.order > 1 else measure

    def size(self, level: float) -> tuple[str, str]:
        """The measure and its interval, as text. For a ratio, the mean is a geometric one."""
        values = self.term.step * self.term.size
        found = np.array([values.mean(), *interval(values, level)])
        mean, lower, upper = found if self.link == "identity" else np.exp(found)
        places = decimals(lower, upper)
        unit = f" {self.unit}" * (self.link == "identity")
        return f"{mean:z.{places}f}{unit}", f"[{lower:z.{places}f}, {upper:z.{places}f}]"

    def bf10(self, value: float | None = None) -> str:
        """Two significant figures of the Bayes factor, or of that under another prior."""
        value = self.evidence.bf10 if value is None else value
        if math.isnan(value):
            return ""
        rounded = float(f"{value:.2g}")
        text = f"{rounded:,g}" if 1e-4 <= rounded < 1e6 else f"{rounded:.1e}"
        return f"> {text}" if self.evidence.is_bound else text

    def sentence(self, level: float) -> str:
        facts, moderators = self._facts(level), " and ".join(self.term.moderators)
        if bf10 := self.bf10():
            facts += f", BF10 {bf10}" if self.evidence.is_bound else f", BF10 = {bf10}"
        text = f"{self._claim()}{f', averaged over {moderators}' * bool(moderators)} ({facts})."
        if matching := self.term.if_matching:
            text += f" For match = True alone: {replace(self, term=matching)._facts(level)}."
        return text

    def _facts(self, level: float) -> str:
        contrast, (mean, ends) = self.term.step_contrast or self.term.contrast, self.size(level)
        return f"{contrast}; {self.measure()} = {mean}, {percent(level)} CI {ends}"

    def _claim(self) -> str:
        term, bf10 = self.term, self.evidence.bf10
        cause = f"the interaction {term.name}" if term.order > 1 else term.name
        if strength := _strength(bf10):
            claim = (
                term.claims[int(term.size.mean() > 0)] if term.claims else f"depended on {cause}"
            )
            return f"There was {strength} evidence that {term.parameter} {claim}"
        if math.isnan(bf10) or self.evidence.is_bound:
            return f"We estimated the effect of {cause} on {term.parameter}"
        if strength := _strength(1 / bf10):
            return f"There was {strength} evidence against an effect of {cause} on {term.parameter}"
        return f"The evidence was inconclusive about an effect of {cause} on {term.parameter}"


def find_effects(structure: Structure, draws: Draws, prior_saw_data: bool) -> list[Effect]:
    def evidence(term: Term) -> TermEvidence:
        if isinstance(term.coefficients, str):
            return TermEvidence(note=term.coefficients)
        return (
            TermEvidence(note=SAW_THE_DATA) if prior_saw_data else savage_dickey(term.coefficients)
        )

    return [
        Effect(
            term,
            evidence(term),
            structure.parameters[term.parameter].link.name,
            structure.units.get(term.parameter, ""),
        )
        for term in structure.terms(draws)
    ]


def as_table(effects: Sequence[Effect], level: float) -> pd.DataFrame:
    """That of `Fit.effects`."""
    check_level(level)
    rows = []
    for effect in effects:
        term, found = effect.term, effect.evidence
        unit = effect.unit if effect.link == "identity" else f"log {MEASURES[effect.link]}"
        size = term.size.mean(), *interval(term.size, level), level, unit
        evidence = found.bf10, found.is_bound, found.error, found.narrower, found.wider, found.note
        rows.append(
            (term.parameter, term.name, term.contrast, *size, *evidence, effect.sentence(level))
        )
    return pd.DataFrame(rows, columns=list(COLUMNS))


def for_reading(effects: Sequence[Effect], level: float) -> pd.DataFrame:
    """The same as text, on the natural scale, with `match` last."""
    rows = []
    for effect in in_reading_order(effects):
        term, found = effect.term, effect.evidence
        error = "" if math.isnan(found.error) else f" ±{max(found.error, 0.01):.0%}"
        rows.append(
            {
                "parameter": term.parameter,
                "term": term.name,
                "contrast": term.step_contrast or term.contrast,
                "measure": effect.measure(),
                "size": " ".join(effect.size(level)),
                "BF10": effect.bf10() + error,
                "half": effect.bf10(found.narrower),
                "double": effect.bf10(found.wider),
            }
        )
    table = pd.DataFrame(rows)
    if rows and all(effect.term.variables for effect in effects):  # the contrast names the term
        table = table.drop(columns="term")
    return table.loc[:, (table != "").any()]


def in_reading_order(effects: Sequence[Effect]) -> list[Effect]:
    return sorted(effects, key=lambda effect: effect.is_of_match)


def notes(effects: Sequence[Effect]) -> list[str]:
    """What a reader of `for_reading` needs to know."""
    key = (
        "BF10 is the evidence for the term, ± its Monte Carlo error; half and double are with its "
        "prior half and twice as wide."
    )
    found = [key] * any(effect.bf10() for effect in effects)
    if any(effect.term.moderators for effect in effects):
        found.append("A term that is part of an interaction is averaged over the rest of it.")
    return found + list(dict.fromkeys(filter(None, (effect.evidence.note for effect in effects))))


def _strength(bayes_factor: float) -> str:
    return next((words for least, words in STRENGTHS.items() if bayes_factor >= least), "")
