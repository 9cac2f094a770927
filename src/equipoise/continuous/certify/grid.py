"""Best responses by policy iteration, for up to three states.

A gain is the discounted sum, along the policy's own play, of one step's regret against the best
response's values (the performance difference lemma; Kakade and Langford, ICML 2002). The gains at
the nodes give most of it. Regrets at the states of play add what lies between the nodes.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.shooting import Shooting
from equipoise.continuous.certify.survey import Survey
from equipoise.continuous.control.direct_search import DirectStage
from equipoise.continuous.control.grids import hull, side_for
from equipoise.continuous.control.jumps import thresholds_of
from equipoise.continuous.control.lattices import Lattice, first_reach
from equipoise.continuous.control.newton import NewtonStage
from equipoise.continuous.control.play import mean_and_error, occupancy
from equipoise.continuous.control.policy_iteration import Iterate, Stage, Start
from equipoise.continuous.control.splines import SplineGrid
from equipoise.continuous.game import probes
from equipoise.continuous.game.modes import can_occur
from equipoise.continuous.game.outcomes import check_outcomes
from equipoise.continuous.game.policies import Deviation
from equipoise.core.arrays import Floats
from equipoise.core.progress import report


class _Settings(NamedTuple):
    """Sides are for one, two and three states."""

    spline_sides: tuple[int, ...] = 201, 45, 17  # odd, so that few nodes are a solver's too
    lattice_sides: tuple[int, ...] = 301, 33, 13
    widenings: int = 3  # for each player
    samples: int = 1024  # states of play, at which regrets are exact
    stops: int = 16  # the first steps of a path without noise, which get nodes
    suspects: int = 127  # states from which a lattice's gains are simulated
    beside: float = 2e-12  # the most that a node beside a threshold is from it, in regions
    blurred: float = 30  # the most by which a gain may pass the grid's figure for it


_SETTINGS = _Settings()


def grid_findings(seen: Survey) -> list[Finding]:
    return list(map(_Search(seen).finding, range(len(seen.payoffs))))


class _Search:
    """A policy's actions and values on a grid, which widens to hold each best response."""

    def __init__(self, seen: Survey) -> None:
        payoffs, game, size = seen.payoffs, seen.payoffs.game, seen.payoffs.game.real_size
        self.seen, self.game, self.policy = seen, game, seen.policy
        self.path = occupancy(game, seen.policy, _SETTINGS.samples, seed=5)
        visited = seen.visited
        ends = np.nanquantile(np.clip(visited, -1e100, 1e100), [0.001, 0.999], axis=0)
        resolution = 3e-4 * (seen.allowed / game.duration.length / payoffs.scales).min()
        self.thresholds = levels = thresholds_of(game, seen.policy, visited)
        # A jump in the policy makes the values rough, even in a smooth game.
        if not (payoffs.rough or any(map(len, levels))):
            self.thresholds = []
            side = side_for(game, _SETTINGS.spline_sides[size - 1]) | 1
            splines = SplineGrid(game, hull(game, ends), side)
            self._move_to(NewtonStage.of(payoffs, splines, resolution, seed=1))
            return
        if game.states.size == 1 and not game.structure.noise_form:
            # The best path may graze jumps in the values that no function shows.
            for stop in self.path.states[1 : _SETTINGS.stops, 0]:
                if (np.abs(levels[0] - stop) > 1e-3 * game.region.span).all():
                    levels[0] = np.append(levels[0], stop)
        side = side_for(game, _SETTINGS.lattice_sides[size - 1]) | 1
        lattice = Lattice(game, first_reach(game, ends), side, thresholds=levels)
        self._move_to(DirectStage.of(payoffs, lattice, resolution, finer=True))

    def _move_to(self, stage: Stage) -> None:
        # The gains beside a policy's threshold lie in a thin strip, which few nodes would miss.
        jumps = self.game.structure.noise_form and any(map(len, self.thresholds))
        self.stage = stage
        self.finest = stage.finely() if jumps and isinstance(stage, DirectStage) else stage
        # Beyond where it plays, a policy need not be feasible.
        self.actions = stage.allowed(stage.grid.actions_of(self.policy))
        self.values = self.finest.evaluate(self.actions)

    @cached_property
    def _paths(self) -> Shooting:
        return Shooting(self.seen.payoffs, self.policy)

    def _best_response(self, player: int) -> Iterate:
        def respond(stage: Stage, _start: Start) -> Iterate:
            if stage is not self.stage:
                self._move_to(stage)
            return stage.best_response(self.actions, self.values[player], player, precision)

        precision = 0.03 * self.seen.allowed[player] / self.game.duration.length
        best = self.stage.within_reach(respond, None, _SETTINGS.widenings)[1]
        if self.finest is self.stage:
            return best
        return best._replace(values=self.finest.evaluate(best.actions, best.values, player))

    def finding(self, player: int) -> Finding:
        report(f"searching deviations {player + 1} of {len(self.values)}")
        best, allowed = self._best_response(player), self.seen.allowed[player]
        game, grid, path = self.game, self.stage.grid, self.path
        x, u = grid.nodes[grid.occurs], best.actions[grid.occurs]
        check_outcomes(game, x, u, game.distribution.draw(np.random.default_rng(0), len(x)))
        between = probes.judged_states(game, _SETTINGS.samples // 2, seed=6)
        sane = (np.abs(path.states) < 1e100).all(axis=1)
        level, missed = self._regrets(player, best, np.vstack([path.states[sane], between]))
        found = level[0] + path.weights @ missed[: len(path.states)] if sane.all() else np.inf

        states = np.vstack([between, grid.nodes])
        gains = np.append((level + missed)[-len(between) :], best.values - self.values[player])
        counted = game.region.contains(states) & grid.domain.clear_of_poles(states)
        counted &= can_occur(game, states)
        for k, own in enumerate(self.thresholds):
            # The nodes beside a threshold stand for no stretch of states, and play is judged above.
            away = np.abs(states[:, k, None] - np.append(own, game.structure.branches.of_states[k]))
            on_branch = (away[:, len(own) :] == 0).any(axis=1)
            counted &= on_branch | (away > _SETTINGS.beside * game.region.span[k]).all(axis=1)
        states = np.vstack([game.initial, states[counted]])
        gains = np.append(max(found, 0.0), gains[counted])
        if not game.distribution.random and allowed / _SETTINGS.blurred < gains[0] <= allowed:
            # The best path can use detail that the grid blurs, as where an input stops saturating.
            gains[0] = max(gains[0], self._paths.gain(player))
        reachable = grid.interpolated(best.values, states)
        burdens = reachable[0] - reachable
        free, change = self.seen.payoffs.controls[player], grid.table(best.actions - self.actions)
        deviation = Deviation(self.policy, change, free, game.feasible)
        chancy = game.structure.noise_steps or game.stated.draws_lots
        if self.thresholds and not chancy and gains.max() > allowed:
            gaps = gains / np.fmax(self.seen.ranges[player], burdens)
            suspects = 1 + np.argsort(-gaps[1:])[: _SETTINGS.suspects]
            deviation, most = self._simulated(player, best, deviation, states[[0, *suspects]])
            gains[suspects] = np.fmin(gains[suspects], most[1:])
        value, defect = grid.interpolated(self.values[player], states[:1])[0], None
        if not (np.isfinite(best.values).all() and best.regret <= 30 * allowed):
            defect = "the search for deviations did not settle"
        elif not found >= -allowed:
            defect = "the grid does not capture this policy's values, so its search shows nothing"
        blind = game.structure.noise_steps and not game.structure.quadrature(64).resolves
        return Finding(states, gains, burdens, deviation, defect, value, blind)

    @np.errstate(invalid="ignore", over="ignore")  # play may run away
    def _simulated(
        self, player: int, best: Iterate, shifted: Deviation, starts: Floats
    ) -> tuple[Deviation, Floats]:
        """The better form of the best response, and the most that it may gain from each start.

        In the cell of a kink in the values, a lattice can see a gain that play does not bear out.
        """
        payoffs, grid, policy = self.seen.payoffs, self.stage.grid, self.policy
        outright = replace(shifted, change=grid.table(best.actions), keep=0.0)
        x = np.repeat(starts, 8 if self.game.distribution.random else 1, axis=0)
        held, *earned = (payoffs.returns(own, x, 13, 1e-3) for own in (policy, shifted, outright))
        # A flaw between the nodes shows only in the first step.
        u, spline = policy.actions(x), grid.spline(best.values)
        better = self.stage.at(x).explore(u, player, spline, np.random.default_rng(0))[0]
        noise = self.game.distribution.draw(np.random.default_rng(11), len(x))
        after, before = (payoffs.q_values(policy, x, first, noise) for first in (better, u))
        gains = np.array([*(earned - held), after - before])[..., player]
        means, errors = mean_and_error(gains.reshape(3, len(starts), -1).T)
        most = np.fmax.reduce(means + 4 * errors, axis=1)
        return outright if means[0, 1] > means[0, 0] else shifted, most

    def _regrets(self, player: int, best: Iterate, x: Floats) -> tuple[Floats, Floats]:
        """The grid's gain at each state, and what one exact step from there adds to it."""
        stage, grid, u = self.stage.at(x), self.stage.grid, self.policy.actions(x)
        values, gains = grid.spline(best.values), grid.spline(best.values - self.values[player])
        change = grid.table(best.actions - self.actions)(x)
        start = stage.allowed(u + change, u, stage.payoffs.controls[player])
        most = stage.explore(start, player, values, np.random.default_rng(0))[1]
        held = stage.q_values(ahead := stage.lookahead(u), player, values)
        with np.errstate(invalid="ignore"):
            regret = np.where(most > held, most - held, 0)
        level = grid.at(gains, grid.chart(x))
        if self.finest is not self.stage:
            ahead = replace(self.finest, x=x).lookahead(u)
        return level, regret + stage.onward(ahead, gains) - level
