"""What is asked for: the equilibrium concepts, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from equipoise.errors import InputError
from equipoise.objectives import Limit, Objective


class Concept:
    """A kind of equilibrium. `name` is its word on the command line and in files."""

    name: ClassVar[str]
    title: ClassVar[str]


@dataclass(frozen=True)
class Mediated(Concept):
    """An equilibrium in which a mediator recommends actions, chosen by an objective and limits."""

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


@dataclass(frozen=True)
class PotentialOptimum(Concept):
    """The optimal policy of a continuous potential game's equivalent control problem."""

    name = "potential"
    title = "potential optimum"


def checked_concept(concept: object) -> Concept:
    if not isinstance(concept, Concept):
        raise InputError(f"the concept must be one such as Correlated() or Nash(), not {concept!r}")
    return concept
