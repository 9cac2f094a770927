"""Exact evaluation of a finite game's joint policy, given as one probability per row."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel
from equipoise.finite.game.game import FiniteGame

_DENSE_STATES = 250  # up to here a dense factorisation beats iteration
_KRYLOV_STEPS = 300
_ROUNDING = 2e-15
_REFINEMENTS = 12
_SETTLED = 1e-12  # of what is at stake in a state

Chain: TypeAlias = sparse.csr_array | sparse.csc_array


def weighing(game: FiniteGame, weights: Floats) -> sparse.csr_array:
    """The (S, rows) matrix that sums each state's rows with these weights."""
    used = np.flatnonzero(weights != 0).astype(np.int32)
    starts = np.searchsorted(used, game.offsets).astype(np.int32)
    return sparse.csr_array((weights[used], used, starts), shape=(len(game.states), len(weights)))


def chain(game: FiniteGame, policy: Floats) -> sparse.csr_array:
    """The (S, S) transitions of play under `policy`."""
    used, moves, states = np.flatnonzero(policy != 0), game.transitions, len(game.states)
    firsts = np.searchsorted(used, game.offsets)
    parts = _mixed_rows(moves.indptr, moves.indices, moves.data, firsts, used, policy[used])
    return sparse.csr_array(parts, shape=(states, states))


@kernel
def _mixed_rows(
    starts: Integers,
    successors: Integers,
    chances: Floats,
    firsts: Integers,
    used: Integers,
    weights: Floats,
) -> tuple[Floats, Integers, Integers]:
    """`weighing` times the transitions. In a small game SciPy would spend longer on its checks."""
    size = 0
    for row in used:
        size += starts[row + 1] - starts[row]
    data, columns = np.empty(size), np.empty(size, np.int32)
    ends, places, size = np.zeros(len(firsts), np.int32), np.zeros(len(firsts), np.int32), 0
    for state in range(len(firsts) - 1):
        for k in range(firsts[state], firsts[state + 1]):
            for entry in range(starts[used[k]], starts[used[k] + 1]):
                successor, chance = successors[entry], weights[k] * chances[entry]
                if places[successor] > ends[state]:
                    data[places[successor] - 1] += chance
                elif chance != 0:
                    data[size], columns[size] = chance, successor
                    places[successor] = size = size + 1
        ends[state + 1] = size
    return data[:size], columns[:size], ends


def _expected(game: FiniteGame, policy: Floats, amounts: Floats) -> Floats:
    """(S,): each state's mean of the (rows,) amounts."""
    used = np.flatnonzero(policy != 0)
    sums = np.bincount(game.row_states[used], policy[used] * amounts[used], len(game.states))
    return np.asarray(sums, float)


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
    if discount == 0 or not right.any():
        return right.copy()
    if states <= _DENSE_STATES:
        return _factor_and_solve(chain, discount, right)
    if right.ndim == 2:
        starts = [None] * right.shape[1] if start is None else start.T
        columns = zip(right.T, starts, strict=True)
        return np.stack([discounted_sum(chain, discount, *c, accuracy) for c in columns], axis=1)
    return _iterate(chain, discount, right, start, accuracy)


def _factor_and_solve(chain: Chain, discount: float, right: Floats) -> Floats:
    """Factor the form with a state's moves in a column, whose diagonal dominates.

    Then no rows are swapped, and a huge value cannot leak into states that never lead to it.
    """
    by_row = chain.format == "csr"
    system = -discount * chain.toarray()
    system.flat[:: len(system) + 1] += 1
    factors, swaps, _ = lapack.dgetrf(system.T if by_row else system, overwrite_a=True)
    return np.ascontiguousarray(lapack.dgetrs(factors, swaps, right, trans=int(by_row))[0])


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
    if start is None:
        # A constant keeps the first residual dense, so that BiCGSTAB does not break down. States
        # that never earn anything start at 0, and stay there exactly.
        start = np.abs(right).mean() * leading_to(chain, np.flatnonzero(right))
    total, previous = start.copy(), np.inf
    while True:
        residual = _residual(*moves, discount, right, total)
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
        onward = staying = 0.0
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + np.uint64(1)])):
            successor = np.uint64(successors[entry])
            if successor == state:
                staying += chances[entry]
            else:
                onward += chances[entry] * total[successor]
        total[state] = (right[state] + discount * onward) / (1 - discount * staying)
    return total


@kernel
def _residual(
    starts: Integers,
    successors: Integers,
    chances: Floats,
    discount: float,
    right: Floats,
    total: Floats,
) -> Floats:
    """A state's own share is netted first: in a patient one, its rounding would swamp the rest."""
    residual = np.empty(len(right))
    for state in range(len(right)):
        onward = staying = 0.0
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            if successors[entry] == state:
                staying += chances[entry]
            else:
                onward += chances[entry] * total[np.uint64(successors[entry])]
        residual[state] = right[state] + discount * onward
        residual[state] -= (1 - discount * staying) * total[state]
    return residual


def values(game: FiniteGame, policy: Floats, rewards: Floats | None = None) -> Floats:
    """(S, N): each player's discounted sum of `rewards` (rows, N), by default the game's own."""
    table, play = game.reward_table if rewards is None else rewards, chain(game, policy)
    stage = np.column_stack([_expected(game, policy, own) for own in table.T])
    for discount in set(game.discounts.tolist()):
        alike = game.discounts == discount
        stage[:, alike] = discounted_sum(play, discount, stage[:, alike])
    return stage


def visitation(game: FiniteGame, policy: Floats, discount: float | None = None) -> Floats:
    """(S,): each state's discounted visits times the game's `rate`, which sum to 1 at most.

    The discount is by default the first player's.
    """
    discount = float(game.discounts[0]) if discount is None else discount
    play = chain(game, policy)
    # An absorbing state is counted once, on arrival: its 1 / (1 - discount) visits would drown
    # those of the other states.
    firsts = play.indptr[alone := np.flatnonzero(np.diff(play.indptr) == 1)]
    stays = (play.indices[firsts] == alone) & (play.data[firsts] > 1 - _ROUNDING)
    play.data[firsts[stays]] = 0
    shares = game.rate(discount) * discounted_sum(play.T, discount, game.initial).clip(0)
    shares[alone[stays]] /= 1 - discount
    return shares


def time_shares(game: FiniteGame, policy: Floats, discount: float) -> Floats:
    """(S,): each state's share of time as objectives count it. A horizon takes one pass."""
    given, unit = game.given, game.share_of_a_visit(discount)
    if given is game:
        return visitation(game, policy, discount) * (unit / game.rate(discount))
    shares = [unit * given.initial]
    for step in policy.reshape(given.horizon or 1, -1)[:-1]:
        shares.append(discount * (shares[-1][given.row_states] * step) @ given.transitions)
    return np.concatenate(shares)


def occupancy(game: FiniteGame, policy: Floats, discount: float) -> Floats:
    """(rows,): each row's share of discounted time."""
    return np.asarray(visitation(game, policy, discount)[game.row_states] * policy)


def cost_to_go(
    game: FiniteGame,
    policy: Floats,
    costs: Floats,
    discount: float,
    start: Floats | None = None,
    accuracy: float = _ROUNDING,
) -> tuple[Floats, Floats]:
    """(S,): the discounted sum of (rows,) `costs`; and (rows,): each row's advantage over it."""
    stage = _expected(game, policy, costs)
    to_go = discounted_sum(chain(game, policy), discount, stage, start, accuracy)
    return to_go, costs + game.transitions @ (discount * to_go) - to_go[game.row_states]


def action_values(game: FiniteGame, values: Floats, rewards: Floats) -> Floats:
    """(rows, N): the Q-values, each row's reward and the discounted (S, N) `values` after it."""
    return rewards + game.transitions @ (values * game.discounts)


class Play(NamedTuple):
    """What all evaluations of one policy share: its `weighing`, `chain` and chances of ending."""

    game: FiniteGame
    weights: sparse.csr_array
    moves: sparse.csr_array
    ending: Floats


def play_of(game: FiniteGame, policy: Floats) -> Play:
    weights = weighing(game, policy)
    return Play(game, weights, weights @ game.transitions, weights @ game.ending)


class Evaluation(NamedTuple):
    """What a policy is worth, accurate in each state whatever the other states are worth.

    Attributes
    ----------
    values
        (S,): the discounted sums.
    advantages
        (rows,): what a row and the policy after it earn over the state's value. Any other policy's
        discounted sum of these is what it earns over `values`.
    swings, stakes
        (S,): how far a step's reward lies from the mean, (1 - discount) times the value, plus how
        far the step moves the value; and the discounted sum of that.
    error
        A limit on the error of the values beyond rounding; 0 unless the discount defeats floats.
    """

    values: Floats
    advantages: Floats
    swings: Floats
    stakes: Floats
    error: float


def evaluate(policy: Play, rewards: Floats, discount: float, aim: float = _SETTLED) -> Evaluation:
    """Evaluate (rows,) `rewards` by iterative refinement, to within `aim` of the stakes.

    A value is held as its mean reward, in two floats. Every term is a difference of rewards or of
    means, so neither a shift nor a discount near 1 costs digits.
    """
    game, weights, play, ending = policy
    rate = game.rate(discount)
    patience, decay = discount / rate, (1 - discount) / rate
    states = np.arange(len(ending))
    owners, played = np.repeat(states, np.diff(play.indptr)), rewards[weights.indices]
    earners = game.row_states[weights.indices]

    def solve(right: Floats, accuracy: float = _ROUNDING) -> Floats:
        return discounted_sum(play, discount, right, None, accuracy)

    def total(rows: Floats, moves: Floats, ends: Floats) -> Floats:
        later = np.bincount(owners, play.data * moves, len(states)) + ending * ends
        return np.bincount(earners, weights.data * rows, len(states)) + patience * later

    coarse, fine = rate * solve(weights @ rewards), np.zeros(len(states))
    negligible = 1e-30 * rate * np.abs(rewards).min(where=rewards != 0, initial=np.inf)
    for left in reversed(range(_REFINEMENTS)):
        terms = (
            (played - decay * coarse[earners]) - decay * fine[earners],
            (coarse[play.indices] - coarse[owners]) + (fine[play.indices] - fine[owners]),
            -coarse - fine,
        )
        residual, swings = total(*terms), total(*map(np.abs, terms))
        room = aim * swings + negligible
        if not left or (np.abs(residual) <= room).all():
            break
        fine += rate * solve(residual * (np.abs(residual) > 0.01 * room), 1e-12)
        coarse, fine = _exact_sum(coarse, fine)
    # The last term is what two floats cannot hold.
    unsettled = np.abs(residual) > room + _SETTLED * swings + 1e-31 * patience * np.abs(coarse)
    moves = game.transitions.indptr, game.transitions.indices, game.transitions.data
    advantages = (rewards - (decay * coarse)[game.row_states]) - (decay * fine)[game.row_states]
    for part in coarse, fine:
        if discount and part.any():
            advantages += patience * _changes(*moves, game.row_states, game.ending, part)
    return Evaluation(
        values=coarse / rate,
        advantages=advantages,
        swings=swings,
        stakes=stakes_of(policy, discount, swings),
        error=float(np.abs(residual * unsettled).max() / rate),
    )


def stakes_of(policy: Play, discount: float, swings: Floats) -> Floats:
    """The discounted sums of `swings`, to a few digits in each state."""
    play, rate = policy.moves, policy.game.rate(discount)
    stakes = discounted_sum(play, discount, swings, accuracy=1e-6 * rate + 1e-14)
    for _ in range(_REFINEMENTS if len(swings) > _DENSE_STATES else 0):
        residual = swings + discount * (play @ stakes) - stakes
        residual[np.abs(residual) <= (1e-3 * rate + 1e-14) * np.abs(stakes)] = 0
        if np.abs(residual).max() <= 1e-30 * swings.max():
            break
        stakes += discounted_sum(play, discount, residual, accuracy=1e-14)
    return np.maximum(stakes, swings)


def leading_to(play: sparse.csr_array, targets: Integers) -> np.ndarray:
    """Whether play can get from each state to one of the targets."""
    if len(targets := np.unique(targets)) in (0, play.shape[0]):
        return np.full(play.shape[0], len(targets) > 0)
    from scipy.sparse.csgraph import dijkstra

    return np.asarray(dijkstra(play.T, indices=targets, min_only=True, unweighted=True) < np.inf)


def _exact_sum(one: Floats, other: Floats) -> tuple[Floats, Floats]:
    """The rounded sum, and what rounding left out (Knuth)."""
    total = one + other
    part = total - one
    return total, (one - (total - part)) + (other - part)


@kernel
def _changes(
    starts: Integers,
    successors: Integers,
    chances: Floats,
    owners: Integers,
    ending: Floats,
    levels: Floats,
) -> Floats:
    """Each row's expected change of `levels`, which are 0 once play has ended."""
    changes = np.empty(len(owners))
    for row in range(len(owners)):
        here, change = levels[owners[row]], 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            change += chances[entry] * (levels[np.uint64(successors[entry])] - here)
        changes[row] = change - ending[row] * here
    return changes


def policy_of(game: FiniteGame, shares: Floats, otherwise: Floats) -> Floats:
    """The policy with this occupancy; in states that play never visits, `otherwise`."""
    totals = np.add.reduceat(shares, game.offsets[:-1])[game.row_states]
    return np.divide(shares, totals, out=otherwise.copy(), where=totals > 1e-200)
