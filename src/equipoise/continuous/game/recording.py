"""Record a JAX function of (x, u) as plain data, and check the record against the function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from equipoise.continuous.compiled import compiled, precise
from equipoise.continuous.game.form import bound, interpret
from equipoise.continuous.game.graphs import Graph, Recording, Step
from equipoise.continuous.game.operations import OPERATIONS
from equipoise.core.arrays import Floats, shown

_SLOPE_POINTS = 4  # a large game's Jacobians fill megabytes each


class Unrecordable(Exception):
    """The function cannot be kept as data; the message says why."""


@dataclass(eq=False)
class _Value:
    """An array in a trace. `constant` is its content, where that is known."""

    varies: bool = False
    constant: Any = None


class _Equation(NamedTuple):
    """One of JAX's equations, with the values that it takes and gives."""

    source: Any
    operands: list[_Value]
    results: list[_Value]


def record(function: Callable[[Any, Any], Any], x: Floats, u: Floats) -> Recording:
    """The function as data that gives the same values and slopes at the points (x, u)."""
    parts = function, jax.jacfwd(function, 0), jax.jacfwd(function, 1)
    with precise():
        recording = Recording(*(_graph(trace_of(part, x[0], u[0])) for part in parts))

    def compared(x: Any, u: Any) -> Any:
        few = x[:_SLOPE_POINTS], u[:_SLOPE_POINTS]
        return [
            (jax.vmap(part)(*points), jax.vmap(graph)(*points)[0])
            for part, graph, points in zip(parts, recording, ((x, u), few, few), strict=True)
        ]

    for pair in compiled(compared)(x, u):
        expected, recorded = (np.asarray(table).reshape(len(table), -1) for table in pair)
        require_same(expected, recorded, x, u)
    return recording


def require_same(expected: Floats, recorded: Floats, x: Floats, u: Floats) -> None:
    """Raise unless two tables with a row for each point agree but for rounding."""
    largest = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=0)
    same = np.isclose(recorded, expected, 1e-9, 1e-12 * largest, equal_nan=True)
    if not same.all():
        k = int(np.argmin(same.all(axis=1)))
        raise Unrecordable(
            f"their record differs from them at x = {shown(x[k])}, u = {shown(u[k])}"
        )


def trace_of(function: Callable[..., Any], *arguments: Floats) -> ClosedJaxpr:
    """The trace, with JAX's composite primitives spelt out."""
    trace: ClosedJaxpr = jax.jit(function).trace(*arguments).lojax.jaxpr
    return trace


def _flattened(trace: Any, arguments: Sequence[_Value]) -> tuple[list[_Equation], list[_Value]]:
    """The equations that the outputs need, with all calls spelt out, and those outputs."""
    equations: list[_Equation] = []

    def run(program: Any, given: Sequence[_Value]) -> list[_Value]:
        return interpret(program, given, rule, lambda constant: _Value(constant=constant))

    def typed(values: list[_Value], variables: Sequence[Any]) -> list[_Value]:
        for value, variable in zip(values, variables, strict=True):
            if isinstance(value.constant, int | float | complex):
                value.constant = np.asarray(value.constant, variable.aval.dtype)
        return values

    def rule(source: Any, operands: list[_Value]) -> list[_Value]:
        name, params = source.primitive.name, source.params
        if name == "custom_linear_solve":
            _, start, end, rest = np.cumsum(params["const_lengths"])
            return run(params["jaxprs"].solve, operands[start:end] + operands[rest:])
        if name == "cond" and params.get("branches_platforms"):
            # JAX's own choice between kernels, of which the last serves every platform.
            return run(params["branches"][-1], operands[1:])
        results = [_Value(any(value.varies for value in operands)) for _ in source.outvars]
        equations.append(_Equation(source, typed(operands, source.invars), results))
        return results

    outputs = typed(run(trace, arguments), trace.jaxpr.outvars)
    return list(_needed(equations, outputs))[::-1], outputs


def _needed(equations: list[_Equation], wanted: Sequence[_Value]) -> Iterator[_Equation]:
    """Last to first. A value whose content is known needs nothing."""
    needed = set(wanted)
    for equation in reversed(equations):
        if any(value in needed and value.constant is None for value in equation.results):
            needed.update(equation.operands)
            yield equation


def _fold(equations: list[_Equation], wanted: Sequence[_Value]) -> None:
    """Work out the content of some values that do not vary."""
    chain = list(_needed(equations, wanted))[::-1]

    def contents() -> list[Any]:
        known: dict[_Value, Any] = {}
        for equation in chain:
            operands = [known.get(value, value.constant) for value in equation.operands]
            known.update(zip(equation.results, bound(equation.source, operands), strict=True))
        return [known.get(value, value.constant) for value in wanted]

    for value, content in zip(wanted, compiled(contents)() if chain else contents(), strict=True):
        value.constant = content


def _graph(trace: Any) -> Graph:
    arguments = [_Value(varies=True) for _ in trace.jaxpr.invars]
    equations, outputs = _flattened(trace, arguments)
    # What does not vary may use any operation, such as random draws from a fixed key.
    foreign = [own for own in equations if not own.results[0].varies and not _is_known(own)]
    _fold(equations, [value for own in foreign for value in own.results])
    equations = list(_needed(equations, outputs))[::-1]
    used = [value for equation in equations for value in equation.operands] + outputs
    constants = {value: _array(value.constant) for value in used if value.constant is not None}
    results = [value for equation in equations for value in equation.results]
    places = {value: k for k, value in enumerate([*arguments, *constants, *results])}
    steps = [_step(own.source, tuple(places[value] for value in own.operands)) for own in equations]
    return Graph(tuple(constants.values()), tuple(steps), tuple(places[value] for value in outputs))


def _is_known(equation: _Equation) -> bool:
    return equation.source.primitive.name in OPERATIONS and not _bodies(equation.source)


def _array(constant: Any) -> np.ndarray:
    if jax.dtypes.issubdtype(constant.dtype, jax.dtypes.extended):
        raise Unrecordable("they draw random numbers from a key that varies")
    return np.array(constant)


def _bodies(source: Any) -> tuple[Any, ...]:
    named = {"while": ("cond_jaxpr", "body_jaxpr"), "scan": ("jaxpr",)}
    bodies = tuple(source.params[name] for name in named.get(source.primitive.name, ()))
    return tuple(source.params.get("branches", bodies))


def scan_sizes(source: Any) -> tuple[int, int]:
    """How many operands of a scan are fixed, and how many carried."""
    # Only what is scanned over, or stacked, has an axis more outside the body than inside.
    body = source.params["jaxpr"].jaxpr
    whole, carried = (
        sum(a.aval.ndim == b.aval.ndim for a, b in zip(*pair, strict=True))
        for pair in ((source.invars, body.invars), (source.outvars, body.outvars))
    )
    return whole - carried, carried


def _step(source: Any, operands: tuple[int, ...]) -> Step:
    name, params = source.primitive.name, dict(source.params)
    if name not in OPERATIONS:
        raise Unrecordable(f"they use the JAX operation {name}")
    if name == "scan":
        params["fixed"], params["carried"] = scan_sizes(source)
    settings = {key: _plain(params[key]) for key in OPERATIONS[name].settings.split()}
    return Step(name, operands, settings, tuple(map(_graph, _bodies(source))))


def _plain(setting: Any) -> Any:
    """A setting as numbers, text and tuples of them."""
    if isinstance(setting, Enum | np.dtype):
        return setting.name
    if isinstance(setting, tuple | list):
        return tuple(map(_plain, setting))
    if isinstance(setting, float | np.floating):
        return str(float(setting))  # JSON has no NaN
    return setting.item() if isinstance(setting, np.generic) else setting
