"""Policies for games with kinks and steps, by policy iteration on ever finer lattices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from equipoise.continuous.control.direct_search import DirectStage, first_reach, on_lattice
from equipoise.continuous.control.iteration import best_response, evaluate, regret_left
from equipoise.continuous.control.jumps import jumps_along
from equipoise.continuous.control.lattices import Lattice
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Table
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.solvers.widening import solved_within_reach
from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget

if TYPE_CHECKING:
    from equipoise.continuous.methods import Grid


_SIDES = (64, 256, 1024), (16, 32, 64), (8, 14)
_TABLE_SIDES = 2000, 64, 20
_MARGINS = 1e-9, 1e-5, 1e-4  # a policy that aims at a threshold may need a wide one to stay past it
_ROUNDS = 40
_ROUGHLY = 100  # the tolerance of a mere start


def lattice_rules(
    payoffs: Payoffs, method: Grid, tolerance: float, budget: Budget
) -> Iterator[Table]:
    game, rule = payoffs.game, None
    reach, size = first_reach(game), game.states.size
    steered = _steered(game)

    def stage_of(side: int, margin: float, reach: Box) -> DirectStage:
        lattice = Lattice(game, reach, side, margin, hollow=steered & (margin > _MARGINS[0]))
        return on_lattice(payoffs, lattice, 1e-7 * tolerance)

    solved = partial(_solved, tolerance=tolerance, budget=budget)
    for level, side in enumerate((method.nodes,) if method.nodes else _SIDES[size - 1]):
        stage_on = partial(stage_of, side, _MARGINS[level])
        stage, actions, splines = solved_within_reach(stage_on, solved, reach, rule)
        reach, rule = stage.grid.reach, stage.grid.table(actions)
        if budget.spent:
            yield rule
            return
        fine = Lattice(game, reach, max(_TABLE_SIDES[size - 1], side), _MARGINS[level])
        between = replace(stage, x=fine.nodes, inner=fine.inner)
        actions = between.allowed(rule(fine.nodes), payoffs.everyone, fine.inner)
        actions = _in_turn(between, actions, splines, np.random.default_rng(0), searching=True)[0]
        yield fine.table(actions, _turns(between, fine, actions, splines))


def _steered(game: ContinuousGame) -> np.ndarray:
    """The entries of the state that the actions move by degrees, unlike a clock or a regime."""
    x, u = probes.feasible_points(game, 32)
    noise = np.tile(game.distribution.mean, (len(x), 1))
    nudge = 1e-7 * game.feasible.span * np.random.default_rng(0).random(u.shape)
    return np.asarray((game.step(x, u + nudge, noise)[1] != game.step(x, u, noise)[1]).any(axis=0))


def _turns(
    stage: DirectStage, fine: Lattice, actions: Floats, splines: list[Floats]
) -> list[Floats]:
    """For each cell of each axis, how far along it the players are indifferent across its jumps."""
    payoffs, numbers, turns = stage.payoffs, np.arange(len(actions)).reshape(fine.sizes), []
    for k in range(len(fine.sizes)):
        lines = np.moveaxis(numbers, k, 0).reshape(fine.sizes[k], -1)
        jumps, leads = jumps_along(actions[lines]), np.zeros((2, len(lines) - 1))
        for player, free in enumerate(payoffs.controls):
            cell, line = np.nonzero(jumps[..., free].any(axis=2))
            ends, spline = lines[[cell, cell + 1], line], splines[player]
            for lead, here, there in zip(leads, ends, ends[::-1], strict=True) if len(cell) else ():
                both = np.array([actions[here], np.where(free, actions[there], actions[here])])
                own, other = stage[here].tried(both, actions[here], player, spline)[1]
                with np.errstate(invalid="ignore"):
                    np.add.at(lead, cell, np.nan_to_num((own - other).clip(0), posinf=0))
        # An action that cannot be carried over to the other node tells nothing.
        known = (leads > 0).all(axis=0) & (leads.max(axis=0) < 1e3 * leads.min(axis=0))
        turns.append(np.where(known, leads[0] / (leads.sum(axis=0) + 1e-300), 0.5))
    return turns


def _solved(
    stage: DirectStage, rule: Table | None, tolerance: float, budget: Budget
) -> tuple[Floats, list[Floats]]:
    """Actions at the nodes and the splines of their values, from `rule` if there is one."""
    payoffs, rng = stage.payoffs, np.random.default_rng(0)

    def splines(values: Floats) -> list[Floats]:
        return list(map(stage.grid.spline, values))

    values = np.zeros((len(payoffs), len(stage.x)))
    actions = stage.allowed(rule(stage.x) if rule else stage.inner, payoffs.everyone, stage.inner)
    if rule is None and len(payoffs) > 1:
        # From the best for all, best responses unravel no further than they must.
        actions = _solved(
            replace(stage, payoffs=payoffs.team, resolution=1e-6), None, _ROUGHLY, budget
        )[0]
    elif rule is None:
        # A first guess may be worth minus infinity, so the horizon grows step by step.
        for sweeps in 1, 2, 4, 8:
            actions = stage.explore(actions, 0, stage.grid.spline(values[0]), rng)[0]
            values = evaluate(stage, stage.outcome(actions), values, sweeps)
    values, goals = (
        evaluate(stage, stage.outcome(actions), values),
        1e-5 * tolerance * payoffs.scales,
    )
    if len(payoffs) == 1:
        best = best_response(stage, actions, values[0], 0, goals[0], budget)
        return best.actions, splines(best.values[None])
    kept, least, stalled, searching = (actions, values), np.inf, 0, True
    for _ in range(_ROUNDS):
        actions, regrets = _in_turn(stage, actions, splines(values), rng, searching)
        values = evaluate(stage, stage.outcome(actions), values)
        regret = (regrets / goals).max()
        stalled = 0 if regret < 0.7 * least else stalled + 1
        if regret < least or searching:
            kept, least = (actions, values), regret
        if (searching and regret <= 1) or stalled > 5 or budget.spent:
            break
        searching = regret <= 1
    return kept[0], splines(kept[1])


def _in_turn(
    stage: DirectStage,
    actions: Floats,
    splines: list[Floats],
    rng: np.random.Generator,
    searching: bool,
) -> tuple[Floats, Floats]:
    """Each player's best action for one step, one after another; and their regrets before it."""
    regrets = np.zeros(len(splines))
    for player, spline in enumerate(splines):
        held = stage.worth(stage.outcome(actions), player, spline)
        if searching:
            actions, worth = stage.explore(actions, player, spline, rng)
        else:
            actions, worth = stage.climb(actions, player, spline)
        regrets[player] = regret_left(stage, player, held, worth)
    return actions, regrets
