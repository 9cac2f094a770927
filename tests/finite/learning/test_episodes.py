"""Episodes of a fixed length, learned as a horizon."""

import numpy as np
import pytest

import equipoise as eq
from tests.fixtures.families import random_game
from tests.fixtures.timed import haul, with_horizon


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_covers_the_true_gain(seed):
    arrays = random_game(3, (2, 2), seed, discount=1.0)
    terminal = np.random.default_rng(seed).random((3, 2))
    game = with_horizon(arrays, 3, terminal)
    learned = eq.learn(eq.as_pettingzoo(game), steps=6000, horizon=3, discount=1, seed=seed)
    verdict = eq.certify(game, learned.policy, eq.Correlated())
    assert verdict.gap <= 0.03
    assert verdict.gain <= learned.certificate.gain <= 1.5
    assert learned.values == pytest.approx(verdict.values, abs=0.2)


def test_an_endless_environment_is_cut_and_shares_count_the_steps():
    rewards, moves = np.zeros((2, 1, 2)), np.tile(np.eye(2), (2, 1, 1))
    env = eq.as_gymnasium(eq.FiniteGame(rewards, moves, 0.9, [1, 0]))
    learned = eq.learn(env, steps=400, horizon=4, discount=1, concept=eq.Correlated(eq.Share([1])))
    assert learned.objective == pytest.approx(3 / 4)
    assert learned.policy.shape == (4, 2, 2)


def test_a_run_is_saved_and_resumed(tmp_path):
    env, terms = eq.as_pettingzoo(haul()), {"discount": 1, "checkpoint": tmp_path / "run.eqp"}
    eq.learn(env, steps=300, horizon=3, **terms)
    eq.save(learned := eq.learn(env, steps=600, horizon=3, **terms), tmp_path / "learned.eqp")
    loaded = eq.load(tmp_path / "learned.eqp")
    assert np.array_equal(loaded.policy[2][2], learned.policy[2][2])
    assert np.array_equal(loaded.values, learned.values)


def test_the_discount_1_needs_a_horizon():
    with pytest.raises(eq.InputError, match="give a horizon"):
        eq.learn(eq.as_pettingzoo(haul()), steps=100, discount=1)


def test_episodes_must_last_to_the_horizon():
    with pytest.raises(eq.InputError, match="the horizon is 3, but an episode was truncated at 2"):
        eq.learn(eq.as_pettingzoo(haul(), max_steps=2), steps=100, horizon=3, discount=1)
