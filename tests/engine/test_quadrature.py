import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rtstan.engine.quadrature import compress


def sample(seed, n, decimals=4):
    rng = np.random.default_rng(seed)
    rt = np.where(rng.random(n) < 0.1, rng.lognormal(-2, 1.5, n), 0.2 + rng.wald(0.3, 1, n))
    return np.maximum(rt.round(decimals), 0.001), rng.integers(3, size=n)


@given(st.integers(0, 99), st.integers(1, 2000), st.sampled_from([0, 0.12, 0.7]), st.integers(1, 5))
def test_each_cell_keeps_its_count_its_range_and_five_moments(seed, n, width, decimals):
    rt, cell = sample(seed, n, decimals)
    trial, nodes, weights = compress(rt, cell, np.full(n, 0.2), width)
    assert (weights > 0).all()
    for code in np.unique(cell):
        own, mine = rt[cell == code], cell[trial] == code
        assert own.min() * (1 - 1e-9) <= nodes[mine].min()
        assert nodes[mine].max() <= own.max() * (1 + 1e-9)
        for power in range(6):
            found = weights[mine] @ np.log(nodes[mine]) ** power
            assert found == pytest.approx((np.log(own) ** power).sum(), rel=1e-8, abs=1e-8)


def test_a_few_nodes_give_the_sum_of_a_mixture_log_density():
    def log_density(t):
        race = stats.invgauss.pdf(t, 0.3, loc=0.195)
        return np.log(0.9 * race + 0.1 * stats.lognorm.pdf(t, 1.5, scale=0.14))

    rt, cell = sample(0, 30_000)
    _, nodes, weights = compress(rt, cell, np.full(len(rt), 0.2), 0.25)
    assert len(nodes) < len(rt) / 40
    assert weights @ log_density(nodes) == pytest.approx(log_density(rt).sum(), abs=0.05)
