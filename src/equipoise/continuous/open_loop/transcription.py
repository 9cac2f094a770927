"""A game's functions at every step, written on one tape."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.open_loop.reading import read
from equipoise.continuous.open_loop.tape import ACTION, COST, GIVEN, LIMIT, STATE, Tape
from equipoise.continuous.open_loop.writer import Sums, Writer, check_size, places
from equipoise.core.arrays import Integers


class Transcript(NamedTuple):
    """The slots of the `states` (T + 1, S), `actions` (T, A), `constraints` (T, C) and `costs`."""

    tape: Tape
    states: Integers
    actions: Integers
    constraints: Integers
    costs: Integers


class Transcriber:
    """Each function is read once, for all steps together."""

    def __init__(self, game: ContinuousGame) -> None:
        assert game.horizon is not None
        self._game, self._writer = game, (writer := Writer())
        stated, noise, steps = game.stated, game.distribution.mean, np.arange(game.horizon + 1)
        check_size(game.horizon * game.numbers_a_step)
        states = writer.slots(STATE, steps[:, None], np.zeros((len(steps), game.states.size)))
        u = writer.slots(ACTION, steps[:-1, None], np.zeros((game.horizon, game.action_box.size)))
        self._states, self._actions, self._after_all = _slots(states), _slots(u), states
        point = writer.take(states, self._states[:-1]), u, steps[:-1] * 1.0
        self._next = read(
            writer, "dynamics", lambda x, u, t: stated.next_state(x, u, noise, t), *point
        )
        writer.identify(self._next, writer.take(states, self._states[1:]))
        self._constraints = read(writer, "constraints", stated.constraints, *point)
        rewards = read(writer, "rewards", lambda x, u, t: stated.rewards(x, u, noise, t), *point)
        terminal: object = np.zeros(len(game.players))
        if stated.terminal is not None:
            terminal = read(
                writer, "terminal", stated.terminal, writer.take(states, self._states[-1:])
            )
        self._rewards = writer.joined([rewards, terminal])

    def from_step(self, first: int) -> Transcript:
        """The rest of the game, in the order of time, with the state at this step `GIVEN`."""
        game, writer = self._game, copy(self._writer)
        steps, players = np.arange(first, len(self._states)), len(game.players)
        later = writer.take(self._next, places(self._next.shape)[first:])
        writer.define(0, writer.joined([np.zeros(self._states[: first + 1].size), later]))
        stated = writer.take(self._constraints, places(self._constraints.shape)[first:])
        constraints = _slots(writer.slots(LIMIT, None, stated))
        states, actions = self._states[first:], self._actions[first:]
        discounts = np.append(np.zeros(first), -(game.discount ** (steps - first + 0.0)))
        weights = sparse.kron(discounts[None], sparse.eye_array(players), "csr")
        weights.eliminate_zeros()
        losses = writer.mapped(sparse.csr_array(weights), self._rewards, (players,))
        costs = _slots(writer.slots(COST, steps[-1] + 1, losses))

        program = self._limited(writer.tape())
        for sign, ends in (1.0, program.low), (-1.0, program.high):
            # A limit that the dynamics keep by themselves needs no slot.
            risky = states[1:][~(program.least_arguments(sign) >= sign * ends)[states[1:]]]
            risky = risky[np.isfinite(ends[risky])]
            inside = writer.add(writer.take(self._after_all, risky), ends[risky], -1)
            writer.slots(LIMIT, None, writer.times(inside, -sign))
        program = self._limited(writer.tape())
        kinds, fixed = program.kinds.copy(), actions[:, game.action_box.width == 0]
        kinds[self._states[: first + 1]] = kinds[self._actions[:first]] = kinds[fixed] = GIVEN
        order = np.argsort(writer.steps, kind="stable")
        rank = np.argsort(order)
        program = replace(replace(program, kinds=kinds).only(order), origin=np.arange(len(order)))
        return Transcript(program, rank[states], rank[actions], rank[constraints], rank[costs])

    def _limited(self, program: Tape) -> Tape:
        for slots, box in (self._states, self._game.states), (self._actions, self._game.action_box):
            program.low[slots], program.high[slots] = box.low, box.high
        return program


def _slots(new: Sums) -> Integers:
    return new.matrix.indices.astype(int).reshape(new.shape)
