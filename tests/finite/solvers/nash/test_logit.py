"""Logit equilibria, against soft value iteration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr, logsumexp

import equipoise as eq
from tests.fixtures import oracle
from tests.fixtures.extremes import with_forbidden_actions
from tests.fixtures.families import random_game
from tests.fixtures.nash_families import Entry


def best_values(arrays, rival, scale):
    """The first player's, in a game of two."""
    value = np.zeros(len(rival))
    for _ in range(150):
        earned = np.einsum("sab,sb->sa", oracle.action_values(arrays, 0, value), rival)
        value = scale * logsumexp(earned / scale, axis=1)
    return value


def test_entry_matches_its_users_program(tmp_path):
    model = Entry()
    solution = eq.solve(eq.FiniteGame(model.rewards, model.transitions, model.discount), eq.Logit())
    assert np.array(solution.strategies)[..., 1] == pytest.approx(model.solve(), abs=1e-8)
    eq.save(solution, tmp_path / "entry.eqp")
    assert eq.load(tmp_path / "entry.eqp").values == pytest.approx(solution.values)


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 0.03, 1, 50]))
def test_values_and_gains_include_the_shocks(seed, scale):
    arrays, rng = random_game(4, (3, 2), seed, discount=0.8), np.random.default_rng(seed)
    game, concept = eq.FiniteGame(*arrays), eq.Logit(scale)
    solution = eq.solve(game, concept)
    rival = np.array([own[1] for own in solution.strategies])
    best = best_values(arrays, rival, scale)
    assert solution.values[:, 0] == pytest.approx(best, abs=1e-6)
    other = rng.dirichlet(np.ones(3), 4)
    policy, shocks = other[:, :, None] * rival[:, None], scale * entr(other).sum(axis=1)
    held = oracle.values(arrays._replace(rewards=(arrays.rewards.T + shocks).T), policy)[:, 0]
    assert eq.certify(game, policy, concept).gains[:, 0] == pytest.approx(best - held, abs=1e-7)


def test_a_forbidden_action_changes_nothing():
    arrays = random_game(10, (3, 2), 0)
    arrays.rewards[:, 0, 2] = -1e12
    moves = arrays.transitions.toarray().reshape(10, 3, 2, 10)
    with_it = eq.solve(eq.FiniteGame(*arrays), eq.Logit(0.5))
    without = eq.solve(eq.FiniteGame(arrays.rewards[:, :, :2], moves[:, :2], 0.95), eq.Logit(0.5))
    assert with_it.values == pytest.approx(without.values)


def test_all_three_branches_of_a_coordination_game_are_found_and_followed():
    game = eq.FiniteGame.normal_form([np.diag([1, 1.2])] * 2)
    found = eq.solve_many(game, eq.Logit(0.15), 5)
    assert len(found) == 3
    for start in found:
        followed = eq.solve(game, eq.Logit(0.16), start=start)
        assert followed.policy == pytest.approx(start.policy, abs=0.02)


def test_a_big_penalty_does_not_make_the_players_look_alike():
    plain = random_game(1, (2, 2, 2), 1, discount=0.0)
    game = eq.FiniteGame(*with_forbidden_actions(plain, 1e12))
    expected = eq.solve(eq.FiniteGame(*plain), eq.Logit()).values
    assert eq.solve(game, eq.Logit(), time_limit=20).values == pytest.approx(expected)
