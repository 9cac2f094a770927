"""Best responses by dynamic programming, for up to three states."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equipoise.arrays import Floats
from equipoise.certification.continuous.certificate import Finding
from equipoise.certification.continuous.survey import Survey
from equipoise.control.domains import hull
from equipoise.control.grids import StateGrid
from equipoise.control.iteration import Response, best_response, evaluate, wider_reach
from equipoise.control.payoffs import Payoffs
from equipoise.control.play import discounted_mean, mean_and_error, play
from equipoise.control.stages import Stage
from equipoise.games.base import horizon
from equipoise.games.continuous import probes
from equipoise.games.continuous.policies import AnyPolicy, Deviation
from equipoise.games.continuous.spaces import Box
from equipoise.progress import Budget, report

_SIDES = 201, 45, 17  # odd, so that few nodes are those of a solver's grid
_SAMPLES = 1024
_MISFIT = 100  # how many allowed gains the grid's value may lie from the value of play


def grid_findings(payoffs: Payoffs, seen: Survey, allowed: Floats, budget: Budget) -> list[Finding]:
    game = payoffs.game
    visited = seen.states.reshape(-1, game.states.size)
    reach = hull(game, np.nanquantile(np.clip(visited, -1e100, 1e100), [0.001, 0.999], axis=0))
    path, findings = _path(payoffs, seen.policy), []
    resolution = 3e-4 * (allowed * (1 - game.discount) / payoffs.scales).min()
    board = _Board(payoffs, seen.policy, reach, resolution)
    for player in range(len(payoffs)):
        report(f"searching deviations {player + 1} of {len(payoffs)}")
        precision = 0.03 * allowed[player] * (1 - game.discount)
        for widenings in range(4):
            best = best_response(
                board.stage, board.actions, board.values[player], player, precision, budget
            )
            wider = wider_reach(board.stage, best.actions)
            if wider is None or widenings == 3 or budget.spent:
                break
            board = _Board(payoffs, seen.policy, wider, resolution)
        findings.append(board.finding(player, best, path, allowed[player]))
    return findings


class _Path(NamedTuple):
    """States of play from the start, with weights that turn a mean into a discounted sum."""

    states: Floats
    weights: Floats
    values: Floats  # (P,): what that play earns, and the standard errors
    errors: Floats


def _path(payoffs: Payoffs, policy: AnyPolicy) -> _Path:
    game = payoffs.game
    steps = horizon(game.discount, 1e-4)
    weights = game.discount ** np.arange(steps)
    counts = np.ceil(_SAMPLES * game.chance.random * weights / weights.sum()).astype(int).clip(1)
    starts = np.tile(game.initial, (2 * counts[0], 1))
    runs = list(play(game, policy, starts, steps, seed=5, mirrored=True))
    states = np.concatenate([step.states[:count] for step, count in zip(runs, counts, strict=True)])
    returns = discounted_mean(game, map(payoffs.of, runs), steps)
    return _Path(
        states, np.repeat(weights / counts, counts).astype(float), *mean_and_error(returns)
    )


class _Board:
    """A policy's actions and values on a grid."""

    def __init__(self, payoffs: Payoffs, policy: AnyPolicy, reach: Box, resolution: float) -> None:
        self.game, self.policy = payoffs.game, policy
        grid = StateGrid(self.game, reach, _SIDES[self.game.states.size - 1])
        self.stage = Stage.on_nodes(payoffs, grid, resolution, seed=1)
        # Beyond where it plays, a policy need not be feasible.
        self.actions = self.stage.allowed(policy.actions(grid.nodes), payoffs.everyone, grid.inner)
        guess = np.zeros((len(payoffs), len(grid.nodes)))
        self.values = evaluate(self.stage, self.stage.outcome(self.actions), guess)

    def finding(self, player: int, best: Response, path: _Path, allowed: float) -> Finding:
        """The gain is the discounted sum, along the policy's own play, of one step's regret.

        The gains at the nodes give most of it. Regrets at the states of play add what lies between
        the nodes, which a grid alone would miss.
        """
        game, grid = self.game, self.stage.grid
        gains = best.values - self.values[player]
        between = probes.spread_over(game.region, _SAMPLES // 2, seed=6)
        sane = (np.abs(path.states) < 1e100).all(axis=1)
        x = np.vstack([path.states[sane], between])
        level, missed = self._regrets(player, best, gains, x)
        found = level[0] + path.weights[sane] @ missed[: sane.sum()] if sane.all() else np.inf
        gain = max(found, 0.0)

        places = np.vstack([x[-len(between) :], grid.nodes])
        totals = np.concatenate([(level + missed)[-len(between) :], gains])
        counted = game.region.contains(places) & grid.domain.clear_of_poles(places)
        places, totals = (
            np.vstack([game.initial, places[counted]]),
            np.append(gain, totals[counted]),
        )
        free = self.stage.payoffs.controls[player]
        deviation = Deviation(
            self.policy, grid.table(best.actions - self.actions), free, game.feasible
        )
        value = grid.at(grid.spline(self.values[player]), grid.chart(game.initial[None]))[0]
        misfit = abs(value - path.values[player]) - 6 * path.errors[player]
        doubt = None
        if not (np.isfinite(best.values).all() and best.left <= 30 * allowed):
            doubt = "the search for deviations did not settle"
        elif not (misfit <= _MISFIT * allowed and found >= -allowed):
            doubt = "the grid does not capture this policy's values, so its search shows nothing"
        return Finding(gain, totals.max(), places[totals.argmax()], deviation, doubt=doubt)

    def _regrets(
        self, player: int, best: Response, gains: Floats, x: Floats
    ) -> tuple[Floats, Floats]:
        """The grid's gain at each state, and what one exact step from there adds to it."""
        grid, u = self.stage.grid, self.policy.actions(x)
        stage = replace(self.stage, x=x, inner=probes.inner_actions(self.game, x)[0])
        values, spline = grid.spline(best.values), grid.spline(gains)
        outcome = stage.outcome(u)
        change = grid.table(best.actions - self.actions)(x)
        start = stage.allowed(u + change, stage.payoffs.controls[player], u)
        most = stage.explore(start, player, values, np.random.default_rng(0))[1]
        held = stage.worth(outcome, player, values)
        with np.errstate(invalid="ignore"):
            regret = np.where(most > held, most - held, 0)
        level = grid.at(spline, grid.chart(x))
        onward = self.game.discount * grid.at(spline, outcome.places) @ stage.rule.weights
        return level, regret + onward - level
