"""Exact evaluation of a finite game's joint policy, given as one probability per row."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from scipy import sparse

from equipoise.arrays import Floats, Integers
from equipoise.games.finite.game import FiniteGame
from equipoise.kernels import kernel

_DENSE_STATES = 250  # up to here a dense factorisation beats iteration
_KRYLOV_STEPS = 300
_ROUNDING = 2e-15

Chain: TypeAlias = sparse.csr_array | sparse.csc_array


def weighing(game: FiniteGame, weights: Floats) -> sparse.csr_array:
    """The (S, rows) matrix that sums each state's rows with these weights."""
    used = np.flatnonzero(weights != 0).astype(np.int32)
    starts = np.searchsorted(used, game.offsets).astype(np.int32)
    return sparse.csr_array((weights[used], used, starts), shape=(len(game.states), len(weights)))


def chain(game: FiniteGame, policy: Floats) -> sparse.csr_array:
    """The (S, S) transitions of play under `policy`."""
    return weighing(game, policy) @ game.transitions


def discounted_sum(
    chain: Chain,
    discount: float,
    right: Floats,
    start: Floats | None = None,
    accuracy: float = _ROUNDING,
) -> Floats:
    """Solve x = right + discount * chain @ x, for (S,) or (S, K).

    The residual ends within `accuracy` of the size of x. `start` is a guess at x.
    """
    states = len(right)
    if discount == 0:
        return right.copy()
    if states <= _DENSE_STATES:
        return np.asarray(np.linalg.solve(np.eye(states) - discount * chain.toarray(), right))
    if right.ndim == 2:
        starts = [None] * right.shape[1] if start is None else start.T
        columns = zip(right.T, starts, strict=True)
        return np.stack([discounted_sum(chain, discount, *c, accuracy) for c in columns], axis=1)
    return _iterate(chain, discount, right, start, accuracy)


def _iterate(
    chain: Chain, discount: float, right: Floats, start: Floats | None, accuracy: float
) -> Floats:
    from scipy.sparse.linalg import LinearOperator, bicgstab, splu

    chain = chain.tocsr()
    moves, nothing = (chain.indptr, chain.indices, chain.data), np.zeros(len(right))
    # Krylov steps on the system that Gauss-Seidel sweeps leave, which is far better conditioned.
    operator = LinearOperator(
        chain.shape, lambda x: x - _swept(*moves, discount, nothing, x), dtype=float
    )
    # A constant start keeps the first residual dense, so that BiCGSTAB does not break down.
    total = np.full(len(right), np.abs(right).mean()) if start is None else start.copy()
    previous = np.inf
    while True:
        residual = right + discount * (chain @ total) - total
        size = np.abs(residual).max()
        scale = max(np.abs(total).max(), np.abs(right).max())
        if size <= accuracy * scale:
            return total
        if not size < 0.5 * previous:
            break
        goal = max(0.3 * accuracy * scale / size, 1e-12)
        with np.errstate(all="ignore"):
            target = _swept(*moves, discount, residual / size, nothing)
            step, _ = bicgstab(operator, target, rtol=goal, maxiter=_KRYLOV_STEPS)
        total, previous = total + size * step, size
    if size <= 100 * _ROUNDING * scale:  # long rows round more
        return total
    # Long paths and cycles stall Krylov methods, and are where a factorisation stays sparse.
    return splu((sparse.eye_array(len(right)) - discount * chain).tocsc()).solve(right)


@kernel
def _swept(
    starts: Integers,
    successors: Integers,
    chances: Floats,
    discount: float,
    right: Floats,
    start: Floats,
) -> Floats:
    """A Gauss-Seidel sweep from the last state to the first, and one back."""
    total, states = start.copy(), len(right)
    for index in range(2 * states):
        state = np.uint64(states - 1 - index if index < states else index - states)
        following = staying = 0.0
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + np.uint64(1)])):
            successor = np.uint64(successors[entry])
            if successor == state:
                staying += chances[entry]
            else:
                following += chances[entry] * total[successor]
        total[state] = (right[state] + discount * following) / (1 - discount * staying)
    return total


def values(game: FiniteGame, policy: Floats, rewards: Floats | None = None) -> Floats:
    """(S, N): each player's discounted sum of `rewards` (rows, N), by default the game's own."""
    weights = weighing(game, policy)
    stage = weights @ (game.reward_table if rewards is None else rewards)
    play = weights @ game.transitions
    for discount in np.unique(game.discounts):
        alike = game.discounts == discount
        stage[:, alike] = discounted_sum(play, discount, stage[:, alike])
    return stage


def visitation(game: FiniteGame, policy: Floats, discount: float | None = None) -> Floats:
    """(S,): each state's share of discounted time, by default at the first player's discount."""
    discount = float(game.discounts[0]) if discount is None else discount
    density = discounted_sum(chain(game, policy).T, discount, game.initial)
    return (1 - discount) * density.clip(0)


def action_values(game: FiniteGame, values: Floats, rewards: Floats) -> Floats:
    """(rows, N): each row's reward and the discounted `values` (S, N) that follow it."""
    return rewards + game.transitions @ (values * game.discounts)
