"""What both kinds of game share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from equipoise.errors import InputError


class Game:
    """A `FiniteGame` or a `ContinuousGame`. Games are immutable.

    `name` titles reports. `scene` is JSON-like data that tells pictures how to draw the game;
    no solver reads either.
    """

    name: str | None
    scene: Mapping[str, Any] | None
    players: tuple[str, ...]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a game is immutable; build a new one")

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
