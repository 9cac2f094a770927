"""A game's trajectory problems, in units of about 1. They serve every `initial`."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.plans import first_step, require_plannable
from equipoise.continuous.open_loop.optimiser import Optimiser
from equipoise.continuous.open_loop.players import NOBODY, SEVERAL, Players, passed_on, players_of
from equipoise.continuous.open_loop.tape import (
    ACTION,
    DEFINED,
    FLOOR,
    LIMIT,
    PRODUCT,
    STATE,
    STEP,
    Tape,
)
from equipoise.continuous.open_loop.transcription import Transcriber
from equipoise.continuous.open_loop.units import units_of
from equipoise.core.arrays import Floats, Integers

T = TypeVar("T")
_MANY_LIMITS = 1000
_KNOTS = 5  # of a random plan


class Problem:
    """`tape` is the game from one step on. Its costs are all in the unit `money`.

    Attributes:
        actions, constraints, costs: Their slots: (T, A), (T, C) and (N,).
        owners: The player of each action's and cost's slot.
    """

    def __init__(self, game: ContinuousGame, first: int) -> None:
        self._game, self.first = game, first
        whole = game.derived("transcriber", lambda: Transcriber(game)).from_step(first)
        self.units, units = units_of(game, whole)
        self.money = float(np.sqrt(self.units.costs.min() * self.units.costs.max()))
        units[whole.costs] = self.money
        self._whole = whole._replace(tape=whole.tape.scaled(units))
        self._compact(self._whole.tape)

    @cached_property
    def relaxed(self) -> Problem | None:
        """The problem without the states' limits, where they are much of a large linear one."""
        whole, other = self._whole, copy(self)
        kinds = np.where(whole.tape.kinds == LIMIT, np.int8(DEFINED), whole.tape.kinds)
        kinds[whole.constraints] = LIMIT
        if (kinds != whole.tape.kinds).sum() < _MANY_LIMITS or not self.tape.linear:
            return None
        for name in "players", "movers", "apart", "stepped":
            vars(other).pop(name, None)
        other._compact(replace(whole.tape, kinds=kinds))
        return other if len(other.tape.slots(STATE)) < len(self.tape.slots(STATE)) / 2 else None

    def _compact(self, program: Tape) -> None:
        game, whole, program = self._game, self._whole, program.pruned()
        # A stock that only passes from sum to sum needs no slot.
        readers, read = program.edges
        uses = np.bincount(read, 1 + (program.kinds[readers] >= PRODUCT), len(program))
        self.tape = program.without((program.kinds == STATE) & (uses == 1) & ~program.bent)
        self._start, self.actions, self.constraints, self.costs = (
            np.searchsorted(self.tape.origin, own)
            for own in (whole.states[0], whole.actions, whole.constraints, whole.costs)
        )
        self.owners = np.zeros(len(self.tape), int)
        self.owners[self.actions], self.owners[self.costs] = game.owners, range(len(self.costs))
        self._kept: dict[object, Any] = {}

    def kept(self, key: object, build: Callable[[Problem], T]) -> T:
        if key not in self._kept:
            self._kept[key] = build(self)
        return cast(T, self._kept[key])

    @cached_property
    def players(self) -> Players:
        return players_of(self.tape, self.owners)

    @cached_property
    def movers(self) -> Integers:
        """The player whose actions move each slot, or `SEVERAL` or `NOBODY`."""
        readers, read = self.tape.edges
        return passed_on(read, readers, np.where(self.tape.kinds == ACTION, self.owners, NOBODY))

    @cached_property
    def stepped(self) -> bool:
        return bool((np.isin(self.tape.kinds, (STEP, FLOOR)) & self.tape.moving).any())

    @property
    def shared(self) -> np.ndarray:
        """(T, C): the constraints that several players move."""
        return np.asarray(self.movers[self.constraints] == SEVERAL)

    @cached_property
    def apart(self) -> Optimiser:
        """Of all players' own problems at once."""
        return Optimiser(self.players.tape)

    def alone(self, player: int) -> tuple[slice, Tape, Optimiser]:
        """One player's slots on the players' tape, those as a tape, and its optimiser."""

        def build(_: Problem) -> tuple[slice, Tape, Optimiser]:
            start, end = np.searchsorted(self.players.owners, [player, player + 1])
            own = self.players.tape.section(start, end)
            return slice(start, end), own, Optimiser(own)

        return self.kept(player, build)

    def inputs(self, initial: Floats, table: Floats) -> Floats:
        """The slots' values, as far as they are inputs, for a plan of all the game's steps."""
        values, box = np.zeros(len(self.tape)), self._game.action_box
        values[self._start] = initial / self.units.states
        values[self.actions] = table[self.first :].clip(box.low, box.high) / self.units.actions
        return values

    def table(self, values: Floats) -> Floats:
        """The plan in the slots' values. Steps that are past get the first one's actions."""
        box = self._game.action_box
        table = np.nan_to_num(values[self.actions] * self.units.actions).clip(box.low, box.high)
        return np.vstack([table[[0] * self.first], table])

    def wiggle(self, rng: np.random.Generator) -> Floats:
        """A smooth random change of a whole plan, of about one unit."""
        steps = len(self.actions)
        at = np.append(np.zeros(self.first), np.linspace(0, _KNOTS - 1, steps))
        hats = (1 - np.abs(at[:, None] - np.arange(_KNOTS))).clip(0)
        return hats @ rng.standard_normal((_KNOTS, self.actions.shape[1])) * self.units.actions


def problem_of(game: ContinuousGame) -> Problem:
    require_plannable(game)
    root, first = game.root, first_step(game)
    # Of the rests of a game only the latest is kept, since all together would fill the memory.
    kept: dict[int, Problem] = root.derived(("plans", first > 0), dict)
    if (problem := kept.get(first)) is None:
        kept.clear()
        kept[first] = problem = Problem(root, first)
    return problem
