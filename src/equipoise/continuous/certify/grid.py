"""Best responses by dynamic programming, for up to three states."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.survey import Survey
from equipoise.continuous.certify.trials import Trials
from equipoise.continuous.control.direct_search import DirectStage, first_reach, on_lattice
from equipoise.continuous.control.domains import hull
from equipoise.continuous.control.grids import StateGrid
from equipoise.continuous.control.iteration import (
    Response,
    best_response,
    evaluate,
    evaluate_one,
    wider_reach,
)
from equipoise.continuous.control.jumps import thresholds_of
from equipoise.continuous.control.lattices import Lattice
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.play import Occupancy, mean_and_error, occupancy, returns
from equipoise.continuous.control.stages import Stage
from equipoise.continuous.game import probes
from equipoise.continuous.game.policies import AnyPolicy, Deviation
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.progress import Budget, report

_SIDES = 201, 45, 17  # odd, so that few nodes are those of a solver's grid
_SAMPLES, _SUSPECTS = 1024, 127
_LATTICE_SIDES = 301, 33, 13
_BESIDE = 2e-12  # the most that a node beside a threshold is from it, as a share of the region
_STOPS = 16


def grid_findings(payoffs: Payoffs, seen: Survey, allowed: Floats, budget: Budget) -> list[Finding]:
    game = payoffs.game
    visited = seen.states.reshape(-1, game.states.size)
    ends = np.nanquantile(np.clip(visited, -1e100, 1e100), [0.001, 0.999], axis=0)
    found = thresholds_of(seen.policy, game.region, visited)
    # A jump in the policy makes the values rough, even in a smooth game.
    thresholds = found if payoffs.rough or any(map(len, found)) else None
    reach = hull(game, ends) if thresholds is None else first_reach(game, ends)
    path, findings = occupancy(game, seen.policy, _SAMPLES, seed=5), []
    if thresholds and game.states.size == 1 and not game.structure.noise_form:
        # The best path may graze jumps in the values that no function shows, so it gets nodes too.
        for stop in path.states[1:_STOPS, 0]:
            if (np.abs(thresholds[0] - stop) > 1e-3 * game.region.width).all():
                thresholds[0] = np.append(thresholds[0], stop)
    resolution = 3e-4 * (allowed * (1 - game.discount) / payoffs.scales).min()
    board = _Board(payoffs, seen.policy, reach, resolution, thresholds)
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
            board = _Board(payoffs, seen.policy, wider, resolution, thresholds)
        findings.append(board.finding(player, best, path, allowed[player], seen.ranges[player]))
    return findings


class _Board:
    """A policy's actions and values on a grid."""

    def __init__(
        self,
        payoffs: Payoffs,
        policy: AnyPolicy,
        reach: Box,
        resolution: float,
        thresholds: list[Floats] | None,
    ) -> None:
        self.game, self.policy = payoffs.game, policy
        size = self.game.states.size
        self.thresholds = thresholds
        if thresholds is not None:
            lattice = Lattice(self.game, reach, _LATTICE_SIDES[size - 1], 0, thresholds)
            self.stage: Stage = on_lattice(payoffs, lattice, resolution, finer=True)
        else:
            splines = StateGrid(self.game, reach, _SIDES[size - 1])
            self.stage = Stage.on_nodes(payoffs, splines, resolution, seed=1)
        grid = self.stage.grid
        # Beyond where it plays, a policy need not be feasible.
        self.actions = self.stage.allowed(policy.actions(grid.nodes), payoffs.everyone, grid.inner)
        guess = np.zeros((len(payoffs), len(grid.nodes)))
        self.values = evaluate(self.stage, self._finest(self.stage).outcome(self.actions), guess)

    def _finest(self, stage: Stage) -> Stage:
        """The gains beside a policy's threshold lie in a thin strip, which few nodes would miss."""
        jumps = self.game.structure.noise_form and any(map(len, self.thresholds or ()))
        return stage.finely() if jumps and isinstance(stage, DirectStage) else stage

    def finding(
        self, player: int, best: Response, path: Occupancy, allowed: float, scale: float
    ) -> Finding:
        """The gain is the discounted sum, along the policy's own play, of one step's regret.

        The gains at the nodes give most of it. Regrets at the states of play add what lies between
        the nodes, which a grid alone would miss.
        """
        game, grid = self.game, self.stage.grid
        if (finest := self._finest(self.stage)) is not self.stage:
            best = best._replace(values=evaluate_one(finest, best.actions, player, best.values))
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
        for k, own in enumerate(self.thresholds or ()):
            # The nodes beside a threshold stand for no stretch of states, and play is judged above.
            away = np.abs(places[:, k, None] - np.append(own, game.structure.branches.of_states[k]))
            on_branch = (away[:, len(own) :] == 0).any(axis=1)
            counted &= on_branch | (away > _BESIDE * game.region.width[k]).all(axis=1)
        places, totals = (
            np.vstack([game.initial, places[counted]]),
            np.append(gain, totals[counted]),
        )
        reachable = grid.at(grid.spline(best.values), grid.chart(places))
        burdens = reachable[0] - reachable
        free = self.stage.payoffs.controls[player]
        change = grid.table(best.actions - self.actions)
        deviation = Deviation(self.policy, change, free, game.feasible)
        if self.thresholds and not game.structure.noise_steps and totals.max() > allowed:
            suspects = np.append(
                0, 1 + np.argsort(-(totals / np.fmax(scale, burdens))[1:])[:_SUSPECTS]
            )
            deviation, most = self._simulated(player, best, deviation, places[suspects])
            totals[suspects[1:]] = np.fmin(totals[suspects], most)[1:]
        worst = np.argmax(totals / np.fmax(scale, burdens))
        value = grid.at(grid.spline(self.values[player]), grid.chart(game.initial[None]))[0]
        doubt = None
        if not (np.isfinite(best.values).all() and best.left <= 30 * allowed):
            doubt = "the search for deviations did not settle"
        elif not found >= -allowed:
            doubt = "the grid does not capture this policy's values, so its search shows nothing"
        return Finding(
            gain,
            totals[worst],
            places[worst],
            deviation,
            doubt=doubt,
            value=value,
            worst_burden=burdens[worst],
            blind=game.structure.noise_steps and not game.structure.quadrature(64).resolves,
        )

    @np.errstate(invalid="ignore", over="ignore")  # play may run away
    def _simulated(
        self, player: int, best: Response, shifted: Deviation, starts: Floats
    ) -> tuple[Deviation, Floats]:
        """The better form of the best response, and the most that it may gain from each start.

        In the cell of a kink in the values, a lattice can see a gain that play does not bear out.
        """
        game, payoffs, table = self.game, self.stage.payoffs, self.stage.grid.table(best.actions)
        outright = replace(shifted, change=table, keep=0.0)
        x = np.repeat(starts, 8 if game.distribution.random else 1, axis=0)
        held = returns(game, self.policy, x, 13, payoffs.of, remainder=1e-3)
        gains = [
            returns(game, d, x, 13, payoffs.of, remainder=1e-3) - held for d in (shifted, outright)
        ]
        # A flaw between the nodes shows only in the first step.
        stage = replace(self.stage, x=x, inner=probes.inner_actions(game, x)[0])
        u, spline = self.policy.actions(x), stage.grid.spline(best.values)
        trials = Trials(payoffs, self.policy, x)
        gains.append(trials.gains_of(stage.explore(u, player, spline, np.random.default_rng(0))[0]))
        means, errors = mean_and_error(np.array(gains)[..., player].reshape(3, len(starts), -1).T)
        most = np.fmax.reduce(means + 4 * errors, axis=1)
        return outright if means[0, 1] > means[0, 0] else shifted, most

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
        if (finest := self._finest(stage)) is not stage:
            outcome = finest.outcome(u)
        return level, regret + stage.onward(outcome, spline) - level
