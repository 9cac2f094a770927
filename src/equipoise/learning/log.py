"""Recorded play of a finite game."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

from equipoise.core.arrays import Floats, Integers
from equipoise.tables import is_frame


@dataclass(frozen=True, kw_only=True, eq=False)
class Log:
    """A row per step, as indices into the labels.

    Attributes:
        action_labels: By player. A blank one, which comes last, is played where that player has no
            choice.
        states, successors: (steps,). A successor equal to the number of states is the end of play.
        actions, rewards: (steps, N).
        column: Reads any other column's numbers, (steps,), by its name.
    """

    players: list[str]
    state_labels: list[str]
    action_labels: list[list[str]]
    states: Integers
    actions: Integers
    rewards: Floats
    successors: Integers
    column: Callable[[str], Floats]


def is_log(source: object) -> bool:
    return isinstance(source, Log | str | os.PathLike) or is_frame(source)
