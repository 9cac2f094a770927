"""JAX's elementwise operations, and two of its functions, in terms of a tape's few atoms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from equipoise.continuous.open_loop import tape
from equipoise.continuous.open_loop.writer import Sums, Writer, places


def _power(w: Writer, a: Any, b: Any) -> Sums:
    if isinstance(b, Sums):
        return w.atom(
            tape.EXP, w.times(b, w.atom(tape.LOG, a) if isinstance(a, Sums) else np.log(a))
        )
    a = w.spread(a, np.broadcast_shapes(a.shape, np.shape(b)))
    return a if np.all(b == 1) else w.atom(tape.POWER, a, b)


def _divide(w: Writer, a: Any, b: Any) -> Sums:
    return w.times(a, _power(w, b, -1.0) if isinstance(b, Sums) else 1 / np.asarray(b, float))


def _differs(w: Writer, a: Any, b: Any) -> Any:
    return np.zeros(a.shape, bool) if a is b else w.add(w.above(a, b), w.above(b, a))


def _cosine(w: Writer, a: Sums) -> Sums:
    return w.atom(tape.SIN, w.add(a, math.pi / 2))


def _hyperbolic(w: Writer, a: Sums, sign: float) -> Sums:
    return w.times(w.add(w.atom(tape.EXP, a), w.atom(tape.EXP, w.times(a, -1.0)), sign), 0.5)


def _angle(w: Writer, y: Any, x: Any) -> Sums:
    radius = _power(w, w.add(w.times(x, x), w.times(y, y)), 0.5)
    return w.times(w.atom(tape.ATAN, _divide(w, y, w.add(radius, x))), 2.0)


def _truncated(w: Writer, a: Sums) -> Sums:
    down, up = (w.atom(tape.FLOOR, w.maximum(w.times(a, sign), 0.0)) for sign in (1.0, -1.0))
    return w.add(down, up, -1)


def _soft_maximum(w: Writer, a: Any, b: Any) -> Sums:
    return w.add(b, w.atom(tape.SOFTPLUS, w.add(a, b, -1)))


def _atom(kind: int) -> Callable[[Writer, Sums], Sums]:
    return lambda w, a: w.atom(kind, a)


# Truth values are 0 and 1.
ELEMENTWISE: dict[str, Callable[..., Sums]] = {
    **{name: _atom(getattr(tape, name.upper())) for name in ("exp", "log", "sin", "tanh", "erf")},
    **{name: _atom(getattr(tape, name.upper())) for name in ("atan", "asin", "floor")},
    **dict.fromkeys(["add", "add_any"], Writer.add),
    **dict.fromkeys(["mul", "and"], Writer.times),
    **dict.fromkeys(["pow", "integer_pow"], _power),
    "sub": lambda w, a, b: w.add(a, b, -1),
    "neg": lambda w, a: w.times(a, -1.0),
    "div": _divide,
    "square": lambda w, a: _power(w, a, 2.0),
    "sqrt": lambda w, a: _power(w, a, 0.5),
    "rsqrt": lambda w, a: _power(w, a, -0.5),
    "cbrt": lambda w, a: w.times(a, _power(w, w.times(a, a), -1 / 3)),
    "exp2": lambda w, a: _power(w, 2.0, a),
    "expm1": lambda w, a: w.add(w.atom(tape.EXP, a), -1.0),
    "log1p": lambda w, a: w.atom(tape.LOG, w.add(a, 1.0)),
    "logaddexp": _soft_maximum,
    "logistic": lambda w, a: w.add(0.5, w.atom(tape.TANH, w.times(a, 0.5)), 0.5),
    "erfc": lambda w, a: w.add(1.0, w.atom(tape.ERF, a), -1),
    "cos": _cosine,
    "tan": lambda w, a: _divide(w, w.atom(tape.SIN, a), _cosine(w, a)),
    "acos": lambda w, a: w.add(math.pi / 2, w.atom(tape.ASIN, a), -1),
    "atan2": _angle,
    "sinh": lambda w, a: _hyperbolic(w, a, -1),
    "cosh": lambda w, a: _hyperbolic(w, a, 1),
    "max": Writer.maximum,
    "min": lambda w, a, b: w.maximum(a, b, -1),
    "abs": lambda w, a: w.add(w.times(a, -1.0), w.atom(tape.RAMP, a), 2),
    "clamp": lambda w, low, a, high: w.maximum(w.maximum(a, low), high, -1),
    "gt": Writer.above,
    "lt": lambda w, a, b: w.above(b, a),
    "ge": lambda w, a, b: w.above(a, b, strictly=False),
    "le": lambda w, a, b: w.above(b, a, strictly=False),
    "ne": _differs,
    "eq": lambda w, a, b: w.add(1.0, _differs(w, a, b), -1),
    "not": lambda w, a: w.add(1.0, a, -1),
    "or": lambda w, a, b: w.add(w.add(a, b), w.times(a, b), -1),
    "is_finite": lambda w, a: w.sums(np.ones(a.shape)),
    "select_n": Writer.select,
    "sign": lambda w, a: w.add(w.above(a, 0.0), w.above(0.0, a), -1),
    "ceil": lambda w, a: w.times(w.atom(tape.FLOOR, w.times(a, -1.0)), -1.0),
    "round": lambda w, a: w.atom(tape.FLOOR, w.add(a, 0.5)),
    "trunc": _truncated,
    "rem": lambda w, a, b: w.add(a, w.times(b, _truncated(w, _divide(w, a, b))), -1),
}


def interpolated(w: Writer, shape: tuple[int, ...], x: Any, *table: Any) -> Sums | None:
    """`jnp.interp` in a fixed table, as a sum of ramps."""
    if len(table) != 2 or any(isinstance(own, Sums) or own.ndim != 1 for own in table):
        return None
    nodes, values = (np.asarray(own, float) for own in table)
    bends = np.diff(np.concatenate([[0], np.diff(values) / np.diff(nodes), [0]]))
    if not np.isfinite(bends).all():
        return None
    result = w.spread(values[0], shape)
    for node, bend in zip(nodes, bends, strict=True):
        result = w.add(result, w.atom(tape.RAMP, w.add(x, -node)), bend)
    return result


def solved(w: Writer, shape: tuple[int, ...], a: Any, b: Any) -> Sums | None:
    """`jnp.linalg.solve` for one vector a step, by Gauss and Jordan's elimination.

    A matrix that varies is not pivoted, which suits the definite ones of mechanics and networks.
    """
    if len(shape) != 2 or b.shape not in (shape, shape[1:]):
        return None
    size, b = shape[1], w.spread(b, shape)
    if not isinstance(a, Sums):
        inverse, result = np.linalg.inv(a), w.spread(0.0, shape)
        for k in range(size):
            result = w.add(result, w.times(inverse[..., k], w.take(b, places(shape)[:, [k]])))
        return result
    a, own = w.spread(a, (*shape, size)), places((*shape, size + 1))
    order = np.concatenate([places(a.shape), len(a.level) + places((*shape, 1))], axis=2)
    table = w.take(w.joined([a, b]), order)
    for k in range(size):
        row = _divide(w, w.take(table, own[:, [k]]), w.take(table, own[:, [k]][..., [k]]))
        rest = w.add(table, w.times(w.take(table, own[..., [k]]), row), -1)
        table = w.choose(np.broadcast_to((np.arange(size) == k)[:, None], own.shape), rest, row)
    return w.take(table, own[..., size])
