import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from tests.fixtures import continuous_families as families

STOCKS = np.linspace(0.05, 1, 40)[:, None]


@pytest.mark.parametrize(
    ("options", "optimal", "nash", "gain"),
    [
        ({}, 0.275, 0.3548387, 1.084497),
        ({"players": 3, "shock": 0.2}, 0.1833333, 0.2619048, 2.681425),
    ],
)
@pytest.mark.slow
def test_fish_war(options, optimal, nash, gain):
    game = eq.games.fish_war(**options)
    optimum = eq.solve(game, eq.PotentialOptimum())
    assert optimum.policy(STOCKS) / STOCKS == pytest.approx(optimal, rel=1e-3)
    assert optimum.closed_loop.gain == pytest.approx(gain, rel=1e-3)
    assert eq.solve(game, eq.Nash()).policy(STOCKS) / STOCKS == pytest.approx(nash, rel=3e-3)


@pytest.mark.parametrize("discount", [0.8, 0.9, 0.95])
@pytest.mark.slow
def test_a_stock_that_only_shrinks_is_never_emptied(regulator, discount):
    cake = regulator(
        rewards=lambda x, u, w: jnp.log(u),
        dynamics=lambda x, u, w: x - u.sum(),
        actions=[eq.Box(0, 1)] * 2,
        states=eq.Box(0, 1),
        region=eq.Box(0.05, 1),
        discount=discount,
    )
    left = 1 - discount
    exact = np.log(left / 2) / left + discount * np.log(discount) / left**2
    assert eq.solve(cake, eq.PotentialOptimum()).values == pytest.approx(exact, rel=1e-5)


def test_network_flow_optimum(network, network_optimum):
    assert network_optimum.objective_error < 0.002
    assert 0.9999 * 16.378 < network_optimum.objective < network_optimum.bound < 16.385
    paths = eq.simulate(network, network_optimum.policy, steps=150, runs=50)
    inflow = paths.actions[..., :2] + paths.actions[..., 2:]
    assert paths.actions.min() >= 0
    assert (inflow - np.minimum(0.4, paths.states[:, :-1] / 1.25)).max() <= 1e-12
    assert not network_optimum.closed_loop.holds
    assert network_optimum.closed_loop.gain == pytest.approx(0.093, abs=0.001)


@pytest.mark.slow
def test_patient_users_do_not_unsettle_the_grid():
    solution = eq.solve(
        eq.games.network_flow(discount=0.99), eq.PotentialOptimum(), method=eq.Grid(nodes=22)
    )
    assert solution.objective == pytest.approx(106.546, abs=0.005)


def test_the_grid_meets_the_closed_form_of_an_unstable_regulator():
    known = families.regulator(1, disguised=True)
    x = np.array([[-1.0], [0.3], [1.1]])
    exact = np.array([known.policy(0)(state) for state in x])
    assert eq.solve(known.game, eq.Nash()).policy(x) == pytest.approx(exact, rel=2e-3)


def test_a_reading_just_outside_the_limits_gets_the_action_at_the_limit(network_optimum, tmp_path):
    eq.save(network_optimum, tmp_path / "flow.eqp")
    for policy in network_optimum.policy, eq.load(tmp_path / "flow.eqp").policy:
        assert np.array_equal(policy([-1e-6, 5 + 1e-6]), policy([0, 5]))
        with pytest.raises(eq.InputError, match="no feasible action"):
            policy([-1, 5])
