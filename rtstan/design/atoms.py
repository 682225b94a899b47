"""The operands of a formula, such as `block`, `C(block)` or `bs(trial, df=5)`."""

import ast
import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rtstan import expressions
from rtstan.errors import InputError

# The functions that turn a value into columns, each with the options that it takes.
OPTIONS: dict[str, tuple[str, ...]] = {
    "C": (),
    "I": (),
    "bs": ("df", "knots", "bounds"),
    "harmonic": ("periods",),
    "matches": (),
    "scale": (),
}


@dataclass(frozen=True)
class Atom:
    """One operand: an optional function from `OPTIONS`, applied to a column or an expression.

    `variables` are the predictors that it reads, where `matches(word)` counts as one.
    """

    name: str
    variables: tuple[str, ...]
    function: str | None = None
    expression: str | None = None
    options: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def is_indicator(self) -> bool:
        """Whether it says of each accumulator that it matches or does not."""
        return self == MATCH or self.function == "matches"

    def values(self, frame: pd.DataFrame) -> pd.Series:
        """What `function` is applied to, on each row of a table of predictors."""
        if self.expression is None:
            return frame[self.variables[0]]
        return expressions.evaluate(self.expression, frame)


MATCH = Atom("match", ("match",))


def column_atom(name: str) -> Atom:
    """The operand that is just a column."""
    return Atom(name, (name,))


def call_atom(source: str, columns: Iterable[str]) -> Atom:
    """The operand that a function call spells. Nothing is evaluated."""
    tree = expressions.parse(
        expressions.quote_columns(source, columns), [*OPTIONS, *expressions.FUNCTIONS]
    )
    name = ast.unparse(tree)
    function, argument, options = None, tree, {}
    if isinstance(tree, ast.Call) and (called := ast.unparse(tree.func)) in OPTIONS:
        function, options = called, _options(tree, OPTIONS[called])
        argument = tree.args[0]
    for node in ast.walk(argument):
        if isinstance(node, ast.Call) and (inner := ast.unparse(node.func)) in OPTIONS:
            raise InputError(f"{inner}() cannot be inside another function, as it is in {name}.")

    variables = tuple(sorted(expressions.variables(argument)))
    is_column = isinstance(argument, ast.Name)
    if not variables:
        raise InputError(f"{name} uses no column.")
    if "match" in variables:
        if function == "C" and is_column:
            return MATCH
        raise InputError(f"match cannot be inside {name}. For a product, write match:x.")
    if function == "matches":
        if not is_column or variables == ("accumulator",):
            raise InputError(f"matches() takes the name of one column, unlike {name}.")
        return Atom(name, (name,), function)
    return Atom(name, variables, function, None if is_column else _quoted(argument), options)


def matched_column(variable: str) -> str | None:
    """The column that a variable such as `matches(word)` compares; None for other variables."""
    if variable.startswith("matches(") and variable.endswith(")"):
        return variable.removeprefix("matches(").removesuffix(")")
    return None


def _options(call: ast.Call, allowed: tuple[str, ...]) -> dict[str, Any]:
    """A call's arguments after the first, which must be numbers or lists of numbers."""
    name, function = ast.unparse(call), ast.unparse(call.func)
    given = [*zip(allowed, call.args[1:], strict=False), *((k.arg, k.value) for k in call.keywords)]
    keys = [str(key) for key, _ in given]
    if (
        not 1 <= len(call.args) <= 1 + len(allowed)
        or set(keys) - set(allowed)
        or len(set(keys)) < len(keys)
    ):
        usage = ", ".join(["x", *(f"{key}=..." for key in allowed)])
        raise InputError(f"Cannot use {name}: the form is {function}({usage}).")
    return {str(key): _numbers(node, f"In {name}, {key}") for key, node in given}


def _numbers(node: ast.expr, where: str) -> float | list[float]:
    try:
        value = ast.literal_eval(node)
    except ValueError:
        value = None
    entries = list(value) if isinstance(value, list | tuple) else [value]
    if not all(type(entry) in (int, float) for entry in entries):
        raise InputError(f"{where} must be written out as a number or a list of numbers.")
    return entries if isinstance(value, list | tuple) else value


def _quoted(tree: ast.expr) -> str:
    """An expression's source, with backticks round the names that need them."""
    tree = copy.deepcopy(tree)
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and id(node) not in called:
            node.id = f"`{node.id}`"
    return ast.unparse(tree)
