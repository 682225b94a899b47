"""The model classes of the families, such as `Race`: each is made from its family's table."""

import dataclasses
import textwrap
from typing import Any, ClassVar, Self

import numpy as np

from rtstan.engine.options import Options
from rtstan.engine.workers import Workers
from rtstan.errors import InputError
from rtstan.families import MODEL_NAMES, get_family
from rtstan.families.base import Family
from rtstan.models.base import Result
from rtstan.models.family.boundaries import BoundaryStructure
from rtstan.models.family.structure import FamilyStructure
from rtstan.models.shared.fixed import check_any_estimated, check_names, formula_or_number
from rtstan.models.shared.mixture import MIXTURES
from rtstan.models.shared.posterior import estimate
from rtstan.models.two_stage.stages import FAST_ONLY, NAME, StagedModel, TwoStage
from rtstan.structure import Settings
from rtstan.trials import Trials
from rtstan.trials.labels import label

ONE_STAGE = MIXTURES | {"fast": FAST_ONLY}

DOCSTRING = """\
{summary}

Each parameter takes a formula, or a number that fixes it (times in the data's unit).

Parameters
----------
{parameters}
contaminants
    "default" (fast guesses and slow lapses), "uniform", None, or `TwoStage()`, also written
    "two-stage". "fast" is its first stage: Kunkel et al.'s fast guesses alone.
priors
    Priors that replace the defaults, by the names that `describe` shows.
"""
UPPER = """\
upper
    The response that the upper boundary stands for. By default, the last label."""


class FamilyModel(StagedModel):
    """Its arguments are the family's parameters, and then `contaminants` and `priors`."""

    family: ClassVar[Family]
    program: ClassVar[str]
    upper: str | None  # only where the family has boundaries
    # With no fast guesses, one anticipation would pin the nondecision time below it.
    first_contaminants: ClassVar[str | None] = "fast"
    follows_time_scale: ClassVar[bool] = True

    def __new__(cls, *_: Any, **arguments: Any) -> Self:
        check_names(cls, arguments, [parameter.name for parameter in cls.family.parameters])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.contaminants not in [*ONE_STAGE, TwoStage()]:
            kinds = ", ".join(map(repr, [NAME, *ONE_STAGE]))
            raise InputError(f"contaminants is one of {kinds}, not {self.contaminants!r}.")
        for parameter in self.family.parameters:
            given = formula_or_number(parameter, getattr(self, parameter.name))
            object.__setattr__(self, parameter.name, given)
        if self.family.has_boundaries and self.upper is not None:
            object.__setattr__(self, "upper", label(self.upper))
        check_any_estimated(getattr(self, p.name) for p in self.family.parameters)

    def formulas(self) -> dict[str, str]:
        """The formulas that were given, by parameter."""
        given = {p.name: getattr(self, p.name) for p in self.family.parameters}
        return {name: text for name, text in given.items() if isinstance(text, str)}

    def bind(
        self, trials: Trials, settings: Settings | None = None, **learned: Any
    ) -> FamilyStructure:
        needed, found = self.family.n_responses, len(trials.accumulators)
        if needed not in (None, found):
            able = [
                MODEL_NAMES[n] for n in MODEL_NAMES if get_family(n).n_responses in (None, found)
            ]
            other = (
                "read the trials with correct= alone (--correct), to model right against wrong"
                if found > 2
                else "say what was chosen, with response=, correct= or, for go/no-go, nogo="
            )
            raise InputError(
                f"{type(self).__name__} needs {needed} responses, and these data have {found}. "
                f"Use {', '.join(able[:-1])} or {able[-1]}, or {other}."
            )
        if isinstance(self.contaminants, TwoStage):
            mixture = self.contaminants.mixture(**learned, time_scale=trials.time_scale)
        else:
            mixture = ONE_STAGE[self.contaminants]
        given = {
            parameter.name: getattr(self, parameter.name) for parameter in self.family.parameters
        }
        shared = self.family, self.program, given, mixture, self.priors, trials, settings
        if self.family.has_boundaries:
            return BoundaryStructure(*shared, self.upper)
        return FamilyStructure(*shared)

    def _sample(
        self, structure: Any, options: Options, workers: Workers, rng: np.random.Generator
    ) -> Result:
        return estimate(structure, options, workers, rng)


def model_class(name: str, family: Family, program: str) -> type[FamilyModel]:
    """A frozen dataclass, which `rtstan` offers under this name."""
    described = [
        f"{p.name}\n" + textwrap.indent(textwrap.fill(p.explained().capitalize(), 90), "    ")
        for p in family.parameters
    ]
    described += [UPPER] * family.has_boundaries
    fields: list[Any] = [
        (p.name, str | float | None, dataclasses.field(default=p.default, kw_only=p.is_variability))
        for p in family.parameters
    ]
    if family.has_boundaries:
        fields.append(("upper", str | None, dataclasses.field(default=None, kw_only=True)))
    return dataclasses.make_dataclass(
        name,
        [
            *fields,
            ("contaminants", TwoStage | str | None, "default"),
            ("priors", dict, dataclasses.field(default_factory=dict)),
        ],
        bases=(FamilyModel,),
        namespace={
            "family": family,
            "program": program,
            "__doc__": DOCSTRING.format(summary=family.summary, parameters="\n".join(described)),
        },
        frozen=True,
    )


FAMILY_MODELS = {name: model_class(name, get_family(key), key) for key, name in MODEL_NAMES.items()}
for _model in FAMILY_MODELS.values():
    _model.__module__ = "rtstan"  # where pickle looks for it
