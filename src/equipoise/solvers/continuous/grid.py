"""Policies from dynamic programming on ever finer grids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from equipoise.arrays import Floats
from equipoise.control.domains import hull
from equipoise.control.grids import StateGrid
from equipoise.control.iteration import best_response, evaluate, wider_reach
from equipoise.control.payoffs import Payoffs
from equipoise.control.stages import Stage
from equipoise.games.policies import Table
from equipoise.methods.continuous import Grid
from equipoise.progress import Budget, report
from equipoise.solvers.continuous.equilibrium import equilibrium

_SIDES = (24, 48, 96, 192), (20, 32, 48, 72), (10, 14, 20)
_TABLE_NODES = 600, 80, 28  # a policy is linear between nodes, so it needs more than a spline


def grid_rules(payoffs: Payoffs, method: Grid, tolerance: float, budget: Budget) -> Iterator[Table]:
    game, rule = payoffs.game, None
    reach, size = hull(game), game.states.size
    for side in (method.nodes,) if method.nodes else _SIDES[size - 1]:
        for widenings in range(5):
            report(f"solving on a grid of {side**size} states")
            stage = Stage.on_nodes(payoffs, StateGrid(game, reach, side), seed=0)
            actions, values = _solved(stage, rule, tolerance, budget)
            rule = stage.grid.table(actions)
            wider = wider_reach(stage, actions)
            if wider is None or widenings == 4 or budget.spent:
                break
            reach = wider
        fine = StateGrid(game, reach, max(_TABLE_NODES[size - 1], side * 3 // 2))
        stage = replace(stage, x=fine.nodes, inner=fine.inner)
        yield fine.table(_greedy(stage, rule, values))


def _solved(
    stage: Stage, rule: Table | None, tolerance: float, budget: Budget
) -> tuple[Floats, Floats]:
    payoffs = stage.payoffs
    values = np.zeros((len(payoffs), len(stage.x)))
    actions = stage.inner if rule is None else _interpolated(stage, rule)
    if rule is None:
        # A first guess may be worth minus infinity, so the horizon grows step by step.
        for sweeps in (2, 2, 4, 8, 16):
            values = evaluate(stage, stage.outcome(actions), values, sweeps)
            actions = _improved(stage, actions, values, 2)
    values = evaluate(stage, stage.outcome(actions), values)
    precision = 1e-4 * tolerance * payoffs.scales
    if len(payoffs) > 1:
        return equilibrium(stage, actions, values, precision, budget)
    best = best_response(stage, actions, values[0], 0, precision[0], budget)
    return best.actions, best.values[None]


def _interpolated(stage: Stage, rule: Table) -> Floats:
    everyone = np.ones(stage.inner.shape[1], bool)
    actions = stage.allowed(rule(stage.x), everyone, stage.inner)
    return stage.allowed(actions + 1e-3 * (stage.inner - actions), everyone, stage.inner)


def _improved(stage: Stage, actions: Floats, values: Floats, rounds: int) -> Floats:
    from equipoise.solvers.continuous.equilibrium import stage_equilibrium

    splines = [stage.grid.spline(value) for value in values]
    if len(splines) == 1:
        return stage.climb(actions, 0, splines[0], rounds)[0]
    return stage_equilibrium(stage, actions, splines, rounds)[0]


def _greedy(stage: Stage, rule: Table, values: Floats) -> Floats:
    return _improved(stage, _interpolated(stage, rule), values, 8)
