"""Exact evaluation of a finite game's joint policy, given as one probability per row."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from equipoise.arrays import Floats
from equipoise.games.finite import FiniteGame

_DENSE_STATES = 250  # up to here a dense factorisation beats iteration
_KRYLOV_STEPS = 300
_ROUNDING = 2e-15

Chain = sparse.csr_array | sparse.csc_array


def by_state(game: FiniteGame, weights: Floats) -> sparse.csr_array:
    """The (S, rows) matrix that sums each state's rows with these weights."""
    used = np.flatnonzero(weights != 0).astype(np.int32)
    starts = np.searchsorted(used, game.offsets).astype(np.int32)
    return sparse.csr_array((weights[used], used, starts), shape=(len(game.states), len(weights)))


def chain(game: FiniteGame, policy: Floats) -> sparse.csr_array:
    """The (S, S) transitions of play under `policy`."""
    return by_state(game, policy) @ game.transitions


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

    def apply(x: Floats) -> Floats:
        return x - discount * (chain @ x)

    operator = LinearOperator(chain.shape, apply, dtype=float)
    # A constant start keeps the first residual dense, so that BiCGSTAB does not break down.
    total = np.full(len(right), np.abs(right).mean()) if start is None else start.copy()
    previous = np.inf
    while True:
        residual = right - apply(total)
        size = np.abs(residual).max()
        scale = max(np.abs(total).max(), np.abs(right).max())
        if size <= accuracy * scale:
            return total
        if not size < 0.5 * previous:
            break
        goal = max(0.3 * accuracy * scale / size, 1e-12)
        with np.errstate(all="ignore"):
            step, _ = bicgstab(operator, residual / size, rtol=goal, maxiter=_KRYLOV_STEPS)
        total, previous = total + size * step, size
    if size <= 100 * _ROUNDING * scale:  # long rows round more
        return total
    # Long paths and cycles stall Krylov methods, and are where a factorisation stays sparse.
    return splu((sparse.eye_array(len(right)) - discount * chain).tocsc()).solve(right)


def values(game: FiniteGame, policy: Floats, rewards: Floats | None = None) -> Floats:
    """(S, N): each player's discounted sum of `rewards` (rows, N), by default the game's own."""
    weights = by_state(game, policy)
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
