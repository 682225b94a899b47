import itertools

import numpy as np
import pytest
from arviz_stats.ecdf_utils import get_pointwise_confidence_band, simulate_confidence_bands
from hypothesis import given
from hypothesis import strategies as st

from rtstan.studies import uniformity


def is_inside(ranks, top, band):
    counts = uniformity.counts(ranks, top)
    return bool(((band[0] <= counts) & (counts <= band[1])).all())


def test_p_values_are_exact_over_every_possible_set_of_ranks():
    sets = itertools.product(range(4), repeat=4)
    p = np.array([uniformity.p_value(np.array(ranks), 3) for ranks in sets])
    assert len(np.unique(p.round(9))) > 3
    for value in p:
        assert np.mean(p <= value + 1e-12) == pytest.approx(value)


def test_the_band_holds_uniform_ranks_as_often_as_it_says():
    band = uniformity.band(200, 99, 0.95)
    ranks = np.random.default_rng(0).integers(100, size=(20_000, 200))
    assert np.mean([is_inside(own, 99, band) for own in ranks]) == pytest.approx(0.95, abs=0.006)


def test_the_band_is_the_one_that_arviz_simulates():
    points = uniformity.points(99)
    each = simulate_confidence_bands(200, 1, points, 0.95, 4000, np.random.default_rng(0))
    expected = 200 * np.array(get_pointwise_confidence_band(each, 200, points))
    np.testing.assert_allclose(uniformity.band(200, 99, 0.95), expected, atol=1.01)


@given(st.integers(0, 999), st.integers(5, 80), st.floats(0.4, 2.5), st.floats(0.5, 0.9999))
def test_ranks_leave_the_band_exactly_when_their_p_value_is_small(seed, n, shape, level):
    ranks = (20 * np.random.default_rng(seed).beta(shape, 1, n)).astype(int)
    inside = is_inside(ranks, 19, uniformity.band(n, 19, level))
    assert inside == (uniformity.p_value(ranks, 19) > 1 - level)


def test_the_most_extreme_ranks_have_a_tiny_p_value():
    assert 0 <= uniformity.p_value(np.zeros(1000, dtype=int), 99) < 1e-100
