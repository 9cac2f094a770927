"""Try to get a false certificate of a finite game: `python -m benchmarks.soundness [GAMES]`.

Each seeded game is solved. The equilibrium is then spoiled until its true gap is just past the
tolerance, and also shown to the certifier relabelled, rescaled and shifted. The true gap comes from
a linear program that shares no code with the product. A true gap within 0.01% of the tolerance may
get either verdict: the program is no more accurate than that.
"""

import sys
from collections import Counter

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import equipoise as eq
from benchmarks.families import Game
from benchmarks.nash_families import awkward_game

TOLERANCE = 1e-7
SHAPES = [(2, 2), (3, 3), (2, 4), (2, 2, 2), (4,), (3, 1, 2)]
CONCEPTS = eq.Correlated(), eq.CoarseCorrelated(), eq.Nash()


def true_gap(game: Game, policy: np.ndarray, informed: bool) -> float:
    """The least gains that satisfy the deviator's Bellman inequalities, over its range."""
    states, discount = len(policy), game.discount
    moves = game.transitions.toarray().reshape(*policy.shape, states)
    ends = discount > 0 and moves.sum(axis=-1).min() < 1 - 1e-9
    play = (policy[..., None] * moves).reshape(states, -1, states).sum(axis=1)
    worst = 0.0
    for player, rewards in enumerate(game.rewards.swapaxes(0, 1)):
        low, high = rewards.min(), rewards.max()
        if (span := max(high, 0) - min(low, 0) if ends else high - low) == 0:
            continue
        rewards = (rewards if ends else rewards - low) / span
        stage = (policy * rewards).reshape(states, -1).sum(axis=1)
        value = np.linalg.solve(np.eye(states) - discount * play, stage)
        actions = policy.shape[1 + player]
        told, advantage, following = (
            np.moveaxis(table, 1 + player, 1).reshape(
                states, actions, -1, *table.shape[policy.ndim :]
            )
            for table in (policy, ((rewards + discount * moves @ value).T - value).T, moves)
        )
        told = told if informed else told.sum(axis=1, keepdims=True)
        # A variable per state and recommendation, in millionths to suit the solver's tolerances.
        signals = told.shape[1]
        gains = 1e6 * np.einsum("sto,sbo->stb", told, advantage).ravel()
        after = discount * np.einsum("sto,sbon->stbn", told, following).reshape(-1, states)
        own = np.repeat(np.eye(states * signals), actions, axis=0)
        rows = np.repeat(after, signals, axis=1) - own
        answer = linprog(np.ones(states * signals), rows, -gains, bounds=(None, None))
        best = answer.x.reshape(states, signals).sum(axis=1).max()
        worst = max(worst, 1e-6 * best * (1 - discount))
    return worst


def disguised(game: Game, policy: np.ndarray, rng: np.random.Generator) -> tuple[Game, np.ndarray]:
    """The same game and policy with states, players and actions reordered, in other units."""
    states, players = game.rewards.shape[:2]
    order, seats = rng.permutation(states), rng.permutation(players)
    moves = game.transitions.toarray().reshape(*policy.shape, states)
    tables = np.concatenate(
        [policy[..., None], np.moveaxis(game.rewards[:, seats], 1, -1), moves[..., order]], axis=-1
    )[order].transpose(0, *(1 + seats), -1)
    for axis in range(1, players + 1):
        tables = tables.take(rng.permutation(tables.shape[axis]), axis)
    rewards, moves = tables[..., 1 : 1 + players], tables[..., 1 + players :].reshape(-1, states)
    if moves.sum(axis=1).min() > 1 - 1e-9:
        rewards = rewards + rng.normal(size=players) * np.abs(rewards).reshape(-1, players).max(0)
    rewards = np.moveaxis(rewards * 10.0 ** rng.integers(-3, 4, players), -1, 1)
    return Game(rewards, sparse.csr_array(moves), game.discount, game.initial[order]), tables[
        ..., 0
    ]


def spoiled(policy: np.ndarray, state: int, amount: float, rng: np.random.Generator) -> np.ndarray:
    """One player trembles to one action in one state; a product stays a product."""
    axis = rng.integers(policy.ndim - 1)
    shape = np.where(np.arange(policy.ndim - 1) == axis, -1, 1)
    pure = np.eye(policy.shape[1 + axis])[rng.integers(policy.shape[1 + axis])].reshape(shape)
    changed = policy.copy()
    changed[state] += amount * (policy[state].sum(axis=axis, keepdims=True) * pure - policy[state])
    return changed


def trial(seed: int) -> Counter:
    rng, concept = np.random.default_rng(seed), CONCEPTS[seed % 3]
    game = awkward_game(seed, 6, SHAPES)._replace(discount=rng.choice([0, 0.5, 0.9, 0.99, 0.999]))
    informed, counts = isinstance(concept, eq.Correlated), Counter(games=1)
    try:
        policy = np.asarray(eq.solve(eq.FiniteGame(*game), concept, time_limit=30).policy)
    except eq.NotCertified:
        return counts + Counter(unsolved=1)

    def judge(candidate: np.ndarray) -> float:
        gap = true_gap(game, candidate, informed)
        holds = eq.certify(eq.FiniteGame(*game), candidate, concept).holds
        other, same = disguised(game, candidate, rng)
        counts["policies"] += 1
        counts["just past the tolerance"] += TOLERANCE < gap < 1.1 * TOLERANCE
        counts["certified wrongly"] += holds and gap > TOLERANCE * (1 + 1e-4)
        counts["refused wrongly"] += not holds and gap < TOLERANCE * (1 - 1e-4)
        changed = eq.certify(eq.FiniteGame(*other), same, concept).holds != holds
        counts["changed by a disguise"] += changed and abs(gap / TOLERANCE - 1) > 1e-4
        return gap

    judge(policy)
    state, amount = rng.integers(len(policy)), 1e-5
    for _ in range(3):
        gap = judge(spoiled(policy, state, amount, np.random.default_rng(seed)))
        if gap < 1e-11 or 1.005 * TOLERANCE < gap < 1.1 * TOLERANCE:
            break
        amount = min(1.0, amount * 1.02 * TOLERANCE / gap)
    return counts


def main() -> None:
    total = Counter()
    for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000):
        total.update(trial(seed))
    for name in sorted({*total, "unsolved"}):
        print(f"{name}: {total[name]:,}")
    sys.exit(bool(total["certified wrongly"] or total["changed by a disguise"]))


if __name__ == "__main__":
    main()
