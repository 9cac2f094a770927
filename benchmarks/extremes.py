"""Ordinary games beside the same with an extreme number in them: `python -m benchmarks.extremes`.

Each cell has the mean seconds of processor time and, with an objective, its mean.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

import equipoise as eq
from benchmarks.families import Game, random_game, warehouse
from benchmarks.tables import heading, show


def with_forbidden_actions(game: Game, penalty: float) -> Game:
    """Each player gets one more action, which does what its last does, at a price."""
    rewards, states = game.rewards, len(game.initial)
    rows = np.arange(game.transitions.shape[0]).reshape(states, *rewards.shape[2:])
    for player, count in enumerate(rewards.shape[2:]):
        again = [*range(count), count - 1]
        rewards, rows = rewards.take(again, 2 + player), rows.take(again, 1 + player)
    for player in range(rewards.shape[1]):
        np.moveaxis(rewards[:, player], 1 + player, 0)[-1] = -penalty
    return game._replace(rewards=rewards, transitions=game.transitions[rows.ravel()])


def with_absorbing_state(game: Game, reward: float, chances: np.ndarray) -> Game:
    """Each row leads with its chance to a new last state, which pays everyone this for ever."""
    rewards = np.concatenate([game.rewards, np.full_like(game.rewards[:1], reward)])
    moves = sparse.diags_array(1 - chances) @ game.transitions
    stays = np.ones((game.rewards[0, 0].size, 1))
    moves = sparse.block_array([[moves, chances[:, None]], [None, stays]], format="csr")
    return Game(rewards, moves, game.discount, np.append(game.initial, 0))


def with_crash_state(game: Game, penalty: float) -> Game:
    """Each player gets one more action, which risks a crash."""
    game = with_forbidden_actions(game, 0.0)
    actions = np.indices(game.rewards[:, 0].shape)[1:].reshape(game.rewards.shape[1], -1)
    reckless = (actions == actions.max(axis=1, keepdims=True)).any(axis=0)
    return with_absorbing_state(game, -penalty, 0.1 * reckless)


def with_a_stand_in_discount(game: Game, remainder: float) -> Game:
    """The discount becomes a chance that all reward ends, beside a discount of nearly 1."""
    chances = np.full(game.transitions.shape[0], 1 - game.discount)
    return with_absorbing_state(game, 0.0, chances)._replace(discount=1 - remainder)


def with_a_bonus_to_start(game: Game, bonus: float) -> Game:
    """Play begins in a new state, where the first joint action pays everyone a bonus."""
    game = with_absorbing_state(game, 0.0, np.zeros(game.transitions.shape[0]))
    game.rewards[-1].reshape(game.rewards.shape[1], -1)[:, 0] = bonus
    onward = np.tile(game.initial, (joint := game.rewards[0, 0].size, 1))
    moves = sparse.vstack([game.transitions[:-joint], sparse.csr_array(onward)], format="csr")
    return game._replace(transitions=moves, initial=np.eye(len(game.initial))[-1])


VARIANTS: dict[str, Callable[[Game], Game]] = {
    "Plain": lambda game: game,
    "Forbidden, -1e12": partial(with_forbidden_actions, penalty=1e12),
    "Crash, -1e9": partial(with_crash_state, penalty=1e9),
    "Discount 1 - 1e-9": partial(with_a_stand_in_discount, remainder=1e-9),
    "Bonus, 1e9": partial(with_a_bonus_to_start, bonus=1e9),
}
JOBS = {
    "Welfare, 40 states": (partial(random_game, 40, (3, 3)), eq.Correlated(eq.Welfare())),
    "Safety, 40 states": (partial(random_game, 40, (3, 3)), eq.Correlated(eq.Safety(range(8)))),
    "Coarse, 40 states": (partial(random_game, 40, (3, 3)), eq.CoarseCorrelated(eq.Welfare())),
    "Correlated, 1,000 states": (partial(random_game, 1000, (3, 3)), eq.Correlated()),
    "Correlated, warehouse(5)": (lambda seed: warehouse(5, seed)[0], eq.Correlated()),
    "Nash, 100 states": (partial(random_game, 100, (3, 3)), eq.Nash()),
    "Zero-sum, 1,000 states": (partial(random_game, 1000, (4, 4), zero_sum=True), eq.Nash()),
    "One player, 2,000 states": (partial(random_game, 2000, (6,)), eq.Nash()),
}


def cell(games: list[Game], concept: eq.Correlated | eq.CoarseCorrelated | eq.Nash) -> str:
    began, solutions = time.process_time(), []
    for game in games:
        try:
            solutions.append(eq.solve(eq.FiniteGame(*game), concept, time_limit=10))
        except eq.NotCertified:
            return "not solved"
    text = f"{(time.process_time() - began) / len(games):.2f} s"
    if solutions[0].objective is not None:
        # Only the states of the plain game count, so that all variants compare.
        if concept.objective.maximised:
            figures = [own.values[:40].sum(axis=1).mean() for own in solutions]
        else:
            figures = [own.visitation[:8].sum() / own.visitation[:40].sum() for own in solutions]
        text += f", {np.mean(figures):.3g}"
    return text


def main() -> None:
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
    heading("Job", *VARIANTS)
    for name, (family, concept) in JOBS.items():
        cell([family(0)], concept)  # loads the kernels
        games = list(map(family, seeds))
        show(name, *(cell(list(map(variant, games)), concept) for variant in VARIANTS.values()))


if __name__ == "__main__":
    main()
