import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from tests.fixtures import continuous_families as families


@pytest.mark.parametrize("concept", [eq.Nash(), eq.PotentialOptimum()], ids=["nash", "potential"])
def test_the_grid_holds_an_unstable_system(concept):
    solution = eq.solve(families.unstable(0, 1), concept, method=eq.Grid(nodes=32))
    paths = eq.simulate(solution.game, solution.policy, steps=30, runs=20)
    assert np.abs(paths.states[:, -1]).max() < 0.3


def test_savings_are_accepted_and_stay_sensible_beyond_the_region():
    game = eq.ContinuousGame(
        rewards=lambda x, u, w: u**-3 / -3,
        dynamics=lambda x, u, w: jnp.exp(w) + 1.02 * (x - u),
        constraints=lambda x, u: u - x,
        actions=[eq.Box(0, np.inf)],
        states=eq.Box(0, np.inf),
        region=eq.Box(0.01, 4),
        noise=eq.Normal(0, 0.1),
        initial=[1.0],
        discount=0.96,
    )
    # From the endogenous grid method, with 2,000 nodes and 61 incomes.
    eaten = eq.solve(game, eq.Nash()).policy([[3], [4.6], [8]])[:, 0]
    assert eaten == pytest.approx([1.1575, 1.2291, 1.3514], rel=0.012)
