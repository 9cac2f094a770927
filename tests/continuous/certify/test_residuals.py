import jax.numpy as jnp

import equipoise as eq
from equipoise.continuous.certify.residuals import residuals


def test_residuals_vanish_only_at_the_optimum(regulator):
    game, concept = regulator(), eq.PotentialOptimum()
    assert eq.solve(game, concept).residuals.stationarity < 1e-3
    assert residuals(game, lambda x: -0.2 * jnp.tile(x, 2), concept).stationarity > 0.02
