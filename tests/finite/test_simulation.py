import numpy as np
import pytest
from scipy import sparse

import equipoise as eq
from equipoise.finite import evaluation
from tests.fixtures.families import random_game


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_cycle_is_evaluated_exactly(shuffled):
    states, discount = 3000, 0.9999
    order = np.random.default_rng(0).permutation(states) if shuffled else np.arange(states)
    chain = sparse.csr_array((np.ones(states), (order, np.roll(order, 1))))
    found = evaluation.discounted_sum(chain, discount, 1.0 * (np.arange(states) == order[0]))
    expected = discount ** np.arange(states) / (1 - discount**states)
    assert found[order] == pytest.approx(expected, rel=1e-9)


def test_simulated_returns_average_to_the_values():
    arrays = random_game(5, (2, 3), 0)
    game = eq.FiniteGame(arrays.rewards, 0.9 * arrays.transitions, [0.5, 0.9])
    solution = eq.solve(game, eq.Nash())
    paths = eq.simulate(game, solution.policy, steps=80, runs=20_000)
    error = paths.returns.std(axis=0) / np.sqrt(20_000)
    assert (np.abs(paths.returns.mean(axis=0) - game.initial @ solution.values) < 4 * error).all()
    ended = paths.states[:, :-1] == -1
    assert ended[:, 1].mean() == pytest.approx(0.1, abs=0.01)
    assert (paths.actions[ended] == -1).all()
    assert (paths.rewards[ended] == 0).all()
    again = eq.simulate(game, solution.policy, steps=80, runs=20_000)
    assert np.array_equal(again.states, paths.states)


def test_only_simulation_sees_the_stakes():
    paths = eq.simulate(eq.games.fair_gamble(), np.full((4, 3, 3), 1 / 9), steps=20, runs=200)
    assert set(np.unique(paths.rewards)) == {-1, -0.5, 0, 0.5, 1}
    assert (paths.rewards.sum(axis=2) == 0).all()


def test_simulation_refuses_what_is_no_policy():
    with pytest.raises(eq.InputError, match="sums to 9"):
        eq.simulate(eq.games.fair_gamble(), np.ones((4, 3, 3)), steps=1, runs=1)
