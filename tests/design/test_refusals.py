"""Formulas that read well but do not suit the trials."""

import numpy as np
import pytest

from rtstan.design import limits
from rtstan.errors import InputError


@pytest.fixture
def awkward(table):
    rows = np.arange(len(table))
    return table.assign(
        gaps=np.select([rows < 3, rows < 5], [np.nan, np.inf], table["x"]),
        blank=table["cond"].where(rows > 0),
        same="a",
        five=5,
        twice=2 * table["x"] + 1,
        unique=[f"u{k}" for k in rows],
        typo=["n/a", *map(str, rows[1:])],
        frequency=table["item"].str.len(),
        rare=np.where(table["cond"] == "speed", "a", np.where(table["hard"], "a", "b")),
        code=table["id"].str.upper(),
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("cnod", "In the rate formula 'cnod': There is no column 'cnod'. Did you mean 'cond'"),
        ("mtach", "Did you mean 'match'"),
        ("1 + (1 | itme)", "Did you mean 'item'"),
        ("log(rt)", "'rt' holds an outcome"),
        ("matches(rt)", "'rt' holds an outcome"),
        ("gaps", "missing on 3 and infinite on 2 of the 288 trials"),
        ("1 + (1 | blank)", "missing on 1 of"),
        ("match * log(trial - 1)", "on 4 of the 288 trials, such as where trial is 1"),
        ("same", "only one level, 'a'"),
        ("five", "is 5 on every trial"),
        ("x + twice", "twice is aliased with x"),
        ("group + age + I(age**2) + I(age**3)", r"I\(age \*\* 3\) is aliased with"),
        ("trial + bs(trial, df=4)", "aliased with trial"),
        ("cond * rare", r"cond\[speed\]:rare\[b\] is aliased.*never occurs"),
        ("0 + cond:rare", r"cond\[speed\]:rare\[b\] is zero on every trial"),
        ("1 + (x + twice | subject)", "twice is aliased with x"),
        ("0", "neither an intercept"),
        ("0 + x", "neither an intercept"),
        ("subject", "grouping factor, not a predictor"),
        ("matches(cond)", "never true"),
        ("bs(cond, df=4)", "needs numbers"),
        ("bs(x)", "either df or knots"),
        ("bs(x, df=4.5)", "whole number"),
        ("bs(x, df=4, bounds=[0, 1])", "runs from 0 to 1"),
        ("bs(x, df=4, bounds=1)", "lowest, highest"),
        ("harmonic(trial)", "needs periods"),
        ("harmonic(trial, periods=[1])", "2 or more"),
        ("group + (group | subject)", "group never changes within one subject"),
        ("frequency + (frequency | item)", "never changes within one item"),
        ("C(day) + (C(day) | subject) + (1 | subject:day)", "cannot be told from"),
        ("1 + (1 | item) + (1 | subject:day)", "one grouping factor besides"),
        ("1 + (1 | code)", "one level for each subject"),
        ("1 + (1 | subject:group)", "one level for each subject"),
        ("1 + (1 | same)", "only one level"),
        ("1 + (1 | accumulator)", "cannot be a grouping factor"),
        ("unique", r"288 levels.*\(1 \| unique\)"),
        ("typo", "values such as 'n/a'"),
        ("item * cond * word * hard", "limit of 200"),
        ("C(trial)", "each subject 74 effects"),
        ("bs(x, df=1000000000)", "limit of 200"),
    ],
)
def test_refusals(build, awkward, source, message):
    with pytest.raises(InputError, match=message):
        build(source, table=awkward)


@pytest.mark.parametrize("source", ["match", "accumulator", "matches(word)", "1 + (match | item)"])
def test_nondecision_is_shared_by_accumulators(build, source):
    with pytest.raises(InputError, match="one value of nondecision"):
        build(nondecision=source)


@pytest.mark.parametrize(
    ("kind", "allowed"),
    [
        ("choice", {"match", "accumulator", "matches(word)"}),
        ("accuracy", {"match"}),
        ("response", {"accumulator", "matches(word)"}),
        ("simple", set()),
    ],
)
def test_what_each_kind_of_data_allows(build, kind, allowed):
    for source in allowed:
        assert build(source, kind=kind)[0].predictors["rate"] == (source,)
    for source in {"match", "accumulator", "matches(word)"} - allowed:
        with pytest.raises(InputError, match="needs to know"):
            build(source, kind=kind)


def test_limits_on_the_whole_model(build, monkeypatch):
    with pytest.raises(InputError, match="216 coefficients"):
        build(*["C(trial) + (1 | subject)"] * 3)
    monkeypatch.setattr(limits, "MAX_ITEMS", 10)
    with pytest.raises(InputError, match="15 levels"):
        build("1 + (1 | item)")
    monkeypatch.setattr(limits, "MAX_ENTRIES", 500)
    with pytest.raises(InputError, match="288 distinct rows"):
        build("x")
