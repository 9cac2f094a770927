"""Games as PettingZoo and Gymnasium environments."""

from __future__ import annotations

from typing import TYPE_CHECKING

from equipoise.core.arguments import whole_number
from equipoise.core.errors import optional
from equipoise.core.game import Game, checked_game
from equipoise.core.kinds import back_end

if TYPE_CHECKING:
    from equipoise.adapters.environments import GameEnv, ParallelGameEnv


def as_pettingzoo(game: Game, *, max_steps: int | None = None) -> ParallelGameEnv:
    """Turn a game into a PettingZoo parallel environment, in which every player sees the state.

    Episodes terminate only where the game's play ends. Where a finite game's action sets differ by
    state, `info["action_mask"]` shows them, and a masked action plays the last one that exists. In
    a continuous game `info["constraints"]` holds the constraints' values at the given actions; if
    these are infeasible, they are moved into the feasible set before they are played. It needs the
    extra `learn`.

    Args:
        game: A `FiniteGame` or a `ContinuousGame`.
        max_steps: Episodes are truncated after so many steps; by default 5 / (1 - discount).

    Examples:
        >>> env = eq.as_pettingzoo(eq.games.hunt())
        >>> observations, infos = env.reset(seed=0)
        >>> env.agents
        ['A', 'B', 'C']
    """
    return joint_environment(game, max_steps, shared_reward=False).by_player()


def as_gymnasium(game: Game, *, max_steps: int | None = None) -> GameEnv:
    """Turn a game into a Gymnasium environment, in which one agent acts for all players.

    The reward is a continuous game's potential, or the mean of a finite game's rewards.
    `info["rewards"]` holds each player's. The rest is as in `as_pettingzoo`.

    Args:
        game: A `FiniteGame` or a `ContinuousGame`.
        max_steps: Episodes are truncated after so many steps; by default 5 / (1 - discount).

    Raises:
        InputError: A continuous game has no potential.

    Examples:
        >>> eq.as_gymnasium(eq.games.hunt()).observation_space
        Discrete(8)
    """
    return joint_environment(game, max_steps, shared_reward=True)


def joint_environment(game: Game, max_steps: int | None, shared_reward: bool) -> GameEnv:
    """Without `shared_reward` it serves only `by_player`, and the game needs no potential."""
    game = checked_game(game)
    if max_steps is not None:
        max_steps = whole_number("max_steps", max_steps)
    optional("pettingzoo", "learn")
    return back_end(game).new_environment(game, max_steps, shared_reward)
