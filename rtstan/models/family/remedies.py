"""What to try next, when a family's fit fails a check."""

import json
import shlex

from rtstan.families import MODEL_NAMES, get_family
from rtstan.families.base import Family, Parameter
from rtstan.families.misfits import SLOW_ERRORS
from rtstan.models.shared.structure import HierarchicalStructure

OTHER_FAMILIES = ("lba", "diffusion", "race")  # in the order that they are suggested


def remedy(structure: HierarchicalStructure, family: Family, misfit: str) -> str:
    """The smallest change that could mend it, as an argument and as an option, or else nothing.

    That is to allow contaminants, to estimate the parameter that mends it, to give that parameter
    subject effects, and last to change the family.
    """
    mixture = structure.contaminants.mixture
    if misfit != SLOW_ERRORS and not (mixture.fast or mixture.slow):
        return 'contaminants="default" (--contaminants default)'
    if parameter := _mending(family, misfit):
        if parameter.name not in structure.parameters:
            return "{} ({})".format(*_estimated(parameter, structure))
        is_shared = parameter.name not in set(structure.design.effects["parameter"])
        if is_shared and parameter.is_variability and structure.trials.n_subjects > 1:
            formula = structure.design.formulas[parameter.name] + " + (1 | subject)"
            return "{} ({})".format(*_given(parameter, formula))
    for name in OTHER_FAMILIES:
        other = get_family(name)
        fits = other.n_responses in (None, len(structure.trials.accumulators))
        if name != structure.program and fits and (parameter := _mending(other, misfit)):
            if parameter.default != 0:
                return f"{MODEL_NAMES[name]}() (--model {name})"
            argument, option = _given(parameter, "1")
            return f"{MODEL_NAMES[name]}({argument}) (--model {name} {option})"
    return ""


def _mending(family: Family, misfit: str) -> Parameter | None:
    return next((each for each in family.parameters if misfit in each.mends), None)


def _estimated(parameter: Parameter, structure: HierarchicalStructure) -> tuple[str, str]:
    by_response = "accumulator" if structure.trials.correct_response is None else "match"
    return _given(parameter, by_response if parameter.sets_scale else "1")


def _given(parameter: Parameter, formula: str) -> tuple[str, str]:
    option = f"--{parameter.name.replace('_', '-')} {shlex.quote(formula)}"
    return f"{parameter.name}={json.dumps(formula, ensure_ascii=False)}", option
