import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from tests.fixtures.continuous_families import game_of


def test_a_price_that_is_left_as_it_is_pays_no_menu_cost():
    game = game_of(lambda x, u, w: -((u - 0.5) ** 2) - 0.4 * (u != x), lambda x, u, w: u)
    prices = np.random.default_rng(0).uniform(0.31, 0.69, (100, 1))
    policy = eq.solve(game, eq.Nash()).policy
    assert np.array_equal(policy(prices), prices)
    assert policy([[0.29], [0.71]]) == pytest.approx(0.5, abs=1e-4)


def test_a_commons_is_fished_down_to_its_threshold_and_no_further():
    game = game_of(
        lambda x, u, w: jnp.sqrt(u),
        lambda x, u, w: jnp.where(x - u.sum() >= 0.4, 0.9, 0.1),
        players=2,
        constraints=lambda x, u: u - x / 2,
        states=eq.Box(0.1, 1),
        initial=[0.9],
    )
    assert eq.solve(game, eq.Nash()).values == pytest.approx(5, rel=0.02)


@pytest.mark.slow
def test_an_epidemic_is_held_just_under_a_cap_that_is_a_penalty():
    game = game_of(
        lambda x, u, w: -(u**2) - 2 * x - jnp.where(x > 0.05, 1e6, 0),
        lambda x, u, w: 0.7 * x + (0.6 * (1 - u) * x + 0.002) * (1 - x),
        region=eq.Box(0, 0.06),
        initial=[0.01],
        discount=0.95,
    )
    # From optimising the path of infections directly.
    assert eq.solve(game, eq.Nash()).values[0] == pytest.approx(-5.976, abs=1e-3)


def test_one_action_that_never_ends_undiscounted_play_is_named():
    game = eq.ContinuousGame(
        rewards=lambda x, u, noise: 1 - (u - 0.5) ** 2,
        dynamics=lambda x, u, noise: eq.Lottery(
            x[None], 1 - jnp.minimum(0.5, 10 * jnp.abs(u - 0.37))
        ),
        actions=[eq.Box(0, 1)],
        states=eq.Box(0, 1),
        initial=[0.5],
        discount=1,
    )
    with pytest.raises(eq.InputError, match="for ever"):
        eq.solve(game, eq.Nash())
