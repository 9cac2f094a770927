"""Network policies, trained through the simulator's gradients."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from equipoise.control.networks import new_network
from equipoise.control.payoffs import Payoffs
from equipoise.control.training import Trainer, schedule
from equipoise.games import probes
from equipoise.games.policies import Network
from equipoise.methods.continuous import Gradient, Penalty
from equipoise.progress import Budget


def gradient_rules(
    payoffs: Payoffs, method: Gradient, seed: int, budget: Budget
) -> Iterator[Network]:
    game = payoffs.game
    x, u = probes.feasible_points(game, 256)
    origin = probes.inner_actions(game, x)[0].mean(axis=0)
    unit = np.maximum(u.std(axis=0), game.feasible.span / 300)
    network = new_network(game.region, origin, unit, game.action_box, method.width, seed)

    def penalty(margins: Any) -> Any:
        assert isinstance(method, Penalty)
        return method.weight * (jnp.maximum(margins, 0) ** method.power).sum()

    trainer = Trainer(payoffs, network, penalty=penalty if isinstance(method, Penalty) else None)
    everyone = list(range(len(payoffs)))
    for level in range(method.rounds):
        rates = schedule(method.steps * (1 + level), method.rate / 2**level)
        yield (
            network := trainer.train(network, everyone, rates, seed + 1000 * (level + 1), budget)
        )
