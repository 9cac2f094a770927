import jax.numpy as jnp
import pytest

import equipoise as eq
from tests.fixtures import continuous_families as families
from tests.fixtures.continuous_families import constant, game_of


@pytest.mark.parametrize("push", [0.0, 5.0])
def test_play_that_runs_away_does_not_stretch_its_own_yardstick(regulator, push):
    game = regulator(dynamics=lambda x, u, w: 1.15 * x + 0.1 * jnp.sin(x) + u.sum(), discount=0.95)
    certificate = eq.certify(game, lambda x: jnp.full(2, push), eq.Nash())
    assert not certificate.holds
    assert certificate.spreads.max() < 1e5


def test_a_reward_of_minus_infinity_is_refused():
    game = families.fish_war(3, stocks=4).game
    certificate = eq.certify(game, lambda x: jnp.zeros(8), eq.Nash())
    assert not certificate.holds and "not finite" in certificate.defect


@pytest.mark.parametrize("wall", [lambda x: jnp.maximum(0.3 - x, 0) ** 2, lambda x: x < 0.3])
def test_a_penalty_that_play_avoids_changes_no_verdict_and_no_value(wall):
    def fishery(penalty):
        return game_of(
            lambda x, u, w: jnp.sqrt(u + 0.01) - 2 * u + x - penalty * wall(x),
            lambda x, u, w: 0.6 * x + 0.35 - 0.2 * u,
            initial=[0.8],
        )

    best = (0.5 / (2 + 0.2 * 0.9 / 0.46)) ** 2 - 0.01
    values = []
    for game in map(fishery, (0, 1e12)):
        assert not eq.certify(game, constant(best + 0.01), eq.Nash()).holds
        values.append(eq.solve(game, eq.Nash()).values[0])
    assert values[1] == pytest.approx(values[0], rel=1e-6)


def test_a_gain_of_a_hundredth_of_the_stake_never_passes():
    game = game_of(lambda x, u, w: 1e6 * x + u * (1 - u), lambda x, u, w: x, initial=[0])
    certificate = eq.certify(game, constant(0.45), eq.Nash())
    assert not certificate.holds and certificate.gain == pytest.approx(0.025, rel=1e-3)


def test_a_payoff_that_comes_once_sets_the_scale():
    game = game_of(
        lambda x, u, w: x[1] * u * x[0],
        lambda x, u, w: [w, x[1] * (1 - u)],
        size=2,
        noise=eq.Uniform(0, 1),
        initial=[0.1, 1],
        discount=0.98,
    )
    best = (1 - (1 - 0.98**2) ** 0.5) / 0.98
    assert eq.certify(game, lambda x: 1.0 * (x[0] > best), eq.Nash()).holds
    assert not eq.certify(game, lambda x: 1.0 * (x[0] > best - 0.02), eq.Nash()).holds
