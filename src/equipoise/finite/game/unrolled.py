"""A game with a horizon as an ordinary one, whose states are pairs of a step and a state.

The judge and every solver take this form, so objectives, limits and bounds need nothing of their
own for a horizon. Its rewards and transitions are written out only when one of them reads those.
Backward induction and its certifier never do: they work on the game that was `given`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from equipoise.core.arrays import Floats, frozen
from equipoise.core.errors import InputError
from equipoise.core.limits import check_size
from equipoise.finite.game import labels
from equipoise.finite.game.checks import frozen_matrix
from equipoise.finite.game.game import FiniteGame


def unrolled(game: FiniteGame) -> FiniteGame:
    """The game itself where it has no horizon."""
    return Unrolled(game, game.horizon) if game.horizon else game


def last_rewards(game: FiniteGame) -> Floats:
    """(rows, N): the rewards of the last step, with the terminal ones expected after it."""
    if game.terminal is None:
        return game.reward_table
    return np.asarray(game.reward_table + game.transitions @ (game.terminal * game.discounts))


def steps_left(discount: float, horizon: int) -> Floats:
    """(T,): the discounted number of steps from each step on."""
    return np.cumsum(discount ** np.arange(horizon, dtype=float))[::-1]


class Unrolled(FiniteGame):
    """State s at step t has the index t * S + s, and the last step pays the terminal rewards."""

    _given: FiniteGame
    _steps: int

    def __init__(self, given: FiniteGame, steps: int) -> None:
        counts = np.tile(given.action_counts, (steps, 1))
        self._set(
            _given=given,
            _steps=steps,
            name=given.name,
            scene=None,
            players=given.players,
            discounts=given.discounts,
            longest=given.longest,
            noise_table=None,
            can_end=True,
            action_counts=frozen(counts),
            offsets=frozen(np.append(0, counts.prod(axis=1).cumsum())),
            states=_Labels(given.states, steps),
            actions=given.actions * steps,
            initial=frozen(np.pad(given.initial, (0, len(counts) - len(given.states)))),
        )

    @property
    def given(self) -> FiniteGame:
        return self._given

    @property
    def is_one_shot(self) -> bool:
        return self._steps == 1 or not self.discounts.any()

    @cached_property
    def reward_table(self) -> Floats:  # type: ignore[override]
        given, steps = self.given, self._steps
        try:
            check_size(int(self.offsets[-1]), 1, (steps - 1) * given.transitions.nnz)
        except InputError as error:
            raise InputError(
                f"objectives, limits, constraints and methods other than BackwardInduction() work "
                f"on all {steps:,} steps at once, and so {error}"
            ) from error
        return frozen(np.concatenate([*[given.reward_table] * (steps - 1), last_rewards(given)]))

    @cached_property
    def transitions(self) -> sparse.csr_array:
        shape = len(self.reward_table), len(self.states)
        moves, later = self.given.transitions, np.arange(1, self._steps, dtype=np.int32)[:, None]
        ends = (moves.indptr[1:] + (later - 1) * moves.nnz).ravel()
        starts = np.concatenate([[0], ends, np.full(moves.shape[0], len(later) * moves.nnz)])
        successors = (moves.indices + later * moves.shape[1]).ravel()
        parts = np.tile(moves.data, len(later)), successors, starts.astype(np.int32)
        return frozen_matrix(sparse.csr_array(parts, shape=shape))

    @cached_property
    def state_rates(self) -> Floats:
        left = np.stack([steps_left(own, self._steps) for own in self.discounts], axis=1)
        return frozen(np.repeat(1 / left, len(self.given.states), axis=0))

    def states_named(self, states: Iterable[Hashable]) -> list[int]:
        return _at_each_step(self.given.states_named(states), self._steps, len(self.given.states))


class Clocked(FiniteGame):
    """A game in that form whose steps may differ, as a learned one's do.

    `states` labels those of one step, and objectives name these.
    """

    _steps: int
    _positions: dict[str, int]

    def __init__(self, steps: int, *arrays: Any, states: Sequence[Any], **names: Any) -> None:
        names["states"] = _Labels(states, steps)
        super().__init__(*arrays, **names)
        positions = {str(label): place for place, label in enumerate(states)}
        self._set(_steps=steps, _positions=positions, longest=float(steps))

    def share_of_a_visit(self, discount: float) -> float:
        return 1 - discount if discount < 1 else 1 / self._steps

    def states_named(self, states: Iterable[Hashable]) -> list[int]:
        named = sorted({labels.find("state", state, self._positions) for state in states})
        return _at_each_step(named, self._steps, len(self._positions))


def _at_each_step(states: list[int], steps: int, count: int) -> list[int]:
    return [step * count + state for step in range(steps) for state in states]


class _Labels(Sequence[str]):
    """Labels that are written only when they are read."""

    def __init__(self, states: Sequence[str], steps: int) -> None:
        self._states, self._places = states, range(steps * len(states))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        step, state = divmod(self._places[index], len(self._states))
        return f"{self._states[state]} at step {step}"
