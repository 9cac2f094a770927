"""Play a policy in a game."""

from __future__ import annotations

from typing import Any, cast

from equipoise.arguments import whole_number
from equipoise.errors import InputError
from equipoise.games.base import Game, checked_game
from equipoise.games.finite.game import FiniteGame

MAX_NUMBERS = 1_000_000_000  # eight gigabytes of paths


def simulate(game: Game, policy: Any, *, steps: int, runs: int, seed: int = 0) -> Any:
    """Play `runs` independent runs of `steps` steps from the game's start.

    The result has `states` (runs, steps + 1, ...), `actions` (runs, steps, ...), `rewards`
    (runs, steps, N) and the discounted `returns` (runs, N).
    """
    game = checked_game(game)
    steps, runs = whole_number("steps", steps), whole_number("runs", runs)
    seed = whole_number("seed", seed, least=0)
    if (numbers := steps * runs * _numbers_a_step(game)) > MAX_NUMBERS:
        raise InputError(
            f"{runs:,} runs of {steps:,} steps hold {numbers:,} numbers; the limit is "
            f"{MAX_NUMBERS:,}, so play them in parts, each with a seed of its own"
        )
    if isinstance(game, FiniteGame):
        from equipoise.simulation.finite import simulate_finite

        return simulate_finite(game, policy, steps, runs, seed)
    from equipoise.simulation.continuous import simulate_continuous

    return simulate_continuous(cast(Any, game), policy, steps, runs, seed)


def _numbers_a_step(game: Any) -> int:
    if isinstance(game, FiniteGame):
        return 1 + 2 * len(game.players)
    return int(game.states.size + game.action_box.size + len(game.players))
