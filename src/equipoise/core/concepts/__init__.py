"""What is asked for: the equilibrium concepts. A new one takes a file of its own beside this."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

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
class Mediated(Concept):
    """An equilibrium in which a mediator recommends actions, chosen by an objective and limits."""

    kinds = ("finite",)
    objective: Objective | None = None
    subject_to: Sequence[Limit] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.objective, Objective | None):
            raise InputError(
                f"the objective must be one such as Safety(states) or Welfare(), "
                f"not {self.objective!r}"
            )
        given = self.subject_to
        limits = tuple(given) if isinstance(given, Sequence) else (given,)
        for limit in limits:
            if not isinstance(limit, Limit):
                raise InputError(
                    f"subject_to takes limits such as Safety(states) <= 0.05, not {limit!r}"
                )
        object.__setattr__(self, "subject_to", limits)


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
class Nash(Concept):
    """Independent stationary strategies; in a continuous game, closed-loop ones."""

    name = "nash"
    title = "Nash equilibrium"
    kinds = "finite", "continuous"
    independent = True


@dataclass(frozen=True)
class PotentialOptimum(Concept):
    """The optimal policy of a continuous potential game's equivalent control problem."""

    name = "potential"
    title = "potential optimum"
    kinds = ("continuous",)


def checked_concept(concept: object) -> Concept:
    if not isinstance(concept, Concept):
        raise InputError(f"the concept must be one such as Correlated() or Nash(), not {concept!r}")
    return concept


def known() -> dict[str, type[Concept]]:
    """Every concept by its name."""
    classes = classes_in(sys.modules[__name__], Concept)
    return {own.name: own for own in classes if "name" in vars(own)}
