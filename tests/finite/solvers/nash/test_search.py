"""The whole search, judged by the independent oracle."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from equipoise.core.progress import Budget
from equipoise.finite.solvers.layout import lay_out
from equipoise.finite.solvers.nash.minimax import is_zero_sum
from equipoise.finite.solvers.nash.portfolio import NashPortfolio
from tests.fixtures import oracle
from tests.fixtures.families import random_game, warehouse
from tests.fixtures.nash_families import awkward_game

SMALL_SHAPES = [(5,), (1, 3), (2, 2), (4, 3), (8, 8), (2, 3, 2), (2, 2, 2, 2, 2)]
seeds = st.integers(0, 10**6)


def candidates(game, budget=None):
    rng = np.random.default_rng(0)
    return NashPortfolio(game, lay_out(game), 1e-7, rng, budget or Budget(60)).candidates()


def solved_gap(arrays):
    return oracle.gap(arrays, np.asarray(eq.solve(eq.FiniteGame(*arrays), eq.Nash()).policy))


@given(seeds)
def test_awkward_games(seed):
    assert solved_gap(awkward_game(seed, 10, SMALL_SHAPES)) <= 1e-7


@pytest.mark.parametrize(
    "make",
    [
        lambda: random_game(100, (4, 4), 0, successors=None),
        lambda: random_game(100, (3, 3), 0),
        lambda: random_game(30, (3, 3, 3), 0, discount=0.99),
        lambda: random_game(2000, (4, 4), 0, zero_sum=True),
        lambda: random_game(2000, (6,), 0),
        lambda: random_game(1, (60, 60), 0, discount=0.5, zero_sum=True),
    ],
    ids=["dense", "sparse", "three", "zero-sum", "alone", "wide"],
)
def test_larger_games_end_far_under_the_tolerance(make):
    assert solved_gap(make()) <= 1e-10


def test_a_grid_world_full_of_near_ties():
    assert solved_gap(warehouse(4, 0)[0]) <= 1e-8


@given(seeds, st.integers(1, 3))
def test_uneven_actions_and_discounts_where_play_may_end(seed, players):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(1, 4, (5, players))
    rewards = [rng.integers(-2, 3, (players, *shape)) for shape in shapes]
    transitions = [
        rng.dirichlet(np.full(5, 0.2), shape) * rng.choice([0, 0.5, 1, 1], (*shape, 1))
        for shape in map(tuple, shapes)
    ]
    discounts = rng.choice([0, 0.5, 0.99], players)
    solution = eq.solve(eq.FiniteGame(rewards, transitions, discounts), eq.Nash())
    for state, player in np.ndindex(5, players):
        value = solution.values[:, player]
        payoffs = rewards[state][player] + discounts[player] * transitions[state] @ value
        for other in reversed(range(players)):
            if other != player:
                payoffs = np.tensordot(payoffs, solution.strategies[state][other], (other, 0))
        assert payoffs.max() == pytest.approx(value[state], abs=1e-8)


@pytest.mark.parametrize(
    ("scale", "shift", "discount", "survival", "opposed"),
    [
        (-1, 0, 0.9, 1, True),
        (-1e6, 7, 0.9, 1, True),
        (-3, 0, 0.9, 0.5, True),
        (-1, 7, 0, 0.5, True),
        (-1, 7, 0.9, 0.5, False),  # the shift makes both players want play to last
        (-1, 0, (0.9, 0.5), 1, False),
        (1, 0, 0.9, 1, False),
    ],
)
def test_which_games_are_zero_sum(scale, shift, discount, survival, opposed):
    rewards, transitions, *_ = random_game(6, (3, 2), 0)
    rewards[:, 1] = scale * rewards[:, 0] + shift
    survivals = np.where(np.arange(36) % 2, survival, 1)
    game = eq.FiniteGame(rewards, transitions.multiply(survivals[:, None]), discount)
    assert is_zero_sum(game) == opposed
    method, policy = next(candidates(game))
    assert (method == "minimax Newton") == opposed
    assert eq.certify(game, game.by_state(policy), eq.Nash()).holds


def test_further_draws_reach_every_equilibrium_of_a_small_game():
    game = eq.FiniteGame.normal_form([[[3, 0], [0, 2]], [[2, 0], [0, 3]]])
    found = {tuple(policy.round(9)) for _, policy in islice(candidates(game), 60)}
    assert found == {(1, 0, 0, 0), (0, 0, 0, 1), (0.24, 0.36, 0.16, 0.24)}


def test_one_seed_gives_one_sequence():
    game = eq.FiniteGame(*random_game(12, (3, 2, 2), 3))
    first, second = ([policy for _, policy in islice(candidates(game), 4)] for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("states", "actions", "zero_sum"),
    [(300, (3, 3, 3), False), (300, (4,), False), (1, (400, 400), True)],
)
def test_a_spent_budget_gives_one_policy(states, actions, zero_sum):
    game = eq.FiniteGame(*random_game(states, actions, 0, zero_sum=zero_sum))
    [(_, policy)] = candidates(game, Budget(1e-9))
    assert policy.min() >= 0
    assert policy.reshape(states, -1).sum(axis=1) == pytest.approx(1)
    assert not eq.certify(game, game.by_state(policy), eq.Nash()).holds
