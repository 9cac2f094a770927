"""Choose the learner, and play its rounds until the steps are used or the run is stopped."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from equipoise.core.errors import InputError
from equipoise.core.progress import Budget
from equipoise.core.storage import PathLike
from equipoise.finite.methods import DBCPI, ProximalSweeps
from equipoise.learning.blackbox import BlackBox
from equipoise.learning.checkpoint import Checkpoint
from equipoise.learning.errors import EnvironmentFailed
from equipoise.learning.learner import Learner, Task
from equipoise.learning.methods import DensityLimit, Exa, RewardPenalty
from equipoise.learning.result import Learned

_PLAYING_SHARE = 0.7  # of a time limit; the rest is for the last fit and solve
_SECONDS_AFTER_CTRL_C = 2.0


def run(
    env: Any, steps: int, task: Task, path: PathLike | None, time_limit: float | None
) -> Learned:
    box = BlackBox(env, steps)
    learner = _learner(box, task)
    checkpoint = None if path is None else Checkpoint(path, learner)
    if checkpoint:
        checkpoint.resume()
    failure = None
    whole, box.budget = Budget(time_limit), Budget(time_limit and _PLAYING_SHARE * time_limit)
    with box.budget:
        try:
            while box.open:
                learner.play_round(np.random.default_rng([task.seed, box.steps]))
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
        given = f"time_limit is {time_limit:g}" if stopped else f"steps is {steps}"
        raise InputError(f"{given}, which is too {'short' if stopped else 'few'} to learn anything")
    return replace(result, stopped=stopped)


def _learner(box: BlackBox, task: Task) -> Learner:
    def spaces_are(state: Any, action: Any) -> bool:
        return all(isinstance(space, state) for space in box.view_spaces) and all(
            isinstance(space, action) for space in box.action_spaces
        )

    method = task.method
    if spaces_are(Discrete, Discrete | MultiDiscrete):
        if isinstance(method, DBCPI | DensityLimit | RewardPenalty):
            from equipoise.finite.learning.dbcpi import DBCPILearner

            return DBCPILearner(box, task, method)
        if isinstance(method, ProximalSweeps | None):
            from equipoise.finite.learning.learner import FiniteLearner

            return FiniteLearner(box, task)
        raise InputError(
            f"a finite environment takes the methods DBCPI(), DensityLimit(), RewardPenalty() "
            f"and ProximalSweeps(), not {method!r}"
        )
    if spaces_are(Box, Box):
        if task.reward_range is not None:
            raise InputError(
                "reward_range serves the confidence bound of a finite environment only"
            )
        if isinstance(method, Exa):
            from equipoise.continuous.learning.exa import ExaLearner

            return ExaLearner(box, task, method)
        if method is None:
            from equipoise.continuous.learning.learner import ContinuousLearner

            return ContinuousLearner(box, task)
        raise InputError(f"a continuous environment takes the method Exa() or None, not {method!r}")
    states, actions = (
        ", ".join(dict.fromkeys(f"{space!s:.100}" for space in spaces))
        for spaces in (box.view_spaces, box.action_spaces)
    )
    raise InputError(
        f"learn does not support the observation space {states} with the action space {actions}: "
        f"both must be Discrete, or both Box"
    )
