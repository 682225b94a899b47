"""A family with a boundary for each of two responses, whose parameters point toward one."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from rtstan.arrays import Floats, Ints
from rtstan.design import USUAL, Prior, Where
from rtstan.errors import InputError, suggest
from rtstan.families.base import Family, Parameter
from rtstan.families.diffusion import start_room
from rtstan.models.family.structure import FamilyStructure
from rtstan.models.shared.cells import CellTable
from rtstan.models.shared.mixture import Mixture
from rtstan.structure import Draws, Quantities, Settings
from rtstan.trials import Trials

MIDWAY = 0.5


class BoundaryStructure(FamilyStructure):
    """In its table of cells, each response has those parameters as they point toward itself.

    `upper` is the label of the response that the start is measured toward; None takes the last.
    """

    def __init__(
        self,
        family: Family,
        program: str,
        given: Mapping[str, str | float | None],
        mixture: Mixture,
        priors: Mapping[str, Prior | str],
        trials: Trials,
        settings: Settings | None,
        upper: str | None,
    ) -> None:
        self._bias = bias = next(p.name for p in family.parameters if p.toward == "upper")
        if trials.kind == "accuracy":
            _check_accuracy_only(bias, given[bias], upper)
        elif upper is not None and upper not in trials.accumulators:
            raise InputError(
                f"upper={upper!r} is not one of the responses. "
                f"{suggest(upper, trials.accumulators)}"
            )
        self.upper = "correct" if trials.kind == "accuracy" else upper or trials.accumulators[-1]
        if given[bias] is None:
            given = {**given, bias: MIDWAY if trials.kind == "accuracy" else "1"}
        table = tuple(self._pointed(p, trials) for p in family.decision_parameters)
        family = dataclasses.replace(family, decision_parameters=table)
        super().__init__(family, program, given, mixture, priors, trials, settings)
        self._check_start_range()

    def responses_in_words(self) -> str:
        if self.trials.kind == "accuracy":
            return "The boundaries stand for a right and a wrong response."
        is_right = self.trials.correct_response is not None
        toward = "the right response" if is_right else "that boundary"
        return (
            f"The upper boundary stands for the response {self.upper!r}, and a positive drift is "
            f"toward {toward}."
        )

    def start(self) -> dict[str, Floats]:
        values = super().start()
        if self.trials.correct_response is None:  # the labels say nothing of the drift's sign
            values |= {p.name: 0 * values[p.name] for p in self._pointing() if p.toward == "right"}
        return values

    def on_grid(self, parameter: Parameter, draws: Draws, where: Where = USUAL) -> Quantities:
        """The start's range is no wider than the subject's bias has room for, in any condition."""
        found = super().on_grid(parameter, draws, where)
        if parameter.name != self.family.own_range:
            return found
        if self._bias in self.fixed:
            room = start_room(np.array(self.fixed[self._bias]))
            return Quantities(found.rows, np.minimum(found.values, room))
        bias = super().on_grid(self.parameters[self._bias], draws)
        subjects = pd.Index(self.trials.subjects)
        of_bias, of_range = (
            subjects.get_indexer(pd.Index(q.rows["subject"])) for q in (bias, found)
        )
        room = np.zeros((len(subjects) + 1, len(bias.values)))  # the population's is last, at -1
        np.maximum.at(room, of_bias, start_room(bias.values.T))
        return Quantities(found.rows, np.minimum(found.values, room[of_range].T))

    def _make_table(self, trials: Trials) -> CellTable:
        table = super()._make_table(trials)
        upper = np.full(len(trials), trials.accumulators.index(self.upper))
        right = upper if trials.correct_response is None else trials.correct_response
        for parameter in self._pointing():
            toward = right if parameter.toward == "right" else upper
            table = table.mirrored(parameter, toward[:, None] != np.arange(2))
        return table

    def _accumulator_cells(self, table: CellTable, trial: Ints, response: Ints) -> Ints:
        """One process gives both responses, so a row needs only its own response's view of it."""
        return super()._accumulator_cells(table, trial, response)[:1]

    def _pointing(self) -> list[Parameter]:
        return [parameter for parameter in self.family.parameters if parameter.toward]

    def _pointed(self, parameter: Parameter, trials: Trials) -> Parameter:
        """A parameter that points toward `upper` says so, and its prior favours neither label."""
        is_by_label = parameter.toward == "upper" or trials.correct_response is None
        if not (parameter.toward and is_by_label) or trials.kind == "accuracy":
            return parameter
        unit = f"{parameter.unit} toward {self.upper}"
        return dataclasses.replace(parameter, unit=unit, intercept=(0, parameter.intercept[1]))

    def _check_start_range(self) -> None:
        name = self.family.own_range or ""
        if name in self.fixed and self._bias in self.fixed:
            width, bias = self.fixed[name], self.fixed[self._bias]
            if width > (room := float(start_room(np.array(bias)))) + 1e-12:
                raise InputError(
                    f"With {self._bias} at {bias:g}, a {name} of {width:g} would pass a boundary. "
                    f"Give at most {room:g}, or estimate it."
                )


def _check_accuracy_only(name: str, bias: str | float | None, upper: str | None) -> None:
    if bias not in (None, MIDWAY) or upper is not None:
        what = "upper" if bias in (None, MIDWAY) else name
        raise InputError(
            f"{what} needs to know which response was given, and these trials say only whether it "
            "was right: a start cannot lean toward a right answer that is not yet known. Leave out "
            f"{what}, so that {name} is {MIDWAY}, or read the trials with response= (--response)."
        )
