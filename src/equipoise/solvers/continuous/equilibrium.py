"""Closed-loop equilibria on a grid."""

from __future__ import annotations

import numpy as np

from equipoise.arrays import Floats
from equipoise.control.iteration import evaluate
from equipoise.control.stages import Model, Stage
from equipoise.progress import Budget, report


def stage_equilibrium(
    stage: Stage, actions: Floats, splines: list[Floats], rounds: int
) -> tuple[Floats, Floats]:
    """Newton steps towards each state's equilibrium, given the values of what follows.

    All players face one price for a shared limit, which picks the variational equilibrium among
    the many ways of dividing it. Also returns each state's first-order regret at the outset.
    """
    payoffs, actions = stage.payoffs, actions.copy()
    everyone, rows = payoffs.controls.any(axis=0), np.arange(len(actions))
    prices = np.zeros((len(actions), len(payoffs.game.feasible.scale)))
    share, last = np.ones((len(actions), 1)), np.zeros(actions.shape)
    for count in range(rounds):
        part, u = stage[rows], actions[rows]
        places = part.outcome(u).places
        gradient, hessian = np.zeros(u.shape), np.zeros((*u.shape, u.shape[1]))
        for player, (own, weight) in enumerate(zip(payoffs.controls, payoffs.weights, strict=True)):
            model = part.model(u, places, player, splines[player], prices[rows] / weight)
            gradient[:, own], hessian[:, own] = (
                weight * model.gradient[:, own],
                weight * model.hessian[:, own],
            )
        joint = Model(gradient, hessian, model.margins, model.slopes)
        step, promise, prices[rows] = part.step(u, joint, everyone, 0.9)
        if count == 0:
            regrets = promise
        turned = (step * last[rows] / payoffs.game.feasible.span**2).sum(axis=1, keepdims=True) < 0
        share[rows] *= np.where(turned, 0.5, 1)
        actions[rows], last[rows] = part.allowed(u + share[rows] * step, everyone, u), step
        if not len(rows := rows[promise > 1e-10]):
            break
    return actions, regrets


def equilibrium(
    stage: Stage, actions: Floats, values: Floats, precision: Floats, budget: Budget
) -> tuple[Floats, Floats]:
    everyone = stage.payoffs.controls.any(axis=0)
    share, last = np.full((len(actions), 1), 0.5), np.zeros(actions.shape)
    best, since = (np.inf, actions, values), 0
    for count in range(300):
        splines = [stage.grid.spline(value) for value in values]
        target, regrets = stage_equilibrium(stage, actions, splines, 1)
        left = float(regrets.mean())
        report(
            f"round {count + 1}: mean regret {left:.2g} max {regrets.max():.2g} share {share.mean():.2g}"
        )
        since = 0 if left < 0.9 * best[0] else since + 1
        if left < best[0]:
            best = left, actions, values
        if regrets.max() <= (precision * stage.payoffs.weights).min() or since > 25 or budget.spent:
            break
        step = (target - actions) / stage.payoffs.game.feasible.span
        turned = (step * last).sum(axis=1, keepdims=True) < 0
        share, last = np.clip(share * np.where(turned, 0.5, 1.15), 0.02, 0.7), step
        actions = stage.allowed(actions + share * (target - actions), everyone, actions)
        values = evaluate(stage, stage.outcome(actions), values)
    return best[1], best[2]
