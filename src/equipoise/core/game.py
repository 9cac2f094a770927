"""What both kinds of game share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.core.solution import Solution


S = TypeVar("S", bound="Solution", covariant=True)


class Game(Generic[S]):
    """A `FiniteGame` or a `ContinuousGame`. Games are immutable. S is their solution.

    `name` titles reports. `scene` is JSON-like data that tells pictures how to draw the game;
    no solver reads either.
    """

    kind: ClassVar[str]
    noun: ClassVar[str]
    name: str | None
    scene: Mapping[str, Any] | None
    players: tuple[str, ...]

    def __init_subclass__(cls) -> None:
        cls.noun = f"{cls.kind} game"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a game is immutable; build a new one")

    @property
    def numbers_a_step(self) -> int:
        """How many numbers record one step of play."""
        raise NotImplementedError

    def _set(self, **fields: object) -> None:
        vars(self).update(fields)


def checked_game(game: object) -> Game:
    if not isinstance(game, Game):
        raise InputError(
            f"the game must be a FiniteGame or a ContinuousGame, not {type(game).__name__}"
        )
    return game


def horizon(discount: float, remainder: float) -> int:
    """The steps after which only the share `remainder` of the discounted weight is left."""
    return max(1, math.ceil(math.log(remainder) / math.log(discount))) if discount else 1
