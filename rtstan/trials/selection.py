"""`keep`: selecting trials by design, and refusing to select them by their outcomes."""

import ast
import math

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from rtstan import expressions
from rtstan.errors import InputError
from rtstan.trials.limits import STRAY_SHARE
from rtstan.trials.request import OBSERVED, OPEN, SIDES, Bound
from rtstan.trials.rows import Rows
from rtstan.trials.stand_ins import refuse_stand_in
from rtstan.trials.units import declared_bounds
from rtstan.trials.unusable import are_slowest, may_be_code
from rtstan.trials.wording import option

NOT_KEPT = "left out by keep"


def select(rows: Rows) -> None:
    """Set aside the rows that `keep` rejects."""
    if not rows.has("keep"):
        return
    query = rows.specs["keep"][0]
    quoted = f"`{query}`" if query in rows.table else expressions.quote_columns(query, rows.table)
    on_design, on_rt, on_response = [], [], []
    for clause in _clauses(expressions.parse(quoted, expressions.COLUMN_FUNCTIONS)):
        used = expressions.variables(clause)
        if used & set(rows.read_from("rt")):
            on_rt.append(clause)
        elif used and used <= set(rows.read_from("response")):
            on_response.append(clause)
        elif used and used <= set(rows.read_from("correct")) and _only_unscored(rows, clause):
            rows.set_aside(~_passes(rows, clause), NOT_KEPT)
        elif used & set(rows.outcome_sources("response") + rows.outcome_sources("correct")):
            raise _on_accuracy(query)
        else:
            on_design.append(clause)

    for clause in on_design:
        kept = _passes(rows, clause)
        refuse_stand_in(rows, expressions.variables(clause), kept)
        rows.set_aside(~kept, NOT_KEPT)
    for clause in on_response:
        kept = _passes(rows, clause)
        if not _only_strays(rows, ~kept):
            raise _on_accuracy(query)
        rows.set_aside(~kept, NOT_KEPT)
    if on_rt:
        rows.set_aside(~_within_truncation(rows, query, on_rt), NOT_KEPT)
    if not len(rows):
        name = rows.read_from("keep")[0]
        values = rows.raw.cells[name].dropna().astype(str).unique()[:8].tolist()
        raise InputError(f"{option('keep', query)} keeps no trial. {name!r} holds {values}.")


def _clauses(tree: ast.expr) -> list[ast.expr]:
    if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
        return [clause for part in tree.values for clause in _clauses(part)]
    return [tree]


def _passes(rows: Rows, clause: ast.expr) -> pd.Series:
    query = rows.specs["keep"][0]
    values = expressions.evaluate_tree(clause, rows.table, query, blanks_compare=True)
    if not is_numeric_dtype(values):
        words = values.str.casefold().map({"true": 1, "false": 0})
        values = words if words.count() == values.count() else values
    if not (is_bool_dtype(values) or values.dropna().isin([0, 1]).all()):
        raise InputError(f'{option("keep", query)} must be true or false, as "block > 1" is.')
    return (values == 1).fillna(False).astype(bool)


def _only_unscored(rows: Rows, clause: ast.expr) -> bool:
    """Whether a clause rejects only rows of another kind, as Presentation's `other` events are."""
    rejected = rows.found[~_passes(rows, clause)]
    is_word = rows.column("correct")[rejected.index].notna()
    return bool(len(rejected) and (rejected["correct"].isna() & is_word).all()) and not (
        are_slowest(rows, ~_passes(rows, clause)) or rows.request.no_response
    )


def _only_strays(rows: Rows, rejected: pd.Series) -> bool:
    """Whether the rejected rows are a few presses of keys that are never right."""
    found = rows.found
    strays = found["response"][rejected]
    right = found["correct_response"].dropna().unique() if rows.has("correct_response") else []
    return not (
        strays.isin(right).any()
        or (found["unanswered"] & ~found["doubtful"])[rejected].any()
        or are_slowest(rows, rejected)
        or strays.count() > STRAY_SHARE * len(rows)
    )


def _within_truncation(rows: Rows, query: str, clauses: list[ast.expr]) -> pd.Series:
    """The rows inside the clauses' bounds on RT, which the declared truncation must allow for."""
    rt, declared = rows.found["rt"], rows.request.truncated
    columns = [rows.specs[role][0] if rows.has(role) else None for role in SIDES]
    lower, upper, kept = 0.0, math.inf, pd.Series(True, index=rt.index)
    for clause in clauses:
        limits = _limits(clause, rows.specs["rt"][0])
        if limits is None:
            raise _on_rt(query, None)
        for is_lower, strict, value in limits:
            if not isinstance(value, str):
                lower, upper = (
                    (max(lower, value), upper) if is_lower else (lower, min(upper, value))
                )
            elif value != columns[not is_lower]:
                raise _on_rt(query, None)
            limit = declared_bounds(rows)[not is_lower] if isinstance(value, str) else value
            outside = (rt < limit) if is_lower else (rt > limit)
            kept &= rt.notna() & ~(outside | ((rt == limit) & strict))
    sides = zip((lower, upper), declared or OPEN, OPEN, strict=True)
    if not declared or any(x not in {side, end} and side != OBSERVED for x, side, end in sides):
        raise _on_rt(query, (lower, upper))
    if upper == math.inf and declared[1] in {math.inf, OBSERVED}:
        kept |= rows.found["unanswered"] | may_be_code(rows)  # slower than any lower bound
    return kept


def _limits(clause: ast.expr, rt: str) -> list[tuple[bool, bool, Bound]] | None:
    """(is a lower bound, is strict, time or column) for each link of `0.2 < rt <= 3`; else None."""
    if not isinstance(clause, ast.Compare):
        return None
    limits: list[tuple[bool, bool, Bound]] = []
    for left, op, right in zip([clause.left, *clause.comparators], clause.ops, clause.comparators):  # noqa: B905
        rt_first = isinstance(left, ast.Name) and left.id == rt
        if not isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            return None
        is_lower, strict = (
            isinstance(op, ast.Gt | ast.GtE) == rt_first,
            isinstance(op, ast.Lt | ast.Gt),
        )
        match (left, right) if rt_first else (right, left):
            case ast.Name(id=name), ast.Constant(value=int() | float() as value) if name == rt:
                limits.append((is_lower, strict, float(value)))
            case ast.Name(id=name), ast.Name(id=column) if name == rt:
                limits.append((is_lower, strict, column))
            case _:
                return None
    return limits


def _on_rt(query: str, bounds: tuple[float, float] | None) -> InputError:
    if bounds is None or bounds == (0, math.inf):
        way_on = (
            f"For trials with no response, give {option('deadline')}; for impossible RTs, "
            f'{option("drop_unusable", True)}. To trim, use fixed bounds, as in "0.2 < rt < 3", '
            f"and declare the same ones with {option('truncated')}."
        )
    else:
        upper = f"{bounds[1]:g}" if np.isfinite(bounds[1]) else "None"
        way_on = (
            f"To trim all the same, declare the same bounds, truncated=({bounds[0]:g}, {upper}) "
            "(--truncated), and the likelihood allows for them."
        )
    return InputError(
        f"keep={query!r} selects on RT. That is trimming, which biases the fit; fast guesses and "
        f"slow lapses are the contaminant mixture's job. {way_on}"
    )


def _on_accuracy(query: str) -> InputError:
    return InputError(
        f"keep={query!r} selects on accuracy or on the response. That is trimming, which biases "
        "the fit: the model needs errors and omissions too. Keep them; "
        f"{option('deadline')} and {option('no_response')} declare timeouts, and "
        f"{option('drop_unusable', True)} removes presses of stray keys."
    )
