"""A game's functions as the user stated them: checked, traced, and all with the same arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game.functions import sized, vector_function
from equipoise.continuous.game.spaces import Lottery
from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame, Function

_REQUIRED = inspect.Parameter.empty


class Stated:
    """JAX functions of the user's own state `x`, the actions, flat noise and the step `t`.

    `t` is a float, and may be left out where the game has neither a horizon nor a period.

    Attributes:
        rewards, constraints, terminal: Of (x, u, noise, t), of (x, u, t) and of x. `terminal` is
            None if the game has none.
        draws_lots: Whether `dynamics` returns a `Lottery`.
    """

    def __init__(self, game: ContinuousGame) -> None:
        self._timed, self._size = game.clock is not None, game.states.size
        self._point, self.draws_lots = (game.initial, np.zeros(game.action_box.size)), False
        players, each = len(game.players), "one reward per player"
        rewards, dynamics = (self._with_step(n, getattr(game, n)) for n in ("rewards", "dynamics"))
        self.rewards = self._noisy(game, "rewards", rewards, players, each)
        self._dynamics = self._noisy(game, "dynamics", self._packed(dynamics), None, "a next state")
        self.constraints: Function = lambda *_: jnp.zeros(0)
        if game.constraints is not None:
            constraints = self._with_step("constraints", game.constraints)
            self.constraints = self._checked("constraints", constraints, None, "an array")
        self.terminal: Function | None = None
        if game.terminal is not None:
            self.terminal = vector_function("terminal", game.terminal, players, each, game.initial)

    def next_state(self, x: Traced, u: Traced, noise: Traced, t: Traced = 0.0) -> Traced:
        """Only for a game that draws no lots."""
        return self._dynamics(x, u, noise, t)

    def lottery(self, x: Traced, u: Traced, noise: Traced, t: Traced = 0.0) -> Lottery:
        """The next states (K, S) and their chances (K,); a plain next state has the chance 1."""
        packed = self._dynamics(x, u, noise, t)
        if not self.draws_lots:
            return Lottery(packed[None], jnp.ones(1))
        count = len(packed) // (self._size + 1)
        return Lottery(packed[count:].reshape(count, self._size), packed[:count])

    def _with_step(self, name: str, function: object) -> Function:
        """The function, with the step as one more argument at the end where the game is timed."""
        if not callable(function):
            raise InputError(f"{name} must be a function, not {function!r}")
        try:
            parameters = inspect.signature(function).parameters
        except (TypeError, ValueError):
            parameters = inspect.Signature().parameters
        places = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if not self._timed:
            others = places[: 2 if name == "constraints" else 3]
            if "t" in parameters.keys() - others and parameters["t"].default is _REQUIRED:
                raise InputError(f"{name} takes the step t, so give the game a horizon or a period")
            return function

        def called(*given: Traced) -> Traced:
            *rest, t = given
            if "t" not in parameters:
                return function(*rest)
            if "t" not in places:
                return function(*rest, t=t.astype(int))
            rest, place = rest[: len(places) - 1], places.index("t")
            if place > len(rest):
                return function(*rest, t=t.astype(int))
            return function(*rest[:place], t.astype(int), *rest[place:])

        return called

    def _checked(
        self, name: str, function: Function, size: int | None, meaning: str, *noise: Any
    ) -> Function:
        point = *self._point, *noise, *[np.zeros(())] * self._timed
        checked = vector_function(name, function, size, meaning, *point)
        return lambda *given: checked(*given[: len(point)])

    def _noisy(
        self, game: ContinuousGame, name: str, function: Function, size: int | None, meaning: str
    ) -> Function:
        # A single noise entry may be read as `noise` or as `noise[0]`.
        shape = game.distribution.shape
        try:
            checked = self._checked(name, function, size, meaning, np.zeros(shape))
        except InputError as error:
            if shape or game.noise is None or not isinstance(error.__cause__, IndexError):
                raise
            checked = self._checked(name, function, size, meaning, np.zeros(shape := (1,)))
        return lambda x, u, noise, *t: checked(x, u, noise.reshape(shape), *t)

    def _packed(self, dynamics: Function) -> Callable[..., Traced]:
        """`dynamics` as one vector: the next state, or a lottery's chances and then its states."""
        size = self._size

        def packed(*given: Traced) -> Traced:
            result = dynamics(*given)
            if not isinstance(result, Lottery):
                return sized("dynamics", result, size, "the next state")
            self.draws_lots = True
            states, chances = jnp.asarray(result.states, float), jnp.asarray(result.chances, float)
            count, flat = chances.size, min(chances.size, size) == 1 and states.ndim < 2
            fits = states.shape == (count, size) or (flat and states.size == count * size)
            if not (count and fits and max(chances.shape, default=1) == count):
                raise InputError(
                    f"dynamics returns a Lottery with states of the shape {states.shape} and "
                    f"chances of the shape {chances.shape}; they must be (K, {size}) and (K,)"
                )
            return jnp.concatenate([chances.ravel(), states.ravel()])

        return packed
