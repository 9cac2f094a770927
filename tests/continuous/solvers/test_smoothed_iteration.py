import jax.numpy as jnp
import pytest

import equipoise as eq
from tests.fixtures import continuous_oracle as oracle


@pytest.mark.slow
def test_network_flow_equilibrium_by_a_second_opinion(network):
    value, gain = oracle.value_and_gain(eq.solve(network, eq.Nash()).policy, 0, 1.25)
    assert value == pytest.approx(11.139, abs=0.01)
    assert gain < 1e-4 * value


def test_of_two_equilibria_the_one_of_higher_welfare_is_found(regulator):
    game = regulator(
        rewards=lambda x, u, w: u.prod() * 2.5 - u * 1.5 + x[0],
        dynamics=lambda x, u, w: 0.5 * x,
        actions=[eq.Box(0, 1)] * 2,
    )
    assert eq.certify(game, lambda x: jnp.zeros(2), eq.Nash()).holds
    assert eq.solve(game, eq.Nash()).policy([0.3]) == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize("build", [eq.games.energy_storage, eq.games.power_control])
def test_the_other_built_ins_have_certified_equilibria(build):
    solution = eq.solve(build(), eq.Nash())
    assert solution.certificate.violation <= 1e-9
    assert solution.values[0] == pytest.approx(solution.values[1], rel=1e-3)
