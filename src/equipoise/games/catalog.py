"""The built-in games by their names on the command line."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from equipoise import games
from equipoise.core.game import Game


class Entry(NamedTuple):
    """What `equipoise games` says of a built-in, without importing it."""

    kind: str
    about: str


BUILT_INS = {
    "fair-gamble": Entry("finite", "two players pick a table for a fair bet"),
    "hunt": Entry("finite", "three villagers guard or hunt"),
    "collect-and-explore": Entry("finite", "three players collect inside or explore outside"),
    "warehouse": Entry("finite", "two robots cross a floor with hazards"),
    "grid-soccer": Entry("finite", "zero-sum soccer on a grid"),
    "network-flow": Entry("continuous", "users send data through relays that run on batteries"),
    "fish-war": Entry("continuous", "players harvest one stock of fish"),
    "duopoly": Entry("continuous", "two firms adjust their output at a cost"),
    "energy-storage": Entry("continuous", "batteries trade energy under a shared price"),
    "reservoir": Entry("continuous", "users draw on one reservoir through wet and dry years"),
    "home-batteries": Entry("continuous", "homes charge batteries under a time-of-day price"),
    "quality-ladder": Entry("continuous", "firms invest to climb a ladder of quality"),
    "learning-by-doing": Entry("continuous", "two firms cut prices to gain know-how"),
    "fleet-charging": Entry("continuous", "homes charge cars on one feeder (--concept open-loop)"),
    "crossing": Entry("continuous", "cars cross and keep apart (--concept open-loop)"),
    "power-control": Entry("continuous", "battery-limited transmitters share a channel"),
}


def built_in(name: str) -> Callable[..., Game] | None:
    """The function that builds the game of this name, if there is one."""
    if name.lower().replace("_", "-") not in BUILT_INS:
        return None
    return getattr(games, name.lower().replace("-", "_"))
