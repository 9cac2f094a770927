"""Games with continuous states and actions, given by JAX functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game import probes
from equipoise.continuous.game.feasible import FeasibleMap, feasible_map
from equipoise.continuous.game.functions import vector_function
from equipoise.continuous.game.noise import Noise, noise_of
from equipoise.continuous.game.scenarios import robust_margins
from equipoise.continuous.game.spaces import Box, Normal, Sampler, Uniform, numbers
from equipoise.continuous.game.structure import Structure
from equipoise.core.arguments import discount_factor
from equipoise.core.arrays import Floats, Integers, frozen, shown
from equipoise.core.errors import InputError
from equipoise.core.game import Game

if TYPE_CHECKING:
    from equipoise.continuous.solution import ContinuousSolution  # noqa: F401


Function = Callable[..., Traced]
T = TypeVar("T")


class ContinuousGame(Game["ContinuousSolution"]):
    """A discounted stochastic game with hard constraints.

    The functions take one state `x` (S,), all players' actions `u` (A,) and one draw of the
    noise, and are written with `jax.numpy`.

    Parameters
    ----------
    rewards
        `rewards(x, u, noise)`: one reward per player.
    dynamics
        `dynamics(x, u, noise)`: the next state.
    constraints
        `constraints(x, u)`: feasible where every entry is at most 0.
    actions
        One `Box` per player; `u` is their concatenation.
    states
        Hard limits, which hold at every step for every value of the noise. They may be infinite.
    region
        A finite box within `states` for fitting and checking policies; by default `states`.
    noise
        `Uniform`, `Normal`, a function from a JAX key to one draw, a `Sampler`, or None.

    Attributes
    ----------
    action_box, owners
        The box of `u`, and the player of each of its entries.
    distribution
        The noise as flat vectors (W,), with `draw(rng, count)`, `rule(size)` and `mean`.
    stage_rewards, transition, constraint_values
        `rewards` and `dynamics` as JAX functions of (x, u, flat noise); `constraints`, of (x, u).
    step
        `step(x, u, noise)` on NumPy batches: the rewards (B, N) and the next states (B, S).
    feasible
        The map onto the actions that keep `constraints` and the state limits.
    action_range
        A finite box of the actions worth trying.
    """

    kind = "continuous"
    rewards: Function
    dynamics: Function
    constraints: Function | None
    actions: tuple[Box, ...]
    states: Box
    region: Box
    noise: Uniform | Normal | Sampler | Function | None
    initial: Floats
    discount: float
    action_box: Box
    action_range: Box
    owners: Integers
    distribution: Noise
    stage_rewards: Function
    transition: Function
    constraint_values: Function
    step: Function
    feasible: FeasibleMap
    _derived: dict[object, object]

    def __init__(
        self,
        *,
        rewards: Function,
        dynamics: Function,
        actions: Sequence[Box],
        states: Box,
        initial: ArrayLike,
        discount: float,
        constraints: Function | None = None,
        region: Box | None = None,
        noise: Uniform | Normal | Sampler | Function | None = None,
        players: Sequence[str] | None = None,
        name: str | None = None,
        scene: Mapping[str, Any] | None = None,
    ) -> None:
        self._set(rewards=rewards, dynamics=dynamics, constraints=constraints, noise=noise)
        self._set(discount=discount_factor("discount", discount), name=name, scene=deepcopy(scene))
        self._set(_derived={})
        self._set_players(actions, players)
        self._set_states(states, region, initial)
        self._set(distribution=noise_of(noise))
        self._set(constraint_values=self._set_functions())
        self._set(action_range=probes.action_range(self))
        x, u = probes.anywhere(self)
        margins, span = robust_margins(self, x, u), self.action_range.span
        self._set(feasible=feasible_map(margins, self.action_box, span, x, u))
        probes.check_numbers(self, x, u)

    @property
    def numbers_a_step(self) -> int:
        return int(self.states.size + self.action_box.size + len(self.players))

    @cached_property
    def structure(self) -> Structure:
        """Where the functions are smooth, where they branch, and the rules for expectations."""
        return Structure(self)

    def derived(self, key: object, build: Callable[[], T]) -> T:
        """What `build` makes, kept with the game so that kernels are compiled only once."""
        if key not in self._derived:
            self._derived[key] = build()
        return cast(T, self._derived[key])

    def __repr__(self) -> str:
        title = f"{self.name!r}, " if self.name else ""
        return (
            f"ContinuousGame({title}{len(self.players)} players, {self.states.size} states, "
            f"{self.action_box.size} actions, discount {self.discount:g})"
        )

    def _set_players(self, actions: object, players: Sequence[str] | None) -> None:
        if not (
            isinstance(actions, Sequence) and actions and all(isinstance(a, Box) for a in actions)
        ):
            raise InputError(f"actions must be a list with one Box per player, not {actions!r}")
        if players is None:
            players = [str(i) for i in range(len(actions))]
        labels = tuple(map(str, players)) if isinstance(players, list | tuple) else ()
        if not len(labels) == len(set(labels)) == len(actions):
            raise InputError(f"players must be {len(actions)} different names, not {players!r}")
        self._set(
            actions=tuple(actions),
            players=labels,
            action_box=Box(*np.hstack([(box.low, box.high) for box in actions])),
            owners=frozen(np.repeat(np.arange(len(actions)), [box.size for box in actions])),
        )

    def _set_states(self, states: object, region: object, initial: ArrayLike) -> None:
        start = np.atleast_1d(numbers("initial", initial))
        if start.ndim != 1:
            raise InputError(f"initial must be one state, a flat list, not the shape {start.shape}")
        limits = _state_box("states", states, len(start))
        covered = limits if region is None else _state_box("region", region, len(start))
        if not limits.contains(start):
            raise InputError(f"initial {shown(start)} lies outside the limits in states")
        if not np.isfinite(covered.width).all():
            raise InputError(
                "region must be a finite Box over which to fit and check policies; "
                "give one whenever states has an infinite limit"
            )
        if not limits.contains(np.array([covered.low, covered.high])).all():
            raise InputError("region reaches outside the limits in states")
        if (covered.width == 0).any():
            raise InputError(f"region has no width in state {int(np.argmin(covered.width))}")
        self._set(states=limits, region=covered, initial=frozen(start))

    def _set_functions(self) -> Function:
        """Check the user's functions; return the stated constraints."""
        x, u = self.initial, np.zeros(self.action_box.size)

        def with_flat_noise(name: str, size: int, meaning: str) -> Function:
            # A single noise entry may be read as `noise` or as `noise[0]`.
            function, shape = getattr(self, name), self.distribution.shape
            try:
                checked = vector_function(name, function, size, meaning, x, u, np.zeros(shape))
            except InputError as error:
                if shape or self.noise is None or not isinstance(error.__cause__, IndexError):
                    raise
                shape = (1,)
                checked = vector_function(name, function, size, meaning, x, u, np.zeros(shape))
            return lambda x, u, noise: checked(x, u, noise.reshape(shape))

        reward = with_flat_noise("rewards", len(self.players), "one reward per player")
        transition = with_flat_noise("dynamics", len(x), "the next state")
        step = rowwise(lambda *point: (reward(*point), transition(*point)), lone=True)
        self._set(stage_rewards=reward, transition=transition, step=step)
        if self.constraints is None:
            return lambda x, u: jnp.zeros(0)
        return vector_function("constraints", self.constraints, None, "an array", x, u)


def _state_box(name: str, box: object, size: int) -> Box:
    if not isinstance(box, Box):
        raise InputError(f"{name} must be a Box(low, high), not {box!r}")
    if box.size not in (1, size):
        raise InputError(f"{name} has {box.size} entries, but initial has {size}")
    return Box(np.broadcast_to(box.low, size), np.broadcast_to(box.high, size))
