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

    Attributes
    ----------
    name
        Its word on the command line and in files.
    kinds
        The kinds of game that have it.
    informed
        A deviator sees what it is recommended to play.
    independent
        The players randomise independently.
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
    """A stationary joint policy whose recommendations no player gains by disobeying."""

    name = "correlated"
    title = "correlated equilibrium"
    informed = True


@dataclass(frozen=True)
class CoarseCorrelated(Mediated):
    """As `Correlated`, for a deviator that does not see its recommendation."""

    name = "coarse"
    title = "coarse correlated equilibrium"


@dataclass(frozen=True)
class Nash(Chosen):
    """Independent stationary strategies; in a continuous game, closed-loop ones.

    In a finite game, `objective` and `subject_to` choose among the equilibria. `constraints` bind
    the deviators too: play meets them, and no player gains, from the start, by a policy of its own
    that also meets them (Altman and Shwartz, "Constrained Markov Games: Nash Equilibria", 2000).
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
    """Each player adds a private Gumbel shock of this `scale` and mean 0 to each action.

    It then plays each action in proportion to exp(Q / scale), as in McKelvey and Palfrey's quantal
    response equilibrium. The values include the shocks.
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
    """The optimal policy of a continuous potential game's equivalent control problem."""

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
