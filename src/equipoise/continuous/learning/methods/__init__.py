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
    """The default learner, told what is known of the model. It still fits whatever that misses.

    The functions are written with `jax.numpy`. With a horizon, one that has a parameter named `t`
    gets the step.

    Parameters
    ----------
    rewards
        `rewards(x, u, x_next)`: one reward per agent, or its mean given these.
    dynamics
        `dynamics(x, u, parameters)`: the mean of the next state.
    parameters
        A first guess of that vector. Least squares fits it, and the result has its value.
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
    """Q-learning on grids, averaged over the nearest grid states.

    The defaults are those of the potential-games paper, whose run of 30,000 episodes is
    `steps=1_500_000`. Constraints enter as its penalty (23), so learning does break them.

    Parameters
    ----------
    state_points, action_points
        Grid points along each axis of the state and of the action.
    neighbours
        How many grid states share each decision.
    rate, rate_decay
        The learning rate in episode t is `rate / t ** rate_decay`.
    trace
        The factor by which eligibility traces decay each step.
    exploration
        Each neighbour's chance of voting for a random action.
    penalty_power, penalty_weight
        A constraint g costs `penalty_weight * max(0, g) ** penalty_power`. The paper leaves the
        scale of g open; at a weight of 1, its run ends before the penalty has taught anything.
    episode_steps
        An episode is restarted after so many steps, if it has not ended.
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
