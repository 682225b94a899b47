"""Users' expressions, such as `err == 0`: checked against a small grammar, then interpreted.

Expressions travel in saved fits, so none may run code, hang or exhaust memory.
"""

import ast
import keyword
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from rtstan.errors import InputError, suggest

MAX_LENGTH = 10_000
MAX_DEPTH = 60

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "exp": np.exp,
    "floor": np.floor,
    "isna": pd.isna,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "notna": pd.notna,
    "sign": np.sign,
    "sin": np.sin,
    "sqrt": np.sqrt,
}
# A column argument of `read_trials` may also change labels, which a formula may not.
COLUMN_FUNCTIONS = (*FUNCTIONS, "lower", "recode")

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_GRAMMAR = (
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.UAdd, ast.USub, *_ARITHMETIC),
    *(ast.Compare, ast.In, ast.NotIn, *_COMPARISONS),
    *(ast.BoolOp, ast.And, ast.Or, ast.Not, ast.Invert),
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
_TRUTH = {"true": 1.0, "false": 0.0}


def quote_columns(source: str, columns: Iterable[str]) -> str:
    """Put backticks round bare column names that Python would misread, such as `key_resp.rt`."""
    awkward = {
        name
        for name in columns
        if ("." in name and not re.fullmatch(r"[\d.]+", name))
        or (keyword.iskeyword(name) and name not in {"and", "or", "not", "in", "True", "False"})
    }
    return re.sub(
        rf"{_QUOTED}|[\w.]+",
        lambda token: f"`{token[0]}`" if token[0] in awkward else token[0],
        source,
    )


def validate(source: str, functions: Collection[str]) -> set[str]:
    """Refuse an expression that is outside the grammar, and return the variables that it uses."""
    return variables(parse(source, functions))


def parse(source: str, functions: Collection[str]) -> ast.expr:
    """The checked syntax tree, in which `&` and `|` have become `and` and `or`."""
    if len(source) > MAX_LENGTH:
        raise InputError(f"An expression may have {MAX_LENGTH:,} characters, not {len(source):,}.")
    tree = _syntax_tree(source)
    if _is_too_deep(tree):
        raise InputError(f"The expression {source!r} is nested more than {MAX_DEPTH} deep.")
    for node in ast.walk(tree):
        if fault := _fault(node, functions):
            raise InputError(f"Cannot use the expression {source!r}: {fault}")
    try:
        _magnitude(tree)
    except OverflowError:
        raise InputError(f"Cannot use the expression {source!r}: a number is too large.") from None
    return tree


def variables(tree: ast.AST) -> set[str]:
    """The names in a syntax tree, other than those of the functions that it calls."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in called
    }


def evaluate(source: str, table: pd.DataFrame, *, blanks_compare: bool = False) -> pd.Series:
    """The value of an expression on each row of `table`.

    A comparison with a blank cell is itself blank, so `err == 0` does not turn an unscored trial
    into an error. With `blanks_compare`, a blank is instead unequal to everything, as a filter
    such as `block != 'practice'` expects.
    """
    tree = parse(quote_columns(source, map(str, table.columns)), COLUMN_FUNCTIONS)
    return evaluate_tree(tree, table, source, blanks_compare=blanks_compare)


def evaluate_tree(
    tree: ast.expr, table: pd.DataFrame, source: str, *, blanks_compare: bool = False
) -> pd.Series:
    """`evaluate` for what `parse` gave, or a part of it. Messages quote `source`."""
    for name in sorted(variables(tree) - set(table.columns)):
        raise InputError(
            f"There is no column {name!r}, which {source!r} uses. "
            f"{suggest(name, map(str, table.columns))} A label needs quotes: '{name}'."
        )
    try:
        with np.errstate(all="ignore"):
            value = _Interpreter(table, blanks_compare).column(tree)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot work out {source!r}: {error}") from None
    return value.astype(bool) if value.dtype == "boolean" and not value.hasnans else value


def _syntax_tree(source: str) -> ast.expr:
    prefix = "quoted_"
    while prefix in source:
        prefix += "_"
    quoted: dict[str, str] = {}

    def to_python(token: re.Match[str]) -> str:
        if token[0].startswith("`"):
            name = f"{prefix}{len(quoted)}"
            quoted[name] = token[0][1:-1]
            return f" {name} "
        return {"&": " and ", "|": " or "}.get(token[0][0], token[0])

    try:
        tree = ast.parse(re.sub(rf"{_QUOTED}|&&?|\|\|?", to_python, source).strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read the expression {source!r}. Compare with ==, put labels in quotes, "
            "and put a column name that has spaces in `backticks`."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree.body


def _is_too_deep(tree: ast.AST) -> bool:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _fault(node: ast.AST, functions: Collection[str]) -> str | None:
    """What is wrong with one node, if anything."""
    match node:
        case ast.Attribute():
            return f"{ast.unparse(node)!r} is not a column, and attributes are not allowed."
        case ast.Subscript():
            return "subscripts are not allowed; put a column name that has [ ] in `backticks`."
        case ast.BinOp(op=ast.BitXor()):
            return "write a power as **, not ^."
        case ast.Is() | ast.IsNot():
            return "test for a blank with isna(column) or notna(column)."
        case ast.Call(func=ast.Name(id=name)) if name not in functions:
            return f"{name!r} is not one of its functions. {suggest(name, functions, most=30)}"
        case ast.Call(func=function) if not isinstance(function, ast.Name):
            return f"{ast.unparse(function)!r} is not a function. {suggest('', functions, most=30)}"
        case ast.keyword(arg=None):
            return "** cannot unpack arguments."
        case ast.Constant(value=value) if not isinstance(value, int | float | str | None):
            return f"{value!r} is neither a real number nor a label."
        case ast.BinOp() if _may_be_sequence(node.left) or _may_be_sequence(node.right):
            return "arithmetic needs numbers, not labels or lists."
    if isinstance(node, _GRAMMAR):
        return None
    return "it may hold only columns, numbers, labels, arithmetic, comparisons and functions."


def _may_be_sequence(node: ast.AST) -> bool:
    """Whether a node's value could be text or a list, which `*` and `%` can make enormous."""
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str)
    if isinstance(node, ast.Compare):
        return False
    return isinstance(node, ast.List | ast.Tuple) or any(
        map(_may_be_sequence, ast.iter_child_nodes(node))
    )


def _magnitude(node: ast.AST) -> float:
    """A bound on the integers that a node can build; OverflowError if that is astronomical."""
    match node:
        case ast.Constant(value=int() | float() as value):
            size = abs(float(value))
        case ast.Name():
            size = 1.01
        case ast.BinOp(op=ast.Pow()):
            size = _magnitude(node.left) ** _magnitude(node.right)
        case ast.BinOp(op=ast.Mult()):
            size = _magnitude(node.left) * _magnitude(node.right)
        case ast.BinOp(op=ast.Div()):  # gives a float, and floats overflow at once
            _magnitude(node.left), _magnitude(node.right)
            size = 1.0
        case _:
            size = sum(map(_magnitude, ast.iter_child_nodes(node)))
    if not math.isfinite(size):
        raise OverflowError
    return size


class _Interpreter:
    """Evaluates a checked tree on whole columns, raising TypeError where types do not fit."""

    def __init__(self, table: pd.DataFrame, blanks_compare: bool) -> None:
        self.table = table
        self.blanks_compare = blanks_compare

    def column(self, node: ast.expr) -> pd.Series:
        match node:
            case ast.Name(id=name):
                return self.table[name]
            case ast.Constant(value=None):
                raise TypeError("test for a blank with isna(column) or notna(column).")
            case ast.Constant(value=value):
                return pd.Series(value, index=self.table.index)
            case ast.BinOp():
                return _ARITHMETIC[type(node.op)](self.number(node.left), self.number(node.right))
            case ast.UnaryOp(op=ast.USub()):
                return -self.number(node.operand)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.number(node.operand)
            case ast.UnaryOp():
                return ~self.truth(node.operand)
            case ast.BoolOp():
                join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
                return reduce(join, map(self.truth, node.values))
            case ast.Compare():
                links = map(
                    self.compare, [node.left, *node.comparators], node.ops, node.comparators
                )
                return reduce(operator.and_, links)
            case ast.Call(func=ast.Name(id="lower"), args=[argument], keywords=[]):
                values = self.column(argument)
                return values if pd.api.types.is_numeric_dtype(values) else values.str.lower()
            case ast.Call(func=ast.Name(id="recode")):
                return self.recode(node)
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
                read = self.column if name in {"isna", "notna"} else self.number
                return FUNCTIONS[name](read(argument))
            case ast.Call():
                raise TypeError(f"{ast.unparse(node.func)} takes one argument.")
        raise TypeError("a list can only follow `in`.")

    def recode(self, call: ast.Call) -> pd.Series:
        """`recode(column, old, new, ...)`. Values that it does not name stay as they are."""
        if len(call.args) < 3 or len(call.args) % 2 == 0 or call.keywords:
            raise TypeError("recode takes a column, then each old value and its new one.")
        values, *pairs = map(self.column, call.args)
        recoded = values.astype(object)
        for old, new in zip(pairs[::2], pairs[1::2], strict=True):
            recoded = recoded.mask(_equal(values, old), new)
        return recoded.infer_objects()

    def number(self, node: ast.expr) -> pd.Series:
        values = self.column(node)
        numbers = _as_numbers(values)
        text = values[numbers.isna() & values.notna()]
        if len(text):
            raise TypeError(f"{ast.unparse(node)} holds {text.iloc[0]!r}, which is not a number.")
        return numbers

    def truth(self, node: ast.expr) -> pd.Series:
        numbers = self.number(node)
        if not numbers.dropna().isin([0, 1]).all():
            raise TypeError(f"{ast.unparse(node)} is not true or false; compare it to something.")
        return self.unknown_where(numbers.isna(), numbers == 1)

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> pd.Series:
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple) or not right.elts:
                raise TypeError("`in` needs a list, such as [1, 2] or ['a', 'b'].")
            found = reduce(operator.or_, (self.compare(left, ast.Eq(), x) for x in right.elts))
            return found if isinstance(op, ast.In) else ~found
        if isinstance(op, ast.Eq | ast.NotEq):
            a, b = self.column(left), self.column(right)
            equal = _equal(a, b)
            result = equal if isinstance(op, ast.Eq) else ~equal
        else:
            a, b = self.number(left), self.number(right)
            result = _COMPARISONS[type(op)](a, b)
        return self.unknown_where(a.isna() | b.isna(), result)

    def unknown_where(self, blank: pd.Series, result: pd.Series) -> pd.Series:
        result = result.astype("boolean")
        return result if self.blanks_compare else result.mask(blank)


def _as_numbers(values: pd.Series) -> pd.Series:
    """Floats, with true as 1, false as 0, and NaN for any other text."""
    if pd.api.types.is_numeric_dtype(values):
        return pd.Series(values.to_numpy(dtype=float, na_value=np.nan), index=values.index)
    codes, labels = pd.factorize(values)
    words = pd.Series([_TRUTH.get(str(x).casefold(), str(x)) for x in labels], dtype=object)
    numbers = pd.to_numeric(words, errors="coerce").to_numpy(dtype=float)
    return pd.Series(np.append(numbers, np.nan)[codes], index=values.index)


def _refuse_merging(values: pd.Series) -> None:
    """The number 1.1 equals both of the labels '1.1' and '1.10'."""
    if not pd.api.types.is_numeric_dtype(values):
        labels = pd.Series(values.unique(), dtype=object).astype(str)
        labels = labels.str.replace(r"\.0+$", "", regex=True).str.casefold().drop_duplicates()
        if len(twins := labels[_as_numbers(labels).duplicated(keep=False)]):
            raise TypeError(
                f"the labels {twins.iloc[0]!r} and {twins.iloc[1]!r} are the same number. Put the "
                "one you mean in quotes."
            )


def _equal(a: pd.Series, b: pd.Series) -> pd.Series:
    """Equality as users mean it: 1 equals '1', and case counts only where a column relies on it."""
    if pd.api.types.is_numeric_dtype(a) or pd.api.types.is_numeric_dtype(b):
        for side, other in (a, b), (b, a):
            if side.notna().any() and other.notna().any() and _as_numbers(side).isna().all():
                raise TypeError(f"it compares a number with the label {side.dropna().iloc[0]!r}.")
        equal = _as_numbers(a) == _as_numbers(b)
        for side in a, b:
            _refuse_merging(side[equal])
        return equal
    (a_codes, a_labels), (b_codes, b_labels) = pd.factorize(a), pd.factorize(b)
    sides = [[str(label) for label in labels] for labels in (a_labels, b_labels)]
    folded = [[" ".join(label.split()).casefold() for label in side] for side in sides]
    if all(len(set(side)) == len(side) for side in folded):
        sides = folded
    shared = pd.factorize(np.array(sides[0] + sides[1], dtype=object))[0]
    left = np.append(shared[: len(a_labels)], -1)[a_codes]
    right = np.append(shared[len(a_labels) :], -2)[b_codes]
    return pd.Series(left == right, index=a.index)
