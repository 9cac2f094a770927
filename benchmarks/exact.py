"""The truth about a small finite game, in arithmetic of 120 digits and with none of the product.

Floats convert exactly. A sum of chances within 1e-9 of 1 is made 1, as the manual says.
"""

from decimal import Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np

from benchmarks.families import Game

_DIGITS = Context(prec=120)
_TIE = Decimal("1e-70")
_exactly = np.frompyfunc(Decimal, 1, 1)


class Truth(NamedTuple):
    """(states, players) tables, but for the last two."""

    values: np.ndarray
    gains: np.ndarray
    sizes: np.ndarray  # the discounted sum of absolute rewards
    stakes: np.ndarray  # the same, measured from the level that makes it least
    shares: np.ndarray
    replies: list[np.ndarray]  # each player's best action, by state and recommendation


def _solve(play: np.ndarray, right: np.ndarray) -> np.ndarray:
    """x = right + play @ x, by Gauss-Jordan elimination."""
    table = np.column_stack([np.eye(len(play), dtype=int) - play, right])
    for state in range(len(play)):
        row = table[state] / table[state, state]
        table = table - np.outer(table[:, state], row)
        table[state] = row
    return table[:, len(play) :].reshape(right.shape)


def truth(game: Game, policy: np.ndarray, informed: bool) -> Truth:
    with localcontext(_DIGITS):
        states, discount = len(policy), Decimal(game.discount)
        moves = _exactly(game.transitions.toarray())
        sums = moves.sum(axis=1, keepdims=True)
        ends = (sums < 1 - Decimal("1e-9")).astype(bool)
        moves = (discount * moves / np.where(ends, 1, sums)).reshape(*policy.shape, states)
        chances = _exactly(policy.reshape(states, -1))
        chances = chances / chances.sum(axis=1, keepdims=True)
        play = (chances[..., None] * moves.reshape(states, -1, states)).sum(axis=1)
        visits = _solve(play, _exactly(np.eye(states)))
        times = (visits[:, :, None] * chances).reshape(states, -1)
        columns = []
        for player, rewards in enumerate(game.rewards.swapaxes(0, 1)):
            values = times @ _exactly(rewards.ravel())
            told = chances.reshape(policy.shape)
            best, replies = _deviate(_exactly(rewards), moves, told, player, informed, values)
            levels = np.append(0.0, [] if ends.any() else rewards[policy > 0])
            sums = times.astype(float) @ np.abs(rewards.reshape(-1, 1) - levels)
            columns.append((values, best - values, sums[:, 0], sums.min(axis=1), replies))
        *tables, replies = zip(*columns, strict=True)
        shares = (1 - discount) * _exactly(game.initial) @ visits
        return Truth(*(np.array(t, float).T for t in tables), shares.astype(float), list(replies))


def _deviate(
    rewards: np.ndarray,
    moves: np.ndarray,
    told: np.ndarray,
    player: int,
    informed: bool,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The values of the player's best deviation, by policy iteration, and its actions."""
    states, actions = len(told), told.shape[1 + player]
    outcomes = np.concatenate([moves, rewards[..., None]], axis=-1)
    outcomes = np.moveaxis(outcomes, 1 + player, 1).reshape(states, actions, -1, states + 1)
    told = np.moveaxis(told, 1 + player, 1).reshape(states, actions, -1)
    told = told if informed else told.sum(axis=1, keepdims=True)
    options = (told[:, :, None, :, None] * outcomes[:, None]).sum(axis=3)
    while True:
        replies = (options @ np.append(values, 1)).argmax(axis=2)
        chosen = np.take_along_axis(options, replies[..., None, None], axis=2).sum(axis=(1, 2))
        earlier, values = values, _solve(chosen[:, :-1], chosen[:, -1])
        if np.abs(values - earlier).max() <= _TIE:
            return values, replies


def pure_equilibrium(game: Game, rng: np.random.Generator) -> tuple[np.ndarray, Truth] | None:
    """The point at which a few best replies come to rest, if they do."""
    states, _, *actions = game.rewards.shape
    chosen = rng.integers(actions, size=(states, len(actions)))
    for _ in range(6):
        policy = np.zeros((states, *actions))
        policy[np.arange(states), *chosen.T] = 1
        found = truth(game, policy, informed=False)
        if not len(gainers := np.flatnonzero(found.gains.max(axis=0) > 1e-60)):
            return policy, found
        player = rng.choice(gainers)
        chosen[:, player] = found.replies[player][:, 0]
    return None
