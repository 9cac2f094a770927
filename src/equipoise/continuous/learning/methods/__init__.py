"""Methods for `learn` in a continuous environment."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from equipoise.core.arguments import finite_number, positive_number, whole_number
from equipoise.core.digests import digest
from equipoise.core.errors import InputError
from equipoise.learning.learner import LearningMethod


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelBased(LearningMethod):
    """For `learn`: the default continuous learner, told what is known of the model.

    It still fits whatever that misses. The functions are written with `jax.numpy`. With a horizon,
    one that has a parameter named `t` gets the step.

    Args:
        rewards: `rewards(x, u, x_next)` gives one reward per agent, or its mean given these. By
            default the rewards are fitted.
        dynamics: `dynamics(x, u, parameters)` gives the mean of the next state. By default the
            dynamics are fitted.
        parameters: A first guess of that vector. Least squares fits it, and the result's
            `parameters` has its value.
    """

    rewards: Callable[..., Any] | None = None
    dynamics: Callable[..., Any] | None = None
    parameters: Any = None

    def __post_init__(self) -> None:
        for name in "rewards", "dynamics":
            if (given := getattr(self, name)) is not None and not callable(given):
                raise InputError(f"{name} must be a function, not {given!r}")
        if self.parameters is not None and self.dynamics is None:
            raise InputError("parameters are those of dynamics(x, u, parameters), so give that too")

    def __repr__(self) -> str:
        """The same in every process, since it tells one checkpoint from another."""
        parts = (f"{k}=<{digest(own)[:8]}>" for k, own in vars(self).items() if own is not None)
        return f"ModelBased({', '.join(parts)})"


@dataclass(frozen=True, kw_only=True)
class Exa(LearningMethod):
    """For `learn`: Q-learning on grids, averaged over the nearest grid states.

    It is the learner of Valcarcel Macua, Zazo and Zazo, for comparisons, and has their defaults.
    Their run of 30,000 episodes is `steps=1_500_000`. Constraints enter as a penalty on the reward,
    so learning does break them.

    Args:
        state_points: Grid points along each axis of the state.
        action_points: Grid points along each axis of the action.
        neighbours: How many grid states share each decision.
        rate: The learning rate in episode t is `rate / t ** rate_decay`.
        rate_decay: That exponent.
        trace: The factor by which eligibility traces decay each step.
        exploration: Each neighbour's chance of voting for a random action.
        penalty_power: A constraint g costs `penalty_weight * max(0, g) ** penalty_power`.
        penalty_weight: That factor, which the authors leave open. At 1, their run ends before the
            penalty has taught anything.
        episode_steps: An episode is restarted after so many steps, if it has not ended.
    """

    state_points: int = 10
    action_points: int = 8
    neighbours: int = 16
    rate: float = 5.0
    rate_decay: float = 0.2
    trace: float = 0.9
    exploration: float = 0.05
    penalty_power: int = 1
    penalty_weight: float = 30.0
    episode_steps: int = 50

    def __post_init__(self) -> None:
        for name in "state_points", "action_points":
            whole_number(name, getattr(self, name), least=2)
        for name in "neighbours", "penalty_power", "episode_steps":
            whole_number(name, getattr(self, name))
        for name in "rate", "penalty_weight":
            positive_number(name, getattr(self, name))
        for name in "rate_decay", "trace", "exploration":
            if not 0 <= finite_number(name, getattr(self, name)) <= 1:
                raise InputError(f"{name} must lie in [0, 1], not {getattr(self, name)}")
