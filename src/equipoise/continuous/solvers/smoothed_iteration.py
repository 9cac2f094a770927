"""Closed-loop equilibria on a grid, by damped policy iteration on smoothed values.

A player's value depends on the slope of the others' policies, which depend on the slope of their
values. So each round magnifies ripples, and left alone they grow. Smoothing the values stops that
and leads to the smooth equilibrium; it is then weakened for as long as that lowers the regret.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.newton import Expansion, NewtonStage
from equipoise.continuous.control.policy_iteration import Iterate
from equipoise.continuous.control.splines import smoothing
from equipoise.core.arrays import Floats
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    # Penalties on fourth differences, for about 24 nodes a side. One state affords the first two.
    smoothing: tuple[float, ...] = 3000, 300, 30, 3, 0.3, 0.0
    damping: float = 0.5
    short_step: float = 0.01  # in spans: surely safe
    long_step: float = 0.25  # in grids: the furthest that a step may move play


_SETTINGS = _Settings()


def stage_equilibrium(
    stage: NewtonStage, actions: Floats, splines: list[Floats], rounds: int
) -> tuple[Floats, Floats]:
    """Newton steps towards each state's equilibrium, given the values of what follows.

    All players share one multiplier for a limit, which picks the variational equilibrium among
    the many ways of dividing it. Also returns each state's first-order regret at the outset.
    """
    payoffs, actions = stage.payoffs, actions.copy()
    rows = np.arange(len(actions))
    duals = np.zeros((len(actions), len(payoffs.game.feasible.scale)))
    share, last, regrets = np.ones((len(actions), 1)), np.zeros(actions.shape), []
    for _ in range(rounds):
        part, u = stage[rows], actions[rows]
        places = part.lookahead(u).places
        gradient, hessian = np.zeros(u.shape), np.zeros((*u.shape, u.shape[1]))
        for player, (own, weight) in enumerate(zip(payoffs.controls, payoffs.weights, strict=True)):
            model = part.expand(u, places, player, splines[player], duals[rows] / weight)
            gradient[:, own] = weight * model.gradient[:, own]
            hessian[:, own] = weight * model.hessian[:, own]
        joint = Expansion(gradient, hessian, model.margins, model.slopes)
        step, promise, duals[rows] = part.step(u, joint, share=0.9)
        regrets.append(promise)
        step *= _trusted(part, u, step, places)
        turned = (step * last[rows] / payoffs.game.feasible.span**2).sum(axis=1, keepdims=True) < 0
        share[rows] *= np.where(turned, 0.5, 1)
        actions[rows], last[rows] = part.allowed(u + share[rows] * step, u), step
        if not len(rows := rows[promise > 1e-10]):
            break
    return actions, regrets[0]


def _trusted(stage: NewtonStage, u: Floats, step: Floats, places: Floats) -> Floats:
    """(B, 1): the share of each step that moves play by a part of the grid at most.

    Beyond the grid values are straight, so a Newton step from there overshoots.
    """
    short, shares = _SETTINGS.short_step, np.ones((len(u), 1))
    if (long := np.abs(step / stage.grid.game.feasible.span).max(axis=1) > short).any():
        moved = stage[long].lookahead(u[long] + short * step[long]).places - places[long]
        cells = np.nan_to_num(np.abs(moved).max(axis=(1, 2)), posinf=0) / short
        shares[long, 0] = 1 / np.maximum(1, cells / (_SETTINGS.long_step * stage.grid.side))
    return shares


def _smoothed(stage: NewtonStage, values: Floats, strength: float) -> Floats:
    """Each player's values, with their ripples filtered out."""
    side = stage.grid.side
    filter_ = smoothing(side, strength * max(side / 24, 1) ** 4)
    return np.array([stage.grid.along_axes(filter_, value) for value in values])


def _strengths(stage: NewtonStage) -> tuple[float, ...]:
    return _SETTINGS.smoothing[0 if len(stage.grid.axes) == 1 else 2 :]


def smoothest(stage: NewtonStage, values: Floats) -> Floats:
    return _smoothed(stage, values, _strengths(stage)[0] if len(values) > 1 else 0)


def equilibrium(stage: NewtonStage, found: Iterate, tolerance: float, stiff: bool) -> Iterate:
    """The actions of least regret, and the smoothed values against which they were chosen.

    With `stiff`, the smoothing is never weakened.
    """
    best, goal = Iterate(found.actions, smoothest(stage, found.values), np.inf), 1e-6 * tolerance
    for strength in _strengths(stage):
        found = _iterated(stage, found.actions, found.values, strength, goal / 100)
        regret = _one_step(stage, found.actions, found.values, 0)[1]
        report(f"smoothing {strength:g}: mean regret {regret:.2g}")
        improved = regret < 0.7 * best.regret
        if regret < best.regret:
            best = Iterate(found.actions, _smoothed(stage, found.values, strength), regret)
        if stiff or not improved or regret <= goal or out_of_time():
            break
    return best


def _iterated(
    stage: NewtonStage, actions: Floats, values: Floats, strength: float, goal: float
) -> Iterate:
    best, stalled, damping = Iterate(actions, values, np.inf), 0, _SETTINGS.damping
    for _ in range(150):
        target, regret = _one_step(stage, actions, values, strength)
        stalled = 0 if regret < 0.7 * best.regret else stalled + 1
        if regret < best.regret:
            best = Iterate(actions, values, regret)
        if regret <= goal or stalled > 15 or out_of_time():
            break
        if stalled and stalled % 6 == 0:
            damping /= 2
        actions = stage.allowed(actions + damping * (target - actions), actions)
        values = stage.evaluate(actions, values)
    return best


def _one_step(
    stage: NewtonStage, actions: Floats, values: Floats, strength: float
) -> tuple[Floats, float]:
    """Also the mean regret at the nodes that count most: in reach of play, and clear of poles."""
    splines = stage.splines(_smoothed(stage, values, strength))
    target, regrets = stage_equilibrium(stage, actions, splines, 1)
    counted = stage.grid.reach.contains(stage.x) & stage.grid.domain.clear_of_poles(stage.x)
    return target, float(np.average(regrets, weights=counted + 1e-3))


def better_start(stage: NewtonStage, found: Iterate) -> Floats | None:
    """Other stage equilibria of clearly higher welfare, if many states have one.

    They are sought from the best for all of some actions scattered over the feasible set.
    """
    payoffs, rng = stage.payoffs, np.random.default_rng(0)
    actions, splines = found.actions, stage.splines(found.values)

    def welfare(u: Floats) -> Floats:
        ahead = stage.lookahead(u)
        each = [stage.q_values(ahead, player, spline) for player, spline in enumerate(splines)]
        return np.asarray(payoffs.weights @ each)

    best, most = actions, np.full(len(actions), -np.inf)
    for _ in range(32):
        proposal = payoffs.game.action_range.at(rng.random(actions.shape))
        outer = stage.allowed(proposal, actions)
        trial = stage.allowed(0.98 * outer + 0.02 * stage.inner, outer)
        value = welfare(trial)
        best, most = np.where((value > most)[:, None], trial, best), np.maximum(value, most)
    best = stage_equilibrium(stage, best, splines, 12)[0]
    settled = stage_equilibrium(stage, best, splines, 1)[1] < 1e-5
    better = settled & (welfare(best) > welfare(actions) + 0.01)
    return np.where(better[:, None], best, actions) if better.mean() > 0.2 else None
