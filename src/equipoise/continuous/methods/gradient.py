"""Affine and network policies, trained through the simulator's gradients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.continuous.control.payoffs import Payoffs
    from equipoise.continuous.game.policies import AnyPolicy
    from equipoise.continuous.judge import ContinuousJudge, Rules


@dataclass(frozen=True, kw_only=True)
class Gradient(Solver["ContinuousJudge"]):
    """For any continuous game: a neural network, trained through the simulator's gradients.

    Args:
        steps: The training steps of the first round.
        rounds: The most rounds. Until the policy is certified another follows, longer and at a
            lower rate than the last.
        width: The units in each of the two hidden layers.
        rate: The first learning rate.
    """

    kind = "continuous"
    steps: int = 600
    rounds: int = 3
    width: int = 48
    rate: float = 0.01

    def __post_init__(self) -> None:
        for name in ("steps", "rounds", "width"):
            whole_number(name, getattr(self, name))
        positive_number("rate", self.rate)

    def propose(self, judge: ContinuousJudge, seed: int) -> Candidates:
        return judge.candidates(self, self._rules(judge.payoffs, seed, judge.start))

    def _rules(self, payoffs: Payoffs, seed: int, start: AnyPolicy | None) -> Rules:
        """The affine part is trained first: it settles fast, and in many games it is the answer."""
        from equipoise.continuous.control.networks import new_network, with_affine_fit
        from equipoise.continuous.control.training import Trainer, schedule
        from equipoise.continuous.game import probes

        game, everyone = payoffs.game, list(range(len(payoffs)))
        x, u = probes.feasible_points(
            game, 256 + 2 * game.states.size + 4 * min(game.horizon or game.period or 0, 400)
        )
        unit = np.maximum(u.std(axis=0), game.feasible.span / 300)
        blank = new_network(game.region, u.mean(axis=0), unit, game.action_box, self.width, seed)
        first = probes.inner_actions(game, x)[0] if start is None else start.actions(x)
        network = with_affine_fit(blank, x, first)
        trainer = Trainer(payoffs, network, penalty=self.penalty())

        rates = schedule(self.steps // 2, 3 * self.rate)
        network = trainer.train(network, everyone, rates, seed, affine=True)
        proposals = network(x)
        on_a_limit = np.minimum(proposals - network.low, network.high - proposals) < 0.02 * unit
        if ((game.feasible.breach(x, proposals) > 0) | on_a_limit.any(axis=1)).mean() < 0.05:
            yield network
        for level in range(self.rounds):
            rates = schedule(self.steps * (1 + level), self.rate / 2**level)
            network = trainer.train(network, everyone, rates, seed + 1000 * (level + 1))
            yield network

    def penalty(self) -> Callable[[Any], Any] | None:
        """What training pays for the margins of the constraints, if it may break them."""
        return None


@dataclass(frozen=True, kw_only=True)
class Penalty(Gradient):
    """As `Gradient`, whose arguments it also takes, but training may break constraints at a price.

    The trained policy is still moved into the feasible set, so it never breaks one.

    Args:
        weight: Each step costs this times the sum of the constraints' breaches to the `power`.
        power: That exponent.
    """

    weight: float = 10.0
    power: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        positive_number("weight", self.weight)
        whole_number("power", self.power)

    def penalty(self) -> Callable[[Any], Any]:
        import jax.numpy as jnp

        return lambda margins: self.weight * (jnp.maximum(margins, 0) ** self.power).sum()
