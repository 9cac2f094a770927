"""Seeded awkward games: patient players, ties, duplicates, traps and extreme scales."""

from math import prod

import numpy as np
from scipy import sparse

from benchmarks.families import Game

SHAPES = [
    (2, 2), (3, 3), (2, 4), (4, 4), (6, 6), (10, 10), (20, 20), (2, 20), (1, 5), (7,),
    (2, 2, 2), (3, 3, 3), (4, 5, 3), (7, 7, 7), (20, 4, 5), (2, 2, 2, 2), (4, 4, 4, 4),
    (2, 2, 2, 2, 2), (3, 3, 3, 3, 3), (4, 4, 4, 3, 2),
]  # fmt: skip


def awkward_game(seed: int, most_states: int = 40, shapes: list[tuple[int, ...]] = SHAPES) -> Game:
    """A game with a random mixture of the traits that trouble solvers."""
    rng = np.random.default_rng(seed)
    actions = shapes[rng.integers(len(shapes))]
    states = min(most_states, int(rng.integers(1, 1.25 * most_states + 1)))
    players = len(actions)
    rewards = rng.random((states, players, *actions))
    if rng.random() < 0.4:  # ties
        rewards = np.floor(rewards * rng.choice([2, 3, 5]))
    if players == 2 and rng.random() < 0.25:  # opposed interests, or nearly
        rewards[:, 1] = rng.choice([0, 0.1]) * rewards[:, 1] - rewards[:, 0]
    reachable = max(1, states - rng.choice([0, 0, states // 3]))
    successors, rows = rng.choice([1, 2, 3, 3, states]), states * prod(actions)
    moves = np.zeros((rows, states))
    targets = rng.integers(reachable, size=(rows, successors))
    np.add.at(moves, (np.arange(rows)[:, None], targets), rng.dirichlet(np.ones(successors), rows))
    moves = moves.reshape(states, *actions, states)
    if rng.random() < 0.3:  # absorbing states
        for state in rng.integers(states, size=1 + states // 8):
            moves[state] = np.eye(states)[state]
    if rng.random() < 0.15:  # play may end
        moves *= np.where(rng.random((states, *actions, 1)) < 0.2, 0.5, 1.0)
    if rng.random() < 0.3:  # each player's last action repeats its first
        for player, count in enumerate(actions):
            repeat = [*range(count - 1), 0]
            rewards, moves = rewards.take(repeat, 2 + player), moves.take(repeat, 1 + player)
    scales = 10.0 ** rng.integers(-7, 8, players) if rng.random() < 0.5 else np.ones(players)
    rewards = rewards * scales.reshape(-1, *[1] * players)
    discount = float(rng.choice([0.99, 0.999]))
    transitions = sparse.csr_array(moves.reshape(rows, states))
    return Game(rewards, transitions, discount, np.full(states, 1 / states))
