import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq


def test_network_flow_has_the_papers_potential(network):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(0, 5, (9, 2)), rng.uniform(0, 0.2, (9, 4))
    expected = 0.9 * np.sqrt(u.reshape(9, 2, 2).sum(axis=2)).sum(axis=1) + 0.1 * x.sum(axis=1)
    found = eq.potential(network)
    assert found.exists and found.separable and found.witness is None
    assert found.function(x, u) == pytest.approx(expected, abs=1e-12)
    assert found.function(x[0], u[0]) == pytest.approx(expected[0])


def test_each_duopolist_moves_only_its_own_output():
    found = eq.potential(eq.games.duopoly())
    assert np.array_equal(found.moves, np.eye(2))
    # 10 (q1 + q2) - 2 (q1² + q2² + q1 q2) - 12 |u|², less 8 to match the mean reward at (1, 1).
    assert found.function([2, 3], [0.5, -1]) == pytest.approx(50 - 38 - 15 - 8)


def test_states_that_move_later_count_and_those_nobody_moves_do_not(regulator):
    game = regulator(
        rewards=lambda x, u, w: jnp.array([1, 5]) * x[2] - u**2 + x[1] * x[2],
        dynamics=lambda x, u, w: jnp.array([u[0], x[0], 0.5 * x[2]]),
        initial=[0, 0, 0],
    )
    found = eq.potential(game)
    assert found.moves.tolist() == [[True, True, False], [False, False, False]]
    assert found.function([0, 2, 1], [1, 1]) == pytest.approx(3 - 2 + 2)


@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
def test_rescaled_rewards_have_a_potential_and_a_small_flaw_spoils_it(regulator, unit):
    def rewards(flaw):
        return lambda x, u, w: (
            jnp.array([1, unit]) * (u[0] * u[1] * jnp.array([1, 1 + flaw]) - x[0] ** 2)
        )

    assert eq.potential(regulator(rewards=rewards(0))).weights == pytest.approx([1, 1 / unit])
    assert not eq.potential(regulator(rewards=rewards(1e-3))).exists


def test_conditions_hold_in_expectation_only(regulator):
    def game(mean_square):
        return regulator(
            rewards=lambda x, u, w: jnp.array([w**2, mean_square]) * u[0] * u[1] - x[0] ** 2,
            noise=eq.Uniform(0, 1),
        )

    assert eq.potential(game(1 / 3)).exists
    assert not eq.potential(game(1 / 4)).exists


def test_a_refusal_names_players_variables_and_point(regulator):
    game = regulator(rewards=lambda x, u, w: jnp.array([1, -1]) * u[0] * u[1])
    witness = eq.potential(game).witness
    assert (witness.players, witness.variables, witness.condition) == ((0, 1), ("u[0]", "u[1]"), 7)
    assert witness.size == pytest.approx(2)
    with pytest.raises(eq.InputError, match=r"no potential: at x = .* u\[0\] and u\[1\]"):
        eq.solve(game, eq.PotentialOptimum())


def test_the_integral_stays_where_the_rewards_are_defined(regulator):
    def exact(x, u):
        return jnp.log(x[0] - u.sum()) + u[0] * u[1]

    game = regulator(
        rewards=lambda x, u, w: exact(x, u) + jnp.array([u[1] ** 3, 0]),
        constraints=lambda x, u: u.sum() - x,
        dynamics=lambda x, u, w: 0.5 + 0.1 * u.sum(),
        actions=[eq.Box(0, 1)] * 2,
        region=eq.Box(0.05, 1),
    )
    x, u = np.array([0.1]), np.array([0.02, 0.07])
    assert eq.potential(game).function(x, u) == pytest.approx(float(exact(x, u)), abs=1e-5)
