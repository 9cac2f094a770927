"""Policies from dynamic programming on ever finer grids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from equipoise.continuous.control.domains import Domain, hull
from equipoise.continuous.control.grids import StateGrid
from equipoise.continuous.control.iteration import best_response, evaluate
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.stages import Stage
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.solvers.descent import descended
from equipoise.continuous.solvers.equilibrium import (
    better_start,
    equilibrium,
    first_splines,
    stage_equilibrium,
)
from equipoise.continuous.solvers.widening import solved_within_reach
from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget

if TYPE_CHECKING:
    from equipoise.continuous.methods import Grid


_SIDES = (32, 96, 256), (22, 36, 56), (12, 16, 22)
_DESCENT_SIDES = (128,), (40, 56), (16,)
_RESOLUTIONS = 1e-6, 1e-5, 3e-4
_TABLE_SIDES = 1000, 80, 24  # a policy is linear between nodes, so it needs more than a spline


def grid_rules(payoffs: Payoffs, method: Grid, tolerance: float, budget: Budget) -> Iterator[Table]:
    """Ever finer solutions. If the first is no equilibrium, descent comes before the others."""
    game, rule = payoffs.game, None
    reach, size = hull(game), game.states.size
    resolution = tolerance * _RESOLUTIONS[size - 1]

    def stage_of(side: int, reach: Box) -> Stage:
        return Stage.on_nodes(payoffs, StateGrid(game, reach, side), resolution, seed=0)

    solved = partial(_solved, tolerance=tolerance, budget=budget)
    sides = (method.nodes,) if method.nodes else _SIDES[size - 1]
    descent_sides = (method.nodes,) if method.nodes else _DESCENT_SIDES[size - 1]
    for level, side in enumerate(sides):
        stage, actions, splines = solved_within_reach(partial(stage_of, side), solved, reach, rule)
        reach, rule = stage.grid.reach, stage.grid.table(actions)
        if budget.spent:
            yield rule
            return
        fine = StateGrid(game, reach, max(_TABLE_SIDES[size - 1], 2 * side))
        contested = level == 0 and len(payoffs) > 1
        if contested and (start := better_start(stage, actions, splines)) is not None:
            rival = solved(stage, stage.grid.table(start))
            yield _up_to_poles(game, fine.domain, _tabulated(stage, *rival, fine))
        table = _tabulated(stage, actions, splines, fine)
        yield _up_to_poles(game, fine.domain, table)
        if contested:
            stiff = _tabulated(stage, *solved(stage, None, stiff=True), fine)
            stages = map(partial(stage_of, reach=reach), descent_sides)
            yield from _descents(stages, [stiff, table], tolerance, budget)


def _descents(
    stages: Iterator[Stage], starts: list[Table], tolerance: float, budget: Budget
) -> Iterator[Table]:
    """Descend from each start, and on each finer grid from where the last descent ended."""
    for stage in stages:
        stage, grid = replace(stage, resolution=1e-3 * tolerance), stage.grid
        for index, start in enumerate(starts):
            for actions in descended(stage, _interpolated(stage, start), 2, budget):
                starts[index] = grid.table(actions)
                yield _up_to_poles(stage.payoffs.game, grid.domain, starts[index])


def _tabulated(stage: Stage, actions: Floats, splines: list[Floats], fine: StateGrid) -> Table:
    """The best actions against the splines at the nodes of a finer grid."""
    between = replace(stage, x=fine.nodes, inner=fine.inner)
    return fine.table(
        _improved(between, _interpolated(between, stage.grid.table(actions)), splines, 8)
    )


def _up_to_poles(game: ContinuousGame, domain: Domain, table: Table) -> Table:
    """Add nodes on the limits where rewards are singular, which the grid must stop short of.

    Extrapolation could miss by a hair there, and so empty a stock.
    """
    limits = np.array([game.states.low, game.states.high])
    apart = np.minimum(np.abs(domain.poles - limits), np.abs(domain.edges - limits))
    singular = (domain.pulls > 0) & (apart < 1e-4 * domain.width)
    axes = tuple(np.union1d(axis, limits[singular[:, k], k]) for k, axis in enumerate(table.axes))
    x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    actions, added = table(x), (singular & (x[..., None, :] == limits)).any(axis=(-2, -1))
    u, found = game.feasible(x[added], actions[added])
    actions[added] = np.where(found[:, None], u, actions[added])
    return Table(axes, actions)


def _solved(
    stage: Stage, rule: Table | None, tolerance: float, budget: Budget, stiff: bool = False
) -> tuple[Floats, list[Floats]]:
    """Actions at the nodes and the splines of their values, from `rule` if there is one."""
    payoffs = stage.payoffs
    values = np.zeros((len(payoffs), len(stage.x)))
    actions = _first_guess(stage) if rule is None else _interpolated(stage, rule)
    if rule is None:
        # A first guess may be worth minus infinity, so the horizon grows step by step.
        for sweeps in (1, 1, 2, 2, 4, 8, 16):
            values = evaluate(stage, stage.outcome(actions), values, sweeps)
            actions = _improved(stage, actions, first_splines(stage, values), 2)
    values = evaluate(stage, stage.outcome(actions), values)
    if len(payoffs) > 1:
        return equilibrium(stage, actions, values, tolerance, budget, stiff)
    precision = 100 * stage.resolution * payoffs.scales[0]
    best = best_response(stage, actions, values[0], 0, precision, budget)
    return best.actions, [stage.grid.spline(best.values)]


def _first_guess(stage: Stage) -> Floats:
    """A middling action, but none where it may go either way: a push would leave the grid."""
    box = stage.payoffs.game.action_box
    either_way = (box.low < 0) & (box.high > 0)
    return stage.allowed(np.where(either_way, 0, stage.inner), stage.payoffs.everyone, stage.inner)


def _interpolated(stage: Stage, rule: Table) -> Floats:
    everyone = stage.payoffs.everyone
    actions = stage.allowed(rule(stage.x), everyone, stage.inner)
    return stage.allowed(actions + 1e-3 * (stage.inner - actions), everyone, stage.inner)


def _improved(stage: Stage, actions: Floats, splines: list[Floats], rounds: int) -> Floats:
    if len(splines) == 1:
        return stage.climb(actions, 0, splines[0], rounds)[0]
    return stage_equilibrium(stage, actions, splines, rounds)[0]
