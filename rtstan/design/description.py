"""A design in words."""

from collections.abc import Iterable, Sequence

from rtstan.design.formula import write_terms
from rtstan.design.grouping import SecondFactor
from rtstan.design.predictor import LinearPredictor, Varying
from rtstan.trials import Trials


def completed_formula(
    parameter: LinearPredictor, n_subjects: int, second: SecondFactor | None
) -> str:
    """The formula with every interaction and group term written out."""
    pieces = [write_terms(parameter.terms)]
    if n_subjects > 1:
        pieces += _group_terms(parameter.by_subject, "subject") or ["(0 | subject)"]
    if second:
        pieces += _group_terms(parameter.by_second, second.name)
    return " + ".join(pieces)


def formulas_by_link(
    parameters: Sequence[LinearPredictor], n_subjects: int, second: SecondFactor | None
) -> dict[str, list[str]]:
    """Each completed formula with its left-hand side, under the name of its link."""
    by_link: dict[str, list[str]] = {}
    for p in parameters:
        formula = f"{p.name} ~ {completed_formula(p, n_subjects, second)}"
        by_link.setdefault(p.parameter.link.name, []).append(formula)
    return by_link


def describe(
    parameters: Sequence[LinearPredictor], trials: Trials, second: SecondFactor | None
) -> str:
    n_subjects = len(trials.subjects)
    used = {name for parameter in parameters for name in parameter.variables}
    by_link = formulas_by_link(parameters, n_subjects, second)
    sections = {
        **{f"Formulas ({link} link)": lines for link, lines in by_link.items()},
        "Predictors": list(dict.fromkeys(_predictors(parameters, n_subjects))),
        "Variation": list(_variation(parameters, n_subjects, second)),
        "Note": [
            f"{name} is the accumulators' here, not your column {name!r}; to use that, rename it"
            for name in ("match", "accumulator")
            if name in used and name in trials.names
        ],
    }
    return "\n".join(
        "\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines
    )


def _group_terms(varying: Varying, group: str) -> list[str]:
    bars = {"|": varying.correlated_terms, "||": varying.independent_terms}
    return [f"({write_terms(terms)} {bar} {group})" for bar, terms in bars.items() if terms]


def _predictors(parameters: Sequence[LinearPredictor], n_subjects: int) -> Iterable[str]:
    for parameter in parameters:
        for atom, encoder in parameter.encoders.items():
            where = "between" if atom in parameter.between else "within"
            scope = f"; {where} subjects" if n_subjects > 1 else ""
            yield f"{atom.name}: {encoder.describe()}{scope}"


def _variation(
    parameters: Sequence[LinearPredictor], n_subjects: int, second: SecondFactor | None
) -> Iterable[str]:
    if n_subjects == 1:
        yield "one subject, so no subject effects"
    else:
        yield f"subject ({n_subjects:,} levels): {_count([p.by_subject for p in parameters])}"
    if second:
        relation = "nested in subjects" if second.nested else "fitted as crossed with subjects"
        counts = _count([p.by_second for p in parameters])
        yield f"{second.name} ({len(second.levels):,} levels, {relation}): {counts}"


def _count(varying: Sequence[Varying]) -> str:
    correlated = sum(len(v.correlated) for v in varying)
    total = correlated + sum(len(v.independent) for v in varying)
    if total < 2:
        return "1 effect each" if total else "no effects"
    how_many = "none" if correlated < 2 else "all" if correlated == total else correlated
    return f"{total} effects each, {how_many} correlated"
