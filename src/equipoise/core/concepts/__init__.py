"""What is asked for: the equilibrium concepts. A new one takes a file of its own beside this."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from equipoise.core.arguments import positive_number
from equipoise.core.errors import InputError
from equipoise.core.kinds import back_end, classes_in
from equipoise.core.objectives import Limit, Objective

if TYPE_CHECKING:
    from equipoise.core.certificate import Certificate
    from equipoise.core.game import Game
    from equipoise.core.methods import Method
    from equipoise.core.progress import Budget


class Concept:
    """A kind of equilibrium, which owns its deviations.

    Attributes:
        name: Its word on the command line and in files.
        kinds: The kinds of game that have it.
        informed: A deviator sees what it is recommended to play.
        independent: The players randomise independently.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]
    informed: ClassVar[bool] = False
    independent: ClassVar[bool] = False

    def check(self, kind: str) -> None:
        if kind not in self.kinds:
            fitting = (f"{own.__name__}()" for own in known().values() if kind in own.kinds)
            raise InputError(
                f"a {self.title} belongs to {' and '.join(self.kinds)} games; "
                f"a {kind} game takes {' or '.join(fitting)}"
            )

    def certify(self, game: Game, policy: Any, tolerance: float, budget: Budget) -> Certificate:
        """The verdict on a policy, which is in the form that the game's kind works with."""
        return back_end(game).certify_policy(game, policy, self, tolerance, budget)

    def default_methods(self, game: Game) -> list[Method]:
        return [own for own in back_end(game).built_in_methods() if not own.objection(game, self)]


@dataclass(frozen=True)
class Chosen(Concept):
    """An equilibrium that an objective and limits may choose among others."""

    objective: Objective | None = None
    subject_to: Sequence[Limit] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.objective, Objective | None):
            raise InputError(
                f"the objective must be one such as Safety(states) or Welfare(), "
                f"not {self.objective!r}"
            )
        self._check_limits("subject_to")

    def _check_limits(self, name: str) -> None:
        given = getattr(self, name)
        limits = tuple(given) if isinstance(given, Sequence) else (given,)
        for limit in limits:
            if not isinstance(limit, Limit):
                raise InputError(
                    f"{name} takes limits such as Safety(states) <= 0.05, not {limit!r}"
                )
        object.__setattr__(self, name, limits)


@dataclass(frozen=True)
class Mediated(Chosen):
    """An equilibrium in which a mediator recommends actions."""

    kinds = ("finite",)


@dataclass(frozen=True)
class Correlated(Mediated):
    """A correlated equilibrium of a finite game: no player gains by disobeying a mediator.

    In each state the mediator draws a joint action from the policy, and tells each player its own
    part alone. No player gains, from any state, by any rule for turning what it is told into
    another action.

    Args:
        objective: What to optimise among the equilibria, such as `Safety(states)`. Without one the
            search leans towards high welfare.
        subject_to: Limits that the chosen equilibrium must meet, such as
            `[Safety(states) <= 0.05]`. They do not bind a deviator.

    Examples:
        >>> chicken = eq.FiniteGame.normal_form([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])
        >>> print(eq.solve(chicken, eq.Correlated(eq.Welfare())).policy[0].round(3))
        [[0.5  0.25]
         [0.25 0.  ]]
    """

    name = "correlated"
    title = "correlated equilibrium"
    informed = True


@dataclass(frozen=True)
class CoarseCorrelated(Mediated):
    """A coarse correlated equilibrium of a finite game: no player gains by leaving the mediator.

    A deviator sees no recommendation, then or later. So every correlated equilibrium is a coarse
    one, and an objective can come out better.

    Args:
        objective: What to optimise among the equilibria, as for `Correlated`.
        subject_to: Limits that the chosen equilibrium must meet, as for `Correlated`.

    Examples:
        >>> chicken = eq.FiniteGame.normal_form([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])
        >>> round(eq.solve(chicken, eq.CoarseCorrelated(eq.Welfare())).objective, 3)
        10.5
    """

    name = "coarse"
    title = "coarse correlated equilibrium"


@dataclass(frozen=True)
class Nash(Chosen):
    """A Markov perfect equilibrium: no player gains by changing its own strategy alone.

    Players act independently, on the state and on the step of any horizon or period. In a
    continuous game this is the closed-loop, or feedback, equilibrium, and it takes no arguments.

    Args:
        objective: What to optimise among a finite game's equilibria. Without one, high welfare is
            preferred, and a symmetric equilibrium in a symmetric game.
        subject_to: Limits that the chosen equilibrium must meet. They do not bind a deviator.
        constraints: Limits that bind the deviators too: play meets them, and no player gains, from
            the start, by a policy of its own that also meets them (Altman and Shwartz, "Constrained
            Markov Games: Nash Equilibria", 2000).

    Examples:
        >>> pennies = eq.FiniteGame.normal_form([[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]])
        >>> print(eq.solve(pennies, eq.Nash()).strategies[0][0].round(3))  # state 0, player 0
        [0.5 0.5]
    """

    name = "nash"
    title = "Nash equilibrium"
    kinds = "finite", "continuous"
    independent = True
    constraints: Sequence[Limit] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_limits("constraints")

    def check(self, kind: str) -> None:
        super().check(kind)
        if kind != "finite" and (self.objective or self.subject_to or self.constraints):
            raise InputError(
                f"an objective, subject_to and constraints go with the Nash() of a finite game; "
                f"a {kind} game has its constraints(x, u), and start= picks among its equilibria"
            )


@dataclass(frozen=True)
class Logit(Concept):
    """A logit equilibrium of a finite game, in which payoffs have private shocks.

    Each player adds a Gumbel shock of mean 0 to each action, and so plays it in proportion to exp(Q
    / scale), where Q is the action's value. This is McKelvey and Palfrey's quantal response
    equilibrium. A solution's `values` include the shocks.

    Args:
        scale: The size of the shocks, in the units of the rewards. Near 0, play is near `Nash`.

    Examples:
        >>> choice = eq.FiniteGame.normal_form([[0, np.log(3)]])  # one player, two actions
        >>> print(eq.solve(choice, eq.Logit(scale=1)).strategies[0][0].round(3))
        [0.25 0.75]
    """

    name = "logit"
    title = "logit equilibrium"
    kinds = ("finite",)
    independent = True
    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", positive_number("Logit's scale", self.scale))


@dataclass(frozen=True)
class PotentialOptimum(Concept):
    """The policy that maximises the discounted sum of a continuous game's `potential`.

    It is an equilibrium among open-loop plans, but in general not where players react to the state:
    read the solution's `closed_loop`, or ask for `Nash()`. A game with no potential is refused.

    Examples:
        >>> optimum = eq.solve(eq.games.duopoly(), eq.PotentialOptimum())
        >>> optimum.certified, optimum.closed_loop.holds
        (True, False)
    """

    name = "potential"
    title = "potential optimum"
    kinds = ("continuous",)


def constraints_of(concept: Concept | None) -> Sequence[Limit]:
    """The limits that bind a deviator too."""
    return concept.constraints if isinstance(concept, Nash) else ()


def checked_concept(concept: object) -> Concept:
    if not isinstance(concept, Concept):
        raise InputError(f"the concept must be one such as Correlated() or Nash(), not {concept!r}")
    return concept


def known() -> dict[str, type[Concept]]:
    """Every concept by its name."""
    classes = classes_in(sys.modules[__name__], Concept)
    return {own.name: own for own in classes if "name" in vars(own)}
