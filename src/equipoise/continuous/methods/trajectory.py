"""Plans, by an interior-point method on the whole trajectory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from equipoise.core.arguments import whole_number
from equipoise.core.arrays import Floats, frozen
from equipoise.core.concepts import Concept
from equipoise.core.concepts.open_loop import OpenLoopNash
from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.continuous.judge import PlanJudge
    from equipoise.continuous.open_loop.optimiser import Outcome
    from equipoise.continuous.open_loop.problem import Problem


@dataclass(frozen=True, kw_only=True)
class Trajectory(Solver["PlanJudge"]):
    """For `OpenLoopNash()`: a potential's best plan, or a root of the players' joint conditions.

    Args:
        starts: How many first guesses are improved, unless dynamics and constraints are linear.
        replies: How often a deviation that the certifier finds becomes the next start.
    """

    kind = "continuous"
    starts: int = 6
    replies: int = 20

    def __post_init__(self) -> None:
        whole_number("Trajectory's starts", self.starts)
        whole_number("Trajectory's replies", self.replies, least=0)

    def objection(self, game: Any, concept: Concept) -> str | None:
        if isinstance(concept, OpenLoopNash):
            return None
        return "Trajectory() finds plans, so ask for OpenLoopNash()"

    def propose(self, judge: PlanJudge, seed: int) -> Candidates:
        from equipoise.continuous.open_loop.problem import problem_of

        whole = problem_of(judge.game)
        if whole.relaxed is not None:  # a stock's limits seldom bind, and cost most of the time
            yield next(self._plans(judge, whole, whole.relaxed, seed))
        yield from self._plans(judge, whole, whole, seed)

    def _plans(self, judge: PlanJudge, whole: Problem, problem: Problem, seed: int) -> Candidates:
        from equipoise.continuous.game.policies import Plan
        from equipoise.continuous.open_loop.tape import LIMIT

        name, slots = type(self).__name__, np.searchsorted(whole.tape.origin, problem.tape.origin)
        outcomes = self._outcomes(judge, problem, np.random.default_rng(seed))
        while True:
            with judge.searching, np.errstate(all="ignore"):
                if (latest := next(outcomes, None)) is None:
                    return
            found, weight = latest
            duals, given = np.zeros(len(whole.tape)), np.flatnonzero(found.duals)
            duals[slots[given]] = found.duals[given]
            duals[whole.tape.kinds == LIMIT] /= weight
            table = frozen(problem.table(found.values))
            yield name, Plan(table, judge.game.inner.states.size, duals)
            # Where Newton's method fails, or cannot land on a step, best replies may still settle.
            for _ in range(self.replies if problem.stepped else not found.settled):
                if (verdict := judge.latest) is not None and 0 < verdict.gain < np.inf:
                    yield name, verdict.deviation

    def _outcomes(
        self, judge: PlanJudge, problem: Problem, rng: np.random.Generator
    ) -> Iterator[tuple[Outcome, float]]:
        from equipoise.continuous.game.plans import as_plan
        from equipoise.continuous.open_loop.optimiser import SETTINGS
        from equipoise.continuous.solvers.multistart import local_optima
        from equipoise.continuous.solvers.trajectories import Planner

        game, planner, left = judge.game, problem.kept("planner", Planner), self.replies

        def improved(table: Floats, barrier: float) -> tuple[Outcome, float]:
            inputs = problem.inputs(game.initial, table)
            if planner.linear and not planner.exact:
                return planner.jointly(inputs, barrier)
            return planner.completed(planner.minimised(inputs, barrier, barrier / 5))

        def replies() -> Iterator[tuple[Outcome, float]]:
            nonlocal left
            for _ in range(min(left, 2 + 2 * len(game.players))):
                if (verdict := judge.latest) is None or not verdict.feasible:
                    return
                left -= 1
                inputs = problem.inputs(game.initial, verdict.deviation.table)
                if planner.exact:
                    yield improved(verdict.deviation.table, SETTINGS.warm)
                else:
                    yield planner.jointly(inputs, SETTINGS.warm)

        rest = game.action_box.least + 0 * problem.wiggle(rng)
        if judge.start is not None:
            yield improved(as_plan(game, judge.start).table, 10 * SETTINGS.warm)
            yield from replies()
        if planner.linear and not problem.stepped:
            middle = np.where(game.action_box.low < rest, rest, rest + problem.units.actions)
            yield (first := improved(middle, SETTINGS.cold))
            if first[0].converged and first[0].breach > SETTINGS.breach:
                return  # the least breach of linear constraints is the same from every start
            yield from replies()
        for rough in local_optima(game, problem, planner, self.starts, rng)[: self.starts]:
            yield planner.completed(rough)
            yield from replies()
