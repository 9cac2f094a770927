"""Affine and network policies, trained through the simulator's gradients."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from equipoise.continuous.control.networks import new_network, with_affine_fit
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.training import Trainer, schedule
from equipoise.continuous.game import probes
from equipoise.continuous.game.policies import Network
from equipoise.core.progress import Budget

if TYPE_CHECKING:
    from equipoise.continuous.methods import Gradient


def gradient_rules(
    payoffs: Payoffs, method: Gradient, seed: int, budget: Budget
) -> Iterator[Network]:
    """The affine part is trained first: it settles fast, and in many games it is the answer."""
    game, everyone = payoffs.game, list(range(len(payoffs)))
    x, u = probes.feasible_points(game, 256 + 2 * game.states.size)
    unit = np.maximum(u.std(axis=0), game.feasible.span / 300)
    blank = new_network(game.region, u.mean(axis=0), unit, game.action_box, method.width, seed)
    network = with_affine_fit(blank, x, probes.inner_actions(game, x)[0])
    trainer = Trainer(payoffs, network, penalty=method.penalty())

    rates = schedule(method.steps // 2, 3 * method.rate)
    network = trainer.train(network, everyone, rates, seed, budget, affine=True)
    proposals = network(x)
    on_a_limit = np.minimum(proposals - network.low, network.high - proposals) < 0.02 * unit
    if ((game.feasible.breach(x, proposals) > 0) | on_a_limit.any(axis=1)).mean() < 0.05:
        yield network
    for level in range(method.rounds):
        rates = schedule(method.steps * (1 + level), method.rate / 2**level)
        network = trainer.train(network, everyone, rates, seed + 1000 * (level + 1), budget)
        yield network
