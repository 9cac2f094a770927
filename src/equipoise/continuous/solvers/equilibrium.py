"""Closed-loop equilibria on a grid, by damped policy iteration on smoothed values.

A player's value depends on the slope of the others' policies, which depend on the slope of their
values. So each round magnifies ripples, and left alone they grow. Smoothing the values stops that
and leads to the smooth equilibrium; it is then weakened for as long as that lowers the regret.
"""

from __future__ import annotations

import numpy as np

from equipoise.continuous.control.grids import smoothing
from equipoise.continuous.control.iteration import evaluate
from equipoise.continuous.control.stages import Model, Stage
from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget, report

# Penalties on fourth differences, for about 24 nodes a side. One state affords a stiffer start.
_SMOOTHING = 3000, 300, 30, 3, 0.3, 0.0
_DAMPING = 0.5
_SHORT, _REACH = 0.01, 0.25  # a step that is surely safe, in spans; and a long one, in grids


def stage_equilibrium(
    stage: Stage, actions: Floats, splines: list[Floats], rounds: int
) -> tuple[Floats, Floats]:
    """Newton steps towards each state's equilibrium, given the values of what follows.

    All players face one price for a shared limit, which picks the variational equilibrium among
    the many ways of dividing it. Also returns each state's first-order regret at the outset.
    """
    payoffs, actions = stage.payoffs, actions.copy()
    everyone, rows = payoffs.everyone, np.arange(len(actions))
    prices = np.zeros((len(actions), len(payoffs.game.feasible.scale)))
    share, last, regrets = np.ones((len(actions), 1)), np.zeros(actions.shape), []
    for _ in range(rounds):
        part, u = stage[rows], actions[rows]
        places = part.outcome(u).places
        gradient, hessian = np.zeros(u.shape), np.zeros((*u.shape, u.shape[1]))
        for player, (own, weight) in enumerate(zip(payoffs.controls, payoffs.weights, strict=True)):
            model = part.model(u, places, player, splines[player], prices[rows] / weight)
            gradient[:, own] = weight * model.gradient[:, own]
            hessian[:, own] = weight * model.hessian[:, own]
        joint = Model(gradient, hessian, model.margins, model.slopes)
        step, promise, prices[rows] = part.step(u, joint, everyone, 0.9)
        regrets.append(promise)
        step *= _trusted(part, u, step, places)
        turned = (step * last[rows] / payoffs.game.feasible.span**2).sum(axis=1, keepdims=True) < 0
        share[rows] *= np.where(turned, 0.5, 1)
        actions[rows], last[rows] = part.allowed(u + share[rows] * step, everyone, u), step
        if not len(rows := rows[promise > 1e-10]):
            break
    return actions, regrets[0]


def _trusted(stage: Stage, u: Floats, step: Floats, places: Floats) -> Floats:
    """(B, 1): the share of each step that moves play by a part of the grid at most.

    Beyond the grid values are straight, so a Newton step from there overshoots.
    """
    long = np.abs(step / stage.payoffs.game.feasible.span).max(axis=1) > _SHORT
    shares = np.ones((len(u), 1))
    if long.any():
        moved = stage[long].outcome(u[long] + _SHORT * step[long]).places - places[long]
        cells = np.nan_to_num(np.abs(moved).max(axis=(1, 2)), posinf=0) / _SHORT
        shares[long, 0] = 1 / np.maximum(1, cells / (_REACH * stage.grid.side))
    return shares


def smoothed(stage: Stage, values: Floats, strength: float) -> list[Floats]:
    """Each player's spline, through its values with their ripples filtered out."""
    side = stage.grid.side
    filter_ = smoothing(side, strength * max(side / 24, 1) ** 4)
    return [stage.grid.spline(stage.grid.along_axes(filter_, value)) for value in values]


def _strengths(stage: Stage) -> tuple[float, ...]:
    return _SMOOTHING if len(stage.grid.axes) == 1 else _SMOOTHING[2:]


def first_splines(stage: Stage, values: Floats) -> list[Floats]:
    return smoothed(stage, values, _strengths(stage)[0] if len(values) > 1 else 0)


def equilibrium(
    stage: Stage, actions: Floats, values: Floats, tolerance: float, budget: Budget, stiff: bool
) -> tuple[Floats, list[Floats]]:
    """The actions of least regret, and the splines against which they were chosen.

    With `stiff`, the smoothing is never weakened.
    """
    best, goal = (np.inf, actions, first_splines(stage, values)), 1e-6 * tolerance
    for strength in _strengths(stage):
        actions, values = _iterated(stage, actions, values, strength, goal / 100, budget)
        regret = _regret(stage, stage_equilibrium(stage, actions, smoothed(stage, values, 0), 1)[1])
        report(f"smoothing {strength:g}: mean regret {regret:.2g}")
        improved = regret < 0.7 * best[0]
        if regret < best[0]:
            best = regret, actions, smoothed(stage, values, strength)
        if stiff or not improved or regret <= goal or budget.spent:
            break
    return best[1], best[2]


def _iterated(
    stage: Stage, actions: Floats, values: Floats, strength: float, goal: float, budget: Budget
) -> tuple[Floats, Floats]:
    everyone = stage.payoffs.everyone
    best, stalled, damping = (np.inf, actions, values), 0, _DAMPING
    for _ in range(150):
        target, regrets = stage_equilibrium(stage, actions, smoothed(stage, values, strength), 1)
        regret = _regret(stage, regrets)
        stalled = 0 if regret < 0.7 * best[0] else stalled + 1
        if regret < best[0]:
            best = regret, actions, values
        if regret <= goal or stalled > 15 or budget.spent:
            break
        if stalled and stalled % 6 == 0:
            damping /= 2
        actions = stage.allowed(actions + damping * (target - actions), everyone, actions)
        values = evaluate(stage, stage.outcome(actions), values)
    return best[1], best[2]


def better_start(stage: Stage, actions: Floats, splines: list[Floats]) -> Floats | None:
    """Other stage equilibria of clearly higher welfare, if many states have one.

    They are sought from the best for all of some actions scattered over the feasible set.
    """
    payoffs, rng = stage.payoffs, np.random.default_rng(0)

    def welfare(u: Floats) -> Floats:
        outcome = stage.outcome(u)
        each = [stage.worth(outcome, player, spline) for player, spline in enumerate(splines)]
        return np.asarray(payoffs.weights @ each)

    best, most = actions, np.full(len(actions), -np.inf)
    for _ in range(32):
        proposal = payoffs.game.action_range.at(rng.random(actions.shape))
        outer = stage.allowed(proposal, payoffs.everyone, actions)
        trial = stage.allowed(0.98 * outer + 0.02 * stage.inner, payoffs.everyone, outer)
        value = welfare(trial)
        best, most = np.where((value > most)[:, None], trial, best), np.maximum(value, most)
    best = stage_equilibrium(stage, best, splines, 12)[0]
    settled = stage_equilibrium(stage, best, splines, 1)[1] < 1e-5
    better = settled & (welfare(best) > welfare(actions) + 0.01)
    return np.where(better[:, None], best, actions) if better.mean() > 0.2 else None


def _regret(stage: Stage, regrets: Floats) -> float:
    """The mean over the nodes that count most: those in reach of play and away from any pole."""
    counted = stage.grid.reach.contains(stage.x) & stage.grid.domain.clear_of_poles(stage.x)
    return float(np.average(regrets, weights=counted + 1e-3))
