import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from rtstan.design.bases import bspline, harmonics, spline_knots
from rtstan.errors import InputError


def textbook_basis(x, knots, low, high):
    """The Cox-de Boor recursion. An x beyond the bounds counts as in the nearest interval."""
    t = np.r_[[low] * 4, knots, [high] * 4]
    interval = 3 + np.searchsorted(knots, x, side="right")

    def ramp(i, degree):
        return (x - t[i]) / (t[i + degree] - t[i]) if t[i + degree] > t[i] else 0

    def spline(i, degree):
        if degree == 0:
            return 1.0 * (interval == i)
        left, right = spline(i, degree - 1), spline(i + 1, degree - 1)
        return ramp(i, degree) * left + (1 - ramp(i + 1, degree)) * right

    return np.column_stack([spline(i, 3) for i in range(len(knots) + 4)])


def test_knots_are_those_of_kunkel_et_al():
    knots = spline_knots(np.arange(1, 513), 9, intercept=True)
    assert_array_equal(knots.round(1), [86.2, 171.3, 256.5, 341.7, 426.8])


@given(st.integers(0, 999), st.integers(4, 14), st.booleans())
def test_bspline_follows_the_recursion(seed, df, intercept):
    x = np.random.default_rng(seed).lognormal(size=80)
    n_knots = df - 3 - intercept
    knots = np.quantile(x, np.arange(1, n_knots + 1) / (n_knots + 1))
    expected = textbook_basis(x, knots, x.min(), x.max())[:, 0 if intercept else 1 :]
    assert expected.shape == (80, df)
    assert_allclose(bspline(x, df, intercept), expected, atol=1e-12)


@pytest.mark.parametrize("knots", [[], [3, 5, 5, 8], [4] * 5])
def test_bspline_on_repeated_knots_and_beyond_its_bounds(knots):
    x = np.arange(-2, 13, 0.5)
    basis = bspline(x, None, intercept=True, bounds=(0, 10), knots=knots)
    assert_allclose(basis, textbook_basis(x, knots, 0, 10), atol=1e-12)


def test_harmonics_by_hand():
    expected = [[1, 1, 0], [-1, 0, 1], [1, -1, 0], [-1, 0, -1]]
    assert_array_equal(harmonics([0, 1, 2, 3], [2, 4]), expected)


def test_harmonics_repeat_exactly():
    x = np.arange(1, 8)
    assert_array_equal(harmonics(x, [7, 3.5]), harmonics(x + 7000, [7, 3.5]))
    assert_allclose(harmonics(x, [3.5])[:, 1], np.sin(2 * np.pi * x / 3.5), atol=1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bspline([1, 2, 3], 2), "3 or more"),
        (lambda: bspline([1, 2, 3], 3, intercept=True), "4 or more"),
        (lambda: bspline([1, 1, 1], 3), "range of values"),
        (lambda: bspline([0, 0, 0, 0, 1], 4), "between its bounds"),
        (lambda: bspline([0, 1, 2], 6, knots=[1]), "only one"),
        (lambda: bspline([0, np.nan], 3), "finite"),
        (lambda: harmonics([1], [0.125]), "not a frequency"),
        (lambda: harmonics([1], [4, 4]), "different periods"),
        (lambda: harmonics([1], []), "one or more"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
