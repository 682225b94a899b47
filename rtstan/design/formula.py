"""Reading a mixed-model formula into its population terms and group terms."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from rtstan.design import limits
from rtstan.design.atoms import Atom, call_atom, column_atom
from rtstan.errors import InputError

Term = tuple[Atom, ...]  # a product of atoms; the empty one is the intercept

_TOKEN = re.compile(r"""`[^`]+`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.]+|\*\*|\|\||\S""")
_NAME = re.compile(r"(?![\d.]+$)[\w.]+")
_DEPTH = {"(": 1, ")": -1}


@dataclass(frozen=True)
class GroupTerm:
    """`(terms | group)`, or `(terms || group)` where the effects are not correlated."""

    terms: tuple[Term, ...]
    group: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """A formula's terms, with main effects before interactions."""

    terms: tuple[Term, ...]
    groups: tuple[GroupTerm, ...]


def parse_formula(source: str, columns: Iterable[str] = ()) -> Formula:
    """Expand a formula. `columns` lets names with dots go without backticks inside calls."""
    if not isinstance(source, str):
        raise InputError(f"A formula is text, such as 'match * condition' or '1', not {source!r}.")
    if len(source) > limits.MAX_CHARACTERS:
        raise InputError(f"A formula may have {limits.MAX_CHARACTERS:,} characters at most.")
    return _Parser(source.strip().removeprefix("~"), tuple(columns)).formula()


def term_name(term: Term) -> str:
    return ":".join(atom.name for atom in term) or "Intercept"


def write_terms(terms: Sequence[Term]) -> str:
    """Terms as a formula that states whether it has an intercept."""
    return " + ".join(["1" if () in terms else "0", *(term_name(term) for term in terms if term)])


def unique_terms(terms: Iterable[Term]) -> list[Term]:
    """The first spelling of each term: `a:b` and `b:a` are one."""
    found: dict[frozenset[Atom], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        if len(term) > limits.MAX_INTERACTION:
            raise InputError(
                f"An interaction may have {limits.MAX_INTERACTION} predictors at most."
            )
        if len(found) > limits.MAX_COEFFICIENTS:
            raise InputError(
                f"It expands to over {limits.MAX_COEFFICIENTS} terms, the limit on coefficients."
            )
    return list(found.values())


def _interact(left: list[Term], right: list[Term]) -> list[Term]:
    return unique_terms(tuple(dict.fromkeys(a + b)) for a in left for b in right)


class _Parser:
    """Recursive descent. From loosest to tightest, operators bind as + -, * /, :, ** ^."""

    def __init__(self, source: str, columns: tuple[str, ...]) -> None:
        self.source = source
        self.columns = columns
        self.spans = list(_TOKEN.finditer(source))
        self.tokens = [span[0] for span in self.spans] + [""]
        self.depths = list(accumulate(_DEPTH.get(token, 0) for token in self.tokens))
        self.position = 0

    def formula(self) -> Formula:
        if not self.spans:
            raise InputError("It is empty. For a value that depends on nothing, write '1'.")
        if min(self.depths) < 0 or self.depths[-1]:
            raise InputError("Its parentheses do not pair up.")
        if max(self.depths) > limits.MAX_NESTING:
            raise InputError(f"Its parentheses are nested over {limits.MAX_NESTING} deep.")
        groups: list[GroupTerm] = []
        terms = self.sum([()], groups)
        self.expect("")
        return Formula(tuple(sorted(terms, key=len)), tuple(groups))

    def sum(self, terms: list[Term], groups: list[GroupTerm] | None = None) -> list[Term]:
        """Add to and take from `terms`. Group terms are allowed where there is a list for them."""
        may_drop_intercept = bool(terms)
        sign = self.accept("+", "-") or "+"
        while sign:
            if sign == "+" and groups is not None and self.at_group():
                groups += self.group()
            elif sign == "+" and may_drop_intercept and self.accept("0"):
                terms = [term for term in terms if term]
            elif sign == "+":
                terms = unique_terms(terms + self.product())
            else:
                removed = {frozenset(term) for term in self.product()}
                if frozenset() in removed and not may_drop_intercept:
                    raise InputError("Put - 1 outside the parentheses.")
                terms = [term for term in terms if frozenset(term) not in removed]
            sign = self.accept("+", "-")
        return terms

    def group(self) -> list[GroupTerm]:
        self.expect("(")
        terms = tuple(sorted(self.sum([()]), key=len))
        correlated = self.expect("|", "||") == "|"
        groups = self.product()
        self.expect(")")
        if not groups or not all(groups):
            raise InputError("After | comes a column's name, as in (1 | subject).")
        for atom in (atom for group in groups for atom in group):
            if atom != column_atom(atom.name):
                raise InputError(f"After | comes a column's name, not {atom.name}.")
        return [GroupTerm(terms, tuple(a.name for a in group), correlated) for group in groups]

    def product(self) -> list[Term]:
        terms = self.interaction()
        while operator := self.accept("*", "/"):
            right = self.interaction()
            if operator == "*":
                terms = unique_terms(terms + right + _interact(terms, right))
            else:
                everything = tuple(atom for term in terms for atom in term)
                terms = unique_terms(terms + _interact([everything], right))
        return terms

    def interaction(self) -> list[Term]:
        terms = self.power()
        while self.accept(":"):
            terms = _interact(terms, self.power())
        return terms

    def power(self) -> list[Term]:
        base = terms = self.operand()
        if self.accept("**", "^"):
            if len(base) == 1:
                raise InputError(
                    "A power crosses terms, as in (a + b + c)**2. For a square, write I(x**2)."
                )
            for _ in range(int(self.expect(*"12345678")) - 1):
                terms = unique_terms(terms + _interact(terms, base))
        return terms

    def operand(self) -> list[Term]:
        token, start = self.tokens[self.position], self.position
        if self.accept("1"):
            return [()]
        if self.accept("("):
            terms = self.sum([])
            self.expect(")")
            return terms
        if len(token) > 2 and token[0] == "`":
            self.position += 1
            return [(column_atom(token[1:-1]),)]
        if not _NAME.fullmatch(token):
            raise self.unexpected()
        if self.tokens[start + 1] != "(":
            self.position += 1
            return [(column_atom(token),)]
        end = self.closing(start + 1)
        self.position = end + 1
        call = self.source[self.spans[start].start() : self.spans[end].end()]
        return [(call_atom(call, self.columns),)]

    def closing(self, opening: int) -> int:
        return self.depths.index(self.depths[opening] - 1, opening)

    def at_group(self) -> bool:
        start = self.position
        return self.tokens[start] == "(" and any(
            self.tokens[i] in ("|", "||") and self.depths[i] == self.depths[start]
            for i in range(start, self.closing(start))
        )

    def accept(self, *tokens: str) -> str:
        token = self.tokens[self.position]
        if token not in tokens:
            return ""
        self.position += 1
        return token

    def expect(self, *tokens: str) -> str:
        if self.tokens[self.position] not in tokens:
            raise self.unexpected()
        return self.accept(*tokens)

    def unexpected(self) -> InputError:
        token = self.tokens[self.position]
        if not token:
            return InputError("It ends with an operator.")
        if token == "~":
            advice = "Give only the right-hand side, such as 'match * condition'."
        elif token in ("|", "||"):
            advice = "A group term is added in its own parentheses: x + (1 + x | subject)."
        else:
            advice = (
                "Join terms with +, * or :, put arithmetic inside I(), and put a column name "
                "that has spaces in `backticks`."
            )
        before = self.source[: self.spans[self.position].start()].strip()
        return InputError(
            f"{token!r} cannot come {f'after {before!r}' if before else 'first'}. {advice}"
        )
