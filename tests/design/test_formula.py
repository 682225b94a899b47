import contextlib

import formulaic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtstan.design.formula import parse_formula, write_terms
from rtstan.errors import InputError


@pytest.mark.parametrize(
    ("source", "expanded"),
    [
        ("1", "1"),
        (" ~ a", "1 + a"),
        ("a * b", "1 + a + b + a:b"),
        ("a:b + b:a + b", "1 + b + a:b"),
        ("0 + a", "0 + a"),
        ("a - 1", "0 + a"),
        ("-1 + a", "0 + a"),
        ("a / b", "1 + a + a:b"),
        ("(a + b) / c", "1 + a + b + a:b:c"),
        ("(a + b + c)^2 - a:c", "1 + a + b + c + a:b + b:c"),
        ("bs( x,df = 5 ) + bs(x, df=5)", "1 + bs(x, df=5)"),
        ("C(match) + match", "1 + match"),
        ("`a + b` + key.rt + log(key.rt)", "1 + a + b + key.rt + log(key.rt)"),
        ("I(w == ')|(') + 2back", "1 + I(w == ')|(') + 2back"),
    ],
)
def test_expansion(source, expanded):
    assert write_terms(parse_formula(source, ["key.rt"]).terms) == expanded


sources = st.recursive(
    st.sampled_from("abcd"),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from("+*:/"), inner)
        | st.builds("({} + e)".format, inner)
        | st.builds("({} + e - a:b)".format, inner)
        | st.builds("({} + e + f)**2".format, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(sources)
def test_expansion_equals_formulaic(source):
    expected = {
        frozenset(f.expr for f in term.factors) - {"1"} for term in formulaic.Formula(source)
    }
    assert {frozenset(a.name for a in term) for term in parse_formula(source).terms} == expected


def test_group_terms():
    formula = parse_formula("(a | subject/day) + a + (0 + I(a | b) || item)")
    assert write_terms(formula.terms) == "1 + a"
    assert [(write_terms(g.terms), g.group, g.correlated) for g in formula.groups] == [
        ("1 + a", ("subject",), True),
        ("1 + a", ("subject", "day"), True),
        ("0 + I(a or b)", ("item",), False),
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "empty"),
        (None, "is text"),
        ("a +", "ends with an operator"),
        ("(a + b", "pair up"),
        ("a) + (b", "pair up"),
        ("rt ~ a", "right-hand side"),
        ("a b", "backticks"),
        ("2 * a", "inside I"),
        ("a | subject", "own parentheses"),
        ("a * (1 | subject)", "own parentheses"),
        ("(1 | C(item))", "column's name"),
        ("(1 | 1)", "column's name"),
        ("x**2", r"I\(x\*\*2\)"),
        ("(a - 1) * b", "outside the parentheses"),
        ("poly(x, 2)", "not one of its functions"),
        ("C(a, Treatment)", r"the form is C\(x\)"),
        ("bs(x, df=5, intercept=True)", "the form is"),
        ("bs(x, df=n)", "written out"),
        ("log(bs(x, df=4))", "inside another"),
        ("I(match * x)", "match:x"),
        ("matches(a + 1)", "one column"),
        ("I(3)", "no column"),
        ("*".join("abcdefghijklmnop"), "200 terms"),
        (":".join("abcdefghi"), "8 predictors"),
        ("(a + b)**99999999", "cannot come after"),
        ("(" * 500 + "a" + ")" * 500, "nested"),
        ("a + " * 1000 + "a", "characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        parse_formula(source)


@pytest.mark.parametrize(
    "template",
    [
        "open({path!r}, 'w')",
        "I(open({path!r}, 'w'))",
        "bs(x, df=open({path!r}, 'w'))",
        "I(x.to_csv({path!r}))",
        "{{open({path!r}, 'w')}}",
        "(1 | open({path!r}, 'w'))",
        "`open({path!r}, 'w')`",
    ],
)
def test_a_formula_runs_no_code(template, build, tmp_path):
    path = tmp_path / "written"
    with pytest.raises(InputError):
        build(template.format(path=str(path)))
    assert not path.exists()


PIECES = [*"+-*:/|()01,~`'", "||", "**2", "x", "cond", "match", "subject", "item", "C(", "I("]
PIECES += ["bs(", "harmonic(", "matches(", "log(", ", df=4", ", periods=[4]", "(1 |", " + "]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map(" ".join))
def test_any_text_gives_a_design_or_an_input_error(build, source):
    with contextlib.suppress(InputError):
        design, trials = build(source)
        assert design.cells(trials)["rate"].index.shape == (len(trials), 3)
