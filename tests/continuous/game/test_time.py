import jax
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.game.modes import can_occur
from equipoise.continuous.game.policies import Affine, policy_of
from tests.fixtures import continuous_timed as timed
from tests.fixtures.continuous_families import constant, game_of

WHOLE = eq.Box(0, 3, integer=True, names="level")


def earn(x, u, noise):
    return u


def test_play_follows_the_step_and_pays_the_terminal_reward():
    prices = np.array([1.0, 2.0, 4.0])
    game = game_of(
        lambda x, u, noise, t: jnp.asarray(prices)[t] * u,
        lambda x, u, noise: x / 2,
        constraints=lambda x, u, t: u - 1 + 0.1 * t,
        terminal=lambda x: 100 * x,
        horizon=3,
        discount=0.5,
    )
    paths = eq.simulate(game, lambda x, t: jnp.array([0.1 * (t + 1)]), steps=4, runs=1)
    assert paths.rewards[0, :, 0] == pytest.approx([0.1, 0.4, 1.2, 0])
    assert paths.states[0, :, 0] == pytest.approx([0.4, 0.2, 0.1, 0.05, np.nan], nan_ok=True)
    assert paths.returns[0, 0] == pytest.approx(0.1 + 0.2 + 0.3 + 5 / 8)
    assert not game.inner.structure.rough

    greedy = policy_of(game, Affine(np.ones(1), np.zeros((1, 2))))
    assert greedy([[0.3]] * 3, [0, 1, 2])[:, 0] == pytest.approx([1, 0.9, 0.8])
    assert jax.jit(greedy)(jnp.array([0.3]), 2) == pytest.approx([0.8])
    for step, message in (None, r"policy\(x, t\)"), (3, "from 0 to 2"), (0.5, "whole"):
        with pytest.raises(eq.InputError, match=message):
            greedy([0.3], step)
    with pytest.raises(eq.InputError, match=r"policy\(x, t\)"):
        eq.simulate(game, constant(0.1), steps=1, runs=1)


def test_regimes_follow_their_chances_and_are_no_step_of_the_game():
    game = timed.reservoir()
    wet = eq.simulate(game, lambda x: jnp.full(2, 0.05), steps=60, runs=2000).states[..., 1]
    assert wet[:, -1].mean() == pytest.approx(2 / 3, abs=0.04)
    assert not game.inner.structure.rough


def test_a_lottery_may_end_play_and_then_allows_the_discount_1():
    game = game_of(earn, lambda x, u, noise: eq.Lottery(x, 0.75 * u), discount=1)
    paths = eq.simulate(game, constant(1), steps=60, runs=4000)
    assert paths.returns.mean() == pytest.approx(4, rel=0.05)
    assert game.duration.length == pytest.approx(4)
    assert (np.isnan(paths.actions) == (paths.rewards == 0)).all()


def test_categorical_noise_limits_actions_by_its_own_values_alone():
    noise = eq.Categorical([[0.3, 0], [0, 0.2], [9, 9]], [0.25, 0.75, 0])
    game = game_of(earn, lambda x, u, w: x + u - w.sum() + 0.3, noise=noise)
    assert policy_of(game, Affine(np.ones(1), np.zeros((1, 1))))([0.4]) == pytest.approx([0.5])
    after = eq.simulate(game, constant(0), steps=1, runs=4000).states[:, 1]
    assert after.mean() == pytest.approx(0.475, abs=0.003)


def test_only_modes_that_play_can_reach_occur():
    game = game_of(earn, lambda x, u, w: jnp.minimum(x + 2, 3), states=WHOLE, initial=[0])
    assert can_occur(game, np.arange(4.0)[:, None]).tolist() == [True, False, True, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 3, "period": 2}, "not both"),
        ({"horizon": 0}, "horizon must be"),
        ({"terminal": lambda x: x}, "give the game a horizon"),
        ({"horizon": 2, "terminal": lambda x: jnp.ones(3)}, "terminal returns the shape"),
        ({"dynamics": lambda x, u, noise, t: x}, "horizon or a period"),
        ({"discount": 1}, "for ever"),
        ({"discount": 1, "dynamics": lambda x, u, w: eq.Lottery(x, 1 - u)}, "for ever, as at"),
        ({"dynamics": lambda x, u, w: eq.Lottery([x, x], [u[0], 0.5])}, "over 1"),
        ({"dynamics": lambda x, u, w: eq.Lottery([x, x], [u[0] - 0.1, 0])}, "negative"),
        ({"dynamics": lambda x, u, w: eq.Lottery([x, x], [1.0])}, r"\(K, 1\) and \(K,\)"),
        ({"states": WHOLE, "initial": [0.5]}, "initial has 0.5"),
        ({"states": WHOLE, "initial": [1]}, r"entry level to 0.7 at x = \[level = 1\]"),
        ({"actions": [WHOLE]}, "actions are real"),
    ],
)
def test_bad_games_are_refused(changes, message):
    with pytest.raises(eq.InputError, match=message):
        game_of(earn, **changes)


@pytest.mark.parametrize(
    "build",
    [
        lambda: eq.Box(0, 2.5, integer=True),
        lambda: eq.Box([0, 0], 1, integer=[True] * 3),
        lambda: eq.Box([0, 0], 1, names=["a", "a"]),
        lambda: eq.Box([0, 0], 1, names="a"),
        lambda: eq.Categorical([1, 2], [0.5, 0.6]),
        lambda: eq.Categorical([1, 2], [1.5, -0.5]),
    ],
)
def test_bad_boxes_and_chances_are_refused(build):
    with pytest.raises(eq.InputError):
        build()
