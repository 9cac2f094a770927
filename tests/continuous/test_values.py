import numpy as np
import pytest

from equipoise.continuous.values import _beyond_the_runs


@pytest.mark.parametrize("seed", range(5))
def test_only_a_tail_without_a_variance_widens_the_error(seed):
    rng, runs = np.random.default_rng(seed), 20_000
    heavy = 1 + rng.pareto(1.15, runs)
    sums = np.array([heavy, rng.normal(size=runs), rng.exponential(size=runs), np.ones(runs)])
    beyond = _beyond_the_runs(sums, np.ones(runs))
    assert 1.15 / 0.15 - heavy.mean() < 3 * beyond[0]
    assert not beyond[1:].any()
