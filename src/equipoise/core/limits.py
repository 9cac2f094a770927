"""The largest finite game that is read or built."""

from __future__ import annotations

from equipoise.core.errors import InputError

MAX_PLAYERS = 24
MAX_ROWS = 20_000_000
MAX_TRANSITIONS = 500_000_000


def check_size(rows: int, players: int, transitions: int = 0) -> None:
    """Refuse a game past the stated limits; call this before allocating it."""
    for count, limit, what in (
        (players, MAX_PLAYERS, "players"),
        (rows, MAX_ROWS, "pairs of a state and a joint action"),
        (transitions, MAX_TRANSITIONS, "non-zero transitions"),
    ):
        if count > limit:
            raise InputError(f"the game has {count:,} {what}; the limit is {limit:,}")
