"""A run of proximal sweeps: where its values start, and how they are brought to rest."""

from __future__ import annotations

import math
import threading
from itertools import pairwise
from typing import Protocol

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import in_parallel
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.certify.choices import Choice
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.solvers.correlated.proximal.simplex import scratch_for
from equipoise.finite.solvers.correlated.proximal.sweep import JUMPS, SWEEPS, Memory, Targets, sweep
from equipoise.finite.solvers.layout import Layout
from equipoise.finite.solvers.search import Search


class Setting(Protocol):
    """What sweeps need of a search."""

    @property
    def game(self) -> FiniteGame: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def budget(self) -> Budget: ...


class Sweeper:
    """Values and a policy that sweeps bring into agreement."""

    def __init__(self, search: Setting, policy: Floats, values: Floats | None = None) -> None:
        self.game, self.layout, self.budget = search.game, search.layout, search.budget
        if values is None:
            values = evaluation.values(self.game, policy, self.game.unit_rewards)
        self.values = values.copy()
        states = len(self.values)
        self.memory = Memory(
            policy=policy.copy(),
            cost=np.zeros(len(policy)),
            strain=np.zeros_like(self.values),
            residual=np.zeros_like(self.values),
            heading=np.zeros_like(self.values),
            turns=np.zeros(states),
            step=np.ones(states),
            appeals=np.zeros(states),
            status=np.zeros(states, np.int64),
        )
        self._blocks = _blocks(self.layout)
        self._thread = threading.local()

    def centre(self, weights: Floats, height: float) -> None:
        """Start each state's values between its worst and best equilibria for these weights.

        `height` is the way from the worst to the best. Values well inside what a state allows can
        stay where they are when its successors move, and that is what lets sweeps settle.
        """
        game, memory = self.game, self.memory
        ties, blend = memory.cost.copy(), memory.policy.copy()
        for index in range(SWEEPS.centring_rounds):
            if self.budget.spent:
                break
            q = evaluation.action_values(game, self.values, game.unit_rewards) @ weights
            fresh = 1.0 if index < 2 or height == 1 else 0.5
            blend *= 1 - fresh
            for sign, share in (1, 1 - height), (-1, height):
                if share:
                    memory.cost[:] = ties + SWEEPS.before_values * sign * q
                    self.solve_states()
                    blend += fresh * share * memory.policy
            self.values = evaluation.values(game, blend, game.unit_rewards)
        memory.cost[:], memory.policy[:], memory.strain[:] = ties, blend, 0

    def lean(self, costs: Floats, discount: float) -> None:
        """Start each state at the equilibrium of least cost to go, by policy iteration."""
        game, memory = self.game, self.memory
        for _ in range(SWEEPS.centring_rounds):
            advantages = evaluation.cost_to_go(game, memory.policy, costs, discount)[1]
            memory.cost[:] = SWEEPS.before_values * advantages
            self.solve_states()
            earlier = self.values
            self.values = evaluation.values(game, memory.policy, game.unit_rewards)
            if np.ptp(self.values - earlier, axis=0).max() <= SWEEPS.finest and not game.can_end:
                break  # a constant changes no choice
        memory.strain[:] = 0

    def break_ties(self, rng: np.random.Generator) -> None:
        """Set small random costs, and high ones on penalties, so none is paid to hold a value."""
        penalties = (-self.layout.rewards - SWEEPS.penalty).clip(0).sum(axis=1)
        self.memory.cost[:] = SWEEPS.tie_break * rng.random(len(penalties)) + 2 * penalties

    def settle(
        self,
        slack: float,
        sweeps: int,
        patience: float = SWEEPS.patience,
        stamina: float = math.inf,
    ) -> bool:
        """Sweep until no deviation gains more than `slack`, and say whether that came about.

        It gives up once states have jumped in `stamina` sweeps since fewest of them did.
        """
        memory, quiet, fewest, stalled = self.memory, 0, math.inf, 0
        targets = Targets(slack, 0.7 * slack, 0.3 * slack, patience, appeal=True, force=False)
        for index in range(sweeps):
            moving = self.sweep(targets)
            if self.budget.spent or not moving:
                return not self.budget.spent
            if jumps := int((np.abs(memory.residual) > SWEEPS.least_jump).sum()):
                fewest, stalled = (jumps, 0) if jumps < fewest else (fewest, stalled + 1)
            if stalled > stamina:
                break
            # A leap in the midst of jumps would spread them.
            quiet = 0 if jumps else quiet + 1
            if quiet % SWEEPS.leap_after == SWEEPS.leap_after - 1:
                self.leap()
            if index % 10 == 9:
                progress.report(f"proximal sweeps: {moving:,} of {len(memory.step):,} states move")
        return False

    def anneal(self, slack: float, sweeps: int) -> bool:
        """Settle at ever less slack, which finds equilibria that rest on indifference."""
        for level in np.geomspace(max(1e-2, slack), slack, 8)[:-1]:
            self.settle(level, sweeps, patience=0.0)
        return self.settle(slack, sweeps, patience=0.0)

    def sharpened(self) -> Floats:
        """The settled policy, made exact to rounding if a few more sweeps do that."""
        settled = self.memory.policy.copy()
        small = len(settled) <= SWEEPS.sharpened_rows
        return self.memory.policy if small and self.settle(SWEEPS.finest, 60) else settled

    def holding_values(self) -> Choice:
        """Each state's choice among the equilibria that keep its present values."""
        memory = self.memory
        start = memory.policy.copy()

        def choose(costs: Floats) -> Floats:
            memory.policy[:] = start
            memory.cost[:] = SWEEPS.tie_break * costs / (np.abs(costs).max() or 1.0)
            self.solve_states()
            held = np.abs(memory.residual).max(axis=1) <= SWEEPS.finest
            return np.where(held[self.game.row_states], memory.policy, start)

        return choose

    def mix(self, states: Integers, values: Floats, scores: Floats, policy: Floats) -> None:
        """Write the equilibrium of least score of each of these states into `policy`."""
        np.multiply(scores, 10 * SWEEPS.before_values, out=self.memory.cost)
        self.memory = self.memory._replace(policy=policy)
        targets = Targets(0.0, 0.0, math.inf, math.inf, appeal=False, force=True)
        self._visit(states, values, targets, alone=True)

    def sweep(self, targets: Targets) -> int:
        """Visit every state, and return how many have not settled."""
        if len(self._blocks) == 1:
            self._visit(self._blocks[0], self.values, targets, alone=True)
            return int(np.count_nonzero(self.memory.status))

        def visit(block: Integers) -> Floats:
            # A block sees its own new values and the others' old ones, on any number of threads.
            own = self.values.copy()
            self._visit(block, own, targets, alone=False)
            return own[block[0] : block[-1] + 1]

        self.values = np.concatenate(in_parallel(visit, self._blocks))
        self._visit(np.flatnonzero(self.memory.status == JUMPS), self.values, targets, alone=True)
        return int(np.count_nonzero(self.memory.status))

    def solve_states(self, slack: float | None = None) -> None:
        """Solve each state exactly, with the values held; given a `slack`, only those past it."""
        force = slack is None
        self.sweep(Targets(slack or 0.0, 0.0, math.inf, math.inf, appeal=False, force=force))

    def leap(self) -> None:
        """Move the values to where sweeps would take them if no policy changed.

        Values that their state holds, or that move in small steps, stay.
        """
        game, memory = self.game, self.memory
        weights = evaluation.weighing(game, memory.policy)
        play = weights @ game.transitions
        residual = weights @ game.unit_rewards + play @ (self.values * game.discounts) - self.values
        chances = play.data
        for player, discount in enumerate(game.discounts):
            free = (memory.strain[:, player] != 0) & (memory.step > 0.3)
            play.data = chances * np.repeat(free, np.diff(play.indptr))
            self.values[:, player] += evaluation.discounted_sum(
                play, discount, residual[:, player] * free, accuracy=1e-3 * game.rate(discount)
            )

    def _visit(self, states: Integers, values: Floats, targets: Targets, alone: bool) -> None:
        if not hasattr(self._thread, "scratch"):
            self._thread.scratch = scratch_for(self.layout)
        if not self.budget.spent:
            sweep(self.layout, states, values, self.memory, targets, self._thread.scratch, alone)


def completed(
    search: Search, occupancy: Floats, otherwise: Floats, values: Floats | None = None
) -> Floats:
    """The policy with this occupancy; where play never goes, each state solves its own program."""
    policy = evaluation.policy_of(search.game, occupancy, otherwise)
    if (
        np.add.reduceat(occupancy, search.game.offsets[:-1]).min() * len(search.game.states)
        > SWEEPS.rare
    ):
        return policy
    sweeper = Sweeper(search, policy, values)
    sweeper.solve_states(1e-8)
    return sweeper.memory.policy


def _blocks(layout: Layout) -> list[Integers]:
    """Ranges of states with equal work. They depend on the game alone, so results do too."""
    work = layout.offsets * layout.counts.shape[1] + layout.starts[layout.offsets]
    count = 2 ** int(np.log2(np.clip(work[-1] / SWEEPS.block_work, 1, SWEEPS.most_blocks)))
    edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1)))
    return [np.arange(first, last) for first, last in pairwise(edges)]
