"""Methods for continuous games. A new one takes a file of its own beside this."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.concepts import Concept
from equipoise.core.methods import Candidates, Solver
from equipoise.core.progress import Budget

if TYPE_CHECKING:
    from equipoise.continuous.control.payoffs import Payoffs
    from equipoise.continuous.game.game import ContinuousGame
    from equipoise.continuous.judge import ContinuousJudge


Rules = Iterator[Any]
_MOST_NODES = 250_000


class _FromRules(Solver["ContinuousJudge"]):
    """A method whose rules, from a state to actions, are made feasible and so become policies."""

    kind = "continuous"

    @abstractmethod
    def rules(self, payoffs: Payoffs, tolerance: float, seed: int, budget: Budget) -> Rules: ...

    def propose(self, judge: ContinuousJudge, seed: int) -> Candidates:
        from equipoise.continuous.control.payoffs import payoffs_for
        from equipoise.continuous.game import probes
        from equipoise.continuous.game.policies import Policy

        game, payoffs = judge.game, payoffs_for(judge.game, judge.concept)
        probes.require_feasible(game, probes.spread_over(game.region, 512), "the region's state")
        rules = self.rules(payoffs, judge.tolerance, seed, judge.searching)
        while True:
            with judge.searching:
                rule = next(rules, None)
            if rule is None:
                return
            yield type(self).__name__, Policy(rule, game.feasible, game.states.size, game.states)


@dataclass(frozen=True, kw_only=True)
class Riccati(_FromRules):
    """Exact affine policies for linear-quadratic games whose constraints never bind."""

    def rules(self, payoffs: Payoffs, tolerance: float, seed: int, budget: Budget) -> Rules:
        from equipoise.continuous.solvers.riccati import riccati_rules

        return riccati_rules(payoffs)


@dataclass(frozen=True, kw_only=True)
class Grid(_FromRules):
    """Dynamic programming with spline values, for up to three states.

    `nodes` is the number along each axis. By default the grid is refined until it is certified.
    """

    nodes: int | None = None

    def __post_init__(self) -> None:
        if self.nodes is not None:
            whole_number("nodes", self.nodes, least=6)

    def objection(self, game: ContinuousGame, concept: Concept) -> str | None:
        from equipoise.continuous.control.grids import MOST_ACTIONS, MOST_STATES, suits_grid

        if not suits_grid(game):
            return (
                f"Grid() takes at most {MOST_STATES} states and {MOST_ACTIONS} actions, but the "
                f"game has {game.states.size} and {game.action_box.size}; use Gradient()"
            )
        if (self.nodes or 0) > (most := min(round(_MOST_NODES ** (1 / game.states.size)), 2000)):
            return f"nodes must be at most {most} for this game, not {self.nodes}"
        return None

    def rules(self, payoffs: Payoffs, tolerance: float, seed: int, budget: Budget) -> Rules:
        from equipoise.continuous.solvers.grid import grid_rules
        from equipoise.continuous.solvers.lattice import lattice_rules

        given, game = (payoffs, self, tolerance, budget), payoffs.game
        splines, lattices = grid_rules(*given), lattice_rules(*given)
        # Splines often serve at a kink too, and a lattice finds far basins; on one axis, cheaply.
        if payoffs.rough and (game.structure.stepped or game.states.size == 1):
            return _alternating(lattices, splines)
        if payoffs.rough or game.states.size == 1:
            return _alternating(splines, lattices)
        return chain(splines, lattices)


@dataclass(frozen=True, kw_only=True)
class Gradient(_FromRules):
    """A network of two hidden layers of `width` units, trained through the simulator's gradients.

    Training takes `steps` steps. Until the policy is certified it goes on, in at most `rounds`
    rounds, each longer and at a lower rate than the last.
    """

    steps: int = 600
    rounds: int = 3
    width: int = 48
    rate: float = 0.01

    def __post_init__(self) -> None:
        for name in ("steps", "rounds", "width"):
            whole_number(name, getattr(self, name))
        positive_number("rate", self.rate)

    def rules(self, payoffs: Payoffs, tolerance: float, seed: int, budget: Budget) -> Rules:
        from equipoise.continuous.solvers.gradient import gradient_rules

        return gradient_rules(payoffs, self, seed, budget)

    def penalty(self) -> Callable[[Any], Any] | None:
        """What training pays for the margins of the constraints, if it may break them."""
        return None


@dataclass(frozen=True, kw_only=True)
class Penalty(Gradient):
    """As `Gradient`, but training pays the paper's penalty (23) in place of staying feasible.

    Each step costs `weight` times the sum of the constraints' breaches to the `power`. The
    trained policy still passes through the feasible map, so it never breaks a constraint.
    """

    weight: float = 10.0
    power: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        positive_number("weight", self.weight)
        whole_number("power", self.power)

    def penalty(self) -> Callable[[Any], Any]:
        import jax.numpy as jnp

        return lambda margins: self.weight * (jnp.maximum(margins, 0) ** self.power).sum()


def built_in_methods() -> tuple[Solver[Any], ...]:
    return Riccati(), Grid(), Gradient()


def _alternating(first: Rules, second: Rules) -> Rules:
    for rule in first:
        yield rule
        yield from islice(second, 1)
    yield from second
