"""Environment in, policy out. A learner sees only the spaces, `reset`, `state` and `step`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from equipoise.core.arguments import discount_factor, finite_number, positive_number, whole_number
from equipoise.core.concepts import Concept, PotentialOptimum, checked_concept
from equipoise.core.errors import InputError, optional
from equipoise.core.game import Game, checked_game

if TYPE_CHECKING:
    from equipoise.core.storage import PathLike
    from equipoise.learning.result import Learned


def learn(
    env: Any,
    *,
    steps: int,
    discount: float,
    concept: Concept | None = None,
    constraints: Callable[[Any, Any], Any] | None = None,
    method: object = None,
    seed: int = 0,
    tolerance: float | None = None,
    confidence: float = 0.95,
    reward_range: tuple[float, float] | None = None,
    time_limit: float | None = None,
    checkpoint: PathLike | None = None,
) -> Learned:
    """Learn a policy from at most `steps` calls of `env.step`.

    Parameters
    ----------
    env
        A Gymnasium environment, whose reward is the potential, or a PettingZoo parallel one. Its
        states and actions are all `Discrete` or all `Box`.
    concept
        By default `Correlated()` for a finite environment. For a continuous one it is
        `PotentialOptimum()` where the fitted game has a potential, and else `Nash()`.
    constraints
        `constraints(x, u)`, written with `jax.numpy`, feasible where all entries are <= 0. The
        default learner never breaks them. Without it, `info["constraints"]` is learned.
    method
        `DBCPI`, `DensityLimit`, `RewardPenalty` or `Exa`; by default a game is fitted and solved.
    tolerance, confidence
        The gap up to which the certificate holds, and the chance that a finite bound is right.
    time_limit
        A ceiling in seconds, beside that of `steps`. The result's `stopped` says if it was met.
    reward_range
        (low, high): what every reward of a finite environment is known to lie within. Without it,
        the bound does not cover events too rare to have been seen.
    checkpoint
        A file that is kept up to date, and resumed from if it exists. Its steps count as taken.

    Raises
    ------
    EnvironmentFailed
        If `env` raises or gives something unsound. The error's `result` keeps what was learned.
        Ctrl-C instead returns that result, with `stopped` set.
    """
    steps = whole_number("steps", steps)
    if not 0 < finite_number("confidence", confidence) < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence}")
    if constraints is not None and not callable(constraints):
        raise InputError(f"constraints must be a function of (x, u), not {constraints!r}")
    optional("gymnasium", "learn")
    from equipoise.learning.learner import Task
    from equipoise.learning.run import run

    task = Task(
        discount=discount_factor("discount", discount),
        concept=None if concept is None else checked_concept(concept),
        constraints=constraints,
        method=method,
        seed=whole_number("seed", seed, least=0),
        tolerance=None if tolerance is None else positive_number("tolerance", tolerance),
        confidence=float(confidence),
        reward_range=None if reward_range is None else checked_range("reward_range", reward_range),
    )
    if time_limit is not None:
        time_limit = positive_number("time_limit", time_limit)
    return run(env, steps, task, checkpoint, time_limit)


def checked_range(name: str, given: Any) -> tuple[float, float]:
    try:
        low, high = (finite_number(f"each end of {name}", end) for end in given)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be two numbers, low and high, not {given!r}") from error
    if low > high:
        raise InputError(f"{name} must give its low end first, not {given!r}")
    return low, high


def learn_game(game: Game, concept: Concept, *, steps: int, **options: Any) -> Learned:
    """Learn a game as a black box that tells only its constraints; `options` go to `learn`."""
    from equipoise.adapters import as_gymnasium, as_pettingzoo
    from equipoise.finite.game.game import FiniteGame

    rules: Any = checked_game(game)
    if isinstance(rules.discount, tuple):
        raise InputError(f"learning takes one discount, but the players' are {rules.discount}")
    if not isinstance(rules, FiniteGame) and len(rules.feasible.scale):
        from equipoise.continuous.game.functions import Snapshot

        # As a snapshot it is not taken for a user's compiled code, which costs JAX's caches.
        shapes = rules.initial.shape, (rules.action_box.size,)
        options["constraints"] = Snapshot(rules.feasible.margins, *shapes)
    env = (as_gymnasium if isinstance(concept, PotentialOptimum) else as_pettingzoo)(game)
    return learn(env, steps=steps, discount=rules.discount, concept=concept, **options)
