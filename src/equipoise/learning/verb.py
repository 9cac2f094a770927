"""Environment in, policy out. A learner sees only the spaces, `reset`, `state` and `step`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from equipoise.adapters import joint_environment
from equipoise.core.arguments import discount_factor, finite_number, positive_number, whole_number
from equipoise.core.concepts import (
    Concept,
    Logit,
    Nash,
    PotentialOptimum,
    checked_concept,
)
from equipoise.core.errors import InputError, optional
from equipoise.core.game import Game
from equipoise.core.kinds import package
from equipoise.core.methods import Method
from equipoise.core.progress import Budget
from equipoise.core.storage import PathLike
from equipoise.learning.checkpoint import Checkpoint
from equipoise.learning.learner import Constraints, Learner, LearningMethod, Task
from equipoise.learning.log import Log, is_log
from equipoise.learning.result import EnvironmentFailed, Learned

_PLAYING_SHARE = 0.7  # of a time limit; the rest is for the last fit and solve
_SECONDS_AFTER_CTRL_C = 2.0


def learn(
    env: Any,
    *,
    steps: int | None = None,
    discount: float,
    horizon: int | None = None,
    concept: Concept | None = None,
    constraints: Constraints | None = None,
    method: Method | LearningMethod | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    confidence: float = 0.95,
    reward_range: tuple[float, float] | None = None,
    cost_range: tuple[float, float] | None = None,
    time_limit: float | None = None,
    checkpoint: PathLike | None = None,
) -> Learned:
    """Learn an equilibrium by playing an environment, or from a log of past play.

    By default a game is fitted to the steps, and solved. Environments need the extra `learn`.

    Args:
        env: A PettingZoo parallel environment, or a Gymnasium one, whose reward all players share.
            `Discrete` actions make it finite, and `Box` actions continuous. Or else a log of a
            finite game: a frame or table file with a row per step, and the columns `state`,
            `a_<player>`, `u_<player>` (the rewards) and `to_state` (blank where play ended).
        steps: The most calls of `env.step`, which an environment needs. A log takes none.
        discount: A number in [0, 1). It may be 1 with a horizon.
        horizon: Play has so many steps, and the result is a `policy(x, t)` or a `policy[t][s]`. By
            default there is no last step.
        concept: By default `Correlated()` for a finite environment. For a continuous one it is
            `PotentialOptimum()` where the fitted game has a potential, and else `Nash()`. In a
            finite one, `Nash(constraints=[Cost("cost") <= 5])` keeps a budget on `info["cost"]`,
            or on a log's column `cost`.
        constraints: For a continuous environment: `constraints(x, u)`, written with `jax.numpy`,
            feasible where all entries are at most 0. The default learner never breaks them. Without
            it, `info["constraints"]` is learned.
        method: `ModelBased` tells the continuous default what is known of the game. `DBCPI`,
            `DensityLimit`, `RewardPenalty` and `Exa` are published learners, for comparisons.
        seed: One seed gives one answer.
        tolerance: The gap up to which the certificate holds; 0.05 by default for a finite game.
        confidence: The chance that a finite certificate's bound is right.
        reward_range: (low, high): what every reward of a finite environment is known to lie within.
            Without it, the bound does not cover events too rare to have been seen.
        cost_range: The same for the costs that play reports. Without it, nothing is proved of a
            budget on one, and the certificate does not hold.
        time_limit: A ceiling in seconds; none by default. At the limit, or at Ctrl-C, what was
            learned is returned, and its `stopped` says so.
        checkpoint: A file that is kept up to date, and resumed from if it exists. Its steps count
            as taken.

    Returns:
        The policy, the fitted `model` and a `certificate`. All its figures are estimates.

    Raises:
        EnvironmentFailed: `env` raised, or gave something unsound. The error's `result` keeps what
            was learned.
        InputError: The spaces, the log or the options are not supported.

    Examples:
        >>> dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
        >>> learned = eq.learn(eq.as_pettingzoo(dilemma), steps=500, discount=0.5)
        >>> print(learned.policy[0].round(2))  # both defect
        [[0. 0.]
         [0. 1.]]
    """
    if not 0 < finite_number("confidence", confidence) < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence}")
    if constraints is not None and not callable(constraints):
        raise InputError(f"constraints must be a function of (x, u), not {constraints!r}")
    if horizon is None and finite_number("discount", discount) == 1:
        raise InputError(
            "discount must lie in [0, 1), since no sample shows that play surely ends; "
            "for the discount 1, give a horizon"
        )
    task = Task(
        discount=1.0 if horizon and discount == 1 else discount_factor("discount", discount),
        horizon=None if horizon is None else whole_number("horizon", horizon),
        concept=None if concept is None else checked_concept(concept),
        constraints=constraints,
        method=method,
        seed=whole_number("seed", seed, least=0),
        tolerance=None if tolerance is None else positive_number("tolerance", tolerance),
        confidence=float(confidence),
        reward_range=None if reward_range is None else checked_range("reward_range", reward_range),
        cost_range=None if cost_range is None else checked_range("cost_range", cost_range),
    )
    if time_limit is not None:
        time_limit = positive_number("time_limit", time_limit)
    if isinstance(concept, Logit):
        raise InputError(
            "learn does not take Logit(), for whose gap it has no confidence bound; "
            "learn with Nash(), and solve the result's model for it"
        )
    if is_log(env):
        if steps is not None or checkpoint is not None:
            raise InputError("steps and checkpoint go with an environment; a log is used whole")
        if horizon is not None:
            raise InputError("horizon is for an environment; in a log, put the step in the state")
        return _from_log(env, task, time_limit)
    if steps is None:
        raise InputError("learning from an environment needs steps, the most that it may take")
    optional("gymnasium", "learn")
    from equipoise.learning.blackbox import BlackBox

    box = BlackBox(env, whole_number("steps", steps))
    if isinstance(concept, Nash):
        concept.check(box.kind)
    return _run(package(box.kind).new_learner(box, task), checkpoint, time_limit)


def _from_log(source: Any, task: Task, time_limit: float | None) -> Learned:
    budget, finite = Budget(time_limit), package("finite")
    log = source if isinstance(source, Log) else finite.read_log(source)
    with budget:
        learned: Learned = finite.learn_from_log(log, task)
        return replace(learned, stopped=budget.stopped)


def _run(learner: Learner, path: PathLike | None, time_limit: float | None) -> Learned:
    """Play rounds until the steps are used or the run is stopped."""
    box = learner.box
    checkpoint = None if path is None else Checkpoint(path, learner)
    if checkpoint:
        checkpoint.resume()
    failure = None
    whole, box.budget = Budget(time_limit), Budget(time_limit and _PLAYING_SHARE * time_limit)
    with box.budget:
        try:
            while box.open:
                learner.play_round(np.random.default_rng([learner.task.seed, box.steps]))
                if checkpoint:
                    checkpoint.save_if_due()
        except EnvironmentFailed as error:
            failure = error
        except KeyboardInterrupt:
            if checkpoint and box.abandoned:  # anywhere else, the memory may be half updated
                checkpoint.save()
            raise
        if checkpoint and box.steps:
            checkpoint.save()
    interrupted = box.interrupted = box.budget.stopped == "interrupted"
    stopped = box.budget.stopped if interrupted or box.steps < box.limit else None
    box.budget = Budget(_SECONDS_AFTER_CTRL_C) if interrupted else whole
    with box.budget:
        result = learner.result()
        stopped = stopped or box.budget.stopped
    if failure:
        failure.result = result
        raise failure
    if result is None and stopped == "interrupted":
        raise KeyboardInterrupt
    if result is None:
        given = f"time_limit is {time_limit:g}" if stopped else f"steps is {box.limit}"
        raise InputError(f"{given}, which is too {'short' if stopped else 'few'} to learn anything")
    return replace(result, stopped=stopped)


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
    shared = isinstance(concept, PotentialOptimum)
    joint = joint_environment(game, None, shared_reward=shared)
    if isinstance(discount := joint.discount, tuple):
        raise InputError(f"learning takes one discount, but the players' are {discount}")
    if game.kind == "finite":
        options["horizon"] = joint.metadata["finite_horizon"] or None
    env, known = joint if shared else joint.by_player(), joint.known_constraints()
    return learn(env, steps=steps, discount=discount, concept=concept, constraints=known, **options)
