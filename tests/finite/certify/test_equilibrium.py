from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from tests.fixtures import oracle
from tests.fixtures.families import random_game, warehouse

SHAPES = [(2, 2), (3, 3), (2, 4), (2, 2, 2), (4,), (3, 1, 2)]
seeds = st.integers(0, 10**6)


def random_policy(rng, shape):
    weights = rng.random(shape) ** 4
    return weights / weights.sum(axis=tuple(range(1, len(shape))), keepdims=True)


@given(seeds, st.sampled_from(SHAPES), st.integers(-7, 7), st.booleans(), st.booleans())
def test_the_gap_is_the_oracles_at_every_scale(seed, actions, power, coarse, ends):
    game = random_game(6, actions, seed, discount=0.9)
    game = game._replace(
        rewards=(game.rewards + 2) * 10.0**power, transitions=game.transitions * (1 - 0.1 * ends)
    )
    policy = random_policy(np.random.default_rng(seed), (6, *actions))
    concept = eq.CoarseCorrelated() if coarse else eq.Correlated()
    found = eq.certify(eq.FiniteGame(*game), policy, concept)
    assert found.gap == pytest.approx(oracle.gap(game, policy, coarse=coarse), rel=1e-8, abs=1e-11)
    assert found.kind == "exact"


@pytest.mark.parametrize("game", [random_game(900, (3, 3), 0, discount=0.99), warehouse(5, 0)[0]])
def test_large_games_agree_with_the_oracle(game):
    policy = random_policy(np.random.default_rng(0), game.rewards[:, 0].shape)
    found = eq.certify(eq.FiniteGame(*game), policy, eq.Correlated())
    assert found.gap == pytest.approx(oracle.gap(game, policy), rel=1e-8)


@given(seeds)
def test_the_named_deviation_is_the_best_of_all(seed):
    """Every deviation is tried, with action sets that differ by state and unequal discounts."""
    rng, shapes, discounts = np.random.default_rng(seed), [(2, 3), (1, 2), (2, 1)], (0.5, 0.9)
    rewards = [rng.normal(size=(2, *shape)) for shape in shapes]
    moves = [0.9 * rng.dirichlet(np.ones(3), shape) for shape in shapes]
    policy = [random_policy(rng, (1, *shape))[0] for shape in shapes]

    def value(player, replies):
        stage, play = np.zeros(3), np.zeros((3, 3))
        for state, shape in enumerate(shapes):
            for told in np.ndindex(shape):
                joint = list(told)
                joint[player] = replies[state][told[player]]
                stage[state] += policy[state][told] * rewards[state][player][*joint]
                play[state] += policy[state][told] * moves[state][*joint]
        return np.linalg.solve(np.eye(3) - discounts[player] * play, stage)

    found = eq.certify(eq.FiniteGame(rewards, moves, discounts), policy, eq.Correlated())
    for player in 0, 1:
        counts = [shape[player] for shape in shapes]
        obedient = value(player, [range(count) for count in counts])
        every = product(*(product(range(count), repeat=count) for count in counts))
        best = np.max([value(player, replies) for replies in every], axis=0)
        assert found.gains[:, player] == pytest.approx(best - obedient, abs=1e-10)
        if player == found.player:
            gain = (value(player, found.deviation) - obedient)[found.state]
            assert gain == pytest.approx(found.gain, abs=1e-10)


def test_a_gain_in_a_state_that_play_never_visits_counts():
    rewards = np.array([[[0.0, 0.0]], [[0.0, 1.0]]])
    game = eq.FiniteGame(rewards, [[[1, 0], [1, 0]]] * 2, 0.5, initial=[1, 0])
    found = eq.certify(game, [[1, 0], [1, 0]], eq.Nash())
    assert (found.holds, found.state, found.gain, found.deviation[1][0]) == (False, 1, 1.0, 1)


def test_the_player_named_is_one_that_breaks_the_verdict():
    payoffs = [[[1e7, 1e7], [0, 0]], [[0, 1e-7], [0, 1e-7]]]
    found = eq.certify(eq.FiniteGame.normal_form(payoffs), [[[1 - 1e-9, 0], [1e-9, 0]]], eq.Nash())
    assert (found.holds, found.player) == (False, 1)


def test_a_policy_of_the_wrong_form_does_not_hold():
    game = eq.FiniteGame.normal_form([np.eye(2), np.eye(2)])
    assert eq.certify(game, [np.eye(2) / 2], eq.Correlated()).holds
    for policy, defect in [
        (np.eye(2) / 2, "not independent"),
        (np.eye(2), "sums to 2"),
        (np.diag([1.5, -0.5]), "probability -0.5"),
    ]:
        found = eq.certify(game, [policy], eq.Nash())
        assert not found.holds
        assert defect in found.defect
    for policy, message in ([np.eye(3)], "shape"), ([np.full((2, 2), np.nan)], "nan in state"):
        with pytest.raises(eq.InputError, match=message):
            eq.certify(game, policy, eq.Nash())
    with pytest.raises(eq.InputError, match="continuous games"):
        eq.certify(game, [np.eye(2) / 2], eq.PotentialOptimum())
