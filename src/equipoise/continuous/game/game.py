"""Games with continuous states and actions, given by JAX functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from equipoise.continuous.compiled import Traced, rowwise
from equipoise.continuous.game import probes
from equipoise.continuous.game.clock import Clock, Duration, clock_of
from equipoise.continuous.game.feasible import FeasibleMap, feasible_map
from equipoise.continuous.game.noise import Noise, WithLot, noise_of
from equipoise.continuous.game.outcomes import check_outcomes, duration_of
from equipoise.continuous.game.scenarios import robust_margins
from equipoise.continuous.game.spaces import (
    Box,
    Categorical,
    Lottery,
    Normal,
    Sampler,
    Uniform,
    numbers,
    shown_with,
)
from equipoise.continuous.game.stated import Stated
from equipoise.continuous.game.stationary import Stationary
from equipoise.continuous.game.structure import Structure
from equipoise.core.arguments import finite_number
from equipoise.core.arrays import Floats, Integers, frozen, shown
from equipoise.core.errors import InputError
from equipoise.core.game import Game

if TYPE_CHECKING:
    from equipoise.continuous.solution import ContinuousSolution  # noqa: F401


Function = Callable[..., Traced]
AnyNoise = Uniform | Normal | Categorical | Sampler | Function | None
T = TypeVar("T")
_CROWD = 32  # actions


class ContinuousGame(Game["ContinuousSolution"]):
    """A game of N players whose state has S entries, and whose actions have A entries in all.

    Each player maximises its expected discounted sum of rewards, within hard constraints. The
    functions take one state `x` (S,), all players' actions `u` (A,) and one draw of the noise.
    Write them with `jax.numpy`; they run in 64 bits. With a horizon or a period, each that has a
    parameter named `t` gets the step, as a JAX integer. A game is immutable, and keeps its
    arguments as attributes.

    Args:
        rewards: `rewards(x, u, noise)` gives (N,), one reward per player.
        dynamics: `dynamics(x, u, noise)` gives the next state (S,), or a `Lottery` of next states.
        actions: One `Box` per player; `u` is their entries end to end.
        states: A `Box` of hard limits, which may be infinite. They hold at every step for every
            value of the noise, so do not restate them as constraints.
        initial: (S,): the first state.
        discount: A number in [0, 1). It may be 1 with a horizon, or where play surely ends.
        constraints: `constraints(x, u)` gives numbers that are all at most 0 where `u` is feasible.
            By default only the boxes bind.
        region: A finite `Box` within `states`, over which policies are fitted and checked; by
            default `states`. With a horizon, an entry without limits gets a range round `initial`.
        noise: `Uniform`, `Normal`, `Categorical`, `Sampler`, or a function from a JAX key to one
            draw. It is drawn anew at each step, after the players act. Without it the functions get
            0.
        horizon: Play has the steps 0 to `horizon` - 1. By default there is no last step.
        terminal: `terminal(x)` gives (N,), the rewards for the state after the last step; 0 by
            default.
        period: In place of a horizon: play goes on for ever, and the step counts 0 to `period` - 1
            again and again.
        players: Labels; by default the indices.
        name: A title for reports.
        scene: JSON-like data that tells pictures how to draw the game. No solver reads it.

    Attributes:
        action_box: The `Box` of `u`.
        owners: (A,): the player of each entry of `u`.
        state_names: The names given to `states`, or else "x[0]", "x[1]" and so on.
        action_names: The names given to `actions`; None for an entry without one.

    Raises:
        InputError: A function has the wrong shape, gives NaN at a feasible point, or uses plain
            NumPy or a Python `if`. The message names it and the remedy.

    Examples:
        Two players steer one state towards 0, and each pays for its own effort.

        >>> line = eq.Box(-np.inf, np.inf)
        >>> game = eq.ContinuousGame(
        ...     rewards=lambda x, u, noise: -(x**2) - u**2,
        ...     dynamics=lambda x, u, noise: x + u.sum(),
        ...     actions=[line, line],
        ...     states=line,
        ...     region=eq.Box(-1, 1),
        ...     initial=[1.0],
        ...     discount=0.9,
        ... )
        >>> print(eq.solve(game, eq.Nash()).policy([1.0]).round(2))
        [-0.34 -0.34]
    """

    kind = "continuous"
    rewards: Function
    dynamics: Function
    constraints: Function | None
    actions: tuple[Box, ...]
    states: Box
    region: Box
    noise: AnyNoise
    initial: Floats
    discount: float
    horizon: int | None
    terminal: Function | None
    period: int | None
    clock: Clock | None
    stated: Stated
    stationary: Stationary
    state_names: tuple[str, ...]
    action_names: tuple[str | None, ...]
    action_box: Box
    owners: Integers
    # Only the `inner` game has what follows.
    distribution: Noise  # as flat vectors (W,), with `draw(rng, count)`, `rule(size)` and `mean`
    playing: Box  # the limits of the states in which play has not ended
    # (steps + 1, 2, S), only in a `viable` copy: each step's box of states that are no dead end.
    bounds: Floats | None = None
    outcomes: Callable[..., Lottery]  # of (x, u, noise), where play goes on; expectations use it
    lottery: Callable[..., Lottery]  # the same, but even after the last step of a horizon
    successors: Callable[..., Lottery]  # `lottery` on NumPy batches
    stage_rewards: Function  # in JAX, of (x, u, flat noise)
    transition: Function  # likewise, one drawn next state
    constraint_values: Function  # in JAX, of (x, u)
    step: Function  # on NumPy batches: the rewards (B, N) and the next states (B, S)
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
        noise: AnyNoise = None,
        horizon: int | None = None,
        terminal: Function | None = None,
        period: int | None = None,
        players: Sequence[str] | None = None,
        name: str | None = None,
        scene: Mapping[str, Any] | None = None,
    ) -> None:
        self._set(rewards=rewards, dynamics=dynamics, constraints=constraints, noise=noise)
        self._set(name=name, scene=deepcopy(scene), _derived={})
        self._set_time(discount, clock_of(horizon, period), terminal)
        self._set_players(actions, players)
        self._set_states(states, region, initial)
        self._set(distribution=noise_of(noise))
        self._set(stated=Stated(self))
        if self.clock is None and self.stated.draws_lots:
            self._set(clock=Clock("untimed", 1))
        if self.discount == 1 and horizon is None and not self.stated.draws_lots:
            raise InputError(
                "the discount is 1, but play goes on for ever; give a horizon, a discount below 1, "
                "or a Lottery with a chance that play ends; for a regulator, 1 - 1e-6 will do"
            )
        if self.clock is not None:
            self._set(_inner=self._with_clock(self.clock))
        else:
            stated = self.stated
            self._set(stage_rewards=stated.rewards, transition=stated.next_state)
            self._set(lottery=stated.lottery, outcomes=stated.lottery, playing=self.states)
            self._set(constraint_values=stated.constraints)
        self.inner._set_steps()
        if not self.is_crowd:
            self.inner._examine()

    def starting_at(self, x: ArrayLike) -> ContinuousGame:
        """The same game from another first state. It shares all that has been compiled.

        Args:
            x: (S,): the new `initial`, within `states`.
        """
        rest = self.resumed(x, 0)
        self._check_start(rest.initial, self.states, self.state_names)
        return rest

    def resumed(self, x: ArrayLike, step: int) -> ContinuousGame:
        """The rest of the game from a state at a step. Only plans can begin after step 0.

        The state may lie outside the limits, where noise has carried it.
        """
        start = np.atleast_1d(numbers("initial", x))
        if start.shape != self.initial.shape:
            raise InputError(f"initial must have the shape {self.initial.shape}, not {start.shape}")
        other, inner = copy(self), copy(self.inner)
        inner._set(initial=frozen(np.append(start, step)), _derived={})
        other._set(initial=frozen(start), _derived=inner._derived, _root=self.root)
        for own in other, inner:
            for name in "structure", "duration":
                vars(own).pop(name, None)
        if self.inner is not self:
            other._set(_inner=inner)
        return other

    @property
    def root(self) -> ContinuousGame:
        """The game as it was built, which keeps what serves every `initial`."""
        return cast(ContinuousGame, vars(self).get("_root", self))

    @property
    def feasible(self) -> FeasibleMap:
        """The map onto the actions that keep `constraints` and the state limits."""
        return cast(FeasibleMap, self._examined("feasible"))

    @property
    def action_range(self) -> Box:
        """A finite box of the actions worth trying."""
        return cast(Box, self._examined("action_range"))

    @property
    def is_crowd(self) -> bool:
        """Probes cost the square of the number of actions, and a plan needs none of them."""
        plain = self.horizon is not None and not self.stated.draws_lots
        return plain and self.action_box.size > _CROWD

    def _examined(self, name: str) -> object:
        if name not in vars(inner := self.inner):
            try:
                inner._examine()
            except InputError:
                vars(inner).pop("feasible", None)
                raise
        return vars(inner)[name]

    @property
    def inner(self) -> ContinuousGame:
        """The stationary game that solvers and certifiers see.

        Where there is a `clock`, its state has that as one more whole entry; otherwise it is this.
        """
        return cast(ContinuousGame, vars(self).get("_inner", self))

    @cached_property
    def duration(self) -> Duration:
        """How much each step weighs, and so how many steps count."""
        return duration_of(self) if self.inner is self else self.inner.duration

    @property
    def real_size(self) -> int:
        """How many entries of the state are not whole."""
        return int((~self.states.integer).sum())

    def has_ended(self, x: Floats) -> np.ndarray:
        """For inner states (..., S)."""
        return np.asarray(x[..., -1] == (np.nan if self.clock is None else self.clock.steps))

    def shown(self, x: Floats, digits: int = 6) -> str:
        """A state in words: with its names, and its step if it is an inner one."""
        own = x[: len(self.state_names)]
        text = shown_with(self.states.names and self.state_names, own, digits)
        timed = len(x) > len(own) and self.clock is not None and self.clock.timed
        return f"{text} at step {x[-1]:.0f}" if timed else text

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

    def __copy__(self) -> ContinuousGame:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """What a worker gets. JAX's traces cannot be pickled, so it derives them again."""
        state: dict[str, Any] = vars(self) | {"_derived": {}}
        state.pop("structure", None)
        return state

    def __repr__(self) -> str:
        title = f"{self.name!r}, " if self.name else ""
        time = f", {self.clock.kind} {self.clock.steps}" if self.clock and self.clock.timed else ""
        return (
            f"ContinuousGame({title}{len(self.players)} players, {self.states.size} states, "
            f"{self.action_box.size} actions, discount {self.discount:g}{time})"
        )

    def _set_time(self, discount: object, clock: Clock | None, terminal: object) -> None:
        if not 0 <= (factor := finite_number("discount", discount)) <= 1:
            raise InputError(f"discount must lie in [0, 1), or be 1 where play ends, not {factor}")
        self._set(discount=factor, clock=clock, terminal=terminal, horizon=None, period=None)
        if clock is not None:
            self._set(**{clock.kind: clock.steps})
        if terminal is not None and self.horizon is None:
            raise InputError("terminal is paid after the last step, so give the game a horizon")

    def _set_players(self, actions: object, players: Sequence[str] | None) -> None:
        if not (
            isinstance(actions, Sequence) and actions and all(isinstance(a, Box) for a in actions)
        ):
            raise InputError(f"actions must be a list with one Box per player, not {actions!r}")
        if any(box.integer.any() for box in actions):
            raise InputError("actions are real, so integer is for states alone; use a FiniteGame")
        if players is None:
            players = [str(i) for i in range(len(actions))]
        labels = tuple(map(str, players)) if isinstance(players, list | tuple) else ()
        if not len(labels) == len(set(labels)) == len(actions):
            raise InputError(f"players must be {len(actions)} different names, not {players!r}")
        self._set(
            actions=tuple(actions),
            players=labels,
            action_names=tuple(n for box in actions for n in box.names or [None] * box.size),
            action_box=Box(*np.hstack([(box.low, box.high) for box in actions])),
            owners=frozen(np.repeat(np.arange(len(actions)), [box.size for box in actions])),
        )

    def _set_states(self, states: object, region: object, initial: ArrayLike) -> None:
        start = np.atleast_1d(numbers("initial", initial))
        if start.ndim != 1:
            raise InputError(f"initial must be one state, a flat list, not the shape {start.shape}")
        limits = _state_box("states", states, len(start))
        names = limits.names or tuple(f"x[{k}]" for k in range(len(start)))
        self._check_start(start, limits, names)
        covered = limits if region is None else _state_box("region", region, len(start))
        if region is None and self.horizon is not None:
            covered = _around(start, limits)
        if (covered.integer > limits.integer).any() or covered.names not in (None, limits.names):
            raise InputError("give integer and names in states; region takes them from there")
        if not np.isfinite(covered.width).all():
            raise InputError(
                "region must be a finite Box over which to fit and check policies; "
                "give one whenever states has an infinite limit"
            )
        if not limits.contains(np.array([covered.low, covered.high])).all():
            raise InputError("region reaches outside the limits in states")
        if (flat := (covered.width == 0) & ~limits.integer).any():
            raise InputError(f"region has no width in state {int(flat.argmax())}")
        covered = limits.between(covered.low, covered.high)
        self._set(states=limits, region=covered, initial=frozen(start), state_names=names)

    @staticmethod
    def _check_start(start: Floats, limits: Box, names: Sequence[str]) -> None:
        if not limits.contains(start):
            raise InputError(f"initial {shown(start)} lies outside the limits in states")
        if (broken := limits.integer & (start != start.round())).any():
            k = int(broken.argmax())
            raise InputError(f"initial has {start[k]:g} in the whole (integer) entry {names[k]}")

    def _with_clock(self, clock: Clock) -> ContinuousGame:
        def extended(box: Box, last: int) -> Box:
            names = box.names and (*box.names, "t" * (1 + max(map(len, box.names))))
            return Box([*box.low, 0], [*box.high, last], [*box.integer, True], names)

        inner, own = copy(self), Stationary(self, clock)
        inner._set(
            states=extended(self.states, clock.steps),
            playing=extended(self.states, clock.steps - 1),
            region=extended(self.region, clock.steps - 1),
            initial=frozen(np.append(self.initial, 0)),
            distribution=WithLot(self.distribution)
            if self.stated.draws_lots
            else self.distribution,
            stationary=own,
            stage_rewards=own.rewards,
            transition=own.transition,
            lottery=own.lottery,
            outcomes=own.outcomes,
            constraint_values=own.constraints,
        )
        return inner

    def _set_steps(self) -> None:
        reward, transition = self.stage_rewards, self.transition
        step = rowwise(lambda *point: (reward(*point), transition(*point)), lone=True)
        lotteries = rowwise(self.lottery)

        def sure(*points: Floats) -> Lottery:  # which spares a compilation
            return Lottery(step(*points)[1][:, None], np.ones((len(points[0]), 1)))

        self._set(step=step, successors=lotteries if self.clock else sure)

    def _examine(self) -> None:
        """Work out the feasible map of an inner game, and check its functions at some probes."""
        self._set(action_range=probes.action_range(self))
        x, u = probes.anywhere(self)
        margins, span = robust_margins(self, x, u), self.action_range.span
        self._set(feasible=feasible_map(margins, self.action_box, span, x, u))
        if self.states.integer.any():
            tried = probes.extreme_points(self, x, u)
            check_outcomes(
                self, *tried, self.distribution.draw(np.random.default_rng(0), len(tried[0]))
            )
        probes.check_numbers(self, x, u)
        if self.discount == 1:
            _ = self.duration  # which refuses play that can go on for ever


def _around(start: Floats, limits: Box) -> Box:
    """Entries without limits reach as far from `start` as it is from 0, but clear of any limit."""
    ends, reach = np.array([limits.low, limits.high]), np.maximum(np.abs(start), 1)
    near = np.clip(start + np.outer([-1, 1], reach), *(start + 0.9 * (ends - start)))
    return limits.between(*np.where(np.isfinite(limits.width), ends, near))


def _state_box(name: str, box: object, size: int) -> Box:
    if not isinstance(box, Box):
        raise InputError(f"{name} must be a Box(low, high), not {box!r}")
    if box.size not in (1, size):
        raise InputError(f"{name} has {box.size} entries, but initial has {size}")
    return Box(np.broadcast_to(box.low, size), box.high, box.integer, box.names)
