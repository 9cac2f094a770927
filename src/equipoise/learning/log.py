"""Recorded play of a finite game."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.tables import is_frame

_FOLLOWED = 0.75  # of the moves, in a log that is in order of play; in a shuffled one, up to half


@dataclass(frozen=True, kw_only=True, eq=False)
class Log:
    """A row per step, as indices into the labels.

    Attributes:
        action_labels: By player. A blank one, which comes last, is played where that player has no
            choice.
        states, successors: (steps,). A successor equal to the number of states is the end of play.
        actions, rewards: (steps, N).
        first: (steps,). Whether an episode begins with this row; None if the log does not say.
        column: Reads any other column's numbers, (steps,), by its name.
    """

    players: list[str]
    state_labels: list[str]
    action_labels: list[list[str]]
    states: Integers
    actions: Integers
    rewards: Floats
    successors: Integers
    first: np.ndarray | None
    column: Callable[[str], Floats]

    @property
    def starts(self) -> Integers:
        """The states that are marked, or else those that do not follow from the row before."""
        return self.states[~self._follows if self.first is None else self.first]

    @property
    def shows_starts(self) -> bool:
        """Whether `starts` can be believed, which shuffled or sorted rows do not allow."""
        if self.first is not None or np.ptp(self.starts) == 0:
            return True
        moves = (self.successors != self.states) & (self.successors < len(self.state_labels))
        return bool(self._follows[1:][moves[:-1]].sum() >= _FOLLOWED * moves[:-1].sum())

    @property
    def _follows(self) -> np.ndarray:
        return np.asarray(self.states == np.append(-1, self.successors[:-1]))


def is_log(source: object) -> bool:
    return isinstance(source, Log | str | os.PathLike) or is_frame(source)
