"""The checks of a finite game's numbers, whose messages name places by the game's labels."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from equipoise.core.arguments import finite_number, whole_number
from equipoise.core.arrays import Floats, frozen
from equipoise.core.errors import InputError
from equipoise.finite.game import tables

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame

SUM_TOLERANCE = 1e-9
MAX_REWARD = 1e100
MAX_POLICY = 100_000_000  # probabilities, over all steps


def checked_rewards(
    game: FiniteGame, what: str, table: Floats, place: Callable[[int], str] | None = None
) -> Floats:
    """`place` words a row of the table, where that is no row of the game."""
    if not (sound := np.abs(table) <= MAX_REWARD).all():
        row, player = np.argwhere(~sound)[0]
        raise InputError(
            f"the {what} of player {game.players[player]!r} is {table[row, player]} in "
            f"{(place or game.describe_row)(row)}; it must be finite and at most "
            f"{MAX_REWARD:g} in size"
        )
    return frozen(table)


def checked_noise(game: FiniteGame, given: Any) -> Floats:
    table, counts = tables.reward_table("reward_noise", given)
    if not np.array_equal(counts, game.action_counts):
        raise InputError("reward_noise must have the shape of rewards")
    return checked_rewards(game, "reward noise", table)


def checked_discounts(game: FiniteGame, given: ArrayLike) -> Floats:
    each = tables.as_floats("discount", given)
    if each.shape not in ((), (len(game.players),)):
        raise InputError(f"discount must be one number, or {len(game.players)}: one per player")
    for player, value in zip(game.players, each.ravel().tolist(), strict=False):
        name = f"the discount of player {player!r}" if each.ndim else "discount"
        if not 0 <= finite_number(name, value) <= 1:
            raise InputError(f"{name} must lie in [0, 1), or be 1 where play ends, not {value}")
    return frozen(np.full(len(game.players), each))


def checked_horizon(game: FiniteGame, given: object) -> int | None:
    if given is None:
        return None
    steps, rows = whole_number("horizon", given), int(game.offsets[-1])
    if steps * rows > MAX_POLICY:
        raise InputError(
            f"a policy for {steps:,} steps of {rows:,} pairs of a state and a joint action has "
            f"{steps * rows:,} probabilities; the limit is {MAX_POLICY:,}"
        )
    return steps


def checked_terminal(game: FiniteGame, given: ArrayLike) -> Floats:
    if game.horizon is None:
        raise InputError("terminal is paid after the last step, so give the game a horizon")
    table, shape = tables.as_floats("terminal", given).copy(), game.action_counts.shape
    if table.shape != shape:
        raise InputError(
            f"terminal has the shape {table.shape}, not {shape}: "
            f"a row per state and a column per player"
        )
    return checked_rewards(game, "terminal reward", table, lambda k: f"state {game.states[k]!r}")


def checked_transitions(game: FiniteGame, matrix: sparse.csr_array) -> sparse.csr_array:
    if not (sound := np.isfinite(matrix.data) & (matrix.data >= 0)).all():
        entry = int(np.argmin(sound))
        row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
        raise InputError(
            f"transitions: the probability of reaching {game.states[matrix.indices[entry]]!r} "
            f"from {game.describe_row(row)} is {matrix.data[entry]}; it must lie in [0, 1]"
        )
    sums = matrix @ np.ones(len(game.states))
    if sums[row := int(sums.argmax())] > 1 + SUM_TOLERANCE:
        raise InputError(
            f"transitions: the probabilities from {game.describe_row(row)} "
            f"sum to {sums[row]:.12g}, which is over 1"
        )
    # Sums that differ from 1 by rounding alone stay, so that a saved game loads bit for bit.
    off = (np.abs(sums - 1) <= SUM_TOLERANCE) & (np.abs(sums - 1) > 1e-14)
    if off.any():
        matrix.data /= np.repeat(np.where(off, sums, 1.0), np.diff(matrix.indptr))
    return frozen_matrix(matrix)


def checked_initial(game: FiniteGame, given: ArrayLike | None) -> Floats:
    count = len(game.states)
    if given is None:
        return frozen(np.full(count, 1 / count))
    initial = tables.as_floats("initial", given).copy()
    if initial.shape != (count,):
        raise InputError(
            f"initial has the shape {initial.shape}; it needs {count} probabilities, one per state"
        )
    if not (sound := np.isfinite(initial) & (initial >= 0)).all():
        state = int(np.argmin(sound))
        raise InputError(
            f"initial: the probability of state {game.states[state]!r} is {initial[state]}"
        )
    if abs(initial.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"initial sums to {initial.sum():.12g}, not 1")
    return frozen(initial)


def frozen_matrix(matrix: sparse.csr_array) -> sparse.csr_array:
    for part in matrix.data, matrix.indices, matrix.indptr:
        frozen(part)
    return matrix
