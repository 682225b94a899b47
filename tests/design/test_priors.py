import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtstan import LKJ, Dirichlet, FisherNormal, HalfNormal, Normal, Pooled, StudentT
from rtstan.design import parse_prior, resolve_priors
from rtstan.design.defaults import alternative_priors
from rtstan.errors import InputError

positive = st.floats(1e-30, 1e30)
priors = st.one_of(
    st.builds(Normal, st.floats(-1e30, 1e30), positive),
    st.builds(HalfNormal, positive),
    st.builds(StudentT, positive, st.floats(-1e30, 1e30), positive),
    st.builds(LKJ, positive),
    st.builds(FisherNormal, st.floats(1e-30, 1)),
    st.builds(Pooled, positive, positive),
    st.lists(positive, min_size=2, max_size=4).map(lambda numbers: Dirichlet(*numbers)),
)
HARMONIC = "harmonic(trial, periods=[2, 4])"


@pytest.fixture(scope="module")
def defaults(build):
    design, _ = build(f"match * hard + {HARMONIC}", "cond + I(x * age)")
    return design.default_priors() | {"shares": Dirichlet(30, 1, 1)}


def changed(defaults, given):
    resolved = resolve_priors(defaults, given, alternative_priors(defaults))
    return {k: v for k, v in resolved.items() if v != defaults[k]}


@given(priors)
def test_text_round_trip(prior):
    assert parse_prior(str(prior)) == prior


def test_text_forms():
    assert str(Normal(np.int64(0), np.float64(0.5))) == "normal(0, 0.5)"
    assert str(Dirichlet(30, 1.5, 2)) == "dirichlet(30, 1.5, 2)"
    assert parse_prior(" HalfNormal( .5 )") == parse_prior("half-normal(5e-1)") == HalfNormal(0.5)


@pytest.mark.parametrize(
    "text",
    ["normal(0)", "normal(0, 0)", "normal(nan, 1)", "lkj(-1)", "cauchy(0, 1)", "dirichlet(1)", "2"],
)
def test_bad_text(text):
    with pytest.raises(InputError, match="prior"):
        parse_prior(text)


def test_defaults(build, table):
    design, _ = build("match + x", "0 + hard + (1 | item)", "hard + bs(x, df=3)")
    scale = 1 / np.std(table["x"].to_numpy())
    assert {name: str(prior) for name, prior in design.default_priors().items()} == {
        "rate: Intercept": "normal(0.7, 1)",
        "rate: match": "normal(1, 1)",
        "rate: x": f"student_t(4, 0, {0.5 * scale:.4g})",
        "threshold: hard[False]": "normal(0, 1)",
        "threshold: hard[True]": "normal(0, 1)",
        "nondecision: Intercept": "normal(-1.5, 0.7)",
        "nondecision: hard[True]": "student_t(4, 0, 0.25)",
        **{f"nondecision: bs(x, df=3)[{k}]": "student_t(4, 0, 0.5)" for k in (1, 2, 3)},
        "sd(subject) rate[match]: Intercept": "half_normal(0.5)",
        "sd(subject) rate[mismatch]: Intercept": "half_normal(0.5)",
        "sd(subject) rate: x": f"half_normal({0.3 * scale:.4g})",
        "sd(subject) threshold: hard[False]": "half_normal(0.5)",
        "sd(subject) threshold: hard[True]": "half_normal(0.5)",
        "sd(subject) nondecision: Intercept": "half_normal(0.5)",
        "sd(subject) nondecision: hard[True]": "half_normal(0.3)",
        "sd(subject) nondecision: bs(x, df=3)": "half_normal(0.3)",
        "sd(item) threshold: Intercept": "half_normal(0.5)",
        "cor(subject)": "fisher_normal(0.6)",
    }


def test_the_match_effect_within_a_cell_has_the_prior_of_match(build):
    priors = build("hard / match")[0].default_priors()
    assert priors["rate: hard[False]:match"] == priors["rate: hard[True]:match"] == Normal(1, 1)
    interaction = build("hard * match")[0].default_priors()["rate: hard[True]:match"]
    assert interaction == StudentT(4, 0, 0.5)


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("rate:match", ["rate: match"]),
        ("threshold: cond", ["threshold: cond[neutral]", "threshold: cond[speed]"]),
        ("rate: match:hard", ["rate: match:hard[True]"]),
        ("threshold: I(x*age)", ["threshold: I(x * age)"]),
        ("threshold: *[speed]", ["threshold: cond[speed]"]),
        (f"rate: {HARMONIC}", [f"rate: {HARMONIC}[{w}]" for w in ("cos 2", "cos 4", "sin 4")]),
        ("sd(subject) rate[match]: hard", ["sd(subject) rate[match]: hard[True]"]),
        (
            "sd(subject) rate: Intercept",
            ["sd(subject) rate[match]: Intercept", "sd(subject) rate[mismatch]: Intercept"],
        ),
    ],
)
def test_what_a_key_covers(defaults, key, names):
    assert list(changed(defaults, {key: HalfNormal(9) if "sd(" in key else Normal(9, 9)})) == names


@given(st.permutations(["threshold: cond[speed]", "threshold: cond", "threshold: I(*", "thr*"]))
def test_the_most_specific_key_wins_in_any_order(defaults, keys):
    assert changed(defaults, {key: f"normal({len(key)}, 1)" for key in keys}) == {
        "threshold: Intercept": Normal(len("thr*"), 1),
        "threshold: I(x * age)": Normal(len("threshold: I(*"), 1),
        "threshold: cond[neutral]": Normal(len("threshold: cond"), 1),
        "threshold: cond[speed]": Normal(len("threshold: cond[speed]"), 1),
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rate: mtach": "normal(0, 1)"}, "Did you mean 'rate: match'.*'cor\\(subject\\)'"),
        ({"drift*": "normal(0, 1)"}, "No prior is named"),
        ({"rate: match": "half_normal(1)"}, "like normal.*would suit 'sd"),
        ({"*Intercept": "normal(0, 1)"}, "like half_normal"),
        ({"shares": "dirichlet(1, 1)"}, r"like dirichlet\(30, 1, 1\)"),
        ({"cor(subject)": "fisher_normal(2)"}, "at most 1"),
        ({"rate: match": 3}, "must be such as"),
        ({"rate:match": "normal(0, 1)", "rate: match": "normal(0, 2)"}, "Both"),
        ("normal(0, 1)", "as a dict"),
    ],
)
def test_refusals(defaults, given, message):
    with pytest.raises(InputError, match=message):
        changed(defaults, given)
