"""Logit equilibria: evaluate the strategies with their shocks, and move towards the response.

The iteration is damped until it is near a fixed point or stalls, and then accelerated (Anderson,
"Iterative Procedures for Nonlinear Integral Equations", 1965). A step takes time linear in the size
of the game. Where small shocks make the response too steep for it, implicit sweeps take turns with
the barrier homotopy.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Logit
from equipoise.core.methods import Candidates
from equipoise.finite import evaluation
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.layout import joint_policy
from equipoise.finite.solvers.nash.homotopy import Barrier, follow_path
from equipoise.finite.solvers.nash.logit_sweeps import logit_sweeps
from equipoise.finite.solvers.nash.stage import advantages, ordinary_layout, paying, strategies_of
from equipoise.finite.solvers.nash.symmetry import symmetry_of


class LogitSettings(NamedTuple):
    pace: float = 0.7
    near: float = 0.02  # the change in a chance below which steps are accelerated
    settled: float = 1e-10
    memory: int = 12
    patience: int = 40  # steps that may fail to halve the change
    sweeps: int = 800  # in a run
    few: int = 500  # values; with more, a path is tried only after every eighth run
    end: float = 1e-12  # the barrier at which a path ends


LOGIT = LogitSettings()


def logit_equilibria(judge: FiniteJudge, seed: int) -> Candidates:
    """Candidates until the budget is spent."""
    solver = _Solver(judge, seed)
    layout, rng = solver.layout, solver.rng
    start = layout.normalised(np.ones(layout.slots[-1]))
    if judge.start is not None:
        start = strategies_of(judge.game, layout, judge.start)
        if solver.symmetry and not np.allclose(start, start[solver.symmetry.slots], 0, 1e-6):
            solver.symmetry = None
        yield "logit Newton", joint_policy(layout, solver.newton(start))
    elif judge.varied:
        solver.symmetry = None
        start = layout.normalised(rng.random(len(start)) ** rng.choice([1, 8]))
        # Newton's method also reaches the equilibria that the iteration is driven from.
        if len(start) < 1000 and rng.random() < 0.5:
            yield "logit Newton", joint_policy(layout, solver.newton(start))
    yield "logit iteration", joint_policy(layout, iterated := solver.iterate(start))
    for attempt, swept in enumerate(solver.sweeps((start + iterated) / 2 * (iterated > 0))):
        yield "logit sweeps", joint_policy(layout, swept)
        if layout.counts.size <= LOGIT.few or attempt % 8 == 7:
            yield "barrier homotopy", joint_policy(layout, solver.path(100 * (1 + attempt)))


class _Solver:
    def __init__(self, judge: FiniteJudge, seed: int) -> None:
        assert isinstance(judge.concept, Logit)
        self.game = game = judge.game
        self.budget, self.rng = judge.budget, np.random.default_rng([seed, judge.searches])
        layout, units = ordinary_layout(game)  # beside a big penalty, all else would look alike
        self.symmetry = symmetry_of(game, layout)
        # In units of the shocks, which are the same for all players.
        centre = np.quantile(game.reward_table, 0.5, 0, method="lower") * (game.reward_shifts != 0)
        self.layout = paying(layout, (game.reward_table - centre) / judge.concept.scale)
        if self.symmetry and not np.allclose(
            self.symmetry.tied(self._each(units)).T, units, 1e-9, 0
        ):
            self.symmetry = None  # the shocks weigh more with one player
        self._scale, self._values = judge.concept.scale, layout.zero_values()

    def respond(self, strategies: Floats, accuracy: float = 1e-14) -> Floats:
        game, layout = self.game, self.layout
        weights = evaluation.weighing(game, joint_policy(layout, strategies))
        stage = weights @ layout.rewards + layout.reduced(np.add, entr(strategies))
        chain = weights @ game.transitions
        for discount in set(game.discounts.tolist()):
            alike = game.discounts == discount
            self._values[alike] = evaluation.discounted_sum(
                chain, discount, stage[:, alike], self._values[alike].T, accuracy
            ).T
        earned = advantages(layout, strategies, self._values)
        odds = np.exp(earned - layout.by_slot(layout.reduced(np.maximum, earned)))
        return layout.normalised(self._tied(odds))

    def iterate(self, strategies: Floats) -> Floats:
        """The response that lay nearest to what it answered."""
        pace = LOGIT.pace
        layout, shortfall = self.layout, float(self.game.rates.min())
        best, least, mark, patience, size = strategies, np.inf, np.inf, LOGIT.patience, 1.0
        points, changes, fast = list[Floats](), list[Floats](), False
        while patience and least > LOGIT.settled:
            response = self.respond(strategies, max(1e-14, 1e-4 * shortfall * min(size, least)))
            if (strategies[response == 0] > 0).any() and patience == LOGIT.patience:
                # Damping would keep a trace of a ruinous action, and with it of the penalty.
                strategies = layout.normalised(np.where(response > 0, strategies + 1e-200, 0))
            if (size := np.abs(change := response - strategies).max()) < least:
                best, least = response, size
            mark, patience = (size, LOGIT.patience) if size < mark / 2 else (mark, patience - 1)
            if self.budget.spent or not np.isfinite(size):
                break
            fast = fast or size < LOGIT.near or patience < LOGIT.patience / 2
            kept = slice(-LOGIT.memory if fast else -1, None)
            points, changes = [*points, strategies][kept], [*changes, change][kept]
            strategies = strategies + pace * change
            if len(points) > 1:
                moves, turns = np.diff(points, axis=0), np.diff(changes, axis=0)
                mix = np.linalg.lstsq(turns @ turns.T, turns @ change, rcond=1e-14)[0]
                faster = strategies - mix @ (moves + pace * turns)
                strategies = layout.normalised(np.maximum(faster, 0.01 * strategies))
        return best

    def sweeps(self, strategies: Floats) -> Iterator[Floats]:
        """The best of each run, without end."""
        self.respond(strategies := self.layout.normalised(strategies))
        run = logit_sweeps(self.layout, strategies, self._values.copy(), self.symmetry)
        while True:
            least = np.inf
            with np.errstate(all="ignore"):
                for latest, size in itertools.islice(run, LOGIT.sweeps):
                    if size < least:
                        strategies, least = latest, size
                    if least < LOGIT.near**3 or self.budget.spent:
                        break
            near = least < LOGIT.near and not self.budget.spent
            yield self.iterate(strategies) if near else strategies

    def newton(self, strategies: Floats) -> Floats:
        strategies = self.layout.normalised(self._tied(strategies).clip(1e-300))
        self.respond(strategies)
        barrier = Barrier(self.game, self.layout, strategies, self.symmetry, scale=1.0)
        place = barrier.polished(np.append(np.log(strategies), -np.inf), self._values)[0]
        return self._answered(barrier.strategies(place))

    def path(self, steps: int) -> Floats:
        """Where a path from a random prior leads, within so many steps for each 50 slots."""
        layout, units = ordinary_layout(self.game)
        layout = paying(layout, layout.rewards * units / units.max())
        prior = layout.normalised(self._tied(0.5 + self.rng.random(layout.slots[-1])))
        barrier = Barrier(self.game, layout, prior, self.symmetry, self._scale / units.max())
        place, values = barrier.origin()
        for ahead in itertools.islice(follow_path(barrier), steps * (2 + len(prior) // 50)):
            place, values = ahead
            if place[-1] < np.log(LOGIT.end) or self.budget.spent:
                break
        if not self.budget.spent:
            place = barrier.polished(place, values)[0]
        return self._answered(barrier.strategies(place))

    def _answered(self, strategies: Floats) -> Floats:
        """With the tiny chances, which neither barrier nor step gets right, from the response."""
        return self.layout.normalised(
            np.where(strategies < 1e-8, np.minimum(self.respond(strategies), 1e-7), strategies)
        )

    def _tied(self, by_slot: Floats) -> Floats:
        return by_slot if self.symmetry is None else by_slot[self.symmetry.slots]

    def _each(self, by_player: Floats) -> Floats:
        return np.repeat(by_player[:, None], len(self.game.states), axis=1)
