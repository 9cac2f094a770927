import numpy as np

import equipoise as eq
from equipoise.continuous.control.likeness import swaps_of
from equipoise.continuous.control.payoffs import payoffs_for
from tests.fixtures.continuous_families import game_of


def test_like_players_are_found_with_their_states_and_noise():
    owned, costs = np.array([2, 0, 3, 1]), np.array([1, 1 + 1e-6, 1, 1])
    game = game_of(
        lambda x, u, w: u * (x[owned] + x[4] - u.sum()) - costs * u**2,
        lambda x, u, w: [0.5 * x[:4] + (0.1 * u + w)[owned.argsort()], 0.5 * x[4]],
        players=4,
        size=5,
        noise=eq.Uniform(0, [0.1, 0.1, 0.1, 0.2]),
    )
    swaps = swaps_of(payoffs_for(game, eq.Nash()))
    assert [swap.first for swap in swaps] == [0, 1, 0, 3]
    assert swaps[2].states.tolist() == [0, 1, 3, 2, 4]
    assert swaps[2].noise.tolist() == swaps[2].actions.tolist() == [2, 1, 0, 3]
