"""Where a game's functions branch: the points along a line at which some decision changes.

A decision is the outcome of a comparison, the side of a `max` or an `abs`, a rounding or an index.
A weighted sum of all decisions is constant between branch points, so bisection finds those.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, precise, rowwise
from equipoise.continuous.game import probes
from equipoise.continuous.game.form import bound, interpret
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame

MOST = 32  # branch points that are sought along one line
_STATE, _ACTION, _NOISE = 1, 2, 4  # what a value depends on, as bits
_LINES = 6  # parallel lines, on all of which a level of a state must branch
_FEW = 4  # levels outside the region that still count as thresholds
_SCAN = 16  # cells that are told apart first, since a decision may change and change back


class _Value(NamedTuple):
    array: Any
    sources: int


class Branches:
    """The branch points of rewards, dynamics and constraints, and of the step that follows.

    Noise is given in its standard coordinates `t`.
    """

    def __init__(self, game: ContinuousGame) -> None:
        self._game = game

        def step(x: Traced, u: Traced, t: Traced) -> Traced:
            point = x, u, game.distribution.at(t)
            return game.outcomes(*point), game.stage_rewards(*point), game.constraint_values(x, u)

        self._point = game.initial, game.action_box.least, np.zeros(game.distribution.standard.size)
        with precise():
            self._program = jax.make_jaxpr(step)(*self._point)
        self._kernel = rowwise(self._along, chunk=64)
        self.signature = jax.jit(self._signature, static_argnames="noisy")  # to trace it only once

    def _signature(self, x: Any, u: Any, t: Any, noisy: bool = False) -> Any:
        """A number that changes with any decision, or with any that feels the noise if `noisy`."""
        return _signature(d for d in self._all(x, u, t) if d.sources & _NOISE or not noisy)

    def along(self, points: Floats, entry: Any, low: Any, high: Any) -> Floats:
        """(B, 2, MOST): the numbers just before and after each branch point, and then NaN.

        Each row of `points` is (x, u, t), whose `entry` runs from `low` to `high`.
        """
        columns = (np.broadcast_to(column, len(points)) for column in (entry, low, high))
        return np.asarray(self._kernel(points, *columns))

    def of_action(self, x: Floats, u: Floats, entry: int) -> Floats:
        """(B, 2, M): the branch points of one action, the others being `u`."""
        usual, standard = self._game.action_range, self._game.distribution.standard
        points = np.hstack([x, u, np.tile(standard.at(0.5), (len(x), 1))])
        found = self.along(points, x.shape[1] + entry, usual.low[entry], usual.high[entry])
        return found[..., np.isfinite(found).any(axis=(0, 1))]

    @cached_property
    def of_states(self) -> list[Floats]:
        """For each entry of the state, the levels at which it branches whatever the rest may be."""
        game, region = self._game, self._game.region
        low = np.maximum(game.states.low, region.low - 30 * region.span)
        high = np.minimum(game.states.high, region.high + 30 * region.span)
        levels = []
        for k, unit in enumerate(region.span):
            if region.integer[k]:
                levels.append(np.zeros(0))
                continue
            stretches = pairwise([low[k], region.low[k], region.high[k], high[k]])
            below, inside, above = (self._levels(k, *ends) for ends in stretches)
            # Far off, a few levels are thresholds worth a visit, and many are a mere rounding.
            found = np.unique([*inside, *(n for o in (below, above) if len(o) <= _FEW for n in o)])
            levels.append(found[np.diff(found, prepend=-np.inf) > 1e-11 * unit])
        return levels

    def _levels(self, entry: int, low: float, high: float) -> list[float]:
        points = np.resize(self.probes, (_LINES, self.probes.shape[1]))
        ends, unit = self.along(points, entry, low, high), self._game.region.span[entry]
        ends = np.sort(np.where(np.abs(ends) < 1e-13 * unit, 0, ends)[np.isfinite(ends)])
        groups = np.split(ends, np.flatnonzero(np.diff(ends) > 1e-11 * unit) + 1)
        # A threshold is typed in few digits, and its neighbours among the floats are not.
        return [min(g, key=lambda level: len(str(level))) for g in groups if len(g) >= _LINES]

    @cached_property
    def probes(self) -> Floats:
        """Feasible points (x, u, t), with actions of all sizes and noise that is not far out."""
        game, rng = self._game, np.random.default_rng(0)
        x, u = probes.anywhere(game, 128)
        u, found = game.feasible(x, u)
        shares = rng.uniform(0.35, 0.65, (len(x), game.distribution.standard.size))
        return np.hstack([x, u, game.distribution.standard.at(shares)])[found | ~found.any()]

    @cached_property
    def noise_is_coupled(self) -> bool:
        """Whether any decision feels both the noise and the state or the actions."""
        found: list[int] = []
        with precise():
            jax.eval_shape(
                lambda *at: found.extend(d.sources for d in self._all(*at)), *self._point
            )
        return any(sources > _NOISE for sources in found)

    def parts(self, points: Traced) -> tuple[Traced, Traced, Traced]:
        """The x, u and t of points."""
        states, end = np.cumsum([self._game.states.size, self._game.action_box.size])
        return points[..., :states], points[..., states:end], points[..., end:]

    def _along(self, point: Traced, entry: Traced, low: Traced, high: Traced) -> Traced:
        def signature(level: Traced) -> Traced:
            moved = jnp.where(np.arange(len(point)) == entry, level, point)
            return self.signature(*self.parts(moved))

        return branch_points(signature, low, high, MOST, halvings=64)

    def _all(self, x: Any, u: Any, t: Any) -> list[_Value]:
        """This step's decisions, and the next one's on the state alone, which break values."""
        rest = _Value(u, _ACTION), _Value(t, _NOISE)
        now, after = _decisions(self._program, _Value(x, _STATE), *rest)

        def on_state(state: Any) -> list[Any]:
            later = _decisions(self._program, _Value(state, _STATE), *rest)[0]
            return [decision.array for decision in later if decision.sources == _STATE]

        return now + [_Value(array, after.sources) for array in jax.vmap(on_state)(after.array)]


def branches_along(function: Callable[[Any], Any], x: Floats, entry: int, box: Box) -> Floats:
    """The branch points of a function of the state, on lines through `x` (B, S) across a box."""
    with precise():
        program = jax.make_jaxpr(function)(x[0])

    def along(state: Any) -> Any:
        def signature(level: Any) -> Any:
            point = _Value(state.at[entry].set(level), _STATE)
            return _signature(_decisions(program, point)[0])

        return branch_points(signature, box.low[entry], box.high[entry], MOST, halvings=48)[1]

    found = rowwise(along, chunk=len(x))(x)
    return np.unique(found[np.isfinite(found)])


def _signature(decisions: Iterable[_Value]) -> Any:
    rng, total = np.random.default_rng(0), jnp.zeros(())
    for array, _ in decisions:
        weights = rng.uniform(1, 2, np.shape(array))
        total += (weights * jnp.nan_to_num(array * 1.0, posinf=0, neginf=0)).sum()
    return total


def _decisions(program: Any, *point: _Value) -> tuple[list[_Value], _Value]:
    """All decisions of a program, and its first result."""
    decisions: list[_Value] = []

    def rule(equation: Any, operands: list[_Value]) -> list[_Value]:
        sources = int(np.bitwise_or.reduce([0] + [operand.sources for operand in operands]))
        arrays = [operand.array for operand in operands]
        results = bound(equation, arrays)
        if sources and equation.primitive.name == "cond":
            for way in equation.params["branches"]:
                interpret(way, operands[1:], rule, constant)
        elif sources:
            decisions.extend(_Value(a, sources) for a in _decided(equation, arrays, results))
        return [_Value(result, sources) for result in results]

    def constant(value: Any) -> _Value:
        return _Value(value, 0)

    return decisions, interpret(program, point, rule, constant)[0]


def _decided(equation: Any, operands: list[Any], results: list[Any]) -> list[Any]:
    """What one equation decides, as arrays that are constant between its branch points."""
    name, first = equation.primitive.name, operands[0]
    if not any(getattr(v.aval.dtype, "kind", None) == "f" for v in equation.invars):
        return []
    if name in ("max", "min"):
        return [first > operands[1]]
    if name in ("eq", "ne"):
        return [jnp.sign(first - operands[1])]
    if name == "abs":
        return [first > 0]
    if name == "clamp":
        return [first > operands[1], operands[1] > operands[2]]
    if name == "rem":
        return [jnp.trunc(first / operands[1])]
    if name in ("reduce_max", "reduce_min"):
        return [first == jnp.expand_dims(results[0], equation.params["axes"])]
    if name == "sort":
        return [jnp.argsort(first, equation.params["dimension"])]
    rounds = name in ("sign", "floor", "ceil", "round")
    return [result for result in results if rounds or result.dtype.kind in "biu"]


def branch_points(
    signature: Callable[[Any], Any], low: Any, high: Any, most: int, halvings: int
) -> Any:
    """(2, most), in JAX: the brackets of the first changes of `signature` from `low` to `high`."""
    levels = jnp.linspace(low, high, _SCAN + 1)
    scanned = jax.vmap(signature)(levels)

    def halved(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        count, known, before, after, ahead = carry
        here = signature(middle := (before + after) / 2)
        same = jnp.abs(here - known) < 1e-9
        before, after = jnp.where(same, middle, before), jnp.where(same, after, middle)
        return count - 1, known, before, after, jnp.where(same, ahead, here)

    def next_one(carry: tuple[Any, Any], _step: None) -> tuple[Any, Any]:
        start, known = carry
        differs = (levels > start) & (jnp.abs(scanned - known) >= 1e-9)
        k, found = differs.argmax(), differs.any()
        bracket = found * halvings, known, jnp.maximum(levels[k - 1], start), levels[k], scanned[k]
        *_, before, after, ahead = jax.lax.while_loop(lambda c: c[0] > 0, halved, bracket)
        ends = jnp.where(found, jnp.stack([before, after]), jnp.nan)
        return (jnp.where(found, after, high), ahead), ends

    return jax.lax.scan(next_one, (levels[0], scanned[0]), length=most)[1].T
